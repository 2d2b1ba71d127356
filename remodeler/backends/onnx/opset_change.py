"""Moves a graph to another opset.

onnx's converter gives up on a whole model at the first op that it has no adapter for, and it lacks
one for most ops that only gained a type. So it is asked about one node at a time.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from math import prod
from typing import NamedTuple

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper, inliner
from onnx.defs import OpSchema
from onnx.shape_inference import infer_shapes
from onnx.version_converter import convert_version

from remodeler.backends.onnx.op_forms import SOFTMAXES, first_opset_of_form, respell
from remodeler.backends.onnx.schemas import allowed_types, declared_types, schema_of, type_text
from remodeler.model.errors import Edit, UnconvertibleOp
from remodeler.model.spelling import quoted
from remodeler.onnxgraph.file.initializers import PLAIN_INITIALIZERS, freeze_initializers
from remodeler.onnxgraph.file.walk import subgraphs
from remodeler.onnxgraph.graph.builder import NodeBuilder
from remodeler.onnxgraph.graph.names import Names, rename
from remodeler.onnxgraph.graph.ops import canonical_domain, opset_of
from remodeler.onnxgraph.graph.unused import remove_unused

# At these opsets an op came to mean something else, with the same inputs and attributes.
_NEW_MEANINGS = {
    **dict.fromkeys(SOFTMAXES, 13),
    "Scan": 9,
    "Resize": 11,
    "RoiAlign": 16,
    "DFT": 20,
    "GridSample": 20,
    "GroupNormalization": 21,
}
_LARGEST_SETTING = 64  # values of a constant that may become an attribute


class _Scope(NamedTuple):
    types: Mapping[str, TypeProto]
    constants: Mapping[str, TensorProto]


def change_opset(model: ModelProto, target: int) -> None:
    """Raises `UnconvertibleOp`, which names every op that cannot go."""
    own = opset_of(model)
    if own in (None, target):
        return
    if model.functions:
        model.CopyFrom(inliner.inline_local_functions(model))
    if model.ir_version < PLAIN_INITIALIZERS:
        freeze_initializers(model)
    names = Names(model.graph, ())
    if stuck := _Converter(own or target, target, names).convert(model):
        told = ", ".join(
            f"{quoted(op)} needs opset {opset}" if opset > target else quoted(op)
            for op, opset in sorted(stuck.items())
        )
        raise UnconvertibleOp(
            f"its graph cannot go from opset {own} to {target}: {told}",
            to_try=[Edit("opset", max(stuck.values()))] if max(stuck.values()) > target else (),
        )
    remove_unused(model.graph)
    for entry in model.opset_import:
        if not canonical_domain(entry.domain):
            entry.version = target


class _Converter:
    def __init__(self, own: int, target: int, names: Names) -> None:
        self._own, self._target, self._names = own, target, names
        self._stuck: dict[str, int] = {}

    def convert(self, model: ModelProto) -> dict[str, int]:
        """Gives the ops that stay as they were, each with the nearest opset that it reaches."""
        self._convert_graph(model.graph, infer_shapes(model).graph, _Scope({}, {}))
        return self._stuck

    def _convert_graph(self, graph: GraphProto, typed: GraphProto, outer: _Scope) -> None:
        inputs = {info.name for info in graph.input}
        constants = {t.name: t for t in graph.initializer if t.name not in inputs}
        for node in graph.node:
            if node.op_type == "Constant" and (tensor := _value_of(node)):
                constants[node.output[0]] = tensor
        scope = _Scope({**outer.types, **declared_types(typed)}, {**outer.constants, **constants})
        nodes: list[NodeProto] = []
        for node, twin in zip(graph.node, typed.node, strict=True):
            for (_, body), (_, typed_body) in zip(subgraphs(node), subgraphs(twin), strict=True):
                self._convert_graph(body, typed_body, scope)
            if (converted := self._converted(node, scope, self._target)) is None:
                between = range(self._target + 1, self._own)
                reached = (n for n in between if self._converted(node, scope, n) is not None)
                nearest = next(reached, self._own)
                self._stuck[node.op_type] = max(nearest, self._stuck.get(node.op_type, 0))
            nodes += [node] if converted is None else converted
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _converted(self, node: NodeProto, scope: _Scope, target: int) -> list[NodeProto] | None:
        old, new = schema_of(node, self._own), schema_of(node, target)
        if old is None or (new and new.since_version == old.since_version):
            return [node]
        for nodes in self._candidates(node, old, scope, target):
            if all(_is_valid(each, scope, target) for each in nodes):
                return nodes
        return None

    def _candidates(
        self, node: NodeProto, old: OpSchema, scope: _Scope, target: int
    ) -> Iterator[list[NodeProto]]:
        new, (low, high) = schema_of(node, target), sorted((self._own, target))
        keeps_meaning = not low < _NEW_MEANINGS.get(node.op_type, 0) <= high
        plain, start = node, self._own
        if new and keeps_meaning:
            plain = _without_idle_parts(node, old, new)
            yield [plain]
            start = next((n for n in range(target, start) if _is_valid(plain, scope, n)), start)
        builder = NodeBuilder(self._names, target)
        if respell(plain, scope.types, scope.constants, builder):
            yield [*map(_constant_node, builder.constants), *builder.nodes]
        if any(subgraphs(node)):
            return
        if (
            keeps_meaning or target > self._own or node.op_type not in SOFTMAXES
        ):  # it gets those wrong
            with suppress(RuntimeError, onnx.version_converter.ConvertError):
                yield self._spliced(
                    convert_version(_alone(plain, scope, start), target).graph, node
                )
        has_body = old.has_function or old.has_context_dependent_function  # type: ignore[attr-defined]
        if target < self._own and has_body:
            with suppress(RuntimeError, onnx.shape_inference.InferenceError):
                body = inliner.inline_selected_functions(
                    _alone(node, scope, self._own),
                    [("", node.op_type)],
                    inline_schema_functions=True,
                )
                is_expanded = all(each.op_type != node.op_type for each in body.graph.node)
                if is_expanded and not _Converter(self._own, target, self._names).convert(body):
                    yield self._spliced(body.graph, node)

    def _spliced(self, graph: GraphProto, node: NodeProto) -> list[NodeProto]:
        """The nodes that stand for `node`, with names that are free in the whole model."""
        remove_unused(graph)
        own = [tensor for tensor in graph.initializer if tensor.name not in node.input]
        made = [*(t.name for t in own), *(name for each in graph.node for name in each.output)]
        inner = (name for name in made if name and name not in node.output)
        stem = node.name or node.output[0]
        rename(graph, {name: self._names.fresh(f"{stem}/value") for name in inner})
        for each in graph.node:
            each.name = self._names.fresh(f"{stem}/{each.op_type}")
        return [*map(_constant_node, own), *graph.node]


def _value_of(constant: NodeProto) -> TensorProto | None:
    (attribute,) = constant.attribute
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return value
    kinds = {"int": TensorProto.INT64, "float": TensorProto.FLOAT, "string": TensorProto.STRING}
    if (kind := kinds.get(attribute.name.removeprefix("value_").removesuffix("s"))) is None:
        return None
    if isinstance(value, list):
        return helper.make_tensor("", kind, [len(value)], value)
    return helper.make_tensor("", kind, [], [value])


def _constant_node(tensor: TensorProto) -> NodeProto:
    return helper.make_node("Constant", [], [tensor.name], value=tensor)


def _without_idle_parts(node: NodeProto, old: OpSchema, new: OpSchema) -> NodeProto:
    """The node without the attributes that the other opset lacks, where they say nothing."""
    if node.op_type == "Constant" and (tensor := _value_of(node)):
        return helper.make_node("Constant", [], node.output, node.name, value=tensor)

    def is_idle(attribute: onnx.AttributeProto) -> bool:
        if attribute.name in new.attributes or attribute.name not in old.attributes:
            return False
        default = old.attributes[attribute.name].default_value
        return bool(helper.get_attribute_value(attribute) == helper.get_attribute_value(default))

    copy = deepcopy(node)
    copy.ClearField("attribute")
    copy.attribute.extend(each for each in node.attribute if not is_idle(each))
    while copy.input and not copy.input[-1]:
        copy.input.pop()
    return copy


def _alone(node: NodeProto, scope: _Scope, opset: int) -> ModelProto:
    graph = GraphProto(name="alone", node=[node])
    for name in filter(None, dict.fromkeys(node.input)):
        if (tensor := scope.constants.get(name)) and _is_a_setting(tensor):
            graph.initializer.append(tensor)
            graph.initializer[-1].name = name
            graph.value_info.add(name=name, type=scope.types.get(name))
        else:
            graph.input.add(name=name, type=scope.types.get(name))
    for name in filter(None, node.output):
        graph.output.add(name=name, type=scope.types.get(name))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def _is_a_setting(tensor: TensorProto) -> bool:
    return not tensor.external_data and prod(tensor.dims) <= _LARGEST_SETTING


def _is_valid(node: NodeProto, scope: _Scope, opset: int) -> bool:
    schema = schema_of(node, opset)
    if schema is None or opset < first_opset_of_form(node, scope.types):
        return False
    required = {name for name, each in schema.attributes.items() if each.required}
    if node.op_type == "Split" and opset >= 18 and len(node.input) == 1:
        required.add("num_outputs")
    if not required <= {each.name for each in node.attribute} <= schema.attributes.keys():
        return False
    if not schema.min_input <= len(node.input) <= schema.max_input:
        return False
    if len(node.output) > schema.max_output or not all(node.input[: schema.min_input]):
        return False
    for name, allowed in allowed_types(node, schema):
        kind = scope.types.get(name, TypeProto())
        if kind.tensor_type.elem_type and type_text(kind.tensor_type.elem_type) not in allowed:
            return False
        if kind.HasField("sequence_type") and not any("seq(" in each for each in allowed):
            return False
    return True
