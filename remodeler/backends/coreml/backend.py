"""Exports to Core ML. It loads coremltools only once the registry has passed its rules."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.backends.backend import Route
from remodeler.backends.sharing import Family, Sharing
from remodeler.model.plan import SubnetPlan
from remodeler.patches import silenced
from remodeler.providers.pytorch.source import TorchSource
from remodeler.targets.options import CoremlOptions


def routes(source: TorchSource, plan: SubnetPlan, options: CoremlOptions) -> Iterator[Route]:
    with silenced():  # away from macOS, it warns of each native library that it lacks
        from remodeler.backends.coreml.conversion import Conversion

    conversion = Conversion(source, plan, options.platform, options.precision)
    yield Route("TorchScript", conversion.by_torchscript)
    yield Route("torch.export", conversion.by_torch_export)


def sharing(family: Family, options: CoremlOptions) -> Sharing:
    with silenced():
        from remodeler.backends.coreml.functions import OnePackage

    return OnePackage(family, options.platform)
