"""Makes identifiers that both tract and Khronos's parser accept."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from remodeler.model.signature import SubnetSignature, TensorSignature

_KEYWORDS = frozenset({
    "version", "extension", "graph", "fragment", "tensor", "integer", "scalar", "logical", "string",
    "for", "in", "if", "else", "yield", "shape_of", "length_of", "range_of",
})  # fmt: skip
# tract reads these as literals even at the start of a longer word, such as `info`.
_LITERALS = ("true", "false", "inf")
_LONGEST = 80  # of a name that we choose; with `.dat`, it must fit a plain tar header


def identifier(name: str) -> str:
    """The name itself, if it is one."""
    word = re.sub("[^A-Za-z0-9_]+", "_", name)
    is_misread = not word or word[0].isdigit() or word in _KEYWORDS or word.startswith(_LITERALS)
    return f"_{word}" if is_misread else word


class Namer:
    """Gives no identifier twice, whatever its case, since some of them become file names."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {name.lower() for name in taken}
        self._counts: Counter[str] = Counter()

    def fresh(self, wish: str) -> str:
        stem = name = identifier(wish[-_LONGEST:].lstrip("/"))
        while name.lower() in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name.lower())
        return name


def with_artifact_names(contract: SubnetSignature) -> SubnetSignature:
    """The contract, with another name for each tensor whose own cannot stand in the graph."""
    tensors = (*contract.inputs, *contract.outputs)
    # Inputs, outputs and symbols share one scope.
    used = set(contract.input_symbols)
    namer = Namer([*used, *(t.name for t in tensors if identifier(t.name) == t.name)])

    def named(tensor: TensorSignature) -> TensorSignature:
        stands = identifier(tensor.name) == tensor.name and tensor.name not in used
        used.add(tensor.name)
        spelling = None if stands else namer.fresh(tensor.name)
        return tensor.model_copy(update={"artifact_name": spelling})

    inputs, outputs = tuple(map(named, contract.inputs)), tuple(map(named, contract.outputs))
    return contract.model_copy(update={"inputs": inputs, "outputs": outputs})
