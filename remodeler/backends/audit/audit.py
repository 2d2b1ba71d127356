"""Audits the ops of one export: each that no earlier audit covers, by the export's own route."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from remodeler.backends.audit.bench import Finding, findings
from remodeler.backends.audit.case import Case
from remodeler.backends.audit.coverage import covered_forms
from remodeler.backends.backend import is_torch, load_backend, release_mapped_files
from remodeler.checking.plans import PendingPlan
from remodeler.model.report import Doubt, Objection
from remodeler.model.spelling import counted, quoted
from remodeler.providers.base import refined
from remodeler.providers.onnx.source import OnnxSource
from remodeler.providers.timekeeping import begin_stage, plain_run
from remodeler.targets.options import Options
from remodeler.targets.table import FORMATS, TARGETS
from remodeler.verification.sampler import Sample
from remodeler.verification.study import Study
from remodeler.verification.subjects import Artifact, Runtime, Source

_LOWERING_OPTIONS = {"opset", "skip_passes", "coreml_format", "deployment_target"}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lowering:
    """A target by one of its routes, with the options that change how it writes an op."""

    target: str
    route: str
    options: tuple[tuple[str, object], ...] = ()

    @classmethod
    def of(cls, target: str, route: str, settings: Options) -> Lowering:
        changed = settings.model_dump(include=_LOWERING_OPTIONS, exclude_defaults=True)
        return cls(target, route, tuple(changed.items()))

    def written(self, source: Source, folder: Path) -> Artifact:
        (plan,) = PendingPlan(None).bind([source.signature]).values()  # type: ignore[attr-defined]
        settings = TARGETS[self.target].read_options(dict(self.options))
        routes = load_backend(self.target).routes(source, refined(source, plan), settings)
        route = next(each for each in routes if each.name == self.route)
        return route.write(Path(mkdtemp(dir=folder), f"audit{FORMATS[self.target].suffix}"))

    def audit(
        self, cases: Sequence[Case], bench: Callable[[Sequence[Case]], Source], folder: Path
    ) -> list[Finding]:
        def lower(some: Sequence[Case]) -> Runtime:
            return self.written(bench(some), folder).load()

        return findings(cases, lower)


_found_right: set[tuple[Lowering, str]] = set()  # in this process, for variants and subnets


def doubts_of_ops(study: Study, lowering: Lowering, near: Path) -> list[Doubt]:
    """An op that is wrong is an objection. Scratch files go into the folder `near`."""
    source, samples = study.sampler.source, list(study.sampler.allowed())
    is_kept = lowering.target == "onnx" and isinstance(source, OnnxSource) and not lowering.options
    if not samples or is_kept or lowering.target == "pt2":  # the oracle's own ops run
        return []
    begin_stage("auditing its ops")
    with TemporaryDirectory(dir=near, ignore_cleanup_errors=True) as name, plain_run():
        folder = Path(name)
        bench: Callable[[Sequence[Case]], Source]
        if is_torch(source):
            from remodeler.backends.audit import torch_calls
            from remodeler.backends.audit.torch_bench import TorchBench

            plain = [
                each for each in samples if each.label is None and each.sizes != samples[0].sizes
            ]
            runs = (each.inputs for each in (samples[0], *_varied(samples[0], plain)))
            cases, bench = torch_calls.cases_in(source, runs), TorchBench
            covered = () if lowering.options else covered_forms(lowering.target, lowering.route)
            cases = [
                c for c in cases if c.form not in covered and (lowering, c.form) not in _found_right
            ]
        else:
            from remodeler.backends.audit import onnx_nodes

            assert isinstance(source, OnnxSource)
            cases = onnx_nodes.cases_in(source, study.plan, samples[0].inputs, folder)
            bench = onnx_nodes.onnx_bench
        if cases:
            _log.info("auditing %s", counted(len(cases), "op"))
            _log.debug("auditing %s", "; ".join(case.form for case in cases))
        doubts = list(_doubts(lowering.audit(cases, bench, folder), lowering))
        release_mapped_files()
    return doubts


def _varied(first: Sample, others: Sequence[Sample]) -> list[Sample]:
    """For each symbol, the smallest sample in which it has another size."""
    by_size = sorted(others, key=lambda each: sum(array.size for array in each.inputs))
    found = (
        next((each for each in by_size if each.sizes[name] != size), None)
        for name, size in first.sizes.items()
    )
    return list({id(each): each for each in found if each}.values())


def _doubts(found: Sequence[Finding], lowering: Lowering) -> Iterator[Doubt]:
    title = FORMATS[lowering.target].title
    for case, fault, obstacle in found:
        if fault:
            message = f"{quoted(case.op)} is computed wrongly in {title}: {fault}"
            yield Objection(code="wrong-op", message=message, where=case.where)
        elif obstacle:
            message = f"{quoted(case.op)} could not be tested by itself at hard values: {obstacle}"
            yield Doubt(code="op-not-audited", message=message, where=case.where)
        elif "::" not in case.op and case.least == 1:  # a user's op may be defined again
            _found_right.add((lowering, case.form))
