"""Keeps the random numbers of a model's runs apart from those of the program around it.

Where no other thread exists, the global generators serve and are put back. Otherwise they are never
set, since another thread would then draw some numbers twice, and its draws would pass for ours.
"""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from remodeler.patches import Namespace, exclusive_turn, is_only_thread, patched
from remodeler.providers.pytorch.variables import Variables
from remodeler.torch_internals import DrawsFrom

# The words of a Mersenne Twister's state that it gives out as all zeros, and as all ones.
_LEAST_WORD, _GREATEST_WORD = 0, 0x12DD9BB3
_EXTREME_WORDS = 600  # of 624; a loop that rejects such draws ends on the others
_GLOBAL: tuple[Any, Any] = random.seed.__self__, np.random.get_state.__self__  # type: ignore[attr-defined]
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_NO_METHODS: dict[int, Any] = {
    id(np.random.seed): _GLOBAL[1].seed,
    id(np.random.sample): _GLOBAL[1].random_sample,
    id(np.random.ranf): _GLOBAL[1].random_sample,
}


def torch_generator_kept() -> AbstractContextManager[None]:
    kept: AbstractContextManager[None] = torch.random.fork_rng([], enabled=is_only_thread())
    return kept


@contextmanager
def torch_draws(seed: int) -> Iterator[Callable[[], bool]]:
    """torch draws from this seed. The function tells whether it has drawn."""
    with ExitStack() as stack:
        if is_only_thread():
            stack.enter_context(torch_generator_kept())
            generator = torch.default_generator
        else:
            generator = torch.Generator()
            stack.enter_context(DrawsFrom(generator))
        seeded = generator.manual_seed(seed).get_state()
        yield lambda: not generator.get_state().equal(seeded)


def own_generators(variables: Variables) -> list[Any]:
    """Those among the model's attributes and the variables that its code names."""
    attributes = (space for space in variables.namespaces.values() if "__name__" not in space)
    values = [*variables.values(), *(each for space in attributes for each in space.values())]
    return [each for each in values if type(each) in _GENERATORS]


@contextmanager
def python_draws(variables: Variables) -> Iterator[Callable[[], bool]]:
    """The function tells whether this thread has drawn from a generator of Python or NumPy."""
    private = own_generators(variables)
    with _generators(list(variables.namespaces.values())) as (own, numpys):

        def states() -> tuple[object, ...]:
            _, key, *position = numpys.get_state()
            return own.getstate(), f"{key[:4]} {position}", pickle.dumps(private)

        before = states()
        yield lambda: states() != before


@contextmanager
def extreme_draws(spaces: list[Namespace], *, are_high: bool) -> Iterator[None]:
    """The next 300 uniform draws are 0, or just below 1, so that a rare way is taken."""
    words = [_GREATEST_WORD if are_high else _LEAST_WORD] * _EXTREME_WORDS
    words += random.Random(0).getstate()[1][_EXTREME_WORDS:-1]
    with exclusive_turn(), _generators(spaces) as (own, numpys), ExitStack() as stack:
        stack.callback(own.setstate, own.getstate())
        stack.callback(numpys.set_state, numpys.get_state())
        own.setstate((own.VERSION, (*words, 0), None))
        numpys.set_state(("MT19937", np.array(words, np.uint32), 0, 0, 0.0))
        yield


@contextmanager
def _generators(spaces: list[Namespace]) -> Iterator[tuple[Any, Any]]:
    """Those that this thread draws from. `spaces` are the model's, such as its attributes."""
    if is_only_thread():
        yield _GLOBAL
        return
    private = random.Random(), np.random.RandomState()
    with ExitStack() as stack:
        for space, name, method in _draws_in([*_modules_that_draw(len(sys.modules)), *spaces]):
            ours = getattr(private[_GLOBAL.index(method.__self__)], method.__name__)
            stack.enter_context(patched(space, name, ours))
        yield private


@lru_cache(maxsize=1)
def _modules_that_draw(module_count: int) -> list[Namespace]:
    spaces = [vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType]
    return [space for space in spaces if _draws_in([space])]


def _draws_in(spaces: list[Namespace]) -> list[tuple[Namespace, str, Any]]:
    """Each name for a method of a global generator, as `random.random` is one."""
    named = ((space, *entry) for space in spaces for entry in list(space.items()))
    methods = ((space, name, _NO_METHODS.get(id(value)) or value) for space, name, value in named)
    return [
        (space, name, method)
        for space, name, method in methods
        if type(method) in (MethodType, BuiltinMethodType)
        if method.__self__ is _GLOBAL[0] or method.__self__ is _GLOBAL[1]
    ]
