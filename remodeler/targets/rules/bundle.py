"""transformers.js calls a model as transformers does, and builds the first cache by itself."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.dims import name_of
from remodeler.model.diagnostic import Diagnostic, KeyPath, error
from remodeler.model.spelling import quoted
from remodeler.targets.rules.boundary import Boundary

_HARMLESS = ("original_shape", "eval_symbols", "accept")


def rules(boundary: Boundary) -> Iterator[Diagnostic]:
    """One finding for each place, since a pattern stands for every layer."""
    found: dict[KeyPath, Diagnostic] = {}
    for check in (_variants, _changed_tensors, _missing_tensors, _fixed_lengths):
        for path, message in check(boundary):
            help = "take that out, or export without the bundle"
            finding = error("unfit-for-bundle", path, f"transformers.js {message}", help)
            found.setdefault(boundary.scope.written(path), finding)
    return iter(found.values())


def _variants(boundary: Boundary) -> Iterator[tuple[KeyPath, str]]:
    scope = boundary.scope
    if scope.full_name != scope.name:
        yield scope.path("variants"), f"loads one file for {quoted(scope.name)}, and no variants"
    if scope.name == "decoder" and scope.rules.source and scope.rules.source.or_none():
        yield scope.path("source"), "gets a decoder of its own, which `source` cannot edit"


def _changed_tensors(boundary: Boundary) -> Iterator[tuple[KeyPath, str]]:
    scope, resolved = boundary.scope, boundary.subject.resolved
    for port in boundary.ports("rename"):
        is_input = port.side == "inputs"
        plan = (resolved.inputs if is_input else resolved.outputs)[port.raw_name]
        block = (scope.input_rules if is_input else scope.output_rules)(port.raw_name)
        if port.name != port.raw_name and block.rename:
            yield boundary.path(port, "rename"), f"finds {boundary.label(port)} by its own name"
        elif plan.steps:
            keys = [key for key, value in block if value and key not in _HARMLESS]
            path = boundary.path(port, keys[0]) if keys else scope.path("collapse_dims")
            if keys or is_input:  # else an input's collapse is the cause
                yield path, f"needs {boundary.label(port)} as the model has it"


def _missing_tensors(boundary: Boundary) -> Iterator[tuple[KeyPath, str]]:
    scope = boundary.scope
    is_one_row = scope.size_of("BATCH") == 1
    for name in scope.leaving:
        path = scope.path("inputs", name, "constant")
        if name.startswith(("past_", "cross_", "input_")):
            yield path, f"gives {quoted(name)}, which would be ignored"
        elif name.endswith("attention_mask") and "input_ids" in scope.inputs and not is_one_row:
            yield path, f"pads a batch, and so needs {quoted(name)} unless `BATCH` is pinned to 1"
    needed = ("logits", "present_", *(["last_hidden_state"] if scope.name == "encoder" else []))
    for name in scope.outputs:
        if name.startswith(needed) and name not in scope.kept:
            yield scope.path("outputs_keep"), f"needs the output {quoted(name)}"


def _fixed_lengths(boundary: Boundary) -> Iterator[tuple[KeyPath, str]]:
    scope = boundary.scope
    if not (scope.signature and scope.signature.cache and boundary.is_sure(())):
        return
    for raw, least in ((scope.signature.cache.length, 0), ("SEQ", 1)):
        if raw not in scope.raw_symbols:
            continue
        message = f"generates with {quoted(raw)} at every size from {least}"
        if (name := name_of(scope.size_of(raw))) is None:
            yield scope.fixings[scope.canonical(raw)][0].path, message
        elif not all(boundary.contract.ranges[name].allows(least + more) for more in range(4)):
            yield boundary.symbol_path(name), message
