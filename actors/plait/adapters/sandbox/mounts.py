"""A policy as the layers of a file system."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from plait.adapters.sandbox import system_folders
from plait.adapters.sandbox.policy import Policy

_MAX_LINKS = 40


@dataclass(frozen=True, slots=True)
class Mount:
    """A command finds `source` at `target`. With no `source`, `target` is hidden. `target` is a resolved path."""

    target: Path
    source: Path | None = None
    writable: bool = False


class Layers:
    """For one path, the last mount given decides."""

    def __init__(self, policy: Policy) -> None:
        self._by_target: dict[Path, Mount] = {}
        self.add(*map(Mount, system_folders.all_else()))
        self.add(*(Mount(path) for path in _existing(policy.hidden)))
        self.add(*(Mount(path, path) for path in _existing([policy.folder, *policy.readable])))
        self.add(*(Mount(path, path, writable=True) for path in _existing(policy.writable)))
        visible = _existing(filter(self._is_only_readable, system_folders.sockets()))
        self.add(*(Mount(path) for path in visible if path.is_socket()))

    def add(self, *mounts: Mount) -> None:
        self._by_target |= {mount.target: mount for mount in mounts}

    def __iter__(self) -> Iterator[Mount]:
        """Parents before children, without those that would change nothing."""
        for target in sorted(self._by_target, key=lambda path: path.parts):
            mount, above = self._by_target[target], self._at(target.parent)
            same_kind = mount.writable == above.writable and bool(mount.source) == bool(above.source)
            if not (same_kind and mount.source in (None, target) and above.source in (None, above.target)):
                yield mount

    def hides(self, path: Path) -> bool:
        mount = self._at(path)
        return mount.source != mount.target

    def _is_only_readable(self, path: Path) -> bool:
        return not (self.hides(path) or self._at(path).writable)

    def _at(self, path: Path) -> Mount:
        found = (self._by_target.get(folder) for folder in (path, *path.parents))
        return next(filter(None, found), Mount(Path("/"), Path("/")))


def links_on_the_way(path: Path) -> Iterator[Path]:
    """Each link that is followed to get to `path`."""
    real, rest, followed = Path("/"), list(reversed(path.parts)), 0
    while rest and followed < _MAX_LINKS:
        real = Path(os.path.normpath(real / rest.pop()))
        if real.is_symlink():
            yield real
            rest += reversed(real.readlink().parts)
            real, followed = real.parent, followed + 1


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path.resolve() for path in paths if os.access(path, os.F_OK)]
