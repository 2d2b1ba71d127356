"""Tries a back end's routes in turn, and says why if none leads to an artifact."""

from __future__ import annotations

import logging
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from remodeler.backends.backend import Route
from remodeler.model.errors import (
    CannotCompare,
    RemodelerError,
    UnconvertibleOp,
    VerificationError,
    cause_of,
)
from remodeler.model.spelling import quoted
from remodeler.providers.timekeeping import begin_stage

if TYPE_CHECKING:
    from remodeler.verification.subjects import Artifact

# What fails in these alone has passed through no exporter and no model.
_OUR_SIDE = {"remodeler", "numpy", "pydantic", *sys.stdlib_module_names}

_Found = TypeVar("_Found")

_log = logging.getLogger(__name__)


def first_that_holds(
    subnet: str,
    routes: Iterable[Route],
    check: Callable[[Artifact, Route], _Found] | None,
    path: Path,
) -> tuple[Artifact, _Found | None]:
    name = quoted(subnet)
    failures: dict[str, Exception] = {}
    try:
        listed = list(routes)
    except VerificationError as error:
        raise VerificationError(f"{name} cannot be exported: {error}") from error
    for route in listed:
        _log.info("exporting %s with %s", name, route.name)
        begin_stage(f"exporting it with {route.name}")
        try:
            artifact = route.write(path)
            if check is None:
                return artifact, None
            _log.info("verifying %s", name)
            begin_stage("comparing the export with it")
            return artifact, check(artifact, route)
        except (CannotCompare, OSError):
            raise
        except Exception as error:  # an exporter may raise anything
            _log.debug("%s failed", route.name, exc_info=True)
            failures[route.name] = error
            for each in path.parent.iterdir():
                if each.name.startswith(path.name):
                    shutil.rmtree(each) if each.is_dir() else each.unlink()
    if bug := next(filter(_is_our_bug, failures.values()), None):
        raise bug
    failure = _failure(name, failures)
    failure.to_try = [edit for each in failures.values() for edit in getattr(each, "to_try", ())]
    raise failure from failures[listed[-1].name]


def _is_our_bug(error: Exception) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames}
    return not isinstance(error, RemodelerError | MemoryError) and packages <= _OUR_SIDE


def _failure(name: str, failures: dict[str, Exception]) -> RemodelerError:
    # These name a cause, of which another exporter's refusal is only a symptom.
    refuted = {r: e for r, e in failures.items() if isinstance(e, VerificationError)}
    named = {r: e for r, e in failures.items() if isinstance(e, UnconvertibleOp)}
    failures = {**refuted} or {**named} or failures
    causes = {
        r: str(e) if isinstance(e, RemodelerError) else cause_of(e) for r, e in failures.items()
    }
    told = "".join(f"\n  with {route}: {cause}" for route, cause in causes.items())
    divergences = [error.divergence for error in refuted.values() if error.divergence]
    # Where outputs differ alike, the errors of inner layers may still differ in their last digits.
    if len({cause.splitlines()[0] if divergences else cause for cause in causes.values()}) == 1:
        told = f" {next(iter(causes.values()))}"
    if not all(isinstance(error, RemodelerError) for error in failures.values()):
        told += "\n  `--verbose` shows all that the exporter said"
    if refuted:
        failure = VerificationError(
            f"the export of {name} is wrong or unproven, so nothing was written:{told}"
        )
        failure.divergence = next(iter(divergences), None)
        return failure
    return RemodelerError(f"{name} could not be exported:{told}")
