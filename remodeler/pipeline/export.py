"""The export writes each subnet aside, verifies it, and only then puts anything in place."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from remodeler.backends.backend import check_sources
from remodeler.backends.sharing import Family
from remodeler.checking.plans import Config, PendingPlan
from remodeler.model.report import Exported
from remodeler.pipeline.data_files import data_files
from remodeler.pipeline.folder.delivery import Delivery
from remodeler.pipeline.folder.records import records_of
from remodeler.pipeline.folder.staging import staged
from remodeler.pipeline.job import Job, OnVerified
from remodeler.pipeline.origin import origin_of
from remodeler.pipeline.trials import with_tried_advice
from remodeler.pipeline.warnings import collected_warnings, refuse_any, warn_of_drift
from remodeler.providers.installed import all_flags
from remodeler.providers.loader import OpenModel, open_model
from remodeler.providers.options import ModelOptions
from remodeler.providers.timekeeping import timekeeping
from remodeler.schema.atomic import require_spellable
from remodeler.targets.table import TARGETS

_log = logging.getLogger(__name__)


def export(
    model: Any,
    config: Config = None,
    *,
    to: str,
    output: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    force: bool = False,
    dynamic_batch: bool = False,
    args: Mapping[str, object] | None = None,
    **options: Any,
) -> list[Exported]:
    """Write each subnet's artifact, `contract.json` and `verification.json` into `output`.

    `model` is what the command line takes, or what a factory returns. `config` is a registry, its
    path, its mapping or its plan. `inputs` are arrays to verify with, by input name, and `args` are
    a factory's arguments. `force` replaces files that no export wrote, and `dynamic_batch` stands
    for that key of `source`, on every subnet.

    `options` are the provider's flags, the target's own options, and those that every target in
    `$build` takes: `subnets`, `static`, `verify`, `tolerance`, `budget`, `memory`, `strict`,
    `samples`, `data` and `ignore`.

    Raises `RegistryError` or `VerificationError`, and then leaves the folder as it was.
    """
    flags = tuple(name for name in all_flags() if options.pop(name, False))
    return advised_export(
        model,
        config,
        to=to,
        output=output,
        loading=ModelOptions(args or {}, flags),
        inputs=inputs,
        force=force,
        dynamic_batch=dynamic_batch,
        **options,
    )


@with_tried_advice
def advised_export(
    model: Any,
    config: Config,
    *,
    to: str,
    output: str | os.PathLike[str],
    loading: ModelOptions | None = None,
    inputs: Mapping[str, Any] | None = None,
    force: bool = False,
    dynamic_batch: bool = False,
    on_verified: OnVerified | None = None,
    **options: Any,
) -> list[Exported]:
    """`model` may have been loaded already, for several targets."""
    job = replace(Job.checked(to, options), on_verified=on_verified)
    only, static = job.common.subnets, job.common.static
    with collected_warnings() as warnings, timekeeping(job.common.budget):
        pending = PendingPlan(config, only=only, dynamic_batch=dynamic_batch, static=static)
        opened = open_model(model, only, inputs, loading, pending.registry_for)
        return _export_opened(opened, pending, job, Path(output), warnings, force=force)


def _export_opened(
    opened: OpenModel,
    pending: PendingPlan,
    job: Job,
    folder: Path,
    warnings: Sequence[str],
    *,
    force: bool,
) -> list[Exported]:
    """`warnings` are those collected so far, and still grow."""
    strict = job.common.strict
    rules, bundle = TARGETS[job.to].rules_with(job.settings), None
    if getattr(job.settings, "bundle", None):
        from remodeler.pipeline.bundling import Bundle

        bundle = Bundle(opened, getattr(job.settings, "precision", "float32"))
        job = replace(job, bundle=bundle)
    check_sources(job.to, opened.subnets)
    require_spellable(*(folder / name for name in opened.subnets))
    others = (*opened.passed_over, *pending.other_variants(opened.subnets))
    own_files = [*opened.files, *(bundle.checkpoint_files if bundle else ())]
    delivery = Delivery(folder, own_files, others, force)
    if pending.config:  # else a bundle need not trace the decoder that it replaces
        warn_of_drift(pending.config, opened.signatures, opened.passed_over)
    if bundle:
        delivery.check_room(bundle.other_files)
        opened, plans = bundle.planned(pending, rules)
    else:
        plans = pending.bind(opened.signatures, opened.passed_over, rules)
    delivery.check_room(map(job.file_of, plans))
    if job.verify:
        job = replace(
            job, data=data_files(plans, pending.config, job.common.data, job.settings.lossy)
        )
    if strict:  # before the long part
        refuse_any(warnings)
    with staged(folder) as staging:
        results: list[Exported] = []
        for subnet, source in opened.subnets.items():
            own = {name: plan for name, plan in plans.items() if plan.raw.name == subnet}
            is_whole = not pending.other_variants([subnet])
            earlier = delivery.contents()
            family = Family(subnet, list(own), is_whole, staging, earlier, delivery.check_room)
            accepted = {*job.common.ignore, *pending.accepted_for(subnet)}
            origin = origin_of(opened.loaded, source, job.to).model_dump_json()
            own_job = replace(job, accepted=accepted, origin=origin)
            results += own_job.export_family(source, own, family)

        def judge(late_warnings: Sequence[str]) -> None:
            for warning in late_warnings:
                _log.warning("%s", warning)
            if strict:
                refuse_any(warnings, results)

        if bundle:
            results = bundle.completed(staging, results, delivery.contents().records or ())
        records = records_of(results, job.tolerance, staging)
        delivery.deliver(staging, records, [result.signature for result in results], judge)
    told = {"warnings": tuple(warnings)}
    return [result.moved(staging, folder).model_copy(update=told) for result in results]
