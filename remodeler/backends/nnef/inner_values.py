"""Records the result of each statement in a run of an archive, which tract gives as outputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from remodeler.appliers.examples import Array
from remodeler.backends.nnef.archive import GRAPH, unpack
from remodeler.backends.nnef.runtime import Tract
from remodeler.providers.inner_values import GraphStep, Record, record_of_graph

_HEAD = re.compile(r"\bgraph\s+\w+\s*\((?P<inputs>[^)]*)\)\s*->\s*\((?P<outputs>[^)]*)\)\s*\{")
_STATEMENT = re.compile(r"([^=;]+)=\s*(\w*)([^;]*);")
_NAME = re.compile(r"[A-Za-z_]\w*")
_NO_TENSORS = ("", "tract_core_shape_of", "shape_of")


def record_of_archive(path: Path, arrays: Sequence[Array]) -> Record:
    with TemporaryDirectory(prefix="remodeler-", ignore_cleanup_errors=True) as folder:
        unpack(path, Path(folder))
        text = re.sub("(?m)^\\s*#.*", "", Path(folder, GRAPH).read_text("utf-8"))
        *_, head = _HEAD.finditer(text)
        inputs = _NAME.findall(head["inputs"])
        steps, varying = [], set(inputs)
        for made, op, rest in _STATEMENT.findall(text, head.end()):
            reads = [name for name in _NAME.findall(rest) if name in varying]
            if reads and op not in _NO_TENSORS and rest.lstrip()[:1] in "(<":
                steps.append(GraphStep("", op, reads, _NAME.findall(made)))
                varying.update(steps[-1].outputs)
        names = [name for step in steps for name in step.outputs]
        start, end = head.span("outputs")
        Path(folder, GRAPH).write_text(text[:start] + ", ".join(names) + text[end:], "utf-8")
        tract = Tract()
        tract.ask("load", folder)
        results = tract.ask("run", arrays)
    return record_of_graph(
        steps, inputs, dict(zip(inputs + names, [*arrays, *results], strict=True))
    )
