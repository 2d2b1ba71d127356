"""The export writes each subnet aside, verifies it, and only then puts anything in place."""

from __future__ import annotations

import gc
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remodeler.backends.backend import Backend, Route, check_sources, load_backend
from remodeler.backends.sharing import Family, Sharing
from remodeler.checking.plans import Config, PendingPlan
from remodeler.contracts.allowed_sizes import default_sizes
from remodeler.contracts.contract import Contract
from remodeler.model.budget import MEBIBYTES, SECONDS, Budget
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Exported, Verification
from remodeler.pipeline.folder.delivery import Delivery
from remodeler.pipeline.folder.records import SAMPLES, STATES, companions_of, records_of
from remodeler.pipeline.folder.staging import staged
from remodeler.pipeline.routes import first_that_holds
from remodeler.pipeline.trials import with_tried_advice
from remodeler.pipeline.warnings import collected_warnings, refuse_any, warn_of_drift
from remodeler.providers.base import refined
from remodeler.providers.installed import all_flags
from remodeler.providers.loader import open_model
from remodeler.providers.options import ModelOptions
from remodeler.providers.timekeeping import allow_for, on_the_clock, timekeeping
from remodeler.schema.atomic import require_spellable
from remodeler.schema.writer import flow_text, key_line, under_variant
from remodeler.targets.options import Options
from remodeler.targets.table import FORMATS, target_named

if TYPE_CHECKING:
    from remodeler.verification.state_feedback import Relay
    from remodeler.verification.subjects import Artifact, Source

_log = logging.getLogger(__name__)


@with_tried_advice
def export(
    model: Any,
    config: Config = None,
    *,
    to: str,
    output: str | os.PathLike[str],
    subnets: Collection[str] = (),
    verify: bool = True,
    inputs: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    budget: float = SECONDS,
    memory: float = MEBIBYTES,
    strict: bool = False,
    force: bool = False,
    samples: bool = False,
    dynamic_batch: bool = False,
    static: bool = False,
    ignore: Collection[str] = (),
    args: Mapping[str, object] | None = None,
    **options: Any,
) -> list[Exported]:
    """Write each subnet's artifact, `contract.json` and `verification.json` into `output`.

    `model` is what the command line takes, or what a factory returns. `config` is a registry, its
    path, its mapping or its plan. `inputs` are arrays to verify with, by input name, and `options`
    are the target's own and the provider's flags. `args` are a factory's arguments.
    `budget` limits a subnet's CPU seconds beyond what its size explains, and `memory` a run's MiB.
    `strict` fails on any warning or doubt, `force` replaces files that no export wrote, and
    `samples` stores inputs and outputs for `remodeler verify` to replay. `dynamic_batch` stands for
    that key of `source`, on every subnet. `static` writes an artifact for each listed size.
    `ignore` stands for `# remodeler: ignore[…]` on every subnet, where a registry has no text.
    Raises `RegistryError` or `VerificationError`, and then leaves the folder as it was.
    """
    target = target_named(to, FORMATS)
    if tolerance is not None and not 0 < tolerance < 1:
        raise RemodelerError(f"`tolerance` must lie between 0 and 1, and is {tolerance}")
    if not (budget > 0 and memory > 0):
        raise RemodelerError("`budget` and `memory` must be more than 0")
    if samples and not verify:
        raise RemodelerError("samples come from verification, which is turned off")
    flags = tuple(name for name in all_flags() if options.pop(name, False))
    settings = target.read_options(options)
    settings.check_export(verify)
    job = _Job(load_backend(to), settings, verify, tolerance, samples, Budget(budget, memory))
    folder, suffix = Path(output), FORMATS[to].suffix
    with collected_warnings() as warnings, timekeeping(budget):
        pending = PendingPlan(config, only=subnets, dynamic_batch=dynamic_batch, static=static)
        loading = ModelOptions(args or {}, flags)
        opened = open_model(model, subnets, inputs, loading, pending.registry_for)
        check_sources(to, opened.subnets, options)
        require_spellable(*(folder / name for name in opened.subnets))
        others = (*opened.passed_over, *pending.other_variants(opened.subnets))
        delivery = Delivery(folder, opened.files, others, force)
        warn_of_drift(config, opened)
        plans = pending.bind(opened.signatures, opened.passed_over, target.rules_with(settings))
        delivery.check_room(f"{name}{suffix}" for name in plans)
        if strict:  # before the long part
            refuse_any(warnings)
        with staged(folder) as staging:
            results: list[Exported] = []
            for subnet, source in opened.subnets.items():
                own = {name: plan for name, plan in plans.items() if plan.raw.name == subnet}
                is_whole = not pending.other_variants([subnet])
                earlier = delivery.contents()
                family = Family(subnet, list(own), is_whole, staging, earlier, delivery.check_room)
                accepted = {*([ignore] if isinstance(ignore, str) else ignore)}
                job = replace(job, accepted=accepted | pending.accepted_for(subnet))
                results += job.export_family(source, own, family, suffix)

            def judge(late_warnings: Sequence[str]) -> None:
                for warning in late_warnings:
                    _log.warning("%s", warning)
                if strict:
                    refuse_any(warnings, results)

            records = records_of(results, tolerance)
            delivery.deliver(staging, records, [result.signature for result in results], judge)
    return [
        result.model_copy(
            update={
                "path": folder / result.path.name,
                "companions": tuple(folder / each.name for each in result.companions),
                "warnings": tuple(warnings),
            }
        )
        for result in results
    ]


@dataclass(frozen=True)
class _Job:
    backend: Backend
    settings: Options
    verify: bool
    tolerance: float | None
    samples: bool
    budget: Budget
    accepted: Collection[str] = ()

    def export_family(
        self, source: Source, plans: Mapping[str, SubnetPlan], family: Family, suffix: str
    ) -> list[Exported]:
        share = getattr(self.backend, "sharing", None)
        sharing = (
            share(family, self.settings) if share and family.subnet not in plans else Sharing()
        )
        relay: Relay = {}
        results: list[Exported] = []
        for name, plan in plans.items():
            if results:  # an exporter's garbage holds copies of the weights
                gc.collect()
            path = family.staging / f"{name}{suffix}"
            with on_the_clock(name, "tracing and running it", _pinning_advice(source, plan)):
                allow_for(source)
                results.append(self._export(source, plan, path, sharing, relay))
        return sharing.finish(results)

    def _export(
        self, source: Source, plan: SubnetPlan, path: Path, sharing: Sharing, relay: Relay
    ) -> Exported:
        from remodeler.backends.onnx.size_checks import with_size_checks
        from remodeler.verification.study import examine, narrow
        from remodeler.verification.verify import verify_artifact

        plan = refined(source, plan)
        if self.verify:
            study = examine(plan, source, self.budget, self.tolerance, accepted=self.accepted)
        else:
            study = narrow(plan, source, self.budget)
        plan = study.plan

        def check(artifact: Artifact, route: Route) -> Verification:
            def rewrite(other: Source, folder: Path) -> Artifact:
                routes = self.backend.routes(other, plan, self.settings)
                return next(r for r in routes if r.name == route.name).write(folder / path.name)

            return verify_artifact(study, with_size_checks(artifact, study), rewrite, relay)

        routes = map(sharing.route, self.backend.routes(source, plan, self.settings))
        artifact, verification = first_that_holds(
            plan.final.name, routes, check if self.verify else None, path
        )
        if self.samples and verification and not verification.sizes:
            _log.warning("%s has no samples, since its source was not run", path.name)
        elif self.samples:
            from remodeler.pipeline.folder.samples import store_samples

            _log.info("storing samples for %s", path.name)
            store_samples(
                path.with_name(path.name + SAMPLES), study.samples(), plan, artifact, self.tolerance
            )
        from remodeler.appliers.arrays import unscaled_images
        from remodeler.pipeline.folder.states import store_first_states

        signature = artifact.signature or plan.final
        store_first_states(path.with_name(path.name + STATES), source, plan, signature)
        notes = (*artifact.notes, *unscaled_images(plan))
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
