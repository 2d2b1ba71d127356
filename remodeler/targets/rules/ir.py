"""Our own IR, in a `.rir` file."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.model.diagnostic import Diagnostic
from remodeler.model.dtypes import CASTABLE
from remodeler.targets.options import IrOptions
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary


def rules(boundary: Boundary, options: IrOptions) -> Iterator[Diagnostic]:
    yield from common.no_suppression(boundary, runtime="the IR")
    yield from common.unsupported_dtype(boundary, runtime="the IR", dtypes=CASTABLE)
