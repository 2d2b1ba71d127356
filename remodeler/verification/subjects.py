"""Defines the two sides of a verification: a source model, and an artifact made from it."""

from __future__ import annotations

import pathlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from remodeler.appliers.examples import Array, Examples
from remodeler.dims import Sizes
from remodeler.model.report import Doubt
from remodeler.model.signature import SubnetSignature
from remodeler.providers.assumptions import Observation, Path, Reads
from remodeler.providers.inner_values import Record

# Runs an artifact in its real runtime: the boundary's inputs to its outputs, both in order.
Runtime = Callable[[Sequence[Array]], Sequence[Array]]


@runtime_checkable
class Source(Protocol):
    """A subnet before any plan."""

    @property
    def examples(self) -> Examples: ...

    def run(self, arrays: Sequence[Array]) -> list[Array]: ...

    def record(self, arrays: Sequence[Array], fed: Mapping[str | int, Array]) -> Record:
        """Each op's result. Those in `fed` are replaced: by name in a graph, else by position."""

    def runs_at_extreme_draws(self, arrays: Sequence[Array]) -> list[list[Array]]:
        """With Python's and NumPy's own random numbers at their least, and at their greatest.

        There are none where the model has a generator of its own, which cannot be steered.
        """

    def observe(
        self, arrays: Sequence[Array], forced: Reads = ..., rounding: int = 0
    ) -> Observation:
        """A run in which the `forced` reads give those values; it raises `Raised` where that ends
        in the model's own error. With `rounding`, a seed, results are rounded in another way.
        """

    @property
    def known_paths(self) -> Sequence[Path]:
        """Those that cost nothing more to have."""

    def path_at(self, sizes: Sizes, reads: Reads) -> Path:
        """Raises `Untraceable`. `reads` are those of a real run at or near these sizes."""

    def lasting_state(
        self, calls: Sequence[Sequence[Array]], agree: Callable[[list[Array], list[Array]], bool]
    ) -> list[str]:
        """The names of what one of these calls changes, and a later one reads."""

    def with_fixed_draws(self, folder: pathlib.Path) -> Source | None:
        """The source with a fixed number for each random one. It may write into the folder."""


@dataclass(frozen=True)
class Artifact:
    """What a route has written.

    Attributes:
        load: Gives it in its real runtime, taking and giving the plan's FINAL tensors. Raises
            `VerificationError` where the boundary that it declares is not the expected one.
        notes: What the user should know about it.
        signature: Its contract, where the format forces one that is not the plan's.
        verify_more: Checks of this format's own, after the comparison. Returns notes.
        format_fault: What is invalid in it, as far as that shows with no runtime.
        onnx_file: The file, where it is ONNX, whose inner tensors can be looked at.
        precision: The float type that `load`'s runtime computes in, where the format limits it.
        weights: The narrowest type of its weights, where it is no `onnx_file`.
        delegation: What share of its ops the runtime's delegate takes.
        stand_in: What `load` gives, where the real runtime cannot be had.
        runtime: The name and version of the real runtime, where that is what `load` gives.
        doubts: What no comparison with `load`'s runtime can settle.
        advice: The likely cause, should a comparison fail.
        record: Runs it with its inner tensors open, where it is no `onnx_file`.
        scopes: By node, the submodule that it was exported from, where its name does not say.
    """

    load: Callable[[], Runtime]
    notes: Sequence[str] = ()
    signature: SubnetSignature | None = None
    verify_more: Callable[[], Sequence[str]] = tuple
    format_fault: Callable[[], str | None] = lambda: None
    onnx_file: pathlib.Path | None = None
    precision: str | None = None
    stand_in: str | None = None
    runtime: str | None = None
    doubts: Sequence[Doubt] = ()
    advice: str | None = None
    weights: str | None = None
    delegation: str | None = None
    record: Callable[[Sequence[Array]], Record] | None = None
    scopes: Mapping[str, str] = field(default_factory=dict)
