"""Tracks the symbols of one inference: their spelling, and the origin of each fresh one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from remodeler.dims import Dim, DimSyntaxError, parse_dim, symbol, symbols_of

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ONE_WORD = re.compile(r"[^\W\d][\w.]*")
_NAMELESS = re.compile(r"\s*(|\?+|\*|None|-?\d+)\s*")


@dataclass(frozen=True, slots=True)
class Origin:
    """The node at which a size or a rank stopped being known."""

    node: str
    reason: str


def is_nameless(spelling: str) -> bool:
    """Whether a `dim_param` only says "dynamic", so that two of them need not be equal."""
    return not isinstance(spelling, str) or _NAMELESS.fullmatch(spelling) is not None


class Symbols:
    """Inside the algebra a symbol is an identifier; the model may spell it `batch size`."""

    def __init__(self) -> None:
        self.spellings: dict[str, str] = {}
        self.by_spelling: dict[str, str] = {}
        self.age: dict[str, int] = {}  # the order of creation
        self.origins: dict[str, Origin] = {}  # of the fresh symbols
        self._shared: dict[Hashable, Dim] = {}
        self._serials: Counter[str] = Counter()

    def named(self, spelling: str) -> Dim:
        """The symbol that the model spells so."""
        if spelling not in self.by_spelling:
            self.spell_as(self._add(self._unused(spelling)), spelling)
        return symbol(self.by_spelling[spelling])

    def invented(self, hint: str) -> Dim:
        """A new symbol for an input dim that has no name."""
        return self.named(self._unused(hint))

    def fresh(self, stem: str, origin: Origin, key: Hashable = None) -> Dim:
        """A symbol for a size known only at run time. Equal keys get the same one."""
        if key is not None and key in self._shared:
            return self._shared[key]
        self._serials[stem] += 1
        name = self._add(self._unused(f"{stem}_{self._serials[stem]}"))
        self.spell_as(name, name)
        self.origins[name] = origin
        self._shared[key] = symbol(name)
        return symbol(name)

    def find(self, key: Hashable) -> Dim | None:
        """The fresh symbol that was made for this key, if one was."""
        return self._shared.get(key)

    def spell_as(self, name: str, spelling: str) -> None:
        self.spellings[name] = spelling
        self.by_spelling[spelling] = name

    def spell(self, dim: Dim) -> str:
        """The dim in the model's own words. Within an expression, odd names get brackets."""
        text = str(dim)
        if text in self.spellings:
            return self.spellings[text]
        if all(self.spellings.get(name, name) == name for name in symbols_of(dim)):
            return text

        def operand(match: re.Match[str]) -> str:
            spelling = self.spellings.get(match[0], match[0])
            return spelling if _ONE_WORD.fullmatch(spelling) else f"({spelling})"

        return _IDENTIFIER.sub(operand, text)

    def read(self, text: str) -> Dim | None:
        """The inverse of `spell`; None unless the text is a dim over known symbols."""
        if text in self.by_spelling:
            return symbol(self.by_spelling[text])
        odd = [(spelling, name) for spelling, name in self.by_spelling.items() if spelling != name]
        for spelling, name in sorted(odd, key=lambda pair: -len(pair[0])):
            text = text.replace(spelling, name)
        try:
            dim = parse_dim(text)
        except DimSyntaxError:
            return None
        return dim if all(name in self.age for name in symbols_of(dim)) else None

    def is_fresh(self, dim: Dim) -> bool:
        return any(name in self.origins for name in symbols_of(dim))

    def is_newer(self, dim: Dim, age: int) -> bool:
        """Whether the dim uses a symbol that was made once `age` symbols existed."""
        return any(self.age[name] >= age for name in symbols_of(dim))

    def _add(self, name: str) -> str:
        self.age[name] = len(self.age)
        return name

    def _unused(self, spelling: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_]+", "_", spelling)
        if not _IDENTIFIER.fullmatch(name) or name in ("min", "max"):
            name = f"_{name}"
        while name in self.age or name in self.by_spelling:
            name += "_"
        return name
