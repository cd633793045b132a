"""Reports, as findings, an attempt's calls that were denied in an unattended run, or that bypassed a deny rule."""

from collections.abc import Iterable, Iterator

from plait.core.findings.changes import listed
from plait.core.permissions import hosts
from plait.core.permissions.ruling import rule_on
from plait.core.plan_context import PlanContext
from plait.core.text import one_line
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.values import Finding

_MAX_HOSTS = 5  # that a finding names


class Denials:
    def __init__(self) -> None:
        self._open: dict[str, e.AiToolCallStarted] = {}
        self._denied: list[str] = []
        self._hosts: list[str] = []
        self._unasked: list[str] = []  # the commands that an outside agent ran without asking

    def apply(self, event: e.Event) -> None:
        match event:
            case e.AiToolCallStarted(id, allowed_by=None | "agent"):
                self._open[id] = event
            case e.HostsDecided(_, denied):
                self._hosts += denied
            case e.AiToolCallCompleted(id, tool, error=error, aborted=aborted) if call := self._open.pop(id, None):
                if call.allowed_by is None and aborted == "denied":
                    self._denied.append(str(call.arguments.get("command", tool)))
                elif call.allowed_by and tool == "run_command" and not error and aborted != "asks_first":
                    self._unasked.append(call.arguments["command"])

    def findings(self, context: PlanContext) -> Iterator[Finding]:
        settings = context.settings
        if settings.unattended and (self._denied or self._hosts):
            detail = "This run is unattended"
            if self._denied:
                detail += f", and denied {_named(self._denied)}. Whatever its agent says, that did not run"
            detail += f". {hosts.refusals(self._hosts[:_MAX_HOSTS])}"
            yield Finding(FindingKind.CALL_DENIED, None, None, detail.strip())
        rulings = (
            (each, rule_on(each, confined=context.confined, allow=settings.allow, deny=settings.deny))
            for each in self._unasked
        )
        if forbidden := [command for command, ruling in rulings if ruling.verdict == "deny"]:
            detail = f"Its agent ran {_named(forbidden)} without asking, and Plait would have denied that."
            yield Finding(FindingKind.RULE_BYPASSED, None, None, detail)


def _named(calls: Iterable[str]) -> str:
    return listed(dict.fromkeys(one_line(call, 80) for call in calls))
