"""Syntax colour, from Pygments."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Comment, Generic, Keyword, Name, Number, String, _TokenType
from pygments.util import ClassNotFound

MAX_LINE = 1000  # characters; some lexers are very slow on minified code

Piece = tuple[str, str]  # a CSS class, and text

_CLASSES = {
    Comment: "comment",
    String: "green",
    Number: "amber",
    Keyword: "violet",
    Name.Function: "blue",
    Name.Class: "blue",
    Name.Tag: "blue",
    Name.Builtin: "teal",
    Name.Decorator: "teal",
    Name.Attribute: "teal",
    Generic.Heading: "bold",
    Generic.Subheading: "bold",
}


def coloured(lines: Sequence[str], *, path: str = "", language: str = "") -> list[list[Piece]]:
    """Each line's pieces, which together are always exactly that line."""
    plain: list[list[Piece]] = [[("", line)] for line in lines]
    if (lexer := _lexer(PurePosixPath(path).name, language)) is None:
        return plain
    found: list[list[Piece]] = [[]]
    source = "".join(f"{line}\n" if len(line) <= MAX_LINE else "\n" for line in lines)
    for _, kind, text in lexer.get_tokens_unprocessed(source):
        for number, part in enumerate(text.split("\n")):
            if number:
                found.append([])
            if found[-1] and found[-1][-1][0] == _class_of(kind):
                part = found[-1].pop()[1] + part
            if part:
                found[-1].append((_class_of(kind), part))
    for number, pieces in enumerate(found[: len(lines)]):
        if "".join(text for _, text in pieces) == lines[number]:
            plain[number] = pieces
    return plain


@lru_cache(maxsize=512)
def _lexer(name: str, language: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name) if name else get_lexer_by_name(language)
    except ClassNotFound:
        return None


@cache
def _class_of(kind: _TokenType) -> str:
    return next((name for parent, name in _CLASSES.items() if parent in kind.split()), "")
