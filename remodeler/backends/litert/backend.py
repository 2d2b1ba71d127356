"""Exports to LiteRT. It loads the converter only once the registry has passed its rules."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from remodeler.backends.backend import Route
from remodeler.backends.mobile.native import native_log
from remodeler.backends.mobile.one_file import OneFile
from remodeler.backends.respelling.table import Converter
from remodeler.backends.sharing import Family, Sharing
from remodeler.backends.trace_inputs import varying_axes
from remodeler.extras import importing
from remodeler.model.plan import SubnetPlan
from remodeler.patches import silenced
from remodeler.providers.pytorch.source import TorchSource
from remodeler.targets.options import PhoneOptions
from remodeler.verification.measured.tuning import Narrower


def routes(source: TorchSource, plan: SubnetPlan, options: PhoneOptions) -> Iterator[Route]:
    """The converter's other table of ops keeps sizes dynamic, which its usual one hardly does."""
    with importing("litert"), silenced(), native_log():
        from remodeler.backends.litert.conversion import convert

    if not any(varying_axes(plan)):
        yield Route("litert-torch", partial(convert, source, plan, Converter.LITERT_FIXED))
    yield Route("litert-torch's TFL ops", partial(convert, source, plan, Converter.LITERT_DYNAMIC))


def narrower(
    source: TorchSource, exact: Path, plan: SubnetPlan, options: PhoneOptions, folder: Path
) -> Narrower:
    with importing("litert"), silenced(), native_log():
        from remodeler.backends.litert.narrower import LitertNarrower

    return LitertNarrower(exact, folder, plan.final, options)


def sharing(family: Family, options: PhoneOptions) -> Sharing:
    with importing("litert"):
        from remodeler.backends.litert.packing import pack

    return OneFile(family, ".tflite", pack)
