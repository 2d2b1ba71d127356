"""Opens an ONNX file at inner tensors, to read them or to put other values in their place."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from remodeler.appliers.examples import Array
from remodeler.model.frozen import EMPTY
from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import helper
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.providers.assumptions import Origin, origin_of_input
from remodeler.providers.inner_values import GraphStep, Record, record_of_graph
from remodeler.providers.onnx.session import Session

_SHAPE_ONLY = frozenset(["Shape", "Size", "EyeLike"])


def value_reads(step: OnnxNode) -> list[str]:
    """The tensors whose values, and not only whose shapes or types, a node depends on."""
    if step.op_type in _SHAPE_ONLY:
        return []
    return list(step.reads[:1] if step.op_type == "CastLike" else step.reads)


def origins_in(steps: Iterable[OnnxNode], inputs: Iterable[str]) -> dict[str, Origin]:
    origins = {name: origin_of_input(position) for position, name in enumerate(inputs)}
    for step in steps:
        origin = 0
        for name in value_reads(step):
            origin |= origins.get(name, 0)
        origins.update(dict.fromkeys(filter(None, step.outputs), origin))
    return origins


def makers_in(path: Path) -> dict[str, OnnxNode]:
    with open_model(path) as file:
        steps = ordered_nodes(file.model.graph.node)
    return {name: step for step in steps for name in step.outputs if name}


def record_of_file(
    path: Path,
    inputs: Mapping[str, Array],
    fed: Mapping[str, Array] = EMPTY,
    outputs: Iterable[str] = (),
) -> Record:
    """Of every node that the inputs reach. The `fed` arrays take the place of those tensors."""
    steps, varying = [], set(inputs)
    for node in dict.fromkeys(makers_in(path).values()):
        if not varying.isdisjoint(node.reads):
            made = list(filter(None, node.outputs))
            steps.append(GraphStep(node.proto.name, node.op_type, value_reads(node), made))
            varying.update(made)
    inner = {name: array for name, array in fed.items() if name not in inputs}
    given = {**inputs, **fed}
    with tapped(path, varying - given.keys(), inner) as session:
        results = session.run([given[name] for name in session.inputs])
    arrays = given | dict(zip(session.outputs, results, strict=True))
    return record_of_graph(steps, inputs, arrays, outputs)


@contextmanager
def tapped(path: Path, read: Collection[str], fed: Mapping[str, Array]) -> Iterator[Session]:
    """With the `read` tensors as further outputs, and the `fed` ones as further inputs."""
    with TemporaryDirectory(prefix="remodeler-", ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "tapped.onnx")
        with open_model(path) as file:
            graph = file.model.graph
            for name in set(read) - {info.name for info in graph.output}:
                graph.output.add(name=name)
            for node in graph.node:
                node.output[:] = [f"{n}/replaced" if n in fed else n for n in node.output]
            for name, array in fed.items():
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
            repack(file.model, path.parent, copy.with_suffix(".data"))
            file.save(copy)
        yield Session(copy)
