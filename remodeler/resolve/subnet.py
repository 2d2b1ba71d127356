"""Resolves one subnet. Its plan and its final signature are derived nowhere else."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

from remodeler.contracts.readings import read_sizes
from remodeler.dims import DimSyntaxError, never_below, symbols_of
from remodeler.dims.assertion import parse_assertion, respell
from remodeler.model.detections import RESULTS
from remodeler.model.frozen import FrozenDict
from remodeler.model.registry import SubnetRules
from remodeler.model.signature import Fill, Stage, SubnetSignature
from remodeler.model.sizes import SymbolRange
from remodeler.resolve.limits import Limits
from remodeler.resolve.scope import Scope
from remodeler.resolve.tensor import ResolvedInput, ResolvedOutput
from remodeler.resolve.variants import Variant

if TYPE_CHECKING:  # a plain `check` needs no steps, and starts sooner without them
    from remodeler.model.plan import SubnetPlan, TensorPlan


class Resolved:
    """Nothing here raises: what does not resolve is left out, for the validators to report.

    With no signature, a tensor's dtype is "", and its shape is () unless `original_shape` gives it.
    """

    def __init__(
        self,
        name: str,
        rules: SubnetRules,
        signature: SubnetSignature | None,
        variant: Variant | None = None,
    ) -> None:
        self.scope = Scope(name, rules, signature, variant or Variant())
        self.limits = Limits(self.scope)

    def input(self, name: str) -> ResolvedInput:
        return ResolvedInput(self.limits, name)

    def output(self, name: str) -> ResolvedOutput:
        return ResolvedOutput(self.limits, name)

    @cached_property
    def inputs(self) -> dict[str, TensorPlan]:
        """By their names in the model, in its order."""
        from remodeler.resolve.lowering import input_plan, removed

        scope, plans = self.scope, {}
        slots = {name: slot for slot, name in enumerate(scope.staying)}
        for name in scope.inputs if scope.signature else scope.rules.inputs:
            tensor = self.input(name)
            if name in slots:
                plans[name] = input_plan(tensor, scope.input_names[name], slots[name])
            else:
                plans[name] = removed(tensor, self._fill(name))
        return plans

    @cached_property
    def outputs(self) -> dict[str, TensorPlan]:
        from remodeler.resolve.lowering import output_plan, removed

        scope, plans = self.scope, {}
        slots = self._output_slots
        for name in scope.outputs if scope.signature else scope.kept:
            tensor = self.output(name)
            if name in slots:
                plans[name] = output_plan(tensor, scope.output_names[name], slots[name])
            else:
                plans[name] = removed(tensor)
        return plans

    @cached_property
    def _output_slots(self) -> dict[str, int]:
        """The indices of a `top_k` take the slot after their values."""
        scope = self.scope
        widths = (2 if name in scope.index_names else 1 for name in scope.kept)
        return dict(zip(scope.kept, accumulate(widths, initial=0), strict=False))

    @cached_property
    def indices(self) -> dict[str, TensorPlan]:
        """The output that follows each one with a `top_k`, by that one's name in the model."""
        from remodeler.resolve.lowering import indices_plan

        return {
            raw: indices_plan(self.output(raw), name, self._output_slots[raw] + 1)
            for raw, name in self.scope.index_names.items()
            if raw in self.outputs
        }

    @cached_property
    def final(self) -> SubnetSignature:
        scope = self.scope
        sides = [
            {name: own.outer for name in order if (own := plans.get(name)) and own.outer}
            for order, plans in ((scope.staying, self.inputs), (scope.kept, self.outputs))
        ]
        indices = {name: own.outer for name, own in self.indices.items() if own.outer}
        outputs = (each for name, t in sides[1].items() for each in (t, indices.get(name)) if each)
        origins = [(t.name, name) for side in (*sides, indices) for name, t in side.items()]
        if detections := scope.rules.detections:
            first, last = (detections.read or [""])[0], (detections.read or [""])[-1]
            read = dict.fromkeys(RESULTS, last) | {"boxes": first}
            origins += [(t.name, read[name]) for name, t in sides[1].items() if name in read]
        # A contract that is read as a model has states of its own.
        raw = scope.signature or SubnetSignature.model_construct()
        stored = {*raw.stored_states, *(raw.source.state if raw.source else ())}
        final = SubnetSignature.model_construct(
            name=scope.full_name,
            stage=Stage.FINAL,
            inputs=tuple(sides[0].values()),
            outputs=tuple(outputs),
            detections=detections and detections.spelt_out(),
            extensions=tuple(self._extensions()),
            symbols=FrozenDict(self._ranges()),
            enumerated_sizes=tuple(FrozenDict(r) for r in self.limits.remaining_rows() if r),
            metadata=scope.rules.metadata,
            states=FrozenDict(
                (sides[0][input].name, sides[1][output].name)
                for input, output in {**raw.states, **scope.rules.states}.items()
                if input in sides[0] and output in sides[1]
            ),
            stored_states=tuple(t.name for name, t in sides[0].items() if name in stored),
            model_names=FrozenDict(origins),
            removed_inputs=FrozenDict((n, own.fill) for n, own in self.inputs.items() if own.fill),
        )
        return final.derived_from(scope.signature)

    @cached_property
    def plan(self) -> SubnetPlan:
        """For a subnet that has a signature, and no error."""
        from remodeler.model.plan import SizeReading, SubnetPlan

        scope, inputs = self.scope, self.final.inputs
        slots = {tensor.name: slot for slot, tensor in enumerate(inputs)}
        sources = {scope.input_names[name] for name in scope.bound_to}
        first_sources = sorted(inputs, key=lambda tensor: tensor.name not in sources)
        readings = read_sizes({tensor.name: tensor.shape for tensor in first_sources}).values()
        outputs, derived = self._outputs_by_position()
        return SubnetPlan.model_construct(
            raw=scope.signature,
            final=self.final,
            inputs=tuple(self.inputs.values()),
            outputs=tuple(outputs),
            derived=tuple(derived),
            sizes=FrozenDict((name, scope.size_of(name)) for name in scope.raw_symbols),
            readings=tuple(SizeReading(s, slots[n], axis, f) for s, n, axis, f in readings),
            data=scope.rules.data,
            accept=FrozenDict(
                (scope.output_names[name], rules.accept)
                for name, rules in scope.rules.outputs.items()
                if rules.accept and name in scope.kept
            ),
        )

    def _outputs_by_position(self) -> tuple[list[TensorPlan], list[tuple[int, TensorPlan]]]:
        """A plan for each of the model's outputs, and those that are derived from them."""
        from remodeler.model.plan import TensorPlan
        from remodeler.model.steps import Detect, DropAxes
        from remodeler.resolve.lowering import decoding

        scope, detections = self.scope, self.scope.rules.detections
        raws = scope.signature.outputs if scope.signature else ()
        positions = {tensor.name: position for position, tensor in enumerate(raws)}
        plans = dict(self.outputs)
        derived = [(positions[name], own) for name, own in self.indices.items()]
        if detections:
            how, results = decoding(self.limits, detections), [plans.pop(n) for n in RESULTS]
            for tensor in (raws[how.boxes.position], raws[how.scores.position]):
                shape = tuple(map(self.limits.simplified, tensor.shape))
                inner = tensor.model_copy(update={"shape": shape})
                plans[tensor.name] = TensorPlan.model_construct(inner=inner)
            unbatched = () if results[-1].inner.shape else (DropAxes((0,)),)
            for part, own in enumerate(results):
                position = (how.scores if part else how.boxes).position
                steps = (Detect(how, part), *unbatched, *own.steps)
                update = {"inner": plans[raws[position].name].inner, "steps": steps}
                derived.append((position, own.model_copy(update=update)))
        return [plans.get(t.name) or TensorPlan.model_construct(inner=t) for t in raws], derived

    def _fill(self, name: str) -> Fill:
        if binding := self.scope.bindings.get(name):
            return Fill.model_construct(size=self.scope.size_of(binding.symbol))
        return Fill.model_construct(constant=self.scope.input_rules(name).constant)

    def _extensions(self) -> Iterator[str]:
        scope = self.scope
        for text in self.limits.extensions:
            try:
                assertion = parse_assertion(text)
            except DimSyntaxError:
                continue
            if assertion is None:
                yield respell(text, scope.canonical)
                continue
            is_pinned = any(scope.canonical(n) in scope.fixed for n in symbols_of(assertion.margin))
            margins = map(scope.resolved, assertion.margins)
            # What divides by zero under the pins says nothing either.
            if not (is_pinned and all(m is None or never_below(m, 0) for m in margins)):
                yield respell(text, scope.size_of)

    def _ranges(self) -> Iterator[tuple[str, SymbolRange]]:
        limits = self.limits
        for name in self.scope.symbols:
            if name in limits.ranges and name not in self.scope.fixed:
                first, *others = limits.statements[name]
                sizes = limits.ranges[name] if others or first.path else first.sizes
                if sizes.default is not None and not sizes.allows(sizes.default):
                    sizes = sizes.model_copy(update={"default": None})  # the model's, narrowed away
                yield name, sizes
