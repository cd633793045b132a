"""The variables and settings files that an outside agent would have if the user ran it.

The files are JSON, JSON with comments, TOML or .env, and one variable may hold a whole document. In every one of these
formats, a field is a name followed by a value. So fields are found by pattern, and the text around them is unchanged.
"""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from plait.core.presets import Preset
from plait_protocol.errors import UsageError

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)")


class OwnSettings:
    def __init__(self, agent: Preset) -> None:
        self._agent = agent
        self.variables = {name: value for name, value in (os.environ | agent.env).items() if value}
        found = ((place, self.read(place)) for place in (*agent.configs, *agent.logins))
        self.files = {place: text for place, text in found if text is not None}

    def path(self, place: str) -> Path:
        return located(place, self.variables, self._agent.folders, Path.home())

    def read(self, place: str) -> str | None:
        """The file's text, without the fields that the preset omits. None if there is no such file."""
        try:
            text = self.path(place).read_text(encoding="utf-8-sig", errors="surrogateescape")
        except OSError:
            return None
        with suppress(ValueError):
            if isinstance(fields := json.loads(text), dict) and not fields.keys().isdisjoint(self._agent.omitted):
                return json.dumps({name: value for name, value in fields.items() if name not in self._agent.omitted})
        return text

    def mentions(self, pattern: str) -> bool:
        lines = (f"{name}={value}" for name, value in self.variables.items())
        return any(re.search(pattern, text) for text in (*lines, *self.files.values()))

    def get(self, name: str) -> str:
        """The value of the variable `name`, or else of a field of that name in a settings file."""
        fields = (value for text in self.files.values() for value in values_in(text, [name]))
        return self.variables.get(name) or next(fields, "")

    def filled(self, text: str) -> str:
        return _VARIABLE.sub(lambda found: self.get(found[1] or found[3]) or found[2] or "", text)

    def add_defaults(self, place: str, defaults: dict[str, Any]) -> None:
        text, is_toml = self.files.get(place, "").strip(), place.endswith(".toml")
        try:
            own = tomllib.loads(text) if is_toml else json.loads(text or "{}")
        except ValueError as error:
            raise UsageError(f"Plait cannot read {self.path(place)}: {error}. Correct it, and try again.") from None
        merged = self._over(defaults, own)
        self.files[place] = tomlkit.dumps(merged) if is_toml else json.dumps(merged, indent=2)

    def _over(self, default: Any, own: Any) -> Any:
        if isinstance(default, dict) and isinstance(own := own or {}, dict):
            return own | {name: self._over(value, own.get(name)) for name, value in default.items()}
        if own is not None:
            return own
        return self.filled(default) if isinstance(default, str) else default


def located(place: str, variables: Mapping[str, str], usual: Mapping[str, str], home: Path) -> Path:
    """Expands the variables and `~` in a preset's path. `usual` has the defaults for variables that are not set."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        return variables.get(name) or found[2] or usual.get(name, found[0])

    path = Path(_VARIABLE.sub(value, place))
    return home.joinpath(*path.parts[1:]) if path.parts[:1] == ("~",) else path


def values_in(text: str, names: Iterable[str]) -> list[str]:
    return [found["quoted"] or found["bare"] for found in _field(names).finditer(text)]


def with_values(text: str, names: Iterable[str], change: Callable[[str], str]) -> str:
    def changed(found: re.Match[str]) -> str:
        value = found["quoted"] or found["bare"]
        return found[0].removesuffix(value) + change(value)

    return _field(names).sub(changed, text)


def _field(names: Iterable[str]) -> re.Pattern[str]:
    name = rf"""(?<![\w-])(?:{"|".join(names) or "(?!)"})["']?"""
    return re.compile(rf"""{name}(?:\s*[:=]\s*["'](?P<quoted>[^"'\n]+)|[ \t]*=[ \t]*(?P<bare>[^\s"']+))""")
