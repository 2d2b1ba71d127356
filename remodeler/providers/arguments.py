"""Checks the names of a factory's arguments, and converts each text to its parameter's type."""

from __future__ import annotations

import ast
import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.providers.options import ArgumentText


def arguments_for(
    factory: Callable[..., object], spec: str, given: Mapping[str, object]
) -> dict[str, object]:
    try:
        parameters = inspect.signature(factory, eval_str=True).parameters.values()
    except (NameError, AttributeError, TypeError):  # an annotation that only type checkers resolve
        parameters = inspect.signature(factory).parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    known, takes_any = (
        Vocabulary(named, "arguments", in_full=True),
        any(p.kind is p.VAR_KEYWORD for p in parameters),
    )
    for name in given:
        if name not in named and not takes_any:
            advice = known.advice(known.guess(name)) if named else "it takes none"
            raise RemodelerError(f"{spec} has no argument {quoted(name)}: {advice}")
    for name, parameter in named.items():
        # A decorator may supply what the function below it needs.
        is_due = parameter.default is parameter.empty and not hasattr(factory, "__wrapped__")
        if is_due and name not in given:
            raise RemodelerError(f"{spec} needs {quoted(name)}: give it with --arg {name}=VALUE")
    return {
        name: _typed(str(value), named.get(name)) if isinstance(value, ArgumentText) else value
        for name, value in given.items()
    }


def _typed(text: str, parameter: inspect.Parameter | None) -> object:
    if parameter is None:
        return _literal(text)
    kind = parameter.annotation
    if kind is parameter.empty or isinstance(kind, str):
        plain = (str, bool, Path)
        kind = next(
            (k for k in plain if kind == k.__name__ or isinstance(parameter.default, k)), None
        )
    if kind in (None, object, Any):
        return _literal(text)
    try:
        adapter = TypeAdapter(kind)
        with suppress(ValidationError):
            return adapter.validate_python(text)
        return adapter.validate_python(_literal(text))
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
    except PydanticUserError:
        problem = f"no text can give a {getattr(kind, '__name__', kind)}"
    raise RemodelerError(f"--arg {parameter.name} cannot be {quoted(text)}: {problem}")


def _literal(text: str) -> object:
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return text
