"""Carries out a `Check` that asks for only some tests, and reads from any failure which tests failed.

A narrowed run counts only if it passes, or if its report names a test that failed. Any other failure may come from the
narrowing itself, as when a floor on coverage is missed, and then the whole check runs.
"""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from plait.adapters import detect
from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.runner import CheckRunner
from plait.adapters.git.program import readable
from plait.adapters.git.repository import Repository
from plait.adapters.worktrees.workspace import Workspace
from plait.core import effects as fx
from plait.core.findings.suites import belongs_to_tests
from plait.core.selection import NOTHING, Change, Suite

_GRAPH_SECONDS = 60
_MAX_ROOTS = 200


class NarrowingCheckRunner:
    def __init__(self, whole: CheckRunner, workspace: Workspace) -> None:
        self._whole, self._workspace, self.relock = whole, workspace, whole.relock

    async def check(self, effect: fx.Check) -> fx.Checked:
        whole = replace(effect, since=None, only=())
        if not ((repository := self._workspace.repository) and effect.commit):
            return await self._whole.check(whole)
        files = CommitSnapshot(repository, effect.commit, effect.command)
        command = await run_to_completion(self._narrowed, effect, files) if effect != whole else None
        if command == NOTHING:
            return fx.Checked(True, "", partial=True)
        if command:
            checked = replace(await self._run(replace(whole, command=command), files), tree="", partial=True)
            if not checked.failed and files.suite.ran_nothing(checked.output):
                if effect.only:
                    return replace(checked, passed=True)
            elif checked.passed or checked.failed or checked.error or checked.refused:
                return checked
        return await self._run(whole, files)

    async def _run(self, effect: fx.Check, files: "CommitSnapshot") -> fx.Checked:
        if (checked := await self._whole.check(effect)).passed or checked.error:
            return checked
        return replace(checked, failed=await run_to_completion(lambda: files.suite.failed(checked.output)))

    def _narrowed(self, effect: fx.Check, files: "CommitSnapshot") -> str | None:
        if not (effect.since and effect.holder):
            return files.suite.to_tests(effect.only)
        folder, changed = self._workspace.folder_of(effect.holder).path, files.changed_since(effect.since)
        start = folder / self._workspace.start_folder
        return files.suite.to_change(Change(effect.since, changed, lambda: python_imports(folder, start, files.paths)))


class CommitSnapshot:
    """A `Snapshot`, and the suite that the check has in it. Nothing is read until it is needed."""

    def __init__(self, repository: Repository, commit: str, check: str) -> None:
        self._repository, self._commit, self._check = repository, commit, check

    @cached_property
    def suite(self) -> Suite:
        return Suite(self._check, self)

    @cached_property
    def paths(self) -> list[str]:
        return list(map(readable, self._repository.files(self._commit)))

    def read(self, path: str) -> bytes | None:
        return self._repository.read(self._commit, path)

    def holding(self, words: Sequence[str]) -> list[str]:
        """The text files that contain any of `words`."""
        patterns = (part for word in words for part in ("-e", word))
        found = self._repository.git.attempt("grep", "-lzFI", *patterns, self._commit, "--").stdout
        return [readable(os.fsdecode(row)).partition(":")[2] for row in found.split(b"\0") if row]

    def changed_since(self, fork: str) -> list[str]:
        return list(map(readable, self._repository.changed_paths(fork, self._commit)))


def python_imports(root: Path, start: Path, paths: Sequence[str]) -> dict[str, list[str]]:
    """The project's files that each of its Python files imports, or nothing if Ruff cannot say. It runs no code."""
    from ruff import find_ruff_bin

    packages = {folder for folder, name in map(os.path.split, paths) if name == "__init__.py"}
    # Pytest puts the folder of a test on the path, or the first folder above it that is no package.
    beside_tests = {os.path.split(path)[0] for path in paths if path.endswith(".py") and belongs_to_tests(path)}
    roots = [root, *detect.source_roots(root), *detect.source_roots(start)]
    roots += [root / folder for folder in sorted({*beside_tests, *(os.path.split(p)[0] for p in packages)} - packages)]
    sources = msgspec.json.encode([str(each) for each in dict.fromkeys(roots)][:_MAX_ROOTS]).decode()
    options = "--isolated", "--preview", "--detect-string-imports", "--min-dots=1", f"--config=src={sources}"
    with suppress(subprocess.SubprocessError, OSError, ValueError):
        command = [find_ruff_bin(), "analyze", "graph", *options]
        done = subprocess.run(command, cwd=root, capture_output=True, check=True, timeout=_GRAPH_SECONDS)
        return msgspec.json.decode(done.stdout, type=dict[str, list[str]])
    return {}
