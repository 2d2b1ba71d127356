"""`ARTIFACT.states.npz` holds what callers pass for each lifted buffer in their first call."""

from __future__ import annotations

from pathlib import Path
from zipfile import ZipFile

import numpy as np

from remodeler.appliers.arrays import first_states
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature


def store_first_states(
    path: Path, source: object, plan: SubnetPlan, contract: SubnetSignature
) -> None:
    """By the names and in the types of `contract`, which the format may have changed."""
    if not (states := first_states(plan, source)):
        return
    with ZipFile(path, "w") as archive:  # `np.savez` takes some names for its own arguments
        for planned, real in zip(plan.final.inputs, contract.inputs, strict=True):
            if (array := states.get(planned.name)) is not None:
                array = array.reshape(array.shape or (1,) * len(real.shape)).astype(real.dtype)
                with archive.open(f"{real.name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
