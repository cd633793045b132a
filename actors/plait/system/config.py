"""Where settings come from. A flag beats PLAIT_<NAME>, which beats the files.

A project's file beats the user's only as far as `tightening` allows.
"""

import os
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import msgspec
import platformdirs

from plait.adapters.atomic_write import write_atomically
from plait.adapters.credentials import without_password
from plait.adapters.sandbox import limits
from plait.core import presets
from plait.core.permissions import hosts
from plait.system import documents, tightening
from plait_protocol.errors import UsageError
from plait_protocol.settings import McpServer, OutsideAgent, Persona, Price, Provider, Settings

PROJECT_FILE = "plait.toml"
_NO_SETTINGS = ("explicit", "attended")
FIELDS = {field.encode_name: field for field in msgspec.structs.fields(Settings) if field.name not in _NO_SETTINGS}
LISTS = ("copy", "allow", "deny", "share", "pass-env", "network")
TABLES = {"personas": Persona, "prices": Price, "providers": Provider, "agents": OutsideAgent, "mcp": McpServer}

_USERS_OWN = ("base-url", "providers", "agents", "mcp", "yes", "allow", "share", "pass-env", "network")
_USERS_OWN_AT_ANY_VALUE = ("cluster", "cluster-insecure", "cluster-copy", "sandbox-backend")
_ONLY_IN_A_FILE = (*TABLES, "share", "pass-env", "network", "sandbox-backend")
_COMMANDS = ("check", "setup", "verify")
_COMMAND_LIMITS = {"command-memory": limits.memory_limit, "command-processes": limits.process_limit}
_SWITCH_WORDS = {"on": True, "yes": True, "off": False, "no": False}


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
        for name, value in variables.items():
            settings = overlay(settings, {name: value}, _variable(name))
        return with_flags(settings, given)

    own, beaten = with_flags(finished(settings), later), {*variables, *dashed(given)}
    for place in (*reversed(PurePosixPath(folder).parents), PurePosixPath(folder)):
        if (file := root / place / PROJECT_FILE).exists():
            values = _from_folder(place, _untrusted(documents.read(file), str(file)))
            kept, ignored = tightening.admitted(values, own, tightening.FOR_PROJECTS)
            settings = _merged(settings, kept)
            if names := [name for name in map(_spelled, ignored) if name not in beaten]:
                notes.append(
                    f"Ignored in {place / PROJECT_FILE}: {', '.join(names)}. A project cannot loosen your limits, or "
                    f"choose who gets your code. To allow it, give it as a flag, or put it in {user_file()}."
                )
    return finished(settings), notes


def from_socket(given: Mapping[str, Any], own: Settings) -> dict[str, Any]:
    """A command's settings, without the limits that are looser than `own`. Any other overreach is refused."""
    ignored = tightening.admitted(_untrusted(given, "A command"), own, tightening.FOR_SOCKETS)[1]
    if name := next((name for name in ignored if name not in tightening.LIMITS), None):
        raise _not_allowed("A command", _spelled(name))
    left = {name: raw for name, raw in given.items() if FIELDS[name].name not in ignored}
    if "personas" in left:  # each keeps the keys that the user gave it
        kept = tightening.admitted(_untrusted(left, "A command"), own, ())[0]
        left["personas"] = msgspec.to_builtins(kept["personas"])
    return left


def _variables() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in FIELDS.keys() - TABLES.keys():
        if (text := os.environ.get(_variable(name))) or (text is not None and name in _COMMANDS):
            found[name] = [item.strip() for item in text.split(",") if item.strip()] if name in LISTS else text
    return found


def _variable(name: str) -> str:
    return "PLAIT_" + name.upper().replace("-", "_")


def _spelled(name: str) -> str:
    """As in a file. What follows a dot is the key of a table."""
    return name if "." in name else name.replace("_", "-")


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
    commands = {name: in_folder(str(place), values[name]) for name in _COMMANDS if values.get(name)}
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
    return _merged(settings, _parsed(values, source))


def _merged(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """Rules and tables add up, so no layer can drop another's deny rule."""
    changes = dict(values)
    for name in values.keys() & {"allow", "deny"}:
        changes[name] = tuple(dict.fromkeys(getattr(settings, name) + values[name]))
    for name in values.keys() & TABLES.keys():
        changes[name] = getattr(settings, name) | values[name]
    explicit = dict.fromkeys((*settings.explicit, *(name for name in tightening.LIMITS if name in values)))
    return msgspec.structs.replace(settings, explicit=tuple(explicit), **changes)


def _parsed(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """By the names of the fields of `Settings`."""
    if secret := next((name for name in values if "key" in name.lower()), None):
        raise UsageError(
            f"{source}: {secret!r} is no setting, since a key is never stored. Set OPENAI_API_KEY or "
            "ANTHROPIC_API_KEY, or name another variable with `key-env` under [providers.NAME]."
        )
    documents.refuse_unknown(values, FIELDS, source)
    return {FIELDS[name].name: _converted(name, raw, source) for name, raw in values.items()}


def _untrusted(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    parsed = _parsed(values, source)
    for name in values:
        value = parsed[FIELDS[name].name]
        if (name in _USERS_OWN and value) or name in _USERS_OWN_AT_ANY_VALUE or (name, value) == ("sandbox", "off"):
            raise _not_allowed(source, name)
    return parsed


def _not_allowed(source: str, name: str) -> UsageError:
    how = "Put" if name.partition(".")[0] in _ONLY_IN_A_FILE else "Give it as a flag, or put"
    return UsageError(f"{source} may not set {name}. {how} it in {user_file()}.")


def save_rules(kind: str, rules: tuple[str, ...]) -> Path:
    """Adds standing `allow` or `deny` rules to the user's file, keeping its comments."""
    import tomlkit

    file = user_file()
    document = tomlkit.parse(documents.text(file) if file.exists() else "")
    document[kind] = list(dict.fromkeys([*document.get(kind, []), *rules]))
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file.resolve(), tomlkit.dumps(document).encode())
    return file


def _converted(name: str, raw: Any, source: str) -> Any:
    if name in _COMMAND_LIMITS:
        return _command_limit(name, limits.OFF if raw is False else str(raw), source)
    field = FIELDS[name]
    if field.type is bool and isinstance(raw, str):
        raw = _SWITCH_WORDS.get(raw.lower(), raw)
    if name in TABLES and isinstance(raw, dict):
        for key, table in raw.items():
            if isinstance(table, dict):
                _check_keys(table, TABLES[name].__struct_encode_fields__, f"{name}.{key}", source)
    try:
        value = msgspec.convert(raw, field.type, strict=False)
        msgspec.json.encode(value)
    except (msgspec.ValidationError, UnicodeError) as error:
        shown = "used" if name in _CHECKS else repr(str(raw)[:80])  # those may hold secrets
        raise UsageError(f"{source}: {name} cannot be {shown}. {_expected(field.type) or error}.") from error
    if name == "copy" and any(_leaves_the_project(pattern) for pattern in value):
        raise UsageError(f"{source}: copy takes paths inside the project, such as .env.")
    if name == "base-url":
        _check_url(value, source)
    if name == "network":
        _check_network(value, source)
    for key, table in value.items() if name in _CHECKS else ():
        _CHECKS[name](key, table, f"{source}, {name}.{key}")
    return value


def _command_limit(name: str, text: str, source: str) -> str:
    try:
        _COMMAND_LIMITS[name](text)
    except ValueError as advice:
        raise UsageError(f"{source}: {name} cannot be {text[:80]!r}. {advice}.") from None
    return text.strip()


def _check_keys(table: dict[str, Any], known: Collection[str], heading: str, source: str) -> None:
    if "command" in known and (isinstance(table.get("command"), str) or "args" in table):
        raise UsageError(
            f'{source}, {heading}: command is a list of words, arguments included, as in ["npx", "-y", "NAME"].'
        )
    for key in (key for key in table if key not in known):
        if key in FIELDS:
            raise UsageError(f"{source}: {key} is under [{heading}]. Move it above the first table.")
        if "key" in str(key).lower() and "key-env" in known:
            raise UsageError(f"{source}, {heading}: a key is never stored. Name its variable with `key-env`.")
        if isinstance(table[key], dict) and "extra-body" not in known:
            kind, _, name = heading.partition(".")
            raise UsageError(f'{source}: a name with a dot needs quotes, as in [{kind}."{name}.{key}"].')
    documents.refuse_unknown(table, known, f"{source}, {heading}")
    if "api" in table:
        _converted("api", table["api"], f"{source}, {heading}")


def _check_url(url: str, source: str, name: str = "base-url") -> None:
    if url and not _is_plain_url(url):
        raise UsageError(f"{source}: {name} must start with http:// or https://, and hold no password.")


def _check_network(entries: tuple[str, ...], source: str) -> None:
    for entry in entries:
        try:
            hosts.named_in([entry])
        except ValueError as advice:
            raise UsageError(f"{source}: network cannot have {without_password(entry)[:80]!r}. {advice}.") from None
        if "@" in entry:
            raise UsageError(f"{source}: network takes only a host and its port, since a password is never stored.")


def _check_provider(name: str, provider: Provider, source: str) -> None:
    _check_url(provider.base_url, source)
    if provider.key_env and not re.fullmatch(r"[A-Za-z_]\w{0,63}", provider.key_env, re.ASCII):
        raise UsageError(f"{source}: key-env takes the name of the variable that holds the key, and not the key.")
    _check_headers(provider.headers, source)


def _check_agent(name: str, agent: OutsideAgent, source: str) -> None:
    if name == presets.OWN_LOOP:
        raise UsageError(f"{source}: that name stands for Plait's own loop. Choose another.")
    if not (agent.command or name in presets.PRESETS):
        raise UsageError(f'{source} needs a command, as in: command = ["my-agent", "--acp"]')
    _check_process(agent.command, agent.env, source)
    _check_network(agent.network, source)


def _check_server(name: str, server: McpServer, source: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name) or len(name) > 32:
        raise UsageError(
            f"{source}: the name begins its tools' names, so use up to 32 letters, digits, - and single _."
        )
    if bool(server.command) == bool(server.url) or (server.headers if server.command else server.env):
        raise UsageError(f"{source} takes either a command with its env, or a url with its headers.")
    _check_url(server.url, source, "url")
    _check_headers(server.headers, source)
    _check_process(server.command, server.env, source)


_CHECKS: dict[str, Callable[[str, Any, str], None]] = {
    "providers": _check_provider,
    "agents": _check_agent,
    "mcp": _check_server,
}


def _check_process(command: tuple[str, ...], env: dict[str, str], source: str) -> None:
    if "\0" in "".join([*command, *env, *env.values()]) or any("=" in name for name in env):
        raise UsageError(f"{source}: a command or variable cannot hold a NUL character, nor a variable's name a =.")


def _check_headers(headers: dict[str, str], source: str) -> None:
    for header, text in headers.items():
        if not (re.fullmatch(r"[\w-]+", header, re.ASCII) and text.isascii() and text.isprintable()):
            raise UsageError(f"{source}: the header {header!r} needs a plain name, and one line of ASCII as its value.")


def _expected(kind: Any) -> str:
    info = msgspec.inspect.type_info(kind)
    first = info.types[0] if isinstance(info, msgspec.inspect.UnionType) else info
    return f"Choose from {', '.join(map(str, first.values))}" if isinstance(first, msgspec.inspect.LiteralType) else ""


def _leaves_the_project(pattern: str) -> bool:
    path = PurePosixPath(pattern)
    return path.is_absolute() or not path.parts or bool({"..", ".git"} & set(path.parts))


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname) and url.password is None
