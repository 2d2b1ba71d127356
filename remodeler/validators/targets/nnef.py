"""NNEF, as tract reads it: a dim is a size or a symbol, and a symbol takes any size."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from remodeler.model.diagnostic import Diagnostic, warning
from remodeler.model.dtypes import CASTABLE
from remodeler.model.spelling import quoted
from remodeler.validators.subject import Subject
from remodeler.validators.targets import common
from remodeler.validators.targets.boundary import boundary_of
from remodeler.validators.validate import Rule

_DTYPES = tuple(dtype for dtype in CASTABLE if dtype != "bfloat16")


def rules() -> Iterator[Rule]:
    yield partial(common.unsupported_dtype, runtime="tract", dtypes=_DTYPES)
    yield unenforced_enumeration


def unenforced_enumeration(subject: Subject) -> Iterator[Diagnostic]:
    boundary = boundary_of(subject)
    for name, sizes in boundary.contract.ranges.items():
        if len(set(sizes.values or ())) > 1 and boundary.is_sure([name]):
            message = (
                f"{quoted(name)} of {quoted(subject.scope.name)} is {sizes}, "
                "but NNEF cannot list sizes, and tract will take any other too"
            )
            help = "have the caller keep to `contract.json`, or pin it with `eval_symbols`"
            path = boundary.symbol_path(name)
            yield warning("unenforced-sizes", path, message, help, on_key=True)
