"""Rules about symbols: that they exist, their aliases, and that each is one size."""

from __future__ import annotations

from collections.abc import Iterator

from remodeler.dims import bounds, name_of, symbols_of
from remodeler.dims.assertion import asserted_symbols
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, unknown_word, warning
from remodeler.model.spelling import Vocabulary, listing, quoted
from remodeler.model.transforms import symbols_in_selection
from remodeler.resolve.scope import Fixing
from remodeler.validators.extensions import malformed
from remodeler.validators.subject import Subject


def unknown_symbol_on_input(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    for fixing in scope.written_fixings():
        if scope.resolves(fixing) or subject.is_excused(fixing.symbol):
            continue
        if fixing.input is None and subject.knows(fixing.symbol):
            message = f"{quoted(fixing.symbol)} is only a part of dims, and no axis by itself"
            yield error("unknown-symbol", fixing.path, message, "pin it with `eval_symbols`")
        elif fixing.input is not None and fixing.input in scope.shapes:
            yield subject.unknown_on_input(fixing.input, fixing.symbol, fixing.path, on_key=True)


def unknown_symbol_in_subnet(subject: Subject) -> Iterator[Diagnostic]:
    if _all_symbols_known(subject):
        for name, path, on_key in _subnet_wide_uses(subject):
            if not subject.knows(name) and not subject.is_excused(name):
                yield _unknown(subject, name, path, subject.symbol_words, on_key=on_key)


def unknown_alias_source(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    known, aliases = (
        Vocabulary(scope.raw_symbols, "symbols", in_full=True),
        scope.rules.renamed_symbols,
    )
    if not _all_symbols_known(subject):
        return
    for target, sources in aliases.items():
        if scope.signature is None and target in known:
            continue  # the shapes are written in the new name
        for i, source in enumerate(sources):
            if source not in known and source not in aliases:
                yield _unknown(subject, source, scope.path("renamed_symbols", target, i), known)


def _unknown(
    subject: Subject, name: str, path: KeyPath, known: Vocabulary, *, on_key: bool = False
) -> Diagnostic:
    message = f"no input of {quoted(subject.scope.name)} has a dynamic axis {quoted(name)}"
    found = unknown_word("unknown-symbol", path, message, name, known, on_key=on_key)
    return subject.unconfirmed(subject.with_batch_advice(found, name))


def _all_symbols_known(subject: Subject) -> bool:
    scope = subject.scope
    all_claimed = 0 < len(scope.shapes) == len(scope.block.written.inputs)
    return scope.signature is not None or (all_claimed and not subject.is_unread("inputs"))


def _subnet_wide_uses(subject: Subject) -> Iterator[tuple[str, KeyPath, bool]]:
    scope = subject.scope
    for fixing in scope.written_fixings():
        if fixing.input is None:
            yield fixing.symbol, fixing.path, True
    for output, block in scope.rules.outputs.items():
        for axis, selection in block.select.items():
            for name in sorted(symbols_in_selection(selection)):
                yield name, scope.path("outputs", output, "select", axis), False
    for name in scope.rules.symbols:
        yield name, scope.path("symbols", name), True
    for i, row in enumerate(scope.rules.enumerated_sizes):
        for name in row:
            yield name, scope.path("enumerated_sizes", i, name), True
    for i, text in enumerate(scope.rules.extensions or ()):
        if malformed(text) is None:
            for name in asserted_symbols(text):
                yield name, scope.path("extensions", i), False


def alias_clash(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    aliases = scope.rules.renamed_symbols
    first: dict[str, tuple[str, KeyPath]] = {}
    for target, sources in aliases.items():
        for i, source in enumerate(sources):
            path = scope.path("renamed_symbols", target, i)
            other, other_path = first.setdefault(source, (target, path))
            if source in aliases and source != target:
                message = f"{quoted(source)} is both a target and a source of {quoted(target)}"
                help = f"list all of them under {quoted(target)}"
                chained = scope.path("renamed_symbols", source)
                yield error("alias-clash", path, message, help, clashes_with=chained)
            elif other != target and source not in aliases:
                message = f"{quoted(source)} is renamed to {quoted(other)} and to {quoted(target)}"
                help = "a source has one target"
                yield error("alias-clash", path, message, help, clashes_with=other_path)


def size_clash(subject: Subject) -> Iterator[Diagnostic]:
    for name, (first, *others) in subject.scope.fixings.items():
        for other in others:
            if other.size != first.size:
                message = f"{quoted(name)} is {_told(first)}, and {_told(other)}"
                help = "a symbol is one size in its subnet"
                yield error("size-clash", other.path, message, help, clashes_with=first.path)


def _told(fixing: Fixing) -> str:
    verb = "collapsed" if fixing.is_collapse else "pinned"
    return f"{verb} to {fixing.size} on {quoted(fixing.input) if fixing.input else 'the subnet'}"


def partial_collapse(subject: Subject) -> Iterator[Diagnostic]:
    scope = subject.scope
    holders: dict[str, dict[str, None]] = {}
    if scope.collapsed:
        for input in scope.staying:
            gone = scope.collapsed_input_axes(input)
            for axis, name in enumerate(map(name_of, scope.shapes.get(input, ()))):
                if name in scope.collapsed and axis not in gone:
                    holders.setdefault(name, {})[input] = None
    for name, inputs in holders.items():
        if subject.is_in_doubt([name]):
            continue
        for fixing in scope.fixings[name]:
            if fixing.is_collapse:
                message = f"{quoted(fixing.symbol)} stays on {listing(inputs)}, with size 1"
                help = "a symbol is one size in its subnet; collapse it there too to drop the axis"
                yield warning("partial-collapse", fixing.path, message, help)


def impossible_size(subject: Subject) -> Iterator[Diagnostic]:
    """A pin can make a dim negative, or make it divide by zero."""
    scope = subject.scope
    blamed = set()
    for side, tensors in (("input", scope.inputs), ("output", scope.outputs)):
        if not scope.fixed:
            continue
        for tensor in tensors.values():
            for dim in tensor.shape:
                causes = sorted(
                    n for n in map(scope.canonical, symbols_of(dim)) if n in scope.fixed
                )
                if not causes or causes[0] in blamed:
                    continue
                size = subject.limits.simplified(dim)
                if size is None or bounds(size, subject.limits.intervals)[1] < 0:
                    blamed.add(causes[0])
                    outcome = "divides by zero" if size is None else f"comes to {size}"
                    message = f"the dim {quoted(dim)} of {side} {quoted(tensor.name)} {outcome}"
                    help = f"the model cannot run with {causes[0]} = {scope.fixed[causes[0]]}"
                    yield error("impossible-size", scope.fixings[causes[0]][0].path, message, help)
