"""Patterns in names. `*` matches any text, and as little as it can, from the left."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def matches(pattern: str, names: Iterable[str]) -> dict[str, list[str]]:
    """The names that fit, each with the text of every `*`. The time is linear in their length."""
    head, *middle, tail = pattern.split("*")
    found = {}
    for name in names:
        at, end = len(head), len(name) - len(tail)
        if at > end or not (name.startswith(head) and name.endswith(tail)):
            continue
        stars = []
        for part in middle:  # the first place leaves the most for the rest, so none is tried again
            start = name.find(part, at, end)
            if start < 0:
                break
            stars.append(name[at:start])
            at = start + len(part)
        else:
            found[name] = [*stars, name[at:end]]
    return found


def filled(template: str, stars: Sequence[str]) -> str:
    """The template with these texts for its `*`s, in order, as far as they reach."""
    head, *rest = template.split("*", len(stars))
    return head + "".join(star + part for star, part in zip(stars, rest, strict=False))


def expanded(entries: Sequence[str], names: Sequence[str]) -> list[str]:
    """A list with each pattern's matches in its place, but for those that it has elsewhere.

    A pattern that matches nothing stays, so that it can be reported.
    """
    found: dict[str, None] = {}
    for entry in entries:
        fitting = matches(entry, names) if "*" in entry and entry not in names else {}
        found |= dict.fromkeys([n for n in fitting if n not in entries] if fitting else [entry])
    return list(found)
