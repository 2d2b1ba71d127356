"""Chooses the method for a precision, and writes the graph with each layer at a given width."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto

from remodeler.appliers.examples import Array
from remodeler.backends.onnx.precision import converters
from remodeler.backends.onnx.precision.graph import FloatGraph, Part
from remodeler.backends.onnx.precision.layers import Layer, find_layers
from remodeler.backends.onnx.precision.ranges import ranges_of
from remodeler.backends.onnx.runtime import RUNTIME, invalidity, load
from remodeler.backends.onnx.schemas import allowed_types, schema_of, type_text
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing, quoted
from remodeler.onnxgraph.graph.nodes import OnnxNode
from remodeler.onnxgraph.graph.ops import is_random
from remodeler.targets.options import OnnxOptions
from remodeler.verification.measured.mixes import Mix, Unit
from remodeler.verification.subjects import Artifact, Runtime

_FIRST_OPSETS = {"dynamic": 11, "static": 13, "weights": 11}
# The nodes between layers that runtimes have int8 kernels for.
_BETWEEN_IN_INT8 = frozenset(
    "Add AveragePool Clip Concat Flatten GlobalAveragePool LeakyRelu MaxPool Mul Pad Relu Reshape "  # noqa: SIM905
    "Resize Sigmoid Slice Split Squeeze Transpose Unsqueeze".split()
)
# onnxruntime's CPU computes float16 in float32, so no run shows what would overflow or vanish.
_FLOAT16_SPAN = 2.0**-14, 2.0**14
_INT8_SPAN = 0, 1e8  # more is a mask


class OnnxNarrower:
    def __init__(
        self, source: Path, folder: Path, contract: SubnetSignature, options: OnnxOptions
    ) -> None:
        self._graph, self._contract = FloatGraph(source, folder), contract
        self.precision, self.notes = options.precision, list[str]()
        self.widths = ("int4", "int8") if self.precision == "int4" else (self.precision,)
        layers = find_layers(self._graph)
        convolved = sum(layer.size for layer in layers if layer.kind == "convolution")
        self._is_cnn = 2 * convolved > sum(layer.size for layer in layers)
        chosen = {"int8": "static" if self._is_cnn else "dynamic", "int4": "weights"}
        self.method = options.quantization or chosen.get(self.precision)
        if self._graph.opset < (opset := _FIRST_OPSETS.get(self.method or "", 0)):
            needs = f"{self.precision} by `--quantization {self.method}` needs opset {opset}"
            if options.opset is not None:
                raise RemodelerError(f"{needs}, and `--opset` is {options.opset}")
            self.notes.append(f"{needs}, so it no longer has opset {self._graph.opset}")
            self._graph.raise_opset(opset)
            layers = find_layers(self._graph)
        self._layers = [layer for layer in layers if self._takes(layer)]
        self._ranges: dict[str, Array] = {}
        self._means: dict[str, Array] = {}

    def _takes(self, layer: Layer) -> bool:
        if self.method is None or layer.kind in ("table", "matrix"):
            return self.method in (None, "static") or _is_plain(layer.node)
        if layer.kind == "lstm":
            return self.method == "dynamic"
        is_conv = layer.node.op_type == "Conv" and self._is_cnn and self.method == "dynamic"
        return layer.kind == "convolution" and (self.method == "static" or is_conv)

    def calibrate(self, calls: Iterable[Sequence[Array]]) -> list[Unit]:
        """Gives the layers that can be narrow."""
        if self.method in (None, "static") and self._layers:
            self._keep_what_fits(calls)
        if not any(layer.kind != "table" or self.precision != "int4" for layer in self._layers):
            raise RemodelerError(
                f"{quoted(self._contract.name)} has no layer that {self.precision} applies to. "
                "It takes float32 weights outside `If` and `Loop`, and a `constant` input may fold "
                "an `If`. int4 and `--quantization weights` take those of matrix products only"
            )
        return [Unit(layer.name, layer.size, self._digest(layer)) for layer in self._layers]

    def _digest(self, layer: Layer) -> bytes:
        """The same in each variant, though an exporter may name or transpose the weight anew."""
        values = self._graph.array(layer.weights[0])
        bits = np.ascontiguousarray(values).view(np.uint32).sum(dtype=np.uint64)
        return hashlib.sha256(f"{layer.kind} {values.size} {bits}".encode()).digest()

    def _keep_what_fits(self, calls: Iterable[Sequence[Array]]) -> None:
        graph = self._graph
        for layer in self._layers:
            layer.followers = list(filter(self._can_follow, layer.followers))
        nodes = [node for layer in self._layers for node in (layer.node, *layer.followers)]
        tensors = dict.fromkeys(name for node in nodes for name in (*node.inputs, *node.outputs))
        floats = [name for name in tensors if graph.element_type(name) == TensorProto.FLOAT]
        made = [name for name in floats if graph.weight(name) is None]
        convolved = {node.inputs[0] for node in nodes if node.op_type == "Conv" and self.method}
        maps = [name for name in made if name in convolved]
        self._ranges, self._means = ranges_of(graph, made, maps, calls)
        least, greatest = _INT8_SPAN if self.method else _FLOAT16_SPAN
        unfit = {name for name in tensors if name and not graph.element_type(name)}
        for name in floats:
            values = self._ranges[name] if name in self._ranges else graph.array(name)
            largest = np.abs(values).max(initial=0)
            is_lost = 0 < largest < least and (name in self._ranges or values.size == 1)
            if is_lost or not largest <= greatest:
                unfit.add(name)

        def fits(node: OnnxNode) -> bool:
            is_in_span = unfit.isdisjoint((*node.inputs, *node.outputs))
            return is_in_span and (self.method is not None or self._has_float16_form(node))

        if out := [layer.name for layer in self._layers if not fits(layer.node)]:
            names = listing(out)
            self.notes.append(
                f"{self.precision} cannot hold the values of {names}, left in float32"
            )
        self._layers = [layer for layer in self._layers if fits(layer.node)]
        for layer in self._layers:
            layer.followers = list(filter(fits, layer.followers))

    def _can_follow(self, node: OnnxNode) -> bool:
        if self.method is None:
            return not is_random(node.proto)
        is_float = self._graph.element_type(node.outputs[0]) == TensorProto.FLOAT
        return node.op_type in _BETWEEN_IN_INT8 and is_float and not node.domain

    def _has_float16_form(self, node: OnnxNode) -> bool:
        schema = schema_of(node.proto, self._graph.opset)
        if schema is None or node.op_type in converters.NOT_IN_FLOAT16:
            return False
        return all(
            type_text(TensorProto.FLOAT16) in allowed
            for name, allowed in allowed_types(node.proto, schema)
            if self._graph.element_type(name) == TensorProto.FLOAT
        )

    def _model(self, mix: Mix) -> ModelProto:
        joined: list[Layer] = []  # their converter must see them all at once
        apart: dict[tuple[str, ...], list[OnnxNode]] = defaultdict(list)  # by width and weights
        for layer, step in zip(self._layers, mix, strict=True):
            if step == len(self.widths):
                continue
            if self.method is None or (self.method == "static" and layer.kind != "table"):
                joined.append(layer)
            else:
                is_dynamic = layer.kind == "table" or self.method == "dynamic"
                width = "dynamic" if is_dynamic else self.widths[step]
                apart[width, *layer.weights].append(layer.node)
        parts = [self._part_apart(key[0], nodes) for key, nodes in apart.items()]
        return self._graph.with_parts([*parts, self._joined_part(joined)] if joined else parts)

    def _part_apart(self, width: str, nodes: list[OnnxNode]) -> Part:
        key = width, *(node.index for node in nodes)
        if width == "dynamic":
            return Part(nodes, partial(converters.to_dynamic_int8, folder=self._graph.folder), key)
        return Part(nodes, partial(converters.to_narrow_weights, bits=int(width[3:])), key)

    def _joined_part(self, layers: list[Layer]) -> Part:
        chosen = {node.index for layer in layers for node in (layer.node, *layer.followers)}
        nodes = [node for node in self._graph.nodes if node.index in chosen]
        if self.method is None:
            return Part(nodes, converters.to_float16, keeps_transposes=True)
        last = [name for layer in layers if layer.is_last for name in layer.node.outputs]
        ranges = {name: (ends[0, ...], ends[1, ...]) for name, ends in self._ranges.items()}
        return Part(
            nodes,
            partial(converters.to_static_int8, ranges=ranges, means=self._means, unrounded=last),
        )

    def trial(self, mix: Mix) -> Runtime:
        return load(self._graph.save_trial(self._model(mix), "trial"), self._contract)

    def exact(self) -> Runtime:
        return load(self._graph.path, self._contract)

    def write(self, mix: Mix, path: Path) -> Artifact:
        self._graph.save_whole(self._model(mix), path)
        return Artifact(
            lambda: load(path, self._contract),
            self.notes,
            format_fault=lambda: invalidity(path),
            runtime=RUNTIME,
            onnx_file=path,
        )


def _is_plain(node: OnnxNode) -> bool:
    """The quantisers of matrix products pass over a Gemm that scales or turns its input."""
    return (node.attribute("alpha", 1), node.attribute("beta", 1), node.attribute("transA", 0)) == (
        1,
        1,
        0,
    )
