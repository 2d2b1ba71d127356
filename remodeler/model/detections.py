"""A subnet's `detections`, which turns a detector's raw outputs into its best boxes."""

from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from remodeler.model import forms
from remodeler.model.fields import Axis, Count, Flag, Name, one_of, patterned, read_text
from remodeler.model.keys import Rules, key
from remodeler.model.transforms import NumberField, Span

RESULTS = ("boxes", "scores", "labels", "count")
DEFAULT_LIMIT = 100
_TAKE = r"^\s*(-?[0-9]{1,9})?\s*:\s*(-?[0-9]{1,9})?\s*$"


def _read_take(value: object) -> Span:
    text = read_text(str(value) if isinstance(value, Span) else value, '"start:stop"', _TAKE)
    return Span(*(int(end) if end.strip() else None for end in text.split(":")))


_Take = Annotated[
    Span,
    PlainValidator(_read_take),
    PlainSerializer(str, return_type=str),
    patterned(["string"], _TAKE, 'Write a slice in quotes, as in "0:4".'),
]
_Format = Annotated[str, *one_of("xyxy", "xywh", "cxcywh")]
_Activation = Annotated[str, *one_of("sigmoid", "softmax")]


class Candidates(Rules):
    output: Name | None = key("The model's output that holds them.", "output0")
    axis: Axis | None = key(
        "Its axis of coordinates or classes, the last by default. One more axis counts the "
        "candidates, and a third is a batch.",
        1,
    )
    take: _Take | None = key("The slice of that axis to read; all of it by default.", "0:4", "4:")


class Boxes(Candidates):
    """Where the model gives each candidate's box."""

    format: _Format | None = key(
        "`xyxy` is two corners, `xywh` a corner and a size, and `cxcywh` a centre and a size.",
        "cxcywh",
    )
    relative: Flag | None = key("`true` means from 0 to 1, and not the model's pixels.", True)


class Scores(Candidates):
    """Where the model gives each candidate's score for each class."""

    activation: _Activation | None = key(
        "`sigmoid` or `softmax`, applied before `take`.", "sigmoid"
    )
    objectness: Axis | None = key("Each score is multiplied by this place of the axis.", 4)


class Detections(Rules):
    """The outputs that it reads give way to `boxes`, `scores`, `labels` and `count`."""

    boxes: Annotated[Boxes, forms.BlankIsAbsent(Boxes)] | None = key(
        "Where the boxes are, and in which format.",
        {"output": "output0", "axis": 1, "take": "0:4", "format": "cxcywh"},
    )
    scores: Annotated[Scores, forms.BlankIsAbsent(Scores)] | None = key(
        "Where the scores are. Each candidate counts with its best class.",
        {"output": "output0", "axis": 1, "take": "4:"},
    )
    image: Name | None = key(
        "The input that the boxes lie in. They come back in the caller's pixels, through its "
        "`resize`, and clipped to the frame. Without it, they stay in the model's units.",
        "images",
    )
    min_score: NumberField | None = key("Only a score above this counts.", 0.25)
    iou: NumberField | None = key(
        "A box goes if a better one of its class, which stays, overlaps it by more than this.", 0.45
    )
    across_classes: Flag | None = key(
        "With `true`, boxes of all classes suppress each other.", True
    )
    limit: Count | None = key(f"How many places there are; {DEFAULT_LIMIT} by default.", 100)

    def spelt_out(self) -> "Detections":
        """As a contract records it, so that a default is the same when it is written down."""
        boxes = self.boxes and self.boxes.model_copy(
            update={"relative": self.boxes.relative or None}
        )
        parts = {"boxes": boxes, "limit": self.limit or DEFAULT_LIMIT}
        return self.model_copy(update=parts | {"across_classes": self.across_classes or None})

    @property
    def read(self) -> list[str]:
        """The names of the model's outputs that it takes."""
        parts = (part.output for part in (self.boxes, self.scores) if part)
        return list(dict.fromkeys(name for name in parts if name is not None))
