"""A finding about a registry, and the place in the file that it points at."""

from typing import Literal, NamedTuple, TypeAlias

from pydantic import Field

from remodeler.model.frozen import Frozen
from remodeler.model.spelling import Vocabulary, printable

# Keys and indices from the top of the registry, in its long form.
KeyPath: TypeAlias = tuple[str | int, ...]


class Excerpt(NamedTuple):
    """A source line, or a window on a long one, and the columns to underline, from 0."""

    text: str
    start: int
    end: int


class Diagnostic(Frozen):
    """One finding. `line` and `column` count from 1, and are None where there is no text."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    severity: Literal["error", "warning"] = "error"
    code: str
    message: str
    help: str | None = None

    # A validator says where by path; the document turns that into a position and an excerpt.
    path: KeyPath = Field(default=(), exclude=True, repr=False)
    on_key: bool = Field(default=False, exclude=True, repr=False)
    clashes_with: KeyPath | None = Field(default=None, exclude=True, repr=False)
    fix: tuple[str, str] | None = Field(
        default=None, exclude=True, repr=False
    )  # a word, and the right one
    guess: tuple[str, str] | None = Field(default=None, exclude=True, repr=False)  # if unsure too
    excerpt: Excerpt | None = Field(default=None, exclude=True, repr=False)

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def place(self) -> str:
        if self.line is None:
            parts = [self.file, ".".join(map(str, self.path))]
            return printable(": ".join(filter(None, parts)))
        return printable(f"{self.file or '<text>'}:{self.line}:{self.column}")

    def __str__(self) -> str:
        text = f"{self.severity}[{self.code}]: {self.message}"
        return ": ".join(filter(None, [self.place, text])) + (
            f" ({self.help})" if self.help else ""
        )


def error(
    code: str,
    path: KeyPath,
    message: str,
    help: str | None = None,
    *,
    on_key: bool = False,
    clashes_with: KeyPath | None = None,
) -> Diagnostic:
    return Diagnostic(
        code=code, path=path, message=message, help=help, on_key=on_key, clashes_with=clashes_with
    )


def warning(
    code: str, path: KeyPath, message: str, help: str, *, on_key: bool = False
) -> Diagnostic:
    return Diagnostic(
        severity="warning", code=code, path=path, message=message, help=help, on_key=on_key
    )


def unknown_word(
    code: str, path: KeyPath, message: str, word: str, known: Vocabulary, *, on_key: bool = False
) -> Diagnostic:
    """An error with a did-you-mean, and with a fix where only one word can have been meant."""
    guess = known.guess(word)
    return Diagnostic(
        code=code,
        path=path,
        message=message,
        help=known.advice(guess),
        on_key=on_key,
        fix=(word, guess.word) if guess and guess.sure else None,
        guess=(word, guess.word) if guess else None,
    )
