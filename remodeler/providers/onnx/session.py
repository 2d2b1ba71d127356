"""Runs an ONNX file in onnxruntime, on arrays in the order of its inputs."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from remodeler.appliers.examples import Array
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.onnxgraph.file.protos import helper
from remodeler.providers.assumptions import CannotRun
from remodeler.providers.onnx.containers import boxed

_FAILED_NODE = re.compile(r"while running (\w+) node\. Name:'(.*?)'")
_LACK = re.compile(
    "NOT_IMPLEMENTED|not a registered function|No Op registered|Unsupported model IR version"
    "|ir_version .* higher|under development|is deprecated"
)
_INVALID = re.compile("INVALID_GRAPH|INVALID_PROTOBUF|Type Error|InferenceError|[Ii]nvalid model")
_PREAMBLE = r"^.*Status Message: |/\S+:\d+ .*? was false\. |\w+\.(?:h|cc):\d+ \w+ "


def is_of_a_lack(complaint: str) -> bool:
    """Whether a file was refused for an op, a kernel or a version that another runtime may have."""
    return _LACK.search(complaint) is not None


def load_failure(path: Path, error: Exception) -> CannotRun:
    is_invalid = _INVALID.search(str(error)) is not None and not is_of_a_lack(str(error))
    return CannotRun(f"onnxruntime cannot load {path}: {cause_of(error)}", is_invalid=is_invalid)


class Session:
    def __init__(self, path: Path, *, is_source: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # what goes wrong is raised as well
        # The sizes keep changing, and an arena would hold on to the memory of the largest.
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        lenient = [
            "GatherToSliceFusion"
        ]  # it answers past the end of a table, which Gather refuses
        self._session = onnxruntime.InferenceSession(
            str(path),
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=lenient if is_source else None,
        )
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        self.inputs: list[str] = [each.name for each in inputs]
        self.outputs: list[str] = list(dict.fromkeys(each.name for each in outputs))
        self._boxed = {e.name for e in (*inputs, *outputs) if not e.type.startswith("tensor(")}
        self._has_bfloat16 = any("bfloat16" in each.type for each in (*inputs, *outputs))

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        try:
            return self._run(dict(zip(self.inputs, arrays, strict=True)))
        except Exception as error:
            # The innermost node and its complaint, without the C++ source line that made it.
            found = _FAILED_NODE.findall(str(error))
            if not found:
                raise
            complaint = re.sub(_PREAMBLE, "", str(error).replace("\n", " "))
            op, name = found[-1]
            node = f"{op} node `{name}`" if name else f"an unnamed {op} node"
            raise RemodelerError(f"{node}: {complaint[:300].strip()}") from error

    def _run(self, feed: dict[str, Array]) -> list[Array]:
        if not self._has_bfloat16:
            feed = {name: a.item() if name in self._boxed else a for name, a in feed.items()}
            results = zip(self.outputs, self._session.run(self.outputs, feed), strict=True)
            return [boxed(value) if name in self._boxed else value for name, value in results]
        values = {name: _to_value(array) for name, array in feed.items()}
        return [
            _to_array(value) for value in self._session.run_with_ort_values(self.outputs, values)
        ]


# onnxruntime knows no NumPy type for bfloat16, so such tensors cross as bare memory.


def _to_value(array: Array) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(np.array(array, order="C"), kind)


def _to_array(value: Any) -> Array:
    memory = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
    return np.frombuffer(memory, dtype).reshape(value.shape())
