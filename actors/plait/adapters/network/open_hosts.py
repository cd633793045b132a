"""The hosts that are open to all plans of a project. Each list is a file beside the journal, with one host a line."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from plait.adapters.detect.manifests import text
from plait.core.permissions import hosts
from plait.core.permissions.hosts import Host


class HostList:
    """The file is read on every use, since other plans add to it and the user may edit it."""

    def __init__(self, file: Path) -> None:
        self.file = file

    def read(self) -> list[Host]:
        found = []
        for line in text(self.file).splitlines():
            with suppress(ValueError):
                found.append(hosts.parse(line))
        return found

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(str, self.read()))

    def covers(self, host: Host) -> bool:
        return any(known.covers(host) for known in self.read())

    def add(self, more: Iterable[Host]) -> None:
        if new := "".join(f"{host}\n" for host in more if not self.covers(host)):
            with self.file.open("a") as file:
                file.write(new)


def open_hosts(state: Path) -> HostList:
    """The public hosts that a trusted command has used, or that the user has approved."""
    return HostList(state / "hosts")
