"""The two ways in which a request fails to bring a reply, in terms that need no SDK."""

from collections.abc import Mapping
from dataclasses import dataclass

from plait_protocol.effects import ModelFailed


@dataclass
class Rejected(Exception):
    """The server answered with an error status."""

    status: int
    body: bytes
    headers: Mapping[str, str]


@dataclass
class Broken(Exception):
    """The connection could not be made, or did not last."""

    failed: ModelFailed
