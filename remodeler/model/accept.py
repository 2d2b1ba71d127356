"""`accept` states how near to the model an output of a lossy artifact must stay."""

from __future__ import annotations

from math import isfinite
from typing import Annotated

from pydantic import PlainValidator

from remodeler.model.fields import DECIMAL, patterned, read_text
from remodeler.model.keys import Rules, key

_DECIMAL = rf"^\s*{DECIMAL}\s*$"


def _read_bar(value: object) -> float:
    if not isfinite(number := float(read_text(value, "a number", _DECIMAL))):
        raise ValueError("the number is past the limit of 64 bits")
    return number


_Bar = Annotated[
    float,
    PlainValidator(_read_bar),
    patterned(["number", "string"], _DECIMAL, "Write a number, such as 0.99."),
]


class Accept(Rules):
    """What a float16, int8 or int4 artifact must reach on `data`. Every measure given must hold."""

    cosine: _Bar | None = key(
        "The least cosine between the artifact's vector and the model's, along the last axis at "
        "the boundary.",
        0.99,
    )
    top1: _Bar | None = key(
        "The least share of rows whose best place, or whose integer, is the model's.", 0.98
    )
    max_error: _Bar | None = key("The greatest absolute difference.", 0.05)
    matched: _Bar | None = key(
        "For `boxes` of `detections`: the least share of boxes that both sides have, with one "
        "label and an IoU of 0.9.",
        0.9,
    )

    @property
    def bars(self) -> dict[str, float]:
        return {measure: bar for measure, bar in self if bar is not None}
