"""Prints the limits that a search found, as registry lines to paste."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from remodeler.dims import name_of, symbols_of
from remodeler.dims.conditions import Condition
from remodeler.model.frozen import EMPTY
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature
from remodeler.schema.writer import flow_text, key_line
from remodeler.search.ranges import served_sizes
from remodeler.search.runs import Runs


def pin_text(plan: SubnetPlan, sizes: Mapping[str, int]) -> str:
    """By the model's own symbols, since a registry does not know of those that an export joined."""
    pins = {
        raw: sizes[name]
        for raw, dim in plan.sizes.items()
        if (name := name_of(dim)) and name in sizes
    }
    known = set(map(name_of, plan.sizes.values()))
    pins |= {name: size for name, size in sizes.items() if name not in known}  # a frame's
    return f"`eval_symbols: {flow_text(pins)}`"


def range_text(runs: Runs, name: str, needed: Condition) -> str | None:
    """The keys that keep a symbol to several sizes which meet the need, if there are such."""
    before, rows = runs.contract.ranges[name], runs.contract.rows
    served = served_sizes(needed, name, runs.ranges[name], runs.base[name])
    if not served or served.least == served.greatest or served.remainder(name):
        return None
    ends = served.range.model_dump(exclude_none=True).items()
    edit = {key: size for key, size in ends if size != (getattr(before, key) or 1)}
    if before.values:
        edit = {"values": [size for size in before.values if served.range.allows(size)]}
    if before.default is not None and not served.range.allows(before.default):
        edit["default"] = edit.get("values", [served.range.nearest(before.default)])[-1]
    return None if rows and name in rows[0] else f"`symbols: {flow_text({name: edit})}`"


def registry_lines(
    before: SubnetPlan,
    after: SubnetSignature,
    equal: Mapping[str, str] = EMPTY,
    remarks: Mapping[str, Sequence[str]] = EMPTY,
) -> Iterator[str]:
    """What differs from `before`. `equal` gives, by each symbol that goes, the one that stays.

    A symbol with `remarks` is shown in full. The last stands on its line, and the others above.
    """

    def raw_symbols(*names: str) -> list[str]:
        return [raw for raw, dim in before.sizes.items() if name_of(dim) in names]

    def entry(name: str, key: str, value: object, indent: str) -> Iterator[str]:
        *above, beside = remarks.get(name) or [""]
        yield from (f"{indent}# {remark}" for remark in above)
        yield f"{key_line(key, indent)} {flow_text(value)}" + (f"  # {beside}" if beside else "")

    yield key_line(before.raw.name, "")
    if equal:
        yield "  renamed_symbols:  # these must be equal"
    for kept in dict.fromkeys(equal.values()):
        joined = raw_symbols(kept, *(name for name in equal if equal[name] == kept))
        yield f"{key_line(kept, '    ')} {flow_text([raw for raw in joined if raw != kept])}"
    shown = {
        name: sizes
        for name, sizes in after.symbols.items()
        if name not in equal and (name in remarks or sizes != before.final.symbols.get(name))
    }
    pins: dict[str, list[str]] = {}
    for name in [name for name, sizes in shown.items() if sizes.least == sizes.greatest]:
        raw = raw_symbols(name)[0]
        owner = next(t for t in before.raw.inputs if any(raw in symbols_of(d) for d in t.shape))
        pins.setdefault(owner.name, []).extend(entry(name, raw, shown.pop(name).least, " " * 8))
    if pins:
        yield "  inputs:"
    for owner_name, lines in pins.items():
        yield from (key_line(owner_name, "    "), "      eval_symbols:", *lines)
    if shown:
        yield "  symbols:"
    for name, sizes in shown.items():
        is_usual = sizes.min == 1 and name not in remarks
        typed = sizes.model_dump(
            mode="json", exclude_none=True, exclude={"min"} if is_usual else None
        )
        yield from entry(name, name, typed, "    ")
    if after.enumerated_sizes != before.final.enumerated_sizes:
        yield f"  enumerated_sizes: {flow_text([dict(row) for row in after.enumerated_sizes])}"
    if after.extensions != before.final.extensions:
        yield "  extensions:"  # a registry's own list replaces the model's
        yield from (f"    - {flow_text(text)}" for text in after.extensions)
