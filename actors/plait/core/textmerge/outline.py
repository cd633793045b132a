"""The structure that indentation gives to a text in any language: which lines each line stands under."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

MAX_DEPTH = 12  # of the parents that a line remembers

# A line that goes on with the one that began at its indentation, as `else` does with `if`.
CONTINUES = re.compile(rb"[)\]}{]|(?:elif|else|elsif|except|finally|catch|rescue|ensure|end)\b(?!\s*=|:\s+\S)")
COMMENT = re.compile(rb"#(?![a-z\[!])|//|/\*|\*[ /]|\*$|--[ -]|;")


class Row(NamedTuple):
    """A line that is not blank. Its `text` has no indentation, and no comma or backslash at its end."""

    number: int
    text: bytes
    parents: tuple["Row", ...]  # outermost first

    @property
    def parent(self) -> int:
        return self.parents[-1].number if self.parents else -1


def rows(text: bytes) -> Iterator[Row]:
    open_rows: list[tuple[float, Row]] = []
    for number, line in enumerate(text.removeprefix(BOM_UTF8).splitlines()):
        if not (content := line.strip()):
            continue
        # YAML lets a list stand at the indentation of its key, so an item counts as a little deeper.
        depth = len(line) - len(line.lstrip()) + (0.5 if content.startswith(b"- ") else 0)
        above, continues = open_rows.copy(), CONTINUES.match(content)
        while above and (above[-1][0] > depth or (above[-1][0] == depth and not continues)):
            above.pop()
        row = Row(number, content.rstrip(b" \t,\\"), tuple(row for _, row in above))
        if not COMMENT.match(content):  # a comment may stand at any indentation
            open_rows = [*above[1 - MAX_DEPTH :], (depth, row)]
        yield row
