"""The port to a sandbox: a policy goes in, and a command line that keeps to it comes out."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from plait.adapters.network.route import Route
from plait.adapters.sandbox.loopback import Loopback

# These decide which code a program loads, and may lead into the worktree.
_LOADS_CODE = re.compile(r"PATH|HOME|(LD|DYLD|NODE)_\w+|BASH_ENV|ENV|GCONV_PATH")


@dataclass(frozen=True, slots=True)
class Policy:
    """What a command may touch beside the system's own folders. Where two paths nest, the inner one decides."""

    folder: Path  # where the command starts; it is read-only unless it is in `writable`
    scratch: Path  # keeps temporary files from one command to the next
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    replaced: Mapping[Path, Path] = field(default_factory=dict)  # the command sees each value in place of its key
    network: Route | Literal["whole"] | None = None
    loopback: Loopback | None = None  # to share with other commands, in place of one of its own


class Launch(NamedTuple):
    argv: list[str]
    env: Mapping[str, str]
    descriptors: tuple[int, ...] = ()  # that the process must inherit


class Sandbox(Protocol):
    name: str

    def problem(self) -> str:
        """Why this sandbox does not work here, and how to fix that. Empty if it works."""

    def nests(self) -> bool:
        """Whether a confined program can start a sandbox of its own."""

    def loopback(self) -> Loopback | None:
        """A loopback for several commands to share, or None if all use the machine's. Raises OSError if it fails."""

    def confine(self, argv: Sequence[str], env: Mapping[str, str], policy: Policy) -> AbstractContextManager[Launch]:
        """The command must end within the `with` block. A policy with a route needs a running event loop."""


class Confinement(NamedTuple):
    sandbox: Sandbox
    policy: Policy


def split_environment(env: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The variables for the sandbox's own programs, which run unconfined, and those to set only inside."""
    inside = {name: value for name, value in env.items() if _LOADS_CODE.fullmatch(name)}
    outside = {name: value for name, value in env.items() if name not in inside}
    return outside | {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}, inside
