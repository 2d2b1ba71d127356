"""Defines the package's errors. Every message is written for the user, and shown as it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from remodeler.model.diagnostic import Diagnostic
    from remodeler.model.layers import Divergence


class Edit(NamedTuple):
    """A keyword of `export`, or with a `subnet`, entries for a key of its registry block."""

    key: str
    value: Any
    subnet: str = ""


class RemodelerError(Exception):
    """The work could not be done, for the reason in the message."""

    def __init__(self, *args: object, to_try: Sequence[Edit] = ()) -> None:
        super().__init__(*args)
        self.to_try = to_try  # edits that may mend it, and are offered only if they do


class RegistryError(RemodelerError, ValueError):
    """A registry or a signature file is invalid. `diagnostics` holds every finding."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class ContractError(RemodelerError, ValueError):
    """A remodelled model was called with, or gave, a tensor outside its contract."""


class VerificationError(RemodelerError):
    """An export could not be shown to match its source.

    Where values differed, `divergence` has the layer at which that begins, and the table of all.
    """

    divergence: Divergence | None = None


class UnconvertibleOp(RemodelerError):
    """A target has no way to say one of the model's ops."""


class CannotCompare(RemodelerError):
    """The source cannot be loaded, or supplied inputs are wrong. No size or route will help."""


class OutOfBudget(RemodelerError):
    """An export used up its time."""


def cause_of(error: BaseException) -> str:
    """One line about another library's exception: the first of its innermost cause."""
    while error.__cause__ is not None and not isinstance(error, RemodelerError):
        error = error.__cause__
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    # TorchScript tells the cause last, after a traceback.
    line = lines[-1].split(": ", 1)[-1] if "TorchScript interpreter" in lines[0] else lines[0]
    if isinstance(error, RemodelerError):
        return line
    if line.endswith(":") and len(lines) > 1 and line == lines[0]:  # it only announces the cause
        line = f"{line} {lines[1]}"
    return f"{type(error).__name__}: {line[:400]}" if line else type(error).__name__
