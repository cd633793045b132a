"""Tracks a Subtask's or the Merger's requests for hosts that the proxy refused. The Coordinator answers them."""

from collections.abc import Iterable

from plait_protocol import events as e

MAX_REQUESTS = 8  # a command that makes up a new name each time must not ask for ever
MAX_HOSTS = 10  # in one request


class HostRequests:
    def __init__(self, subtask_id: str | None = None) -> None:
        self._subtask_id = subtask_id
        self.waiting: e.HostsRefused | None = None
        self.untold: str = ""  # the Coordinator's answer, until the agent has been told
        self._asked: list[e.HostsRefused] = []

    def apply(self, event: e.Event) -> None:
        match event:
            case e.HostsRefused():
                self.waiting = event
                self._asked.append(event)
            case e.HostsDecided(request) if self.waiting and self.waiting.seq == request:
                self.untold = _answer(self.waiting, event) if self.waiting.call_id else ""
                self.waiting = None
            case e.AgentTold():
                self.untold = ""

    def ask(self, refused: Iterable[str], command: str, call_id: str = "") -> list[e.Event]:
        """Requests the refused hosts that were not requested before. If it returns no event, the command just fails."""
        known = {host for asked in self._asked for host in asked.hosts}
        new = tuple(host for host in refused if host not in known)[:MAX_HOSTS]
        if not new or self.waiting or len(self._asked) >= MAX_REQUESTS:
            return []
        return [e.HostsRefused(new, command, call_id, subtask_id=self._subtask_id)]


def _answer(asked: e.HostsRefused, decided: e.HostsDecided) -> str:
    opened, parts = [host for host in asked.hosts if host not in decided.denied], []
    if opened:
        parts.append(f"You can now reach {', '.join(opened)}. Run again what was refused, if you still need it.")
    if decided.denied:
        reason = decided.reason and f' The user says: "{decided.reason}"'
        parts.append(f"You may not reach {', '.join(decided.denied)}. Find another way.{reason}")
    return "\n".join(parts)
