"""The gateway URLs and stand-in keys that an agent is given, and their mapping back to the real ones."""

import re
import secrets
import socket
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import unquote, urlsplit

from plait.adapters.credentials import KEY_BLANK, SHORTEST_KEY

_NOT_FOR_THE_PROVIDER = re.compile(r"(?i)host|accept-encoding|expect|proxy-.*")
_OF_ONE_HOP = re.compile(r"(?i)connection|keep-alive|te|trailer|transfer-encoding|upgrade|content-(length|encoding)")

Headers = Iterable[tuple[str, str]]


class Routes:
    """Each route's path begins with a random word, so no other program on the machine can use it."""

    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}  # by the route's random word
        self._keys: dict[str, str] = {}  # by stand-in

    def __bool__(self) -> bool:
        return bool(self._addresses)

    @cached_property
    def listener(self) -> socket.socket:
        return socket.create_server(("127.0.0.1", 0))

    @property
    def host(self) -> str:
        return "{}:{}".format(*self.listener.getsockname())

    def address_for(self, address: str) -> str:
        """The gateway URL for a provider's address. It keeps the path, from which some agents infer the API."""
        return f"http://{self.host}/{_name_in(self._addresses, address, '')}{urlsplit(address).path}"

    def stand_in_for(self, key: str) -> str:
        return _name_in(self._keys, key, "sk-plait-")

    def without_keys(self, text: str, blank: str = "") -> str:
        for stand_in, key in self._keys.items():
            if len(key) >= SHORTEST_KEY:
                text = text.replace(key, blank or stand_in)
        return text

    def blanked(self, content: bytes) -> bytes:
        """Blanks the real keys in a response's body, since a provider's error may quote the key."""
        return self.without_keys(content.decode("latin-1"), KEY_BLANK).encode("latin-1")

    def provider_of(self, path: str) -> str | None:
        """The provider's address for a request to `path`. None for an unknown route, or a path outside the address."""
        word, slash, rest = path.removeprefix("/").partition("/")
        address = self._addresses.get(word, "")
        is_below = f"{slash}{rest}/".startswith(f"{urlsplit(address).path.rstrip('/')}/")
        return address if address and is_below and ".." not in re.split(r"[/\\]", unquote(rest)) else None

    def url(self, address: str, path: str, query: str) -> str:
        base = urlsplit(address)
        query = "&".join(filter(None, [base.query, self._with_keys(query)]))
        return base._replace(path="/" + path.removeprefix("/").partition("/")[2], query=query).geturl()

    def headers(self, sent: Headers) -> list[tuple[bytes, bytes]]:
        """The headers to send to the provider, with real keys for stand-ins. A login token passes unchanged.

        If a stand-in is for an empty key, its header is dropped, so that a server with no key gets none.
        """
        kept = ((name, value) for name, value in end_to_end(sent) if not _NOT_FOR_THE_PROVIDER.fullmatch(name))
        for_no_key = [stand_in for stand_in, key in self._keys.items() if not key]
        keyed = ((name, self._with_keys(value)) for name, value in kept if not any(map(value.endswith, for_no_key)))
        return [(name.encode(), value.encode(errors="surrogateescape")) for name, value in keyed]

    def _with_keys(self, text: str) -> str:
        for stand_in, key in self._keys.items():
            text = text.replace(stand_in, key)
        return text


def end_to_end(headers: Headers) -> list[tuple[str, str]]:
    """Drops the hop-by-hop headers, and the body's length and encoding, since the gateway decompresses each body."""
    return [(name, value) for name, value in headers if not _OF_ONE_HOP.fullmatch(name)]


def _name_in(table: dict[str, str], value: str, prefix: str) -> str:
    """The random name under which `table` holds `value`. A new value is added first."""
    name = next((name for name, known in table.items() if known == value), prefix + secrets.token_hex(16))
    table[name] = value
    return name
