"""Which API, address and key a provider's name stands for."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from plait_protocol.errors import UsageError
from plait_protocol.settings import Provider, Settings
from plait_protocol.values import Api

OPENAI_KEY, ANTHROPIC_KEY = "OPENAI_API_KEY", "ANTHROPIC_API_KEY"
_OPENAI_URL, _ANTHROPIC_URL = "https://api.openai.com/v1", "https://api.anthropic.com"
_AZURE_HOSTS = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")


@dataclass(frozen=True)
class Endpoint:
    api: Api
    base_url: str  # as the user gave it, with any query string
    key_env: str = ""  # the variable that holds the key, for messages to name
    key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    provider: str = ""

    @property
    def address(self) -> str:
        """The URL without its user, password and query, and so fit to store and to show."""
        url = urlsplit(self.base_url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"

    @property
    def lacks_key(self) -> bool:
        """A loopback server needs none, and nor does a provider that names no variable for one."""
        return bool(self.key_env) and not (self.key or is_loopback(self.base_url))


def resolve(settings: Settings, provider: str, environ: Mapping[str, str]) -> Endpoint:
    """The endpoint of a provider in `settings`, or with "" the default one."""
    if not provider:
        return _default(settings, environ)
    if provider not in settings.providers:
        known = ", ".join(settings.providers) or "none"
        raise UsageError(f"There is no provider {provider!r}. Your settings file defines: {known}.")
    return _named(provider, settings.providers[provider], environ)


def api_at(base_url: str) -> Api:
    """What `auto` means at an address."""
    url = urlsplit(base_url)
    host = url.hostname or ""
    if host == "api.anthropic.com" or (host.endswith(_AZURE_HOSTS) and url.path.startswith("/anthropic")):
        return "messages"
    # Azure's other paths name a deployment, or a model of another maker, and serve only chat completions.
    at_azure = host.endswith(_AZURE_HOSTS) and url.path.rstrip("/") in ("/openai", "/openai/v1")
    return "responses" if at_azure or f".{host}".endswith(".api.openai.com") else "chat"


def is_loopback(base_url: str) -> bool:
    host = urlsplit(base_url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _default(settings: Settings, environ: Mapping[str, str]) -> Endpoint:
    def value(name: str) -> str:
        return environ.get(name, "").strip()

    url, anthropic_url = settings.base_url or value("OPENAI_BASE_URL"), value("ANTHROPIC_BASE_URL")
    api = api_at(url or _OPENAI_URL) if settings.api == "auto" else settings.api
    if settings.api == "auto" and value(ANTHROPIC_KEY) and not value(OPENAI_KEY):
        # A key that merely lies in the environment must not take work away from a local server.
        api = api if is_loopback(url) and not anthropic_url else "messages"
    if api != "messages":
        return Endpoint(api, url or _OPENAI_URL, OPENAI_KEY, value(OPENAI_KEY))
    # A key goes only to the address that was set beside it, or to base-url.
    if url and not anthropic_url and (is_loopback(url) or not value(ANTHROPIC_KEY)):
        key_env = OPENAI_KEY if value(OPENAI_KEY) else ANTHROPIC_KEY
        return Endpoint(api, url, key_env, value(key_env))
    return Endpoint(api, settings.base_url or anthropic_url or _ANTHROPIC_URL, ANTHROPIC_KEY, value(ANTHROPIC_KEY))


def _named(name: str, provider: Provider, environ: Mapping[str, str]) -> Endpoint:
    """A provider with an address of its own gets no key but the one that it names."""
    url = provider.base_url or (_ANTHROPIC_URL if provider.api == "messages" else _OPENAI_URL)
    usual_keys = {urlsplit(_OPENAI_URL).hostname: OPENAI_KEY, urlsplit(_ANTHROPIC_URL).hostname: ANTHROPIC_KEY}
    key_env = provider.key_env or usual_keys.get(urlsplit(url).hostname, "")
    api = api_at(url) if provider.api == "auto" else provider.api
    return Endpoint(api, url, key_env, environ.get(key_env, "").strip(), provider.headers, provider.extra_body, name)
