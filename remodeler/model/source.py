"""A registry's `source` block edits the model itself, before any other key applies."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, PlainValidator, WithJsonSchema
from pydantic_core import CoreSchema, core_schema

from remodeler.model import forms
from remodeler.model.fields import Axis, DimField, Name, read_name
from remodeler.model.frozen import EMPTY, Map
from remodeler.model.keys import Rules, key
from remodeler.model.spelling import quoted

ONLY_THE_BATCH = (
    "only a batch can be made dynamic, since the original says what each row must give, and "
    "nothing of other sizes: export the model again for those"
)

POSITION_IDS = "position_ids"
WITH_POSITION_IDS = "source: {position_ids: true}"

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NAMES = forms.Keys(read_name)
_SWITCH_PATTERN = "^({})$".format(
    "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in _SWITCHES)
)


def _read_switch(value: object, expected: str = "`true` or `false`") -> bool:
    if str(value).lower() not in _SWITCHES:
        found = "a list" if isinstance(value, list | tuple) else quoted(value)
        raise ValueError(f"expected {expected}; found {found}")
    return _SWITCHES[str(value).lower()]


_Switch = Annotated[
    bool,
    PlainValidator(lambda value: _read_switch(value)),
    WithJsonSchema(
        {
            "type": ["boolean", "string"],
            "pattern": _SWITCH_PATTERN,
            "patternErrorMessage": "Write true or false.",
        }
    ),
]


class _OrSwitch:
    """A mapping, or else `true` or `false`."""

    def __get_pydantic_core_schema__(self, source: Any, inner: GetCoreSchemaHandler) -> CoreSchema:
        mapping = inner.generate_schema(Annotated[Map[Name, Axis], _NAMES])

        def read(value: Any, validate: core_schema.ValidatorFunctionWrapHandler) -> Any:
            if isinstance(value, Mapping):
                return validate(value)
            return _read_switch(value, "`true`, or an axis for each input")

        plain = core_schema.plain_serializer_function_ser_schema(
            lambda value: value if isinstance(value, bool) else dict(value)
        )
        return core_schema.no_info_wrap_validator_function(read, mapping, serialization=plain)

    def __get_pydantic_json_schema__(self, core: CoreSchema, inner: GetJsonSchemaHandler) -> Any:
        schema = forms.also_allow(forms.also_allow(inner(core["schema"]), "boolean"), "string")
        message = "Write true, or an axis for each input, as in {x: 0}."
        return schema | {"pattern": _SWITCH_PATTERN, "patternErrorMessage": message}


class SourceEdits(Rules):
    """Edits of the model itself. The lock, and every other key, speak of the edited model."""

    dynamic_batch: Annotated[Mapping[str, int] | bool, _OrSwitch()] = key(
        "Gives an ONNX file a dynamic batch, named BATCH: axis 0 of every input, or these axes of "
        "these inputs. Each row of an output is what the original gives for that row.",
        True,
        {"wave": 0, "state": 1},
        default=False,
        hint="write `true`, or `{x: 0, state: 1}`",
        whole_from=0,
    )
    add_outputs: tuple[Name, ...] = key(
        "Inner tensors of an ONNX file, or submodules of a PyTorch module, that follow its "
        "outputs, by name or by a pattern with `*`. With `outputs_keep`, this ends the model "
        "early. `inspect --inner` lists them.",
        ["/backbone/stage3/Relu_output_0"],
        ["encoder.layers.*.norm2"],
        default=(),
    )
    start_at: tuple[Name, ...] = key(
        "Inner tensors of an ONNX file that become inputs. Inputs that are then unused are gone.",
        ["/embeddings/Add_output_0"],
        default=(),
    )
    shapes: Annotated[Map[Name, tuple[DimField, ...]], _NAMES] = key(
        "Shapes that an ONNX file leaves open: of an input with no rank, or after an unknown op.",
        {"x": ["BATCH", 4]},
        default=EMPTY,
        whole_from=1,
    )
    state: tuple[Name, ...] = key(
        "Buffers of a PyTorch module that `forward` changes, or LSTM, GRU and RNN nodes of an ONNX "
        "file. A buffer becomes an input of its own name, and a node's states `NODE.h` and "
        "`NODE.c`. Each is also an output with `_next` added. An export stores their first values.",
        ["conv.tail"],
        ["/lstm/LSTM"],
        default=(),
    )
    position_ids: _Switch = key(
        "A Hugging Face decoder takes `position_ids`, as `[BATCH, SEQ]`, after its mask: each "
        "token's place in the whole text. A cache that slides needs it.",
        True,
        default=False,
    )

    @property
    def used(self) -> list[str]:
        """The keys that ask for something."""
        return [name for name, value in self if value]

    def or_none(self) -> Self | None:
        """Without the keys that ask for nothing, so that equal edits are equal values."""
        return (
            type(self).model_validate({n: getattr(self, n) for n in self.used})
            if self.used
            else None
        )
