"""`fill_shapes`: infer, annotate and save."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from remodeler.dims import Dim, substitute
from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.file import open_model
from remodeler.onnxgraph.file.protos import ModelProto
from remodeler.onnxgraph.file.save_as import save_as
from remodeler.onnxgraph.shapes.buffer_hints import annotate_inplace, annotate_releases
from remodeler.onnxgraph.shapes.errors import ShapeConflictError
from remodeler.onnxgraph.shapes.infer import Inference, declared_inputs, infer_shapes
from remodeler.onnxgraph.shapes.memory import Peak, annotate_scratch, peak_activations
from remodeler.onnxgraph.shapes.schedule import Schedule
from remodeler.onnxgraph.shapes.tags import annotate_tags
from remodeler.onnxgraph.shapes.values import Tensor
from remodeler.onnxgraph.shapes.write import write_shapes


@dataclass
class FilledShapes:
    """Users may rely on `shapes`, `path`, `warnings` and `peak_bytes`."""

    inference: Inference = field(repr=False)
    warnings: list[str]
    path: Path | None = None  # of the file that was written
    peaks: list[tuple[dict[str, int], Peak]] = field(default_factory=list, repr=False)

    @cached_property
    def shapes(self) -> dict[str, tuple[int | str, ...] | None]:
        """Each tensor of the main graph, in the model's spelling; None for an unknown rank."""

        def spelt(dim: Dim) -> int | str:
            return dim if isinstance(dim, int) else self.inference.symbols.spell(dim)

        return {
            name: None if value.shape is None else tuple(map(spelt, value.shape))
            for name, value in self.inference.graph.values.items()
            if isinstance(value, Tensor)
        }

    @property
    def peak_bytes(self) -> list[int | None]:
        """The peak of live activations at each end of the tokens; None where sizes are open."""
        return [peak.size if peak.exact else None for _, peak in self.peaks]


def fill_shapes(
    model: str | os.PathLike[str] | ModelProto,
    output: str | os.PathLike[str] | None = None,
    *,
    keep: bool = False,
    inplace_info: bool = False,
    release_info: bool = False,
    peak_memory: bool = False,
    shape_tag: bool = False,
    tokens: Mapping[str, tuple[int, int]] | None = None,
    force: bool = False,
) -> FilledShapes:
    """Write symbolic shapes into an ONNX file, or into a `ModelProto` in place.

    The options are those of `remodeler fillshape`. On an error, the model stays as it was.
    """
    fill = partial(
        fill_model,
        keep=keep,
        inplace_info=inplace_info,
        release_info=release_info,
        peak_memory=peak_memory,
        shape_tag=shape_tag,
        tokens=tokens or {},
    )
    if isinstance(model, ModelProto):
        if output is not None:
            raise RemodelerError("`output` is for a model given by its path: save a proto yourself")
        return fill(model, is_only_copy=False)
    path = Path(model if output is None else output)
    with open_model(Path(model)) as file:
        filled = fill(file.model, is_only_copy=is_same_file(Path(model), path))
        save_as(file, path, force=force)
    filled.path = path
    return filled


def is_same_file(model: Path, output: Path) -> bool:
    return output.exists() and output.samefile(model)


def fill_model(
    model: ModelProto,
    *,
    is_only_copy: bool,
    tokens: Mapping[str, tuple[int, int]],
    keep: bool,
    inplace_info: bool,
    release_info: bool,
    peak_memory: bool,
    shape_tag: bool,
) -> FilledShapes:
    """The only copy of a model loses nothing: neither a size that it takes, nor a declaration."""
    lows, highs = _ends(tokens)
    inference = at_lows = _infer_at(model, lows, keep)
    if is_only_copy and lows:
        inference = _infer_at(model, {}, keep)
    filled = FilledShapes(inference, list(inference.warnings))
    if inplace_info or release_info or peak_memory or shape_tag:
        schedule = Schedule.of(model.graph, inference.graph)
    if inplace_info or release_info:
        _require_sorted(schedule)
    if peak_memory:
        lowest = schedule if at_lows is inference else Schedule.of(model.graph, at_lows.graph)
        filled.peaks.append((lows, peak_activations(lowest, at_lows.ranges)))
        if highs != lows:
            _add_upper_peak(filled, model, highs, keep)
    filled.warnings += write_shapes(model, inference, keep=keep, erase=not is_only_copy)
    if inplace_info:
        annotate_inplace(schedule, inference.ranges)
    if release_info:
        annotate_releases(schedule)
    if peak_memory:
        annotate_scratch(schedule)
    if shape_tag:
        annotate_tags(schedule)
    return filled


def _ends(tokens: Mapping[str, tuple[int, int]]) -> tuple[dict[str, int], dict[str, int]]:
    for name, (low, high) in tokens.items():
        if not 0 <= low <= high < 2**63:
            raise RemodelerError(f"token `{name}` needs 0 <= LOW <= HIGH < 2**63, not {low}:{high}")
    return {k: low for k, (low, _) in tokens.items()}, {k: high for k, (_, high) in tokens.items()}


def _infer_at(model: ModelProto, sizes: dict[str, int], keep: bool) -> Inference:
    inputs, symbols = declared_inputs(model)
    if unknown := [name for name in sizes if name not in symbols.by_spelling]:
        known = ", ".join(f"`{name}`" for name in symbols.by_spelling) or "none"
        raise RemodelerError(f"no input has a dim `{unknown[0]}`; the dynamic dims are: {known}")
    pins = {symbols.by_spelling[name]: size for name, size in sizes.items()}
    shapes = {
        name: [substitute(dim, pins) for dim in value.shape]
        for name, value in inputs.items()
        if isinstance(value, Tensor) and value.shape
    }
    return infer_shapes(model, shapes, {k: (size, size) for k, size in pins.items()}, keep=keep)


def _add_upper_peak(
    filled: FilledShapes, model: ModelProto, highs: dict[str, int], keep: bool
) -> None:
    try:
        upper = _infer_at(model, highs, keep)
    except ShapeConflictError as error:
        filled.warnings.append(f"the model cannot run at the upper bounds of the tokens: {error}")
    else:
        schedule = Schedule.of(model.graph, upper.graph)
        filled.peaks.append((highs, peak_activations(schedule, upper.ranges)))


def _require_sorted(main: Schedule) -> None:
    for schedule in main.walk():
        for position, step in enumerate(schedule.steps):
            if step.index != position:
                raise RemodelerError(
                    "release and in-place hints need the nodes in the order in which they run, "
                    f"but {step.label()} is out of place"
                )
