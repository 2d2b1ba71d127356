"""Computes the boundary that Core ML can give a contract, and reports the differences."""

from __future__ import annotations

import re
from collections.abc import Iterator

from remodeler.model.dtypes import INTEGER_RANGES
from remodeler.model.frozen import FrozenDict
from remodeler.model.signature import SubnetSignature, TensorSignature
from remodeler.model.spelling import quoted
from remodeler.targets.coreml_images import is_image
from remodeler.targets.coreml_platform import Platform

# The keywords of MIL's text form.
_RESERVED = re.compile(
    r"any|bool|dict|false|func|list|program|state|string|tensor|true|tuple"
    r"|bf16|fp(16|32|64)|u?int(8|16|32|64)"
)


def coreml_signature(final: SubnetSignature, where: Platform) -> SubnetSignature:
    taken = {tensor.name for tensor in (*final.inputs, *final.outputs)}

    def forced(tensor: TensorSignature) -> TensorSignature:
        name = identifier(tensor.name)
        while name != tensor.name and name in taken:
            name += "_"
        taken.add(name)
        dtype = tensor.dtype if is_image(tensor) else _dtype(tensor.dtype, where)
        return tensor.model_copy(
            update={"name": name, "dtype": dtype, "shape": tensor.shape or (1,)}
        )

    inputs, outputs = tuple(map(forced, final.inputs)), tuple(map(forced, final.outputs))
    pairs = zip((*final.inputs, *final.outputs), (*inputs, *outputs), strict=True)
    names = {old.name: new.name for old, new in pairs}
    update = {
        "inputs": inputs,
        "outputs": outputs,
        "states": FrozenDict((names[a], names[b]) for a, b in final.states.items()),
        "stored_states": tuple(names[name] for name in final.stored_states),
    }
    return final.model_copy(update=update)


def identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name, flags=re.ASCII)
    if not word[0].isalpha():
        return f"var_{word.lstrip('_')}"
    return f"{word}_" if _RESERVED.fullmatch(word) else word


def _dtype(dtype: str, where: Platform) -> str:
    if not where.is_program:
        return "float32"
    if (dtype == "float16" and where.ios >= 16) or (dtype == "int8" and where.ios >= 26):
        return dtype
    return "int32" if dtype in INTEGER_RANGES else "float32"


def forced_changes(asked: SubnetSignature, real: SubnetSignature) -> Iterator[str]:
    sides = (("input", asked.inputs, real.inputs), ("output", asked.outputs, real.outputs))
    for side, before, after in sides:
        for old, new in zip(before, after, strict=True):
            changes = []
            if old.name != new.name:
                changes.append(f"named {quoted(new.name)}")
            if old.dtype != new.dtype:
                changes.append(f"{new.dtype} in place of {old.dtype}")
            if old.shape != new.shape:
                changes.append("of shape [1] in place of a scalar")
            if changes:
                yield (
                    f"Core ML needs {side} {quoted(old.name)} to be {' and '.join(changes)}, "
                    "as the contract now says"
                )
