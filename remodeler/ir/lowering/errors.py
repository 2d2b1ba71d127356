"""Lowering raises these errors for what the IR cannot express."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import counted

_SHOWN = 5  # nodes for each reason


class Unsupported(Exception):
    """Raised in a rule, with the reason. The walk names the node."""


class UnsupportedOps(RemodelerError):
    """`refusals` holds the names of the nodes, by op type and reason."""

    def __init__(self, refusals: Mapping[tuple[str, str], Sequence[str]]) -> None:
        self.refusals = refusals
        count = sum(map(len, refusals.values()))
        lines = [f"{counted(count, 'node')} cannot be lowered to the IR:"]
        for (op_type, reason), names in refusals.items():
            shown = ", ".join(f"`{name}`" for name in names[:_SHOWN])
            more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
            lines.append(f"  {op_type}: {reason}; at {shown}{more}")
        super().__init__("\n".join(lines))
