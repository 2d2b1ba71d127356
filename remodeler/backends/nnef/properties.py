"""Metadata, as the fragment from which tract reads a model's properties."""

from __future__ import annotations

import re
from collections.abc import Mapping

EXTENSIONS = ["KHR_enable_fragment_definitions", "KHR_enable_operator_expressions"]


def properties(metadata: Mapping[str, str]) -> list[str]:
    """Khronos's parser takes no fragment without a parameter."""
    pairs = (f"        ({_string(key)}, {_string(text)})" for key, text in metadata.items())
    return [
        "fragment tract_core_properties(unused: scalar = 0.0) -> (properties: (string, string)[])",
        "{",
        "    properties = [",
        ",\n".join(pairs),
        "    ];",
        "}\n",
    ]


def _string(text: str) -> str:
    """tract needs quotes escaped. Khronos's parser has no escape, so no part holds its own kind."""
    parts = re.split(r'("+)', text) if '"' in text else [text]
    escaped = (re.sub(r"""[\\"']""", r"\\\g<0>", part) for part in parts if part or not text)
    return " + ".join(f"'{part}'" if '"' in part else f'"{part}"' for part in escaped)
