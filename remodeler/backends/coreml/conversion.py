"""Converts a torch module to a Core ML package, by either of coremltools' front ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.mil import types

from remodeler.appliers.examples import Array
from remodeler.appliers.pytorch.tensors import to_array, to_tensor
from remodeler.backends.blame import blaming
from remodeler.backends.coreml import package, stand_in
from remodeler.backends.coreml.adapter import Adapter, as_planned, program_inputs
from remodeler.backends.coreml.boundary import coreml_signature, forced_changes
from remodeler.backends.coreml.decomposition import convertible
from remodeler.backends.coreml.flexibility import flexibilities
from remodeler.backends.coreml.images import image_type
from remodeler.backends.coreml.size_rounding import refuse_inexact_rounding, sizes_rounded
from remodeler.backends.coreml.writes import refuse_writes_to_views
from remodeler.backends.reader import NOT_RUN
from remodeler.backends.trace_inputs import copies, tracing_example
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import is_enumerated
from remodeler.dims import Dim
from remodeler.model.plan import SubnetPlan
from remodeler.model.report import Doubt
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing
from remodeler.providers.pytorch.calls import exporting, restored
from remodeler.providers.pytorch.source import TorchSource
from remodeler.targets.coreml_images import is_image, program_shape
from remodeler.targets.coreml_platform import Platform
from remodeler.verification.subjects import Artifact, Runtime

_EXACT_ON_COUNTS = frozenset(
    """add sub mul real_div floor_div mod floor ceil round abs sign maximum minimum clip cast select
    equal not_equal greater greater_equal less less_equal range_1d fill fill_like tile cumsum
    reduce_sum reduce_max reduce_min identity expand_dims squeeze reshape transpose concat stack
    gather slice_by_index""".split()  # noqa: SIM905
)


class Conversion:
    def __init__(
        self, source: TorchSource, plan: SubnetPlan, where: Platform, precision: str
    ) -> None:
        self.source, self.plan, self.where, self.precision = source, plan, where, precision
        self.signature = coreml_signature(plan.final, where)
        example = tracing_example(source, plan)
        arrays = program_inputs(list(map(to_array, example)), self.signature, plan.final)
        self.example = tuple(map(to_tensor, arrays, (tensor.device for tensor in example)))
        self.module = Adapter(source, plan, self.signature)

    def by_torchscript(self, path: Path) -> Artifact:
        with exporting(self.module), sizes_rounded(self.source, self.plan):
            traced = torch.jit.trace(self.module, copies(self.example), check_trace=False)  # type: ignore[no-untyped-call]
            refuse_writes_to_views(traced)
            model = convert(traced, self.signature, self.where, self.precision, path)
            return self._artifact(path, model, traced)

    def by_torch_export(self, path: Path) -> Artifact:
        shapes = tuple(
            dict.fromkeys(own.varying_axes, torch.export.Dim.AUTO)
            for own in flexibilities(Contract(self.signature))
        )
        with exporting(self.module), sizes_rounded(self.source, self.plan):
            with blaming("Core ML", self.signature):
                program = torch.export.export(
                    self.module,
                    copies(self.example),
                    dynamic_shapes=(shapes,) if any(shapes) else None,
                )
            refuse_inexact_rounding(program.graph)
            program = convertible(program)
            with blaming("Core ML", self.signature, program.graph):
                model = convert(program, self.signature, self.where, self.precision, path)
            # The package has none of the guards, so they must not hide how it behaves past them.
            traced: Any = program.module(check_guards=False)
            traced.validate_inputs = False
            return self._artifact(path, model, traced)

    def _artifact(self, path: Path, model: Any, traced: Callable[..., Any]) -> Artifact:
        notes = [*forced_changes(self.plan.final, self.signature), *self._listed_ranges()]
        planned = partial(as_planned, outer=self.signature, final=self.plan.final)
        obstacle = package.why_it_cannot_run(self.where)
        recorded = partial(stand_in.recorded, path, self.signature, self.plan.final)
        record = recorded if self.where.is_program else None
        if obstacle is None:
            return Artifact(
                lambda: planned(package.apple_runtime(path, self.signature)),
                notes,
                self.signature,
                precision=self.precision,
                runtime=package.RUNTIME,
                record=record,
            )
        if self.where.is_program:
            program, what = stand_in.saved_program(path, self.signature), stand_in.SAVED
        else:
            program, what = stand_in.program_behind(model), "the ML program behind its layers"
        doubts = [stand_in.not_run(obstacle, what)]
        if program.lacking:
            message = f"Apple's runtime was not run, since {obstacle}, and "
            doubts = [Doubt(code=NOT_RUN, message=message + stand_in.gap_in(program))]
            what = "the traced module"
        return Artifact(
            lambda: planned(stand_in.evaluated(program, self.signature, self._as_runtime(traced))),
            notes,
            self.signature,
            precision=stand_in.precision_of(self.precision),
            stand_in=what,
            doubts=doubts,
            record=record,
        )

    def _as_runtime(self, traced: Callable[..., Any]) -> Runtime:
        devices = [tensor.device for tensor in self.example]

        def run(arrays: Sequence[Array]) -> list[Array]:
            # The optimizer would spend its time on each new shape, and change the arithmetic.
            with restored(self.module), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                return list(map(to_array, traced(*map(to_tensor, arrays, devices))))

        return run

    def _listed_ranges(self) -> list[str]:
        contract = Contract(self.signature)
        ranged = [n for n, r in contract.ranges.items() if not r.values and r.least < r.greatest]
        if not (ranged and is_enumerated(contract)):
            return []
        return [f"Core ML cannot mix ranges and lists, so each size of {listing(ranged)} is listed"]


def convert(
    traced: Any, signature: SubnetSignature, where: Platform, precision: str, path: Path
) -> Any:
    """Saves the package, and raises unless it declares this signature."""
    passes = ct.PassPipeline.DEFAULT
    passes.remove_passes(["common::divide_to_multiply"])  # it moves `floor(x / 46)` at a tie
    model = ct.convert(
        traced,
        source="pytorch",
        inputs=_input_types(signature),
        outputs=[
            image_type(t, None)
            if is_image(t)
            else ct.TensorType(t.name, dtype=np.dtype(t.dtype).type)
            for t in signature.outputs
        ],
        convert_to=where.format,
        minimum_deployment_target=ct.target[f"iOS{where.ios}"],
        compute_precision=compute_precision(precision) if where.is_program else None,
        pass_pipeline=passes,
        skip_model_load=True,
    )
    package.save(model, signature, path)
    package.hold_to_contract(path, signature)
    return model


def _input_types(signature: SubnetSignature) -> list[Any]:
    """Axes with the same dim share one `RangeDim`, which is how coremltools knows them equal."""
    shared: dict[Dim | None, Any] = {}
    types = []
    for tensor, own in zip(signature.inputs, flexibilities(Contract(signature)), strict=True):
        shape: Any = list(own.default)
        for axis, (least, greatest) in enumerate(own.spans):
            if least != greatest:
                ranged = ct.RangeDim(least, greatest or -1, default=own.default[axis])
                shape[axis] = shared.setdefault(program_shape(tensor)[axis], ranged)
        if own.listed:
            shape = ct.EnumeratedShapes(list(own.listed), default=own.default)
        if is_image(tensor):
            types.append(image_type(tensor, shape))
        else:
            types.append(ct.TensorType(tensor.name, shape, np.dtype(tensor.dtype).type))
    return types


def compute_precision(precision: str) -> Any:
    """coremltools turns some integer arithmetic into floats, and float16 counts only to 2048.

    So arithmetic on lengths, positions and ids stays in float32, or a mask would be cut wrongly.
    """
    if precision == "float32":
        return ct.precision.FLOAT32

    @cache  # ops are asked in order, so the recursion is shallow
    def is_counting(op: Any) -> bool:
        return op.op_type in _EXACT_ON_COUNTS and all(map(is_count, op.get_flattened_inputs()))

    def is_count(var: Any) -> bool:
        if not types.is_float(var.dtype):
            return True
        if var.val is not None:
            return bool(np.all(np.mod(var.val, 1) == 0))
        return var.op is not None and is_counting(var.op)

    def may_be_narrow(op: Any) -> bool:
        # Rounded, the end of int16 would lie outside it.
        is_exact_clip = op.op_type == "clip" and any(
            c.op_type == "cast" for c in op.outputs[0].child_ops
        )
        return not (is_exact_clip or is_counting(op))

    return ct.transform.FP16ComputePrecision(op_selector=may_be_narrow)
