"""The registry, key by key. These models are also the source of its JSON Schema."""

from __future__ import annotations

from pydantic import Field

from remodeler.model.fields import (
    Axis,
    BindTarget,
    Cast,
    ConstantField,
    DimField,
    Extension,
    Name,
    Size,
    SubnetName,
    Symbol,
)
from remodeler.model.frozen import EMPTY, Frozen, Map
from remodeler.model.sizes import SymbolRange


class InputRules(Frozen):
    """What happens to one input at the boundary."""

    original_shape: tuple[DimField, ...] | None = Field(
        default=None,
        description="The input's shape in the model. It is held against the lock; "
        "with no lock, the other keys are checked against it.",
        examples=[["BATCH", 80, "TIME"]],
    )
    collapse_dims: tuple[Symbol, ...] = Field(
        default=(),
        description="Symbols whose axes leave the boundary. The model gets them back with size 1.",
        examples=[["BATCH"]],
    )
    eval_symbols: Map[Symbol, Size] = Field(
        default=EMPTY,
        description="Pins symbols to sizes. Their axes stay, and are static in the export.",
        examples=[{"TIME": 100}],
    )
    bind_scalar_to_dim_size: BindTarget | None = Field(
        default=None,
        description="The input leaves the boundary, and is filled with the size of another "
        "input's axis: `input.SYMBOL` or `subnet.input.SYMBOL`.",
        examples=["audio.TIME"],
    )
    constant: ConstantField | None = Field(
        default=None,
        description="The input leaves the boundary, and is filled with this number, boolean or "
        "nested list, broadcast to its shape.",
        examples=[1, [0.667, 1.0, 0.8]],
    )
    rename: Name | None = Field(
        default=None, description="The input's name at the boundary.", examples=["mel"]
    )
    dtype: Cast | None = Field(
        default=None,
        description="The input's type at the boundary. It is cast to the model's own.",
        examples=["int32"],
    )

    @property
    def leaves(self) -> bool:
        return self.bind_scalar_to_dim_size is not None or self.constant is not None


class OutputRules(Frozen):
    """What happens to one output at the boundary."""

    collapse_dims: tuple[Axis, ...] | None = Field(
        default=None,
        description="Indices of the axes to drop; each must come to 1. Without this key, the "
        "output loses its collapsed batch axes; `[]` keeps them.",
        examples=[[0], [-1]],
    )
    rename: Name | None = Field(
        default=None, description="The output's name at the boundary.", examples=["features"]
    )
    dtype: Cast | None = Field(
        default=None,
        description="The output's type at the boundary. It is cast from the model's own.",
        examples=["float16"],
    )


class SubnetRules(Frozen):
    """The boundary of one subnet. What is left out stays as it is."""

    inputs: Map[Name, InputRules] = Field(
        default=EMPTY,
        description="Rules for inputs, by their names in the model.",
        examples=[{"audio": {"collapse_dims": ["BATCH"]}}],
    )
    outputs: Map[Name, OutputRules] = Field(
        default=EMPTY,
        description="Rules for outputs, by their names in the model.",
        examples=[{"logits": {"rename": "scores"}}],
    )
    outputs_keep: tuple[Name, ...] | None = Field(
        default=None,
        description="The outputs that remain, in this order, by their names in the model.",
        examples=[["logits"]],
    )
    renamed_symbols: Map[Symbol, tuple[Symbol, ...]] = Field(
        default=EMPTY,
        description="`TARGET: [SOURCES]` makes them all one symbol, named TARGET. Any of the "
        "names may then be used in this subnet.",
        examples=[{"BATCH": ["AUDIO__BATCH", "LENGTH__BATCH"]}],
    )
    symbols: Map[Symbol, SymbolRange] = Field(
        default=EMPTY,
        description="The sizes that each symbol may take, for every runtime.",
        examples=[{"TIME": {"min": 9, "max": 3000, "default": 500}}],
    )
    enumerated_sizes: tuple[Map[Symbol, Size], ...] = Field(
        default=(),
        description="The allowed combinations of sizes. All name the same symbols, and the first "
        "is the default.",
        examples=[[{"H": 224, "W": 224}, {"H": 480, "W": 640}]],
    )
    extensions: tuple[Extension, ...] | None = Field(
        default=None,
        description="Statements for an NNEF header, in place of the provider's. A `tract_assert` "
        "is checked, and a plain bound in it narrows the symbol's range for every runtime.",
        examples=[["tract_assert TIME<=39993"]],
    )


class Registry(Frozen):
    """A model's IO boundary: one block for each subnet."""

    subnets: Map[SubnetName, SubnetRules] = EMPTY
