"""Holds a user's options for a MODEL. `check` imports this module, so it must stay light."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

TRUST = "trust"  # the flag that lets the code in a file run, be it a MODEL or an artifact


class ArgumentText(str):
    """A value as it was typed after `--arg`, which the factory's parameter gives its type."""


@dataclass(frozen=True)
class ModelOptions:
    args: Mapping[str, object] = field(default_factory=dict)  # for a factory
    flags: tuple[str, ...] = ()  # the providers' flags that are set
    folder: Path | None = None  # that of the registry which names the MODEL, if one does

    @property
    def trust(self) -> bool:
        return TRUST in self.flags

    @property
    def shape_the_model(self) -> bool:
        return bool(self.args or set(self.flags) - {TRUST})

    @property
    def words(self) -> list[str]:
        """As the command line spells them."""
        args = [f"--arg {shlex.quote(f'{name}={value}')}" for name, value in self.args.items()]
        return [*args, *map(flag_text, self.flags)]


def flag_text(name: str) -> str:
    return f"--{name.replace('_', '-')}"
