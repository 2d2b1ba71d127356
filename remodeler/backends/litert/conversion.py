"""Has litert-torch convert the remodelled module."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import litert_torch

from remodeler.backends.blame import blaming
from remodeler.backends.litert.delegation import delegation_of
from remodeler.backends.litert.lowerings import with_our_lowerings
from remodeler.backends.litert.packing import pack
from remodeler.backends.litert.reader import open_artifact
from remodeler.backends.mobile.native import native_log
from remodeler.backends.mobile.wrapper import traceable
from remodeler.backends.respelling.table import Converter, respelt
from remodeler.backends.trace_inputs import sizes_past_one, varying_axes
from remodeler.model.errors import CannotCompare, Edit, UnconvertibleOp, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import listing
from remodeler.providers.pytorch.calls import exporting
from remodeler.providers.pytorch.source import TorchSource
from remodeler.verification.subjects import Artifact


def convert(source: TorchSource, plan: SubnetPlan, converter: Converter, path: Path) -> Artifact:
    try:
        return _convert(source, plan, converter, path)
    except (CannotCompare, OSError):
        raise
    except Exception as error:  # the converter may raise anything
        if not any(varying_axes(plan)):
            raise
        pins = dict(sizes_past_one(source, plan))
        raise UnconvertibleOp(
            f"LiteRT cannot keep {listing(pins)} dynamic here, since "
            f"{cause_of(error).partition(';')[0]}. Pin the sizes with `eval_symbols`, or list them "
            "in `values` and export with `--static`",
            to_try=[Edit("eval_symbols", pins, plan.final.name)],
        ) from error


def _convert(source: TorchSource, plan: SubnetPlan, converter: Converter, path: Path) -> Artifact:
    module, example, shapes = traceable(source, plan)
    with (
        exporting(module),
        respelt(module, converter),
        with_our_lowerings(in_tfl_ops=converter is Converter.LITERT_DYNAMIC),
        blaming("LiteRT", plan.final),
        native_log(),
    ):
        # By default it narrows every 64-bit type at the boundary.
        converted = litert_torch.convert(module, example, dynamic_shapes=shapes, enable_x64=True)
        converted.export(str(path))
    del converted
    pack([(path, plan.final)], path)
    return replace(open_artifact(path, plan.final), delegation=delegation_of(path))
