"""The process in which tract runs. It answers each pickled request with a result or an error."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import tract

if TYPE_CHECKING:
    from remodeler.ir.graph import Array


def _read(path: str) -> tract.Model:
    """An archive sees only those of these registries that its `extensions` ask for."""
    return tract.nnef().with_onnx().with_tract_extra().with_tract_transformers().load(path)


class Worker:
    def load(self, path: str) -> list[tuple[str, list[str]]]:
        """Gives the name and the dims of each input."""
        model = _read(path)
        facts = enumerate(model.input_facts())
        inputs = [(model.input_name(i), [str(dim) for dim in fact.dims()]) for i, fact in facts]
        self.runnable = model.into_runnable()
        return inputs

    def load_pulsed(self, path: str, symbol: str, size: int, length: str = "") -> list[list[int]]:
        """Gives the stream's axes and delays. An axis of size `length` tells how long it is."""
        model = _read(path)
        model.transform(tract.Pulse(size, symbol=symbol))
        keys = ("input_axes", "output_axes", "delay")
        properties = [model.property(f"pulse.{key}").to_numpy().tolist() for key in keys]
        if length:
            model.transform(tract.SetSymbols({length: symbol}))
        self.pulsed = model.into_runnable()
        return properties

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return [tensor.to_numpy() for tensor in self.runnable.run(list(arrays))]

    def stream(self, pulses: Sequence[Sequence[Array]]) -> list[list[Array]]:
        state = self.pulsed.spawn_state()
        return [[tensor.to_numpy() for tensor in state.run(list(arrays))] for arrays in pulses]


def _serve() -> None:
    worker, answers = Worker(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the answers
    with suppress(EOFError):
        while True:
            method, arguments, seconds = pickle.load(sys.stdin.buffer)
            if os.name == "posix":  # the signal ends this process, even within a call of tract
                signal.setitimer(signal.ITIMER_PROF, min(max(seconds, 0.01), 1e6))
            start, result, cause = time.thread_time(), None, None
            try:
                result = getattr(worker, method)(*arguments)
            except Exception as error:
                cause = str(error) or type(error).__name__
            pickle.dump((result, cause, time.thread_time() - start), answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
