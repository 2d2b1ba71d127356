"""The provider's options, on their way from a command. `check` loads this, so it stays light."""

from __future__ import annotations

from typing import NamedTuple

from remodeler.model.errors import RemodelerError


class NemoOptions(NamedTuple):
    split_joint_decoder: bool = False
    skip_preprocessor: bool = False

    @property
    def flags(self) -> list[str]:
        """Those that are set, as the command line spells them."""
        return [f"--{name.replace('_', '-')}" for name, is_set in self._asdict().items() if is_set]

    def refuse(self, reason: str) -> None:
        """For where there is no NeMo model to apply them to."""
        if self.flags:
            raise RemodelerError(f"{self.flags[0]} is for a NeMo model, and {reason}")
