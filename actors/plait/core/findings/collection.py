"""Says whether the check's test runner would still find a test that has moved."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import pairwise

from plait.core.findings.check_definition import RUNNER, Definition

Condition = Callable[[str], object]  # what a runner requires of a test's path

_SKIPPED_FOLDERS = (".*", "node_modules", "build", "dist", "venv", "*.egg", "_darcs", "CVS", "{arch}", "__pycache__")
_SKIPPED_BY_GO = re.compile(r"(^|/)(testdata/|vendor/|[_.])")
_FOUND_BY_JEST = re.compile(r"(^|/)__tests__/|(^|[/.])(test|spec)\.\w+$")
_EXCLUDING = ("--ignore", "--ignore-glob", "--exclude", "--deselect")


class Collection:
    """Guesses a runner's conditions. A new path need only meet those that the old path met, so bad guesses are safe."""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition

    def loses(self, old: str, new: str) -> bool:
        return old != new and any(holds(old) and not holds(new) for holds in self._conditions)

    @cached_property
    def _conditions(self) -> list[Condition]:
        """Found only on demand, since that reads several files and few changes move a test."""
        return list(_conditions_of(self._definition))


def _conditions_of(definition: Definition) -> Iterator[Condition]:
    names: list[str] = []
    skipped: list[str] = []
    roots: list[str] = []
    runs = list(_runs(definition)) or [(".", ())]  # if no runner is found, assume one in the root
    for folder, arguments in runs:
        options = definition.pytest_options(folder)
        names += options.get("python_files", [])
        skipped += options.get("norecursedirs", [])
        named, excluded = _paths([*options.get("addopts", []), *arguments])
        roots += (posixpath.join(folder, path) for path in (*named, *options.get("testpaths", [])))
        yield partial(_is_outside, [posixpath.join(folder, path) for path in excluded])
    yield partial(_is_within, roots)
    yield partial(_is_within, [folder for folder, _ in runs])
    yield partial(_avoids, skipped or _SKIPPED_FOLDERS)
    yield lambda path: "src/test/" in path and path.endswith((".java", ".kt"))
    yield lambda path: path.endswith(".go") and not _SKIPPED_BY_GO.search(path)
    if definition.mentions(r"\b(unittest|manage\.py)\b") and not definition.mentions(r"\bpytest\b"):
        names = ["test*.py"]
    yield partial(_is_named, names or ["test_*.py", "*_test.py"])
    if definition.mentions(r"\b(jest|vitest|react-scripts)\b"):
        yield _FOUND_BY_JEST.search


def _runs(definition: Definition) -> Iterator[tuple[str, Sequence[str]]]:
    """The folder and the arguments of each run of a test runner."""
    for folder, words in definition.programs:
        for index, word in enumerate(words):
            if RUNNER.fullmatch(posixpath.basename(word)) or (words[0], word) in (("go", "test"), ("node", "--test")):
                yield folder, words[index + 1 :]
                break


def _paths(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The arguments that may name where the runner looks for tests, and the arguments that exclude a path."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("-") else [word])]
    excluded = [word for option, word in pairwise(words) if option in _EXCLUDING]
    return [word.removesuffix("...") for word in words if not word.startswith("-") and word not in excluded], excluded


def _is_within(roots: Sequence[str], path: str) -> bool:
    patterns = (posixpath.normpath(root).replace("**/", "*") for root in roots)
    return any(root == "." or fnmatchcase(path, root) or fnmatchcase(path, f"{root}/*") for root in patterns)


def _is_outside(roots: Sequence[str], path: str) -> bool:
    return not _is_within(roots, path)


def _avoids(folders: Sequence[str], path: str) -> bool:
    *parents, _ = path.split("/")
    return not any(fnmatchcase(name, folder) for name in parents for folder in folders) and _is_outside(folders, path)


def _is_named(patterns: Sequence[str], path: str) -> bool:
    return any(fnmatchcase(posixpath.basename(path), posixpath.basename(pattern)) for pattern in patterns)
