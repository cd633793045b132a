"""The pieces from which a sandbox's file system is put together."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Mount:
    """What a command finds at `target`: `source`, or without one an empty folder that lasts for one command."""

    target: Path
    source: Path | None = None
    writable: bool = False


def layered(mounts: Iterable[Mount]) -> list[Mount]:
    """Parents before children, so that the more specific path decides. For one path, the last mount given does."""
    return sorted({mount.target: mount for mount in mounts}.values(), key=lambda mount: mount.target.parts)


def bwrap_options(mounts: list[Mount]) -> list[str]:
    options, remounts = [], []
    for mount in mounts:
        if mount.source:
            options += ["--bind-try" if mount.writable else "--ro-bind-try", str(mount.source), str(mount.target)]
        else:
            options += ["--tmpfs", str(mount.target)]
            # Read-only comes last, once the mount points inside it are made.
            remounts += [] if mount.writable else ["--remount-ro", str(mount.target)]
    return options + remounts
