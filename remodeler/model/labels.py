"""The names of an output's classes, which a registry lists or keeps in a text file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from remodeler.model.fields import read_text
from remodeler.model.spelling import counted, quoted

_MOST_BYTES = 2**23
_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    file: str | None = None  # as the registry spells it


@contextmanager
def files_beside(registry: str | None) -> Iterator[None]:
    """Without a registry's path, a file of labels is found from the working folder."""
    token = _folder.set(Path(registry).parent if registry else None)
    try:
        yield
    finally:
        _folder.reset(token)


def labels_text(names: Sequence[str]) -> str:
    shown = [*names[:3], "…"] if len(names) > 4 else names
    return f"{counted(len(names), 'name')}: {', '.join(shown)}"


def _read_labels(value: object) -> Labels:
    if isinstance(value, Labels):
        return value
    if isinstance(value, list | tuple) and value:
        return Labels(tuple(read_text(each, "the name of a class") for each in value))
    file = read_text(value or "", "a list of names, or the path of a text file")
    path = (_folder.get() or Path()) / file
    try:
        if not path.is_file():
            raise ValueError(f"there is no file {quoted(path)}")
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"{quoted(path)} is past the limit of {_MOST_BYTES >> 20} MiB")
        encoding = json.detect_encoding(path.read_bytes())  # as for the registry itself
        lines = path.read_text(encoding).rstrip().split("\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not UTF-8"
        raise ValueError(f"cannot read {quoted(path)}: {cause}") from None
    names = [line.strip() for line in lines]
    if "" in names:  # skipping it would move every later class
        raise ValueError(f"line {names.index('') + 1} of {quoted(path)} names no class")
    return Labels(tuple(read_text(name, "the name of a class") for name in names), file)


_TEXT = ["string", "number", "boolean"]
LabelsField = Annotated[
    Labels,
    PlainValidator(_read_labels),
    PlainSerializer(lambda labels: labels.file or list(labels.names)),
    WithJsonSchema(
        {
            "type": [*_TEXT, "array"],
            "minLength": 1,
            "minItems": 1,
            "items": {"type": [*_TEXT, "null"], "minLength": 1},
        }
    ),
]
