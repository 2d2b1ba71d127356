"""Finds the `data` of each plan, and refuses what would only fail after the long part."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from remodeler.checking.plans import Config
from remodeler.model.errors import CannotCompare
from remodeler.model.plan import SubnetPlan
from remodeler.model.spelling import counted, quoted

if TYPE_CHECKING:
    from remodeler.verification.measured.data import DataFiles

NEED_DATA = ("int8", "int4")


def data_files(
    plans: Mapping[str, SubnetPlan],
    config: Config,
    given: str | os.PathLike[str] | None,
    precision: str | None = None,
    only: str | None = None,
) -> dict[str, DataFiles]:
    """`given` is `--data`, which replaces the registry's, and is relative to the current folder."""
    is_beside = given is None and isinstance(config, str | os.PathLike)
    folder = Path(config).parent if is_beside else Path()  # type: ignore[arg-type]
    patterns = {
        name: plan.data if given is None else os.fspath(given) for name, plan in plans.items()
    }
    found = {}
    for name, pattern in patterns.items():
        if only not in (None, name):
            continue
        if pattern is None:
            if precision in NEED_DATA:
                raise need_for_data(plans[name], precision)
            continue
        from remodeler.verification.measured.data import FEWEST, DataFiles

        others = [plans[n].final for n, own in patterns.items() if own == pattern and n != name]
        found[name] = DataFiles.matching(pattern, folder, others)
        count = len(found[name].fitting(plans[name].final))
        if precision in NEED_DATA and count < FEWEST:
            raise too_few(count, precision)
    return found


def need_for_data(plan: SubnetPlan, precision: str) -> CannotCompare:
    names = [tensor.name for tensor in plan.final.inputs if tensor.name not in plan.final.states]
    arrays = ", ".join(f"{n}=..." if n.isidentifier() else f"**{{{n!r}: ...}}" for n in names)
    return CannotCompare(
        f"{precision} is judged on real inputs, and {quoted(plan.final.name)} has no `data`"
        f'\n  help: save 32 or more real calls, each as `np.savez("samples/001.npz", {arrays})`; '
        "then pass `--data 'samples/*.npz'`, or write `data: samples/*.npz` under the subnet"
    )


def too_few(count: int, precision: str) -> CannotCompare:
    from remodeler.verification.measured.data import FEWEST

    return CannotCompare(
        f"`data` has {counted(count, 'different sample')}, too few for {precision}: half tune it, "
        f"and the other half judge it. It needs {FEWEST}, and 32 or more are better"
    )
