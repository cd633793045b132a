"""Moving git objects and LFS files between two repositories that cannot reach each other."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from plait.adapters.atomic_write import write_atomically
from plait.adapters.cluster.messages import Changes, Part, Wanted
from plait.adapters.git.program import GitError
from plait.adapters.git.repository import Change, Repository
from plait_protocol.errors import PlaitError

MAX_CHANGE_BYTES = 256 << 20  # of the files that one command may bring back
PART_BYTES = 16 << 20

_LFS_POINTER = re.compile(rb"^version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})$", re.MULTILINE)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAX_POINTER_BYTES = 1024
_MAX_LOOSE = 100  # objects. Git's own fetch keeps a larger pack whole too.


class ChangesRefused(PlaitError):
    """What a command did to its files cannot be brought home."""


def parts(repository: Repository, wanted: Wanted, known: Sequence[str], *, lfs: bool) -> Iterator[Part]:
    """What a repository that has the `known` trees lacks of `wanted`."""
    known = _present(repository, known)
    pack = _pack(repository, wanted, known)
    yield from (Part("", pack[start : start + PART_BYTES]) for start in range(0, len(pack), PART_BYTES))
    for file in _lfs_files(repository, wanted.trees, known) if lfs else ():
        with file.open("rb") as stream:
            while data := stream.read(PART_BYTES):
                yield Part(file.name, data)


def unpack(repository: Repository, pack: bytes) -> None:
    count = int.from_bytes(pack[8:12])
    repository.git.run(*(("unpack-objects", "-q") if count < _MAX_LOOSE else ("index-pack", "--stdin")), input=pack)


def lfs_path(repository: Repository, oid: str) -> Path:
    return repository.git_dir / "lfs" / "objects" / oid[:2] / oid[2:4] / oid


def export_changes(repository: Repository, old: str, new: str, *, lfs: bool) -> Changes:
    """On a worker: what home needs to go from the tree `old` to `new`."""
    pack = _pack(repository, Wanted(b"", (), (new,)), [old])
    files = _lfs_files(repository, [new], [old]) if lfs else []
    _require_small(len(pack) + sum(file.stat().st_size for file in files))
    return Changes(new, pack, {file.name: file.read_bytes() for file in files})


def import_changes(repository: Repository, old: str, changes: Changes) -> list[Change]:
    """At home: stores what came back, or refuses it. No worktree is touched.

    `--strict` has git hash every object, follow every link, and refuse a tree with a name such as `.git` or `..`.
    """
    if not _OBJECT_ID.fullmatch(changes.tree):
        raise ChangesRefused("The worker named no tree.")
    lfs_size = sum(map(len, changes.lfs.values()))
    _require_small(len(changes.pack) + lfs_size)
    try:
        repository.git.run("unpack-objects", "-q", "--strict", input=changes.pack)
        paths = repository.changes(old, changes.tree)
        blobs = [change.new.id for change in paths if change.new and change.has_file]
        sizes = repository.git.line("cat-file", "--batch-check=%(objectsize)", input=_lines(blobs)).splitlines()
    except GitError as error:
        raise ChangesRefused(str(error)) from error
    if not all(map(str.isdigit, sizes)):
        raise ChangesRefused("A file's content did not come back.")
    _require_small(sum(map(int, sizes)) + lfs_size)  # a small pack can hold large files
    for oid, content in changes.lfs.items():
        if hashlib.sha256(content).hexdigest() != oid:
            raise ChangesRefused("An LFS file came back damaged.")
        (file := lfs_path(repository, oid)).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)
    return paths


def _require_small(size: int) -> None:
    if size > MAX_CHANGE_BYTES:
        raise ChangesRefused(
            f"They are {size >> 20} MB, and the limit is {MAX_CHANGE_BYTES >> 20} MB. List build output in .gitignore."
        )


def _pack(repository: Repository, wanted: Wanted, known: Iterable[str]) -> bytes:
    shallow = (f"--shallow {commit}" for commit in wanted.commits)
    revisions = _lines([*shallow, *wanted.commits, *wanted.trees, *(f"^{tree}" for tree in known)])
    return repository.git.run("pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q", input=revisions)


def _present(repository: Repository, trees: Sequence[str]) -> list[str]:
    """The `trees` that this repository has. Unlike `cat-file`, this does not make a partial clone fetch the others."""
    options = ("--objects", "--no-object-names", "--filter=tree:0", "--ignore-missing", "--missing=allow-any")
    return repository.git.line("rev-list", *options, *trees).split() if trees else []


def _lfs_files(repository: Repository, trees: Iterable[str], known: Iterable[str]) -> list[Path]:
    """The LFS files in this repository that `trees` point to and the `known` trees do not."""
    options = ("--objects", "--no-object-names", f"--filter=blob:limit={_MAX_POINTER_BYTES}")
    small = repository.git.run("rev-list", *options, *trees, *(f"^{tree}" for tree in known))
    oids = dict.fromkeys(_LFS_POINTER.findall(repository.git.run("cat-file", "--batch", input=small)))
    return [file for oid in oids if (file := lfs_path(repository, oid.decode())).is_file()]


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
