"""Exports to ExecuTorch. It loads the converter only once the registry has passed its rules."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.mobile.native import native_log
from remodeler.backends.mobile.one_file import OneFile
from remodeler.backends.sharing import Family, Sharing
from remodeler.extras import importing
from remodeler.model.plan import SubnetPlan
from remodeler.patches import silenced
from remodeler.providers.pytorch.source import TorchSource
from remodeler.targets.options import PhoneOptions
from remodeler.verification.measured.tuning import Narrower


def routes(source: TorchSource, plan: SubnetPlan, options: PhoneOptions) -> Iterator[Route]:
    with importing("executorch"), silenced(), native_log():
        from remodeler.backends.executorch.conversion import convert

    yield Route("XNNPACK", partial(convert, source, plan))


def narrower(
    source: TorchSource, exact: Path, plan: SubnetPlan, options: PhoneOptions, folder: Path
) -> Narrower:
    with importing("executorch"), silenced(), native_log():
        from remodeler.backends.executorch.narrower import ExecutorchNarrower

    return ExecutorchNarrower(source, exact, folder, plan, options)


def sharing(family: Family, options: PhoneOptions) -> Sharing:
    with importing("executorch"), silenced(), native_log():
        from remodeler.backends.executorch.packing import pack

    return OneFile(family, ".pte", pack)
