"""How much memory, and how many processes, one command may have on this machine. The reaper enforces both."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from plait_protocol.settings import Settings

OFF = "off"
AGENT_MEMORY = 1 << 30  # about the most that an outside agent takes for itself

_SIZE = re.compile(r"(?P<number>\d{1,15}(\.\d{1,6})?) ?((?P<unit>[kmgt])(i?b)?|(?P<percent>%))?", re.ASCII)
_UNITS = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_LARGEST_BARE_NUMBER = 1_000_000  # a larger one was meant as bytes, and as megabytes would be no limit
# For each version of cgroups: its controllers in /proc/self/cgroup, where it is mounted, and the file with the limit.
_CGROUPS = {"": ("sys/fs/cgroup", "memory.max"), "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes")}


class CommandLimits(NamedTuple):
    memory: float = math.inf  # bytes
    processes: float = math.inf

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(memory_limit(settings.command_memory), process_limit(settings.command_processes))

    @property
    def for_agent(self) -> "CommandLimits":
        """For an outside agent together with the commands that it runs."""
        return self._replace(memory=self.memory + AGENT_MEMORY)


UNLIMITED = CommandLimits()


def memory_limit(text: str) -> float:
    """In bytes. Raises ValueError, with advice, if `text` is not a size."""
    if (text := text.strip().lower()) == OFF:
        return math.inf
    if (size := _SIZE.fullmatch(text)) and (number := float(size["number"])):
        if size["percent"]:
            return machine_memory() * number / 100
        if size["unit"] or number <= _LARGEST_BARE_NUMBER:
            return number * _UNITS[size["unit"] or "m"]
    raise ValueError("Give a size such as 512M or 4G, a share of the machine's memory such as 50%, or off")


def process_limit(text: str) -> float:
    """Raises ValueError, with advice, if `text` is not a count."""
    if (text := text.strip().lower()) == OFF:
        return math.inf
    if re.fullmatch(r"[1-9][0-9]{0,8}", text):
        return int(text)
    raise ValueError("Give a whole number from 1 up, or off")


@cache
def machine_memory(root: Path = Path("/")) -> int:
    """In bytes. A container may be allowed less than its machine has."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits(root)])


def _cgroup_limits(root: Path) -> Iterator[int]:
    with suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            controllers, _, group = line.partition(":")[2].partition(":/")
            if controllers in _CGROUPS:
                mount, name = _CGROUPS[controllers]
                for folder in (Path(group), *Path(group).parents):
                    with suppress(OSError, ValueError):  # "max" is no limit
                        yield int((root / mount / folder / name).read_text())


def too_many_agents(count: int) -> str:
    """A warning, if that many outside agents may not fit in memory at once."""
    if count * AGENT_MEMORY <= (memory := machine_memory()):
        return ""
    return (
        f"Outside agents take up to 1 GB each, so {count} at once may not fit in this machine's "
        f"{memory / (1 << 30):.1f} GB. Set `parallel` to {max(1, memory // AGENT_MEMORY - 1)} or less."
    )
