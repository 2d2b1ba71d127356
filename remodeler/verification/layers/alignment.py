"""Follows the error through two records of one run, from the inputs to an output."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from math import inf

from remodeler.model.layers import Layer
from remodeler.providers.inner_values import INPUT, InnerValue
from remodeler.verification.layers.matching import Counterparts, Match, is_telling

_JUMP = 8  # times the error before it; rounding grows by less in one op
_TRANSPOSES = frozenset(["transpose", "permute", "t", "mt", "movedim", "swapaxes", "contiguous"])


def ancestors(values: Sequence[InnerValue], ends: Iterable[int]) -> set[int]:
    """With the ends themselves."""
    found = set(ends)
    for i in range(max(found, default=-1), -1, -1):
        if i in found:
            found.update(values[i].reads)
    return found


class Alignment:
    """`matches` has None for a value that the artifact lacks: it is fused away, or quite wrong."""

    def __init__(self, values: Sequence[InnerValue], theirs: Counterparts) -> None:
        self.values, self.theirs = values, theirs
        self.matches = theirs.matches(values)
        # A convolution is much like the batch norm that it is fused with, which is a better match.
        self.fused_into: dict[int, int] = {}
        best: dict[int, tuple[float, int]] = {}
        for i, match in reversed(list(enumerate(self.matches))):
            if match:
                error, later = best.get(match.position, (inf, i))
                if 2 * error < match.error and not match.is_named:
                    self.matches[i], self.fused_into[i] = None, later
                elif match.error <= error:
                    best[match.position] = match.error, i
        self._is_telling = [is_telling(value.array) for value in values]

    def matched_inputs(self, i: int) -> dict[int, Match]:
        """The nearest values before it that the artifact has too."""
        found, seen = {}, list(self.values[i].reads)
        for each in seen:
            if match := self._sure_match(each):
                found[each] = match
            else:
                seen += [read for read in self.values[each].reads if read not in seen]
        return found

    def _sure_match(self, i: int) -> Match | None:
        match = self.matches[i]
        return (
            match if match and (match.is_named or self._is_telling[i] or not match.error) else None
        )

    def layer(self, i: int) -> Layer:
        value, match = self.values[i], self._sure_match(i)
        before = max((each.error for each in self.matched_inputs(i).values()), default=0)
        return Layer(
            name=value.layer,
            op=value.op,
            where=value.where,
            before=before if before < inf else None,
            after=match.error if match and match.error < inf else None,
            counterpart=self.theirs.values[match.position].layer if match else None,
        )

    def layers(self) -> tuple[Layer, ...]:
        return tuple(self.layer(i) for i, value in enumerate(self.values) if value.op != INPUT)

    def jumps(self, end: int, rounding: float, least: float) -> dict[int, float]:
        """The values at which the error leaps past `least`, in order, each with what lasts of it.

        `rounding` is the error that one op may add.
        """
        lasting = self._lasting(end)
        unclear = {i for i in lasting if i != end and self._is_unclear(i)}
        found = self._jumps(lasting, unclear, rounding, least)
        if end in found:  # nothing that is clear differs, as among whole numbers
            found = self._jumps(lasting, (), rounding, least)
        return found

    def _jumps(
        self, lasting: dict[int, float], unclear: Collection[int], rounding: float, least: float
    ) -> dict[int, float]:
        levels, found = dict[int, float](), {}
        for i, error in sorted(lasting.items()):
            before = max((levels[read] for read in self.values[i].reads), default=0)
            levels[i] = min(before, error) if i in unclear else error
            if levels[i] > max(_JUMP * before, _JUMP * rounding, least):
                found[i] = error
        return found

    def _lasting(self, end: int) -> dict[int, float]:
        """For each value that leads to the end, the error that survives on some way there."""
        readers: dict[int, list[int]] = {i: [] for i in ancestors(self.values, [end])}
        lasting: dict[int, float] = {}
        for i in sorted(readers, reverse=True):
            match, size = self.matches[i], self.values[i].array.size
            errors = [max((lasting[reader] for reader in readers[i]), default=1)]
            if match:
                errors.append(match.error)
            else:  # one reader that is right clears it, unless that reads only a part
                whole = (r for r in readers[i] if self.values[r].array.size >= size)
                errors += [lasting[reader] for reader in whole if self._is_telling[reader]]
            lasting[i] = min(errors)
            for read in self.values[i].reads:
                readers[read].append(i)
        return lasting

    def _is_unclear(self, i: int) -> bool:
        """Exporters write masks, constants and transposes in their own ways, with no fault."""
        value, match = self.values[i], self.matches[i]
        if match:
            return not (match.is_named or self._is_telling[i])
        if value.op.lower() in _TRANSPOSES:
            return all(other.array.shape != value.array.shape for other in self.theirs.values)
        origins = (self.values[each] for each in ancestors(self.values, [i]))
        return not self._is_telling[i] or all(origin.op != INPUT for origin in origins)
