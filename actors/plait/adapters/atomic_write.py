"""Replacing a file so that nobody, and no kill, finds it half written."""

import hashlib
import os
import secrets
import stat
from contextlib import suppress
from pathlib import PurePath


def write_atomically(
    file: PurePath, content: bytes, *, private: bool = False, folder: int | None = None, redoable: bool = False
) -> None:
    """The file keeps its mode, unless it is `private`. `folder` is a descriptor that `file` is relative to.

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
            if redoable:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(temporary, file, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        _remove(temporary, folder)
        raise


def _remove(file: PurePath, folder: int | None) -> None:
    with suppress(FileNotFoundError):
        os.unlink(file, dir_fd=folder)
