"""How a client finds a server, proves who it is, and picks its events."""

from msgspec import Struct


class Connection(Struct, frozen=True, kw_only=True):
    """What a connection file holds. `server_key` is null unless the sockets use CURVE."""

    events: str
    commands: str
    server_key: str | None = None
    protocol: int = 1
    pid: int = 0
    file: str = ""


class Key(Struct, frozen=True):
    """A CURVE key pair, in Z85."""

    public: str
    secret: str

    def __repr__(self) -> str:
        return f"Key(public={self.public!r}, secret=...)"


def topic(conversation_id: str, plan_id: str | None = None) -> bytes:
    """An event's first frame. With no plan, it is also the prefix of all the conversation's topics."""
    escaped = conversation_id.replace("%", "%25").replace("/", "%2F")
    return f"{escaped}/{plan_id or ''}".encode()
