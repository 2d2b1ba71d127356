"""Says how much of a file its delegate runs. The rest runs in the runtime's plainer kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from remodeler.model.spelling import counted


def delegation_note(taken: int, left: Sequence[str], parts: int) -> str:
    total = taken + len(left)
    share = f"XNNPACK takes {taken} of {counted(total, 'op')} ({100 * taken // max(total, 1)}%)"
    if parts > 1:
        share += f", in {parts} parts"
    names = (f"{name} ({n})" if n > 1 else name for name, n in Counter(left).most_common())
    return f"{share}, and leaves {', '.join(names)}" if left else share
