"""Runs an archive in tract, in a separate process, since tract aborts on some errors."""

from __future__ import annotations

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import IO, Any

from remodeler.dims import name_of
from remodeler.model.errors import RemodelerError, VerificationError
from remodeler.model.signature import SubnetSignature, shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.providers.timekeeping import charge, seconds_left
from remodeler.verification.subjects import Runtime

RUNTIME = f"tract {version('tract')}"

_LONGEST_CAUSE = 300


class TractError(RemodelerError):
    """What tract said, in one line."""


class Tract:
    """Calls the methods of a `worker.Worker`."""

    def __init__(self, patience: float = 300) -> None:
        self.patience = patience  # seconds, for loading
        self._log = tempfile.TemporaryFile()  # noqa: SIM115, as it lives as long as the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "RUST_BACKTRACE": "0", "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        weakref.finalize(self, _end, self._process, self._log)

    def ask(self, method: str, *arguments: object) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        start, alarm = time.monotonic(), threading.Timer(self.patience, self._process.kill)
        alarm.daemon = True
        if method.startswith("load"):  # its algebra of sizes can take for ever
            alarm.start()
        try:
            pickle.dump((method, arguments, seconds_left()), requests)
            requests.flush()
            result, error, seconds = pickle.load(answers)
        except (EOFError, OSError, pickle.UnpicklingError):
            if os.name == "posix" and self._process.wait() == -signal.SIGPROF:
                charge(inf)
            if time.monotonic() - start < self.patience or not alarm.ident:
                raise TractError(self._last_words()) from None
            raise TractError(
                f"it was not done after {self.patience:g} s; "
                "pins, a `min` for each symbol, or fewer assertions make its work simpler"
            ) from None
        finally:
            alarm.cancel()
        charge(seconds)
        if error is not None:
            raise TractError(_one_line(error))
        return result

    def _last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        panic = re.search(r"panicked at .*\n(.*)", log)
        cause = panic[1] if panic else log.rpartition("\n")[2] or f"status {status}"
        return f"tract crashed ({cause[:_LONGEST_CAUSE]})"


def _end(process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
    process.kill()
    with suppress(OSError), log, process:
        pass  # leaving closes the pipes, and reaps it


def _one_line(message: str) -> str:
    """Of a chain of causes, the last that names a node, and the last of all."""
    lines = [re.sub(r"^\s*\d+: ", "", line).strip() for line in message.splitlines()]
    causes = [line for line in lines if line and line != "Caused by:"]
    places = [line for line in causes[:-1] if re.search(r'#\d+ "|assignement for', line)]
    return ": ".join(line[:_LONGEST_CAUSE] for line in (*places[-1:], causes[-1]))


def load(tract: Tract, path: Path, contract: SubnetSignature) -> Runtime:
    try:
        inputs = tract.ask("load", str(path))
    except TractError as error:
        raise VerificationError(f"tract cannot load it: {error}") from None
    names, due = [name for name, _ in inputs], [x.artifact_name or x.name for x in contract.inputs]
    if names != due:
        raise VerificationError(f"it has {listing(names)}, where {listing(due)} are expected")
    for (name, dims), tensor in zip(inputs, contract.inputs, strict=True):
        # tract writes an expression in its own way, so only running it can tell.
        plain = [
            axis for axis, dim in enumerate(tensor.shape) if isinstance(dim, int) or name_of(dim)
        ]
        if len(dims) != len(tensor.shape) or any(dims[i] != str(tensor.shape[i]) for i in plain):
            shapes = shape_text(dims), shape_text(tensor.shape)
            raise VerificationError(f"{quoted(name)} is {shapes[0]} in tract, and not {shapes[1]}")
    return partial(tract.ask, "run")
