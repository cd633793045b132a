"""Loads a plan's settings. A flag beats PLAIT_<NAME>, which beats a project's files, which beat the user's file.

The user's file, variables and flags are all the user's own, so they are first combined without the project's files.
Each project file, from the root down to the current folder, is then held to that result by `tightening`, and only the
values that pass are laid over the user's file. Variables and flags go on top last.
"""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import platformdirs
from msgspec.structs import replace

from plait.adapters import credentials
from plait.adapters.atomic_write import write_atomically
from plait.core.configuration import Configuration
from plait.system import documents, tightening
from plait.system.setting_values import BY_KEY, parsed
from plait_protocol.errors import UsageError
from plait_protocol.settings import SETTINGS, Settings

PROJECT_FILE = "plait.toml"
_PATHS = {"copy", "setup_inputs"}  # the settings that name files of the project


def user_file() -> Path:
    return platformdirs.user_config_path("plait") / "config.toml"


def load(
    root: Path, flags: Mapping[str, Any], folder: str = "", later: Mapping[str, Any] | None = None
) -> Configuration:
    """`later` are flags that the caller will add. They are not applied, but the project's files are held to them."""
    loaded, variables, later = Configuration(), _variables(), later or {}
    if (file := user_file()).exists():
        loaded = overlay(loaded, documents.read(file), str(file))

    def with_variables_and_flags(loaded: Configuration) -> Configuration:
        for key, value in variables.items():
            loaded = overlay(loaded, {key: value}, BY_KEY[key].variable)
        return with_flags(replace(loaded, standing_rules=loaded.settings.allow), flags)

    own = with_flags(with_variables_and_flags(loaded), later)
    overridden = {*variables, *dashed(flags), *dashed(later)}
    for place in (*reversed(PurePosixPath(folder).parents), PurePosixPath(folder)):
        if (file := root / place / PROJECT_FILE).exists():
            values = _from_folder(place, _untrusted(documents.read(file), str(file)))
            kept, ignored = tightening.admitted(values, own, "project")
            loaded = _merged(loaded, kept)
            if keys := [key for key in ignored if key not in overridden]:
                warning = (
                    f"Ignored in {place / PROJECT_FILE}: {', '.join(keys)}. A project cannot loosen your limits, or "
                    f"choose who gets your code. To allow it, give it as a flag, or put it in {user_file()}."
                )
                loaded = replace(loaded, warnings=(*loaded.warnings, warning))
    return with_variables_and_flags(loaded)


def withhold_credentials(settings: Settings) -> None:
    """Keeps the variables that hold the providers' keys and the forges' tokens from the programs that Plait runs."""
    credentials.withhold(provider.key_env for provider in settings.providers.values())
    credentials.withhold_forge_tokens(forge.token_env for forge in settings.forges.values())


def from_socket(given: Mapping[str, Any], own: Configuration) -> dict[str, Any]:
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


def with_flags(loaded: Configuration, flags: Mapping[str, Any]) -> Configuration:
    """A flag beats a file, so `base-url` sets the plan's provider aside, and `api` changes that provider's API."""
    values = parsed(dashed(flags), "Settings")
    loaded = _merged(loaded, values)
    settings = loaded.settings
    if values.get("base_url") and "provider" not in values:
        settings = replace(settings, provider="")
    elif "api" in values and (provider := settings.providers.get(settings.provider)):
        changed = {settings.provider: replace(provider, api=settings.api)}
        settings = replace(settings, providers=settings.providers | changed)
    return replace(loaded, settings=settings, flags=tuple(sorted({*loaded.flags, *values})))


def _from_folder(place: PurePosixPath, values: dict[str, Any]) -> dict[str, Any]:
    """A file's commands and paths start from its own folder."""
    commands = {
        name: in_folder(str(place), values[name]) for name in values if SETTINGS[name].about.is_command and values[name]
    }
    paths = {name: tuple(str(place / glob) for glob in values[name]) for name in values.keys() & _PATHS}
    return values | commands | paths


def in_folder(folder: str, command: str) -> str:
    """`command`, to be run from the project's root, so that it runs in `folder`."""
    if folder in ("", ".") or not command.strip():
        return command
    return f"cd {shlex.quote(f'./{folder}')} || exit; {command}"


def dashed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Python spells a setting with underscores."""
    return {name.replace("_", "-"): value for name, value in given.items()}


def overlay(loaded: Configuration, values: Mapping[str, Any], source: str) -> Configuration:
    """Lays the user's own `values` over what is loaded so far."""
    return _merged(loaded, parsed(values, source))


def _merged(loaded: Configuration, values: Mapping[str, Any]) -> Configuration:
    changes = {
        name: SETTINGS[name].merged(getattr(loaded.settings, name), value) if SETTINGS[name].adds_up else value
        for name, value in values.items()
    }
    return replace(loaded, settings=replace(loaded.settings, **changes), given=tuple(sorted({*loaded.given, *values})))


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
