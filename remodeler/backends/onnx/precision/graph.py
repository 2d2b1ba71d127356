"""Holds a float32 graph apart from its weights, and swaps parts of it for converted ones.

A converter is shown only the nodes that it is to narrow. So it cannot touch any other, and a trial
with one narrow layer loads the weights of that layer alone.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from copy import deepcopy
from math import prod
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import load_external_data_for_tensor

from remodeler.appliers.examples import Array
from remodeler.backends.backend import WEIGHTS
from remodeler.backends.onnx.ir_version import lowest_ir_version
from remodeler.backends.onnx.opset_change import change_opset
from remodeler.backends.onnx.schemas import declared_types
from remodeler.onnxgraph.file.dtypes import bits_of
from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.initializers import freeze_initializers
from remodeler.onnxgraph.file.shared_weights import DataFile
from remodeler.onnxgraph.file.walk import all_tensors
from remodeler.onnxgraph.graph.names import Names, rename
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.onnxgraph.graph.unused import remove, remove_unused

_INLINE_BYTES = 2**31 - 2**27  # a protobuf ends at 2 GiB, and the graph needs room too


class Part(NamedTuple):
    """Nodes for one converter.

    Attributes:
        key: Where a part comes again in later trials, what its converted form is kept under.
        keeps_transposes: The weight behind a Transpose may be shared, and stays so.
    """

    nodes: Sequence[OnnxNode]
    convert: Callable[[ModelProto], ModelProto]
    key: Hashable = None
    keeps_transposes: bool = False


class FloatGraph:
    def __init__(self, source: Path, folder: Path) -> None:
        """It copies the file into `folder`, where every trial then finds the weights."""
        self.folder, self.path = folder, folder / "float32.onnx"
        with open_model(source) as file:
            freeze_initializers(file.model)
            _lift_constants(file.model.graph)
            repack(file.model, source.parent, folder / "moved.data")
            file.save(self.path)
        DataFile(folder / "float32.data").take_weights(self.path)
        (folder / "moved.data").unlink(missing_ok=True)
        self.model = onnx.load(self.path, load_external_data=False)
        self._pieces: dict[Hashable, ModelProto] = {}
        self._read()

    def _read(self) -> None:
        self.opset = opset_of(self.model) or 0
        self.nodes = ordered_nodes(self.model.graph.node)
        self.types = declared_types(onnx.shape_inference.infer_shapes(self.model).graph)
        self.stored = {tensor.name: tensor for tensor in self.model.graph.initializer}
        self.transposes = {
            node.outputs[0]: node
            for node in self.nodes
            if node.op_type == "Transpose" and node.inputs[0] in self.stored
        }

    def raise_opset(self, opset: int) -> None:
        change_opset(self.model, opset)
        _lift_constants(self.model.graph)
        self._read()

    def element_type(self, name: str) -> int:
        """0 where it is not known, or the value is no tensor."""
        return self.types[name].tensor_type.elem_type if name in self.types else 0

    def weight(self, name: str) -> TensorProto | None:
        """The stored tensor that a value is, or is the transpose of."""
        return self.stored.get(self.transposes[name].inputs[0] if name in self.transposes else name)

    def array(self, name: str) -> Array:
        if transpose := self.transposes.get(name):
            return self.array(transpose.inputs[0]).transpose(transpose.attribute("perm"))
        return numpy_helper.to_array(deepcopy(self.stored[name]), str(self.folder))

    def with_parts(self, parts: Iterable[Part]) -> ModelProto:
        """What is not converted still refers to the weights in the folder."""
        model = deepcopy(self.model)
        graph, names = model.graph, Names(model.graph, ())
        gone: set[int] = set()
        added = []
        for part in parts:
            piece = self._pieces.get(part.key) or part.convert(self._cut(part, names))
            if part.key is not None:
                self._pieces[part.key], piece = piece, deepcopy(piece)
            _free_names(piece.graph, names)
            gone.update(node.index for node in part.nodes)
            added += piece.graph.node
            graph.initializer.extend(piece.graph.initializer)
            domains = {node.domain for node in piece.graph.node if node.domain}
            for domain in sorted(domains - {entry.domain for entry in model.opset_import}):
                model.opset_import.add(domain=domain, version=1)
        retyped = {name for node in self.nodes if node.index in gone for name in node.outputs}
        remove(graph.value_info, lambda info: info.name in retyped)
        graph.ClearField("node")
        graph.node.extend([*(node.proto for node in self.nodes if node.index not in gone), *added])
        remove_unused(graph)
        model.ir_version = lowest_ir_version(model)
        return model

    def _cut(self, part: Part, names: Names) -> ModelProto:
        """The part as a model. Its weights get new names, since other nodes may read them too."""
        inside = {node.index for node in part.nodes}
        needed = {name for node in self.nodes if node.index not in inside for name in node.reads}
        needed.update(info.name for info in self.model.graph.output)
        made = dict.fromkeys(name for node in part.nodes for name in node.outputs if name)
        read = dict.fromkeys(name for node in part.nodes for name in node.inputs if name)
        graph, weights = GraphProto(name="part"), dict[str, None]()
        for name in (name for name in read if name not in made):
            if self.weight(name) is None:
                graph.input.add(name=name, type=self._type(name))
            elif part.keeps_transposes and name in self.transposes:
                graph.node.append(self.transposes[name].proto)
                graph.value_info.add(name=name, type=self._type(name))
                weights[self.transposes[name].inputs[0]] = None
            else:
                weights[name] = None
        graph.initializer.extend(numpy_helper.from_array(self.array(n), n) for n in weights)
        own = [*weights, *(node.output[0] for node in graph.node)]
        graph.node.extend(node.proto for node in part.nodes)
        for name in made:
            infos = graph.output if name in needed else graph.value_info
            infos.add(name=name, type=self._type(name))
        rename(graph, {name: names.fresh(name) for name in own})
        for place, node in enumerate(graph.node):
            node.name = f"{node.name or node.op_type}.{place}"  # the tools tell nodes by name
        imports = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=imports, ir_version=self.model.ir_version)

    def _type(self, name: str) -> onnx.TypeProto:
        """Inference may stop at another domain's op, and a layer's own tensors are float32."""
        if self.element_type(name):
            return self.types[name]
        return helper.make_tensor_type_proto(TensorProto.FLOAT, None)

    def save_trial(self, model: ModelProto, name: str) -> Path:
        path = self.folder / f"{name}.onnx"
        _save(model, path, (t for t in all_tensors(model) if not t.external_data))
        return path

    def save_whole(self, model: ModelProto, path: Path) -> None:
        for tensor in all_tensors(model):
            if tensor.external_data:
                load_external_data_for_tensor(tensor, str(self.folder))
                tensor.ClearField("data_location")
                tensor.ClearField("external_data")
        _save(model, path, all_tensors(model))


def _save(model: ModelProto, path: Path, loaded: Iterable[TensorProto]) -> None:
    size = sum(prod(tensor.dims) * (bits_of(tensor.data_type) or 0) // 8 for tensor in loaded)
    data = path.with_name(path.name + WEIGHTS)
    data.unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=size > _INLINE_BYTES, location=data.name)


def _lift_constants(graph: GraphProto) -> None:
    """The tools know a weight only as an initializer."""
    outputs = {info.name for info in graph.output}

    def is_stored(node: onnx.NodeProto) -> bool:
        is_tensor = node.op_type == "Constant" and node.attribute[0].name == "value"
        return is_tensor and node.output[0] not in outputs

    for node in filter(is_stored, graph.node):
        graph.initializer.append(node.attribute[0].t)
        graph.initializer[-1].name = node.output[0]
    remove(graph.node, is_stored)


def _free_names(piece: GraphProto, names: Names) -> None:
    """Two tools may each make up the same name."""
    outputs: Collection[str] = {info.name for info in piece.output}
    made = [*(t.name for t in piece.initializer), *(n for node in piece.node for n in node.output)]
    rename(piece, {name: names.fresh(name) for name in made if name and name not in outputs})
    for node in piece.node:
        node.name = names.fresh(node.name or node.op_type)
