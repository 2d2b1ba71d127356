"""Records all that one call assumes, on tensors that have symbolic sizes and no values.

Unlike `torch.export`, it follows the path of an eager call, builds no graph to run, and tells a
question that the model's Python asks from one that an op asks for its own ends.
"""

from __future__ import annotations

import builtins
import hashlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import sympy
import torch
from torch.overrides import TorchFunctionMode

from remodeler.appliers.pytorch.tensors import META
from remodeler.dims import Dim, Sizes, evaluate, symbol
from remodeler.dims.conditions import Comparison, Condition, all_of, negated
from remodeler.patches import Namespace, patched, unpatched
from remodeler.providers.assumptions import Effect, Guard, Reads, changes, refuses
from remodeler.providers.pytorch.frames import (
    Sites,
    model_frame,
    place_of,
)
from remodeler.providers.pytorch.ops import (
    NUMBERS,
    READS,
    TESTS,
    flattened,
    is_fact,
    mapped,
    name_of_op,
    plain_cond,
    tensors_within,
    with_sizes_read,
)
from remodeler.providers.pytorch.trace.float_sizes import delicate_sizes, floated_sizes
from remodeler.providers.pytorch.trace.guards import to_condition
from remodeler.providers.pytorch.trace.keys import numbers_in_names, whole_keys
from remodeler.providers.pytorch.trace.ledger import Ledger
from remodeler.providers.pytorch.trace.size_shims import SYMBOLIC
from remodeler.providers.pytorch.trace.stand_ins import RepeatedLayers, with_symbolic_sizes
from remodeler.providers.pytorch.trace.symbolic import to_dim
from remodeler.torch_internals import (
    SymbolicSizes,
    example_of,
    expression_of,
    is_fake,
    plain_size_algebra,
)

_IS_INSTANCE = isinstance


class _Op(NamedTuple):
    func: Callable[..., Any]
    args: Any
    named: dict[str, Any]
    questions: dict[Any, Any]


class Recorder(TorchFunctionMode):
    """`reads` has the values that a real run took from its tensors, since these have none."""

    def __init__(self, sizes: Sizes, may_be_empty: Sequence[str], reads: Reads) -> None:
        super().__init__()
        self.at, self._reads, self._sites = sizes, reads, Sites()
        self.torch = SymbolicSizes(self._asked)
        self.sizes = {
            name: self.torch.size(name, size, may_be_empty=name in may_be_empty)
            for name, size in sizes.items()
        }
        free = {name: size for name, size in self.sizes.items() if not isinstance(size, int)}
        self.symbols: dict[Any, Dim] = {expression_of(s): symbol(n) for n, s in free.items()}
        self.guards = [
            Guard(Comparison(symbol(name) - sizes[name], "=="), None)
            for name in sizes.keys() - free.keys()
        ]
        self.ledger = Ledger()
        self.losses: dict[int, Namespace] = {}  # where a size was turned into a number
        self.read_at: set[str] = set()
        self.needed_values = False
        self.error_of_op: Exception | None = None
        self.numbers: dict[Any, Any] = {}  # the sizes that an op took as plain numbers
        self._op: _Op | None = None
        self._layers = RepeatedLayers()
        self._given: dict[Any, Any] = {}  # the sizes that ops were given, with their values
        self._scaled: list[Any] = []  # the sizes of what a resize made
        self._scalars: list[Any] = []  # the sizes that were made tensors, as for `math.log`
        self._below_zero: dict[Condition, None] = {}
        self._known: set[Any] = set()
        self._graph = hashlib.sha256()
        self._tensors: dict[int, tuple[int, torch.Tensor]] = {}

    def inputs(self, shapes: Sequence[Sequence[Dim]], like: Sequence[torch.Tensor]) -> list[Any]:
        self._op = _Op(torch.empty, (), {}, {})
        with self.torch.tracing():
            made = [
                torch.empty([evaluate(dim, self.sizes) for dim in shape], dtype=own.dtype)
                for shape, own in zip(shapes, like, strict=True)
            ]
        self._op = None
        self._note("inputs", made)
        return made

    def graph(self, outputs: Sequence[torch.Tensor]) -> str:
        self._note("outputs", outputs, is_made=False)
        return self._graph.hexdigest()

    def in_our_words(self, message: str) -> str:
        names = {str(own): str(dim) for own, dim in self.symbols.items()}
        return re.sub(r"\bs\d+\b", lambda word: names.get(word[0], word[0]), message)

    def corners(self) -> list[Condition]:
        """Where a size that an op was given has another value, in case an exporter froze it."""
        ours = {e: v for e, v in self._given.items() if e.free_symbols <= self.symbols.keys()}
        steps = (e for e in ours if e.free_symbols and not e.is_Symbol)
        others = (negated(to_condition(e, ours[e], self.symbols, self.at)) for e in steps)
        delicate = delicate_sizes([*self._given, *self._scaled], self.symbols, self.at)
        return [*delicate, *self._below_zero, *others]

    def floated(self) -> list[Dim | None]:
        sizes = [*floated_sizes([*self._given, *self._scaled]), *self._scalars]
        return [to_dim(size, self.symbols) for size in sizes]

    @contextmanager
    def listening(self) -> Iterator[None]:
        hashing = partial(self._hash, torch.SymInt.__hash__)
        writing = partial(self._text, torch.SymInt.__repr__)
        with (
            patched(torch.SymInt, "__hash__", hashing),
            patched(torch.SymInt, "__repr__", writing),
            patched(torch.SymInt, "__floordiv__", self._dividing(torch.SymInt.__floordiv__)),
            patched(torch.SymInt, "__mod__", self._dividing(torch.SymInt.__mod__)),
            patched(torch, "cond", plain_cond),
            patched(builtins, "isinstance", self._is_instance),
            plain_size_algebra(),
            self,
        ):
            yield

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            with unpatched(builtins, "isinstance", _IS_INSTANCE):
                return self._call(name_of_op(func), func, args, kwargs or {})
        except Exception as error:
            self.error_of_op = error
            raise

    def _call(self, name: str, func: Any, args: Any, named: dict[str, Any]) -> Any:
        args = with_sizes_read(name, args, self._size_in)
        parts = list(flattened((args, named)))
        for part in parts:
            if isinstance(part, SYMBOLIC):
                self._given.setdefault(expression_of(part), example_of(part))
        if not any(isinstance(each, SYMBOLIC) or is_fake(each) for each in parts):
            if name in READS:
                self._sites.here()  # a real run counts it too
            result = func(*args, **named)
        elif name in READS:
            return self._read(name)
        elif name == "__len__":
            return args[0].shape[0]
        else:
            result = self._traced(name, _Op(with_symbolic_sizes(func, args), args, named, {}))
        if not is_fact(name):
            self._note(name, (args, named), is_made=False)
            self._note("gives", result)
            self.ledger.enter(name, args, named, result)
        if name == "interpolate":
            self._scaled += map(expression_of, _sizes_within(result))
        elif name == "scalar_tensor":
            self._scalars += (expression_of(n) for n in parts if isinstance(n, torch.SymInt))
        return result

    def _traced(self, name: str, op: _Op) -> Any:
        self._op, replacements = op, self.torch.replacements
        effect = changes
        try:
            with self.torch.tracing():
                result = self._layers.call(name, op.func, op.args, op.named)
            effect = partial(self._effect, op, result)
        finally:
            self._op = None
            shapes = str([each.shape for each in tensors_within(op.args)]) if op.questions else ""
            for question, answer in op.questions.items():
                # Once torch takes one symbol for another, later questions about it are not heard.
                is_lost = self.torch.replacements > replacements and _is_equality(question, answer)
                self._assume(question, answer, (name, shapes), effect, is_lost)
        last = self.ledger.greatest(op.args[0]) if name == "embedding" else None
        if last is not None and (index := to_dim(last, self.symbols)) is not None:
            fits = Comparison(op.args[1].shape[0] - 1 - index)
            self.guards.append(Guard(fits, place_of(model_frame()), refuses))
        return result

    def _asked(self, question: Any, answer: Any) -> bool:
        if not question.free_symbols or not question.free_symbols <= self.symbols.keys():
            return True
        is_test = isinstance(answer, bool)
        if self._op is not None:
            self._op.questions[question] = answer
            if not is_test:
                self.numbers[question] = answer
            return is_test and not _is_about_strides(question)
        if not is_test:
            self._lost_in(model_frame())
        self._assume(question, answer, None, changes)
        return True

    def _assume(
        self,
        question: Any,
        answer: Any,
        asker: Any,
        effect: Callable[[Sizes], Effect],
        is_lost: bool = False,
    ) -> None:
        if (question, asker) not in self._known:
            self._known.add((question, asker))
            condition = to_condition(question, answer, self.symbols, self.at)
            self.guards.append(Guard(condition, place_of(model_frame()), effect, is_lost))

    def _effect(self, op: _Op, result: Any, sizes: Sizes) -> Effect:
        """Runs the one op on the meta device, to see whether its traced shapes still hold."""
        values = {each: sizes[str(dim)] for each, dim in self.symbols.items()}

        def there(part: Any) -> Any:
            if isinstance(part, torch.Tensor):
                return torch.empty(mapped(part.shape, there), dtype=part.dtype, device=META)
            if isinstance(part, SYMBOLIC):
                value = expression_of(part).xreplace(values)
                return type(example_of(part))(value)
            return META if isinstance(part, torch.device | str) and str(part) == "cpu" else part

        def shapes(tensors: Any) -> list[Any]:
            return [mapped(each.shape, there) for each in tensors_within(tensors)]

        if any(example_of(n) is None for n in _sizes_within((op.args, op.named, result))):
            return Effect.NONE  # the data decides its shapes, which the graph then follows
        try:
            with META, torch.no_grad():
                args, named = mapped((op.args, op.named), there)
                is_same = shapes(op.func(*args, **named)) == shapes(result)
        except NotImplementedError:
            return Effect.CHANGES
        except Exception:
            return Effect.REFUSES
        return Effect.NONE if is_same else Effect.CHANGES

    def _read(self, name: str) -> Any:
        site, self.needed_values = self._sites.here(), True
        self.read_at.add(site.where)
        value = self._reads.get(site, False if name in TESTS else None)
        if value is None:
            raise NotImplementedError(f"`{name.strip('_')}` needs the values of a tensor")
        if name in NUMBERS - {"item"}:
            self._lost_in(model_frame())
        return self._as_size(value) if name == "item" and isinstance(value, int) else value

    def _size_in(self, tensor: torch.Tensor) -> Any:
        value = self._reads.get(self._sites.here("size"))
        if not is_fake(tensor):
            return tensor
        self.needed_values = True
        return tensor if value is None else self._as_size(value)

    def _as_size(self, value: int) -> Any:
        """The longest of a batch's lengths is the size of its axis."""
        return next((self.sizes[n] for n, size in self.at.items() if size == value > 2), value)

    def _dividing(self, divide: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Python rounds a negative quotient down, and many runtimes round it towards 0."""

        def noting(size: Any, by: Any) -> Any:
            is_plain = self._op is None and isinstance(by, int) and by > 1
            if is_plain and (dim := to_dim(expression_of(size), self.symbols)) is not None:
                self._below_zero[all_of([Comparison(-dim - 1), Comparison(dim % by, "!=")])] = None
            return divide(size, by)

        return noting

    def _is_instance(self, value: Any, kind: Any) -> bool:
        """Code that asks whether a size is an `int` must hear what it hears in a real call."""
        if type(value) is not torch.SymInt or model_frame() is not sys._getframe(2):
            return _IS_INSTANCE(value, kind)
        return _IS_INSTANCE(value, kind) or _IS_INSTANCE(0, kind)

    def _lost_in(self, frame: FrameType | None) -> None:
        if frame:
            self.losses[id(frame.f_globals)] = frame.f_globals

    def _hash(self, original: Callable[[Any], int], size: Any) -> int:
        """A size that is looked up is compared with the keys in reach, and else matches none."""
        if self._op is not None or (frame := model_frame()) is None:
            return original(size)
        key = next((key for key in whole_keys(frame) if size == key), None)
        return hash((id(self), expression_of(size)) if key is None else key)

    def _text(self, original: Callable[[Any], str], size: Any) -> str:
        """The same for a size that is written into a name, as in `f"table_{length}"`."""
        frame = sys._getframe(2)
        is_models = self._op is None and frame is model_frame()
        key = (
            next((key for key in numbers_in_names(frame) if size == key), None)
            if is_models
            else None
        )
        return original(size) if key is None else str(key)

    def _note(self, name: str, parts: Any, *, is_made: bool = True) -> None:
        def told(part: Any) -> Any:
            if isinstance(part, torch.Tensor):
                # A tensor that no op of this call made is the model's own, such as a weight.
                label = len(self._tensors) if is_made or is_fake(part) else id(part)
                return self._tensors.setdefault(id(part), (label, part))[0]
            return part.tobytes() if hasattr(part, "tobytes") else part

        self._graph.update(repr((name, mapped(parts, told))).encode())


def _is_about_strides(question: Any) -> bool:
    """torch spends most of a trace on products of divided sizes, and learns nothing from them."""
    products = (each.args for each in question.atoms(sympy.Mul))
    return any(sum(not (f.is_number or f.is_Symbol) for f in each) > 1 for each in products)


def _is_equality(question: Any, answer: Any) -> bool:
    return bool(getattr(question, "rel_op", None) == ("==" if answer else "!="))


def _sizes_within(parts: Any) -> list[Any]:
    shapes = [each.shape for each in tensors_within(parts)]
    return [each for each in flattened((parts, shapes)) if isinstance(each, SYMBOLIC)]
