"""The folders that a pooled worktree keeps from one lease to the next, since they are costly to make.

`Worktree.fill` moves these folders out of the worktree, so a holder sees one only if it calls `take_back`.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from plait.adapters.worktrees.read_only import delete


class KeptFolders:
    def __init__(self, root: Path, metadata: Path) -> None:
        self._root, self._lists, self._aside = root, metadata / "kept", metadata / "aside"

    def keep(self, purpose: str, names: Iterable[str]) -> None:
        """Lists the folders to keep, in place of the earlier list for the same purpose."""
        if (listed := b"\0".join(map(os.fsencode, names))) or (self._lists / purpose).exists():
            self._lists.mkdir(exist_ok=True)
            (self._lists / purpose).write_bytes(listed)

    def put_aside(self) -> None:
        lists = (file.read_bytes().split(b"\0") for file in self._lists.glob("*"))
        kept = (os.fsdecode(name) for names in lists for name in names if name)
        places = {self._place(name): name for name in kept}
        for place in self._aside.glob("*"):
            if place not in places:
                delete(place)
        for place, name in places.items():
            if (folder := self._root / name).is_dir() and folder.resolve() == folder:
                delete(place)
                self._aside.mkdir(exist_ok=True)
                with suppress(OSError):  # `git clean` then removes the folder
                    folder.rename(place)

    def is_free(self, name: str) -> bool:
        """Whether nothing is at that path, and no link leads elsewhere on the way."""
        path = self._root / name
        return not os.path.lexists(path) and path.resolve() == path

    def take_back(self, name: str) -> bool:
        place = self._place(name)
        if not (place.exists() and self.is_free(name) and (self._root / name).parent.is_dir()):
            return False
        place.rename(self._root / name)
        return True

    def _place(self, name: str) -> Path:
        return self._aside / hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
