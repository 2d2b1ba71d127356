"""Turns the files of `data` into streams of calls. Only their names are kept in memory."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from remodeler.appliers.arrays import at_model, cast, expected_outputs, first_states, trial_inputs
from remodeler.appliers.examples import Array
from remodeler.contracts.contract import Contract, sizes_text
from remodeler.dims import evaluate
from remodeler.model.dtypes import CASTABLE
from remodeler.model.errors import CannotCompare, ContractError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.providers.timekeeping import plain_run
from remodeler.verification.comparison import agree, compare
from remodeler.verification.measured.files import find_files, read_call
from remodeler.verification.measured.streams import Call, Stream, play, sizes_in, states_in
from remodeler.verification.sampler import Sample, Sampler

FEWEST = 4  # samples: two to tune on, and two to judge by
_MOST_TUNING = 128
_REPEATS = 3
_SAME_STATES = 1e-2  # they may have been recorded from another runtime


class DataFiles(NamedTuple):
    """A glob, and the other boundaries that share it. A file for one of those is passed over."""

    paths: Sequence[Path]
    others: Sequence[SubnetSignature] = ()

    @classmethod
    def matching(cls, pattern: str, folder: Path, others: Sequence[SubnetSignature]) -> DataFiles:
        return cls(find_files(pattern, folder), others)

    def fitting(self, signature: SubnetSignature) -> list[Path]:
        """Raises for a file that fits no boundary. It runs no model."""
        own, faults = [], []
        for path in self.paths:
            if (fault := _misfit(path, signature)) is None:
                own.append(path)
            elif all(_misfit(path, other) for other in self.others):
                raise CannotCompare(f"the sample {path} does not fit: {fault}")
            else:
                faults.append(f"{path}: {fault}")
        if not own:
            raise CannotCompare(f"no sample fits {quoted(signature.name)}; of {faults[0]}")
        return own


@plain_run()
def _misfit(path: Path, signature: SubnetSignature) -> str | None:
    try:
        arrays = read_call(path, signature)
        if len(arrays) == len(signature.inputs):
            Contract(signature).solve([arrays[tensor.name].shape for tensor in signature.inputs])
    except ContractError as error:
        return str(error)
    return None


def run_model(sampler: Sampler, boundary: Sequence[Array]) -> list[Array]:
    """The unwrapped source, as a runtime of the boundary."""
    plan, sizes = sampler.plan, sampler.contract.read([array.shape for array in boundary])
    inputs = at_model(plan, boundary, sizes)
    return _at_boundary(sampler, sampler.source.run(inputs), sizes, inputs)


def _at_boundary(
    sampler: Sampler, results: Sequence[Array], sizes: dict[str, int], inputs: Sequence[Array]
) -> list[Array]:
    due = zip(
        expected_outputs(sampler.plan, results, sizes, inputs),
        sampler.plan.final.outputs,
        strict=True,
    )
    return [cast(array, t.dtype) if t.dtype in CASTABLE else array for array, t in due]


class Data:
    def __init__(self, sampler: Sampler, streams: Sequence[Stream], *, is_real: bool) -> None:
        if sampler.plan.final.states and all(len(stream.calls) == 1 for stream in streams):
            streams = [stream._replace(repeats=_REPEATS) for stream in streams]
        self._sampler, self.streams, self.is_real = sampler, streams, is_real
        self.count = sum(stream.count for stream in streams)

    @classmethod
    def read(cls, files: DataFiles, sampler: Sampler) -> Data:
        """Copies of one sample count once. The order is that of the contents, and so is mixed."""
        paths = files.fitting(sampler.plan.final)
        root = os.path.commonpath([path.parent.resolve() for path in paths])
        streams = {key: Stream(calls) for key, calls in _streams(paths, Path(root), sampler)}
        return cls(sampler, [streams[key] for key in sorted(streams)], is_real=True)

    @classmethod
    def made_up(cls, sampler: Sampler) -> Data:
        """The usual values of the verification, at each size that it ran."""
        plan, base = sampler.plan, sampler.base
        for seed in range(len(usual_samples(sampler)), FEWEST):
            sampler.first_taken(base, trial_inputs(plan, sampler.source.examples, base, seed))
        names = [tensor.name for tensor in plan.final.inputs]
        streams = [
            Stream(
                [Call(made_up_name(each), partial(dict, [*zip(names, each.boundary, strict=True)]))]
            )
            for each in usual_samples(sampler)
        ]
        return cls(sampler, streams, is_real=False)

    def halves(self) -> tuple[list[Stream], list[Stream]]:
        """Those to tune on, and those to judge by. Of a few long streams, each is cut in two."""
        if len(self.streams) >= FEWEST or self.count < FEWEST:
            tuning = range(0, min(len(self.streams), 2 * _MOST_TUNING), 2)
            judging = [stream for place, stream in enumerate(self.streams) if place not in tuning]
            return [self.streams[place] for place in tuning], judging
        cuts = [(stream, min(stream.count // 2, _MOST_TUNING)) for stream in self.streams]
        firsts = [Stream(stream.calls[:cut]) for stream, cut in cuts if cut]
        return firsts, [stream._replace(lead_in=cut) for stream, cut in cuts]

    def hold_each(self, hold: Callable[[Sample], None]) -> set[int]:
        """Hands over the source's run of each call, and gives the slots of the outputs that moved.

        No run joins the samples that may be stored.
        """
        sampler, moved, first = self._sampler, set[int](), list[Array]()
        for stream in self.streams:
            names = iter([call.name for call in stream.calls])

            def run(boundary: Sequence[Array], names: Iterator[str] = names) -> list[Array]:
                name, sizes = next(names), sampler.contract.read([each.shape for each in boundary])
                sample = sampler.run(sizes, [*boundary], at_model(sampler.plan, boundary, sizes))
                if isinstance(sample, str):
                    raise CannotCompare(f"the model itself refuses the sample {name}: {sample}")
                sample.label = f"the sample {name}"
                hold(sample)
                return _at_boundary(sampler, sample.seen.outputs, sizes, sample.inputs)

            with plain_run():
                for turn in play(Stream(stream.calls), sampler.contract, run):
                    first = first or list(turn.outputs)
                    pairs = enumerate(zip(first, turn.outputs, strict=True))
                    moved.update(
                        n for n, (a, b) in pairs if a.shape == b.shape and not agree([a], [b])
                    )
        return moved


def usual_samples(sampler: Sampler) -> list[Sample]:
    return [sample for sample in sampler.allowed() if sample.label is None]


def made_up_name(sample: Sample) -> str:
    return f"made-up inputs at {sizes_text(sample.sizes)}"


def _streams(
    paths: Sequence[Path], root: Path, sampler: Sampler
) -> Iterator[tuple[bytes, list[Call]]]:
    """A file goes on from the one before if it has no states, or those that the model gave."""
    signature, contract = sampler.plan.final, sampler.contract
    calls: list[Call] = []
    digest, states = hashlib.sha256(), dict[str, Array]()
    for path in paths:
        with plain_run():
            given = read_call(path, signature)
            goes_on = bool(states) and all(_is_same(given.get(n, s), s) for n, s in states.items())
            if goes_on and not _fits(given | states, contract):  # as with a mask for no cache
                goes_on = False
            if calls and not goes_on:
                yield digest.digest(), calls
                calls, digest = [], hashlib.sha256()
            read = partial(read_call, path, signature)
            if not goes_on:
                read = partial(_read_first, path, sampler)
            name = path.parent.resolve().joinpath(path.name).relative_to(root).as_posix()
            calls.append(Call(name, read))
            arrays = given | states if goes_on else _with_first_states(given, sampler)
            inputs = [arrays[tensor.name] for tensor in signature.inputs]
            for array in inputs:
                digest.update(
                    repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
                )
            try:
                contract.solve([array.shape for array in inputs])
                if signature.states:
                    states = states_in(run_model(sampler, inputs), signature)
            except ContractError as error:
                raise CannotCompare(f"the sample {path} does not fit: {error}") from None
            except Exception as error:  # the model's own code may raise anything
                cause = cause_of(error)
                raise CannotCompare(
                    f"the model itself refuses the sample {path}: {cause}"
                ) from error
    yield digest.digest(), calls


def _fits(arrays: Mapping[str, Array], contract: Contract) -> bool:
    with suppress(ContractError):
        contract.solve([arrays[tensor.name].shape for tensor in contract.signature.inputs])
        return True
    return False


def _is_same(given: Array, state: Array) -> bool:
    return given.shape == state.shape and not compare(given, state, _SAME_STATES).fault


def _read_first(path: Path, sampler: Sampler) -> dict[str, Array]:
    return _with_first_states(read_call(path, sampler.plan.final), sampler)


def _with_first_states(given: Mapping[str, Array], sampler: Sampler) -> dict[str, Array]:
    """The model's own, or else zeros, of the least size where no other input gives one."""
    signature, arrays = sampler.plan.final, dict(given)
    if missing := [tensor for tensor in signature.inputs if tensor.name not in given]:
        least = {name: own.least for name, own in sampler.contract.ranges.items()}
        sizes, stored = (
            least | sizes_in(given, signature),
            first_states(sampler.plan, sampler.source),
        )
        for tensor in missing:
            zeros = np.zeros([evaluate(dim or 0, sizes) for dim in tensor.shape], tensor.dtype)
            arrays[tensor.name] = stored.get(tensor.name, zeros)
    return arrays
