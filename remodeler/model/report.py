"""What an export says of itself."""

from __future__ import annotations

from pathlib import Path

from remodeler.model.frozen import Frozen, Map
from remodeler.model.signature import SubnetSignature


class Verification(Frozen):
    """Where an artifact was shown to match its source. `notes` say what could not be shown.

    With a `stand_in`, that is what was compared, and the artifact itself was not run.
    """

    sizes: tuple[Map[str, int], ...]
    largest_error: float
    notes: tuple[str, ...] = ()
    stand_in: str | None = None


class Exported(Frozen):
    """One subnet's artifact. `verification` is None where it was turned off."""

    path: Path
    signature: SubnetSignature
    verification: Verification | None
    notes: tuple[str, ...] = ()
