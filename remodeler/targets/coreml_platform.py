"""A Core ML format and the oldest system that it must run on."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import quoted

# Each system's name, and the iOS release that has the same Core ML.
DEPLOYMENT_TARGETS = {
    **{f"iOS{ios}": ios for ios in (13, 14, 15, 16, 17, 18, 26)},
    **{f"macOS{ios - 3}": ios for ios in (14, 15, 16, 17, 18)},
    "macOS26": 26,
}
_FIRST_WITH_PROGRAMS = 15


class Platform(NamedTuple):
    is_program: bool
    ios: int

    @property
    def format(self) -> str:
        return "mlprogram" if self.is_program else "neuralnetwork"

    @property
    def macos(self) -> int:
        """The major release with the same Core ML. The numbers are the same from 26 on."""
        return self.ios if self.ios >= 26 else self.ios - 3


def platform(coreml_format: str | None, deployment_target: str | None) -> Platform:
    """Either implies the other. With neither, it is an `mlprogram` for iOS 17."""
    if deployment_target is None:
        return Platform(False, 14) if coreml_format == "neuralnetwork" else Platform(True, 17)
    releases = {name.lower(): ios for name, ios in DEPLOYMENT_TARGETS.items()}
    ios = releases.get(str(deployment_target).lower())
    if ios is None:
        raise RemodelerError(
            f"there is no deployment target {quoted(deployment_target)}; "
            f"there are {', '.join(DEPLOYMENT_TARGETS)}"
        )
    found = Platform(ios >= _FIRST_WITH_PROGRAMS, ios)
    if coreml_format not in (None, found.format):
        needed = "iOS14 or older" if found.is_program else "iOS15 or newer"
        raise RemodelerError(
            f"the format {coreml_format} needs a deployment target of {needed}, "
            f"and not {deployment_target}"
        )
    return found
