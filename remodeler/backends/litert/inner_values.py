"""Records the result of each op in a run of a `.tflite` file. XNNPACK would hide them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils

from remodeler.appliers.examples import Array
from remodeler.backends.mobile.entries import Entry
from remodeler.providers.inner_values import GraphStep, Record, record_of_graph
from remodeler.verification.subjects import Runtime


def record_of_file(
    path: Path, entry: Entry, runtime_of: Callable[[Any, Entry], Runtime], arrays: Sequence[Array]
) -> Record:
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    runtime_of(interpreter, entry)(arrays)
    model = flatbuffer_utils.read_model_from_bytearray(path.read_bytes())
    graphs = {each.signatureKey.decode(): each.subgraphIndex for each in model.signatureDefs or ()}
    graph = model.subgraphs[index := graphs.get(entry.name, 0)]
    found = {str(port.place): array for port, array in zip(entry.inputs, arrays, strict=True)}
    inputs, steps = list(found), []
    for op in graph.operators or ():
        kind = flatbuffer_utils.opcode_to_name(model, op.opcodeIndex)
        for place in op.outputs:
            with suppress(ValueError):  # it is empty
                array = interpreter.get_tensor(place, index)
                if (scaling := graph.tensors[place].quantization) and scaling.scale is not None:
                    array = (array.astype(np.float32) - scaling.zeroPoint[0]) * scaling.scale[0]
                found[str(place)] = array
        name = graph.tensors[op.outputs[0]].name.decode(errors="replace")
        steps.append(GraphStep(name, kind, list(map(str, op.inputs)), list(map(str, op.outputs))))
    return record_of_graph(steps, inputs, found)
