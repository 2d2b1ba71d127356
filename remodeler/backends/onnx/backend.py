"""Exports to ONNX. Other formats that start from an ONNX graph take their routes from here."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from remodeler.backends.backend import Route, is_torch
from remodeler.backends.onnx import trace_store
from remodeler.backends.onnx.final_edits import finished
from remodeler.backends.onnx.from_onnx import onnx_routes
from remodeler.backends.onnx.sharing import OneDataFile
from remodeler.backends.sharing import Family, Sharing
from remodeler.model.errors import RemodelerError
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import quoted
from remodeler.providers.onnx.source import OnnxSource
from remodeler.targets.options import OnnxOptions
from remodeler.verification.subjects import Source

if TYPE_CHECKING:
    from remodeler.verification.measured.tuning import Narrower


def routes(source: Source, plan: SubnetPlan, options: OnnxOptions) -> Iterator[Route]:
    if isinstance(source, OnnxSource):
        return onnx_routes(source, plan, options)
    if is_torch(source) and (store := trace_store.current.get()):
        from remodeler.backends.onnx.kept_traces import reusing_routes

        return reusing_routes(source, plan, options, store)
    if is_torch(source):
        from remodeler.backends.onnx.from_torch import torch_routes

        drafts = torch_routes(source, plan, options.opset)
        return (finished(route, plan, fold=options.fold) for route in drafts)
    raise RemodelerError(
        f"subnet {quoted(plan.raw.name)} cannot be exported: its provider's `load` gave a "
        f"{type(source).__name__}, and not what one of the built-in providers gives"
    )


def narrower(
    source: Source, exact: Path, plan: SubnetPlan, options: OnnxOptions, folder: Path
) -> Narrower:
    from remodeler.backends.onnx.precision.narrower import OnnxNarrower

    return OnnxNarrower(exact, folder, plan.final, options)


def sharing(family: Family, options: OnnxOptions) -> Sharing:
    return OneDataFile(family)
