"""`verify ARTIFACT --against MODEL` verifies anyone's artifact as it would an export."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from remodeler.backends.reader import NOT_RUN, NoRuntime, format_of, open_artifact, own_contracts
from remodeler.checking.plans import Config, PendingPlan
from remodeler.model.budget import Budget
from remodeler.model.errors import RemodelerError, VerificationError
from remodeler.model.report import Doubt, Judgement
from remodeler.model.spelling import full_listing, quoted
from remodeler.pipeline.data_files import data_files
from remodeler.pipeline.folder.contents import in_a_bundle
from remodeler.pipeline.warnings import collected_warnings, warn_of_drift
from remodeler.providers.base import refined
from remodeler.providers.loader import open_model
from remodeler.providers.options import ModelOptions

_log = logging.getLogger(__name__)


def judge(
    path: Path,
    model: Any,
    config: Config,
    *,
    subnets: Collection[str],
    inputs: Mapping[str, Any],
    loading: ModelOptions,
    tolerance: float | None,
    budget: Budget,
    data: str | None = None,
) -> Judgement:
    own = [contract.name for contract in own_contracts(path)]
    from remodeler.pipeline.lossy import judge_foreign
    from remodeler.providers.inner_values import INPUT, OUTPUT
    from remodeler.verification.measured.data import Data
    from remodeler.verification.measured.verdict import Missed
    from remodeler.verification.study import examine

    with collected_warnings() as warnings:
        pending = PendingPlan(config, only=subnets)
        is_bundled = in_a_bundle(path.parent)
        opened = open_model(
            model, () if is_bundled else subnets, inputs, loading, pending.registry_for
        )
        stated = own[0] if own else None
        if len(own) > 1:
            asked = [name for name in own if name in subnets]
            if len(asked) != 1:
                raise RemodelerError(f"{path} holds {full_listing(own)}: name one with `--subnet`")
            stated = asked[0]
        name = _subnet_for(path, stated, opened.subnets, lambda name: name.partition(".")[0])
        others = (*opened.passed_over, *(each for each in opened.subnets if each != name))
        if is_bundled:
            from remodeler.pipeline.bundling import Bundle

            opened, plans = Bundle(opened).planned(pending, None)
        else:
            opened = replace(opened, subnets={name: opened.subnets[name]}, passed_over=others)
            warn_of_drift(config, opened.signatures, opened.passed_over)
            plans = pending.bind(opened.signatures, others)
        if stated and stated.startswith(f"{name}.") and stated not in plans:
            with suppress(RemodelerError):  # it may be one size of `export --static`
                sizes = PendingPlan(config, static=True).bind(opened.signatures, others)
                plans = sizes if stated in sizes else plans
        plan = plans[_subnet_for(path, stated, plans)]
        source = opened.subnets[name]
        files = data_files(plans, config, data, only=plan.final.name).get(plan.final.name)
        plan, accepted = refined(source, plan), pending.accepted_for(name)
        study = examine(plan, source, budget, tolerance, accepted=accepted, is_foreign=True)
        if files and study.sampler.samples:
            study.data = Data.read(files, study.sampler)
        _log.info("verifying %s against %s", path, quoted(name))
        try:
            artifact = open_artifact(path, study.plan.final, trust=loading.trust)
            found = judge_foreign(study, path, artifact)
        except NoRuntime as error:
            doubt = Doubt(code=NOT_RUN, message=f"{error}: only its boundary was checked")
            return Judgement(path=path, status="partial", doubts=(doubt,), warnings=tuple(warnings))
        except VerificationError as error:
            _log.debug("it failed", exc_info=True)
            hint = "-c FILE` says how its boundary differs from the model's"
            first = error.divergence and error.divergence.layer
            is_inside = first and first.op not in (INPUT, OUTPUT)
            is_in_doubt = config is None and not is_inside
            notes = (f"no registry was applied; `{hint}",) if is_in_doubt else ()
            if isinstance(error, Missed):
                notes = ("an output's `accept`, in the registry, states what is good enough",)
            return Judgement(
                path=path,
                status="failed",
                fault=str(error),
                divergence=error.divergence,
                notes=notes,
            )
    shown = found.model_dump(
        exclude={"stand_in", "largest_error"} if found.measurement else {"stand_in"}
    )
    return Judgement(path=path, status=found.status, warnings=tuple(warnings), **shown)


def _subnet_for(
    path: Path, stated: str | None, names: Collection[str], part: Callable[[str], str] = str
) -> str:
    format = format_of(path.name)
    stem = path.name[: -len(format.suffix)] if format else None
    for name in (stated, stem, *(names if len(names) == 1 else ())):
        if name is not None and part(name) in names:
            return part(name)
    raise RemodelerError(f"which of {full_listing(names)} is {path}? Name one with `--subnet`")
