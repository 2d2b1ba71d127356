"""The only module that changes Python or a library for a while. Other threads must not notice.

A patch takes effect in the thread that made it, and every other thread reaches the original
through it. One thread at a time may patch or trace, since torch's tracers keep global state.
Nothing here needs torch, so that it can be tested on any version of Python.
"""

from __future__ import annotations

import dis
import io
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache, partial, wraps
from types import CodeType, FunctionType
from typing import Any, TypeAlias

Namespace: TypeAlias = dict[str, Any]
Function: TypeAlias = Callable[..., Any]


class _ThreadState(threading.local):
    has_turn = False
    sink: io.StringIO | None = None  # takes the output of a thread that is silenced
    listeners: tuple[Callable[[logging.LogRecord], None], ...] = ()
    held: list[logging.LogRecord] | None = None


_thread = _ThreadState()
_turn = threading.RLock()
_process = {"is_ours": False}
_watchdogs: set[int | None] = set()


@contextmanager
def _assigned(holder: Any, name: str, value: Any) -> Iterator[None]:
    """What someone else assigns in the meantime stays. `holder` may be a module's namespace."""
    table = holder if type(holder) is dict else vars(holder)
    assign = table.__setitem__ if table is holder else lambda *pair: setattr(holder, *pair)
    before = table[name] if table is holder else getattr(holder, name)
    assign(name, value)
    try:
        yield
    finally:
        if table.get(name) is value:
            assign(name, before)


@contextmanager
def exclusive_turn() -> Iterator[None]:
    """Waits until no other thread traces or runs a model for us. It may be entered again."""
    with _turn, _assigned(_thread, "has_turn", True):
        yield


@contextmanager
def environment(name: str, value: str) -> Iterator[None]:
    """For a library that has no other switch. Other threads do see this one."""
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before


def as_host() -> AbstractContextManager[None]:
    """For the command line, whose only other threads draw progress bars."""
    return _assigned(_process, "is_ours", True)


def is_only_thread() -> bool:
    """Where it is, global state can be changed and put back unseen."""
    return _process["is_ours"] or len(sys._current_frames().keys() - _watchdogs) == 1


def in_our_turn(ours: Function, otherwise: Function) -> Function:
    """A function that is `ours` in the thread that has the turn."""

    @wraps(otherwise)
    def dispatch(*args: Any, **named: Any) -> Any:
        return (ours if _thread.has_turn else otherwise)(*args, **named)

    return dispatch


@contextmanager
def patched(holder: Any, name: str, ours: Function) -> Iterator[None]:
    """Replaces a function of a module, a class or a namespace, for this thread."""
    with exclusive_turn():
        original = holder[name] if type(holder) is dict else getattr(holder, name)

        @wraps(original)
        def dispatch(*args: Any, **named: Any) -> Any:
            return (ours if _thread.has_turn else original)(*args, **named)

        try:
            with _assigned(holder, name, dispatch):
                yield
        finally:
            ours = original  # an import in the meantime may have kept `dispatch`


@contextmanager
def supplied(kind: type, name: str, ours: Function, otherwise: Function) -> Iterator[None]:
    """Gives a class a method that it lacks. `otherwise` does what Python does without it."""
    with exclusive_turn():
        is_new = name not in vars(kind)
        if is_new:
            setattr(kind, name, in_our_turn(ours, otherwise))
        try:
            yield
        finally:
            if is_new:
                delattr(kind, name)


def unpatched(holder: Any, name: str, original: Function) -> AbstractContextManager[None]:
    """Within `patched`, for a stretch that calls the function too often to pay for the patch."""
    return _assigned(holder, name, original)


@contextmanager
def false_in_other_threads(question: Any) -> Iterator[None]:
    """For a function that reads a global flag which this thread is about to set.

    The function keeps its identity, by which torch's compiler and `from … import` know it.
    """

    def ask(*, answer: Function) -> Any:
        return answer()

    with exclusive_turn():
        own = FunctionType(question.__code__, question.__globals__)
        own.__kwdefaults__, code = question.__kwdefaults__, question.__code__
        question.__kwdefaults__ = {"answer": in_our_turn(own, bool)}
        question.__code__ = ask.__code__
        try:
            yield
        finally:
            question.__code__, question.__kwdefaults__ = code, own.__kwdefaults__


@contextmanager
def module_patched(space: Namespace, name: str, ours: Mapping[str, Any]) -> Iterator[None]:
    """Replaces functions of an imported module, for this thread and this namespace only."""
    with exclusive_turn(), _assigned(space, name, _twin(space[name], ours)):
        yield


def _twin(module: Any, ours: Mapping[str, Any]) -> Any:
    """A mapping among `ours` holds the functions of a submodule."""
    twin = type(module)(module.__name__)
    vars(twin).update(vars(module))
    for key, each in ours.items():
        own = getattr(module, key)
        vars(twin)[key] = _twin(own, each) if isinstance(each, Mapping) else in_our_turn(each, own)
    return twin


class _CalledName(str):
    """A key of a namespace that matches its name only where our thread is about to call it.

    Any other lookup misses and goes on to the builtins, so `dtype=float` gets Python's own type.
    """

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if not _thread.has_turn or str.__eq__(self, other) is not True:
            return False
        frame = sys._getframe(1)
        return frame.f_lasti in _loads_for_calls(frame.f_code)


@lru_cache(maxsize=1024)
def _loads_for_calls(code: CodeType) -> frozenset[int]:
    """The offsets at which the code loads a global in order to call it, or for `map` to."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    return frozenset(
        step.offset
        for before, step, after in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname == "LOAD_GLOBAL" and after.opname not in ("LOAD_ATTR", "LOAD_METHOD")
        # The lowest bit of the argument prepares a call.
        if (step.arg or 0) & 1 or (before.opname, before.argval) == ("LOAD_GLOBAL", "map")
    )


@contextmanager
def builtin_calls_patched(space: Namespace, ours: Mapping[str, Function]) -> Iterator[None]:
    """This thread's calls of these builtins, in the code of one namespace, go to ours."""
    with exclusive_turn():
        added: Namespace = {_CalledName(name): ours[name] for name in ours if name not in space}
        space.update(added)
        try:
            yield
        finally:
            for key in added:
                del space[key]


class _SharedPatch:
    """A patch that many threads may use at once. The first makes it and the last removes it."""

    def __init__(self, make: Callable[[ExitStack], None]) -> None:
        self._make, self._undo = make, ExitStack()
        self._users, self._lock = 0, threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._make(self._undo)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


class _Stream:
    """Stands for a standard stream, and stays sound in the hands of a logger that keeps it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> Any:
        return (_thread.sink or self._stream).write(text)

    def writelines(self, lines: Any) -> None:
        (_thread.sink or self._stream).writelines(lines)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _InSilencedThread:
    """Takes the place of a pattern in a filter of warnings."""

    def match(self, text: str) -> bool:
        return _thread.sink is not None


# They are never freed, since `print` in another thread holds no reference to its stream.
_streams: dict[int, _Stream] = {}


@_SharedPatch
def _output_by_thread(undo: ExitStack) -> None:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is not None and not isinstance(stream, _Stream):
            ours = _streams.setdefault(id(stream), _Stream(stream))
            undo.enter_context(_assigned(sys, name, ours))
    filters: Any = warnings.filters
    ignoring = "ignore", _InSilencedThread(), Warning, None, 0
    filters.insert(0, ignoring)

    @undo.callback
    def remove() -> None:
        current: Any = warnings.filters  # `catch_warnings` may have made a copy
        for each in (filters, current):
            with suppress(ValueError):
                each.remove(ignoring)


@_SharedPatch
def _logging_by_thread(undo: ExitStack) -> None:
    is_enabled, handle = logging.Logger.isEnabledFor, logging.Logger.handle

    def is_wanted(logger: logging.Logger, level: int) -> bool:
        return is_enabled(logger, level) or (level >= logging.WARNING and bool(_thread.listeners))

    def route(logger: logging.Logger, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            if _thread.held is not None and record.name.partition(".")[0] == "remodeler":
                _thread.held.append(record)
                return
            for listener in _thread.listeners:
                listener(record)
        if _thread.sink is None and (not _thread.listeners or is_enabled(logger, record.levelno)):
            handle(logger, record)

    undo.enter_context(_assigned(logging.Logger, "handle", route))
    undo.enter_context(_assigned(logging.Logger, "isEnabledFor", is_wanted))


@contextmanager
def silenced() -> Iterator[None]:
    """Drops this thread's prints, warnings and log records, unless `--verbose` is given.

    Tracers print whole graphs and pages of advice. What matters is in what they raise.
    """
    if logging.getLogger("remodeler").level == logging.DEBUG:
        yield
        return
    with _output_by_thread, _logging_by_thread, _assigned(_thread, "sink", io.StringIO()):
        yield


@contextmanager
def overheard(listener: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """The listener gets each warning and error that this thread logs, even to a muted logger."""
    with _logging_by_thread, _assigned(_thread, "listeners", (*_thread.listeners, listener)):
        yield


@contextmanager
def held_warnings() -> Iterator[None]:
    """This thread's warnings of our own come at the end, and only if the work succeeds."""
    held: list[logging.LogRecord] = []
    with _logging_by_thread, _assigned(_thread, "held", held):
        yield
    for record in held:
        logging.getLogger(record.name).handle(record)


class Interrupted(BaseException):
    """Like Ctrl-C, it passes through the handlers that try something else after an error."""


@contextmanager
def interrupted_when(is_due: Callable[[bool], bool]) -> Iterator[None]:
    """Raises `Interrupted` in this thread, between any two lines of Python, once `is_due` says so.

    Another thread asks, and tells whether this one is importing. It waits for an import to end,
    and for a patch or a lock to be taken or put back.
    """
    import ctypes

    target, has_ended = threading.get_ident(), threading.Event()
    outer = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
    raise_in = partial(ctypes.pythonapi.PyThreadState_SetAsyncExc, ctypes.c_ulong(target))

    def interrupt() -> bool:
        top = sys._current_frames()[target]
        names = {f.f_code.co_name for f, _ in traceback.walk_stack(top) if f not in outer}
        is_safe = names.isdisjoint(("_find_and_load", "__enter__", "__exit__", "__del__"))
        if is_safe and sys._current_frames()[target] is top:
            return bool(raise_in(ctypes.py_object(Interrupted)))
        return False

    def watch() -> None:
        # It reads no frame before it must: one that it holds keeps a trace's tensors alive.
        modules = len(sys.modules)
        while not has_ended.wait(0.05):
            before, modules = modules, len(sys.modules)
            if is_due(modules > before) and interrupt():
                has_ended.wait(2)  # a bare `except` may swallow it

    with watchdog("remodeler-budget", watch, has_ended):
        yield


@contextmanager
def watchdog(name: str, watch: Callable[[], None], has_ended: threading.Event) -> Iterator[None]:
    """A thread of ours that runs no model, and so does not count for `is_only_thread`."""
    thread = threading.Thread(target=watch, name=name, daemon=True)
    thread.start()
    _watchdogs.add(thread.ident)
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        _watchdogs.discard(thread.ident)
