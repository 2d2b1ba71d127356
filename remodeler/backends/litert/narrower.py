"""Has ai-edge-quantizer narrow the verified file, each layer to a given width."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import Quantizer
from ai_edge_quantizer.qtyping import QuantGranularity, TFLOperationName

from remodeler.appliers.examples import Array
from remodeler.backends.litert.delegation import delegation_of
from remodeler.backends.litert.packing import pack
from remodeler.backends.litert.reader import DEFAULT_ENTRY, open_artifact
from remodeler.backends.mobile.entries import entry_name
from remodeler.backends.mobile.layers import (
    MOST_CALIBRATING,
    Layer,
    is_cnn,
    method_for,
    units_of,
    widths_of,
)
from remodeler.backends.mobile.native import native_log
from remodeler.model.errors import VerificationError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.patches import silenced
from remodeler.targets.options import PhoneOptions
from remodeler.verification.measured.mixes import Mix, Unit
from remodeler.verification.subjects import Artifact, Runtime

# Each has its weight as its second input.
_KINDS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), "convolution"),
    "FULLY_CONNECTED": "matrix",
    "EMBEDDING_LOOKUP": "table",
}
# Between a CNN's layers, these stay in int8 too.
_BETWEEN = ("ADD", "AVERAGE_POOL_2D", "CONCATENATION", "MAX_POOL_2D", "MEAN", "PAD", "PADV2")
_ANY_OP = TFLOperationName.ALL_SUPPORTED


class LitertNarrower:
    def __init__(
        self, exact: Path, folder: Path, contract: SubnetSignature, options: PhoneOptions
    ) -> None:
        self._exact, self._folder, self._contract = folder / exact.name, folder, contract
        exact.replace(self._exact)
        self._content, self._trials = self._exact.read_bytes(), count()
        self._layers, self._between = _layers_of(self._content)
        self.widths, self.method = widths_of(options), method_for(self._layers, options)
        self._ranges: Any = None

    def calibrate(self, calls: Iterable[Sequence[Array]]) -> list[Unit]:
        units = units_of(self._layers, self._contract.name, self.widths[0])
        if self.method == "static":
            names = [tensor.name for tensor in self._contract.inputs]
            named = [
                dict(zip(names, call, strict=True)) for call in islice(calls, MOST_CALIBRATING)
            ]
            with silenced(), native_log():
                self._ranges = self._quantizer((0,) * len(units)).calibrate(
                    {entry_name(self._contract, DEFAULT_ENTRY): named}, num_threads=1
                )
        return units

    def exact(self) -> Runtime:
        return open_artifact(self._exact, self._contract).load()

    def trial(self, mix: Mix) -> Runtime:
        for earlier in self._folder.glob("*.trial"):
            earlier.unlink()
        return self.write(mix, self._folder / f"{next(self._trials)}.trial").load()

    def write(self, mix: Mix, path: Path) -> Artifact:
        try:
            with silenced(), native_log():
                result = self._quantizer(mix).quantize(
                    copy.deepcopy(self._ranges), enable_progress_report=False
                )
        except (RuntimeError, ValueError) as error:
            raise VerificationError(f"ai-edge-quantizer fails: {cause_of(error)}") from error
        path.unlink(missing_ok=True)  # an interpreter may still map it
        path.write_bytes(result.quantized_model)
        pack([(path, self._contract)], path)
        return replace(open_artifact(path, self._contract), delegation=delegation_of(path))

    def _quantizer(self, mix: Mix) -> Any:
        quantizer = Quantizer(bytearray(self._content))
        if self.method == "static" and is_cnn(self._layers) and self._between:
            quantizer.add_static_config(_pattern(self._between), _ANY_OP, 8, 8)
        for layer, place in zip(self._layers, mix, strict=True):
            if place == len(self.widths):
                continue
            ops, width = _pattern(layer.ops), layer.type_at(self.widths[place])
            if width == "float16":
                quantizer.add_weight_only_config(ops, _ANY_OP, 16, algorithm_key="float_casting")
            elif width == "int4":
                quantizer.add_dynamic_config(ops, _ANY_OP, 4, QuantGranularity.BLOCKWISE_32)
            elif self.method == "static":
                quantizer.add_static_config(ops, _ANY_OP, 8, 8)
            else:
                quantizer.add_dynamic_config(ops, _ANY_OP, 8)
        for end in (TFLOperationName.INPUT, TFLOperationName.OUTPUT):  # they keep their types
            quantizer.update_quantization_recipe(".*", end, algorithm_key="no_quantize")
        return quantizer


def _pattern(results: Iterable[str]) -> str:
    """The quantizer knows an op by the names of its results."""
    return f"^(?:{'|'.join(map(re.escape, results))});$"


def _layers_of(content: bytes) -> tuple[list[Layer], list[str]]:
    """Also the ops that may follow them in int8."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    graph, layers, between = model.subgraphs[0], dict[int, Layer](), []
    for op in graph.operators or ():
        kind, result = flatbuffer_utils.opcode_to_name(model, op.opcodeIndex), op.outputs[0]
        name = graph.tensors[result].name.decode()
        if kind in _BETWEEN and graph.tensors[result].type == TensorType.FLOAT32:
            between.append(name)
        if kind not in _KINDS:
            continue
        weight = graph.tensors[op.inputs[1]]
        if weight.buffer and weight.type == TensorType.FLOAT32:
            values = np.frombuffer(model.buffers[weight.buffer].data, np.float32)
            layer = layers.setdefault(
                weight.buffer, Layer(name.strip(";"), values.reshape(weight.shape))
            )
            layer.kinds.add(_KINDS[kind])
            layer.ops.append(name)
    return list(layers.values()), between
