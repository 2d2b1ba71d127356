"""A budget limits the time and memory that runs of a model may take."""

from __future__ import annotations

from typing import NamedTuple

SECONDS, MEBIBYTES = 60, 4096


class Budget(NamedTuple):
    """The time for one subnet's search or verification, and the memory for one run.

    With `paths`, a contract is refused if that many traces leave any of its sizes in doubt.
    """

    seconds: float = SECONDS
    mebibytes: float = MEBIBYTES
    paths: int | None = None
