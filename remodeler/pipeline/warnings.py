"""Collects the warnings of one export or verification, which `strict` turns into a failure."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from remodeler.checking.files import FoundRegistry, lock_of
from remodeler.checking.locks import drift, stale_lock
from remodeler.checking.plans import Config
from remodeler.model.errors import RegistryError, RemodelerError, VerificationError
from remodeler.model.report import Exported
from remodeler.model.signature import SubnetSignature
from remodeler.patches import overheard
from remodeler.schema.signature_file import load_signatures

_log = logging.getLogger(__name__)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """All that the package logs as a warning, in a list that grows. They are shown as ever.

    One that `varies` from run to run, as a time does, is left out, so that it fails no export.
    """
    messages: list[str] = []

    def collect(record: logging.LogRecord) -> None:
        if record.name.partition(".")[0] == "remodeler" and not hasattr(record, "varies"):
            messages.append(record.getMessage())

    with overheard(collect):
        yield messages


def warn_of_drift(
    config: Config, signatures: Sequence[SubnetSignature], passed_over: Collection[str]
) -> None:
    """The registry was checked and reviewed against its lock, and not against this model."""
    if not isinstance(config, str | os.PathLike) or not (lock := lock_of(Path(config))).exists():
        return
    try:
        locked = load_signatures(lock)
        found = stale_lock(lock, locked, signatures, passed_over)
    except RegistryError as refusal:
        found = list(refusal.diagnostics)
    else:
        if isinstance(config, FoundRegistry):
            _refuse_another_model(config, locked, signatures)
    for diagnostic in found:
        _log.warning("%s", diagnostic.model_copy(update={"severity": "warning"}))


def _refuse_another_model(
    config: FoundRegistry, locked: Sequence[SubnetSignature], signatures: Sequence[SubnetSignature]
) -> None:
    """A registry can fit a model by its names alone, and be meant for another."""
    edits = {each.name: each.source for each in locked}
    edited = {each.name for each in signatures if edits.get(each.name, each.source) != each.source}
    unedited = [each for each in signatures if each.name in edits.keys() - edited]
    names = {each.name for each in unedited}
    changes = drift([each for each in locked if each.name in names], unedited)
    if changes or not (edited or names):
        how = changes[0].message if changes else "they share no subnet"
        raise RemodelerError(
            f"{config} was locked for another model, or for this one before a change: {how}"
            f"\n  help: `--no-config` leaves it, `-c {config}` applies it all the same, "
            "and `remodeler lock MODEL` refreshes the lock"
        )


def refuse_any(warnings: Sequence[str], results: Iterable[Exported] = ()) -> None:
    reasons = [
        *(f"warning: {warning}" for warning in warnings),
        *(
            f"doubt[{doubt.code}] in {result.path.name}: {doubt}"
            for result in results
            if result.verification
            for doubt in result.verification.doubts
        ),
    ]
    if reasons:
        told = "".join(f"\n{reason}" for reason in reasons).replace("\n", "\n  ")
        raise VerificationError(
            f"`--strict` allows no warning or doubt, so nothing was written:{told}"
        )
