"""Runs trial mixes on the tuning samples, beside the verified float32 artifact."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Protocol

from remodeler.appliers.examples import Array
from remodeler.verification.measured.mixes import Mix, Score, Search, Unit
from remodeler.verification.measured.streams import Stream, Turn, play
from remodeler.verification.measured.tally import Bar, Tally
from remodeler.verification.sampler import Sampler
from remodeler.verification.subjects import Artifact, Runtime

_GLANCE = 4  # calls
_KEPT_BYTES = 2**29


class Narrower(Protocol):
    """What a back end offers that can narrow some layers and not others."""

    @property
    def method(self) -> str | None: ...

    @property
    def widths(self) -> Sequence[str]:
        """From the narrowest, and without float32."""

    def calibrate(self, calls: Iterable[Sequence[Array]]) -> list[Unit]:
        """Gives the layers that can be narrow."""

    def exact(self) -> Runtime: ...

    def trial(self, mix: Mix) -> Runtime: ...

    def write(self, mix: Mix, path: Path) -> Artifact: ...


class Tuning:
    def __init__(
        self, narrower: Narrower, sampler: Sampler, bars: Sequence[Bar], streams: Sequence[Stream]
    ) -> None:
        self._narrower, self._sampler, self._bars, self._streams = narrower, sampler, bars, streams
        self.exact = narrower.exact()
        self._kept: dict[int, list[Sequence[Array]]] = {}
        self._room = _KEPT_BYTES
        self.units = narrower.calibrate(turn.inputs for turn in self._turns(self.exact))

    def search(self, start: Mix) -> Search:
        def glance(mix: Mix) -> Score:
            return self._score(mix, _GLANCE)

        return Search(self.units, len(self._narrower.widths), self._score, glance, start)

    def _turns(self, runtime: Runtime) -> Iterator[Turn]:
        for stream in self._streams:
            yield from play(stream, self._sampler.contract, runtime)

    def _score(self, mix: Mix, calls: int | None = None) -> Score:
        tally = Tally(self._sampler.plan, self._bars)
        for turn, due in islice(
            zip(self._turns(self._narrower.trial(mix)), self._due(), strict=False), calls
        ):
            tally.add(turn.name, turn.outputs, due)
        return Score(list(tally.measures()), tally.noise, tally.likely_use)

    def _due(self) -> Iterator[Sequence[Array]]:
        """The float32 outputs. They are kept as far as there is room, and else computed again."""
        for place, stream in enumerate(self._streams):
            if place in self._kept:
                yield from self._kept[place]
                continue
            kept, room = [], self._room
            for turn in play(stream, self._sampler.contract, self.exact):
                room -= sum(array.nbytes for array in turn.outputs)
                if room >= 0:
                    kept.append(turn.outputs)
                yield turn.outputs
            if room >= 0:
                self._kept[place], self._room = kept, room
