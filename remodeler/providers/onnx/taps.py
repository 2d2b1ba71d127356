"""Opens an ONNX file at inner tensors, to read them or to put other values in their place."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from remodeler.appliers.examples import Array
from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import helper
from remodeler.onnxgraph.graph.nodes import OnnxNode, ordered_nodes
from remodeler.providers.assumptions import Origin, origin_of_input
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
