"""Defines how a source reports the assumptions that an export of it makes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

from remodeler.appliers.examples import Array
from remodeler.dims import Dim, Sizes
from remodeler.dims.conditions import Condition, holds
from remodeler.model.errors import CannotCompare
from remodeler.model.frozen import EMPTY
from remodeler.model.signature import Shape
from remodeler.search.costs import Work

# What takes the place of each random draw. Neither is 0 or 1, so that a wrong scale shows.
NORMAL_DRAW, UNIFORM_DRAW = 0.5, 0.75


class Effect(Enum):
    """What an op does at sizes that break one of its guards."""

    NONE = auto()
    REFUSES = auto()
    CHANGES = auto()


def changes(sizes: Sizes) -> Effect:
    return Effect.CHANGES


def refuses(sizes: Sizes) -> Effect:
    return Effect.REFUSES


class Guard(NamedTuple):
    """Something that is true of the sizes on one path."""

    condition: Condition
    where: str | None
    effect_at: Callable[[Sizes], Effect] = changes
    is_relied_on: bool = False  # by the rest of the trace, whatever the op itself does


class Path(NamedTuple):
    """One way through a source, and the sizes that take it. All is by RAW symbol.

    Attributes:
        guards: In the order of the source's work.
        graph: Equal for paths that do the same.
        refusal: The error in which the path ends, if it does.
        end: The place of that error.
        shapes: Those of the outputs, where the signature is not made from this very path.
        corners: Sizes that are worth a run, though the graph is the same.
        work: As far as the sizes decide it.
        has_unknown_work: Whether there is more.
        read_at: The lines that take values from tensors which depend on inputs or sizes.
        greatest: By position, a bound on the values of an integer output.
        floated: The sizes that its Python makes floats of; None for one that has no formula.
    """

    guards: Sequence[Guard]
    graph: str = ""
    refusal: str | None = None
    end: str | None = None
    shapes: Sequence[Shape] = ()
    corners: Sequence[Condition] = ()
    work: Sequence[Work] = ()
    has_unknown_work: bool = True
    read_at: Collection[str] = ()
    greatest: Mapping[int, Dim] = EMPTY
    floated: Sequence[Dim | None] = ()

    def serves(self, sizes: Sizes) -> bool:
        """Whether these sizes take it too, to the shapes that it gives."""
        broken = [guard for guard in self.guards if not holds(guard.condition, sizes)]
        ops = {guard.effect_at for guard in broken}
        return not any(guard.is_relied_on for guard in broken) and all(
            effect_at(sizes) is Effect.NONE for effect_at in ops
        )


class Guess(NamedTuple):
    """A length that its provider took for dynamic, with nothing in the model to say so.

    Attributes:
        usual: A size at which the model is likely to need no padding.
        last: The size to fix it at, if no range can be exported.
        is_processors: Whether callers have that size anyway, so that it is better than a doubt.
    """

    usual: int
    last: int
    is_processors: bool = False


class Untraceable(Exception):
    """The source cannot be followed with symbolic sizes.

    `is_branch` says that its own Python tests a size that the data decides.
    """

    def __init__(self, cause: str, where: str | None = None, *, is_branch: bool = False) -> None:
        super().__init__(cause)
        self.where, self.is_branch = where, is_branch


class CannotRun(CannotCompare):
    """No runtime here can load the source. One that `is_invalid` loads in none anywhere."""

    def __init__(self, message: str, *, is_invalid: bool = False) -> None:
        super().__init__(message)
        self.is_invalid = is_invalid


class OnMetaDevice(CannotCompare):
    """The source has no weights."""


class Site(NamedTuple):
    """A line that takes a value out of a tensor, and how often it did so before in this run."""

    where: str
    turn: int


# A bool, a number, or anything else for a list or an array.
Reads: TypeAlias = Mapping[Site, Any]

# What a tensor's values depend on: a bit for the sizes, and one for each input. Noise has all.
Origin: TypeAlias = int
FROM_SIZES, FROM_ALL = 1, -1


def origin_of_input(position: int) -> Origin:
    return 2 << position


class Observation(NamedTuple):
    """One run of a source.

    Attributes:
        reads: The values that its Python code took from tensors.
        origins: What each of them depends on. One that repeats an earlier read is left out.
        ops: The names of its ops, in order.
        numbers: The numbers that its ops were given.
        changed: Its buffers and attributes that the run changed.
        noise: Where it drew random numbers, if it did.
        saturates: Whether it has an op such as a sigmoid, which runtimes only approximate.
        compared: For each number or list that was read, the numbers in reach of that code.
        draws_in_python: Whether it drew from `random` or NumPy, which an export freezes.
        asks_for_tracer: Whether its code asks if it is being exported, and may then do otherwise.
        output_origins: What each output depends on.
    """

    outputs: list[Array]
    reads: Reads = EMPTY
    origins: Mapping[Site, Origin] = EMPTY
    ops: Sequence[str] = ()
    numbers: Sequence[float] = ()
    changed: Sequence[str] = ()
    noise: str | None = None
    saturates: bool = False
    compared: Mapping[Site, Sequence[float]] = EMPTY
    draws_in_python: bool = False
    asks_for_tracer: bool = False
    output_origins: Sequence[Origin] = ()


class Raised(Exception):
    """A run that was forced another way ended in the model's own `raise`."""

    def __init__(self, seen: Observation) -> None:
        super().__init__()
        self.seen = seen  # up to there, and so with no outputs
