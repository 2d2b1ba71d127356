"""Finds characters that look like a space or like nothing, as in text pasted from the web."""

from __future__ import annotations

import unicodedata

from remodeler.schema.tree import Unreadable

_SPACE = "[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]"
_BLANK = "[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\u3164\ufeff]"
# They are compiled on first use, which a file in ASCII never comes to.
UNSEEN = f"{_SPACE}|{_BLANK}"
# Between two words of a text they may be meant, as a joiner is within a word of some scripts.
MISPLACED = rf"""(?x)
    (?<![^\s:,\[\]{{}}"']){_SPACE} | (?<=(?<!\S)-){_SPACE} | {_SPACE}(?![^\s:,#\[\]{{}}"'])
    | (?<![^\x00-\x7f]){_BLANK} | {_BLANK}(?![^\x00-\x7f])"""


def unseen_character(text: str, offset: int, more_help: str = "") -> Unreadable:
    character = text[offset]
    named = f"U+{ord(character):04X} ({unicodedata.name(character).lower()})"
    if character.isspace():
        message, help = f"this is the special space {named}", "type a plain space in its place"
    else:
        message, help = f"the invisible character {named} stands here", "delete it"
    return Unreadable("syntax", offset, message, help + more_help)
