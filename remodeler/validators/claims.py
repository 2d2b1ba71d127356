"""Rules that compare what the registry says of the model with the model itself."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.dims import name_of, symbols_of
from remodeler.model.diagnostic import Diagnostic, error, warning
from remodeler.model.dtypes import FLOATS, INTEGER_RANGES
from remodeler.model.naming import axis_symbol
from remodeler.model.signature import shape_text
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.validators.subject import Subject, freeing_advice


def stale_shape(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    for name, block in scope.rules.inputs.items():
        if block.original_shape is None or name not in scope.inputs:
            continue
        claimed, real = block.original_shape, scope.inputs[name].shape
        path = scope.path("inputs", name, "original_shape")
        help = f"the shape is {shape_text(real)}; if the model has changed, run `remodeler lock`"
        if len(claimed) != len(real):
            message = f"input {quoted(name)} has rank {len(real)}, not {len(claimed)}"
            yield error("stale-shape", path, message, help)
            continue
        channel = axis_symbol(name, "CHANNEL", ())
        for axis, (said, dim) in enumerate(zip(claimed, real, strict=True)):
            excused = any(map(subject.is_excused, symbols_of(said)))
            # Registries of NeMo's convolutional models name their static feature axis.
            excused |= isinstance(dim, int) and (axis, name_of(said)) == (1, channel)
            if dim is None or scope.aliased(said) == scope.aliased(dim) or excused:
                continue
            message = f"axis {axis} of input {quoted(name)} is {quoted(dim)}, not {quoted(said)}"
            found = error("stale-shape", (*path, axis), message, help)
            typed, meant = name_of(said), name_of(dim)
            if typed and isinstance(dim, int):
                found = found.model_copy(
                    update={"help": f"{help}. {freeing_advice(name, axis, typed)}"}
                )
            if typed and meant and not subject.knows(typed):
                guess = Vocabulary([meant], "symbols").guess(typed)
                if guess and guess.sure:
                    found = found.model_copy(update={"fix": (typed, meant)})
            yield found


def doubtful_cast(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    inputs = [(scope.inputs.get(n), scope.input_rules(n).dtype) for n in scope.staying]
    outputs = [
        (scope.outputs.get(n), scope.output_rules(n).dtype)
        for n in scope.kept
        if not scope.output_rules(n).gives_indices
        and not subject.is_unread("outputs", n, "postprocess")
    ]
    for side, casts in (("input", inputs), ("output", outputs)):
        for tensor, dtype in casts:
            if tensor is None or dtype is None or dtype == tensor.dtype:
                continue
            path = scope.path(f"{side}s", tensor.name, "dtype")
            about = f"{side} {quoted(tensor.name)} is {tensor.dtype}"
            if tensor.dtype not in FLOATS and tensor.dtype not in INTEGER_RANGES:
                yield error("invalid-cast", path, f"{about}, which is cast to no other type")
                continue
            source, target = (dtype, tensor.dtype) if side == "input" else (tensor.dtype, dtype)
            is_whole = side == "output" and scope.output_rules(tensor.name).applies("round")
            if source in FLOATS and target in INTEGER_RANGES and target != "bool" and not is_whole:
                message = f"{about}, so the cast from {source} to {target} cuts off fractions"
                yield warning("lossy-cast", path, message, "no scale is applied by a cast")
