"""Converts what a person wrote for a setting to the field's type, or says what is wrong with it."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import msgspec

from plait.adapters.credentials import without_password
from plait.adapters.sandbox import limits
from plait.core import presets
from plait.core.permissions import hosts
from plait.system import documents
from plait_protocol.about import Setting
from plait_protocol.errors import UsageError
from plait_protocol.settings import SETTINGS, Forge, McpServer, OutsideAgent, Provider

BY_KEY = {setting.key: setting for setting in SETTINGS.values()}
# These settings are text, since a share of the memory depends on the machine that runs the command.
QUANTITIES: dict[str, Callable[[str], float]] = {
    "command_memory": limits.memory_limit,
    "command_processes": limits.process_limit,
}
_SWITCH_WORDS = {"on": True, "yes": True, "off": False, "no": False}


def parsed(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Takes values by their keys in a file, and returns them by the names of the fields of `Settings`."""
    if secret := next((key for key in values if key not in BY_KEY and "key" in key.lower()), None):
        raise UsageError(
            f"{source}: {secret!r} is no setting, since a key is never stored. Set OPENAI_API_KEY or "
            "ANTHROPIC_API_KEY, or name another variable with `key-env` under [providers.NAME]."
        )
    documents.refuse_unknown(values, BY_KEY, source)
    return {BY_KEY[key].name: _converted(BY_KEY[key], raw, source) for key, raw in values.items()}


def _converted(setting: Setting, raw: Any, source: str) -> Any:
    key = setting.key
    if setting.name in QUANTITIES:
        return _quantity(setting, limits.OFF if raw is False else str(raw), source)
    if key == "best-of" and isinstance(raw, str) and not raw.lstrip("-").isdigit():
        raw = [name.strip() for name in raw.split(",")]
    if setting.type is bool and isinstance(raw, str):
        raw = _SWITCH_WORDS.get(raw.lower(), raw)
    if setting.is_table and isinstance(raw, dict):
        for name, entry in raw.items():
            if isinstance(entry, dict):
                _check_keys(entry, setting.entry_type.__struct_encode_fields__, f"{key}.{name}", source)
    try:
        value = msgspec.convert(raw, setting.type, strict=False)
        msgspec.json.encode(value)
    except (msgspec.ValidationError, UnicodeError) as error:
        shown = repr(str(raw)[:80]) if setting.about.stored == "value" else "used"  # the others may hold secrets
        advice = f"Choose from {', '.join(sorted(setting.choices))}" if setting.choices else error
        raise UsageError(f"{source}: {key} cannot be {shown}. {advice}.") from error
    if check := _CHECKS.get(key):
        check(value, source)
    if check_entry := _ENTRY_CHECKS.get(key):
        for name, entry in value.items():
            check_entry(name, entry, f"{source}, {key}.{name}")
    return value


def _quantity(setting: Setting, text: str, source: str) -> str:
    try:
        QUANTITIES[setting.name](text)
    except ValueError as advice:
        raise UsageError(f"{source}: {setting.key} cannot be {text[:80]!r}. {advice}.") from None
    return text.strip()


def _check_keys(table: dict[str, Any], known: Collection[str], heading: str, source: str) -> None:
    if "command" in known and (isinstance(table.get("command"), str) or "args" in table):
        raise UsageError(
            f'{source}, {heading}: command is a list of words, arguments included, as in ["npx", "-y", "NAME"].'
        )
    for key in (key for key in table if key not in known):
        if key in BY_KEY:
            raise UsageError(f"{source}: {key} is under [{heading}]. Move it above the first table.")
        if "key" in str(key).lower() and "key-env" in known:
            raise UsageError(f"{source}, {heading}: a key is never stored. Name its variable with `key-env`.")
        if isinstance(table[key], dict) and "extra-body" not in known:
            kind, _, name = heading.partition(".")
            raise UsageError(f'{source}: a name with a dot needs quotes, as in [{kind}."{name}.{key}"].')
    documents.refuse_unknown(table, known, f"{source}, {heading}")
    if "api" in table:
        _converted(SETTINGS["api"], table["api"], f"{source}, {heading}")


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


def _check_forge(name: str, forge: Forge, source: str) -> None:
    _check_url(forge.url, source, "url")
    if "/" in name:
        raise UsageError(f'{source}: name a forge by its host alone, as in [forges."git.example.com"].')
    if forge.kind != "github" and not re.fullmatch(r"[A-Za-z_]\w{0,31}", forge.token_env, re.ASCII):
        raise UsageError(f"{source}: token-env takes the name of the variable that holds the token, and not the token.")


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


def _check_process(command: tuple[str, ...], env: dict[str, str], source: str) -> None:
    if "\0" in "".join([*command, *env, *env.values()]) or any("=" in name for name in env):
        raise UsageError(f"{source}: a command or variable cannot hold a NUL character, nor a variable's name a =.")


def _check_headers(headers: dict[str, str], source: str) -> None:
    for header, text in headers.items():
        if not (re.fullmatch(r"[\w-]+", header, re.ASCII) and text.isascii() and text.isprintable()):
            raise UsageError(f"{source}: the header {header!r} needs a plain name, and one line of ASCII as its value.")


def _check_copy(patterns: tuple[str, ...], source: str) -> None:
    for path in map(PurePosixPath, patterns):
        if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts):
            raise UsageError(f"{source}: copy takes paths inside the project, such as .env.")


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname) and url.password is None


_CHECKS: dict[str, Callable[[Any, str], None]] = {
    "copy": _check_copy,
    "base-url": _check_url,
    "network": _check_network,
}
_ENTRY_CHECKS: dict[str, Callable[[str, Any, str], None]] = {
    "providers": _check_provider,
    "forges": _check_forge,
    "agents": _check_agent,
    "mcp": _check_server,
}
