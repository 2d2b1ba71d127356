"""A signature says what a subnet takes and gives. A signature file stores several."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from typing import Any, Literal, Self, TypeAlias, TypeVar

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from remodeler.dims import Dim, symbols_of
from remodeler.dims.assertion import parse_assertion
from remodeler.model.detections import Detections
from remodeler.model.dtypes import is_container
from remodeler.model.errors import RemodelerError
from remodeler.model.fields import (
    AnyText,
    Axis,
    BoundaryName,
    ConstantField,
    DimField,
    DType,
    Extension,
    Name,
    Size,
    Symbol,
    read_subnet_name,
)
from remodeler.model.frozen import EMPTY, Frozen, Map
from remodeler.model.labels import labels_text
from remodeler.model.postprocess import PostprocessField
from remodeler.model.resizing import Resizing
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import listing, quoted
from remodeler.model.transforms import Normalization, SelectionField

FORMAT_VERSION = 1
ORIGIN_KEY = "remodeler.origin"
_RECORDS = ("model_names", "removed_inputs")
_STATES = ("states", "stored_states")
_TRANSFORMS = (
    *("layout", "model_layout", "color", "model_color", "channel_axis"),
    *("resize", "model_size", "normalize", "select", "postprocess", "labels"),
)

T = TypeVar("T")
Shape: TypeAlias = tuple[Dim | None, ...]


class Stage(StrEnum):
    """How much of a plan a signature shows."""

    RAW = "raw"
    COLLAPSED = "collapsed"
    BOUND = "bound"
    FINAL = "final"


def shape_text(shape: Iterable[object]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def without_axes(shape: Iterable[T], axes: Collection[int]) -> tuple[T, ...]:
    return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)


def symbols_in(shapes: Iterable[Shape]) -> list[str]:
    """Every symbol of the shapes, once, in the order of their first use."""
    names = (name for shape in shapes for dim in shape for name in sorted(symbols_of(dim)))
    return list(dict.fromkeys(names))


class TensorSignature(Frozen):
    """One input or output."""

    name: Name = Field(description="The tensor's name.", examples=["audio"])
    dtype: DType = Field(
        description="Its type, as NumPy spells it; or a container's, such as sequence_float32.",
        examples=["float32"],
    )
    shape: tuple[DimField | None, ...] = Field(
        description="Sizes, symbols, or expressions over the subnet's input symbols; "
        "null where a dim is not known.",
        examples=[["BATCH", 80, "(TIME + 7)//8"]],
    )
    artifact_name: Name | None = Field(
        default=None,
        description="Its name in the artifact, where that format cannot spell `name`.",
        examples=["input_0"],
    )
    layout: AnyText | None = Field(
        default=None, description="A letter for each axis; `1` for an added one.", examples=["hwc"]
    )
    model_layout: AnyText | None = Field(
        default=None, description="The model's own layout, where it differs.", examples=["nchw"]
    )
    color: Name | None = Field(
        default=None, description="For an image: `rgb`, `bgr` or `gray`.", examples=["bgr"]
    )
    model_color: Name | None = Field(
        default=None, description="The model's own order, where it differs.", examples=["rgb"]
    )
    channel_axis: Size | None = Field(
        default=None, description="The axis of the colours, or of the scaling.", examples=[2]
    )
    resize: Resizing | None = Field(
        default=None,
        description="How the artifact brings a frame to the model's size.",
        examples=[{"fit": "crop", "filter": "bilinear", "antialias": True}],
    )
    model_size: tuple[Size, ...] = Field(
        default=(), description="The height and width that it is resized to.", examples=[[224, 224]]
    )
    normalize: Normalization | None = Field(
        default=None,
        description="The scaling that the artifact applies, so that callers must not.",
        examples=[{"divide_by": 255}],
    )
    select: Map[Axis, SelectionField] = Field(
        default=EMPTY,
        description="The part of the model's output that this is, by the model's axes.",
        examples=[{"1": -1}],
    )
    postprocess: PostprocessField | None = Field(
        default=None,
        description="The functions that the artifact applies, on axes of the model's output.",
        examples=[{"argmax": 1}],
    )
    labels: tuple[Name, ...] = Field(
        default=(), description="The names of the classes, by index.", examples=[["cat", "dog"]]
    )
    claimed: tuple[Size, ...] = Field(
        default=(),
        description="The axes whose dims the model's file declares, and nothing proves.",
        examples=[[1]],
    )

    def without_claims(self) -> Self:
        shape = tuple(None if axis in self.claimed else dim for axis, dim in enumerate(self.shape))
        return self.model_copy(update={"shape": shape, "claimed": ()}) if self.claimed else self

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape_text}".rstrip()

    @property
    def shape_text(self) -> str:
        dims = (f"{d} (claimed)" if i in self.claimed else d for i, d in enumerate(self.shape))
        return "" if is_container(self.dtype) else shape_text(dims)

    @property
    def transforms(self) -> dict[str, str]:
        """What a registry does to its values, by key, much as the registry spells it."""
        told = {
            "layout": " -> ".join(s for s in (self.model_layout, self.layout) if s is not None),
            "color": " -> ".join(filter(None, (self.model_color, self.color))),
            "resize": f"{self.resize.text} to {shape_text(self.model_size)}" if self.resize else "",
            "normalize": str(self.normalize or ""),
            "select": ", ".join(f"{each} on axis {axis}" for axis, each in self.select.items()),
            "postprocess": ", ".join(map(str, self.postprocess or ())),
            "labels": labels_text(self.labels) if self.labels else "",
        }
        return {key: text for key, text in told.items() if text}

    def plain(self) -> Self:
        """With nothing of what a registry does to it."""
        return self.model_copy(update=_defaults(TensorSignature, _TRANSFORMS))


class Fill(Frozen):
    """What the model gets for an input that has left the boundary: one of these."""

    size: DimField | None = Field(
        default=None, description="The size that it is full of.", examples=["TIME"]
    )
    constant: ConstantField | None = Field(
        default=None, description="The values that are broadcast to its shape.", examples=[1]
    )

    def __str__(self) -> str:
        if self.size is not None:
            return f"the size {quoted(self.size)}"
        return f"the constant {quoted(self.model_dump(mode='json')['constant'])}"


class DecoderCache(Frozen):
    """How a decoder finds its tokens' positions, which decides whether its cache may slide."""

    length: Symbol = Field(description="The symbol of the cache's length.", examples=["PAST"])
    positions: Literal["mask", "length", "input", "none"] = Field(
        description="Counted from the mask, or from the cache's length; taken as the input "
        "`position_ids`; or not needed, where only distances count.",
        examples=["mask"],
    )
    can_take_positions: bool = Field(
        default=True, description="Whether `source.position_ids` applies.", examples=[False]
    )


class SubnetSignature(Frozen):
    """The inputs and outputs of one subnet, in order."""

    name: BoundaryName = Field(
        description="The subnet's name; in a contract, also `subnet.variant`.", examples=["encoder"]
    )
    stage: Stage = Field(
        default=Stage.RAW,
        description="How much of a registry has been applied.",
        examples=["final"],
    )
    source: SourceEdits | None = Field(
        default=None,
        description="In a lock, the registry's `source` block that the model was edited by.",
        examples=[{"dynamic_batch": True}],
    )
    cache: DecoderCache | None = Field(
        default=None,
        description="In a lock, what the provider of a decoder knows of its key-value cache.",
        examples=[{"length": "PAST", "positions": "mask"}],
    )
    inputs: tuple[TensorSignature, ...] = Field(description="The inputs, in order.", examples=[[]])
    outputs: tuple[TensorSignature, ...] = Field(
        description="The outputs, in order.", examples=[[]]
    )
    extensions: tuple[Extension, ...] = Field(
        default=(),
        description="Statements for an NNEF header.",
        examples=[["tract_assert TIME<=39993"]],
    )
    symbols: Map[Symbol, SymbolRange] = Field(
        default=EMPTY,
        description="The sizes that symbols may take. One that is left out is 1 or more.",
        examples=[{"TIME": {"min": 9, "max": 3000}}],
    )
    enumerated_sizes: tuple[Map[Symbol, Size], ...] = Field(
        default=(),
        description="The allowed combinations of sizes; the first is the default.",
        examples=[[{"H": 224, "W": 224}, {"H": 480, "W": 640}]],
    )
    metadata: Map[Name, AnyText] = Field(
        default=EMPTY,
        description="What the registry adds to the artifact's own metadata.",
        examples=[{"sample_rate": "16000"}],
    )
    states: Map[Name, Name] = Field(
        default=EMPTY,
        description="In a contract, the output that callers feed back to each of these inputs.",
        examples=[{"h": "hn"}],
    )
    detections: Detections | None = Field(
        default=None,
        description="In a contract, how the artifact decodes the model's outputs into boxes.",
        examples=[{"min_score": 0.25, "iou": 0.45, "limit": 100}],
    )
    stored_states: tuple[Name, ...] = Field(
        default=(),
        description="In a contract, the inputs whose first values are in `ARTIFACT.states.npz`.",
        examples=[["conv.tail"]],
    )
    model_names: Map[Name, Name] | None = Field(
        default=None,
        description="In a contract, each tensor's name in the model. A contract that lacks this "
        "key does not record its removed inputs either.",
        examples=[{"mel": "audio"}],
    )
    removed_inputs: Map[Name, Fill] = Field(
        default=EMPTY,
        description="In a contract, what fills each input that callers no longer pass.",
        examples=[{"length": {"size": "TIME"}}],
    )
    _raw: "SubnetSignature | None" = PrivateAttr(None)
    _origin: str | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.stage is Stage.RAW:
            read_subnet_name(self.name)
        sides = ("input", self.inputs, self.states), ("output", self.outputs, self.states.values())
        for side, tensors, fed in sides:
            _refuse_repeats(f"{side}s of {quoted(self.name)}", (t.name for t in tensors))
            if strays := sorted(set(fed).difference(t.name for t in tensors)):
                raise ValueError(f"the state {listing(strays)} is no {side} of {quoted(self.name)}")
        assertions = filter(None, map(parse_assertion, self.extensions))
        used = {*symbols_in(t.shape for t in self.outputs), *self.symbols}
        used.update(*self.enumerated_sizes, *(symbols_of(a.margin) for a in assertions))
        used.update([self.cache.length] if self.cache else [])
        if strays := sorted(used.difference(self.input_symbols)):
            raise ValueError(f"no input of {quoted(self.name)} has {listing(strays)}")
        if empty := [name for name, sizes in self.symbols.items() if sizes.is_empty]:
            raise ValueError(f"no size is left for {listing(empty)} in {quoted(self.name)}")
        if len({frozenset(row) for row in self.enumerated_sizes}) > 1:
            raise ValueError(f"the enumerated sizes of {quoted(self.name)} name different symbols")
        return self

    @property
    def input_symbols(self) -> list[str]:
        return symbols_in(tensor.shape for tensor in self.inputs)

    @property
    def raw(self) -> "SubnetSignature | None":
        """Where a plan led here from. It is not stored, and plays no part in equality."""
        return self._raw

    def derived_from(self, raw: "SubnetSignature | None") -> Self:
        copy = self.model_copy()
        copy._raw = raw
        return copy

    @property
    def origin(self) -> str | None:
        """JSON for the artifact's own metadata. Like `raw`, it is no part of the contract."""
        return self._origin

    def with_origin(self, origin: str | None) -> Self:
        copy = self.model_copy()
        copy._origin = origin
        return copy

    @property
    def artifact_metadata(self) -> dict[str, str]:
        """All that an artifact holds beside its contract."""
        return {**self.metadata, ORIGIN_KEY: self.origin} if self.origin else dict(self.metadata)

    def as_raw(self) -> Self:
        """A contract as the signature of its artifact, with no record of how that was made."""
        sides = {"inputs": self.inputs, "outputs": self.outputs}
        plain = {side: tuple(t.plain() for t in tensors) for side, tensors in sides.items()}
        unrecorded = _defaults(
            SubnetSignature, ("stage", "metadata", "detections", *_STATES, *_RECORDS)
        )
        return self.model_copy(update=plain | unrecorded)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SubnetSignature):
            return False
        # What an older contract does not record is no difference.
        unknown = _RECORDS if None in (self.model_names, other.model_names) else ()
        return all(value == getattr(other, key) for key, value in self if key not in unknown)

    def __hash__(self) -> int:
        return hash((self.name, self.inputs, self.outputs))


class SignatureFile(Frozen):
    """A model's signatures, as in a lock, a contract or the JSON of `inspect`."""

    version: Literal[1] = Field(description="The version of this format.", examples=[1])
    subnets: tuple[SubnetSignature, ...] = Field(
        description="One signature for each subnet.", examples=[[]]
    )

    @model_validator(mode="after")
    def _has_distinct_subnets(self) -> Self:
        _refuse_repeats("subnets", (subnet.name for subnet in self.subnets))
        return self


def checked_signature(fields: Mapping[str, object]) -> SubnetSignature:
    """For a provider, whose user should read what is wrong and not pydantic's report."""
    try:
        return SubnetSignature.model_validate(fields)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise RemodelerError(str(problem.get("ctx", {}).get("error", problem["msg"]))) from None


def _defaults(model: type[Frozen], names: Iterable[str]) -> dict[str, Any]:
    return {name: model.model_fields[name].default for name in names}


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {what} are named {quoted(repeated[0])}")
