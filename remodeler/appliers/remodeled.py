"""Describes a subnet that has a new boundary, whether it is a module or a graph."""

from __future__ import annotations

from remodeler.model.plan import SubnetPlan
from remodeler.model.signature import SubnetSignature


class Remodeled:
    _plan: SubnetPlan

    @property
    def signature(self) -> SubnetSignature:
        return self._plan.final

    @property
    def input_names(self) -> list[str]:
        return [tensor.name for tensor in self.signature.inputs]

    @property
    def output_names(self) -> list[str]:
        return [tensor.name for tensor in self.signature.outputs]
