"""Random signatures, and sizes that a signature admits."""

from __future__ import annotations

from typing import Any

from hypothesis import strategies as st

from remodeler.contracts.contract import Contract
from remodeler.dims import Dim, maximum, minimum, symbol
from remodeler.model.dtypes import CASTABLE
from remodeler.model.signature import SubnetSignature, TensorSignature, symbols_in
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import SourceEdits
from remodeler.testing.choices import Dice

_DTYPES = ("float32",) * 6 + CASTABLE
_RANGES = (
    SymbolRange(min=2, max=40, default=5),
    SymbolRange(min=0),
    SymbolRange(multiple_of=2),
    SymbolRange(values=(4, 2)),
)
_SYMBOLS = ("BATCH", "X__BATCH", "Y__BATCH", "TIME", "SEQ", "H", "NO", "NULL")
# Some that YAML would retype, or that look like markup, a path or a short form.
_AWKWARD = (
    "12",
    "010",
    "on",
    "null",
    "1e3",
    "past.0.key",
    "x_0",
    "a b",
    "[b]",
    "é",
    "%s",
    "a\n#b",
    "<<",
)

names = st.sampled_from(("x", "y", "audio", "length", "mask", "states_1", *_AWKWARD))


@st.composite
def _dims(draw: st.DrawFn, symbols: list[str]) -> Dim | None:
    if not symbols or draw(st.integers(0, 4)) == 0:
        return draw(st.sampled_from([1, 2, 5, None]))
    a, b = (symbol(draw(st.sampled_from(symbols))) for _ in range(2))
    forms = [a, a, a, a + b, a * b, (a + 7) // 8, 2 * a + 1, a % 4, maximum(a, b), minimum(a, 3)]
    return draw(st.sampled_from(forms))


@st.composite
def _subnets(draw: st.DrawFn, name: str) -> SubnetSignature:
    def tensors(dims: st.SearchStrategy[Dim | None]) -> tuple[TensorSignature, ...]:
        return tuple(
            TensorSignature(
                name=each,
                dtype=draw(st.sampled_from(_DTYPES)),
                shape=tuple(draw(st.lists(dims, max_size=4))),
            )
            for each in draw(st.lists(names, min_size=1, max_size=4, unique=True))
        )

    pool = draw(st.lists(st.sampled_from(_SYMBOLS), min_size=1, max_size=4, unique=True))
    choices: list[Dim | None] = [*map(symbol, pool * 2), 1, 3, 3]
    inputs = tensors(st.sampled_from(choices))
    symbols, dice = symbols_in(tensor.shape for tensor in inputs), Dice(draw)
    if symbols and dice.chance(4):  # as a mask is as long as a cache and the new tokens
        total = symbol(dice.one(symbols)) + (symbol(dice.one(symbols)) if dice.chance(2) else 1)
        inputs += (TensorSignature(name="total", dtype=dice.one(_DTYPES), shape=(total,)),)
    limits: dict[str, Any] = {"symbols": {}, "extensions": []}
    if dice.chance(3):
        for each in dice.some(symbols):
            if dice.chance(3):
                limits["extensions"].append(f"tract_assert {each}<=50")
            elif dice.chance(3):
                rows = limits.setdefault("enumerated_sizes", [{}, {}])
                rows[0][each], rows[1][each] = 2, 3
            else:
                limits["symbols"][each] = dice.one(_RANGES)
    outputs = tensors(_dims(symbols))
    if dice.chance(3):  # the next value of a state
        outputs += (dice.one(inputs).model_copy(update={"name": "next"}),)
    if dice.chance(4):  # a detector: 4 coordinates, an objectness and 3 classes for each candidate
        batch: Any = dice.one([(), (1,), *((symbol(each),) for each in symbols if each == "BATCH")])
        inputs += (TensorSignature(name="picture", dtype="float32", shape=(*batch, 3, 4, 6)),)
        outputs += (TensorSignature(name="found", dtype="float32", shape=(*batch, 8, 5)),)
    source = draw(_sources(inputs, outputs)) if draw(st.integers(0, 3)) == 0 else None
    return SubnetSignature(name=name, source=source, inputs=inputs, outputs=outputs, **limits)


@st.composite
def _sources(
    draw: st.DrawFn, inputs: tuple[TensorSignature, ...], outputs: tuple[TensorSignature, ...]
) -> SourceEdits | None:
    """Edits that could have led to these tensors."""
    axes = {t.name: t.shape.index(symbol("BATCH")) for t in inputs if symbol("BATCH") in t.shape}
    shapes = {t.name: t.shape for t in inputs[:1]}
    keys = {
        "dynamic_batch": st.just(True if list(axes.values()) == [0] * len(inputs) else axes),
        "add_outputs": st.just([t.name for t in outputs[1:]]),
        "start_at": st.just([inputs[0].name]),
        "state": st.just([t.name for t in inputs[1:2]]),
        "shapes": st.just(shapes),
        "position_ids": st.booleans(),
    }
    return SourceEdits.model_validate(draw(st.fixed_dictionaries({}, optional=keys))).or_none()


def signatures(max_subnets: int = 3) -> st.SearchStrategy[list[SubnetSignature]]:
    """The RAW signatures of a random model, awkward names included."""
    subnet_names = st.sampled_from(("encoder", "model", "x", "no", "7", "my net"))
    return st.lists(subnet_names, min_size=1, max_size=max_subnets, unique=True).flatmap(
        lambda chosen: st.tuples(*map(_subnets, chosen)).map(list)
    )


@st.composite
def sizes(draw: st.DrawFn, signature: SubnetSignature) -> dict[str, int]:
    """A small size for each symbol, within the signature's ranges, enumerations and assertions."""
    contract = Contract(signature)
    each = {
        name: st.integers(allowed.least, allowed.least + 6 * allowed.step).map(allowed.nearest)
        for name, allowed in contract.ranges.items()
    }
    rows = st.sampled_from(contract.rows or ({},))
    combined = st.tuples(st.fixed_dictionaries(each), rows).map(lambda pair: pair[0] | pair[1])
    return draw(combined.filter(lambda found: contract.objection(found) is None))
