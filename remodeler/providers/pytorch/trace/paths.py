"""Traces the path that a module takes at given sizes, without allocating its tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch

from remodeler.dims import Sizes
from remodeler.model.errors import cause_of
from remodeler.model.signature import SubnetSignature
from remodeler.patches import Namespace, silenced
from remodeler.providers.assumptions import Path, Reads, Untraceable
from remodeler.providers.pytorch.calls import FlatModule, has_torchscript, restored
from remodeler.providers.pytorch.frames import place_of_error
from remodeler.providers.pytorch.trace.recorder import Recorder
from remodeler.providers.pytorch.trace.size_shims import following_sizes
from remodeler.providers.pytorch.trace.symbolic import to_dim
from remodeler.search.costs import Work
from remodeler.torch_internals import expression_of, is_question_about_values

_RECURRENT = vars(torch.nn.modules.rnn)  # it takes `int()` of a packed batch, only to check it


class Traced(NamedTuple):
    recording: Recorder
    inputs: list[torch.Tensor]
    outputs: Sequence[torch.Tensor]
    error: Exception | None


class Paths:
    """`lossy` has the Python modules in which sizes must be followed, for the exporters too."""

    def __init__(self, flat: FlatModule, signature: SubnetSignature) -> None:
        self._flat, self._signature = flat, signature
        self._lossy: dict[int, Namespace] = {}
        self.known: list[Path] = []  # those that hold for any values

    @property
    def lossy(self) -> list[Namespace]:
        return list(self._lossy.values())

    def at(self, sizes: Sizes, reads: Reads) -> Path:
        """Raises `Untraceable`. A path that ends in an error may only be one that cannot be had."""
        if isinstance(self._flat.model, torch.jit.ScriptModule):
            return Path(())  # its branches and loops are in its graph
        return self.keep(self.trace(sizes, reads))

    def trace(self, sizes: Sizes, reads: Reads) -> Traced:
        """It starts again wherever a size was lost in a file that was not yet followed."""
        traced = self._trace_once(sizes, reads)
        while fresh := traced.recording.losses.keys() - self._lossy.keys():
            before = dict(self._lossy)
            self._lossy |= {key: traced.recording.losses[key] for key in fresh}
            again = self._trace_once(sizes, reads)
            if again.error and not traced.error:  # the code needs the builtins themselves
                self._lossy = before
                break
            traced = again
        return traced

    def _trace_once(self, sizes: Sizes, reads: Reads) -> Traced:
        if self._flat.call.is_meta:
            raise Untraceable("it is on the meta device")
        if has_torchscript(self._flat):
            raise Untraceable("a part of it is TorchScript")
        empty = [name for name, own in self._signature.symbols.items() if own.least == 0]
        recording = Recorder(sizes, empty, reads)
        shapes = [[dim or 0 for dim in tensor.shape] for tensor in self._signature.inputs]
        with restored(self._flat), silenced(), following_sizes([_RECURRENT, *self.lossy]):
            inputs = recording.inputs(shapes, self._flat.call.tensors)
            try:
                with recording.listening():
                    return Traced(recording, inputs, self._flat(*inputs), None)
            except Exception as error:
                return Traced(recording, inputs, (), error)

    def keep(self, traced: Traced) -> Path:
        recording, _, outputs, error = traced
        if error is not None:
            needs_values = is_question_about_values(error)
            if needs_values or isinstance(error, NotImplementedError):
                cause = "it asks for a size that the data decides" if needs_values else str(error)
                is_branch = needs_values and error is not recording.error_of_op
                raise Untraceable(cause, place_of_error(error), is_branch=is_branch)
            return Path(
                recording.guards,
                refusal=recording.in_our_words(cause_of(error)),
                end=place_of_error(error),
            )
        symbols, ledger = recording.symbols, recording.ledger
        tensors = [
            (to_dim(values, symbols), to_dim(each, symbols), count)
            for (values, each), count in ledger.work.items()
        ]
        known = [Work(*each) for each in tensors if None not in each]  # type: ignore[arg-type]
        bounds = {i: ledger.greatest(tensor) for i, tensor in enumerate(outputs)}
        dims = {i: to_dim(bound, symbols) for i, bound in bounds.items() if bound is not None}
        path = Path(
            recording.guards,
            recording.graph(outputs),
            shapes=[tuple(to_dim(expression_of(n), symbols) for n in t.shape) for t in outputs],
            corners=recording.corners(),
            floated=recording.floated(),
            work=known,
            has_unknown_work=len(known) < len(tensors),
            read_at=recording.read_at,
            greatest={i: dim for i, dim in dims.items() if dim is not None},
        )
        if not recording.needed_values:
            self.known.append(path)
        return path
