"""Gives Plait sockets inside a command's private network, so that no process has to carry the bytes across.

A small script starts the command. It makes sockets, hands them to Plait, and waits until Plait has bound them.
"""

import asyncio
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plait.adapters.network.route import Route
from plait.core.permissions.hosts import Host

PROXY_PORT = 13128
PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()

_SIOCSIFADDR = 0x8916
_HAND_OVER = """
import _signal, _socket, posix, sys
_, descriptor, families, *argv = sys.argv
channel = _socket.socket(fileno=int(descriptor))
made = [_socket.socket(int(family)) for family in families.split(",")]
numbers = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in made)
channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
channel.recv(1)
channel.close()
for number in _signal.SIGPIPE, _signal.SIGXFSZ:
    _signal.signal(number, _signal.SIG_DFL)
posix.execv(argv[0], argv)
"""


def local_addresses(route: Route) -> dict[str, str]:
    """Where the command finds each forwarded host. One that is known by name gets an address on its loopback."""
    addresses = {}
    for number, name in enumerate(dict.fromkeys(host.name for host in route.forwarded), 1):
        if Host(name).address:
            addresses[name] = name
        else:
            addresses[name] = "127.0.0.1" if name == "localhost" else f"127.0.77.{number}"
    return addresses


@contextmanager
def handed_to(route: Route) -> Iterator[tuple[list[str], int]]:
    """The start of the command line inside the sandbox, and the descriptor that it needs."""
    local, loop = local_addresses(route), asyncio.get_running_loop()
    places = [("127.0.0.1", PROXY_PORT, None), *((local[host.name], host.port, host) for host in route.forwarded)]
    channel, far_end = socket.socketpair()

    def take_over() -> None:
        loop.remove_reader(channel)
        descriptors = socket.recv_fds(channel, 1, len(places), socket.MSG_CMSG_CLOEXEC)[1]
        for number, (descriptor, (address, port, host)) in enumerate(zip(descriptors, places, strict=False)):
            os.set_inheritable(descriptor, False)
            listener = socket.socket(fileno=descriptor)
            try:
                _add_address(listener, address, number)
                listener.bind((address, port))
                route.listen(listener, host)
            except OSError:  # in a shared network, an earlier command has done it
                listener.close()
        with suppress(OSError):
            channel.send(b".")

    families = ",".join(str(int(socket.AF_INET6 if ":" in address else socket.AF_INET)) for address, *_ in places)
    with channel, far_end:
        loop.add_reader(channel, take_over)
        try:
            yield [str(PYTHON), "-I", "-S", "-c", _HAND_OVER, str(far_end.fileno()), families], far_end.fileno()
        finally:
            loop.remove_reader(channel)


def _add_address(listener: socket.socket, address: str, number: int) -> None:
    """Adds `address` to the command's loopback. The command may not do that, but Plait owns the namespace."""
    if listener.family == socket.AF_INET and not address.startswith("127."):
        request = struct.pack("16sH2x4s16x", f"lo:{number}".encode(), socket.AF_INET, socket.inet_aton(address))
        fcntl.ioctl(listener, _SIOCSIFADDR, request)
