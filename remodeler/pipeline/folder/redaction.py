"""Removes this machine's folders from a message before it is stored beside an artifact."""

from __future__ import annotations

import os
import re

_ROOT = re.compile(r"(?:file://|(?<![\w./\\)\]]))(/|[A-Za-z]:[\\/])(?=[^\s/\\])")
_END_OF_NAME = re.compile(r"""[/\\\s'"`:,;)\]]|\.(?!\w)|$""")
_FOLDERS_OF_A_FILE = re.compile(r"""[^\s'"`]*[/\\](?=[^\s/\\]+\.[a-z]\w{0,8}\b(?![/\\]))""")
_LONGEST = 1024


def without_folders(text: str) -> str:
    """Each absolute path keeps its file's name. An ONNX node such as `/encoder/Add` stays whole."""
    done = 0
    while root := _ROOT.search(text, done):
        rest = text[root.start(1) :]
        if cut := _length_of_folders(rest):
            is_folder = rest[cut - 1] not in "/\\"
            text = text[: root.start()] + ("…" if is_folder else "") + rest[cut:]
        done = root.start() if cut else root.end()
    return text


def _length_of_folders(text: str) -> int:
    """The disk is asked, since a folder's name may hold a space."""
    ends = (each.start() for each in _END_OF_NAME.finditer(text, 2, _LONGEST))
    cut = max((end for end in ends if os.path.isdir(text[:end])), default=0)  # noqa: PTH112
    if cut and text[cut : cut + 1] in ("/", "\\"):
        cut += 1
    gone = _FOLDERS_OF_A_FILE.match(text, cut)  # such as a temporary one
    return gone.end() if gone else cut
