"""The warnings of one export or verification, and what `strict` makes of them."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from remodeler.checking.files import lock_of
from remodeler.checking.locking import stale_lock
from remodeler.checking.plans import Config
from remodeler.model.errors import RegistryError, VerificationError
from remodeler.model.report import Exported
from remodeler.providers.opening import OpenModel
from remodeler.schema.signature_file import load_signatures

_log = logging.getLogger(__name__)


class _Collector(logging.Handler):
    def __init__(self, echo: logging.Handler | None) -> None:
        super().__init__(logging.WARNING)
        self.thread, self.echo = threading.get_ident(), echo
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.messages.append(record.getMessage())
            if self.echo:
                self.echo.handle(record)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """All that the package logs as a warning, in a list that grows. They are shown as ever."""
    logger = logging.getLogger("remodeler")
    is_muted = logger.getEffectiveLevel() > logging.WARNING
    collector = _Collector(None if is_muted or logger.hasHandlers() else logging.lastResort)
    with ExitStack() as stack:
        if is_muted:  # which must not let `strict` pass
            stack.callback(logger.setLevel, logger.level)
            stack.callback(setattr, logger, "propagate", logger.propagate)
            logger.setLevel(logging.WARNING)
            logger.propagate = False
        stack.callback(logger.removeHandler, collector)
        logger.addHandler(collector)
        yield collector.messages


def warn_of_drift(config: Config, opened: OpenModel) -> None:
    """The registry was checked and reviewed against its lock, and not against this model."""
    if not isinstance(config, str | os.PathLike) or not (lock := lock_of(Path(config))).exists():
        return
    try:
        found = stale_lock(lock, load_signatures(lock), opened.signatures, opened.passed_over)
    except RegistryError as refusal:
        found = list(refusal.diagnostics)
    for diagnostic in found:
        _log.warning("%s", diagnostic.model_copy(update={"severity": "warning"}))


def refuse_any(warnings: Sequence[str], results: Iterable[Exported] = ()) -> None:
    reasons = [
        *(f"warning: {warning}" for warning in warnings),
        *(
            f"doubt[{doubt.code}] in {result.path.name}: {doubt}"
            for result in results
            for doubt in (result.verification.doubts if result.verification else ())
        ),
    ]
    if reasons:
        told = "".join(f"\n{reason}" for reason in reasons).replace("\n", "\n  ")
        raise VerificationError(
            f"`--strict` allows no warning or doubt, so nothing was written:{told}"
        )
