"""The project's repository: its commits, trees and refs. Nothing here touches the user's files or index."""

import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from plait.adapters.atomic_write import sync
from plait.adapters.git.objects import Identity, Objects, ProgramObjects, open_objects
from plait.adapters.git.program import Git, GitError, readable
from plait_protocol.errors import UsageError

OLDEST_GIT = (2, 38)  # has `merge-tree --write-tree`
STALE_LOCK_SECONDS = 2
ANONYMOUS = Identity("Plait", "plait@localhost")


class Entry(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


class Change(NamedTuple):
    """One path in two trees. A link counts as a file, and a submodule does not."""

    path: str
    old: Entry | None
    new: Entry | None

    @property
    def had_file(self) -> bool:
        return self.old is not None and not self.old.is_submodule

    @property
    def has_file(self) -> bool:
        return self.new is not None and not self.new.is_submodule


def parse_changes(fields: Sequence[str]) -> Iterator[Change]:
    """`fields` are the raw output of `diff-tree -z` or `diff-index -z`, with no renames."""
    for row, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = row.removeprefix(":").split()
        old, new = Entry(old_mode, old_id), Entry(new_mode, new_id)
        yield Change(path, None if status == "A" else old, None if status == "D" else new)


def staged_entries(git: Git) -> dict[str, Entry]:
    rows = (row.partition("\t") for row in git.fields("ls-files", "-z", "--stage"))
    return {path: Entry(*info.split()[:2]) for info, _, path in rows}


def set_entries(git: Git, entries: Mapping[str, Entry | None], id_length: int) -> None:
    """Sets or removes entries in the index. Removals come first, so that a file can replace a folder."""
    absent = Entry("0", "0" * id_length)
    ordered = sorted(entries.items(), key=lambda item: item[1] is not None)
    git.update_index((f"{' '.join(entry or absent)}\t{path}" for path, entry in ordered), "--index-info")


class Repository:
    def __init__(self, root: Path, git_dir: Path) -> None:
        self.root, self.git_dir = root, git_dir  # `git_dir` is the folder that all worktrees share
        self.git = Git(root)

    @classmethod
    def find(cls, folder: Path) -> "Repository | None":
        if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
            return None
        try:
            found = Git(folder).line("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
        except GitError as error:
            raise UsageError(f"{folder} is in a git repository that cannot be used. {error}") from error
        root, git_dir = found.split("\n")
        return cls(Path(root), Path(git_dir).resolve())

    def require_recent_git(self) -> None:
        if not self.has_git(OLDEST_GIT):
            raise UsageError(f"Plait needs git {'.'.join(map(str, OLDEST_GIT))} or newer, and found {self._version}.")

    def has_git(self, oldest: tuple[int, int]) -> bool:
        return tuple(map(int, re.findall(r"\d+", self._version)[:2])) >= oldest

    @cached_property
    def _version(self) -> str:
        return self.git.line("version")

    @cached_property
    def objects(self) -> Objects:
        return open_objects(self.git, str(self.git_dir))

    @cached_property
    def identity(self) -> Identity:
        known = self.git.with_config("user.useConfigOnly=true").maybe("var", "GIT_AUTHOR_IDENT")
        match = re.match(r"(.+) <(.+)>", readable(known or ""))
        return Identity(*match.groups()) if match else ANONYMOUS

    def sparseness(self) -> bytes:
        """The checkout's sparse-checkout settings, as bytes to compare."""
        files = (self.checkout_git_dir / name for name in ("info/sparse-checkout", "config.worktree"))
        return b"\0".join(file.read_bytes() for file in files if file.exists())

    @cached_property
    def checkout_git_dir(self) -> Path:
        plain = self.git_dir == self.root / ".git"
        return self.git_dir if plain else Path(self.git.line("rev-parse", "--absolute-git-dir"))

    # Commits

    def resolve(self, revision: str) -> str | None:
        return self.git.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.attempt("merge-base", "--is-ancestor", older, newer).returncode == 0

    def merge_base(self, one: str, other: str) -> str | None:
        return self.git.maybe("merge-base", one, other)

    def independent(self, commits: Iterable[str]) -> list[str]:
        """Those of `commits` that are no ancestor of another."""
        if not (commits := sorted(commits)):
            return []
        return self.git.line("merge-base", "--independent", *commits).split()

    def tree(self, commit: str) -> str:
        return self.objects.read_commit(commit).tree

    def commit(self, tree: str, parents: Sequence[str], message: str, at: int | None = None) -> str:
        return self.objects.write_commit(tree, parents, message, self.identity, at or int(time.time()))

    def sync_objects(self, commits: Iterable[str], since: str) -> None:
        """Flushes to disk the loose objects that `commits` have added after `since`.

        An agent's or the user's git may have written them without a sync, and git never rewrites an object that exists.
        """
        ids = self.git.line(
            "rev-list", "--objects", "--no-object-names", "--missing=allow-any", *commits, f"^{since}", "--"
        )
        loose = [file for id in ids.split() if (file := self.git_dir / "objects" / id[:2] / id[2:]).exists()]
        sync(*loose, *{file.parent for file in loose})

    def changed_paths(self, old: str, new: str) -> list[str]:
        return self.git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    def changes(self, old: str, new: str) -> list[Change]:
        fields = self.git.fields("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
        return list(parse_changes(fields))

    def renames(self, old: str, new: str) -> dict[str, str]:
        """Maps each renamed file's new path to its old path."""
        fields = self.git.fields("diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", old, new)
        return dict(zip(fields[2::3], fields[1::3], strict=True))

    def writers(self, old: str, new: str, paths: Iterable[str]) -> list[str]:
        """The commits on the way from `old` to `new` that changed any of `paths`, newest first."""
        return self.git.literal.line("rev-list", "--first-parent", f"{old}..{new}", "--", *paths).split()

    def diff(self, old: str, new: str, paths: Iterable[str] = (), *, stat: bool = False) -> str:
        git = self.git.literal
        form = "--stat=120" if stat else "-p"
        return git.run("diff-tree", "-r", form, "-M", "--no-color", old, new, "--", *paths).decode(errors="replace")

    # Trees

    def entry(self, tree: str, path: str) -> Entry | None:
        """The entry at `path` in `tree`, or None if there is nothing or a folder."""
        rows = self.git.literal.fields("ls-tree", "-z", tree, "--", path)
        if not rows:
            return None
        mode, kind, id = rows[0].partition("\t")[0].split()
        return None if kind == "tree" else Entry(mode, id)

    def files(self, tree: str, folder: str = ".") -> list[str]:
        return self.git.literal.fields("ls-tree", "-rz", "--name-only", tree, "--", folder)

    def content(self, entry: Entry | None) -> bytes | None:
        return self.objects.read_blob(entry.id) if entry and entry.is_file else None

    def read(self, tree: str, path: str) -> bytes | None:
        return self.content(self.entry(tree, path))

    def edited(self, tree: str, changes: Mapping[str, Entry | None]) -> str:
        """`tree` with some paths replaced or removed. A file replaces a folder of its name."""
        if not changes:
            return tree
        with self._scratch_index(tree) as git:
            set_entries(git, changes, len(tree))
            return git.line("write-tree", "--missing-ok")

    def attribute(self, name: str, tree: str, paths: Sequence[str]) -> dict[str, str]:
        """The value that the .gitattributes in `tree` give the attribute `name`, for each of `paths`."""
        with self._scratch_index(tree) as git:  # before git 2.40, attributes come only from an index
            rows = git.run("check-attr", "--cached", "--stdin", "-z", name, input=os.fsencode("\0".join(paths)))
        return dict(zip(paths, os.fsdecode(rows).split("\0")[2::3], strict=True))

    @contextmanager
    def _scratch_index(self, tree: str) -> Iterator[Git]:
        """Yields a `Git` with a temporary index that holds all of `tree`."""
        with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
            git = self.git.with_env(GIT_INDEX_FILE=f"{scratch}/index").with_config("core.fsync=objects")
            git = git.with_config("core.splitIndex=false", "core.sparseCheckout=false", "index.sparse=false")
            git.run("read-tree", tree)
            yield git

    # Refs

    def refs(self, *prefixes: str) -> dict[str, str]:
        rows = self.git.line("for-each-ref", "--format=%(refname) %(objectname)", *prefixes).split("\n")
        return dict(row.split(" ") for row in rows if row)

    def checked_out(self) -> dict[str, Path]:
        """Maps each branch that is checked out to the folder of its worktree."""
        found, folder = {}, Path()
        for line in self.git.fields("worktree", "list", "--porcelain", "-z"):
            key, _, value = line.partition(" ")
            if key == "worktree":
                folder = Path(value)
            elif key == "branch":
                found[value] = folder
        return found

    def set_ref(self, ref: str, commit: str, expected: str | None = None) -> None:
        """Sets one of Plait's own refs. With `expected`, fails unless the ref is at that commit ("" for absent).

        Only Plait writes these refs, so a lock file that outlasts git's wait is stale, and is removed.
        """
        if expected is None:
            # If this fails, the git program tries below. It waits for a lock, and explains a failure better.
            with suppress(GitError, OSError, ValueError, KeyError):
                self.objects.write_ref(ref, commit)
                if isinstance(self.objects, ProgramObjects):  # libgit2 has synced the folder
                    self.sync_ref(ref)
                return
        arguments = ("update-ref", ref, commit) if expected is None else ("update-ref", ref, commit, expected)
        if self.git.attempt(*arguments).returncode:
            lock = self.git_dir / f"{ref}.lock"
            if lock.exists() and time.time() - lock.stat().st_mtime > STALE_LOCK_SECONDS:
                lock.unlink()
            self.git.run(*arguments)
        self.sync_ref(ref)

    def sync_ref(self, ref: str) -> None:
        """Syncs the folder that holds `ref`. Git syncs the ref's file, but not the rename that puts it in place."""
        sync((self.git_dir / ref).parent, self.git_dir / "reftable")

    def delete_refs(self, refs: Mapping[str, str]) -> None:
        """Deletes the refs. Fails if one of them is no longer at its given commit."""
        if refs:
            self.git.run("update-ref", "--stdin", input="".join(f"delete {r} {c}\n" for r, c in refs.items()).encode())
