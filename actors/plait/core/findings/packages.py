"""Finds the changed packages of a monorepo whose tests the check may never run.

What a check runs cannot be read from its command, so an experiment decides: with a package's test files made to fail
as they load, a check that runs them fails too. That costs a run, so it is spared where the command names a tool that
goes through every package.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from plait.core.findings.check_definition import Definition
from plait.core.findings.suites import belongs_to_tests, is_test

MAX_PACKAGES = 3
UNLOADABLE = b"(This test file is made to fail, to see whether the check runs it.\n"

# Each manifest, with the commands that run the tests of every such package.
_RUN_BY_ALL = {
    "package.json": r"\b(turbo|lerna|nx|workspaces|recursive)\b|\s-(r|ws)\b|--filter\W+\*",
    "Cargo.toml": r"\bcargo\b.*--(workspace|all)\b",
    "pom.xml": r"\bmvnw?\b(?!.*\s(-pl|--projects)\b)",
    **dict.fromkeys(("build.gradle", "build.gradle.kts"), r"\bgradlew?\b[^:]*$"),
    **dict.fromkeys(("pyproject.toml", "setup.py", "go.mod", "Gemfile", "composer.json"), ""),
}
_TEST_SCRIPT = re.compile(rb'"test"\s*:\s*"(?![^"]*no test specified)')


def folders_above(paths: Iterable[str]) -> set[str]:
    """The folders that may be packages: neither the root, nor a fixture among tests."""
    folders = {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}
    return {folder for folder in folders if not belongs_to_tests(f"{folder}/file")}


def doubtful_packages(
    changed: Sequence[str], files: Iterable[str], read: Callable[[str], bytes | None], check: Definition
) -> Iterator[str]:
    """The innermost package of each changed file. `files` are at least those in the folders above them."""
    manifests: dict[str, list[str]] = {}
    for folder, name in map(posixpath.split, files):
        if name in _RUN_BY_ALL:
            manifests.setdefault(folder, []).append(name)
    innermost = (max(folders_above([path]) & manifests.keys(), key=len, default="") for path in changed)
    for folder in filter(None, dict.fromkeys(innermost)):
        known = [name for name in manifests[folder] if _RUN_BY_ALL[name] and check.mentions(_RUN_BY_ALL[name])]
        if known == ["package.json"] and not _TEST_SCRIPT.search(read(f"{folder}/package.json") or b""):
            known = []  # the tool passes over a package with no script
        if not known:
            yield folder


def tests_of(package: str, files: Iterable[str]) -> list[str]:
    return [path for path in files if is_test(posixpath.relpath(path, package))]
