"""Finds the siblings' changes that an edit overlaps. Where a sibling left the file alone, that costs one `lstat`."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from plait.adapters.files.access import Root, ToolError
from plait.adapters.files.text import legible
from plait.adapters.git.repository import Repository
from plait.adapters.overlap.versions import Commits, Content, as_version, on_disk
from plait.adapters.worktrees.workspace import Workspace
from plait.adapters.worktrees.worktree import Worktree, WorktreeLost
from plait.core.addresses import Address
from plait.core.effects import ToolAnswered, UseTool
from plait.core.overlap import notice
from plait.core.overlap.rule import Change, overlaps
from plait.core.overlap.siblings import Siblings, Work
from plait_protocol.events import Event

MAX_SECONDS = 2.0  # after this long, the remaining siblings are skipped


class _Filled(NamedTuple):
    worktree: Worktree
    commit: str
    at_ns: int


class _Theirs(NamedTuple):
    before: Content
    after: Content
    worktree: Worktree | None = None  # the worktree that `after` was read from, if any


class OverlapFinder:
    """Adds notices to one plan's edits. It calls `log_failure` inside an `except` block, for errors that it ignores."""

    def __init__(self, workspace: Workspace, repository: Repository, log_failure: Callable[[], object]) -> None:
        self._workspace, self._commits, self._log_failure = workspace, Commits(repository), log_failure
        self._siblings, self._lock = Siblings(), threading.Lock()
        self._filled: dict[int, _Filled | None] = {}  # by `Work.opened`

    def hear(self, events: Iterable[Event]) -> None:
        """Folds the plan's events. Call it with each event before any actor acts on that event."""
        with self._lock:
            for event in events:
                self._siblings.apply(event)

    def around(self, effect: UseTool, root: Root, path: str, edit: Callable[[], ToolAnswered]) -> ToolAnswered:
        """Makes the edit, and only then looks for overlaps, so that of two edits at once at least one is told."""
        try:
            file = root.locate(path, follow=effect.tool != "delete_file")
            before = on_disk(root, file)
        except (ToolError, OSError, ValueError):  # the edit explains a bad path
            return edit()
        if (answered := edit()).error:
            return answered
        try:
            paragraphs = self._paragraphs(effect.holder, root, root.name_of(file), before)
        except Exception:  # the edit is made, and must be reported as made
            self._log_failure()
            return answered
        return notice.with_notice(answered, paragraphs, effect.max_chars)

    def _paragraphs(self, holder: Address, root: Root, path: str, before: Content) -> list[str]:
        with self._lock:
            own, siblings = self._siblings.work[holder], self._siblings.of(holder)
            told = self._siblings.told.get(holder, ())
        deadline, edit, found = time.monotonic() + MAX_SECONDS, None, list[str]()
        for sibling in siblings:
            if time.monotonic() > deadline or sum(map(len, found)) > notice.MAX_CHARS:
                break
            try:
                theirs = self._version_of(sibling, path)
            except OSError:  # one unreadable worktree need not hide the others
                self._log_failure()
                continue
            if theirs is None or (isinstance(theirs.after, bytes) and theirs.after == theirs.before):
                continue
            edit = edit or self._edit(own, root, path, before)
            hunks = overlaps(edit, self._change(theirs.before, theirs.after))
            texts = (notice.paragraph(sibling.id, legible(path), hunk) for hunk in hunks)
            new = [text for text in texts if text not in told]
            if new and (theirs.worktree is None or theirs.worktree.is_work(path)):
                found += new
        return found if found and (mine := self._worktree_of(own)) and mine.worktree.is_work(path) else []

    def _edit(self, own: Work, root: Root, path: str, before: Content) -> Change:
        if (after := on_disk(root, root.path / path)) == before:  # edited before a kill, and only now reported
            before = self._commits.content(self._commits.entry(own.fork, path))
        return self._change(before, after)

    def _change(self, *contents: Content) -> Change:
        """The change between two contents. Secrets are redacted first, since clipping a hunk may cut one in half."""
        versions = map(as_version, contents)
        return Change(*(self._workspace.redacted(text) if isinstance(text, str) else text for text in versions))

    def _version_of(self, sibling: Work, path: str) -> _Theirs | None:
        """The file before and after the sibling's work, or None if the sibling has left the file alone."""
        commits, commit = self._commits, sibling.commit
        base = commits.entry(sibling.fork, path)
        if sibling.in_worktree and (filled := self._worktree_of(sibling)):
            commit = filled.commit  # differs from the fork if the sibling continues a stopped attempt
            tracked = base if commit == sibling.fork else commits.entry(commit, path)
            if _is_touched(filled, path, tracked is not None):
                content = on_disk(filled.worktree.root, filled.worktree.root.path / path)
                with self._lock:
                    now = self._siblings.work.get(sibling.holder, sibling._replace(failed=True))
                if now == sibling:
                    return _Theirs(commits.content(base), content, filled.worktree)
                commit = None if now.failed or now.fork != sibling.fork else now.commit  # worktree may be reused
        if commit is None or commit == sibling.fork:
            return None
        entry = commits.entry(commit, path)
        if (entry and entry.id) == (base and base.id):
            return None
        return _Theirs(commits.content(base), commits.content(entry))

    def _worktree_of(self, work: Work) -> _Filled | None:
        if work.opened not in self._filled:
            try:
                worktree = self._workspace.folder_of(work.holder, for_git=False).worktree
                self._filled[work.opened] = _Filled(worktree, *worktree.filling()) if worktree else None
            except WorktreeLost:
                self._filled[work.opened] = None
        return self._filled[work.opened]


def _is_touched(filled: _Filled, path: str, tracked: bool) -> bool:
    """Whether the file may have changed since the worktree was filled, by its ctime, which no command can set back.

    A missing file counts as deleted only if the worktree itself still exists.
    """
    try:
        changed_ns = os.lstat(f"{filled.worktree.path}/{path}").st_ctime_ns
    except (FileNotFoundError, NotADirectoryError):
        return tracked and filled.worktree.path.is_dir()
    return not tracked or changed_ns > filled.at_ns
