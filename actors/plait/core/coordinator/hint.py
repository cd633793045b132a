"""Facts about a request, for the planner: its list items, and the files and definitions that it names.

The planner reads the same words, so the hint does not interpret them. It goes by layout and spelling alone, which
works in any language. Every pattern takes linear time, since a request can hold 200,000 characters of anything.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from plait.core.text import one_line

_MOST = 24  # of each kind of fact
_MAX_CHARS = 100  # of one fact
_MOST_MEANINGS = 4  # of one name, such as __init__.py
_DEEPEST = 20  # folders in a path

_FENCE = re.compile(r"\s*+(?:[-*+] |\d{1,3}[.)] )?(`{3,}+|~{3,}+)([^`]*+)$")
_ITEM = re.compile(r"(\s*+)(?:[-*+] |•|\d{1,3}(?:[.)](?:\s|(?=[^\x00-\x7f]))|[、．）])|[(（]\d{1,3}[)）])(?=.*\w)")
_URL = re.compile(r"://[!-~]*+")
_HUNK = re.compile(r"^@@ -\d.*+(?>(?:\n[-+ ].*+)*)", re.MULTILINE)  # of a diff that was pasted with no fence
_DIFF_SIDE = re.compile(r"^(?:diff --git .*+|--- a/|\+\+\+ b/)", re.MULTILINE)
_WORD = re.compile(r"(?>(?:[^\W\u2e80-\U0010ffff]|[./-])+)")  # Chinese has no spaces, so it ends a word
_PLAIN_WORD = re.compile("[a-z]*")
_NAME = re.compile(r"(`?)([A-Za-z_]\w*+(?>(?:(?:\.|::)[A-Za-z_]\w*+)*))(`|\((?!e?s\))|)", re.ASCII)
_COMPOUND = re.compile(r"[A-Za-z0-9]_[A-Za-z0-9]|[a-z]{2}[A-Z][a-z]{2}")


class Hint(Struct, frozen=True):
    items: tuple[str, ...]  # at the outermost level, with their markers
    files: tuple[str, ...]  # and folders, by their paths in the file map
    unmapped_files: tuple[str, ...]  # new, or left out of a map that was cut short
    definitions: tuple[str, ...]  # names that are spelled as code. Nothing has looked them up.

    def advice(self) -> str:
        facts = (
            ("The first line of each of its list items:\n", "\n", self.items),
            ("It names these of the project's files: ", ", ", self.files),
            ("These names look like files too, but are not shown above: ", ", ", self.unmapped_files),
            ("It spells these names as code: ", ", ", self.definitions),
        )
        lines = [title + gap.join(_some(found)) for title, gap, found in facts if found]
        return "\n".join(lines) or "No list, file or definition was found in it."


def hint(request: str, file_map: str) -> Hint:
    """Only a file of the project counts inside a code block, as in a pasted traceback."""
    request, paths = _DIFF_SIDE.sub("", _URL.sub(" ", request)), list(_paths(file_map))
    lines = list(_outside_code_blocks(_HUNK.sub("", request).splitlines()))
    prose = "\n".join(lines)
    files = _files_named(request, paths)
    extensions = {_extension(path) for path in paths} - {""}
    mapped = {word for name in files for word in _words(name)}
    unmapped = [word for word in _words(prose) if word not in mapped and _extension(word) in extensions]
    unmapped = [word for word in unmapped if not word.startswith("/")]  # those lie outside the project
    not_code = {*mapped, *unmapped}
    code = _WORD.sub(lambda word: " " if word[0].rstrip(".") in not_code else word[0], prose)
    return Hint(
        _items(lines), _unique(path for found in files.values() for path in found), tuple(unmapped), _names(code)
    )


def _outside_code_blocks(lines: Iterable[str]) -> Iterator[str]:
    opening = ""
    for line in lines:
        fence = _FENCE.match(line)
        if not opening and fence:
            opening = fence[1]
        elif not opening:
            yield line
        elif fence and fence[1].startswith(opening) and not fence[2].strip():
            opening = ""


def _items(lines: Iterable[str]) -> tuple[str, ...]:
    items = [(len(found[1]), line.strip()) for line in lines if (found := _ITEM.match(line))]
    outermost = min((indent for indent, _ in items), default=0)
    return tuple(item for indent, item in items if indent < outermost + 2)


def _paths(file_map: str) -> Iterator[str]:
    """The files and folders in a map, whose lines read `folder/: subfolder/ (3), file, … 2 more`."""
    for line in file_map.splitlines():
        folder, _, names = line.partition("/: ")
        for name in names.split(", "):
            if not name.startswith("… "):
                yield f"{folder}/{''.join(name.partition('/')[:2])}".removeprefix("./")


def _files_named(request: str, paths: Sequence[str]) -> dict[str, list[str]]:
    """The paths that each name in the request may mean. A name can leave out a path's first folders."""
    meanings = defaultdict(list)
    for path in paths:
        for ending in _endings(path):
            for name in {ending, ending.rstrip("/")}:
                if not _PLAIN_WORD.fullmatch(name):  # "test" is a word before it is bin/test
                    meanings[name].append(path)
    found = {}
    for word in _words(request):
        if word.startswith("/"):  # the project's root is somewhere along an absolute path
            found[word] = [ending for ending in _endings(word) if ending in meanings.get(ending, ())][:1]
        else:
            found[word] = meanings.get(word.removeprefix("./"), [])
    # A name with a space or a Chinese character in it is no single word.
    found |= {
        name: meanings[name] for name in meanings if "." in name and not _WORD.fullmatch(name) and name in request
    }
    return {name: meant[:_MOST_MEANINGS] for name, meant in found.items() if meant}


def _endings(path: str) -> list[str]:
    parts = path.split("/")[-_DEEPEST:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _names(prose: str) -> tuple[str, ...]:
    """Names in backticks, before a parenthesis, in snake_case or in camelCase."""
    found = _NAME.findall(prose)
    return _unique(name for left, name, right in found if right == "(" or (left and right) or _COMPOUND.search(name))


def _words(text: str) -> tuple[str, ...]:
    return _unique(word.rstrip(".") for word in _WORD.findall(text))


def _extension(path: str) -> str:
    stem, _, extension = path.rpartition("/")[2].rpartition(".")
    return extension if stem and not extension.isdigit() else ""


def _unique(found: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(found))


def _some(facts: Sequence[str]) -> list[str]:
    more = [f"… {len(facts) - _MOST} more"] if len(facts) > _MOST else []
    return [*(one_line(fact, _MAX_CHARS) for fact in facts[:_MOST]), *more]
