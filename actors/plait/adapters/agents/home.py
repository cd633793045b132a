"""An outside agent's private home folder, filled with copies of the user's settings.

With copies, the agent can neither read the user's sessions nor change the user's settings. The agent can write here, so
it could plant links. Plait must never follow a link inside this folder.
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
    """With no sandbox, HOME stays the user's, since the agent's commands need it. Other variables point here."""

    def __init__(self, path: Path, agent: Preset, own: OwnSettings, *, confined: bool) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._root, self._agent, self._own, self._confined = Root(path), agent, own, confined
        self.path = self._root.path
        moved = (name for name in agent.folders if name in own.variables or not confined)
        self.env = {name: str(located(agent.folders[name], {}, {}, self.path)) for name in moved}
        self.shared = tuple(map(self._shared, agent.share))

    def fill(self, files: dict[str, str]) -> None:
        """Copies the settings in before each start.

        The agent's sessions are kept, and its changes to settings are not.
        """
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
        if not self._confined:
            for variable in self.env.keys() & _XDG_FOLDERS.keys():
                self._link_other_programs(variable)

    def read(self, place: str) -> str | None:
        with suppress(OSError, ToolError, UnicodeError):
            return self._root.load_any(self._path(place), place).decode()
        return None

    def write(self, place: str, text: str) -> None:
        """Writes a settings file.

        A path in `text` to one of the user's copied `extras` is changed to the copy's path.
        """
        for extra in self._agent.extras:
            text = text.replace(str(self._own.path(extra)), str(self._path(extra)))
        file = self._path(place)
        with self._root.opened(file.parent, create=True) as folder:
            write_atomically(PurePath(file.name), text.encode(errors="surrogateescape"), private=True, folder=folder)

    def _path(self, place: str) -> Path:
        return located(place, self.env, self._agent.folders, self.path)

    def _cleared(self, target: Path) -> Path:
        """Removes `target`, and makes its parents real folders. The agent must not be running."""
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
        """Links other programs' files into a moved XDG folder, since the agent's commands inherit the variable too."""
        with suppress(OSError):
            for entry in self._own.path(f"${variable}").iterdir():
                if not os.path.lexists(link := self._path(f"${variable}") / entry.name):
                    link.symlink_to(entry)

    def _shared(self, text: str) -> Path:
        path = located(text, self._own.variables, _XDG_FOLDERS | self._agent.folders, Path.home())
        if text.endswith("/"):
            with suppress(OSError):  # the agent could not make this folder from inside the sandbox
                path.mkdir(parents=True, exist_ok=True)
        return path


def _copy(source: Path, target: Path) -> None:
    """Copies a file or a folder, following links, since many people keep their dotfiles in a repository elsewhere."""
    with suppress(OSError):  # the source is missing, or partly unreadable
        if os.path.lexists(target):
            return  # `_cleared` could not remove it, and it may hold links that the agent planted
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns(".git"), copy_function=shutil.copy)
        else:
            shutil.copy(source, target)
