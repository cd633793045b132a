"""Moves the checkout to a later commit, all or nothing.

Git's own fast-forward can stop halfway, on a failed filter, a full disk or a kill, and leave the user's files mixed. So
git writes the new files into a scratch folder, where a failure touches nothing. Then renames put the files in place,
the index is replaced, and the branch moves last.

Moving the branch is the commit point. Before the checkout changes, an `Intent` on disk records what will change. After
a failure or a kill, the cleanup reads the `Intent`: if the branch has moved, the apply is complete, and otherwise
everything is rolled back, except files that the user has changed since. A new step must be recorded in the `Intent`
before it runs, and its undo must be safe to repeat.
"""

import os
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from plait.adapters.atomic_write import sync, write_atomically
from plait.adapters.file_locks import try_lock
from plait.adapters.git.file_swap import FileSwap, fingerprint
from plait.adapters.git.index import Index
from plait.adapters.git.program import NO_HOOKS, Git, error_output, readable
from plait.adapters.git.repository import Change, Entry, Repository, staged_entries
from plait.adapters.git.uncommitted import Edits
from plait.adapters.git.user_programs import UserPrograms
from plait.core.refusals import Refusal
from plait_protocol.errors import PlaitError

LOCK_WAIT = 2  # seconds that a git command of a killed Plait gets to finish
_REFTABLE_LOCK = "tables.list.lock"


class Intent(msgspec.Struct):
    plan_id: str
    head: str
    commit: str
    scratch: str  # a new folder name each time, since a killed Plait's git may still write to the old folder
    ref_locks: list[bytes] = []
    paths: list[bytes] = []  # empty until the checkout is about to change
    written: list[tuple[bytes, str]] = []  # each new file's fingerprint
    edits: Edits | None = None

    @property
    def files(self) -> tuple[str, str]:
        return self.edits.files if self.edits else (self.head, self.commit)

    @property
    def index(self) -> tuple[str, str]:
        return self.edits.staged if self.edits else (self.head, self.commit)

    @property
    def edited(self) -> set[str]:
        return set(map(os.fsdecode, self.edits.paths if self.edits else ()))


class FastForward:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._git_dir = repository, repository.checkout_git_dir
        self._folder = self._git_dir / "plait-apply"
        self._intent_file = self._folder / "intent.json"

    @cached_property
    def _programs(self) -> UserPrograms:
        return UserPrograms(self._repository.git)

    @cached_property
    def _git(self) -> Git:
        return self._programs.without_hooks(Git(self._repository.root, config=(*NO_HOOKS, "submodule.recurse=false")))

    def run(self, plan_id: str, head: str, commit: str, edits: Edits | None = None) -> None:
        """Moves the checkout from `head` to `commit`, and the user's uncommitted `edits` with it.

        On failure, the error's message, or a note on the interrupt, says what state the checkout is in.
        """
        with self._exclusive() as lock:
            if lock is None:
                raise PlaitError("Another `plait apply` is changing this checkout. Try again when it is done.")
            self._clean_up()
            try:
                self._write(Intent(plan_id, head, commit, f".plait-apply-{secrets.token_hex(4)}", edits=edits), lock)
            except BaseException as error:
                outcome = self._clean_up() or "Nothing was applied."
                if not isinstance(error, PlaitError | OSError):
                    error.add_note(outcome)
                    raise
                if not self._repository.is_ancestor(commit, "HEAD"):
                    raise PlaitError(f"{outcome} {readable(str(error))}") from error
            else:
                self._clean_up()

    def recover(self) -> str:
        """Cleans up after a killed `run`, and returns a message about the outcome. Empty if no `run` was killed."""
        if not self._folder.exists():
            return ""
        with self._exclusive() as lock:
            outcome = "" if lock is None else self._clean_up()
        return outcome and f"An earlier `plait apply` was interrupted. {outcome}"

    def _write(self, intent: Intent, lock: int) -> None:
        index, files = self._index_and_files(intent)
        (self._folder / intent.scratch).mkdir(parents=True)
        self._record(intent)
        files.staging.mkdir(parents=True)
        ref = self._git.maybe("symbolic-ref", "--quiet", "HEAD")
        self._checked_changes(intent, index, files)
        self._stage(intent, index, files.staging)
        with index.locked():
            # Check again, since the user may have changed files while the filters ran.
            changes = self._checked_changes(intent, index, files)
            if (self._repository.resolve("HEAD"), self._git.maybe("symbolic-ref", "-q", "HEAD")) != (intent.head, ref):
                raise PlaitError("Your checkout has moved meanwhile. Run `plait apply` again.")
            sparse = [c.path for c in changes if c.has_file and not os.path.lexists(files.staging / c.path)]
            entries = {change.path: change.new for change in changes} | self._edited_in(intent, intent.index[1])
            index.set(entries, len(intent.head), sparse)
            prints = ((c.path, fingerprint(files.staging / c.path)) for c in changes if c.has_file)
            intent.written = [(os.fsencode(path), found) for path, found in prints if found]
            intent.paths = list(map(os.fsencode, entries))
            intent.ref_locks = self._free_ref_locks(ref)
            sync(*(files.staging / path for path in map(os.fsdecode, dict(intent.written))))
            self._record(intent)
            files.swap(changes)
            index.refresh(self._programs.without_filters(index.copy_git))  # an agent may have edited the filters
            index.install()
            sync(self._git_dir, *{self._repository.root / up for c in changes for up in Path(c.path).parents})
        moves = f"update ORIG_HEAD {intent.head}\nupdate HEAD {intent.commit} {intent.head}\n"
        git = replace(self._git, holding=(lock,))
        git.run("update-ref", "-m", f"plait apply {intent.plan_id}", "--stdin", input=moves.encode())
        self._repository.sync_ref(ref or "HEAD")

    def _checked_changes(self, intent: Intent, index: Index, files: FileSwap) -> list[Change]:
        """The changes that the checkout needs. Raises if one of them would overwrite the user's own work."""
        staged: dict[str, Entry | None] = dict(staged_entries(self._git))
        deleted = set(self._git.fields("ls-files", "-z", "--deleted"))
        own = self._edited_in(intent, intent.files[0])
        staged |= own
        changes = [c for c in self._repository.changes(*intent.files) if staged.get(c.path) != c.new]
        if path := next((change.path for change in changes if change.new and change.path in deleted), None):
            raise PlaitError(f"You have deleted {path}, which the plan changes. Commit or restore it.")
        if path := files.obstacle(changes, self._git.maybe("config", "--type=bool", "core.ignoreCase") == "true"):
            raise PlaitError(f"Your {path} is in the way of the plan's files. Move it, and run `plait apply` again.")
        index.copy(own, len(intent.head))  # git then refuses a file that was edited again since it was merged
        if (trial := index.copy_git.attempt("read-tree", "-n", "-m", "-u", *intent.files)).returncode:
            raise Refusal(
                "If you have uncommitted changes to the plan's files, commit or stash them, and run `plait apply` "
                "again.",
                f"Git says: {error_output(trial)}",
                {},
            )
        return changes

    def _edited_in(self, intent: Intent, tree: str) -> dict[str, Entry | None]:
        return {path: self._repository.entry(tree, path) for path in intent.edited}

    def _stage(self, intent: Intent, index: Index, staging: Path) -> None:
        """Has git write the changed files into `staging`, as an empty work tree. Filters still run in the checkout."""
        git = self._programs.from_checkout(index.copy_git, self._repository.root, self._git_dir, staging.parent)
        git = replace(git.with_env(GIT_DIR=str(self._git_dir), GIT_WORK_TREE=str(staging)), folder=staging)
        if (done := git.attempt("read-tree", "-m", "-u", *intent.files)).returncode:
            cause = error_output(done) or "it was killed"
            raise PlaitError(f"Git could not write the files: {cause}\nFix that, and run `plait apply` again.")

    def _free_ref_locks(self, ref: str | None) -> list[bytes]:
        """The lock files that moving the branch will take. Raises if one of them is already held."""
        locks = [self._git_dir / "HEAD.lock", self._git_dir / "ORIG_HEAD.lock"]
        if ref:
            locks.append(self._repository.git_dir / f"{ref}.lock")
        if (self._repository.git_dir / "reftable").is_dir():  # one lock stands for all the refs of a git folder
            locks = [folder / "reftable" / _REFTABLE_LOCK for folder in (self._git_dir, self._repository.git_dir)]
        if held := next((lock for lock in locks if lock.exists()), None):
            raise PlaitError(f"Another git command holds {held}. If none is running, remove that.")
        return list(map(os.fsencode, locks))

    def _clean_up(self) -> str:
        """Completes or rolls back the recorded fast-forward, and returns a message that says which."""
        outcome = ""
        if self._intent_file.exists():
            intent = msgspec.json.decode(self._intent_file.read_bytes(), type=Intent)
            try:
                outcome = self._finish_or_undo(intent)
            except (PlaitError, OSError) as error:
                raise PlaitError(
                    f"Plan {intent.plan_id} is partly applied, and that cannot be undone yet: {readable(str(error))}\n"
                    "Fix that, and `plait status` will undo it."
                ) from error
            scratch = self._index_and_files(intent)[1].scratch
            self._intent_file.unlink()
            shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(self._folder, ignore_errors=True)
        return outcome

    def _finish_or_undo(self, intent: Intent) -> str:
        repository, (index, files) = self._repository, self._index_and_files(intent)
        index.remove_stale_lock()
        for lock in (Path(os.fsdecode(name)) for name in intent.ref_locks):
            with suppress(FileNotFoundError, NotADirectoryError):
                content = lock.read_bytes().strip()
                if content in (b"", intent.head.encode(), intent.commit.encode()) or lock.name == _REFTABLE_LOCK:
                    lock.unlink()
        if repository.is_ancestor(intent.commit, "HEAD"):
            return f"Plan {intent.plan_id} is applied in full."
        if not intent.paths:
            return "Nothing was applied."
        paths = set(map(os.fsdecode, intent.paths))
        committed = paths & set(repository.changed_paths(intent.head, repository.resolve("HEAD") or intent.head))
        paths -= committed
        changes = [change for change in repository.changes(*intent.files) if change.path in paths]
        entries = [change for change in repository.changes(*intent.index) if change.path in paths]
        edited = files.undo(changes, {(os.fsdecode(path), found) for path, found in intent.written})
        self._undo_index(index, entries, len(intent.head))
        if kept := sorted({*edited, *committed} - self._restored(intent.head, edited)):
            return (
                f"Plan {intent.plan_id} was taken back out, except from the files that you have changed since, "
                f"which may hold a part of it: {', '.join(map(readable, kept))}."
            )
        return "Nothing was applied."

    def _restored(self, head: str, paths: Sequence[str]) -> set[str]:
        """Those of `paths` that the user has put back as `head` has them, for example with `git reset --hard`."""
        if not paths:
            return set()
        git = self._git.with_config("diff.autoRefreshIndex=true")  # so that it compares contents, and not times
        differing = git.fields("diff", "-z", "--name-only", "--no-renames", "--no-relative", head, "--")
        return set(paths).intersection(git.fields("ls-tree", "-r", "-z", "--name-only", head)).difference(differing)

    def _undo_index(self, index: Index, changes: Sequence[Change], id_length: int) -> None:
        staged, root = staged_entries(self._git), self._repository.root
        if undone := {change.path: change.old for change in changes if staged.get(change.path) == change.new}:
            skipped = {row[2:] for row in self._git.fields("ls-files", "-z", "-t") if row[0] == "S"}
            sparse = [path for path, old in undone.items() if old and path in skipped and not (root / path).exists()]
            with index.locked():
                index.copy({}, id_length)
                index.set(undone, id_length, sparse)
                index.refresh(index.copy_git)
                index.install()

    def _index_and_files(self, intent: Intent) -> tuple[Index, FileSwap]:
        """The index editor and the file swap for `intent`.

        A rename cannot cross file systems. So the new files are staged inside the checkout if its git folder is on
        another file system, as a linked worktree's may be.
        """
        root, scratch = self._repository.root, self._folder / intent.scratch
        beside = root.stat().st_dev == self._git_dir.stat().st_dev
        return Index(self._git, self._git_dir, scratch), FileSwap(root, scratch if beside else root / intent.scratch)

    def _record(self, intent: Intent) -> None:
        write_atomically(self._intent_file, msgspec.json.encode(intent), redoable=True)
        sync(self._folder)

    @contextmanager
    def _exclusive(self) -> Iterator[int | None]:
        """Locks the git folder itself, which works on a full disk. Yields the descriptor, or None on a timeout.

        Git must inherit the descriptor, and the filelock library does not expose it.
        """
        descriptor, deadline = os.open(self._git_dir, os.O_RDONLY), time.monotonic() + LOCK_WAIT
        try:
            while not (locked := try_lock(descriptor)) and time.monotonic() < deadline:
                time.sleep(0.02)
            yield descriptor if locked else None
        finally:
            os.close(descriptor)
