"""The export: write each subnet aside, verify it, and only then put anything in place."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import ValidationError

from remodeler.appliers.binding import bind
from remodeler.backends.staging import remove_artifact, staged
from remodeler.checking.plans import Config, PendingPlan
from remodeler.extras import require
from remodeler.model.errors import CannotCompare, RemodelerError, VerificationError, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Exported, Verification
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing, quoted
from remodeler.providers.nemo.options import NemoOptions
from remodeler.providers.opening import open_model
from remodeler.schema.atomic import refuse_to_replace, write_text
from remodeler.schema.signature_file import load_signatures, merged, signatures_text

if TYPE_CHECKING:
    from remodeler.backends.backend import Backend, Route, TargetOptions
    from remodeler.verification.subjects import Artifact

# Each target's extra. Its back end is the module `backend` in the folder of its name.
TARGETS = {"onnx": "onnx", "ir": "onnx", "coreml": "coreml", "nnef": "nnef"}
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
    split_joint_decoder: bool = False,
    skip_preprocessor: bool = False,
    **options: Any,
) -> list[Exported]:
    """Write an artifact for each subnet, and `contract.json`, into the folder `output`.

    `model` is what the command line takes, or what a factory returns. `config` is a registry, its
    path, its mapping or its plan. `inputs` are arrays to verify with, by input name, and `options`
    are the target's own. The two flags are `NemoProvider`'s.
    Raises `RegistryError` or `VerificationError`, and then leaves the folder as it was.
    """
    if to not in TARGETS:
        raise RemodelerError(f"there is no target {quoted(to)}; there are {listing(TARGETS)}")
    if tolerance is not None and not 0 < tolerance < 1:
        raise RemodelerError(f"`tolerance` must lie between 0 and 1, and is {tolerance}")
    require(TARGETS[to], f"exporting to {to}")
    backend = cast("Backend", import_module(f"remodeler.backends.{to}.backend"))
    from remodeler.verification.verify import verify_artifact

    folder, settings = Path(output), _options(backend, to, options)
    pending = PendingPlan(config)
    opened = open_model(model, subnets, inputs, NemoOptions(split_joint_decoder, skip_preprocessor))
    for name, source in opened.subnets.items():
        settings.check_source(name, source)
    settled = pending.settle(opened.signatures, opened.passed_over, settings.rules())
    plans = bind(settled, opened.signatures)
    settings.check_export([plan.final for plan in plans.values()], verify)
    earlier = _earlier_contracts(folder, opened.passed_over)
    names = [f"{name}{backend.SUFFIX}{end}" for name in plans for end in ("", ".data")]
    refuse_to_replace((folder / name for name in (*names, CONTRACT)), opened.files)
    results = []
    with staged(folder, last=CONTRACT) as staging:
        for name, plan in plans.items():
            path = staging / f"{_file_stem(name, plans)}{backend.SUFFIX}"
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


def _options(backend: Backend, target: str, given: dict[str, Any]) -> TargetOptions:
    try:
        return backend.Options.model_validate(given)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        name = quoted(".".join(map(str, problem["loc"])))
        if problem["type"] == "extra_forbidden":
            raise RemodelerError(f"{name} is no option of the target {target}") from None
        raise RemodelerError(f"the option {name}: {problem['msg']}") from None


def _file_stem(name: str, names: Collection[str]) -> str:
    if not name.isprintable() or "/" in name or "\\" in name:
        raise RemodelerError(f"subnet {quoted(name)} cannot name a file; give it a plainer name")
    if twins := [other for other in names if other != name and other.lower() == name.lower()]:
        raise RemodelerError(f"{listing([name, *twins])} are one file name on many systems")
    return name


def _earlier_contracts(folder: Path, others: Collection[str]) -> list[SubnetSignature]:
    """Exporting one subnet again must not lose the contracts of those beside it."""
    if not others or not (folder / CONTRACT).is_file():
        return []
    return load_signatures(folder / CONTRACT)
