"""Tracks which files a subtask's worktree at home holds, so that its worker can be given the same.

A snapshot visits every file, which is too slow to do before each command. So `HomeFiles` remembers the last tree, and
stages only the paths that the file tools have edited since. Anything that it cannot follow, such as a host's tool or a
changed .gitignore, makes it forget that tree and take a snapshot.
"""

import msgspec
from msgspec.structs import replace

from plait.adapters.cluster import messages as m
from plait.adapters.cluster import objects
from plait.adapters.cluster.source import Source
from plait.adapters.git.repository import Change
from plait.adapters.worktrees import setup, updating
from plait.adapters.worktrees.worktree import Worktree
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.tools import EDITING, READING

_MAX_FOLLOWED = 8  # paths, beyond which a snapshot is quicker


class HomeFiles:
    """Every method but `note` blocks."""

    def __init__(self, holder: Address, worktree: Worktree, source: Source) -> None:
        self._holder, self.worktree, self._source = holder, worktree, source
        self._known: m.Prepare | None = None  # the worktree's files, apart from the `_edited` paths
        self._edited: set[str] = set()
        self._on_worker = ""  # the tree that the worker had after the last step
        self._forced: set[str] | None = None  # staged although git ignored them; None after a resume, until looked up

    def note_fresh(self) -> None:
        """Call this when the worktree has just been filled."""
        start = self.worktree.start
        self._known = m.Prepare(self._holder, start, self.worktree.repository.tree(start), {})
        self._forced = set()

    def note(self, effect: fx.UseTool) -> None:
        """A host's tool may write anywhere."""
        if effect.tool in EDITING:
            self._edited.add(msgspec.json.decode(effect.arguments)["path"])
        elif effect.tool not in READING:
            self._known = None

    def describe(self, *, thorough: bool = False) -> m.Prepare:
        """The files for the next step. Only `thorough` finds the edits of a person or an outside agent."""
        worktree, known, edited = self.worktree, self._known, self._edited
        self._known, self._edited = None, set()
        if known is None or thorough or len(edited) > _MAX_FOLLOWED or not all(map(self._is_plain_file, edited)):
            self.untrack_ignored()
            # Once commands have run here, most ignored files are their output, built for this machine.
            ignored = self._source.ignored_files(worktree) if setup.is_deferred(worktree) else {}
            known = m.Prepare(self._holder, worktree.start, worktree.snapshot(), ignored)
        elif edited:
            known = replace(known, tree=updating.stage(worktree, edited))
        self._known, self._on_worker = known, known.tree
        return known

    def take(self, changes: m.Changes) -> None:
        """Applies the changes of the command that followed the last `describe`."""
        known, self._known = self._known, None
        assert known
        paths = objects.import_changes(self.worktree.repository, known.tree, changes)
        self._apply(paths)
        self._on_worker = changes.tree
        if not any(change.path.endswith(".gitignore") for change in paths):
            self._known = replace(known, tree=changes.tree)

    def add(self, changes: m.Changes) -> None:
        """Applies background commands' changes, except to files that the agent has edited since its last command."""
        repository, old, self._known = self.worktree.repository, self._on_worker, None
        paths = objects.import_changes(repository, old, changes)
        edited = set(repository.changed_paths(old, self.worktree.snapshot()))
        self._apply([change for change in paths if change.path not in edited])

    def untrack_ignored(self) -> None:
        """Unstages new files that .gitignore has come to list. They were staged only to be sent to the worker."""
        worktree = self.worktree
        worktree.require(registered=True)
        if not setup.is_deferred(worktree):  # commands have run here, and may have staged anything
            return
        ignored = updating.staged_though_ignored(worktree)
        if self._forced is None:
            self._forced = ignored
        elif unforced := ignored - self._forced:
            staged = worktree.repository.changes(worktree.start, updating.stage(worktree, ()))
            new = {change.path for change in staged if not change.old}
            updating.set_staged(worktree, dict.fromkeys(unforced & new))
            self._forced |= unforced - new
            self._known = None

    def _apply(self, changes: list[Change]) -> None:
        updating.apply(self.worktree, changes, stage_all=True)
        if self._forced is not None and (added := {change.path for change in changes if not change.old}):
            self._forced |= added & updating.staged_though_ignored(self.worktree)

    def _is_plain_file(self, name: str) -> bool:
        """Whether staging this path alone gives what a snapshot would."""
        root = self.worktree.path
        try:
            file = (root / name).resolve()
        except (OSError, RuntimeError, ValueError):  # the tool has refused it too
            return False
        if str(file) != f"{root}/{name}" or ".git" in name.lower() or (root / ".gitmodules").exists():
            return False
        return file.is_file() and self.worktree.is_work(name)
