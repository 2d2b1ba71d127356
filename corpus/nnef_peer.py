"""A wrapped module through torch_to_nnef, as docs/nnef.md shows it."""

from __future__ import annotations

import logging
from copy import deepcopy
from pathlib import Path

from torch_to_nnef import TractNNEF, export_model_to_nnef

_VERSION = "0.23.8"


def _target(dynamic_axes, path: Path) -> TractNNEF:
    # It would download tract's command, though with `check_io=False` it only asks for the version.
    command = path.with_name("tract")
    command.write_text(f"#!/bin/sh\necho tract {_VERSION}\n")
    command.chmod(0o755)
    return TractNNEF(
        _VERSION, check_io=False, dynamic_axes=dynamic_axes, specific_tract_binary_path=command
    )


def export_plain_module(module, inputs, axes, outputs, path: Path) -> Path:
    names = {"input_names": list(axes), "output_names": outputs}
    return export_model_to_nnef(module, inputs, path, _target(axes, path), **names)


def export_with_torch_to_nnef(wrapped, path: Path) -> Path:
    return export_model_to_nnef(
        deepcopy(wrapped),  # it changes the class of each parameter
        wrapped.input_example(),
        path,
        _target(wrapped.dynamic_axes, path),
        input_names=wrapped.input_names,
        output_names=wrapped.output_names,
        custom_extensions=wrapped.extensions,
        allow_same_io_names=True,
        log_level=logging.ERROR,
    )
