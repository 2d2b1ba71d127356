"""The `--input` flag of OpenVINO's converter, `ovc`."""

from __future__ import annotations

import re
import shlex

from remodeler.backends.profiles.profile import Profile, unenforced
from remodeler.contracts.contract import Contract
from remodeler.contracts.extents import Span, span
from remodeler.model.signature import SubnetSignature
from remodeler.model.spelling import listing

# ovc has no way to quote its own punctuation.
_UNSPELLABLE = re.compile(r"[][()<,{}]|->|^[\s-]|\s$")


def input_flag(signature: SubnetSignature) -> Profile:
    """The text is for a POSIX shell. It lists every input, the static ones too."""
    contract = Contract(signature)
    notes = unenforced(contract, "OpenVINO")
    names = [tensor.name for tensor in signature.inputs]
    if not names:
        return Profile("", ["there is no input, so ovc needs no `--input`"])
    if awkward := [name for name in names if _UNSPELLABLE.search(name)]:
        names = [""] * len(names)
        notes.append(f"ovc cannot spell {listing(awkward)}, so the inputs are given by position")
    entries = (
        f"{name}[{','.join(_dimension(span(contract, dim)) for dim in tensor.shape)}]"
        for name, tensor in zip(names, signature.inputs, strict=True)
    )
    return Profile(f"--input {shlex.quote(','.join(entries))}", notes)


def _dimension(sizes: Span) -> str:
    return "?" if sizes.greatest is None and sizes.least <= 1 else str(sizes)
