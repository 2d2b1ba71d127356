"""Studies, writes and verifies each artifact of one target, in the staging folder."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from remodeler.backends.backend import Backend, Route, load_backend
from remodeler.backends.onnx.trace_store import KEPT
from remodeler.backends.sharing import Family, Sharing
from remodeler.contracts.allowed_sizes import default_sizes
from remodeler.contracts.contract import Contract
from remodeler.model.budget import Budget
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Exported, Verification
from remodeler.pipeline.folder.records import SAMPLES, STATES, companions_of
from remodeler.pipeline.routes import first_that_holds
from remodeler.providers.base import refined
from remodeler.providers.timekeeping import allow_for, on_the_clock, timekeeping
from remodeler.schema.writer import flow_text, key_line, under_variant
from remodeler.targets.common_options import CommonOptions
from remodeler.targets.options import Options
from remodeler.targets.table import FORMATS, target_named

if TYPE_CHECKING:
    from remodeler.pipeline.bundling import Bundle
    from remodeler.pipeline.lossy import LossyStage
    from remodeler.verification.measured.data import DataFiles
    from remodeler.verification.state_feedback import Relay
    from remodeler.verification.study import Study
    from remodeler.verification.subjects import Artifact, Source

OnVerified: TypeAlias = Callable[["Study", "Artifact"], None]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What is asked of one target. It is made before the model is opened, so as to fail early."""

    to: str
    backend: Backend
    settings: Options
    common: CommonOptions
    accepted: Collection[str] = ()
    origin: str | None = None
    on_verified: OnVerified | None = None
    data: Mapping[str, DataFiles] = field(default_factory=dict)  # by the plans' names
    bundle: Bundle | None = None
    paths: int | None = None  # of the budget

    @classmethod
    def checked(cls, to: str, options: Mapping[str, object]) -> Job:
        common, settings = target_named(to, FORMATS).read_export_options(options)
        settings.check_export(common.verify)
        return cls(to, load_backend(to), settings, common)

    @property
    def verify(self) -> bool:
        return self.common.verify

    @property
    def tolerance(self) -> float | None:
        return self.common.tolerance

    @property
    def budget(self) -> Budget:
        return Budget(self.common.budget, self.common.memory, self.paths)

    def file_of(self, name: str) -> str:
        return self.bundle.file_of(name) if self.bundle else f"{name}{FORMATS[self.to].suffix}"

    def export_family(
        self, source: Source, plans: Mapping[str, SubnetPlan], family: Family
    ) -> list[Exported]:
        share = getattr(self.backend, "sharing", None)
        sharing = (
            share(family, self.settings) if share and family.subnet not in plans else Sharing()
        )
        if self.bundle:
            sharing = self.bundle.naming(plans[family.subnet])
        relay: Relay = {}
        lossy = None
        if self.verify and self.settings.lossy:
            from remodeler.pipeline.lossy import LossyStage

            lossy = LossyStage(self.backend, self.settings, sharing)
        results: list[Exported] = []
        for name, plan in plans.items():
            if results:  # an exporter's garbage holds copies of the weights
                gc.collect()
            path = family.staging / self.file_of(name)
            path.parent.mkdir(exist_ok=True)
            results.append(self._widest_export(source, plan, path, sharing, relay, lossy))
        return sharing.finish(results)

    def _widest_export(
        self,
        source: Source,
        plan: SubnetPlan,
        path: Path,
        sharing: Sharing,
        relay: Relay,
        lossy: LossyStage | None,
    ) -> Exported:
        from remodeler.pipeline.guessed_sizes import FEW_PATHS, widest_export

        def attempt(own: SubnetPlan, is_strict: bool) -> Exported:
            job = replace(self, paths=FEW_PATHS if is_strict else None)
            advice = _pinning_advice(source, own)
            # A narrower contract gets a new clock, since the wider one may have run out of time.
            with (
                nullcontext() if own.final == plan.final else timekeeping(self.budget.seconds),
                on_the_clock(plan.final.name, "tracing and running it", advice),
            ):
                allow_for(source)
                return job._export(source, own, path, sharing, relay, lossy)

        return widest_export(source, plan, attempt)

    def _export(
        self,
        source: Source,
        plan: SubnetPlan,
        path: Path,
        sharing: Sharing,
        relay: Relay,
        lossy: LossyStage | None,
    ) -> Exported:
        from remodeler.backends.audit.audit import Lowering, doubts_of_ops
        from remodeler.backends.onnx.size_checks import with_size_checks
        from remodeler.verification.measured.data import Data
        from remodeler.verification.objections import remaining_doubts
        from remodeler.verification.room import room_for_artifact
        from remodeler.verification.study import examine, narrow
        from remodeler.verification.verify import verify_artifact

        plan = refined(source, plan)
        if self.verify:
            study = examine(plan, source, self.budget, self.tolerance, accepted=self.accepted)
        else:
            study = narrow(plan, source, self.budget)
        plan = study.plan.model_copy(update={"final": study.plan.final.with_origin(self.origin)})
        settings = self.settings.in_float32() if lossy else self.settings
        if (files := self.data.get(plan.final.name)) and study.sampler.samples:
            study.data = Data.read(files, study.sampler)

        def check(artifact: Artifact, route: Route) -> Verification:
            name = route.name.removeprefix(KEPT)

            def rewrite(other: Source, own: SubnetPlan, folder: Path) -> Artifact:
                routes = self.backend.routes(other, own, settings)
                return next(r for r in routes if r.name == name).write(folder / path.name)

            checked = with_size_checks(room.tidied(artifact), study)
            compared = verify_artifact(study, checked, rewrite, relay)
            of_ops = doubts_of_ops(study, Lowering.of(self.to, name, settings), path.parent)
            doubts = *compared.doubts, *remaining_doubts(of_ops, study.accepted)
            return compared.model_copy(update={"doubts": doubts})

        with room_for_artifact(study.sampler, path.parent) as room:
            routes = map(sharing.route, self.backend.routes(source, plan, settings))
            artifact, verification = first_that_holds(
                plan.final.name, routes, check if self.verify else None, path
            )
            if lossy and verification:
                room.tidy()
                artifact, verification = lossy.narrow(study, plan, path, artifact, verification)
            if self.on_verified and verification:
                room.tidy()
                self.on_verified(study, artifact)
            if self.common.samples and verification and not verification.sizes:
                _log.warning("%s has no samples, since its source was not run", path.name)
            elif self.common.samples:
                from remodeler.pipeline.folder.samples import own_results, store_samples

                _log.info("storing samples for %s", path.name)
                room.tidy()
                stored = path.with_name(path.name + SAMPLES)
                calls = own_results(study.samples(), artifact) if lossy else study.samples()
                store_samples(stored, calls, plan, artifact, self.tolerance)
        from remodeler.appliers.arrays import unscaled_images
        from remodeler.pipeline.folder.states import store_first_states

        signature = (artifact.signature or plan.final).with_origin(self.origin)
        store_first_states(path.with_name(path.name + STATES), source, plan, signature)
        notes = (*filter(None, [artifact.delegation]), *artifact.notes, *unscaled_images(plan))
        return Exported(
            path=path,
            signature=signature,
            verification=verification,
            notes=notes,
            companions=tuple(companions_of(path)),
        )


def _pinning_advice(source: Source, plan: SubnetPlan) -> str:
    from remodeler.appliers.arrays import final_sizes

    contract = Contract(plan.final)
    if not contract.ranges:
        return ""
    sizes = default_sizes(contract, final_sizes(plan, source.examples.sizes))
    lines = [key_line(plan.raw.name, ""), f"  eval_symbols: {flow_text(sizes)}"]
    lines = under_variant(plan.final.name, lines, is_first=True)
    return "\n".join(["pin its sizes in the registry:", *lines])
