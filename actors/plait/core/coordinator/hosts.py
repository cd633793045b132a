"""Decides whether to open the hosts that a plan's commands were refused.

`TryHosts` first finds the hosts that the project itself uses, which need no approval. The user is asked about each
other host once, however many subtasks wait for it. An approved host is opened for the project before the commands that
wanted it run again.
"""

from plait.core import effects as fx
from plait.core.addresses import MERGER, Address
from plait.core.coordinator.approvals import PlanApprovals, Subject
from plait.core.permissions import hosts
from plait.core.plan.requests import REACH_HOST
from plait.core.plan_context import PlanContext
from plait.core.text import one_line
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.values import ApprovalStatus


class HostDecisions:
    def __init__(self, context: PlanContext, approvals: PlanApprovals) -> None:
        self._context, self._approvals = context, approvals
        self.waiting: dict[Address, e.HostsRefused] = {}  # by the actor that asks
        self._tried: set[str] = set()
        self._open: set[str] = set()

    def apply(self, event: e.Event) -> None:
        match event:
            case e.HostsRefused():
                self.waiting[_asker(event)] = event
            case e.HostsOpened(opened, tried):
                self._open.update(opened)
                self._tried.update(tried)
            case e.PlanReopened(crashed=False) | e.MergerFinished():  # the Merger begins anew
                self.waiting.pop(MERGER, None)
            case e.HostsDecided() | e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                self.waiting.pop(_asker(event), None)

    @property
    def subjects(self) -> list[Subject]:
        """The approvals for the hosts that a subtask or the Merger still waits for."""
        return [Subject(REACH_HOST, host) for asked in self.waiting.values() for host in self._undecided(asked)]

    def advance(self) -> list[e.Event]:
        for asked in self.waiting.values():
            if not (undecided := self._undecided(asked)):
                return self._decided(asked)
            who = f"the subtask {asked.subtask_id}" if asked.subtask_id else "the check"
            why = f"{who} wants it for `{one_line(asked.command, 200)}`"
            for host in filter(self._tried.__contains__, undecided):
                if events := self._approvals.ask(Subject(REACH_HOST, host), "medium", why, "every confined command"):
                    return events
        return []

    def owed(self) -> list[fx.Effect]:
        effects: list[fx.Effect] = []
        for asked in self.waiting.values():
            undecided = self._undecided(asked)
            if untried := tuple(host for host in undecided if host not in self._tried):
                effects.append(fx.TryHosts(untried, asked.command))
            effects += (fx.OpenHost(host) for host in undecided if self._status(host) == "approved")
        return effects

    def heard(self, effect: fx.TryHosts | fx.OpenHost, result: fx.Result) -> list[e.Event]:
        match effect, result:
            case fx.TryHosts(tried), _:
                return [e.HostsOpened(result.hosts if isinstance(result, fx.HostsOpen) else (), tried)]
            case _, fx.Failed(reason, detail):
                return [e.PlanStopping(reason, detail)]
            case fx.OpenHost(host), _:
                return [e.HostsOpened((host,))]
        return []

    def _decided(self, asked: e.HostsRefused) -> list[e.Event]:
        denied = tuple(host for host in asked.hosts if not self._is_open(host))
        reasons = dict.fromkeys(self._approvals.answers[Subject(REACH_HOST, host)].reason for host in denied)
        reason = " ".join(reasons).strip()
        decided = e.HostsDecided(asked.seq, denied, reason, subtask_id=asked.subtask_id, agent=asked.agent)
        if not (denied and self._context.settings.unattended) or asked.subtask_id:  # a subtask reports its own finding
            return [decided]
        detail = f"This run is unattended, and its check wanted a host. {hosts.refusals(denied)}"
        return [e.FindingReported(FindingKind.CALL_DENIED, None, detail, commit=""), decided]

    def _undecided(self, asked: e.HostsRefused) -> list[str]:
        return [host for host in asked.hosts if not self._is_open(host) and self._status(host) != "denied"]

    def _status(self, host: str) -> ApprovalStatus | None:
        return self._approvals.status(Subject(REACH_HOST, host))

    def _is_open(self, host: str) -> bool:
        """Whether the host is reachable now: it was opened, there is no sandbox, or the current settings allow it."""
        settings = self._context.settings
        named = (each._replace(port=None) for each in hosts.named_in(settings.network))
        is_all_open = settings.yes or hosts.ANY in settings.network or not self._context.confined
        return is_all_open or host in self._open or any(each.covers(hosts.Host(host)) for each in named)


def _asker(event: e.AttemptEvent) -> Address:
    return MERGER if event.subtask_id is None else Address.of(event)
