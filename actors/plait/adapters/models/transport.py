"""Sends one request through a provider's SDK. Each is imported only when it is used, since that takes a second."""

import os
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from plait.adapters.models import lenient_json
from plait.adapters.models.endpoints import Endpoint
from plait.adapters.models.request import Request
from plait.core.effects import ModelFailed

if TYPE_CHECKING:
    import openai

_NO_KEY = "none"  # given no key, an SDK looks for one of its own. Local servers ignore this one.
_CONNECT_SECONDS = 15.0

# By name, because a host's client may be built on either httpx or httpx2.
_NOTHING_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol", "InvalidURL"}


@dataclass
class HttpError(Exception):
    """The server answered with an error status."""

    status: int
    body: bytes
    headers: Mapping[str, str]


@dataclass
class ConnectionFailed(Exception):
    """The connection could not be made, or did not last."""

    failed: ModelFailed


@dataclass
class Transport:
    """The two SDKs share no types, but they are generated alike, and have the same names for all that is used here."""

    sdk: ModuleType
    client: Any  # it must not retry: that would spend tokens that nobody reserved
    query: str = ""
    headers: Mapping[str, Any] = field(default_factory=dict, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)
    reads_body: bool = False  # the client picks its URL by the body's model, so it cannot be given bytes
    has_answered: bool = False

    async def post(self, path: str, request: Request) -> AsyncGenerator[bytes, None]:
        """Yields the response's bytes as they come. Raises HttpError or ConnectionFailed."""
        content = lenient_json.encode(request.body)
        # Reading has no limit here, since the caller keeps the time.
        timeout = self.sdk.Timeout(None, connect=_CONNECT_SECONDS)
        headers = {name.lower(): value for name, value in [*self.headers.items(), *request.headers.items()]}
        try:
            stream = await self.client.post(
                f"{path}?{self.query}" if self.query else path,
                cast_to=object,
                options={"headers": headers, "timeout": timeout, "follow_redirects": False, **self.options},
                stream=True,
                stream_cls=self.sdk.AsyncStream[object],
                **({"body": lenient_json.decode(content)} if self.reads_body else {"content": content}),
            )
            self.has_answered = True
            try:
                yield b""  # the status line is a sign of life too
                async for data in stream.response.aiter_bytes():
                    yield data
            finally:
                await stream.response.aclose()
        except self.sdk.APIStatusError as error:
            self.has_answered = True
            raise HttpError(error.status_code, error.response.content, error.response.headers) from None
        except Exception as error:  # the SDK wraps what fails in sending, but nothing that fails in reading
            raise ConnectionFailed(self._explain(error)) from None

    def _explain(self, error: Exception) -> ModelFailed:
        cause = (error.__cause__ if isinstance(error, self.sdk.APIConnectionError) else None) or error
        if type(cause).__name__ not in _NOTHING_SENT:
            return ModelFailed("cut", f"the connection broke: {describe(cause)}")
        return ModelFailed("unavailable" if self.has_answered else "unreachable", f"no connection: {describe(cause)}")


def through_hosts_client(client: "openai.AsyncOpenAI") -> Transport:
    import openai

    is_azure = isinstance(client, openai.AsyncAzureOpenAI)
    options = {"security": {"bearer_auth": True}}
    return Transport(openai, client.with_options(max_retries=0), options=options, reads_body=is_azure)


def through_openai(endpoint: Endpoint) -> Transport:
    import openai

    base_url, _, query = endpoint.base_url.partition("?")
    client = openai.AsyncOpenAI(base_url=base_url, api_key=endpoint.key or _NO_KEY, max_retries=0)
    if endpoint.provider:
        client.organization = client.project = None
    headers = _own_headers(endpoint, "OPENAI_CUSTOM_HEADERS", openai.Omit())
    return Transport(openai, client, query, headers, {"security": {"bearer_auth": True}})


def through_anthropic(endpoint: Endpoint) -> Transport:
    import anthropic

    base_url, _, query = endpoint.base_url.partition("?")
    key = endpoint.key or _NO_KEY
    client = anthropic.AsyncAnthropic(base_url=base_url.rstrip("/").removesuffix("/v1"), api_key=key, max_retries=0)
    headers = _own_headers(endpoint, "ANTHROPIC_CUSTOM_HEADERS", anthropic.Omit())
    if endpoint.key and urlsplit(base_url).hostname != "api.anthropic.com":
        headers["x-api-key"] = key  # the SDK sends a bearer token, and other servers may know only this header
    return Transport(anthropic, client, query, headers)


def describe(error: BaseException) -> str:
    return str(error) or type(error).__name__


def _own_headers(endpoint: Endpoint, variable: str, omit: object) -> dict[str, object]:
    """An SDK adds the headers that `variable` lists. They are meant for the default endpoint, and may hold its key."""
    if not endpoint.provider:
        return {}
    names = [line.partition(":")[0].strip().lower() for line in os.environ.get(variable, "").split("\n") if ":" in line]
    return dict.fromkeys(names, omit) | {"authorization": f"Bearer {endpoint.key or _NO_KEY}"}
