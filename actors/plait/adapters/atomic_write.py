"""Replacing a file so that nobody, and no kill, finds it half written; and making files outlast a power cut."""

import errno
import hashlib
import os
import secrets
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePath

_AT_ONCE = 16


def write_atomically(
    file: PurePath,
    content: bytes,
    *,
    private: bool = False,
    folder: int | None = None,
    redoable: bool = False,
    synced: bool = False,
) -> None:
    """The file keeps its mode, unless it is `private`. `folder` is a descriptor that `file` is relative to.

    After a power cut, a `synced` file is the old one or the new one, and never empty.
    A `redoable` write is synced, and has one writer. Its temporary name is fixed, so a redo clears what a kill left.
    """
    mark = hashlib.sha256(os.fsencode(file.name)).hexdigest()[:16] if redoable else secrets.token_hex(8)
    temporary = file.with_name(f".plait-{mark}.tmp")
    _remove(temporary, folder)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(temporary, flags, 0o600 if private else 0o666, dir_fd=folder), "wb") as stream:
            with suppress(FileNotFoundError):
                if not private:
                    os.fchmod(stream.fileno(), stat.S_IMODE(os.lstat(file, dir_fd=folder).st_mode))
            stream.write(content)
            if redoable or synced:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(temporary, file, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        _remove(temporary, folder)
        raise


def sync(*paths: PurePath) -> None:
    """Writes files and folders through to the disk. Several are synced at once, so that they share its flushes."""
    if len(paths) > 2:
        with ThreadPoolExecutor(_AT_ONCE, "plait-sync") as threads:
            list(threads.map(_sync, paths))
    else:
        for path in paths:
            _sync(path)


def _sync(path: PurePath) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:  # the path is gone, or is a link, which is synced with its folder
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def _remove(file: PurePath, folder: int | None) -> None:
    with suppress(FileNotFoundError):
        os.unlink(file, dir_fd=folder)
