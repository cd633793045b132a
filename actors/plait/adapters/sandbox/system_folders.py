"""The system's folders, which every command may read. The rest of the disk is hidden."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SYSTEM = frozenset(
    Path(folder)
    for folder in (
        *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/dev", "/proc", "/sys"),
        *("/var/lib", "/var/cache", "/var/opt", "/nix", "/gnu", "/snap"),
        *("/System", "/Library", "/Applications", "/private/etc", "/private/var/db", "/private/var/select"),
    )
)
_ABOVE = frozenset(parent for folder in _SYSTEM for parent in folder.parents)
_ROOTS_KEYS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")
_BOUND_PATH = re.compile(rb"^(?:\S+ +){7}(/.*)$", re.MULTILINE)


def is_system(path: Path) -> bool:
    return path in _SYSTEM or not _SYSTEM.isdisjoint(path.parents)


def can_be_hidden(path: Path) -> bool:
    """A service's home may be / or /usr/sbin."""
    return path not in _SYSTEM | _ABOVE and path.parent != Path("/usr")


def all_else() -> list[Path]:
    """What a command cannot see, unless its policy shows it."""
    return [*_beside_the_system(Path("/")), *(Path(name) for name in _ROOTS_KEYS if os.path.lexists(name))]


def _beside_the_system(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry not in _SYSTEM and not entry.is_symlink():
            yield from _beside_the_system(entry) if entry in _ABOVE else [entry]


def sockets() -> list[Path]:
    """The unix sockets that programs listen on. On Linux, a read-only mount does not stop a connection to one."""
    with suppress(OSError):
        bound = set(_BOUND_PATH.findall(Path("/proc/net/unix").read_bytes()))
        return [Path(os.fsdecode(name)) for name in bound if not name.startswith((b"/run/", b"/tmp/.X11"))]
    return []
