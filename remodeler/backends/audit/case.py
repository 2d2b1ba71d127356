"""A case is one call of one op, cut out of its model."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from remodeler.appliers.examples import Array
from remodeler.backends.audit import kinds

_FEW_CHANNELS = 2


@dataclass(frozen=True, eq=False)
class Case:
    """
    Attributes:
        op: Its name, as the model's author knows it.
        form: The op with the types and options that may choose its lowering. A model's calls of
            one form are audited once.
        where: Its line of the model, or its node.
        operands: The real values of those that get hard ones. Weights stay within `oracle`.
        numbers: The call's own, at which its result may jump.
        oracle: Gives the right results for other operands, or raises.
        swept: The axes of the first operand whose every size is tried.
        least: Where that begins, since the model never gives it less.
    """

    op: str
    form: str
    where: str | None
    operands: Sequence[Array]
    numbers: Sequence[float]
    oracle: Callable[[Sequence[Array]], list[Array]]
    swept: tuple[int, ...] = ()
    least: int = 1


def one_of_each_form(cases: Sequence[Case]) -> list[Case]:
    return list({(case.form, case.least): case for case in reversed(cases)}.values())[::-1]


def with_sweep(case: Case, varying: Collection[int], least: int = 1) -> Case:
    """Its numbers then belong to its form, since they are part of the arithmetic on sizes."""
    rank = case.operands[0].ndim
    spatial = int(found[1]) if (found := re.search(r"(\d)d", case.op)) else rank - 2
    swept = tuple(axis for axis in range(rank - spatial, rank) if axis in varying)
    if not swept or case.op not in kinds.TURN_ON_SIZES:
        return case
    first, *others = case.operands
    if rank - spatial == 2 and case.op != "Resize":  # whose `sizes` count the channels
        first = first[:, :_FEW_CHANNELS]
    form = f"{case.form} {list(case.numbers)} at any size"
    return replace(case, form=form, operands=[first, *others], swept=swept, least=least)
