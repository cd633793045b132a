"""Keeps what `setup` made, under a key of all that it read, so that it runs once and not in every worktree.

An entry is written once, straight after a run of `setup`, and no command can reach it. Each worktree gets a copy of its
own (see `setup_copies.py`). Output is kept only if a copy of it is all that another worktree needs. Whatever else
`setup` did must come from the recipe's `own_steps`, which run again in each worktree.

Those steps, and Python's build scripts, run project code that the key does not cover. If a project has either, only a
commit that holds no agent's work may write an entry.
"""

import hashlib
import os
import re
import secrets
import shutil
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from plait.adapters.detect.installs import Recipe, ending, recipe
from plait.adapters.sandbox.private_home import has_new_files
from plait.adapters.worktrees.read_only import delete
from plait.adapters.worktrees.setup_copies import Original, restore_copy, store_original
from plait.adapters.worktrees.workspace import WorkFolder, Workspace
from plait.adapters.worktrees.worktree import Worktree

MAX_ENTRIES = 4  # for each project; the least recently used entries are deleted

_OF_INSTALLERS = re.compile(r"(?i)(npm_config|node|yarn|uv|poetry|pip|bundle|composer)_(?!.*(token|password|auth)).*")


class Installation(NamedTuple):
    """What one worktree needs from `setup`. `key` names the cache entry that would have that output."""

    key: str
    recipe: Recipe
    files: frozenset[str]  # the untracked files that were there before it
    may_be_kept: bool


class SetupCache:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings = workspace, workspace.settings
        self._folder = workspace.state / "cache" / "setups"

    def installation(self, folder: WorkFolder) -> Installation | None:
        """None if the output is never kept. The worktree must be as `fill` and `copy` left it."""
        assert folder.worktree
        if not (how := self._recipe(folder.path)):
            return None
        untracked, root = folder.worktree.untracked(), folder.path
        with folder.worktree.locked_git() as git:
            names = sorted(filter(how.inputs.search, git.fields("ls-files", "-z", "--cached", "--others")))
        if any((root / name).is_symlink() for name in names):
            return None
        texts = {name: (root / name).read_bytes() for name in names if (root / name).is_file()}
        if how.copies_sources(texts):
            return None
        digest = hashlib.sha256(self._surroundings)
        for name, text in texts.items():
            digest.update(b"%s\0%d\0%s" % (os.fsencode(name), len(text), text))
        runs_own_code = how.own_steps or any(map(ending(*(each.builds_with for each in how.installs)).search, names))
        return Installation(digest.hexdigest()[:32], how, frozenset(untracked), folder.trusted or not runs_own_code)

    def lock_file(self, installation: Installation) -> Path:
        """The lock that is held while `setup` runs and its output is stored."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / f"{installation.key}.lock"

    def has_been_tried(self, installation: Installation) -> bool:
        return (self._folder / installation.key).exists()

    def restore(self, installation: Installation, worktree: Worktree) -> bool:
        """Gives the worktree the output that was kept, and says whether there was any."""
        entry = self._folder / installation.key
        with suppress(OSError, subprocess.CalledProcessError, msgspec.DecodeError):
            original = msgspec.msgpack.decode((entry / "original").read_bytes(), type=Original)
            entry.touch()
            restore_copy(worktree, original, entry / "files")
            return True
        return False

    def keep(self, installation: Installation, worktree: Worktree) -> None:
        """Call it straight after `setup`. An output that cannot be kept gets an empty entry, so that nobody waits."""
        draft = self._folder / f"{installation.key}.{secrets.token_hex(4)}"
        try:
            with suppress(OSError, subprocess.CalledProcessError):  # as on a full disk
                draft.mkdir(parents=True)
                outputs = self._outputs(installation, worktree)
                if outputs is not None and (original := store_original(worktree, outputs, draft / "files")):
                    (draft / "original").write_bytes(msgspec.msgpack.encode(original))
                    subprocess.run(["sync", "-f", draft], capture_output=True)  # or a power cut could empty its files
                else:
                    delete(draft / "files")
                draft.rename(self._folder / installation.key)
                self._trim()
        finally:
            delete(draft)

    def _outputs(self, installation: Installation, worktree: Worktree) -> list[str] | None:
        """The paths to store. None if a copy of them would not be enough for another worktree."""
        how, made = installation.recipe, set(worktree.untracked()) - installation.files
        outputs = sorted(filter(how.outputs.search, made))
        if has_new_files(worktree.scratch / "home") or any(worktree.build_state.glob("*/*")):
            return None  # `setup` wrote outside the worktree
        expected = [ending(each.outputs) for each in how.installs if each.outputs and each.interpreter != "node"]
        if not all(any(map(each.search, outputs)) for each in expected):
            return None  # an installer put its packages somewhere else
        if how.installs and any(map(how.outputs.search, installation.files)):
            return None  # `copy` had brought a part of the output
        has_other_files = any(not name.endswith("__pycache__") for name in made.difference(outputs))
        if (has_other_files or worktree.has_setup_edits) and not how.own_steps:
            return None  # nothing would make those changes again
        return outputs

    def _trim(self) -> None:
        entries = sorted(filter(Path.is_dir, self._folder.iterdir()), key=lambda entry: -entry.stat().st_mtime)
        for entry in entries[MAX_ENTRIES:]:
            delete(entry.rename(self._folder / f"old.{secrets.token_hex(4)}"))  # so a copy that is under way fails
            entry.with_suffix(".lock").unlink(missing_ok=True)

    def _recipe(self, root: Path) -> Recipe | None:
        return recipe(self._settings.setup or "", self._settings.setup_inputs, root)

    @cached_property
    def _surroundings(self) -> bytes:
        """What `setup` depends on beside the project's files."""
        workspace, settings = self._workspace, self._settings
        how = self._recipe(workspace.project.root)
        assert how
        interpreters = [each.interpreter for each in how.installs if each.interpreter]
        programs = (Path(found).resolve() for found in map(shutil.which, (*how.programs, *interpreters)) if found)
        variables = sorted(item for item in os.environ.items() if _OF_INSTALLERS.fullmatch(item[0]))
        facts = (
            (settings.setup, settings.setup_inputs, str(workspace.state), workspace.confined),
            [(str(program), program.stat().st_size, program.stat().st_mtime_ns) for program in programs],
            # A version manager's shim stays the same when its version changes.
            [_version(name, workspace.state) for name in filter(shutil.which, interpreters)],
            (variables, [os.environ.get(name) for name in ("VIRTUAL_ENV", *settings.pass_env)]),
        )
        return ascii(facts).encode()


def _version(program: str, folder: Path) -> bytes:
    return subprocess.run([program, "--version"], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True).stdout
