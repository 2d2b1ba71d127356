"""Rules for `detections`, and for the keys on its results."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from remodeler.model.detections import DEFAULT_LIMIT, RESULTS, Boxes, Candidates, Detections, Scores
from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.dtypes import CASTABLE, counts_to, holds
from remodeler.model.signature import shape_text
from remodeler.model.spelling import Vocabulary, counted, listing, quoted
from remodeler.resolve.detections import resolved_candidates
from remodeler.validators.subject import Subject, unknown_tensor

_MOST_PLACES = 2**16
_NOT_ON_RESULTS = ("layout", "select", "postprocess", "color")


def _fault(
    path: KeyPath, message: str, help: str | None = None, on_key: bool = False
) -> Diagnostic:
    return error("invalid-detections", path, message, help, on_key=on_key)


def bad_detections(subject: Subject) -> Iterator[Diagnostic]:
    if (detections := subject.scope.rules.detections) is None:
        return
    yield from _number_faults(subject, detections)
    faults = [
        *_part_faults(subject, "boxes", detections.boxes),
        *_part_faults(subject, "scores", detections.scores),
    ]
    yield from faults or _pairing_faults(subject, detections)
    yield from _image_faults(subject, detections.image)
    yield from _result_faults(subject, detections)


def _number_faults(subject: Subject, detections: Detections) -> Iterator[Diagnostic]:
    at = partial(subject.scope.path, "detections")
    if detections.iou is not None and not 0 <= detections.iou <= 1:
        yield _fault(at("iou"), f"an IoU is from 0 to 1, and this is {detections.iou}")
    if detections.across_classes and detections.iou is None:
        yield _fault(at("across_classes"), "with no `iou`, no box suppresses another", "add one")
    if (detections.limit or 0) > _MOST_PLACES:
        yield _fault(at("limit"), f"`limit` is past the limit of {_MOST_PLACES}")
    if (least := detections.min_score) is None:
        return
    if not holds("float32", least) or (
        least >= 1 and detections.scores and detections.scores.activation
    ):
        yield _fault(at("min_score"), f"no score is above {least}", "write a share, such as 0.25")


def _part_faults(subject: Subject, key: str, part: Candidates | None) -> Iterator[Diagnostic]:
    scope = subject.scope
    at = partial(scope.path, "detections", key)
    if part is None or part.output is None:
        yield _fault(at(), f"`detections` needs the `output` of its `{key}`", on_key=True)
        return
    if isinstance(part, Boxes) and part.format is None:
        yield _fault(at(), "`boxes` needs a `format`", "it is one of xyxy, xywh and cxcywh")
    if scope.signature is None:
        return
    if (found := resolved_candidates(subject.limits, part)) is None:
        known = Vocabulary((tensor.name for tensor in scope.signature.outputs), "outputs")
        message = f"subnet {quoted(scope.name)} has no output {quoted(part.output)}"
        yield unknown_tensor(
            "unknown-output", at("output"), message, part.output, known, on_key=False
        )
        return
    name, shape = quoted(part.output), found.inner.shape
    whole = f"its shape is {shape_text(shape)}"
    if len(shape) not in (2, 3) or found.inner.dtype not in CASTABLE:
        help = "it needs an axis of candidates and one of its own, and may have a batch"
        yield _fault(at("output"), f"output {name} is {found.inner}", help)
    elif found.axes is None:
        yield error("unknown-axis", at("axis"), f"output {name} has no axis {part.axis}", whole)
    elif found.places is None:
        if not subject.is_in_doubt(()):
            message = f"axis {found.axes.own} of {name} has no static size, so it holds no {key}"
            yield _fault(at("axis"), message, f"{whole}; name another `axis`, or pin this one")
    elif isinstance(part, Boxes) and len(found.places) != 4:
        message = f"a box has 4 coordinates, and this takes {len(found.places)} of {name}"
        yield _fault(at("take"), message, f"{whole}; `axis` and `take` say where they are")
    elif not found.places:
        yield _fault(at("take"), f"this takes no class of {name}", whole)
    elif isinstance(part, Scores) and (place := part.objectness) is not None:
        size = shape[found.axes.own]
        if isinstance(size, int) and not -size <= place < size:
            yield _fault(
                at("objectness"), f"axis {found.axes.own} of {name} has no place {place}", whole
            )
        elif isinstance(size, int) and len(found.places) > 1 and place % size in found.places:
            message = f"place {place} is both the objectness and a class"
            yield _fault(at("objectness"), message, "leave it out of `take`")


def _pairing_faults(subject: Subject, detections: Detections) -> Iterator[Diagnostic]:
    scope, limits = subject.scope, subject.limits
    boxes, scores = (resolved_candidates(limits, p) for p in (detections.boxes, detections.scores))
    if not (boxes and scores and boxes.axes and scores.axes and boxes.places and scores.places):
        return
    at = scope.path("detections", "scores")
    ours, theirs = (
        [part.inner.shape[axis] for axis in axes[:2] if axis is not None]
        for part, axes in ((boxes, boxes.axes), (scores, scores.axes))
    )
    pairs = zip(ours, theirs, strict=False)
    if len(ours) != len(theirs) or any(a != b and None not in (a, b) for a, b in pairs):
        message = f"there are {shape_text(ours)} boxes, and {shape_text(theirs)} rows of scores"
        yield _fault(at, message, "each needs the `axis` of its coordinates or classes")
    elif boxes.position == scores.position and any(p in scores.places for p in boxes.places):
        yield _fault(
            (*at, "take"), "the scores overlap the coordinates", 'write a `take`, such as "4:"'
        )
    else:
        yield from _class_faults(subject, len(scores.places), detections.limit or DEFAULT_LIMIT)


def _class_faults(subject: Subject, classes: int, limit: int) -> Iterator[Diagnostic]:
    scope = subject.scope
    for name, greatest in zip(RESULTS, (0, 0, classes - 1, limit), strict=True):
        rules, at = scope.output_rules(name), scope.path("outputs", name)
        if rules.labels and len(rules.labels.names) != classes:
            given = counted(len(rules.labels.names), "label")
            message = f"this gives {given}, but the scores have {classes} classes"
            yield error("invalid-labels", (*at, "labels"), message, "name each class, in order")
        if rules.dtype and greatest > counts_to(rules.dtype):
            message = f"`{name}` goes up to {greatest}, and {rules.dtype} does not count so far"
            yield error("invalid-cast", (*at, "dtype"), message, "use a wider `dtype`")


def _image_faults(subject: Subject, name: str | None) -> Iterator[Diagnostic]:
    scope, at = subject.scope, subject.scope.path("detections", "image")
    if name is None or scope.signature is None:
        return
    if name not in scope.inputs:
        message = f"subnet {quoted(scope.name)} has no input {quoted(name)}"
        yield subject.unknown_input(name, at, message)
        return
    image = subject.resolved.input(name)
    is_faulty = any(found.path[1:3] == ("inputs", name) for found in subject.errors)
    if is_faulty or subject.is_unread("inputs", name, "layout"):
        return
    if not (axes := image.picture_axes) or any(image.shape[axis] is None for axis in axes):
        message = (
            f"the height and the width of {quoted(name)}, {shape_text(image.shape)}, are not known"
        )
        yield _fault(at, message, "name them `h` and `w` in its `layout`, as in `layout: nchw`")


def _result_faults(subject: Subject, detections: Detections) -> Iterator[Diagnostic]:
    scope = subject.scope
    for tensor in scope.signature.outputs if scope.signature else ():
        # One that is not read would be lost without a word, unless `outputs_keep` says what stays.
        is_lost = tensor.name in RESULTS and tensor.name not in detections.read
        if is_lost and not scope.rules.outputs_keep:
            message = f"the model's output {quoted(tensor.name)} has the name of a result"
            help = f"drop it with `outputs_keep: [{', '.join(RESULTS)}]`"
            yield error("name-clash", scope.path("detections"), message, help, on_key=True)
    missing = [name for name in RESULTS if name not in scope.kept]
    if missing and scope.signature and not subject.is_unread("outputs_keep"):
        message = f"the results of `detections` stay together, and this lacks {listing(missing)}"
        yield _fault(scope.path("outputs_keep"), message, "list all four")
    for name in RESULTS:
        for key in _NOT_ON_RESULTS:
            if getattr(scope.output_rules(name), key):
                message = f"{quoted(name)} is a result of `detections`, and takes no `{key}`"
                help = "it takes `rename`, `dtype`, `labels`, `accept` and `collapse_dims`"
                yield _fault(scope.path("outputs", name, key), message, help, on_key=True)
