"""The export: write each subnet aside, verify it, and only then put anything in place."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from remodeler.backends.backend import Route, check_sources, load_backend
from remodeler.backends.staging import remove_artifact, staged
from remodeler.checking.plans import Config, PendingPlan
from remodeler.model.errors import CannotCompare, RemodelerError, VerificationError, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Exported, Verification
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import quoted
from remodeler.providers.installed import all_flags
from remodeler.providers.opening import open_model
from remodeler.providers.options import ModelOptions
from remodeler.schema.atomic import refuse_to_replace, write_text
from remodeler.schema.signature_file import load_signatures, merged, signatures_text
from remodeler.targets.table import FORMATS, target_named

if TYPE_CHECKING:
    from remodeler.verification.subjects import Artifact

CONTRACT = "contract.json"

_log = logging.getLogger(__name__)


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
    args: Mapping[str, object] | None = None,
    **options: Any,
) -> list[Exported]:
    """Write an artifact for each subnet, and `contract.json`, into the folder `output`.

    `model` is what the command line takes, or what a factory returns. `config` is a registry, its
    path, its mapping or its plan. `inputs` are arrays to verify with, by input name, and `options`
    are the target's own and the provider's flags. `args` are a factory's arguments.
    Raises `RegistryError` or `VerificationError`, and then leaves the folder as it was.
    """
    target = target_named(to, FORMATS)
    if tolerance is not None and not 0 < tolerance < 1:
        raise RemodelerError(f"`tolerance` must lie between 0 and 1, and is {tolerance}")
    flags = tuple(name for name in all_flags() if options.pop(name, False))
    settings = target.read_options(options)
    settings.check_export(verify)
    backend = load_backend(to)
    from remodeler.verification.verify import verify_artifact

    folder, suffix = Path(output), FORMATS[to].suffix
    pending = PendingPlan(config)
    opened = open_model(model, subnets, inputs, ModelOptions(args or {}, flags))
    check_sources(to, opened.subnets)
    plans = pending.bind(opened.signatures, opened.passed_over, target.rules_with(settings))
    earlier = _earlier_contracts(folder, opened.passed_over)
    names = [f"{name}{suffix}{end}" for name in plans for end in ("", ".data")]
    refuse_to_replace((folder / name for name in (*names, CONTRACT)), opened.files)
    results = []
    with staged(folder, last=CONTRACT) as staging:
        for name, plan in plans.items():
            path = staging / f"{name}{suffix}"
            source = opened.subnets[name]
            check = partial(verify_artifact, plan, source, tolerance) if verify else None
            result = _export_subnet(backend.routes(source, plan, settings), check, plan, path)
            results.append(result.model_copy(update={"path": folder / path.name}))
        contracts = merged(earlier, (result.signature for result in results))
        write_text(staging / CONTRACT, signatures_text(contracts))
    return results


def _export_subnet(
    routes: Iterable[Route],
    check: Callable[[Artifact], Verification] | None,
    plan: SubnetPlan,
    path: Path,
) -> Exported:
    name = quoted(plan.final.name)
    failures: dict[str, Exception] = {}
    try:
        listed = list(routes)
    except VerificationError as error:
        raise VerificationError(f"{name} cannot be exported: {error}") from error
    for route in listed:
        _log.info("exporting %s with %s", name, route.name)
        try:
            artifact = route.write(path)
            verification = check(artifact) if check else None
        except (CannotCompare, OSError):
            raise
        except Exception as error:
            failures[route.name] = error
            remove_artifact(path)
        else:
            signature, notes = artifact.signature or plan.final, tuple(artifact.notes)
            return Exported(path=path, signature=signature, verification=verification, notes=notes)
    raise _failure(name, failures) from failures[listed[-1].name]


def _failure(name: str, failures: dict[str, Exception]) -> RemodelerError:
    causes = {
        r: str(e) if isinstance(e, RemodelerError) else cause_of(e) for r, e in failures.items()
    }
    told = "".join(f"\n  with {route}: {cause}" for route, cause in causes.items())
    if len(set(causes.values())) == 1:
        told = f" {causes.popitem()[1]}"
    if any(isinstance(error, VerificationError) for error in failures.values()):
        return VerificationError(
            f"the export of {name} is wrong or unproven, so nothing was written:{told}"
        )
    return RemodelerError(f"{name} could not be exported:{told}")


def _earlier_contracts(folder: Path, others: Collection[str]) -> list[SubnetSignature]:
    """Exporting one subnet again must not lose the contracts of those beside it."""
    if not others or not (folder / CONTRACT).is_file():
        return []
    return load_signatures(folder / CONTRACT)
