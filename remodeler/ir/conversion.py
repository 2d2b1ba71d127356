"""Converts an ONNX file to an optimised model of the IR."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from remodeler.ir.graph import Model
from remodeler.ir.lowering.model import lower
from remodeler.ir.lowering.registry import ExtraRules
from remodeler.ir.passes.pipeline import PassReport, optimise
from remodeler.model.signature import SubnetSignature
from remodeler.onnxgraph.file.file import open_model


class Conversion(NamedTuple):
    model: Model
    reports: list[PassReport]


def convert(
    path: Path,
    contract: SubnetSignature | None = None,
    *,
    skip: Collection[str] = (),
    rules: ExtraRules | None = None,
) -> Conversion:
    """Lower the file, and run every pass of `passes.PASSES` but those in `skip`.

    `contract` is the file's FINAL signature; without one, it is read from the graph. The model's
    weights are mapped from the file, which must stay as it is while they are in use.
    """
    with open_model(path) as file:
        model = lower(file, contract, rules)
    return Conversion(model, optimise(model, skip))
