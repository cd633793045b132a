"""The server's CURVE key, and the public keys of the clients that it admits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import zmq
from filelock import FileLock

from plait.adapters.atomic_write import write_atomically
from plait_protocol.connection import Key
from plait_protocol.errors import PlaitError, UsageError


class AllowedKey(msgspec.Struct, frozen=True):
    name: str
    public: str
    read_only: bool = False


class _KeyFile(msgspec.Struct):
    server: Key
    clients: list[AllowedKey] = []


class Keyring:
    """The keys are read again for each connection and command, so a change needs no restart."""

    def __init__(self, state: Path) -> None:
        self._file = state / "keys.json"

    def add(self, name: str, *, read_only: bool = False) -> Key:
        """Makes a key for a client, and admits it. Plait does not store the secret half."""
        if not (name.strip() and name.isprintable()):
            raise UsageError("A key needs a name, such as phone.")
        with self._editing() as keys:
            if any(client.name == name for client in keys.clients):
                raise PlaitError(f"There is a key named {name!r} already. Remove it with `plait keys --remove`.")
            key = _new_key()
            keys.clients.append(AllowedKey(name, key.public, read_only))
        return key

    def remove(self, name: str) -> None:
        with self._editing() as keys:
            if all(client.name != name for client in keys.clients):
                raise PlaitError(f"There is no key named {name!r}. `plait keys` lists them.")
            keys.clients = [client for client in keys.clients if client.name != name]

    def allowed(self) -> list[AllowedKey]:
        return keys.clients if (keys := self._read()) else []

    def find(self, public: str) -> AllowedKey | None:
        return next((client for client in self.allowed() if client.public == public), None)

    def server_key(self) -> Key:
        if not (keys := self._read()) or not keys.clients:
            raise UsageError("tcp:// needs CURVE and at least one allowed client key. Make one with `plait keys NAME`.")
        return keys.server

    def _read(self) -> _KeyFile | None:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=_KeyFile)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError) as error:
            raise PlaitError(f"{self._file} cannot be read ({error}). Remove it, and make the keys again.") from error

    @contextmanager
    def _editing(self) -> Iterator[_KeyFile]:
        with FileLock(self._file.with_suffix(".lock")):
            keys = self._read() or _KeyFile(_new_key())
            yield keys
            write_atomically(self._file, msgspec.json.encode(keys) + b"\n", private=True)


def _new_key() -> Key:
    public, secret = zmq.curve_keypair()
    return Key(public.decode(), secret.decode())
