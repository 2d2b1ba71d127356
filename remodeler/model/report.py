"""An export returns these results and verdicts."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import Field

from remodeler.model.frozen import Frozen, Map
from remodeler.model.layers import Divergence
from remodeler.model.measurement import Measurement
from remodeler.model.signature import SubnetSignature


class Doubt(Frozen):
    """An assumption of the export that was not shown to hold."""

    code: str = Field(description="Its kind, a stable name.", examples=["value-branch"])
    message: str = Field(description="What is not known, and what would settle it.")
    where: str | None = Field(
        default=None, description="The place in the model's code.", examples=["model.py:41"]
    )
    accepted: bool = Field(
        default=False,
        description="True where there is evidence against the export, and the registry's "
        "`# remodeler: ignore[CODE]` accepts it.",
    )

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class Objection(Doubt):
    """A doubt with evidence behind it. It fails the export, unless the registry accepts it."""


class Verification(Frozen):
    """Where an artifact was shown to match its source, and what is still in doubt.

    With a `stand_in`, that is what was compared, and the artifact itself was not run. With a
    `measurement`, the artifact is lossy, and the rest tells of its float32 form.
    """

    sizes: tuple[Map[str, int], ...]
    largest_error: float
    notes: tuple[str, ...] = ()
    stand_in: str | None = None
    doubts: tuple[Doubt, ...] = ()
    runtime: str | None = None
    data_samples: int = 0
    measurement: Measurement | None = None

    @property
    def status(self) -> Literal["verified", "measured", "partial"]:
        return "partial" if self.doubts else "measured" if self.measurement else "verified"


class Exported(Frozen):
    """One subnet's artifact. `verification` is None where it was turned off.

    `warnings` are those of the whole export. `strict` fails on them, and not on `notes`.
    `companions` are its weights, first states and samples, where those are files of their own.
    `function` is its name in an artifact that holds several variants.
    """

    path: Path
    signature: SubnetSignature
    verification: Verification | None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    companions: tuple[Path, ...] = ()
    function: str | None = None

    def moved(self, old: Path, new: Path) -> Exported:
        path, *companions = (new / each.relative_to(old) for each in (self.path, *self.companions))
        return self.model_copy(update={"path": path, "companions": tuple(companions)})


class Judgement(Frozen):
    """What `remodeler verify` found of one artifact. `sizes` are those that it ran itself."""

    path: Path
    status: Literal["verified", "measured", "partial", "skipped", "failed"]
    fault: str | None = None
    divergence: Divergence | None = None
    runtime: str | None = None
    sizes: tuple[Map[str, int], ...] = ()
    largest_error: float | None = None
    data_samples: int = 0
    measurement: Measurement | None = None
    doubts: tuple[Doubt, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
