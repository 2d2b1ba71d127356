"""Finds the first sizes at which a model runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice

from remodeler.contracts.allowed_sizes import default_sizes
from remodeler.dims import Dim, Sizes, symbol
from remodeler.dims.conditions import Comparison, Condition, all_of, rewritten
from remodeler.search.runs import Need, Runs

# Where nothing says at which sizes a model runs, these are the likeliest.
ROUND_SIZES = (64, 32, 128, 224, 256, 512, 96, 160, 320, 640, 1024, 16, 8, 4, 2)
_MOST_SUMS = 12


def start(
    runs: Runs, example: Sizes, *, likely: Condition = True, sums: Sequence[Comparison] = ()
) -> Need | None:
    """Sets `runs.base` to the default sizes, or others that run. Else it gives the first refusal.

    `likely` is what a trace or a graph asks of the sizes, and `sums` are from `possible_sums`.
    """
    first: Need | None = None
    for floor in (2, 1):  # a size of 1 is broadcast, and so hides what the model needs
        runs.base = default_sizes(runs.contract, example, floor=floor)
        roomy = all_of(Comparison(symbol(n) - min(floor, size)) for n, size in runs.base.items())
        for wish, condition in _wishes(runs, example, likely, sums, floor):
            if (sizes := runs.served_near(wish, all_of([condition, roomy]))) is None:
                continue
            if (cause := runs.attempt(sizes)) is None:
                runs.base = sizes
                return None
            first = first or Need(False, sizes, cause)
    runs.base = default_sizes(runs.contract, example)
    return first or Need(False, runs.base, "no sizes keep its assertions")


def _wishes(
    runs: Runs, example: Sizes, likely: Condition, sums: Sequence[Comparison], floor: int
) -> Iterator[tuple[Sizes, Condition]]:
    default = runs.base
    known = {name: own.nearest(max(example[name], floor)) for name, own in runs.ranges.items()}
    # Symbols that are equal in the example may have to be equal everywhere.
    moved = {example[name]: size for name, size in default.items() if size != known[name]}
    tied = {name: moved.get(example[name], size) for name, size in default.items()}
    long = [name for name in runs.dynamic if name not in runs.batches]
    if any(own.default is not None for own in runs.ranges.values()):  # the user's own choice
        yield default, True
    yield default, likely
    for wish in (default, tied, known):
        yield wish, True
    for total in sums:
        yield default, total
    for factor in (2, 3):  # which keeps a ratio that the model may need
        yield {name: size * factor for name, size in known.items()}, True
    for name in long[:4] if len(long) > 1 else ():  # one may be an index into another
        yield known | {name: known[name] // 8}, True
    for size in ROUND_SIZES if floor > 1 else (1,):
        yield known | dict.fromkeys(long, size), likely
        yield known | dict.fromkeys(long, size), True
    if floor == 1:  # all that a frozen batch takes
        yield default | dict.fromkeys(runs.batches, 1), True


def possible_sums(dims: Mapping[str, Dim], example: Sizes, batches: set[str]) -> list[Comparison]:
    """That one size is the sum of two others, as a mask is as long as a cache and a query.

    `dims` has the size of each of the model's own symbols. The example's sums come first.
    """
    long = [name for name in dims if name not in batches]
    triples = (
        (t, a, b) for t in reversed(long) for a, b in combinations(long, 2) if t not in (a, b)
    )
    ordered = sorted(
        islice(triples, 512), key=lambda n: example[n[0]] != example[n[1]] + example[n[2]]
    )
    sums = (rewritten(Comparison(dims[t] - dims[a] - dims[b], "=="), {}) for t, a, b in ordered)
    return [each for each in dict.fromkeys(sums) if isinstance(each, Comparison)][:_MOST_SUMS]
