"""A worktree's own copy of the files that `setup` made elsewhere.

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
    id: str
    worktree: str  # the name of the one that it was made in
    outputs: list[bytes]
    with_path: list[bytes]  # the text files and links that hold a path of that worktree


class _View(msgspec.Struct):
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
    status, links = _survey(root, names := list(map(os.fsencode, outputs)))
    links = [link for link in links if pattern.search(os.readlink(bytes(root) + b"/" + link))]  # noqa: PTH115
    original = Original(secrets.token_hex(8), worktree.name, names, [*map(os.fsencode, files), *links])
    _record(worktree, original, status)
    return original


def make_view(worktree: Worktree, original: Original, store: Path) -> None:
    """Raises if that fails, and then leaves none of the outputs."""
    root, outputs = worktree.path, list(map(os.fsdecode, original.outputs))
    if not all(map(worktree.kept.is_free, outputs)):
        raise FileExistsError("The commit has a file where `setup` puts its output.")
    try:
        known = _earlier_status(worktree, original)
        for output in outputs if known else ():
            worktree.kept.take_back(output)
        now = _survey(root, original.outputs)[0]
        if known and now == known:
            return
        for name in (name for name, status in now.items() if known.get(name) != status):
            _remove(root / os.fsdecode(name))
        lacking = [name for name in known or original.outputs if now.get(name, 0) != known.get(name)]
        copied = [name for name in lacking if _copy(store / os.fsdecode(name), root / os.fsdecode(name))]
        fresh = _survey(root, copied)[0]
        for name in filter(fresh.__contains__, original.with_path):
            _move_in(root / os.fsdecode(name), original, worktree)
        _record(worktree, original, known | fresh | _survey(root, filter(fresh.__contains__, original.with_path))[0])
    except BaseException:
        for output in outputs:
            _remove(root / output)
        raise


def _earlier_status(worktree: Worktree, original: Original) -> dict[bytes, int]:
    with suppress(OSError, msgspec.DecodeError):
        view = msgspec.msgpack.decode((worktree.metadata / "view").read_bytes(), type=_View)
        if view.original == original.id:
            return view.status
    return {}


def _record(worktree: Worktree, original: Original, status: dict[bytes, int]) -> None:
    worktree.kept.keep("setup", map(os.fsdecode, original.outputs))
    write_atomically(worktree.metadata / "view", msgspec.msgpack.encode(_View(original.id, status)))


def _survey(root: Path, names: Iterable[bytes]) -> tuple[dict[bytes, int], list[bytes]]:
    """The status of all that lies at or below these paths, each folder before its files, and the links among that."""
    prefix, status, links = bytes(root) + b"/", {}, []
    for name in (pending := list(names)):
        with suppress(FileNotFoundError, PermissionError):
            found = os.lstat(prefix + name)
            if stat.S_ISDIR(found.st_mode):
                status[name] = found.st_mode
                pending += (name + b"/" + inner for inner in os.listdir(prefix + name))  # noqa: PTH208 - for speed
            else:
                status[name] = hash((found.st_ctime_ns, found.st_ino, found.st_size))
                links += [name] * stat.S_ISLNK(found.st_mode)
    return status, links


def _copy(source: Path, target: Path) -> bool:
    """Does nothing if the target has come with its folder."""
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
        path.chmod(0o700)
        delete(path)
    else:
        path.unlink(missing_ok=True)


def _own_paths(worktree: Worktree, name: str) -> re.Pattern[bytes]:
    """Matches the end of the paths of the worktree with that name, and of its private home."""
    return re.compile(os.fsencode(f"(/{worktree.path.parent.parent.name}/(worktrees|slots))/{name}([^0-9]|$)"))


def _move_in(file: Path, original: Original, worktree: Worktree) -> None:
    pattern, replacement = _own_paths(worktree, original.worktree), rb"\1/%s\3" % worktree.name.encode()
    if file.is_symlink():
        target = pattern.sub(replacement, bytes(file.readlink()))
        file.unlink()
        file.symlink_to(os.fsdecode(target))
    else:
        write_atomically(file, pattern.sub(replacement, file.read_bytes()))
