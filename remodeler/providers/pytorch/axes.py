"""Finds the dynamic axes of a module's inputs, unless the user declares them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any

from remodeler.dims import Dim, Expr, symbol, symbols_of
from remodeler.model.errors import RemodelerError
from remodeler.model.fields import read_dim
from remodeler.model.naming import axis_symbol
from remodeler.model.signature import shape_text
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.providers.pytorch.trace.torch_export import Axis, Trace

Shapes = Sequence[Sequence[int]]

_MOST_SUBSETS = 64


def declared_axes(
    axes: Mapping[str, Mapping[int, str]], names: Sequence[str], shapes: Shapes
) -> dict[Axis, Dim]:
    if not isinstance(axes, Mapping) or not all(isinstance(key, str) for key in axes):
        example = f"{{{next(iter(names), 'x')!r}: {{0: 'BATCH'}}}}"
        raise RemodelerError(f"`axes` must be a dict by input name, such as {example}")
    found: dict[Axis, Dim] = {}
    # A parameter's name speaks for all its tensors, unless one has an entry of its own.
    for key in sorted(axes, key=lambda key: key in names):
        inputs = [i for i, name in enumerate(names) if name == key]
        inputs = inputs or [i for i, name in enumerate(names) if name.startswith(f"{key}_")]
        if not inputs:
            known = Vocabulary(names, "inputs")
            advice = known.advice(known.guess(str(key)))
            raise RemodelerError(f"`axes` names {quoted(key)}, which is no input: {advice}")
        if not isinstance(axes[key], Mapping):
            raise RemodelerError(f'`axes` of {quoted(key)} must be a dict, such as {{0: "BATCH"}}')
        for i in inputs:
            for axis, text in axes[key].items():
                if not isinstance(axis, int) or not -len(shapes[i]) <= axis < len(shapes[i]):
                    raise RemodelerError(
                        f"`axes` names axis {axis!r} of {quoted(names[i])}, "
                        f"whose example has shape {shape_text(shapes[i])}"
                    )
                found[i, axis % len(shapes[i])] = _dim(text, names[i])
    return found


def _dim(text: Any, input: str) -> Dim:
    if not isinstance(text, str | int | Expr):
        kind = type(text).__name__
        raise RemodelerError(
            f'`axes` of {quoted(input)} takes names, such as "BATCH", not a {kind}'
        )
    try:
        dim = read_dim(text)
    except ValueError as error:
        raise RemodelerError(f"`axes` of {quoted(input)}: {error}") from None
    if not symbols_of(dim):
        raise RemodelerError(f"`axes` of {quoted(input)}: {quoted(text)} is no symbol")
    return dim


def find_axes(
    shapes: Shapes,
    runs: Callable[[Mapping[Axis, int]], bool],
    trace: Callable[[Mapping[Axis, int]], Trace | None],
) -> list[list[Axis]]:
    """Groups of axes that change together. `runs` and `trace` take the sizes to change.

    A trace shows most of them at once. An axis that it froze is dynamic all the same where the
    module runs with another size there.
    """
    sizes = {(i, axis): size for i, shape in enumerate(shapes) for axis, size in enumerate(shape)}
    small = [axis for axis, size in sizes.items() if size < 2]
    grown = next((c for group in _subsets(small, shapes) if runs(c := dict.fromkeys(group, 2))), {})
    sizes |= grown
    traced = trace(grown)
    by_symbol: dict[Any, list[Axis]] = {}
    frozen: dict[int, list[Axis]] = {}
    for (i, axis), size in sizes.items():
        expression = traced.inputs[i][axis] if traced else size
        if getattr(expression, "free_symbols", None):
            by_symbol.setdefault(expression, []).append((i, axis))
        elif size >= 2:
            frozen.setdefault(size, []).append((i, axis))
    groups = list(by_symbol.values())
    for size, axes in frozen.items():
        for group in [*([axis] for axis in axes), *reversed(list(_subsets(axes, shapes)))]:
            is_free = not any(axis in taken for axis in group for taken in groups)
            if is_free and any(runs(grown | dict.fromkeys(group, s)) for s in (size + 1, 2 * size)):
                groups.append(group)
    # A trace also leaves open an axis that only one size fits, as where 4 channels are split in 4.
    return sorted(g for g in groups if _can_change(g, by_symbol.values(), sizes, grown, runs))


def _can_change(
    group: list[Axis],
    traced: Iterable[list[Axis]],
    sizes: Mapping[Axis, int],
    grown: Mapping[Axis, int],
    runs: Callable[[Mapping[Axis, int]], bool],
) -> bool:
    traced = list(traced)
    if group not in traced or group[0] in grown:
        return True
    size = sizes[group[0]]
    others = (2 * size, size + 1, size - 1, size // 2)
    if any(runs({**grown, **dict.fromkeys(group, other)}) for other in others):
        return True
    return runs({**grown, **{axis: 2 * sizes[axis] for each in traced for axis in each}})


def _subsets(axes: Sequence[Axis], shapes: Shapes) -> Iterator[list[Axis]]:
    """The largest first. The same axis of inputs of the same shape goes together."""
    alike: dict[tuple[tuple[int, ...], int], list[Axis]] = {}
    for i, axis in axes:
        alike.setdefault((tuple(shapes[i]), axis), []).append((i, axis))
    choices = (
        [axis for each in chosen for axis in each]
        for size in range(len(alike), 0, -1)
        for chosen in combinations(alike.values(), size)
    )
    yield from islice(choices, _MOST_SUBSETS)
    if 2 ** len(alike) > _MOST_SUBSETS:
        yield [(i, axis) for i, axis in axes if axis == 0]


def named_axes(
    groups: Sequence[Sequence[Axis]], names: Sequence[str], shapes: Shapes
) -> dict[Axis, Dim]:
    """Each group's symbol, after the first input that has it."""
    batch = next((shape[0] for shape in shapes if len(shape) > 1), None)
    found: dict[Axis, Dim] = {}
    taken: set[str] = set()
    for group in groups:
        i, axis = min(group)
        is_batch = any(a == 0 and shapes[j][0] == batch for j, a in group)
        name = axis_symbol(names[i], "BATCH" if is_batch else f"DIM{axis}", taken)
        taken.add(name)
        found |= dict.fromkeys(group, symbol(name))
    return found
