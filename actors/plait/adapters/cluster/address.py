"""Which schedulers Plait connects to. Dask runs any code for whoever reaches it, and trusts whatever answers."""

from urllib.parse import urlsplit

from plait.adapters.models.endpoints import is_loopback
from plait_protocol.errors import UsageError


def require_safe(address: str, *, insecure: bool) -> None:
    """Judges by the text alone: a name that leads to this machine today may lead elsewhere tomorrow."""
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        is_plain = url.scheme in ("tcp", "tls") and url.port and address.endswith(url.netloc) and "@" not in address
    except ValueError:
        is_plain = False
    if not (is_plain and address.isprintable() and url.hostname):
        raise UsageError("cluster must be a Dask scheduler's address, such as tls://HOST:8786 or tcp://127.0.0.1:8786.")
    if url.scheme == "tcp" and not (insecure or is_loopback(url.geturl())):
        raise UsageError(
            f"The cluster at {address} is not on this machine, and Dask trusts whoever reaches it. Use a tls:// "
            "address with Dask's TLS settings, or give --cluster-insecure if you trust the whole network."
        )
