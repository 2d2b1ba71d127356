"""Cuts each form of node out of an ONNX file. Its oracle is onnxruntime, on that node alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import cast

from remodeler.appliers.examples import Array
from remodeler.backends.audit import kinds
from remodeler.backends.audit.case import Case, one_of_each_form, with_sweep
from remodeler.backends.audit.hard_values import has_hard_values
from remodeler.model.plan import SubnetPlan
from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.protos import ModelProto, helper, numpy_helper
from remodeler.onnxgraph.graph.nodes import OnnxNode, attribute_value, ordered_nodes
from remodeler.onnxgraph.graph.ops import is_random
from remodeler.onnxgraph.graph.unused import needed_for
from remodeler.providers.onnx.session import Session
from remodeler.providers.onnx.source import OnnxSource
from remodeler.providers.onnx.taps import origins_in, tapped, value_reads


@dataclass(frozen=True)
class _Alone:
    """A node with the real values that it reads, of which `operands` name those to replace."""

    node: OnnxNode
    values: Mapping[str, Array]
    operands: Sequence[str]
    template: ModelProto  # the file's versions and functions
    folder: Path

    def add_to(self, model: ModelProto, prefix: str, shapes: Sequence[Sequence[object]]) -> None:
        graph, node = model.graph, model.graph.node.add()
        node.CopyFrom(self.node.proto)
        names = {n: f"{prefix}_{i}" for i, n in enumerate([*self.values, *node.output]) if n}
        node.name = prefix
        node.input[:] = [names.get(name, "") for name in node.input]
        node.output[:] = [names.get(name, "") for name in node.output]
        for name, shape in zip(self.operands, shapes, strict=True):
            kind = helper.np_dtype_to_tensor_dtype(self.values[name].dtype)
            graph.input.append(helper.make_tensor_value_info(names[name], kind, shape))  # type: ignore[arg-type]
        for name in (name for name in self.values if name not in self.operands):
            graph.initializer.append(numpy_helper.from_array(self.values[name], names[name]))
        for name in filter(None, node.output):
            graph.output.add(name=name)

    def saved(self, model: ModelProto) -> Path:
        model.MergeFrom(self.template)
        path = Path(mkdtemp(dir=self.folder), "audit.onnx")
        path.write_bytes(model.SerializeToString())
        return path

    @cached_property
    def _session(self) -> Session:
        model = ModelProto()
        self.add_to(model, "alone", [[None] * self.values[name].ndim for name in self.operands])
        return Session(self.saved(model))

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        return self._session.run(operands)


def cases_in(
    source: OnnxSource, plan: SubnetPlan, arrays: Sequence[Array], folder: Path
) -> list[Case]:
    """Of the main graph, as far as the plan keeps it. Its files are written into the folder."""
    path, known = folder / "source.onnx", {each.name: each for each in source.inner_tensors()}
    with source.opened() as file:
        model = file.model = ModelProto.FromString(file.model.SerializeToString())
        repack(model, source.path.parent, path.with_suffix(".data"))
        file.save(path)
    template = ModelProto(ir_version=max(model.ir_version, 4), opset_import=model.opset_import)
    template.functions.extend(model.functions)
    template.graph.name = "audit"
    nodes = ordered_nodes(model.graph.node)
    origins = origins_in(nodes, (tensor.name for tensor in plan.raw.inputs))
    needed = needed_for(nodes, (own.inner.name for _, own in plan.kept))
    tensors = known | {tensor.name: tensor for tensor in plan.raw.inputs}
    chosen: dict[str, OnnxNode] = {}
    for node in nodes:
        varying = [tensors.get(name) for name in value_reads(node) if origins.get(name)]
        is_plain = not (node.bodies or is_random(node.proto) or "Sequence" in node.op_type)
        is_kept = is_plain and needed.intersection(node.outputs)
        if varying and is_kept and node.op_type not in kinds.ONLY_MOVE:
            types = sorted({str(each and each.dtype) for each in varying})
            chosen.setdefault(f"{node.op_type}({', '.join([*types, *_options(node)])})", node)
    read = {name for node in chosen.values() for name in node.inputs if name}
    with tapped(path, read, {}) as session:
        found = dict(zip(session.outputs, session.run(arrays), strict=True))
        del session  # it maps a file that is about to go
    cases = []
    for form, node in chosen.items():
        values = {name: found[name] for name in node.inputs if name}
        operands = [
            name
            for name, array in values.items()
            if origins.get(name) and array.size and array.dtype.kind in "biufV"
            if has_hard_values(node.op_type, array.dtype)
        ]
        if operands:
            scalars = [a for n, a in values.items() if n not in operands and a.size == 1]
            numbers = [*(float(a.item()) for a in scalars), *_numbers(node)]
            alone = _Alone(node, values, operands, template, folder)
            real = [values[name] for name in operands]
            case = Case(node.op_type, form, node.label(), real, numbers, alone)
            shape = getattr(tensors.get(operands[0]), "shape", None) or ()
            cases.append(with_sweep(case, [i for i, n in enumerate(shape) if type(n) is not int]))
    return one_of_each_form(cases)


def _options(node: OnnxNode) -> Iterator[str]:
    for each in node.proto.attribute:
        is_place = each.name in ("axis", "axes", "perm") or each.HasField("t")
        if not is_place and (node.op_type in kinds.TURN_ON_SIZES or not each.ints):
            yield f"{each.name}={attribute_value(each)}"


def _numbers(node: OnnxNode) -> list[float]:
    return [each.f for each in node.proto.attribute if each.HasField("f")]


def onnx_bench(cases: Sequence[Case]) -> OnnxSource:
    model = ModelProto()
    for i, case in enumerate(cases):
        alone = cast(_Alone, case.oracle)
        shapes: list[list[object]] = [list(array.shape) for array in case.operands]
        for axis in case.swept:
            shapes[0][axis] = f"SIZE_{i}_{axis}"
        alone.add_to(model, f"case_{i}", shapes)
    results = (array for case in cases for array in case.oracle(case.operands))
    for info, array in zip(model.graph.output, results, strict=True):
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        info.type.CopyFrom(helper.make_tensor_type_proto(kind, [None] * array.ndim))
    return OnnxSource("audit", alone.saved(model))
