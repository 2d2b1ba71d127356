"""One PyTorch subnet, ready to be asked for its signature and to be run at any size."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch

from remodeler.appliers.examples import Array, Examples
from remodeler.appliers.pytorch.call import Call
from remodeler.appliers.pytorch.module import RemodeledModule, wrap
from remodeler.appliers.pytorch.nesting import named_outputs
from remodeler.appliers.pytorch.tensors import META, require_dense, to_array, to_tensor
from remodeler.contracts.contract import sizes_text
from remodeler.dims import Sizes
from remodeler.model.errors import CannotCompare, RemodelerError, cause_of
from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature
from remodeler.model.sizes import SymbolRange
from remodeler.model.source import SourceEdits
from remodeler.model.spelling import listing, quoted
from remodeler.providers.editing import InnerTensor
from remodeler.providers.pytorch.discovery import Discovery, discover
from remodeler.providers.pytorch.running import FlatModule, restored
from remodeler.providers.pytorch.subnet import Subnet

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Declared:
    """What a model's own format says of its sizes."""

    symbols: Mapping[str, SymbolRange] = field(default_factory=dict)
    extensions: Sequence[str] = ()


class TorchSource:
    def __init__(self, name: str, subnet: Subnet, declared: Declared | None = None) -> None:
        if not isinstance(subnet.module, torch.nn.Module):
            kind = type(subnet.module).__name__
            raise RemodelerError(f"the module of {quoted(name)} is a {kind}, and no `nn.Module`")
        self.name, self.subnet, self.declared = name, subnet, declared or Declared()
        self.module = getattr(subnet.module, "_orig_mod", subnet.module)  # under `torch.compile`
        try:
            self.call = Call(self.module, subnet.example)
        except RemodelerError as error:
            raise RemodelerError(f"subnet {quoted(name)}: {error}") from None
        self._runs = 0
        self.flat = FlatModule(self.module, self.call)

    @cached_property
    def _discovery(self) -> Discovery:
        _log.info("discovering the signature of %s", quoted(self.name))
        try:
            return discover(self)
        except RemodelerError as error:
            raise RemodelerError(f"subnet {quoted(self.name)}: {error}") from error.__cause__

    @property
    def signature(self) -> SubnetSignature:
        return self._discovery.signature

    edits: SourceEdits | None = None

    def edited(self, edits: SourceEdits) -> TorchSource:
        from remodeler.providers.pytorch.submodules import TappedSource

        return TappedSource(self, edits)

    def inner_tensors(self) -> Iterable[InnerTensor]:
        from remodeler.providers.pytorch.submodules import inner_tensors

        return inner_tensors(self)

    @cached_property
    def examples(self) -> Examples:
        return self._discovery.examples

    @property
    def suspects(self) -> list[Sizes]:
        """Sizes at which a trace of the module no longer holds."""
        return self._discovery.suspects

    @property
    def doubt(self) -> str | None:
        """Why the module could not be traced symbolically, if it could not."""
        return self._discovery.doubt

    def objection(self, sizes: Sizes) -> str | None:
        """Why the module cannot run at these sizes, where that shows on the meta device."""
        try:
            self.shapes_on_meta(self.examples.shapes(self.examples.sizes))
        except Exception:
            return None
        try:
            self.shapes_on_meta(self.examples.shapes(sizes))
        except Exception as error:
            return cause_of(error)
        return None

    def shapes_on_meta(self, shapes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        pairs = zip(shapes, self.call.tensors, strict=True)
        tensors = [torch.empty(shape, dtype=like.dtype, device=META) for shape, like in pairs]
        return [tuple(tensor.shape) for tensor in self.flat.on_meta(tensors)]

    def remodeled(self, plan: SubnetPlan) -> RemodeledModule:
        return wrap(self.module, self.call, self.examples, plan)

    def tensors(self, arrays: Sequence[Array]) -> list[torch.Tensor]:
        return list(map(to_tensor, arrays, self.call.devices))

    def results(self, arrays: Sequence[Array]) -> list[tuple[str, torch.Tensor]]:
        self._runs += 1
        with restored(self.module, on_meta=self.call.is_meta):
            torch.default_generator.manual_seed(self._runs)  # so that a random module shows it
            results = named_outputs(self.call.invoke(self.module, self.tensors(arrays)))
            for name, tensor in results:
                require_dense("output", name, tensor)
            # An output may be a buffer, which is about to be put back.
            return [(name, tensor.clone()) for name, tensor in results]

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """The unwrapped module's outputs."""
        return [to_array(tensor) for _, tensor in self.results(arrays)]

    def made_inputs(self, sizes: Sizes) -> list[Array]:
        assert self.subnet.make_inputs is not None
        try:
            call = Call(self.module, self.subnet.make_inputs(sizes))
        except Exception as error:
            raise CannotCompare(
                f"`make_inputs` failed at {sizes_text(sizes)}: {cause_of(error)}"
            ) from error
        if call.names != self.call.names:
            raise CannotCompare(
                f"`make_inputs` gave {listing(call.names)}, "
                f"but the example has {listing(self.call.names)}"
            )
        return [to_array(tensor) for tensor in call.tensors]
