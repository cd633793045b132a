"""Keeps the check's results from one plan to the next, so that a new plan need not run the check on its base.

A check's environment can change without notice, as when a database goes down. So a stored result answers only a `Check`
with `may_recall`, whose result is only shown to an agent. No verdict and no blame rests on a stored result.
"""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from plait.adapters.atomic_write import write_atomically
from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.runner import CheckRunner
from plait.adapters.worktrees.workspace import Workspace
from plait.core import effects as fx

MAX_AGE = 7 * 86400  # seconds
MAX_RESULTS = 200


class RecallingCheckRunner:
    def __init__(self, runner: CheckRunner, workspace: Workspace) -> None:
        self._runner, self._workspace, self.relock = runner, workspace, runner.relock
        self._folder = workspace.state / "cache" / "results"

    async def check(self, effect: fx.Check) -> fx.Checked:
        if effect.may_recall and (known := await run_to_completion(self._recall, effect)):
            return known
        checked = await self._runner.check(effect)
        is_unconfirmed = effect.parallel and not checked.passed  # another check may have caused the failure
        if checked.tree and not (checked.error or checked.refused or is_unconfirmed):
            with suppress(OSError):
                await run_to_completion(self._store, effect.command, checked)
        return checked

    def _recall(self, effect: fx.Check) -> fx.Checked | None:
        """A stored failure of the whole check does not answer an effect that asks for only some tests."""
        assert self._workspace.repository and effect.commit
        with suppress(OSError, msgspec.DecodeError):
            file = self._file(effect.command, self._workspace.repository.tree(effect.commit))
            known = msgspec.json.decode(file.read_bytes(), type=fx.Checked)
            if time.time() - file.stat().st_mtime < MAX_AGE and (known.passed or not effect.only):
                return replace(known, tree="")
        return None

    def _store(self, command: str, checked: fx.Checked) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self._file(command, checked.tree), msgspec.json.encode(checked))
        for old in sorted(self._folder.iterdir(), key=lambda file: -file.stat().st_mtime)[MAX_RESULTS:]:
            old.unlink()

    def _file(self, command: str, tree: str) -> Path:
        settings = self._workspace.settings
        about = command, tree, settings.setup, settings.copy, settings.check_conditions
        return self._folder / hashlib.sha256(msgspec.json.encode(about)).hexdigest()
