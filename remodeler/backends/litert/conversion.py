"""Has litert-torch convert the remodelled module."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import litert_torch
from litert_torch.backend import inline_consts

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
from remodeler.patches import patched
from remodeler.providers.pytorch.calls import exporting
from remodeler.providers.pytorch.source import TorchSource
from remodeler.verification.subjects import Artifact


def convert(source: TorchSource, plan: SubnetPlan, path: Path) -> Artifact:
    try:
        return _convert(source, plan, path)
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


def _convert(source: TorchSource, plan: SubnetPlan, path: Path) -> Artifact:
    module, example, shapes = traceable(source, plan)
    with (
        exporting(module),
        respelt(module, Converter.LITERT),
        # It would make each infinite constant finite, and that in the user's own tensors.
        patched(inline_consts, "_clamp_inf_values", lambda tensor: tensor),
        _in_its_own_ops() if shapes else nullcontext(),
        with_our_lowerings(),
        blaming("LiteRT", plan.final),
        native_log(),
    ):
        # By default it narrows every 64-bit type at the boundary.
        converted = litert_torch.convert(module, example, dynamic_shapes=shapes, enable_x64=True)
        converted.export(str(path))
    del converted
    pack([(path, plan.final)], path)
    return replace(open_artifact(path, plan.final), delegation=delegation_of(path))


def _in_its_own_ops() -> AbstractContextManager[object]:
    """The converter's other table of ops keeps sizes dynamic, which its usual one hardly does."""
    return mock.patch.dict(os.environ, LITERT_TORCH_FULL_TFL_DECOMPS="1")
