"""A forge's REST API: pages, conditional requests, rate limits and errors, over any transport.

Requests go one at a time, as GitHub asks. After a rate limit, none is sent until the limit has ended.
"""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec

from plait.core.text import one_line
from plait_protocol.errors import PlaitError

MAX_PAGES = 200
_FIRST_WAIT, _LONGEST_WAIT = 60, 3600  # seconds, for a limit that does not say when it ends
_NEXT = re.compile(r'<([^>]+)>; *rel="next"')


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by their names in lower case
    content: bytes


Send = Callable[[str, str, Mapping[str, str], bytes], Response]  # a method, a path, headers and a body


class ForgeError(PlaitError):
    """With `until`, the forge takes no request before then."""

    def __init__(self, message: str, status: int = 0, until: float | None = None) -> None:
        super().__init__(message)
        self.status, self.until = status, until


class Rest:
    def __init__(self, name: str, send: Send, page_size: Mapping[str, int], on_refusal: str) -> None:
        self._name, self._send, self._page_size, self._on_refusal = name, send, page_size, on_refusal
        self._lock = threading.Lock()
        self._known: dict[str, Response] = {}  # the latest reply with an ETag, by path
        self._limited_until, self._wait = 0.0, _FIRST_WAIT

    def get(self, path: str, **query: object) -> Any:
        return self._decoded(self.request("GET", f"{path}?{urlencode(query)}" if query else path))

    def maybe(self, path: str, *absent: int) -> Any:
        """None if the reply has one of those statuses, or 404."""
        try:
            return self.get(path)
        except ForgeError as error:
            if error.until or error.status not in (404, *absent):
                raise
            return None

    def each(self, path: str, key: str = "", **query: object) -> Iterator[Any]:
        """Every item of a list, or of the list under `key`."""
        # Only the query of a `next` link is used, so that a reply cannot send the token to another host.
        following = urlencode({**query, **self._page_size})
        for _ in range(MAX_PAGES):
            page = self._decoded(response := self.request("GET", f"{path}?{following}"))
            yield from (page[key] if key else page) or ()
            if not (link := _NEXT.search(response.headers.get("link", ""))):
                return
            following = urlsplit(link[1]).query
        raise ForgeError(f"{self._name} has more than {MAX_PAGES} pages of {path}.")

    def write(self, method: str, path: str, **fields: object) -> Any:
        return self._decoded(self.request(method, path, msgspec.json.encode(fields)))

    def request(self, method: str, path: str, body: bytes = b"") -> Response:
        with self._lock:
            self._require_no_limit()
            known = self._known.get(path) if method == "GET" else None
            response = self._send(method, path, {"If-None-Match": known.headers["etag"]} if known else {}, body)
            self._note_limit(response)
            self._require_no_limit()
            if known and response.status == 304:
                return known
            if response.status >= 300:
                raise self._error(method, path, response)
            if method == "GET" and "etag" in response.headers and not path.endswith("/logs"):
                self._known[path] = response
            return response

    def _require_no_limit(self) -> None:
        if time.time() < self._limited_until:
            raise ForgeError(f"{self._name} has set a rate limit", 429, self._limited_until)

    def _note_limit(self, response: Response) -> None:
        status, headers, content = response
        is_spent = headers.get("x-ratelimit-remaining") == "0"
        names_a_limit = is_spent or "retry-after" in headers or b"rate limit" in content
        if not (status == 429 or (status == 403 and names_a_limit)):
            self._wait = _FIRST_WAIT
        elif headers.get("retry-after", "").isdigit():
            self._limited_until = time.time() + max(int(headers["retry-after"]), 1)
        elif is_spent and headers.get("x-ratelimit-reset", "").isdigit():
            self._limited_until = max(float(headers["x-ratelimit-reset"]), time.time() + 1)
        else:
            self._limited_until, self._wait = time.time() + self._wait, min(2 * self._wait, _LONGEST_WAIT)

    def _error(self, method: str, path: str, response: Response) -> ForgeError:
        said = response.content[:300].decode(errors="replace")
        with suppress(msgspec.DecodeError, LookupError, TypeError):
            said = msgspec.json.decode(response.content)["message"]
        advice = f" {self._on_refusal}" if response.status in (401, 403, 404) else ""
        what = f"{method} {path.partition('?')[0]}"
        return ForgeError(
            f"{self._name} answered {what} with {response.status}: {one_line(said, 300)}.{advice}", response.status
        )

    def _decoded(self, response: Response) -> Any:
        try:
            return msgspec.json.decode(response.content or b"null")
        except msgspec.DecodeError:
            raise ForgeError(f"{self._name} did not answer with JSON. Is that the address of a forge?") from None


def seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0
