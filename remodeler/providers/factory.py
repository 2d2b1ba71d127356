"""Imports `file.py:factory` or `package.module:factory`. No other module names a user's code."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from types import ModuleType

from remodeler.extras import require
from remodeler.model.errors import RemodelerError, cause_of
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.providers.arguments import arguments_for


def names_a_factory(spec: object) -> bool:
    if not isinstance(spec, str):
        return False
    where, _, name = spec.rpartition(":")
    is_module = where.endswith(".py") or all(part.isidentifier() for part in where.split("."))
    return is_module and name.isidentifier()


def call_factory(
    spec: str, args: Mapping[str, object] | None = None, folder: Path | None = None
) -> object:
    """With a `folder`, that is the current one while the factory runs."""
    if folder is not None:
        if not spec.rpartition(":")[0].endswith(".py"):  # its package may lie above the registry
            _search_first(Path.cwd())
        with chdir(folder):
            return _with_absolute_paths(call_factory(spec, args))
    where, _, name = spec.rpartition(":")
    try:
        module = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
        if not hasattr(module, name):
            own = (
                n
                for n, v in vars(module).items()
                if getattr(v, "__module__", "") == module.__name__
            )
            known = Vocabulary(own, "definitions there")
            raise RemodelerError(
                f"{where} has no {quoted(name)}: {known.advice(known.guess(name))}"
            )
        factory = getattr(module, name)
        if not callable(factory):
            raise RemodelerError(
                f"{spec} is a {type(factory).__name__}, where a function is expected"
            )
        return factory(**arguments_for(factory, spec, args or {}))
    except RemodelerError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            require("torch", f"loading {spec}")
        message = f"{spec} failed{_place_of(error)}: {cause_of(error)}"
        if where.endswith(".py") and "attempted relative import" in str(error):
            message += f"\n  help: {_as_package(Path(where), name)}"
        raise RemodelerError(message) from error


def _with_absolute_paths(model: object) -> object:
    """A factory may return the names of files, which are opened later."""
    if isinstance(model, dict):
        return {name: _with_absolute_paths(each) for name, each in model.items()}
    is_file = isinstance(model, str | Path) and os.path.lexists(model)
    return str(Path(str(model)).absolute()) if is_file else model


def _as_package(file: Path, name: str) -> str:
    file = file.resolve()
    top = file.parent  # a package needs no `__init__.py`
    while (top.parent / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    root = top.parent
    module = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    place = "" if root == Path.cwd() else f", with {root} as the current folder or on PYTHONPATH"
    return f"name it as `package.module:factory`, here {module}:{name}{place}"


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise RemodelerError(f"there is no file {path}")
    _search_first(path.resolve().parent)  # as `python file.py` would, for its own imports
    name = f"_remodeler_model_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Compiled here, since a cached file can outlive an edit made within the same second.
    exec(compile(path.read_bytes(), spec.origin or path, "exec", dont_inherit=True), vars(module))
    return module


def _import_module(name: str) -> ModuleType:
    _search_first(Path.cwd())
    return importlib.import_module(name)


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _place_of(error: BaseException) -> str:
    """The last line of the user's own code that the error passed through."""
    libraries = (*(sysconfig.get_path(kind) for kind in ("stdlib", "purelib")), __file__, "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    return f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
