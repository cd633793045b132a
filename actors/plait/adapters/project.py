"""A project, and the folder outside it where Plait keeps its journal and worktrees."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from plait.adapters.atomic_write import write_atomically
from plait.adapters.detect import is_package
from plait.adapters.git.repository import Repository
from plait_protocol.errors import PlaitError, UsageError

_MARKER = "plait-project"  # in the git folder, so that a project that is moved finds its plans
_MARKED = "marked"  # in the state folder, so that a new repository at a moved project's path does not get them
_GUIDES = ("AGENTS.md", "CLAUDE.md")
_SETTINGS = "plait.toml"


def default_home() -> Path:
    return Path(os.environ.get("PLAIT_HOME") or platformdirs.user_state_dir("plait")).expanduser().resolve()


@dataclass
class Project:
    root: Path
    repository: Repository | None
    home: Path
    # Where Plait was started inside a larger repository. `folder` is the nearest with settings, a manifest or
    # instructions. `package` does not count instructions, or a folder such as `tests` would get a narrower check.
    folder: str = ""
    package: str = ""

    @classmethod
    def find(cls, folder: Path, home: Path) -> "Project":
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder.")
        repository = Repository.find(folder := folder.resolve())
        root = repository.root if repository else folder
        return cls(
            root, repository, home, _nearest(root, folder, _SETTINGS, *_GUIDES), _nearest(root, folder, _SETTINGS)
        )

    @property
    def state(self) -> Path:
        return self.home / "projects" / self._key()

    def prepare_state(self) -> Path:
        """Creates the state folder, and ties it to the project."""
        if self.repository and self.home.is_relative_to(self.root) and not self._ignores(self.home):
            raise UsageError(f"PLAIT_HOME ({self.home}) is inside the project. Point it at a folder outside.")
        state = self.state
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _read(state / "location") != str(self._location):
                write_atomically(state / "location", os.fsencode(str(self._location)), synced=True)
        except OSError as error:
            raise PlaitError(f"Plait cannot write to {state}: {error}. Free some space, or set PLAIT_HOME.") from error
        if self.repository and _read(self._location / _MARKER) != state.name:
            with suppress(OSError):  # a read-only repository is found by its path alone
                write_atomically(self._location / _MARKER, os.fsencode(state.name), synced=True)
                (state / _MARKED).touch()
        return state

    @property
    def _location(self) -> Path:
        return self.repository.git_dir if self.repository else self.root

    def _key(self) -> str:
        """The state folder's name. It is the marker's, unless this is a copy of a project that still uses that name."""
        here, projects = self._location, self.home / "projects"
        if (marked := _read(here / _MARKER)).isalnum():
            before = _read(projects / marked / "location")
            if before in ("", str(here)) or _read(Path(before, _MARKER)) != marked:
                return marked
        key = hashlib.sha256(os.fsencode(here)).hexdigest()[:12]
        while self._is_anothers(projects / key):
            key = hashlib.sha256(key.encode()).hexdigest()[:12]
        return key

    def _is_anothers(self, state: Path) -> bool:
        if _read(state / "location") not in ("", str(self._location)):
            return True
        # The marker is read again, and last, since another process may be preparing this very project.
        return (state / _MARKED).exists() and _read(self._location / _MARKER) != state.name

    def _ignores(self, path: Path) -> bool:
        return bool(self.repository and self.repository.git.maybe("check-ignore", f"{path}/"))


def _nearest(root: Path, folder: Path, *names: str) -> str:
    """The nearest folder below `root` that is a package, or has one of these files."""
    for inner in (inner for inner in (folder, *folder.parents) if root in inner.parents):
        if any((inner / name).is_file() for name in names) or is_package(inner, root):
            return inner.relative_to(root).as_posix()
    return ""


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""
