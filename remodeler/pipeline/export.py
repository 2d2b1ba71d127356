"""The export writes each subnet aside, verifies it, and only then puts anything in place."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from remodeler.backends.backend import check_sources
from remodeler.backends.sharing import Family
from remodeler.checking.plans import Config, PendingPlan
from remodeler.model.budget import MEBIBYTES, SECONDS, Budget
from remodeler.model.report import Exported
from remodeler.pipeline.folder.delivery import Delivery
from remodeler.pipeline.folder.records import records_of
from remodeler.pipeline.folder.staging import staged
from remodeler.pipeline.job import Job
from remodeler.pipeline.trials import with_tried_advice
from remodeler.pipeline.warnings import collected_warnings, refuse_any, warn_of_drift
from remodeler.providers.installed import all_flags
from remodeler.providers.loader import OpenModel, open_model
from remodeler.providers.options import ModelOptions
from remodeler.providers.timekeeping import timekeeping
from remodeler.schema.atomic import require_spellable
from remodeler.targets.table import FORMATS, TARGETS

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
    flags = tuple(name for name in all_flags() if options.pop(name, False))
    limits = Budget(budget, memory)
    job = Job.checked(
        to, options, verify=verify, tolerance=tolerance, samples=samples, budget=limits
    )
    job = replace(job, accepted={ignore} if isinstance(ignore, str) else set(ignore))
    with collected_warnings() as warnings, timekeeping(budget):
        pending = PendingPlan(config, only=subnets, dynamic_batch=dynamic_batch, static=static)
        loading = ModelOptions(args or {}, flags)
        opened = open_model(model, subnets, inputs, loading, pending.registry_for)
        return export_opened(
            opened, pending, job, Path(output), warnings, strict=strict, force=force
        )


def export_opened(
    opened: OpenModel,
    pending: PendingPlan,
    job: Job,
    folder: Path,
    warnings: Sequence[str],
    *,
    strict: bool = False,
    force: bool = False,
) -> list[Exported]:
    """Exports an open model to one target. `warnings` are those collected, and still grow."""
    target, suffix = TARGETS[job.to], FORMATS[job.to].suffix
    check_sources(job.to, opened.subnets)
    require_spellable(*(folder / name for name in opened.subnets))
    others = (*opened.passed_over, *pending.other_variants(opened.subnets))
    delivery = Delivery(folder, opened.files, others, force)
    warn_of_drift(pending.config, opened)
    plans = pending.bind(opened.signatures, opened.passed_over, target.rules_with(job.settings))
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
            accepted = {*job.accepted, *pending.accepted_for(subnet)}
            results += replace(job, accepted=accepted).export_family(source, own, family)

        def judge(late_warnings: Sequence[str]) -> None:
            for warning in late_warnings:
                _log.warning("%s", warning)
            if strict:
                refuse_any(warnings, results)

        records = records_of(results, job.tolerance)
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
