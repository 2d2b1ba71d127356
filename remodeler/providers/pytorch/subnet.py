"""`Subnet` is a user's description of one PyTorch subnet."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class Subnet:
    """A module, and one call of it.

    Attributes:
        module: It is never changed.
        example: The arguments of `forward`: a dict by parameter name, a tuple, or one tensor.
            Tensors may be nested; all else is passed to every call as it is.
        axes: The dynamic axes, as `{input: {axis: symbol}}`. Nested inputs go by their flat names
            (`states_0`), or all at once by their parameter's. None finds the axes by itself.
        outputs: Names for the flat list of outputs.
        make_inputs: Gives arguments like `example` for a dict of sizes by symbol, where inputs
            made from the example would be invalid.
    """

    module: torch.nn.Module
    example: Any
    axes: Mapping[str, Mapping[int, str]] | None = None
    outputs: Sequence[str] | None = None
    make_inputs: Callable[[dict[str, int]], Any] | None = None
