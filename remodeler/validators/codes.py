"""The explanation of each diagnostic, for `check --explain` and for the manual."""

from __future__ import annotations

from importlib.resources import files
from textwrap import fill, indent
from typing import NamedTuple

import yaml

from remodeler.model.errors import RemodelerError
from remodeler.model.spelling import Vocabulary, quoted


class Code(NamedTuple):
    """`example` is a registry that gets this code, for the model of `EXAMPLE_MODEL`."""

    text: str
    example: str | None = None
    severity: str = "error"
    target: str | None = None  # the example needs `check --target`
    needs_model: bool = False  # only `check --model` finds it


EXAMPLE_MODEL = (
    "a subnet `net` with inputs `audio` (float32 [BATCH, 80, TIME]) and `length` (int64 [BATCH]), "
    "and outputs `features` (float32 [BATCH, TIME - 2, 64]) and `spectrum` (complex64 [BATCH])"
)


def catalogue() -> dict[str, Code]:
    texts = sorted(
        (f for f in files(__package__).iterdir() if f.name.endswith("codes.yaml")), key=str
    )
    entries = {code: each for f in texts for code, each in yaml.safe_load(f.read_bytes()).items()}
    return {code: Code(**entries[code]) for code in sorted(entries)}


def explanation(code: str) -> str:
    codes = catalogue()
    name = code.strip().lower().replace("_", "-")
    if name not in codes:
        known = Vocabulary(codes, "codes", in_full=True)
        raise RemodelerError(f"there is no code {quoted(code)}: {known.advice(known.guess(name))}")
    entry = codes[name]
    parts = [f"{entry.severity}[{name}]", fill(entry.text, 80)]
    if entry.example:
        parts += [
            fill(f"For example, for {EXAMPLE_MODEL}:", 80),
            indent(entry.example.rstrip(), "    "),
        ]
    return "\n\n".join(parts)
