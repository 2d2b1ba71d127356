"""Limits the CPU time of one subnet's export to the budget, plus what its size explains."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import inf

from remodeler.model.errors import OutOfBudget
from remodeler.model.spelling import quoted
from remodeler.patches import Interrupted, interrupted_when

# These are several times what a sound export needs, so that a slow machine passes too.
_SECONDS_TO_START = 5
_SECONDS_AN_OP = 0.1
_BYTES_A_SECOND = 4e6
_RUN_FACTOR = 2  # the run, and making its inputs and comparing its outputs


@dataclass
class _Account:
    budget: float
    stage: str = ""
    spent: float = 0
    for_size: float = 0
    in_runs: float = 0
    has_run_out: bool = False
    is_paused: bool = False

    @property
    def limit(self) -> float:
        return self.budget + _SECONDS_TO_START + self.for_size + _RUN_FACTOR * self.in_runs

    def is_overdrawn(self) -> bool:
        self.has_run_out |= self.spent > self.limit
        return self.has_run_out


class _Books(threading.local):
    accounts: dict[str, _Account] | None = None  # by subnet
    open: _Account | None = None


_books = _Books()


@contextmanager
def timekeeping(budget: float) -> Iterator[None]:
    """Outside it, as in `lock`, the rest of this module does nothing."""
    before, _books.accounts = _books.accounts, defaultdict(partial(_Account, budget))
    try:
        yield
    finally:
        _books.accounts = before


@contextmanager
def on_the_clock(name: str, stage: str, advice: str = "") -> Iterator[None]:
    """Raises `OutOfBudget`. `advice` is an edit that makes the work shorter."""
    if _books.accounts is None or _books.open:
        yield
        return
    account = _books.accounts[name]
    account.stage, clock = stage, _clock_of_this_thread()
    last = clock()

    def is_due(is_importing: bool) -> bool:
        nonlocal last
        before, last = last, clock()
        account.spent += 0 if is_importing or account.is_paused else last - before
        return account.is_overdrawn()

    _books.open = account
    try:
        with interrupted_when(is_due):
            yield
    except (Interrupted, Exception):
        if not account.has_run_out:
            raise
    finally:
        _books.open = None
    # Whatever came of the work: a library may have taken the interruption for the model's error.
    if account.has_run_out:
        raise OutOfBudget(
            f"{quoted(name)} ran out of time while {account.stage}, so nothing was written. It had "
            f"{account.budget:g} s of CPU time from `--budget`, and "
            f"{account.limit - account.budget:.0f} s for its size and its runs. "
            f"Raise `--budget`{f', or {advice}' if advice else '.'}"
        )


def begin_stage(stage: str) -> None:
    if _books.open and not _books.open.has_run_out:
        _books.open.stage = stage


def allow_for(source: object) -> None:
    """A source tells its `bulk` as the number of its ops, and the bytes of its weights."""
    if _books.open:
        ops, weights = getattr(source, "bulk", (0, 0))
        seconds = ops * _SECONDS_AN_OP + weights / _BYTES_A_SECOND
        _books.open.for_size = max(_books.open.for_size, seconds)


def lift_limit() -> None:
    """For the rest of this subnet's work, which has bounds of its own."""
    if _books.open:
        _books.open.for_size = inf


@contextmanager
def plain_run() -> Iterator[None]:
    """A call of the model or of its artifact, whose size and number the budget has planned."""
    account = _books.open
    before = account.spent if account else 0
    yield
    if account and not account.has_run_out:
        account.in_runs += account.spent - before


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For explaining a failure, which must not turn into one of the budget."""
    account = _books.open or _Account(inf)
    account.is_paused = True
    try:
        yield
    finally:
        account.is_paused = False


def seconds_left() -> float:
    account = _books.open
    return account.limit - account.spent if account and not account.is_paused else inf


def charge(seconds: float) -> None:
    """For the time of a child process."""
    if (account := _books.open) and not account.is_paused:
        account.spent += seconds
        if account.is_overdrawn():
            raise Interrupted


def _clock_of_this_thread() -> Callable[[], float]:
    """Another thread reads it. Where none can, a thread uses no more than its process or a core."""
    if hasattr(time, "pthread_getcpuclockid"):
        return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))
    cpu, wall = time.process_time(), time.monotonic()
    return lambda: min(time.process_time() - cpu, time.monotonic() - wall)
