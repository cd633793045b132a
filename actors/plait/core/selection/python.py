"""Narrows pytest, through `PYTEST_ADDOPTS`, which also reaches a run inside a script or a Makefile.

Pytest has no selection of its own, so a change reaches the test files that import it, however indirectly. The other
test files are ignored by name. A file that Plait does not take for a test is therefore still collected.
"""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from plait.core.findings.suites import belongs_to_tests, is_test
from plait.core.selection.runner import Change, Runner
from plait_protocol.values import Test

_MAX_OPTIONS = 100_000  # bytes; Linux refuses a variable of 128 KiB
_RUNS_UNSEEN_CODE = ("subprocess", "import_module", "__import__", "runpy", "walk_packages", "os.system", "pytester")


class Pytest(Runner):
    sources = re.compile(r"\.py$")
    failure = re.compile(r"(?m)^(?:FAILED|ERROR) (?P<path>[^\s:][^:\n]*?\.py)(?:(?:::\w+)*::(?P<name>\w+))?(?:[\[ ]|$)")
    nothing_ran = re.compile(r"(?m)^[= ]*(?:no tests ran|\d+ deselected(?:, \d+ warnings?)?) in [\d.]+s")

    def to_change(self, change: Change) -> str | None:
        imports = change.imports()
        importers = _importers(imports)
        if not all(path in imports and any(map(is_test, _closure([path], importers))) for path in change.paths):
            return None  # something other than an import loads that file
        unseen = filter(belongs_to_tests, self.snapshot.holding(_RUNS_UNSEEN_CODE))
        ignored = self._ignoring_all_but(_closure([*change.paths, *unseen], importers))
        return self._with(ignored) if ignored else None

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        names = sorted({name for _, name in tests})
        by_name = ["-k", " or ".join(names)] if all(name.isidentifier() for name in names) else []
        return self._with([*self._ignoring_all_but({path for path, _ in tests}), *by_name])

    def _ignoring_all_but(self, kept: Collection[str]) -> list[str]:
        """Ignores each other test file, or the outermost folder above it in which nothing is kept."""
        needed = {folder for path in kept for folder in _down_to(path)}
        tests = (path for path in self.snapshot.paths if self.follows(path) and is_test(path))
        ignored = (next((place for place in _down_to(path) if place not in needed), "") for path in tests)
        return [f"--ignore={self.relative(place)}" for place in dict.fromkeys(ignored) if place]

    def _with(self, options: Sequence[str]) -> str | None:
        words = shlex.join(options)
        if len(words.encode(errors="replace")) > _MAX_OPTIONS:
            return None
        return f'export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS-}} "{shlex.quote(words)}\n'


def _importers(imports: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Python also loads the packages above a file, and pytest the `conftest.py` files above a test."""
    importers = defaultdict(list)
    for path, imported in imports.items():
        names = ("__init__.py", "conftest.py") if belongs_to_tests(path) else ("__init__.py",)
        above = (posixpath.join(folder, name) for folder in ("", *_down_to(path)) for name in names)
        for each in (*imported, *filter(imports.__contains__, above)):
            importers[each].append(path)
    return importers


def _closure(paths: Iterable[str], importers: Mapping[str, Sequence[str]]) -> set[str]:
    """The paths, and every file that imports one of them, however indirectly."""
    pending = list(paths)
    found = set(pending)
    while pending:
        new = set(importers.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def _down_to(path: str) -> Iterator[str]:
    """The folders above a path, outermost first, and then the path."""
    return (path[: slash.start()] for slash in re.finditer("/|$", path))
