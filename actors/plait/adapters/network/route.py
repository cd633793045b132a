"""One command's way out of its sandbox: the sockets that Plait serves for it, and the hosts that it was refused."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

from plait.core.permissions import hosts
from plait.core.permissions.hosts import Host

_MAX_REFUSALS = 200
_DRAIN_SECONDS = 1
_LOCAL = f"localhost,127.0.0.1,::1,0.0.0.0,{socket.gethostname()},127.0.0.0/8"


class Route:
    """Decides on each connection that a command makes. Use it from one event loop only.

    A host in `named` may have any address. Any other host must pass `is_open` and have only public addresses, and
    `on_use` is then called with it. A host in `forwarded` is also served without the proxy, for clients that cannot
    use one, such as a database's.
    """

    def __init__(
        self,
        named: Iterable[Host],
        forwarded: Iterable[Host],
        is_open: Callable[[Host], Awaitable[bool]],
        on_use: Callable[[Host], None] = lambda host: None,
    ) -> None:
        self.named, self._is_open, self._on_use = list(named), is_open, on_use
        self.forwarded = list(dict.fromkeys(forwarded))
        self.refused: dict[Host, bool] = {}  # whether each refused host is private
        # the host that each socket forwards to, or None for the proxy
        self._listeners: dict[socket.socket, Host | None] = {}
        self._connections: dict[asyncio.Task[None], Host | None] = {}

    def listen(self, listener: socket.socket, forward_to: Host | None = None) -> None:
        """Takes over a bound socket. Forwards its connections to `forward_to`, or else serves them as a proxy."""
        listener.listen(socket.SOMAXCONN)
        listener.setblocking(False)
        self._listeners[listener] = forward_to
        asyncio.get_running_loop().add_reader(listener, self._accept, listener, forward_to)

    @property
    def refused_public(self) -> tuple[str, ...]:
        """The refused hosts that are not private. Only these can be opened by an approval."""
        return tuple(host.name for host, is_private in self.refused.items() if not is_private)

    async def drain(self) -> None:
        """Passes on what a command sent to a forwarded host just before it ended."""
        for listener, forward_to in self._listeners.items():
            while forward_to and self._accept(listener, forward_to):
                pass
        if forwarding := [task for task, forward_to in self._connections.items() if forward_to]:
            await asyncio.wait(forwarding, timeout=_DRAIN_SECONDS)

    def close(self) -> None:
        for listener in self._listeners:
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()
        self._listeners.clear()
        for connection in self._connections:
            connection.cancel()

    def _accept(self, listener: socket.socket, forward_to: Host | None) -> bool:
        with suppress(OSError):
            task = asyncio.create_task(self._answer(listener.accept()[0], forward_to))
            self._connections[task] = forward_to
            task.add_done_callback(self._connections.pop)
            return True
        return False

    async def _answer(self, connection: socket.socket, forward_to: Host | None) -> None:
        from plait.adapters.network import proxy  # most commands never connect

        with connection, suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = proxy.Streams(*await asyncio.open_connection(sock=connection))
            try:
                if forward_to:
                    await proxy.join(client, await proxy.connect(forward_to, await _addresses(forward_to)))
                else:
                    await proxy.serve(client, self._admit)
                client.writer.close()
                await client.writer.wait_closed()
            finally:
                client.writer.transport.abort()

    async def _admit(self, host: Host) -> list[str]:
        # Look a name up only once it is allowed, since a DNS query can itself carry data out.
        is_open = not (self._names(host) or host.is_private) and await self._is_open(host)
        if self._names(host):  # asked again, since `is_open` may have found that the host is an index
            return await _addresses(host)
        if not is_open:
            raise self._refusal(host, private=host.is_private)
        addresses = await _addresses(host)
        if any(Host(address).is_private for address in addresses):
            raise self._refusal(host, private=True)
        self._on_use(host)
        return addresses

    def _names(self, host: Host) -> bool:
        return any(named.covers(host) for named in self.named)

    def _refusal(self, host: Host, *, private: bool) -> Exception:
        from plait.adapters.network.proxy import Refused

        if len(self.refused) < _MAX_REFUSALS:
            self.refused[host if private else Host(host.name)] = private
        return Refused(hosts.refusal(host, private=private))


async def _addresses(host: Host) -> list[str]:
    """The host's addresses. Empty if the lookup fails, as for a name that only the user's own proxy can resolve."""
    with suppress(OSError, UnicodeError):
        found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        return [str(address[0]) for *_, address in found]
    return []


def proxy_variables(env: Mapping[str, str], port: int) -> dict[str, str]:
    """The variables that send each tool to the proxy at 127.0.0.1:`port`, whatever proxy its own settings name."""
    url = f"http://127.0.0.1:{port}"
    usual = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": _LOCAL}
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    java += " -Daether.connector.http.useSystemProperties=true"  # or Maven would ignore these properties
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "YARN_HTTPS_PROXY": url,
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": f"{env.get('JAVA_TOOL_OPTIONS', '')} {java}".lstrip(),
    }
