"""Hover and inlay hints."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types as lsp

from remodeler.dims import name_of
from remodeler.lsp.analysis import Analysis
from remodeler.lsp.positions import Positions
from remodeler.lsp.schema_parts import description, parts_at
from remodeler.lsp.tensors import Tensor, Word, outcome, tensors_named, words_of
from remodeler.model.markdown import code, table
from remodeler.model.spelling import counted, printable

_MOST_ROWS = 40


def hover(analysis: Analysis, at: Positions, offset: int) -> lsp.Hover | None:
    here = [w for w in words_of(analysis.document.root) if w.text.start <= offset < w.text.end]
    # A short form is one word for several places, and the innermost says the most.
    for about in (_about_tensors, _about_symbol, _about_boundary, _about_key):
        for word in reversed(here):
            if text := about(analysis, word):
                content = lsp.MarkupContent(lsp.MarkupKind.Markdown, text)
                return lsp.Hover(content, at.range(word.text.start, word.text.end))
    return None


def _about_tensors(analysis: Analysis, word: Word) -> str | None:
    found = tensors_named(analysis, word)
    if not found:
        return None
    noun, variants = found[0].side.removesuffix("s"), list(found[0].plans)
    header = [
        noun,
        "in the model",
        *(code(each) if each else "at the boundary" for each in variants),
    ]
    rows = (
        map(code, [each.raw.name, each.raw, *map(outcome, each.plans.values())])
        for each in found[:_MOST_ROWS]
    )
    parts = [table(header, rows)]
    if "*" in word.text and found[0].raw.name != word.text:
        shown = f", of which these are the first {_MOST_ROWS}" if len(found) > _MOST_ROWS else ""
        parts.insert(0, f"{code(word.text)} matches {counted(len(found), noun)}{shown}.")
    if not variants:
        parts.append("The boundary is not known while the subnet has an error.")
    return "\n\n".join(parts)


def _about_symbol(analysis: Analysis, word: Word) -> str | None:
    name, lines = word.text.strip().upper(), []
    # A symbol is an item of a list, or a key that is none of the language's.
    is_key = word.is_key and description(parts_at(analysis.lock.schema, word.path)[:1]) is not None
    if len(word.path) < 3 or (is_key and not word.text.isupper()):
        return None
    for variant, resolved in analysis.boundaries(word.path).items():
        scope = resolved.scope
        if scope.alias(name) in scope.symbols:
            size = scope.size_of(name)
            told = code(size)
            if final := name_of(size):
                sizes = str(resolved.limits.ranges.get(final, "1 or more"))
                told = sizes if final == name else f"{told}, which is {sizes}"
            where = f" in {code(variant)}" if variant else ""
            lines.append(f"{code(name)}{where} is {told}.")
    return "\n\n".join(lines)


def _about_boundary(analysis: Analysis, word: Word) -> str | None:
    is_variant = len(word.path) == 3 and word.path[1] == "variants"
    if not (len(word.path) == 1 or is_variant) or word.path[0] in analysis.unsound:
        return None
    tables = []
    for resolved in analysis.boundaries(word.path).values():
        final = resolved.final
        sides = (("input", final.inputs), ("output", final.outputs))
        rows = ([side, code(t.name), code(t)] for side, own in sides for t in own[:_MOST_ROWS])
        tables.append(table([code(final.name), "name", "at the boundary"], rows))
    return "\n\n".join(tables)


def _about_key(analysis: Analysis, word: Word) -> str | None:
    parts = parts_at(analysis.lock.schema, word.path, analysis.format_at(word.path))
    return description(parts) if word.is_key else None


def inlay_hints(analysis: Analysis, at: Positions, shown: lsp.Range) -> Iterator[lsp.InlayHint]:
    """Each tensor's final shape, after the key of its block."""
    start, end = at.offset(shown.start), at.offset(shown.end)
    for word in words_of(analysis.document.root):
        is_block = word.is_key and word.path[-2:-1] in (("inputs",), ("outputs",))
        if not is_block or word.text.shared or not start <= word.text.start <= end:
            continue
        if label := _label(tensors_named(analysis, word)):
            after = word.text.end + at.text.startswith(":", word.text.end)
            yield lsp.InlayHint(
                at.position(after), label, lsp.InlayHintKind.Type, padding_left=True
            )


def _label(found: list[Tensor]) -> str | None:
    if not found or not found[0].plans:
        return None
    by_variant = {}
    for variant in found[0].plans:
        plans = [each.plans[variant] for each in found]
        outcomes = {str(plan.outer or outcome(plan)) for plan in plans}
        by_variant[variant] = outcomes.pop() if len(outcomes) == 1 else "several shapes"
    distinct = set(by_variant.values())
    told = distinct.pop() if len(distinct) == 1 else "; ".join(map(": ".join, by_variant.items()))
    if len(found) > 1:
        told += f" ({len(found)} {found[0].side})"
    return printable(f"→ {told}")
