"""Each target's own flags of `export`: the `OPTIONS` of the module of its name."""

from importlib import import_module
from pkgutil import iter_modules

import click


def target_options() -> list[click.Parameter]:
    """Each is named for a field of its back end's `Options`, and is None or () unless given."""
    modules = (import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__))
    return [option for module in modules for option in module.OPTIONS]
