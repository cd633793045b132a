"""Sends one request through the openai SDK, which no other module imports: that takes a second."""

from collections.abc import AsyncGenerator

import openai

from plait.llm.outages import Broken, Rejected
from plait_protocol.effects import ModelFailed

# Reading has no limit here, since only the caller can tell output from a keep-alive.
_TIMEOUT = openai.Timeout(None, connect=15.0)

# By name, because a host's client may be built on either httpx or httpx2.
_NOTHING_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol", "InvalidURL"}


class Transport:
    def __init__(self, sdk: openai.AsyncOpenAI) -> None:
        # A retry inside the SDK would spend tokens that nobody reserved.
        self._sdk = sdk.with_options(max_retries=0)

    @classmethod
    def to(cls, base_url: str, key: str) -> "Transport":
        try:
            return cls(openai.AsyncOpenAI(base_url=base_url, api_key=key))
        except Exception as error:  # the URL, or a proxy or certificate named in the environment
            raise Broken(ModelFailed("unreachable", f"cannot use base-url: {_describe(error)}")) from None

    @property
    def key(self) -> str:
        return self._sdk.api_key

    async def post(self, body: bytes, headers: dict[str, str]) -> AsyncGenerator[bytes, None]:
        """Yields the response's bytes as they come. Raises Rejected or Broken."""
        try:
            stream = await self._sdk.post(
                "/chat/completions",
                cast_to=object,
                content=body,
                options={
                    "headers": headers,
                    "timeout": _TIMEOUT,
                    "follow_redirects": False,
                    "security": {"bearer_auth": True},
                },
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            try:
                async for data in stream.response.aiter_bytes():
                    yield data
            finally:
                await stream.response.aclose()
        except openai.APIStatusError as error:
            raise Rejected(error.status_code, error.response.content, error.response.headers) from None
        except Exception as error:  # the SDK wraps what fails in sending, but nothing that fails in reading
            raise Broken(self._explain(error)) from None

    async def close(self) -> None:
        await self._sdk.close()

    def _explain(self, error: Exception) -> ModelFailed:
        cause = (error.__cause__ if isinstance(error, openai.APIConnectionError) else None) or error
        if type(cause).__name__ not in _NOTHING_SENT:
            return ModelFailed("cut", f"the connection broke: {_describe(cause)}")
        server = self._sdk.base_url.netloc.decode() or "the model server"
        return ModelFailed("unreachable", f"cannot reach {server} (check base-url): {_describe(cause)}")


def _describe(error: BaseException) -> str:
    return str(error) or type(error).__name__
