"""Escapes users' words for Markdown, so that they stay plain text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from remodeler.model.spelling import printable


def code(text: object) -> str:
    """Nothing in a code span is markup, a link or a mention."""
    shown = printable(str(text))
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    pad = " " if len(fence) > 1 or shown != shown.strip() else ""
    return f"{fence}{pad}{shown}{pad}{fence}"


def sentence(message: str) -> str:
    """One of our messages, whose names stand in backticks and hold none themselves."""
    parts = message.split("`")
    if len(parts) % 2 == 0:
        return code(message)
    return "".join(
        code(part) if i % 2 else re.sub(r"[\\*_\[\]<>&~$]", r"\\\g<0>", printable(part))
        for i, part in enumerate(parts)
    )


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(header)
    lines = (titles, ["---"] * len(titles), *rows)
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
