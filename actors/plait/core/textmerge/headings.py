"""Finds new text that a merge has put under another heading than its author chose.

A heading is a title in prose, a `[section]` in INI and TOML, a parent key in YAML, or a target in a Makefile. In
prose, the versions in the titles further up count too, so that `Fixed` under 1.2 is not `Fixed` under 1.3.
"""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from posixpath import basename

from plait.core.textmerge.languages import is_prose
from plait.core.textmerge.outline import COMMENT, rows
from plait.core.textmerge.placement import Place, merged_counts
from plait.core.textmerge.tokens import WORD

INDENTED = re.compile(r".*\.(?:ya?ml|mk)|(?:GNU)?[Mm]akefile|[Jj]ustfile")
SECTIONED = re.compile(r".*\.(?:toml|ini|cfg|conf|service|desktop)|\.\w+(?:rc|config|modules)|\.flake8|Pipfile")
TITLE = re.compile(rb"(#{1,6}|={1,6})[ \t]+(\S.*)")
UNDERLINE = re.compile(rb"""([-=~^"*+#`])\1{2,}\s*""")
VERSION = re.compile(rb"\d+(?:\.\d+)+|\d{4}-\d\d-\d\d")


def under_wrong_heading(path: str, base: bytes, ours: bytes, theirs: bytes, merged: bytes) -> set[Place]:
    """Each new line that is under the wrong heading, with that heading. A reworded heading counts as the same one."""
    if not (actual := _under_headings(path, merged)):
        return set()
    old, mine, yours = (_under_headings(path, text) for text in (base, ours, theirs))
    wanted = merged_counts(old, mine, yours)
    new = (_lines(mine) | _lines(yours)) - _lines(old)
    chosen: dict[bytes, list[bytes]] = {}
    for line, heading in wanted - actual:
        if line in new:
            chosen.setdefault(line, []).append(heading)
    before, after = ({_title(heading) for _, heading in places} for places in (old, actual))

    def is_reworded(was: bytes, now: bytes) -> bool:
        is_renamed = _title(was) not in after and _title(now) not in before
        return is_renamed and was.removesuffix(_title(was)) == now.removesuffix(_title(now))

    return {
        (line, _title(now))
        for line, now in actual - wanted
        if line in chosen and not any(is_reworded(was, now) for was in chosen[line])
    }


def _lines(places: Counter[Place]) -> Counter[bytes]:
    return Counter(line for line, _ in places.elements() if WORD.search(line))


def _title(heading: bytes) -> bytes:
    return heading.rpartition(b"\n")[2]


def _under_headings(path: str, text: bytes) -> Counter[Place]:
    """Each line with its heading. A heading is a title, below a line for each version that it stands under."""
    if is_prose(path):
        return Counter(_under_titles(text, is_markdown=path.lower().endswith((".md", ".mdx", ".markdown"))))
    if INDENTED.fullmatch(basename(path)):
        lines = (row for row in rows(text) if not COMMENT.match(row.text))
        return Counter((row.text, row.parents[-1].text if row.parents else b"") for row in lines)
    return Counter(_under_sections(text) if SECTIONED.fullmatch(basename(path)) else ())


def _under_sections(text: bytes) -> Iterator[Place]:
    section = b""
    for row in rows(text):
        if found := re.fullmatch(rb"(\[+[^=,]+\])\s*(?:#.*)?", row.text):
            section = found[1]
            yield b"", section
        elif not COMMENT.match(row.text):
            yield row.text, section


def _under_titles(text: bytes, *, is_markdown: bool) -> Iterator[Place]:
    titles: dict[int, bytes] = {}
    styles, heading, in_fence = [b"=", b"-"] if is_markdown else [], b"", False
    for line, below in pairwise([*text.removeprefix(BOM_UTF8).splitlines(), b""]):
        in_fence ^= is_markdown and line.lstrip().startswith((b"```", b"~~~"))
        level, title = 0, line.strip()
        if in_fence or not WORD.search(line):
            pass
        elif found := TITLE.match(line):
            level, title = len(found[1]), found[2].strip()
        elif (found := UNDERLINE.fullmatch(below)) and (found[1] in styles or not is_markdown):
            if found[1] not in styles:
                styles.append(found[1])
            level = styles.index(found[1]) + 1
        elif not is_markdown and re.match(rb"(?i)(?:v|version )?\d+\.\d[\w.-]*(?::| [(/-].*)?$|unreleased:?$", title):
            level = 0 if line[:1].isspace() else 1
        if level:
            titles = {above: each for above, each in titles.items() if above < level} | {level: title}
            heading = b"\n".join([*VERSION.findall(b" ".join(titles.values())), title])
        yield b"" if level else title, heading
