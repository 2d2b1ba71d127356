"""Quotes and lists users' words in messages, and guesses what a typo meant."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice
from typing import NamedTuple

_ALL_COMPARED = 64  # among more names, only neighbours in sorted order are, to stay linear
_NEIGHBOURS = 3
_LISTED = 8
_LONGEST_QUOTE = 200


def printable(text: str) -> str:
    """The text with its line breaks and control characters spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def quoted(word: object) -> str:
    text = str(word)
    more = "…" if len(text) > _LONGEST_QUOTE else ""
    return f"`{printable(text[:_LONGEST_QUOTE])}{more}`"


def full_listing(words: Iterable[object]) -> str:
    """For the words that a user must choose from or write, of which none may be left out."""
    return ", ".join(map(quoted, words))


def listing(words: Collection[object]) -> str:
    more = f" and {len(words) - _LISTED} more" if len(words) > _LISTED else ""
    return full_listing(islice(words, _LISTED)) + more


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


class Guess(NamedTuple):
    word: str
    sure: bool  # nothing else can have been meant, so it is safe to write into the file


class Vocabulary:
    """The words that are valid in one place. Only a model's names may be too many to list."""

    def __init__(self, words: Iterable[str], plural: str, *, in_full: bool = False) -> None:
        self.words = dict.fromkeys(words)
        self.plural, self._listing = plural, full_listing if in_full else listing

    def __contains__(self, word: object) -> bool:
        return word in self.words

    def guess(self, typo: str) -> Guess | None:
        folded = typo.lower()
        reach = min(len(typo) // 3, 3)
        candidates = self._candidates(folded)
        scored = sorted((_distance(folded, word.lower(), reach), word) for word in candidates)
        if scored and scored[0][0] <= reach:
            distance, word = scored[0]
            rivals = len(scored) > 1 and scored[1][0] <= min(reach, 2 * distance)
            # `states_2` is more likely another tensor than a slip for `states_1`.
            same_digits = re.sub(r"\D", "", typo) == re.sub(r"\D", "", word)
            close = distance <= min(len(typo) // 4, 2)
            certain = distance == 0 or len(self.words) <= _ALL_COMPARED
            return Guess(word, close and certain and same_digits and not rivals)
        partial = [w for w in candidates if folded in w.lower() or w.lower() in folded]
        if len(partial) == 1 and min(len(typo), len(partial[0])) > 2:
            return Guess(partial[0], False)
        return None

    def advice(self, guess: Guess | None) -> str:
        if guess:
            return f"did you mean {quoted(guess.word)}?"
        if not self.words:
            return f"there are no {self.plural}"
        return f"the {self.plural} are {self._listing(self.words)}"

    def _candidates(self, folded: str) -> Collection[str]:
        if len(self.words) <= _ALL_COMPARED:
            return self.words
        # One slip leaves either the start or the end of a word as it was.
        near: dict[str, None] = {}
        for key, order in zip((folded, folded[::-1]), self._sorted, strict=True):
            at = bisect_left(order, (key, ""))
            near.update(
                (word, None) for _, word in order[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
            )
        return near

    @cached_property
    def _sorted(self) -> list[list[tuple[str, str]]]:
        return [sorted((word.lower()[::step], word) for word in self.words) for step in (1, -1)]


def nearest_advice(typo: str, names: Collection[str]) -> str:
    """For names inside a model, which are too many to list, and too long to get right."""
    from difflib import get_close_matches

    words = Vocabulary(sorted(names), "names")
    if guess := words.guess(typo):
        return words.advice(guess)
    near = get_close_matches(typo, names, 3, 0)
    return f"the nearest names are {listing(near)}" if near else words.advice(None)


def _distance(a: str, b: str, reach: int) -> int:
    """Edits between two words, a swap of neighbours being one; `reach + 1` for any more."""
    if abs(len(a) - len(b)) > reach:
        return reach + 1
    same = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    if same is None:
        return abs(len(a) - len(b))
    a, b = a[same:], b[same:]
    rests = [(a[1:], b[1:]), (a[1:], b), (a, b[1:])]
    if a[1::-1] == b[:2]:
        rests.append((a[2:], b[2:]))
    best = reach + 1
    for rest in rests:
        if best > 1:
            best = min(best, 1 + _distance(*rest, best - 2))
    return best
