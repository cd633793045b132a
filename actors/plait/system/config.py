"""Where settings come from. A flag beats PLAIT_<NAME>, which beats the files.

A project's file beats the user's only as far as `tightening` allows.
"""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import platformdirs

from plait.adapters.atomic_write import write_atomically
from plait.system import documents, tightening
from plait.system.setting_values import BY_KEY, parsed
from plait_protocol.errors import UsageError
from plait_protocol.settings import SETTINGS, Settings

PROJECT_FILE = "plait.toml"


def user_file() -> Path:
    return platformdirs.user_config_path("plait") / "config.toml"


def load(root: Path, given: Mapping[str, Any], folder: str = "", later: Mapping[str, Any] | None = None) -> Settings:
    """The settings for a project, with `given` in the place of flags. The files on the way down to `folder` count.

    `later` are flags that the caller will add. They are not applied, but bind the project as the user's others do.
    """
    return _load(root, given, folder, later or {})[0]


def warnings(root: Path, given: Mapping[str, Any], folder: str) -> list[str]:
    """Says what `load` ignores of the project's files."""
    return _load(root, given, folder, {})[1]


def _load(root: Path, given: Mapping[str, Any], folder: str, later: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    settings, variables, notes = Settings(), _variables(), []
    if (file := user_file()).exists():
        settings = overlay(settings, documents.read(file), str(file))

    def finished(settings: Settings) -> Settings:
        for key, value in variables.items():
            settings = overlay(settings, {key: value}, BY_KEY[key].variable)
        return with_flags(settings, given)

    own, beaten = with_flags(finished(settings), later), {*variables, *dashed(given)}
    for place in (*reversed(PurePosixPath(folder).parents), PurePosixPath(folder)):
        if (file := root / place / PROJECT_FILE).exists():
            values = _from_folder(place, _untrusted(documents.read(file), str(file)))
            kept, ignored = tightening.admitted(values, own, "project")
            settings = _merged(settings, kept)
            if names := [key for key in ignored if key not in beaten]:
                notes.append(
                    f"Ignored in {place / PROJECT_FILE}: {', '.join(names)}. A project cannot loosen your limits, or "
                    f"choose who gets your code. To allow it, give it as a flag, or put it in {user_file()}."
                )
    return finished(settings), notes


def from_socket(given: Mapping[str, Any], own: Settings) -> dict[str, Any]:
    """A command's settings, without the limits that are looser than `own`. Any other overreach is refused."""
    kept, ignored = tightening.admitted(_untrusted(given, "A command"), own, "socket")
    for key in ignored:
        if key not in BY_KEY or BY_KEY[key].trust("socket") not in ("limit", "tighten"):
            raise _not_allowed("A command", key)
    left = {key: raw for key, raw in given.items() if key not in ignored}
    if "personas" in left:  # each persona keeps the keys that the user gave it
        left["personas"] = msgspec.to_builtins(kept["personas"])
    return left


def _variables() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for setting in SETTINGS.values():
        text = os.environ.get(setting.variable)
        if text is not None and (text or setting.about.is_command) and not setting.is_table:
            found[setting.key] = [item.strip() for item in text.split(",") if item.strip()] if setting.is_list else text
    return found


def with_flags(settings: Settings, given: Mapping[str, Any]) -> Settings:
    """A flag beats a file, so `base-url` sets the plan's provider aside, and `api` changes that provider's."""
    given = dashed(given)
    settings = overlay(settings, given, "Settings")
    if "cluster" in given and "cluster" not in settings.explicit:
        settings = msgspec.structs.replace(settings, explicit=(*settings.explicit, "cluster"))
    if given.get("base-url") and "provider" not in given:
        return msgspec.structs.replace(settings, provider="")
    if "api" in given and (provider := settings.providers.get(settings.provider)):
        changed = {settings.provider: msgspec.structs.replace(provider, api=settings.api)}
        return msgspec.structs.replace(settings, providers=settings.providers | changed)
    return settings


def _from_folder(place: PurePosixPath, values: dict[str, Any]) -> dict[str, Any]:
    """A file's commands and paths start from its own folder."""
    commands = {
        name: in_folder(str(place), values[name]) for name in values if SETTINGS[name].about.is_command and values[name]
    }
    copy = {"copy": tuple(str(place / pattern) for pattern in values["copy"])} if "copy" in values else {}
    return values | commands | copy


def in_folder(folder: str, command: str) -> str:
    """`command`, to be run from the project's root, so that it runs in `folder`."""
    if folder in ("", ".") or not command.strip():
        return command
    return f"cd {shlex.quote(f'./{folder}')} || exit; {command}"


def dashed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Python spells a setting with underscores."""
    return {name.replace("_", "-"): value for name, value in given.items()}


def overlay(settings: Settings, values: Mapping[str, Any], source: str) -> Settings:
    """Lays the user's own `values` over `settings`."""
    return _merged(settings, parsed(values, source))


def _merged(settings: Settings, values: Mapping[str, Any]) -> Settings:
    changes = {
        name: SETTINGS[name].merged(getattr(settings, name), value) if SETTINGS[name].adds_up else value
        for name, value in values.items()
    }
    limits = (name for name in values if SETTINGS[name].about.project in ("limit", "tighten"))
    return msgspec.structs.replace(settings, explicit=tuple(dict.fromkeys((*settings.explicit, *limits))), **changes)


def _untrusted(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    converted = parsed(values, source)
    for name, value in converted.items():
        if (refuses := SETTINGS[name].about.refuses) and refuses(value):
            raise _not_allowed(source, SETTINGS[name].key)
    return converted


def _not_allowed(source: str, key: str) -> UsageError:
    how = "Give it as a flag, or put" if BY_KEY[key.partition(".")[0]].has_flag else "Put"
    return UsageError(f"{source} may not set {key}. {how} it in {user_file()}.")


def save_rules(kind: str, rules: tuple[str, ...]) -> Path:
    """Adds standing `allow` or `deny` rules to the user's file, keeping its comments."""
    import tomlkit

    file = user_file()
    document = tomlkit.parse(documents.text(file) if file.exists() else "")
    document[kind] = list(dict.fromkeys([*document.get(kind, []), *rules]))
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file.resolve(), tomlkit.dumps(document).encode())
    return file
