"""Fails an export on evidence against it, unless its registry accepts that kind."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from remodeler.model.errors import VerificationError
from remodeler.model.report import Doubt, Objection


def remaining_doubts(doubts: Iterable[Doubt], accepted: Collection[str]) -> tuple[Doubt, ...]:
    """Raises `VerificationError` for the objections whose codes are not accepted."""
    listed = list(dict.fromkeys(doubts))
    objections = (d for d in listed[::-1] if isinstance(d, Objection) and d.code not in accepted)
    refused = list({(d.code, d.where or None): d for d in objections}.values())[::-1]
    if refused:
        codes = ", ".join(dict.fromkeys(each.code for each in refused))
        lines = [f"{each} [{each.code}]" for each in refused]
        lines.append(
            f"if you know that it is harmless, write `# remodeler: ignore[{codes}]` on the "
            "subnet's line of the registry"
        )
        raise VerificationError("\n  ".join(lines))
    return tuple(
        Doubt(code=each.code, message=each.message, where=each.where, accepted=True)
        if isinstance(each, Objection)
        else each
        for each in listed
    )
