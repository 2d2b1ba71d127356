"""Saves an opened model under another name, so that it still finds its external weights."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from remodeler.model.errors import RemodelerError
from remodeler.onnxgraph.file.external_data import repack
from remodeler.onnxgraph.file.file import OnnxFile, open_model
from remodeler.schema.atomic import refuse_to_replace

_DIGEST_KEY = "remodeler.weights_sha256"  # tells a data file of ours from a user's of that name


def save_as(file: OnnxFile, output: Path, *, force: bool = False) -> None:
    """In the model's own folder the weights are shared. Elsewhere they go to `OUTPUT.data`."""
    refuse_to_replace([output], file.weight_files, "holds the model's weights: choose another name")
    if file.weight_files and os.path.realpath(output.parent) != os.path.realpath(file.path.parent):
        data = output.with_name(f"{output.name}.data")
        refuse_to_replace([output, data], [file.path, *file.weight_files])
        if os.path.lexists(data) and not force and not _is_ours(data, output):
            raise RemodelerError(
                f"the model's external weights would replace {data}, which was not written by "
                "this command or has changed since: choose another name, or pass --force"
            )
        repack(file.model, file.path.parent, data)
        notes = file.model.metadata_props
        note = next((note for note in notes if note.key == _DIGEST_KEY), None)
        (note or notes.add(key=_DIGEST_KEY)).value = _digest(data)
    file.save(output)


def _is_ours(data: Path, model: Path) -> bool:
    with suppress(RemodelerError, OSError), open_model(model) as earlier:
        notes = earlier.model.metadata_props
        return any(note.key == _DIGEST_KEY and note.value == _digest(data) for note in notes)
    return False


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
