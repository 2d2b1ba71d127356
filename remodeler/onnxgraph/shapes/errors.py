"""A shape rule raises these errors where it cannot give a shape."""

from __future__ import annotations

from remodeler.dims import Dim
from remodeler.model.errors import RemodelerError


class ShapeConflictError(RemodelerError):
    """A node can run at no size of the model's inputs. The message names the node."""


class BodyConflictError(ShapeConflictError):
    """The node is in the body of a loop, so a run without an iteration may still succeed."""


class Conflict(Exception):
    """Raised in a rule. The engine names the node, and spells each of `dims` into a `{}`."""

    def __init__(self, template: str, *dims: Dim) -> None:
        self.template, self.dims = template, dims


class Undecidable(Exception):
    """Raised in a rule that cannot tell even the rank of its outputs, with the reason."""
