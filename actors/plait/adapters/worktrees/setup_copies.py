"""Gives a worktree its own copy of the output that `setup` made in another worktree.

Copying takes seconds where the file system has no reflinks. So a pooled worktree keeps its copy from one lease to the
next, with the status of each file. A write changes that status, in a way that no command can forge, and only the files
that differ are copied again.

Virtual environments and some links hold the path of their worktree, so a copy has that path replaced.
"""

import os
import re
import secrets
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from plait.adapters.atomic_write import write_atomically
from plait.adapters.worktrees.read_only import delete
from plait.adapters.worktrees.worktree import Worktree

_COPY = ("cp", "-Rpc") if sys.platform == "darwin" else ("cp", "-a", "--reflink=auto")
_ONLY_FOR_DEBUGGING = (".pyc", ".o", ".a", ".node")  # binaries that hold a path, and work without it


class Original(msgspec.Struct):
    """Describes the output that the cache holds."""

    id: str
    worktree: str  # the name of the worktree in which `setup` ran
    outputs: list[bytes]
    with_path: list[bytes]  # the text files and links that hold a path of that worktree


class _Copy(msgspec.Struct):
    """A worktree's copy of an `Original`, as it was before any command ran."""

    original: str
    status: dict[bytes, int]  # by path: a hash of a file's time of change, or a folder's mode


def store_original(worktree: Worktree, outputs: Sequence[str], store: Path) -> Original | None:
    """Copies the outputs to `store`. Returns None if a binary holds the worktree's path, and so cannot be moved."""
    pattern, root = _own_paths(worktree, worktree.name), worktree.path
    search = ["grep", "-rlE", "--null", "-D", "skip", "--", pattern.pattern.decode(), "."]
    store.mkdir()
    for name in outputs:
        _copy(root / name, store / name)
    listed = subprocess.run(search, cwd=store, capture_output=True, env=os.environ | {"LC_ALL": "C"}).stdout
    found = (os.fsdecode(name)[2:] for name in listed.split(b"\0") if name)
    files = [name for name in found if not (name.endswith(_ONLY_FOR_DEBUGGING) or (store / name).is_symlink())]
    if any(b"\0" in (store / name).read_bytes() for name in files):
        return None
    names = list(map(os.fsencode, outputs))
    status, links = _survey(root, names)
    links = [link for link in links if pattern.search(os.readlink(bytes(root) + b"/" + link))]  # noqa: PTH115
    original = Original(secrets.token_hex(8), worktree.name, names, [*map(os.fsencode, files), *links])
    _record(worktree, original, status)
    return original


def restore_copy(worktree: Worktree, original: Original, store: Path) -> None:
    """Makes the worktree's outputs equal to those in `store`. On failure, removes all the outputs and raises."""
    root, outputs = worktree.path, list(map(os.fsdecode, original.outputs))
    if not all(map(worktree.kept.is_free, outputs)):
        raise FileExistsError("The commit has a file where `setup` puts its output.")
    try:
        known = _earlier_status(worktree, original)
        if known:
            for output in outputs:
                worktree.kept.take_back(output)
        now = _survey(root, original.outputs)[0]
        if known and now == known:
            return
        for name, status in now.items():
            if known.get(name) != status:
                _remove(root / os.fsdecode(name))
        missing = [name for name in known or original.outputs if now.get(name, 0) != known.get(name)]
        copied = [name for name in missing if _copy(store / os.fsdecode(name), root / os.fsdecode(name))]
        fresh = _survey(root, copied)[0]
        with_path = [name for name in original.with_path if name in fresh]
        for name in with_path:
            _replace_paths(root / os.fsdecode(name), original, worktree)
        _record(worktree, original, known | fresh | _survey(root, with_path)[0])
    except BaseException:
        for output in outputs:
            _remove(root / output)
        raise


def _earlier_status(worktree: Worktree, original: Original) -> dict[bytes, int]:
    with suppress(OSError, msgspec.DecodeError):
        copy = msgspec.msgpack.decode((worktree.metadata / "view").read_bytes(), type=_Copy)
        if copy.original == original.id:
            return copy.status
    return {}


def _record(worktree: Worktree, original: Original, status: dict[bytes, int]) -> None:
    worktree.kept.keep("setup", map(os.fsdecode, original.outputs))
    write_atomically(worktree.metadata / "view", msgspec.msgpack.encode(_Copy(original.id, status)))


def _survey(root: Path, names: Iterable[bytes]) -> tuple[dict[bytes, int], list[bytes]]:
    """The status of every path at or below `names`, with each folder before its files. Also returns the links."""
    prefix, status, links = bytes(root) + b"/", {}, []
    pending = list(names)
    for name in pending:  # grows as folders are found
        with suppress(FileNotFoundError, PermissionError):
            found = os.lstat(prefix + name)
            if stat.S_ISDIR(found.st_mode):
                status[name] = found.st_mode
                pending += (name + b"/" + inner for inner in os.listdir(prefix + name))  # noqa: PTH208 - for speed
            else:
                status[name] = hash((found.st_ctime_ns, found.st_ino, found.st_size))
                if stat.S_ISLNK(found.st_mode):
                    links.append(name)
    return status, links


def _copy(source: Path, target: Path) -> bool:
    """Returns False, and copies nothing, if the target exists because its whole folder has just been copied."""
    if os.path.lexists(target):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        subprocess.run([*_COPY, source, target], check=True, capture_output=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)
    return True


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        delete(path)
    else:
        path.unlink(missing_ok=True)


def _own_paths(worktree: Worktree, name: str) -> re.Pattern[bytes]:
    """Matches the end of the paths of the worktree with that name, and of its private home."""
    return re.compile(os.fsencode(f"(/{worktree.path.parent.parent.name}/(worktrees|slots))/{name}([^0-9]|$)"))


def _replace_paths(file: Path, original: Original, worktree: Worktree) -> None:
    pattern, replacement = _own_paths(worktree, original.worktree), rb"\1/%s\3" % worktree.name.encode()
    if file.is_symlink():
        target = pattern.sub(replacement, bytes(file.readlink()))
        file.unlink()
        file.symlink_to(os.fsdecode(target))
    else:
        write_atomically(file, pattern.sub(replacement, file.read_bytes()))
