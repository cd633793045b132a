"""Which hosts a confined command may reach.

A host is *named* if the user wrote it down, in `network` or as a package manager's mirror. A named host may have any
address. Every other host must have a public address, so that a DNS name cannot lead into the user's own network.
"""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

ANY = "*"  # in `network`: the machine's own network, with no proxy
HOW_TO_ASK = "An agent that needs such a host asks for it with a command that names it, such as `curl -I https://HOST`."
NO_DIRECT_CONNECTION = (
    "In Plait's sandbox, a command reaches a service of the user's only if their own settings name it, as in "
    'network = ["127.0.0.1:5432"].'
)

_NAME = re.compile(r"(\*\.)?[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9_])?")
_USUAL_PORTS = {"http": 80, "https": 443}
# Narrower than `ipaddress`'s `is_private`, because some VPNs and caches map public names into reserved ranges.
_PRIVATE_NETWORKS = tuple(
    ipaddress.ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.168.0.0/16", "224.0.0.0/3", "::/127", "fc00::/7", "fe80::/9", "ff00::/8"),
    )
)


class Host(NamedTuple):
    name: str  # or an IP address. `*.example.com` matches every subdomain.
    port: int | None = None  # None matches any port

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    def covers(self, other: "Host") -> bool:
        by_suffix = self.name.startswith("*.") and other.name.endswith(self.name[1:])
        same = self.name == other.name or by_suffix or (self.is_loopback and other.is_loopback)
        return same and self.port in (None, other.port)

    @property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            found = ipaddress.ip_address(self.name)
        except ValueError:
            return None
        return getattr(found, "ipv4_mapped", None) or found

    @property
    def is_loopback(self) -> bool:
        return self.name in ("localhost", "127.0.0.1", "::1")

    @property
    def is_private(self) -> bool:
        """Whether this is a private IP address or `localhost`. No name is resolved."""
        address = self.address
        return any(address in network for network in _PRIVATE_NETWORKS) if address else self.is_loopback


def parse(text: str) -> Host:
    """Parses `host`, `host:port` or a URL. Raises ValueError, with advice, for anything else."""
    try:
        url = urlsplit(text.strip() if "://" in text else f"//{text.strip()}")
        host = Host((url.hostname or "").rstrip("."), url.port or _USUAL_PORTS.get(url.scheme))
        if (host.address or _NAME.fullmatch(host.name)) and (url.scheme or not url.path):
            return host
    except ValueError:
        pass
    raise ValueError('Give a host such as example.com, *.example.com or 127.0.0.1:5432, or "*" for the whole network')


def parse_entry(text: str) -> Host:
    """Parses one entry of the `network` setting. A loopback host must have a port."""
    if (host := parse(text)).is_loopback and not host.port:
        raise ValueError(f"Give the port too, as in {Host(host.name, 5432)}")
    return host


def named_in(network: Iterable[str]) -> list[Host]:
    return [parse_entry(entry) for entry in network if entry != ANY]


def needed(refused: Iterable[str], *texts: str) -> tuple[str, ...]:
    """The refused hosts that the command or its output mentions. This leaves out telemetry and update checks."""
    return tuple(host for host in refused if any(host in text.lower() for text in texts))


def refusals(names: Iterable[str]) -> str:
    return " ".join(refusal(Host(name), private=False) for name in names)


def refusal(host: Host, *, private: bool) -> str:
    """The proxy's message to a command that it refuses. The user sees it in the command's output."""
    if private:
        why, entry = "it is on this machine or a private network", host
    else:
        why, entry = "it is not open in this project", Host(host.name)
    return f'Plait refused {entry}, since {why}. To allow it, put network = ["{entry}"] in your own Plait settings.'
