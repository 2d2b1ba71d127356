"""The registry, key by key. These models are the file format, and the source of its schema."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Annotated, Any, Self, TypeAlias

from pydantic import (
    BaseModel,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from remodeler.model import forms
from remodeler.model.accept import Accept
from remodeler.model.detections import Boxes, Detections, Scores
from remodeler.model.draft7 import Draft7
from remodeler.model.fields import (
    AnyText,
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
    VariantName,
    read_axis,
    read_name,
    read_symbol,
)
from remodeler.model.frozen import EMPTY, Frozen, Map, V
from remodeler.model.keys import Rules, key
from remodeler.model.labels import LabelsField
from remodeler.model.postprocess import FUNCTIONS, PostprocessField
from remodeler.model.resizing import FITS, Resizing
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import SourceEdits
from remodeler.model.transforms import (
    ColorField,
    LayoutField,
    Normalization,
    SelectionField,
)

BUILD = "$build"

BySymbol: TypeAlias = Annotated[Map[Symbol, V], forms.Keys(read_symbol)]
_NAMES = forms.Keys(read_name, is_absent=None)
# In metadata, a `null` or a `~` that was typed is text like any other.
_TEXTS = forms.Keys(read_name, is_absent=lambda value: forms.is_blank(value) and not value)
_LAYOUT = (
    "`MODEL -> BOUNDARY`, with a letter for each axis. On the right, `1` adds an axis, and one may "
    "be left out if it is 1 or another key removes it. The left side alone only names the axes."
)


class InputRules(Rules):
    """What happens to one input at the boundary."""

    original_shape: tuple[DimField, ...] | None = key(
        "The input's shape in the model. It changes nothing: it is compared with the lock, and "
        "with no lock, the other keys are checked against it.",
        ["BATCH", 80, "TIME"],
        whole_from=0,
    )
    collapse_dims: tuple[Symbol, ...] = key(
        "Callers leave out the axes of these symbols. The model gets them with size 1.",
        ["BATCH"],
        default=(),
        brief="drop the axis; the model gets it back with size 1",
        hint="an input's axes go by symbol, as in `[BATCH]`; an output's by index",
    )
    eval_symbols: BySymbol[Size] = key(
        "Pins symbols to sizes, from 0 up. Their axes stay, and are static in the export. The "
        "example is cut or padded with zeros to fit.",
        {"TIME": 100},
        default=EMPTY,
        brief="make the axis static",
    )
    bind_scalar_to_dim_size: BindTarget | None = key(
        "Callers no longer pass this input. It is filled with the size of an axis of an input "
        "that stays, written `input.SYMBOL` or `subnet.input.SYMBOL`. At most one of its own axes "
        "may differ from 1.",
        "audio.TIME",
        brief="drop the input; fill it with that axis's size",
    )
    constant: ConstantField | None = key(
        "Callers no longer pass this input. It is filled with this number, boolean or nested "
        "list, broadcast to its shape.",
        1,
        [0.667, 1.0, 0.8],
        brief="drop the input; fill it with this",
    )
    rename: Name | None = key(
        "The input's name at the boundary.", "mel", brief="its name at the boundary"
    )
    dtype: Cast | None = key(
        "The input's type at the boundary. It is cast to the model's own.",
        "int32",
        brief="its type at the boundary",
    )
    layout: LayoutField | None = key(
        _LAYOUT, "nchw -> hwc", "nchw -> nhwc", "nchw", brief="its order of axes at the boundary"
    )
    resize: Annotated[Resizing, forms.BlankIsAbsent(Resizing), forms.WordFor("fit")] | None = key(
        "Callers pass a frame of any size. The model gets its own height and width, which are the "
        "`h` and `w` of `layout`, and must be static or pinned.",
        *FITS[1:],
        FITS[0],
        {"fit": "crop", "shortest": 256, "filter": "bicubic"},
        brief="take a frame of any size",
        whole_from=0,
    )
    color: ColorField | None = key(
        "Marks an image: `rgb`, `bgr` or `gray`, or `MODEL -> BOUNDARY` to swap red and blue. With "
        "`dtype: uint8`, Core ML gets an image input.",
        *("rgb -> bgr", "bgr -> rgb", "rgb", "bgr", "gray"),
        brief="its order of colours at the boundary",
    )
    normalize: Annotated[Normalization, forms.BlankIsAbsent(Normalization)] | None = key(
        "The model gets `(x / divide_by - mean) / std`, and must take floats. Each part is "
        "optional, and is a number or a list in the model's order of channels.",
        {"divide_by": 255, "mean": 0.5},
        {"divide_by": 255, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
        brief="the model gets (x / divide_by - mean) / std",
        hint="write `{divide_by: 255, mean: [0.5, 0.5, 0.5], std: 0.5}`, or a part of it",
        whole_from=0,
    )

    @property
    def leaves(self) -> bool:
        return self.bind_scalar_to_dim_size is not None or self.constant is not None


class OutputRules(Rules):
    """What happens to one output at the boundary."""

    collapse_dims: tuple[Axis, ...] | None = key(
        "Drops these axes, by index. Each must come to 1; one of unknown size is checked at "
        "export. Without this key, the output loses its collapsed batch axes; `[]` keeps them.",
        [0],
        [-1],
        hint="an output's axes go by index, as in `[0]`; an input's by symbol",
    )
    rename: Name | None = key("The output's name at the boundary.", "features")
    dtype: Cast | None = key(
        "The output's type at the boundary. It is cast from the model's own.", "float16"
    )
    layout: LayoutField | None = key(_LAYOUT, "nchw -> nhwc", "nchw -> hwc")
    select: Annotated[Map[Axis, SelectionField], forms.Keys(read_axis)] = key(
        "`{axis: index}` takes one place, which must exist at every allowed size, and drops the "
        'axis. `{axis: "start:stop"}` slices as Python does. Both may be negative or use symbols.',
        {"1": -1},
        {"2": "PAST:"},
        default=EMPTY,
        hint='write `{1: -1}` for one place, or `{1: "2:5"}` for a slice',
        whole_from=0,
    )
    postprocess: PostprocessField | None = key(
        f"One of {', '.join(f'`{name}`' for name in FUNCTIONS)}, on the model's last axis, or on "
        "another as in `{argmax: 1}`; `{top_k: 5}`; `{scale: 255}`, `{offset: 1}`, "
        "`{clip: [0, 255]}` or `round`; or a list of these, in order. It needs floats.",
        *FUNCTIONS,
        {"argmax": 1},
        ["softmax", {"top_k": 5}],
        [{"mean": 1, "mask": "attention_mask"}, "l2_normalize"],
        hint="write `softmax` for the last axis, `{softmax: 1}` for another, or a list of such",
    )
    accept: Annotated[Accept, forms.BlankIsAbsent(Accept)] | None = key(
        "How near to the model this output must stay in a float16, int8 or int4 artifact. It is no "
        "part of the contract.",
        {"cosine": 0.99},
        {"top1": 0.98},
        {"max_error": 0.05},
        hint="write a measure and its bar, as in `{cosine: 0.99}`",
    )
    color: ColorField | None = key(
        "Marks an image, as on an input. With `dtype: uint8`, Core ML gives an image.",
        *("rgb -> bgr", "bgr -> rgb", "rgb", "bgr", "gray"),
    )
    labels: LabelsField | None = key(
        "The names of the classes, for the contract: a list, or a text file with one on each "
        "line, relative to the registry. Their number must fit.",
        ["cat", "dog"],
        "labels.txt",
    )

    def applies(self, function: str) -> bool:
        return any(entry.function == function for entry in self.postprocess or ())

    @property
    def gives_indices(self) -> bool:
        return self.applies("argmax")


_Input = Annotated[InputRules, forms.BlankIsAbsent(InputRules), forms.ListFor("original_shape")]
_Output = Annotated[OutputRules, forms.BlankIsAbsent(OutputRules)]
_Range = Annotated[SymbolRange, forms.BlankIsAbsent(SymbolRange)]


class VariantRules(Rules):
    """One of a subnet's boundaries. These keys are merged over the subnet's."""

    inputs: Annotated[Map[Name, _Input], _NAMES, forms.Members()] = key(
        "Rules for inputs, by their names in the model or by a pattern with `*`.",
        {"audio": {"collapse_dims": ["BATCH"]}},
        default=EMPTY,
        snippets={
            "drop the batch axis": {"${1:input}": {"collapse_dims": ["${2:BATCH}"]}},
            "bind a length": {"${1:length}": {"bind_scalar_to_dim_size": "${2:input}.${3:TIME}"}},
            "take a camera frame": {
                "${1:image}": {
                    "layout": "nchw -> nhwc",
                    "color": "rgb",
                    "dtype": "uint8",
                    "normalize": {"divide_by": 255},
                }
            },
            "pin an axis": {"${1:input}": {"eval_symbols": {"${2:TIME}": "^${3:1}"}}},
        },
    )
    outputs: Annotated[Map[Name, _Output], _NAMES] = key(
        "Rules for outputs, by their names in the model or by a pattern with `*`.",
        {"logits": {"rename": "scores"}},
        default=EMPTY,
        snippets={"rename an output": {"${1:output}": {"rename": "${2:name}"}}},
    )
    detections: Annotated[Detections, forms.BlankIsAbsent(Detections)] | None = key(
        "Decodes a detector. The outputs that it reads give way to `boxes`, `scores`, `labels` and "
        "`count`, best first and of static shapes.",
        {"boxes": {"output": "xy", "format": "xyxy"}, "scores": {"output": "p"}, "iou": 0.45},
        whole_from=0,
    )
    inputs_order: tuple[Name, ...] | None = key(
        "These inputs come first, in this order. The others follow in the model's order.", ["mask"]
    )
    outputs_keep: tuple[Name, ...] | None = key(
        "Only these outputs remain, in this order. An empty list keeps all, with a warning.",
        ["logits"],
    )
    collapse_dims: tuple[Symbol, ...] = key(
        "As if written on each input that has the symbol as an axis.",
        ["BATCH"],
        default=(),
        hint="a subnet's axes go by symbol, as in `[BATCH]`",
    )
    eval_symbols: BySymbol[Size] = key(
        "As if written on each input that has the symbol.", {"TIME": 100}, default=EMPTY
    )
    renamed_symbols: Annotated[BySymbol[tuple[Symbol, ...]], forms.ListOfMappings()] = key(
        "`TARGET: [SOURCES]` makes them all one symbol, named TARGET. Any of the names then stands "
        "for it. A source has one target, and a target is no source.",
        {"BATCH": ["AUDIO__BATCH", "LENGTH__BATCH"]},
        default=EMPTY,
        snippets={"one batch symbol": {"BATCH": ["${1:A__BATCH}", "${2:B__BATCH}"]}},
    )
    symbols: BySymbol[_Range] = key(
        "The sizes that each symbol may take, for every runtime.",
        {"TIME": {"min": 9, "max": 3000, "default": 500}},
        default=EMPTY,
        hint="write `{min: 1, max: 100}` or `{values: [16, 32]}`; `eval_symbols` pins a size",
        whole_from=1,
        snippets={
            "a range": {
                "${1:TIME}": {"min": "^${2:1}", "max": "^${3:3000}", "default": "^${4:500}"}
            },
            "a list of sizes": {"${1:SEQ}": {"values": ["^${2:16}", "^${3:32}"]}},
        },
    )
    enumerated_sizes: tuple[BySymbol[Size], ...] = key(
        "The only combinations of sizes allowed. All name the same symbols, and the first is the "
        "default.",
        [{"H": 224, "W": 224}, {"H": 480, "W": 640}],
        default=(),
        whole_from=0,
    )
    extensions: tuple[Extension, ...] | None = key(
        "Statements for an NNEF header, in place of the provider's, with symbols renamed. "
        "A `tract_assert` is checked, "
        "and a plain bound in it narrows the symbol's range for every runtime. None may hold a `;` "
        "or a line break, nor for NNEF a `#`.",
        ["tract_assert TIME<=39993"],
        snippets={"an upper bound": ["tract_assert ${1:TIME}<=${2:1000}"]},
    )
    metadata: Annotated[Map[Name, AnyText], _TEXTS] = key(
        "Keys and values for the artifact's own metadata, both kept as the text typed. They are "
        "added to the source's, and replace those of the same key.",
        {"sample_rate": "16000"},
        default=EMPTY,
    )
    states: Annotated[Map[Name, Name], forms.Keys(read_name)] = key(
        "`{input: output}`: callers feed that output back on the next call. Both stay at the "
        "boundary, with one type and rank, and sizes that fit. The `*`s of an output take what "
        "the input's matched.",
        {"past_*": "present_*"},
        default=EMPTY,
        hint="write `{input: output}`, as in `{h: hn}`",
    )
    data: Name | None = key(
        "A glob of real calls at the boundary, relative to this file: an `.npz` for each, or "
        "pictures where the only input is an image. Every export is also compared on them. It is "
        "no part of the contract.",
        "samples/*.npz",
        hint="write one glob, as in `samples/*.npz`",
    )


_Variant = Annotated[VariantRules, forms.BlankIsAbsent(VariantRules)]


class SubnetRules(VariantRules):
    """The boundary of one subnet. What is left out stays as it is."""

    source: Annotated[SourceEdits, forms.BlankIsAbsent(SourceEdits)] | None = key(
        "Edits of the model itself, made before any other key. After a change, run "
        "`remodeler lock`.",
        {"dynamic_batch": True},
        snippets={
            "free the batch": {"dynamic_batch": "^true"},
            "let a cache slide": {"position_ids": "^true"},
        },
    )
    variants: Annotated[Map[VariantName, _Variant], _NAMES] = key(
        "Several boundaries of this subnet, each named `subnet.variant`. A variant's keys are "
        "merged over the subnet's: mappings key by key, while lists and scalars replace.",
        {"prefill": {"eval_symbols": {"SEQ": 32}}, "decode": {"eval_symbols": {"SEQ": 1}}},
        default=EMPTY,
        snippets={"a static size": {"${1:name}": {"eval_symbols": {"${2:SEQ}": "^${3:1}"}}}},
    )


KEY_HOMES: dict[type[BaseModel], str] = {
    SubnetRules: "directly under a subnet",
    InputRules: "under one input, in `inputs`",
    OutputRules: "under one output, in `outputs`",
    SourceEdits: "under `source`",
    Normalization: "under an input's `normalize`",
    Accept: "under an output's `accept`",
    Resizing: "under an input's `resize`",
    Detections: "under `detections`",
    Boxes: "under the `boxes` of `detections`",
    Scores: "under the `scores` of `detections`",
    SymbolRange: "under one symbol, in `symbols`",
}

Subnets: TypeAlias = Annotated[
    Map[SubnetName, Annotated[SubnetRules, forms.BlankIsAbsent(SubnetRules)]],
    forms.Dotted("inputs", "original_shape"),
    _NAMES,
    forms.NoSubnets(),
]


class Registry(Frozen):
    """A model's IO boundary: one block for each subnet.

    `model_validate` takes what a registry file holds, and `to_dict` gives it back.
    """

    subnets: Subnets = EMPTY
    _build: Any = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _from_file(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, Registry):
            return validate(data)
        if not (isinstance(data, Mapping) and data.keys() == {"subnets"}):
            registry = validate({"subnets": data})
            registry._build = deepcopy(data.get(BUILD)) if isinstance(data, Mapping) else None
            return registry
        try:  # `Registry(subnets=…)` and `model_dump()` give this
            return validate(data)
        except ValidationError:
            with suppress(ValidationError):  # a file's only subnet may have that name
                return validate({"subnets": data})
            raise

    @classmethod
    def model_json_schema(cls, *args: Any, **options: Any) -> forms.Schema:
        options["schema_generator"] = Draft7
        schema = super().model_json_schema(*args, **options)
        schema |= schema.pop("properties")["subnets"]  # a file is the value of that field
        return schema | {"description": "A model's IO boundary: one block for each subnet."}

    def with_build(self, block: object) -> Self:
        """The plain values of `$build` are only carried, so that saving loses nothing."""
        copy = self.model_copy()
        copy._build = deepcopy(block)
        return copy

    def to_dict(self) -> dict[str, Any]:
        """The registry as a file holds it: plain values, in the long form."""
        data = self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        build = {} if self._build is None else {BUILD: deepcopy(self._build)}
        return {**build, **data.get("subnets", {})}
