"""Resolves each name in one subnet's block against its signature.

Validators report what does not resolve here, and the plan is built from what does, so the two
cannot disagree. Nothing raises: an entry that does not resolve is left out.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from remodeler.contracts.readings import Reading, read_sizes
from remodeler.dims import Dim, name_of, substitute, symbol, symbols_of
from remodeler.model.diagnostic import KeyPath
from remodeler.model.naming import is_batch_name
from remodeler.model.registry import InputRules, OutputRules, SubnetRules
from remodeler.model.signature import Shape, SubnetSignature, symbols_in
from remodeler.resolve.block import Block
from remodeler.resolve.candidates import with_results
from remodeler.resolve.variants import Variant

_PLAIN_INPUT, _PLAIN_OUTPUT = InputRules.model_construct(), OutputRules.model_construct()


class Fixing(NamedTuple):
    """A collapse or a pin, as it is written on one input or on the subnet."""

    input: str | None
    symbol: str
    size: int
    is_collapse: bool
    path: KeyPath


class Binding(NamedTuple):
    source: str
    symbol: str


class Scope:
    """With no signature, the inputs' `original_shape` stands in, and the rest is unknown."""

    def __init__(
        self, name: str, shared: SubnetRules, signature: SubnetSignature | None, variant: Variant
    ) -> None:
        self.name, self.signature, self.shared, self.variant = name, signature, shared, variant
        self.full_name = variant.name_under(name)
        written = variant.over(shared)
        # Other keys speak of the results of `detections` as they do of the model's own outputs.
        decoded = with_results(signature, written.detections) if signature else None
        self.block = Block(written, decoded)
        self.rules = rules = self.block.rules
        self.inputs = {t.name: t for t in signature.inputs} if signature else {}
        self.outputs = {t.name: t for t in decoded.outputs} if decoded else {}
        self.targets: dict[str, str] = {}
        for target, sources in rules.renamed_symbols.items():
            for source in sources:
                self.targets.setdefault(source, target)
        self.raw_shapes: dict[str, Shape] = {name: t.shape for name, t in self.inputs.items()}
        if signature is None:
            claims = {name: block.original_shape for name, block in rules.inputs.items()}
            self.raw_shapes = {name: shape for name, shape in claims.items() if shape is not None}
        self.raw_symbols = symbols_in(self.raw_shapes.values())
        self.frames = {n: own.resize.frame for n, own in rules.inputs.items() if own.resize}
        self.frame_symbols = symbols_in(f for n, f in self.frames.items() if n not in self.leaving)
        self.symbols = dict.fromkeys(map(self.alias, [*self.raw_symbols, *self.frame_symbols]))
        self.shapes = {
            name: tuple(map(self.aliased, shape)) for name, shape in self.raw_shapes.items()
        }

    def path(self, *keys: str | int) -> KeyPath:
        return (self.full_name, *keys)

    def written(self, path: KeyPath) -> KeyPath:
        """Where the file has a place of `rules`, which may be under a pattern or a variant."""
        return (self.name, *self.variant.origin(self.shared, self.block.origin(path[1:])))

    def is_from_pattern(self, path: KeyPath) -> bool:
        return self.block.origin(path[1:]) != path[1:]

    def input_rules(self, name: str) -> InputRules:
        return self.rules.inputs.get(name) or _PLAIN_INPUT

    def output_rules(self, name: str) -> OutputRules:
        return self.rules.outputs.get(name) or _PLAIN_OUTPUT

    # Symbols, in three steps: aliases, then the batch of bound inputs, then collapses and pins.

    def alias(self, name: str) -> str:
        return self.targets.get(name, name)

    def aliased(self, dim: Dim | None) -> Dim | None:
        if dim is None or not self.targets:
            return dim
        return _replaced(dim, {name: symbol(self.alias(name)) for name in symbols_of(dim)})

    def canonical(self, name: str) -> str:
        name = self.alias(name)
        return self.unified.get(name, name)

    def size_of(self, name: str) -> Dim:
        name = self.canonical(name)
        return self.fixed[name] if name in self.fixed else symbol(name)

    def resolved(self, dim: Dim | None) -> Dim | None:
        """The dim under the whole plan. None also where the plan makes it divide by zero."""
        if dim is None:
            return None
        return _replaced(dim, {name: self.size_of(name) for name in symbols_of(dim)})

    def axes_of(self, input: str, name: str) -> list[int]:
        """The axes of an input that are this very symbol."""
        name = self.alias(name)
        return [i for i, dim in enumerate(self.shapes.get(input, ())) if name_of(dim) == name]

    @cached_property
    def batch_symbols(self) -> frozenset[str]:
        names = [*self.raw_symbols, *self.targets, *self.targets.values()]
        return frozenset(self.alias(name) for name in names if is_batch_name(name))

    # Collapses and pins.

    def written_fixings(self) -> Iterator[Fixing]:
        blocks: list[tuple[str | None, SubnetRules | InputRules]] = [(None, self.rules)]
        for name, block in (*blocks, *self.rules.inputs.items()):
            at = self.path() if name is None else self.path("inputs", name)
            for i, collapsed in enumerate(block.collapse_dims):
                yield Fixing(name, collapsed, 1, True, (*at, "collapse_dims", i))
            for pinned, size in block.eval_symbols.items():
                yield Fixing(name, pinned, size, False, (*at, "eval_symbols", pinned))

    def resolves(self, fixing: Fixing) -> bool:
        if fixing.input is None:
            known = self._axis_symbols if fixing.is_collapse else self.symbols
            return self.signature is None or self.alias(fixing.symbol) in known
        if fixing.input not in self.shapes:
            return self.signature is None  # with no lock and no claim, it is taken on trust
        if fixing.is_collapse:
            return bool(self.axes_of(fixing.input, fixing.symbol))
        frame = tuple(map(self.aliased, self.frames.get(fixing.input, ())))
        return self.alias(fixing.symbol) in symbols_in([self.shapes[fixing.input], frame])

    @cached_property
    def _axis_symbols(self) -> set[str | None]:
        return {name_of(dim) for shape in self.shapes.values() for dim in shape}

    @cached_property
    def _collapsed_everywhere(self) -> set[str]:
        return set(map(self.alias, self.rules.collapse_dims))

    @cached_property
    def fixings(self) -> dict[str, list[Fixing]]:
        found: dict[str, list[Fixing]] = {}
        for fixing in filter(self.resolves, self.written_fixings()):
            found.setdefault(self.alias(fixing.symbol), []).append(fixing)
        return found

    @cached_property
    def fixed(self) -> dict[str, int]:
        return {name: fixings[0].size for name, fixings in self.fixings.items()}

    @cached_property
    def collapsed(self) -> frozenset[str]:
        return frozenset(
            n for n, found in self.fixings.items() if any(f.is_collapse for f in found)
        )

    def collapsed_input_axes(self, name: str) -> tuple[int, ...]:
        own = set(map(self.alias, self.input_rules(name).collapse_dims))
        axes = enumerate(map(name_of, self.shapes.get(name, ())))
        return tuple(i for i, each in axes if each in own or each in self._collapsed_everywhere)

    def collapsed_output_axes(self, name: str) -> tuple[int, ...]:
        shape = self.outputs[name].without_claims().shape if name in self.outputs else ()
        listed, rank = self.output_rules(name).collapse_dims, len(shape)
        if listed is not None:
            return tuple(sorted({axis % rank for axis in listed if -rank <= axis < rank}))
        return tuple(i for i, dim in enumerate(shape) if self._is_collapsed_batch(dim))

    def _is_collapsed_batch(self, dim: Dim | None) -> bool:
        names = {self.canonical(name) for name in symbols_of(dim)}
        only_batch = names and names <= self.collapsed and names <= self.batch_symbols
        return bool(only_batch) and self.resolved(dim) == 1

    # Inputs that leave the boundary.

    @cached_property
    def leaving(self) -> dict[str, InputRules]:
        return {name: block for name, block in self.rules.inputs.items() if block.leaves}

    @cached_property
    def staying(self) -> list[str]:
        names = self.inputs if self.signature else self.rules.inputs
        first = [name for name in self.rules.inputs_order or () if name in names]
        return [name for name in dict.fromkeys([*first, *names]) if name not in self.leaving]

    def binding(self, target: str) -> Binding:
        """Names may hold dots, so the subnet's prefix is told from an input's name by look-up."""
        owner, _, name = target.rpartition(".")
        known = self.inputs if self.signature else self.rules.inputs
        short = owner.removeprefix(f"{self.name}.")
        return Binding(owner if owner in known and short not in known else short, name)

    @cached_property
    def bindings(self) -> dict[str, Binding]:
        targets = {name: block.bind_scalar_to_dim_size for name, block in self.leaving.items()}
        return {name: self.binding(target) for name, target in targets.items() if target}

    @cached_property
    def bound_to(self) -> frozenset[str]:
        return frozenset(binding.source for binding in self.bindings.values())

    @cached_property
    def unified(self) -> dict[str, str]:
        """Batch symbols of bound inputs that nothing else gives, each to that of its source."""
        given = {*self.fixed, *symbols_in(self.shapes.get(name, ()) for name in self.staying)}
        found: dict[str, str] = {}
        for name, (source, _) in self.bindings.items():
            theirs = self._batch_axes(source) if source not in self.leaving else []
            for own in self._batch_axes(name):
                if theirs and own not in given:
                    found.setdefault(own, theirs[0])
        return found

    def _batch_axes(self, input: str) -> list[str]:
        names = map(name_of, self.shapes.get(input, ()))
        return [name for name in names if name is not None and name in self.batch_symbols]

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """The symbols that the boundary's inputs give."""
        shapes = {name: self.shapes.get(name, ()) for name in self.staying}
        return read_sizes({n: tuple(map(self.resolved, shape)) for n, shape in shapes.items()})

    # Names at the boundary.

    @cached_property
    def kept(self) -> list[str]:
        return list(dict.fromkeys(self.rules.outputs_keep or self.outputs or self.rules.outputs))

    @cached_property
    def input_names(self) -> dict[str, str]:
        return {name: _renamed(name, self.input_rules(name).rename) for name in self.staying}

    @cached_property
    def output_names(self) -> dict[str, str]:
        names = {name: _renamed(name, self.output_rules(name).rename) for name in self.kept}
        inputs = set(self.input_names.values())
        taken = inputs | set(names.values())
        for name in self.kept:
            if name in inputs and self.output_rules(name).rename is None:
                while names[name] in taken:
                    names[name] += "_out"
                taken.add(names[name])
        return names

    @cached_property
    def index_names(self) -> dict[str, str]:
        """For each output with a `top_k`, the name of the one that follows it."""
        ranked = (name for name, rules in self.rules.outputs.items() if rules.applies("top_k"))
        return {n: f"{self.output_names[n]}_indices" for n in ranked if n in self.output_names}


def _renamed(name: str, rename: str | None) -> str:
    return name if rename is None else rename


def _replaced(dim: Dim, values: dict[str, Dim]) -> Dim | None:
    try:
        return substitute(dim, values)
    except ZeroDivisionError:
        return None
