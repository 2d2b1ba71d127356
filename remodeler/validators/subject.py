"""A subject is what a rule checks: one resolved subnet, and the parts of it that are in doubt.

A fault leaves a hole in the plan. Rules ask here before they report what that hole could explain.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from remodeler.dims import symbols_of
from remodeler.model.diagnostic import Diagnostic, KeyPath, error, unknown_word
from remodeler.model.naming import is_batch_name
from remodeler.model.signature import symbols_in
from remodeler.model.source import ONLY_THE_BATCH
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.resolve.subnet import Resolved
from remodeler.resolve.tensor import ResolvedInput, ResolvedOutput, ResolvedTensor
from remodeler.schema.writer import flow_text

_SIZE_KEYS = ("collapse_dims", "eval_symbols", "bind_scalar_to_dim_size")


def own_name(name: str) -> str:
    """The advice where a tensor is called by its `rename`."""
    return f"a registry uses the model's own names: write {quoted(name)}"


def freeing_advice(input: str, axis: int, symbol: str) -> str:
    if axis and not is_batch_name(symbol):
        return f"Of an ONNX file's static axes, {ONLY_THE_BATCH}"
    value = flow_text({input: axis}) if axis else "true"
    return f"To free the batch of an ONNX file, write `source: {{dynamic_batch: {value}}}`"


def unknown_tensor(
    code: str, path: KeyPath, message: str, name: str, known: Vocabulary, *, on_key: bool
) -> Diagnostic:
    """For a pattern, the guess is among the names with a `*` for their numbers."""
    if "*" not in name:
        return unknown_word(code, path, message, name, known, on_key=on_key)
    families = (re.sub(end, "*", word) for word in known.words for end in ("[0-9]+", "[0-9].*"))
    guess = Vocabulary(families, known.plural).guess(name)
    found = error(code, path, f"{message}, and none matches it", known.advice(guess), on_key=on_key)
    return found.model_copy(update={"guess": (name, guess.word)}) if guess else found


class Subject:
    def __init__(self, resolved: Resolved, unread: Collection[KeyPath] = ()) -> None:
        self.resolved, self.scope, self.limits = resolved, resolved.scope, resolved.limits
        self.errors: list[Diagnostic] = []  # of the general rules, for a target's rules to go by
        self.findings: list[Diagnostic] = []  # of all rules, at their places in the file
        holes = self.scope.variant.holes(path[1:] for path in unread)
        self.unread = {each for path in holes for each in self.scope.block.reach(path)}
        self._above_unread = {path[:end] for path in self.unread for end in range(len(path) + 1)}

    def inputs_with(self, *keys: str) -> Iterator[ResolvedInput]:
        """Those at the boundary that have one of these keys."""
        scope = self.scope
        for name, rules in scope.rules.inputs.items():
            if not rules.model_fields_set.isdisjoint(keys) and name not in scope.leaving:
                yield self.resolved.input(name)

    def outputs_with(self, *keys: str) -> Iterator[ResolvedOutput]:
        for name, rules in self.scope.rules.outputs.items():
            if not rules.model_fields_set.isdisjoint(keys):
                yield self.resolved.output(name)

    def as_written(self, findings: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
        """At their places in the file. A pattern's fault is told once, for its first tensor."""
        scope, told = self.scope, set()
        for found in findings:
            clash = found.clashes_with
            path, other = scope.written(found.path), clash and scope.written(clash)
            if not (scope.is_from_pattern(found.path) or (clash and scope.is_from_pattern(clash))):
                yield found.model_copy(update={"path": path, "clashes_with": other})
            elif (found.code, path, other) not in told:
                told.add((found.code, path, other))
                # Under a pattern, a word that is wrong for one tensor may be right for another.
                fix = None if len(found.path) > 3 else found.fix
                yield found.model_copy(update={"path": path, "clashes_with": other, "fix": fix})

    def is_unread(self, *path: str) -> bool:
        """Whether the reader had to drop this part of the block, or something in or around it."""
        around = any(path[:end] in self.unread for end in range(len(path)))
        return around or path in self._above_unread

    @cached_property
    def input_words(self) -> Vocabulary:
        scope = self.scope
        return Vocabulary(scope.inputs if scope.signature else scope.rules.inputs, "inputs")

    @cached_property
    def symbol_words(self) -> Vocabulary:
        scope = self.scope
        aliases = [name for pair in scope.targets.items() for name in pair]
        return Vocabulary(
            [*scope.raw_symbols, *scope.frame_symbols, *filter(self.knows, aliases)],
            "symbols",
            in_full=True,
        )

    def knows(self, name: str) -> bool:
        return self.scope.alias(name) in self.scope.symbols

    @cached_property
    def _broken_aliases(self) -> set[str]:
        scope = self.scope
        real, broken = set(scope.raw_symbols), set()
        for target, sources in scope.rules.renamed_symbols.items():
            is_source = scope.alias(target) != target
            stray = scope.signature and not real.issuperset(set(sources) - {target})
            if is_source or stray or any(scope.alias(source) != target for source in sources):
                broken.update([target, scope.alias(target), *sources])
        return broken

    def is_excused(self, name: str) -> bool:
        """Whether a fault in `renamed_symbols` or `resize` may be why this symbol is unknown."""
        is_frame = any(path[2:3] == ("resize",) for path in self.unread)
        return name in self._broken_aliases or self.is_unread("renamed_symbols", name) or is_frame

    def is_in_doubt(self, names: Iterable[str]) -> bool:
        """Whether a fault elsewhere may be why one of these symbols has no size."""
        return self._all_in_doubt or not self._doubtful.isdisjoint(names)

    def is_axis_in_doubt(self, tensor: ResolvedTensor, axis: int) -> bool:
        """Whether a fault elsewhere may be why this axis has the size that it has."""
        scope, is_output = self.scope, isinstance(tensor, ResolvedOutput)
        raw = scope.outputs[tensor.name].shape if is_output else scope.raw_shapes[tensor.name]
        fixings = (scope.fixings.get(scope.canonical(name), ()) for name in symbols_of(raw[axis]))
        names = symbols_of(tensor.shape[axis])
        return (
            any(len({fixing.size for fixing in each}) > 1 for each in fixings)
            or bool(names and self.is_in_doubt(names))
            or (is_output and self.is_unread("outputs", tensor.name, "select"))
        )

    @cached_property
    def _all_in_doubt(self) -> bool:
        scope = self.scope
        unplaced = (block for name, block in scope.rules.inputs.items() if name not in scope.inputs)
        return (
            bool(self._broken_aliases)
            or self.is_unread("renamed_symbols")
            or any((key,) in self.unread for key in ("inputs", *_SIZE_KEYS))
            or any(f.input is None and not scope.resolves(f) for f in scope.written_fixings())
            or any(block.collapse_dims or block.eval_symbols for block in unplaced)
        )

    @cached_property
    def _doubtful(self) -> set[str]:
        scope = self.scope
        inputs = {f.input for f in scope.written_fixings() if f.input and not scope.resolves(f)}
        inputs.update(
            name for name, binding in scope.bindings.items() if not scope.axes_of(*binding)
        )
        inputs.update(n for n in scope.inputs for k in _SIZE_KEYS if self.is_unread("inputs", n, k))
        return set(map(scope.canonical, symbols_in(scope.shapes.get(name, ()) for name in inputs)))

    @cached_property
    def _renamed_inputs(self) -> dict[str | None, str]:
        blocks = self.scope.rules.inputs.items()
        return {block.rename: name for name, block in blocks if name in self.input_words}

    def unknown_input(
        self, name: str, path: KeyPath, message: str, *, on_key: bool = False
    ) -> Diagnostic:
        if own := self._renamed_inputs.get(name):
            return error("unknown-input", path, message, own_name(own), on_key=on_key)
        return unknown_tensor("unknown-input", path, message, name, self.input_words, on_key=on_key)

    def unknown_on_input(
        self, input: str, name: str, path: KeyPath, *, on_key: bool = False
    ) -> Diagnostic:
        scope = self.scope
        own = symbols_in([scope.raw_shapes[input]])
        known = Vocabulary([*own, *map(scope.alias, own)], "symbols of this input")
        message = f"input {quoted(input)} has no dynamic axis {quoted(name)}"
        found = unknown_word("unknown-symbol", path, message, name, known, on_key=on_key)
        if name in known:
            help = "it is only a part of a dim of this input, and no axis by itself"
            return found.model_copy(update={"help": help, "fix": None})
        found = self.with_batch_advice(found, name)
        # Another input's symbol is spelt right, so the slip may as well be the input.
        return found.model_copy(update={"fix": None}) if self.knows(name) else found

    @cached_property
    def _fixed_batch(self) -> int | None:
        firsts = {tensor.shape[0] for tensor in self.scope.inputs.values() if tensor.shape}
        return size if len(firsts) == 1 and isinstance(size := firsts.pop(), int) else None

    def with_batch_advice(self, found: Diagnostic, name: str) -> Diagnostic:
        """For a batch that the registry asks for, where each input has one fixed size for it."""
        if not is_batch_name(name) or (size := self._fixed_batch) is None:
            return found
        help = f"the batch is fixed at {size}. {freeing_advice('', 0, name)}, which names it BATCH"
        return found if found.guess else found.model_copy(update={"help": help})

    def unconfirmed(self, found: Diagnostic) -> Diagnostic:
        """With no lock, an unlisted input may explain a name: only a plain typo is an error."""
        if self.scope.signature:
            return found
        if found.fix:
            typed, meant = (word.rpartition("__")[0] for word in found.fix)
            if not typed or typed == meant:
                return found
        help = "with no lock, only the inputs listed here are known: run `remodeler lock MODEL`"
        return found.model_copy(update={"severity": "warning", "help": help, "fix": None})
