"""`remodeler inspect --inner`: where a model can be cut."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

from remodeler.dims import Expr
from remodeler.model.errors import RemodelerError
from remodeler.model.signature import shape_text
from remodeler.model.spelling import nearest_advice, printable, quoted
from remodeler.providers.loader import OpenModel
from remodeler.providers.source_edits import InnerTensor, editor


def matching(opened: OpenModel, pattern: str) -> dict[str, list[InnerTensor]]:
    """A pattern with no `*` may match any part of a name."""
    provider = editor(opened.provider)
    found = {name: list(provider.inner_tensors(each)) for name, each in opened.subnets.items()}
    parts = pattern.split("*") if "*" in pattern else ["", pattern, ""]
    fits = re.compile(".*".join(map(re.escape, parts)), re.DOTALL).fullmatch
    chosen = {name: [t for t in tensors if fits(t.name)] for name, tensors in found.items()}
    if pattern != "*" and not any(chosen.values()):
        names = [tensor.name for tensors in found.values() for tensor in tensors]
        advice = nearest_advice(pattern.replace("*", ""), names)
        raise RemodelerError(f"no inner tensor matches {quoted(pattern)}: {advice}")
    return chosen


def as_json(found: Mapping[str, list[InnerTensor]]) -> str:
    listed = {name: [tensor._asdict() for tensor in tensors] for name, tensors in found.items()}
    return json.dumps(listed, indent=2, ensure_ascii=False, default=Expr.__str__)


def as_text(found: Mapping[str, list[InnerTensor]]) -> str:
    """Plain lines, since there may be thousands, and a name is there to be copied."""
    lines = []
    for name, tensors in found.items():
        rows = [
            (
                printable(t.name),
                t.maker,
                t.dtype or "?",
                "?" if t.shape is None else shape_text(t.shape),
            )
            for t in tensors
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines.append(printable(name))
        lines += [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]
    return "\n".join(lines)
