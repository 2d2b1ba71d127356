"""Makes calls in a row, in which a runtime gets its own states back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from remodeler.appliers.examples import Array
from remodeler.contracts.contract import Contract
from remodeler.dims import Sizes, evaluate, name_of
from remodeler.model.errors import CannotCompare, ContractError, VerificationError, cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.verification.subjects import Runtime


class Call(NamedTuple):
    name: str
    read: Callable[[], Mapping[str, Array]]


class Stream(NamedTuple):
    """Without states, it is one call."""

    calls: Sequence[Call]
    lead_in: int = 0  # these first calls only bring the states about
    repeats: int = 0  # the last call is made again, where no later one is known

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.calls) - self.lead_in


class Turn(NamedTuple):
    name: str
    inputs: list[Array]
    outputs: Sequence[Array]
    place: int  # in its stream, from 1


def play(stream: Stream, contract: Contract, runtime: Runtime) -> Iterator[Turn]:
    signature, states = contract.signature, dict[str, Array]()
    given: Mapping[str, Array] = {}
    for place in range(len(stream.calls) + stream.repeats):
        if place < len(stream.calls):
            name, given = stream.calls[place].name, stream.calls[place].read()
        elif again := _repeated(given, states, contract):
            given = again
        else:
            return
        inputs = [states.get(tensor.name, given.get(tensor.name)) for tensor in signature.inputs]
        try:
            outputs = runtime(inputs)  # type: ignore[arg-type]
        except (VerificationError, CannotCompare):
            raise
        except Exception as error:  # each runtime has errors of its own
            raise VerificationError(f"it fails on {name}: {cause_of(error)}") from error
        states = states_in(outputs, signature)
        if place >= stream.lead_in:
            yield Turn(name, inputs, outputs, place + 1)  # type: ignore[arg-type]


def states_in(outputs: Sequence[Array], signature: SubnetSignature) -> dict[str, Array]:
    """By the names of the inputs that take them."""
    named = dict(zip((tensor.name for tensor in signature.outputs), outputs, strict=True))
    return {taker: np.array(named[giver]) for taker, giver in signature.states.items()}


def sizes_in(arrays: Mapping[str, Array], signature: SubnetSignature) -> Sizes:
    """Of the symbols that are an axis of one of these inputs."""
    return {
        name: size
        for tensor in signature.inputs
        if tensor.name in arrays
        for dim, size in zip(tensor.shape, arrays[tensor.name].shape, strict=False)
        if (name := name_of(dim))
    }


def _repeated(
    given: Mapping[str, Array], states: Mapping[str, Array], contract: Contract
) -> dict[str, Array] | None:
    """The same call on the next states. A mask that grows with them repeats its last place."""
    signature = contract.signature
    with suppress(ContractError, ValueError):
        sizes = contract.read([given[tensor.name].shape for tensor in signature.inputs])
        sizes |= sizes_in(states, signature)
        arrays = {**given, **states}
        for tensor in signature.inputs:
            shape = arrays[tensor.name].shape
            due = [
                n if d is None else evaluate(d, sizes)
                for d, n in zip(tensor.shape, shape, strict=True)
            ]
            if tensor.name not in states and list(shape) != due:
                widths = [(0, size - now) for size, now in zip(due, shape, strict=True)]
                arrays[tensor.name] = np.pad(arrays[tensor.name], widths, "edge")
        contract.solve([arrays[tensor.name].shape for tensor in signature.inputs])
        return arrays
    return None
