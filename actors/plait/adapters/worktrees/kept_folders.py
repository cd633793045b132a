"""The folders that a pooled worktree keeps from one lease to the next, since they are costly to make.

`fill` puts them aside, outside the worktree, so they are there only for a holder that takes them back.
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
        """These replace the folders that were kept for the same purpose."""
        if (listed := b"\0".join(map(os.fsencode, names))) or (self._lists / purpose).exists():
            self._lists.mkdir(exist_ok=True)
            (self._lists / purpose).write_bytes(listed)

    def put_aside(self) -> None:
        lists = (file.read_bytes().split(b"\0") for file in self._lists.glob("*"))
        places = {self._place(os.fsdecode(name)): os.fsdecode(name) for names in lists for name in names if name}
        for place in self._aside.glob("*"):
            if place not in places:
                delete(place)
        for place, name in places.items():
            if (folder := self._root / name).is_dir() and folder.resolve() == folder:
                delete(place)
                self._aside.mkdir(exist_ok=True)
                with suppress(OSError):  # it is then cleaned away
                    folder.rename(place)

    def is_free(self, name: str) -> bool:
        """Whether nothing is at that path, and no link leads elsewhere on the way."""
        return not os.path.lexists(path := self._root / name) and path.resolve() == path

    def take_back(self, name: str) -> bool:
        if not ((place := self._place(name)).exists() and self.is_free(name) and (self._root / name).parent.is_dir()):
            return False
        place.rename(self._root / name)
        return True

    def _place(self, name: str) -> Path:
        return self._aside / hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
