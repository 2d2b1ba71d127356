"""litert-torch converts nearly any op at fixed sizes, and only some at dynamic ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from remodeler.contracts.extents import static_shape
from remodeler.model.diagnostic import Diagnostic, error, warning
from remodeler.model.signature import symbols_in
from remodeler.model.spelling import listing, quoted
from remodeler.model.steps import Apply, Cast, Resize, Step
from remodeler.targets.options import Options
from remodeler.targets.rules import common
from remodeler.targets.rules.boundary import Boundary

_DTYPES = ("float16", "float32", "float64", "bool", "uint8", "int8", "int16", "int32", "int64")
_STATIC_FUNCTIONS = ("argmax", "log_softmax", "l2_normalize")


def rules(boundary: Boundary, options: Options) -> Iterator[Diagnostic]:
    yield from common.unsupported_dtype(boundary, runtime="litert-torch", dtypes=_DTYPES)
    yield from common.unknown_size(boundary, runtime="LiteRT")
    yield from dynamic_size(boundary)


def dynamic_size(boundary: Boundary) -> Iterator[Diagnostic]:
    """The lock shows the registry's own ops. Those of the model show only in the export."""
    contract, resolved = boundary.contract, boundary.subject.resolved
    varying = [n for n, r in contract.ranges.items() if r.least < r.greatest]
    varying = [name for name in varying if boundary.is_sure([name])]
    refused = set[str]()
    for port in boundary.ports("dtype"):
        own = (resolved.inputs if port.side == "inputs" else resolved.outputs)[port.raw_name]
        names = [n for n in symbols_in([static_shape(contract, port.shape or ())]) if n in varying]
        if names and (key := next(filter(None, map(_static_key, own.steps)), None)):
            message = (
                f"LiteRT cannot keep {listing(names)} dynamic through the {quoted(key)} of "
                f"{boundary.label(port)}"
            )
            refused.update(names)
            yield error("dynamic-size", boundary.path(port, key), message, _fixes(boundary, names))
    if names := [name for name in varying if name not in refused]:
        message = (
            f"LiteRT may not keep {listing(names)} of {quoted(boundary.scope.name)} dynamic: it "
            "cannot through pooling or recurrence, or along a convolution"
        )
        path = boundary.symbol_path(names[0])
        yield warning("doubtful-size", path, message, _fixes(boundary, names), on_key=True)


def _static_key(step: Step) -> str | None:
    """The key behind a step that needs fixed sizes."""
    if isinstance(step, Apply) and step.function in _STATIC_FUNCTIONS:
        return "postprocess"
    if isinstance(step, Resize):
        return "resize"
    return "dtype" if isinstance(step, Cast) and step.saturates else None


def _fixes(boundary: Boundary, names: Sequence[str]) -> str:
    ranges = boundary.contract.ranges
    if all(ranges[name].values for name in names):
        return "export with `--static`, for a signature at each listed size"
    pins = ", ".join(f"{name}: {ranges[name].default or 'N'}" for name in names)
    return (
        f"pin the sizes that the app uses, as in `eval_symbols: {{{pins}}}`; or list them in "
        "`values`, and export with `--static`"
    )
