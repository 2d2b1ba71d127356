"""What each runtime asks of a registry, beyond its being valid. A target's file has its `rules`."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import listing, quoted

if TYPE_CHECKING:
    from remodeler.validators.validate import Rule

TARGETS = ("coreml", "tensorrt", "triton", "openvino", "nnef")


def rules_for(target: str, **options: str | None) -> Sequence[Rule]:
    """The target's rules. An option that is None counts as not given."""
    if target not in TARGETS:
        raise RemodelerError(f"there is no target {quoted(target)}; there are {listing(TARGETS)}")
    rules = import_module(f"{__name__}.{target}").rules
    given = {name: value for name, value in options.items() if value is not None}
    if strays := sorted(given.keys() - signature(rules).parameters.keys()):
        raise RemodelerError(f"{quoted(strays[0])} is no option of the target {target}")
    return tuple(rules(**given))
