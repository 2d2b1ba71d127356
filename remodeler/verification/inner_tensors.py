"""Compares two ONNX files at inner tensors, where no input changes one of their outputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from remodeler.appliers.arrays import expected_outputs
from remodeler.appliers.examples import Array
from remodeler.model.errors import VerificationError
from remodeler.model.signature import shape_text
from remodeler.model.spelling import listing, quoted
from remodeler.providers.onnx.session import Session
from remodeler.providers.onnx.taps import makers_in, origins_in, tapped, value_reads
from remodeler.verification.comparison import agree, compare, is_faint, is_float, tolerance_for
from remodeler.verification.layers.locate import Mismatch, add_first_layer
from remodeler.verification.sampler import Sample
from remodeler.verification.study import Study
from remodeler.verification.subjects import Artifact

_MOST_TAPS = 256
_SAMPLES_TRIED = 4

_Run = Callable[[Mapping[str, Array]], list[dict[str, Array]]]


def compare_inside(study: Study, source: Path, artifact: Artifact) -> tuple[list[int], list[str]]:
    """The slots that are silent still, and notes. Raises `VerificationError` for a difference."""
    for sample in list(study.sampler.allowed())[:_SAMPLES_TRIED]:
        with suppress(_NoTaps):
            return _Inside(study, source, artifact, sample).compare()
    return study.silent, []


class _NoTaps(Exception):
    """One of the files does not run with its inner tensors open."""


class _Inside:
    def __init__(self, study: Study, source: Path, artifact: Artifact, sample: Sample) -> None:
        self._study, self._plan, self._sample = study, study.plan, sample
        assert artifact.onnx_file
        self._artifact, self._paths = artifact, (source, artifact.onnx_file)
        self._feeds = [
            {tensor.name: array for tensor, array in zip(signature.inputs, arrays, strict=True)}
            for signature, arrays in (
                (self._plan.raw, sample.inputs),
                (self._plan.final, sample.boundary),
            )
        ]
        self._makers, self._shared = makers_in(source), makers_in(artifact.onnx_file).keys()
        self._origins = origins_in(dict.fromkeys(self._makers.values()), self._feeds[0])

    def compare(self) -> tuple[list[int], list[str]]:
        ends = {slot: self._plan.kept[slot][1].inner.name for slot in self._study.silent}
        names = [n for n in self._behind(ends.values(), lambda _: False) if n in self._shared]
        with self._opened(names[:_MOST_TAPS], {}) as run:
            ours, theirs = run({})
        shown = {
            name: ours[name]
            for name in names[:_MOST_TAPS]
            if isinstance(ours[name], np.ndarray)
            and ours[name].shape == getattr(theirs[name], "shape", None)
            and is_float(ours[name])
            and (ours[name] % 1).any()
            and not is_faint(ours[name], self._tolerance(ours[name]))
        }
        ahead = {
            slot: [name for name in self._behind([end], shown.__contains__) if name in shown]
            for slot, end in ends.items()
        }
        edge = {name: shown[name] for names in ahead.values() for name in names}
        for name, due in edge.items():
            if fault := compare(theirs[name], due, self._tolerance(due)).fault:
                told = f"{self._told(ends)}, and {quoted(name)} before it {fault}"
                error = VerificationError(told)
                mismatch = Mismatch(self._sample, name, theirs[name], due)
                add_first_layer(error, self._study, self._artifact, mismatch)
                raise error
        if not edge:
            return list(ends), []
        left = self._compare_after(edge, {slot for slot in ends if ahead[slot]})
        note = (
            f"{self._told(ends)}, so {listing(edge)} before it was compared, and given other values"
        )
        return [slot for slot in ends if slot in left or not ahead[slot]], [note]

    def _compare_after(self, edge: Mapping[str, Array], slots: set[int]) -> set[int]:
        """Gives the slots that made-up inner values do not move either."""
        plan, sizes, left = self._plan, self._sample.sizes, set(slots)
        usual = expected_outputs(
            plan, self._study.sampler.outputs_of(self._sample), sizes, self._sample.inputs
        )
        with self._opened((), edge) as run:
            for values in _made_up(edge):
                ours, theirs = run(values)
                if not ours.keys() >= {tensor.name for tensor in plan.raw.outputs}:
                    raise _NoTaps  # a `source` block has cut the file
                due = expected_outputs(
                    plan, [ours[t.name] for t in plan.raw.outputs], sizes, self._sample.inputs
                )
                for slot in slots:
                    name = plan.final.outputs[slot].name
                    if fault := self._fault(theirs[name], due[slot]):
                        raise VerificationError(
                            f"with made-up values of {listing(edge)}, output {quoted(name)} {fault}"
                        )
                    if not agree([due[slot]], [usual[slot]]):
                        left.discard(slot)
        return left

    def _fault(self, got: Array, due: Array) -> str | None:
        if got.shape != due.shape:
            return f"has shape {shape_text(got.shape)}, and the source's {shape_text(due.shape)}"
        return compare(got, due, self._tolerance(got, due)).fault

    def _tolerance(self, *arrays: Array) -> float:
        return self._study.tolerance or tolerance_for(array.dtype.name for array in arrays)

    def _told(self, ends: Mapping[int, str]) -> str:
        return f"no input moves {listing([self._plan.final.outputs[slot].name for slot in ends])}"

    def _behind(self, ends: Collection[str], stops: Callable[[str], bool]) -> list[str]:
        """The tensors that these are made from, nearest first."""
        found, seen = list(ends), set(ends)
        for name in found:
            if name in self._makers and not (stops(name) and name not in ends):
                fresh = [n for n in value_reads(self._makers[name]) if n not in seen]
                seen.update(fresh)
                found += dict.fromkeys(fresh)
        return [n for n in found[len(ends) :] if n in self._makers and self._origins[n]]

    @contextmanager
    def _opened(self, read: Collection[str], fed: Mapping[str, Array]) -> Iterator[_Run]:
        def run(values: Mapping[str, Array]) -> list[dict[str, Array]]:
            return [_run(s, {**f, **values}) for s, f in zip(sessions, self._feeds, strict=True)]

        with ExitStack() as stack:
            try:
                sessions = [stack.enter_context(tapped(path, read, fed)) for path in self._paths]
            except Exception as error:
                raise _NoTaps from error
            yield run


def _run(session: Session, feed: Mapping[str, Array]) -> dict[str, Array]:
    try:
        results = session.run([feed[name] for name in session.inputs])
    except Exception as error:
        raise _NoTaps from error
    return dict(zip(session.outputs, results, strict=True))


def _made_up(edge: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
    """Each tensor as scores, as logits, and with a few high values; alone, and all at once."""
    random = np.random.default_rng(0)
    kinds: list[Callable[[Array], Array]] = [
        lambda array: random.uniform(0, 1, array.shape),
        lambda array: random.normal(0, 10, array.shape),
        lambda array: np.where(
            random.uniform(0, array.size, array.shape) < min(20, array.size / 2),
            random.uniform(0.5, 1, array.shape),
            array,
        ),
    ]
    for names in dict.fromkeys([*((name,) for name in edge), tuple(edge)]):
        for kind in kinds:
            yield {**edge, **{n: np.array(kind(edge[n]), edge[n].dtype) for n in names}}
