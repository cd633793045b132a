"""Rewrites an outside agent's settings so that its model calls go through Plait's gateway.

The budget holds only if Plait sees every call, and a key is safe only if the agent's commands cannot read it. So in the
agent's copy of the user's variables and settings files, each provider's address becomes a gateway URL, and each key
becomes a stand-in that only the gateway can exchange. The preset says which fields are addresses and keys. Some
providers cannot be redirected: then the agent keeps the keys in their `pass_env`, and `bypasses_gateway` is set.
"""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from plait.adapters.agents.own_settings import OwnSettings, values_in, with_values
from plait.adapters.gateway.routes import Routes
from plait.core.presets import Preset

_NAMES_A_KEY = ("env_key", "envKey")  # fields whose value is the name of a variable that holds a key
_IN_A_VARIABLE = re.compile(r"\{env:(\w+)\}|\$\{(\w+)\}|\$(\w+)")
_IN_A_FILE = re.compile(r"\{file:([~/].*)\}")


class Access:
    def __init__(self, agent: Preset, own: OwnSettings, other_urls: list[str]) -> None:
        """`other_urls` are the URLs of the agent's MCP servers, which the agent must be able to reach."""
        self._agent, self._own, self.routes = agent, own, Routes()
        applying = [each for each in agent.providers if own.mentions(each.when) and not own.mentions(each.unless)]
        direct = [each for each in applying if each.gateway == "never"]
        providers = direct or applying
        self._is_redirected = not direct
        for provider in providers:
            own.variables |= {name: value for name, value in provider.variables.items() if not own.get(name)}
            for place, defaults in provider.settings.items():
                own.add_defaults(place, defaults)
        self.auth_method = next((each.auth_method for each in providers if each.auth_method), "")

        passed = (*agent.env, *agent.pass_env, *(name for each in providers for name in each.pass_env))
        # keys that the agent gets unchanged
        self._kept = {own.get(name) for each in providers for name in each.pass_env}
        self.env = {name: own.variables[name] for name in passed if name in own.variables}
        texts = [*own.files.values(), *self.env.values()]
        self._redirect_variables(texts)
        for text in texts:  # a first pass registers every key, so that the second can replace each one everywhere
            self.redirected(text)
        self.env = {name: self.redirected(value) for name, value in self.env.items()}
        self.files = {place: self.redirected(text) for place, text in own.files.items() if place in agent.configs}

        hosts = (*agent.network, *(own.filled(host) for each in providers for host in each.network))
        self.has_provider = bool(hosts) or any(values_in(text, agent.addresses) for text in texts)
        self.network = (*hosts, *map(_host, other_urls), *([self.routes.host] if self.routes else []))
        self.bypasses_gateway = not self.routes or any(each.gateway != "always" for each in providers)
        named = (Path(value) for value in self._kept if value.startswith("/"))
        self.readable = tuple(path for path in named if path.is_file())  # login files that a variable names

    def redirected(self, text: str) -> str:
        """Rewrites the text of a settings file, with gateway URLs for addresses and stand-ins for keys."""
        text = with_values(text, self._agent.addresses, self._address)
        return self.routes.without_keys(with_values(text, self._agent.keys, self._key))

    def _redirect_variables(self, texts: list[str]) -> None:
        """Rewrites the variables that hold a key or an address: the preset's, and any that `texts` refer to."""
        agent, variables = self._agent, self._own.variables

        def named(fields: tuple[str, ...]) -> list[str]:
            values = (_IN_A_VARIABLE.fullmatch(value) for text in texts for value in values_in(text, fields))
            return [*fields, *("".join(found.groups("")) for found in values if found)]

        keys = (
            *named(agent.keys),
            *(name for text in texts for name in values_in(text, _NAMES_A_KEY) if name.isidentifier()),
        )
        self.env |= {name: self._key(variables[name].strip()) for name in keys if name in variables}
        addresses = tuple(named(agent.addresses))
        self.env |= {name: self._address(variables[name].strip()) for name in addresses if name in variables}
        # Some agents also set these variables from their settings files, so rewrite the same names there.
        self._agent = replace(agent, keys=keys, addresses=addresses)

    def _address(self, value: str) -> str:
        is_url = value.startswith(("http://", "https://"))
        return self.routes.address_for(value) if is_url and self._is_redirected else value

    def _key(self, value: str) -> str:
        if value in self._kept - {""} or _IN_A_VARIABLE.fullmatch(value):
            return value
        if found := _IN_A_FILE.fullmatch(value):
            with suppress(OSError, ValueError, RuntimeError):
                value = Path(found[1]).expanduser().read_text().strip()
        return self.routes.stand_in_for(value)


def _host(url: str) -> str:
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    return host if parts.port else f"{host}:{443 if parts.scheme == 'https' else 80}"
