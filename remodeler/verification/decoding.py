"""Verifies `detections` with detections, which made-up pictures seldom give.

The decoding is exported once more on its own, by the same route, and run on made-up outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np

from remodeler.appliers.arrays import Operands, expected_outputs
from remodeler.appliers.binding import bind
from remodeler.appliers.examples import Array
from remodeler.dims import Sizes, evaluate
from remodeler.model.errors import VerificationError
from remodeler.model.plan import SubnetPlan, TensorPlan
from remodeler.model.resizing import Side
from remodeler.model.spelling import quoted
from remodeler.model.steps import Apply, Cast, Decoding, Detect, Operand
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import helper
from remodeler.onnxgraph.graph.builder import element_type
from remodeler.onnxgraph.graph.ops import opset_of
from remodeler.providers.onnx.source import OnnxSource
from remodeler.verification.comparison import compare, layout_fault, tolerance_for
from remodeler.verification.ranking import detection_slots, in_order_of
from remodeler.verification.study import Study
from remodeler.verification.subjects import Artifact, Source

# Writes a source under a plan into a folder, by the route that wrote the artifact.
Rewrite: TypeAlias = Callable[[Source, SubnetPlan, Path], Artifact]

_FEW = 40  # candidates with a score, around `_OBJECTS` places
_OBJECTS = 5


def with_decoding(plan: SubnetPlan, how: Decoding) -> SubnetPlan:
    def changed(own: TensorPlan) -> TensorPlan:
        steps = (replace(s, decoding=how) if isinstance(s, Detect) else s for s in own.steps)
        return own.model_copy(update={"steps": tuple(steps)})

    return plan.model_copy(update={"derived": tuple((i, changed(own)) for i, own in plan.derived)})


def hold_decoding(study: Study, rewrite: Rewrite) -> str:
    """Raises `VerificationError`, or gives a note on what matched."""
    sample, slots = next(study.sampler.allowed()), detection_slots(study.plan)
    how = next(iter(slots.values())).decoding
    read = list(dict.fromkeys([how.boxes.position, how.scores.position]))
    results = study.sampler.outputs_of(sample)
    real = [results[position] for position in read]
    with TemporaryDirectory(prefix="remodeler-", ignore_cleanup_errors=True) as name:
        folder, how = Path(name), _standing_alone(how, read, sample.sizes)
        source = _passing_on(real, study.sampler.source, folder)
        plan = _plan_for(source, study.plan, how, sample.sizes)
        artifact = rewrite(source, plan, folder)
        runtime, dtypes = artifact.load(), [*filter(None, [artifact.precision]), "float32"]
        for label, arrays in _made_up(how, real):
            got = runtime(arrays)
            tolerance = study.tolerance or tolerance_for([*dtypes, *(a.dtype.name for a in got)])
            due = expected_outputs(plan, arrays, {}, arrays)
            due = in_order_of(got, due, plan, Operands({}, arrays, arrays), tolerance)
            for outer, theirs, ours in zip(plan.final.outputs, got, due, strict=True):
                if (
                    fault := layout_fault(outer, theirs, {})
                    or compare(theirs, ours, tolerance).fault
                ):
                    told = f"on made-up outputs with {label}, {quoted(outer.name)} {fault}"
                    raise VerificationError(told)
    return "`detections` also matched on made-up outputs: overlapping boxes, ties, many and none"


def _standing_alone(how: Decoding, read: list[int], sizes: Sizes) -> Decoding:
    """At fixed sizes, for a model that has only the outputs which it reads."""

    def moved(operand: Operand) -> Operand:
        return operand._replace(position=read.index(operand.position))

    return replace(
        how,
        boxes=moved(how.boxes),
        scores=moved(how.scores),
        objectness=how.objectness and moved(how.objectness),
        sides=tuple(Side(*(evaluate(dim, sizes) for dim in side)) for side in how.sides),
    )


def _passing_on(arrays: Sequence[Array], like: Source, folder: Path) -> Any:
    """A source of the same kind, which gives its inputs as its outputs."""
    if not isinstance(like, OnnxSource):
        from remodeler.providers.pytorch.identity import identity_source

        return identity_source(arrays)
    inputs, outputs = (
        [
            helper.make_tensor_value_info(f"{side}_{i}", element_type(a.dtype.name), a.shape)
            for i, a in enumerate(arrays)
        ]
        for side in ("given", "passed")
    )
    pairs = zip(inputs, outputs, strict=True)
    nodes = [helper.make_node("Identity", [a.name], [b.name]) for a, b in pairs]
    with open_model(like.path) as file:
        opsets = [helper.make_opsetid("", opset_of(file.model) or 13)]
        version = max(file.model.ir_version, 4)
    graph = helper.make_graph(nodes, "identity", inputs, outputs)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
    (path := folder / "identity.source").write_bytes(model.SerializeToString())
    return OnnxSource("model", path)


def _plan_for(source: Any, whole: SubnetPlan, how: Decoding, sizes: Sizes) -> SubnetPlan:
    (plain,) = bind(None, [source.signature]).values()
    outputs = tuple(TensorPlan.model_construct(inner=own.inner) for own in plain.outputs)
    derived, outers = [], []
    for slot, (old, step) in enumerate(detection_slots(whole).items()):
        outer, position = (
            whole.final.outputs[old],
            (how.scores if step.part else how.boxes).position,
        )
        shape = tuple(None if dim is None else evaluate(dim, sizes) for dim in outer.shape)
        outers.append(outer.model_copy(update={"shape": shape}))
        update = {"inner": outputs[position].inner, "outer": outers[-1], "slot": slot}
        derived.append((position, whole.kept[old][1].model_copy(update=update)))
    final = plain.final.model_copy(update={"outputs": tuple(outers), "model_names": None})
    parts = {"final": final, "outputs": outputs, "derived": tuple(derived)}
    return with_decoding(plain.model_copy(update=parts), how)


def _made_up(how: Decoding, real: Sequence[Array]) -> Iterator[tuple[str, list[Array]]]:
    random = np.random.default_rng(0)

    def places(operand: Operand) -> Array:
        """Where each value that it reads lies in its output."""
        like = real[operand.position]
        moves = (step for step in operand.steps if not isinstance(step, Apply | Cast))
        return Operands({}).through(moves, np.arange(like.size).reshape(like.shape))

    batch, count, classes = places(how.scores).shape
    is_activated = any(isinstance(step, Apply) for step in how.scores.steps)
    least = float(how.min_score) if isfinite(how.min_score) else 0.0
    low, high = (-1.0, 6.0) if is_activated else (least - 0.1, least + 0.75)
    size = [evaluate(side.size, {}) for side in reversed(how.sides) if not how.is_relative] or [
        1,
        1,
    ]
    cases = (
        ("overlapping boxes", _FEW, 0),
        ("ties", _FEW, 3),
        ("many boxes", count, 0),
        ("no box", 0, 0),
    )
    for label, firing, levels in cases:
        objects = random.uniform(
            [0, 0, 0.1, 0.1], [1, 1, 0.4, 0.4], (max(firing // 8, _OBJECTS), 4)
        )
        boxes = random.choice(objects, (batch, count)) + random.uniform(0, 0.08, (batch, count, 4))
        if how.format == "xyxy":
            boxes[..., 2:] += boxes[..., :2]
        scores = np.full((batch, count, classes), -12.0 if is_activated else least - 1)
        for row in scores:
            chosen = random.permutation(count)[:firing]
            values = np.linspace(low, high, levels or 4096)
            labels = random.choice([0, classes // 2, classes - 1], chosen.size)
            row[chosen, labels] = random.choice(values, chosen.size)
        arrays = [np.zeros_like(array, order="C") for array in real]
        arrays[how.boxes.position].put(places(how.boxes), boxes * np.tile(size, 2))
        arrays[how.scores.position].put(places(how.scores), scores)
        if how.objectness:
            low, high = (0, 3) if is_activated else (0.6, 1)
            shares = random.uniform(low, high, (batch, count))
            arrays[how.objectness.position].put(places(how.objectness), 1 if levels else shares)
        yield label, arrays
