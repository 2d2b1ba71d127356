"""Reports the ignore comments that accept no warning, and says why."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from remodeler.model.diagnostic import unknown_word, warning
from remodeler.model.spelling import Vocabulary, quoted
from remodeler.schema.document import Document
from remodeler.schema.tree import Fault
from remodeler.validators.codes import Code, catalogue


def unused_ignores(
    document: Document, faults: Sequence[Fault], was_tried: Callable[[Code], bool]
) -> Iterator[Fault]:
    """`was_tried` tells whether this run could have found a warning at all."""
    line_of = document.source.line_of
    warned = {(f.diagnostic.code, line_of(f.at.start)) for f in faults if not f.diagnostic.is_error}
    idle = [each for each in document.acceptances if (each.code, each.line) not in warned]
    codes = catalogue() if idle else {}
    known = Vocabulary(
        (code for code in codes if codes[code].severity != "error"), "warnings", in_full=True
    )
    for code, line, at in idle:
        if not code:
            help = "write `# remodeler: ignore[CODE]`"
            yield Fault(warning("unused-ignore", (), "this comment names no code", help), at)
        elif code not in codes:
            found = unknown_word(
                "unused-ignore", (), f"there is no code {quoted(code)}", code, known
            )
            yield Fault(found.model_copy(update={"severity": "warning"}), at)
        elif code not in known:
            message = f"{quoted(code)} is an error, and only a warning can be accepted"
            yield Fault(warning("unused-ignore", (), message, "remove the comment"), at)
        elif codes[code].severity == "warning" and was_tried(codes[code]):
            message = f"line {line} has no warning {quoted(code)}"
            yield Fault(warning("unused-ignore", (), message, "remove the comment"), at)
