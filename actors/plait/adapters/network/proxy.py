"""An HTTP proxy for one connection. It connects through the user's own proxy, if one is set."""

import asyncio
import base64
import ssl
import urllib.request
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit, urlunsplit

import h11

from plait.core.permissions import hosts
from plait.core.permissions.hosts import Host

_CHUNK = 1 << 16
_CONNECT_SECONDS = 30
_FOR_THIS_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"host")

Headers = list[tuple[bytes, bytes]]


class Streams(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Refused(Exception):
    """The host is not allowed. The message names the host, and says how to allow it."""


# Raises Refused, or returns the addresses to connect to. The proxy must not look the name up again, since a second
# lookup could give an address that was not judged.
Admit = Callable[[Host], Awaitable[list[str]]]


async def serve(client: Streams, admit: Admit) -> None:
    """Serves one request and no more, since a second request on the connection could name another host."""
    parser = h11.Connection(h11.SERVER)
    try:
        if not isinstance(request := await _next_event(parser, client.reader), h11.Request):
            return
        target, is_tunnel = request.target.decode(), request.method == b"CONNECT"
        if not (host := hosts.parse(target)).port or not (is_tunnel or target.startswith("http://")):
            raise ValueError("This is an HTTP proxy")
        addresses, upstream = await admit(host), _users_proxy(host, "https" if is_tunnel else "http")
        async with asyncio.timeout(_CONNECT_SECONDS):
            server = await (_connect_to_proxy(upstream) if upstream else connect(host, addresses))
            if upstream and is_tunnel:
                await _ask_for_tunnel(server, host, upstream)
    except Refused as refused:
        await _answer(client, HTTPStatus.FORBIDDEN, str(refused))
    except (h11.ProtocolError, ValueError) as error:
        await _answer(client, HTTPStatus.BAD_REQUEST, f"Plait's proxy cannot read the request. {error}.")
    except OSError as error:
        await _answer(client, HTTPStatus.BAD_GATEWAY, f"Plait's proxy could not connect: {str(error) or 'timed out'}")
    else:
        if is_tunnel:
            client.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.writer.write(parser.trailing_data[0])
            await join(client, server)
        else:
            await _exchange(client, server, _send_request(parser, _for_server(request, upstream), client, server))


async def connect(host: Host, addresses: list[str]) -> Streams:
    failure = OSError(f"{host.name} has no address")
    for address in addresses:
        try:
            return Streams(*await asyncio.open_connection(address, host.port))
        except OSError as error:
            failure = error
    raise failure


async def join(client: Streams, server: Streams) -> None:
    """Copies bytes both ways, until the server closes its side."""
    await _exchange(client, server, _copy(client.reader, server.writer))


async def _exchange(client: Streams, server: Streams, sending: Awaitable[None]) -> None:
    task = asyncio.ensure_future(sending)
    try:
        await _copy(server.reader, client.writer)
    finally:
        task.cancel()
        server.writer.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(_CHUNK):
            writer.write(chunk)
            await writer.drain()
    with suppress(OSError):
        if writer.can_write_eof():
            writer.write_eof()
        else:
            writer.close()


async def _send_request(parser: h11.Connection, request: h11.Request, client: Streams, server: Streams) -> None:
    sender = h11.Connection(h11.CLIENT)
    event: object = request
    with suppress(OSError, h11.ProtocolError):
        while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
            server.writer.write(sender.send(event) or b"")
            await server.writer.drain()
            if isinstance(event, h11.EndOfMessage):
                return
            event = await _next_event(parser, client.reader)
    server.writer.close()


def _for_server(request: h11.Request, upstream: SplitResult | None) -> h11.Request:
    url = urlsplit(request.target.decode())
    headers = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _FOR_THIS_HOP]
    headers += [(b"Host", url.netloc.rpartition("@")[2].encode()), (b"Connection", b"close"), *_login(upstream)]
    target = request.target if upstream else urlunsplit(("", "", url.path or "/", url.query, ""))
    return h11.Request(method=request.method, target=target, headers=headers)


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(_CHUNK))
    return event


async def _answer(client: Streams, status: HTTPStatus, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    client.writer.write(f"{head}Connection: close\r\n\r\n".encode() + body)
    await client.writer.drain()


# The user's own proxy


def _users_proxy(host: Host, scheme: str) -> SplitResult | None:
    proxies = urllib.request.getproxies()
    if not (url := proxies.get(scheme) or proxies.get("all")) or urllib.request.proxy_bypass(str(host)):
        return None
    return urlsplit(url if "://" in url else f"http://{url}")


async def _connect_to_proxy(upstream: SplitResult) -> Streams:
    if upstream.scheme not in ("http", "https"):
        raise OSError(f"your proxy speaks {upstream.scheme}. Name an HTTP proxy in HTTP_PROXY and HTTPS_PROXY")
    tls = ssl.create_default_context() if upstream.scheme == "https" else None
    return Streams(*await asyncio.open_connection(upstream.hostname, upstream.port or (443 if tls else 80), ssl=tls))


async def _ask_for_tunnel(server: Streams, host: Host, upstream: SplitResult) -> None:
    request = h11.Request(
        method="CONNECT", target=str(host), headers=[(b"Host", str(host).encode()), *_login(upstream)]
    )
    server.writer.write(h11.Connection(h11.CLIENT).send(request))
    with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        status = (await server.reader.readuntil(b"\r\n\r\n")).partition(b" ")[2]
        if status.startswith(b"2"):
            return
    server.writer.close()
    raise OSError(f"your proxy refused a tunnel to {host}")


def _login(upstream: SplitResult | None) -> Headers:
    if not (upstream and upstream.username):
        return []
    pair = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair.encode()))]
