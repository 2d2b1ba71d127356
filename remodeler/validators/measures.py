"""The rule for `accept`: each measure must be able to fail, and to hold."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic, error
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES
from remodeler.model.signature import TensorSignature, shape_text
from remodeler.model.spelling import quoted
from remodeler.validators.subject import Subject


def bad_measure(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    for name, rules in scope.rules.outputs.items():
        if rules.accept is None:
            continue
        is_known = scope.signature and not subject.errors and not subject.unread
        own = subject.resolved.outputs.get(name) if is_known else None
        for measure, bar in rules.accept.bars.items():
            fault = _bar_fault(measure, bar)
            is_of_boxes = measure == "matched" and name == "boxes" and scope.rules.detections
            is_of_ranks = measure == "top1" and own and name in scope.index_names
            if fault is None and own and own.outer and not (is_of_boxes or is_of_ranks):
                fault = _tensor_fault(measure, quoted(name), own.outer)
            if fault:
                path = scope.path("outputs", name, "accept", measure)
                yield error("invalid-measure", path, *fault)


def _bar_fault(measure: str, bar: float) -> tuple[str, str] | None:
    if measure == "max_error":
        return None if bar >= 0 else ("`max_error` is below 0", "it is an absolute difference")
    if 0 < bar <= 1:
        return None
    return f"`{measure}` must lie above 0, and be at most 1", "write 0.99 for 99%"


def _tensor_fault(measure: str, name: str, tensor: TensorSignature) -> tuple[str, str] | None:
    if measure == "matched":
        return (
            f"`matched` compares boxes, and output {name} has none",
            "it goes on `boxes`, with `detections`",
        )
    if tensor.dtype not in (*FLOATS, *INTEGER_RANGES):
        if measure == "top1" and tensor.dtype == "object":
            return None
        return f"`{measure}` needs numbers, and output {name} is {tensor.dtype}", "remove it"
    reads_vectors = measure == "cosine" or (measure == "top1" and tensor.dtype in FLOATS)
    if reads_vectors and tensor.shape[-1:] in ((), (1,)):
        message = (
            f"`{measure}` compares vectors along the last axis, and output {name} is "
            f"{shape_text(tensor.shape)}"
        )
        return message, "use `max_error`"
    return None
