"""An agent's private home. It gets copies, so it can neither read the user's sessions nor change the user's settings.

The agent can write here, and so can plant links. Plait follows none of them.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path, PurePath

from plait.adapters.agents.own_settings import OwnSettings, located
from plait.adapters.atomic_write import write_atomically
from plait.adapters.files.access import Root, ToolError
from plait.core.presets import Preset

_XDG_FOLDERS = {
    **{"XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share"},
    **{"XDG_STATE_HOME": "~/.local/state", "XDG_CACHE_HOME": "~/.cache"},
}


class AgentHome:
    """With no sandbox, HOME stays the user's, since the agent's commands need it. Variables lead the agent here."""

    def __init__(self, path: Path, agent: Preset, own: OwnSettings, *, confined: bool) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._root, self._agent, self._own, self._confined = Root(path), agent, own, confined
        self.path = self._root.path
        moved = (name for name in agent.folders if name in own.variables or not confined)
        self.env = {name: str(located(agent.folders[name], {}, {}, self.path)) for name in moved}
        self.shared = tuple(map(self._shared, agent.share))

    def fill(self, files: dict[str, str]) -> None:
        """Before each start. Its sessions stay, and what it has changed of its settings does not."""
        agent = self._agent
        for place in (*agent.extras, *agent.configs, *agent.logins):
            target = self._cleared(self._path(place))
            if place in files:
                self.write(place, files[place])
            elif place in agent.extras:
                _copy(self._own.path(place), target)
        for variable in agent.settings_files.keys() - self._own.variables.keys():
            self.env[variable] = str(self._cleared(self.path / f".{variable.lower()}.json"))
            Path(self.env[variable]).write_text(agent.settings_files[variable])
        for variable in () if self._confined else self.env.keys() & _XDG_FOLDERS.keys():
            self._link_other_programs(variable)

    def read(self, place: str) -> str | None:
        with suppress(OSError, ToolError, UnicodeError):
            return self._root.load_any(self._path(place), place).decode()
        return None

    def write(self, place: str, text: str) -> None:
        """A path of the user's to something that was copied comes to lead to the copy."""
        for extra in self._agent.extras:
            text = text.replace(str(self._own.path(extra)), str(self._path(extra)))
        file = self._path(place)
        with self._root.opened(file.parent, create=True) as folder:
            write_atomically(PurePath(file.name), text.encode(errors="surrogateescape"), private=True, folder=folder)

    def _path(self, place: str) -> Path:
        return located(place, self.env, self._agent.folders, self.path)

    def _cleared(self, target: Path) -> Path:
        """With real folders above it, and nothing in its place. No process of the agent's runs meanwhile."""
        for folder in reversed([folder for folder in target.parents if self.path in folder.parents]):
            if folder.is_symlink() or not folder.is_dir():
                folder.unlink(missing_ok=True)
                folder.mkdir()
        if target.is_symlink() or not target.is_dir():
            target.unlink(missing_ok=True)
        else:
            shutil.rmtree(target, ignore_errors=True)
        return target

    def _link_other_programs(self, variable: str) -> None:
        """The agent's commands get its variables too, and must still find their own files."""
        with suppress(OSError):
            for entry in self._own.path(f"${variable}").iterdir():
                if not os.path.lexists(link := self._path(f"${variable}") / entry.name):
                    link.symlink_to(entry)

    def _shared(self, text: str) -> Path:
        path = located(text, self._own.variables, _XDG_FOLDERS | self._agent.folders, Path.home())
        if text.endswith("/"):
            with suppress(OSError):  # it could not make the folder from inside the sandbox
                path.mkdir(parents=True, exist_ok=True)
        return path


def _copy(source: Path, target: Path) -> None:
    """Links are followed, since many people keep such files in a repository elsewhere."""
    with suppress(OSError):  # there is none, or a part of it cannot be read
        if os.path.lexists(target):
            return  # the agent has made it hard to remove, and there may be links in it
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns(".git"), copy_function=shutil.copy)
        else:
            shutil.copy(source, target)
