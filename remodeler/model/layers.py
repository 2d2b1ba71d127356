"""Says where an artifact begins to differ from its source."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from remodeler.model.frozen import Frozen


class Layer(Frozen):
    """One op of the source. An error is relative to the largest magnitude in its tensor."""

    name: str = Field(description="The submodule or the node. A model's own `forward` has none.")
    op: str
    where: str | None = Field(default=None, examples=["model.py:41"])
    before: float | None = Field(default=None, description="The largest error in what it reads.")
    after: float | None = Field(
        default=None, description="The error of its result, if the artifact has one like it."
    )
    counterpart: str | None = Field(default=None, description="The node that makes that one.")


class Divergence(Frozen):
    """`layer` is where it begins, or for `rounding`, where the error grows most."""

    cause: Literal["wrong", "magnified", "rounding", "runtime", "unknown"]
    message: str
    layer: Layer | None = None
    layers: tuple[Layer, ...] = ()
