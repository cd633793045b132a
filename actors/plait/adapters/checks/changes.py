"""Reads from git what the rules of `core.findings` look at, with a few processes and bounded memory."""

import os
import posixpath
from collections.abc import Collection, Iterator, Sequence

from plait.adapters.git.repository import Repository
from plait.core.findings.changes import FILE, LINK, Change, Version

MAX_CHANGE_BYTES = 12 << 20
MAX_BYTES_IN_ALL = 48 << 20
_RAW = ("diff-tree", "-r", "-t", "-z", "--raw", "--no-abbrev")
_RENAMES = ("-M", "-l1000")


def changes_between(repository: Repository, base: str, commit: str) -> list[Change]:
    """Every changed file and folder. If not all contents fit in memory, edited and small files come first."""
    fields = iter(repository.git.fields(*_RAW, *_RENAMES, base, commit))
    return _read(repository, [_change(row, fields) for row in fields])


def overwritten(repository: Repository, base: str, commit: str, final: Sequence[Change]) -> list[tuple[str, Change]]:
    """The file versions that a commit since `base` wrote and the `final` changes lack, each with its commit."""
    git, span = repository.git, f"{base}..{commit}"
    rows = git.line("rev-list", "--reverse", "--topo-order", "--parents", span, "--").splitlines()
    if len(rows) < 2:
        return []
    # Against its first parent, a merge also seems to write what the other parent had long before.
    new = set(git.line("rev-list", "--objects", "--no-object-names", span, "--").split())
    new -= {change.new.id for change in final if change.new}
    by_commit = _changes_of_commits(repository, [" ".join(row.split()[:2]) for row in rows], "--root", *_RENAMES)
    found = [(id, change) for id, change in by_commit if change.new and change.becomes(FILE) and change.new.id in new]
    return list(zip((id for id, _ in found), _read(repository, [change for _, change in found]), strict=True))


def size_of(change: Change) -> int:
    return sum(version.size for version in change if version)


def with_contents(repository: Repository, change: Change) -> Change:
    read = repository.objects.read_blob
    return Change(*(v._replace(content=read(v.id)) if v and _is_blob(v) else v for v in change))


def changes_of_steps(repository: Repository, base: str, commits: Sequence[str]) -> dict[str, dict[str, Change]]:
    """What each commit changed since the one before it, by path, with no contents."""
    pairs = [f"{commit} {parent}" for parent, commit in zip([base, *commits], commits, strict=False)]
    found: dict[str, dict[str, Change]] = {commit: {} for commit in commits}
    for commit, change in _changes_of_commits(repository, pairs, "--no-renames"):
        found[commit][change.path] = change
    return found


def neighbours(repository: Repository, commit: str, paths: Collection[str]) -> list[str]:
    """The files and folders that `commit` has in the same folders as `paths`. The result may list others too."""
    return repository.objects.list_folders(commit, sorted(set(map(posixpath.dirname, paths)))) if paths else []


def _read(repository: Repository, changes: list[Change]) -> list[Change]:
    """The changes with their sizes, and with as many contents as fit."""
    ids = list({version.id: None for change in changes for version in change if version and _is_blob(version)})
    if not ids:
        return changes
    sizes = repository.objects.sizes(ids)
    changes = [Change(*(v and v._replace(size=sizes.get(v.id, 0)) for v in change)) for change in changes]
    budget = MAX_BYTES_IN_ALL
    for index in sorted(range(len(changes)), key=lambda n: (changes[n].old is None, size_of(changes[n]))):
        size = size_of(changes[index])
        if size <= min(budget, MAX_CHANGE_BYTES):
            changes[index] = with_contents(repository, changes[index])
            budget -= max(size, 1024)  # the minimum bounds the number of files too
    return changes


def _changes_of_commits(repository: Repository, pairs: Sequence[str], *options: str) -> Iterator[tuple[str, Change]]:
    """Each of `pairs` names a commit, and then the one to compare it with."""
    output = repository.git.run(*_RAW, *options, "--stdin", input="".join(f"{pair}\n" for pair in pairs).encode())
    fields, commit = map(os.fsdecode, filter(None, output.split(b"\0"))), ""
    for row in fields:
        if row.startswith(":"):
            yield commit, _change(row, fields)
        else:
            commit = row


def _change(row: str, fields: Iterator[str]) -> Change:
    old_mode, new_mode, old_id, new_id, status = row.removeprefix(":").split()
    old_path = next(fields)
    new_path = next(fields) if status.startswith("R") else old_path
    old, new = Version(old_path, old_mode, old_id), Version(new_path, new_mode, new_id)
    return Change(None if status == "A" else old, None if status == "D" else new)


def _is_blob(version: Version) -> bool:
    return version.mode.startswith((FILE, LINK))
