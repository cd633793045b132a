"""A fake proxy that refuses hosts, and the invariants of the approvals that cover a whole plan."""

from collections.abc import Callable

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.plan.requests import REACH_HOST, UNCONFINED
from plait.simulation.scenario import FaultKind
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.fold import PlanFold

_USED_BY_THE_BASE = "index.test"
_HOSTS = ("one.test", _USED_BY_THE_BASE, "two.test")


class FakeProxy:
    """Refuses each host to each actor at most once. The next command succeeds, whether or not the host was opened."""

    def __init__(self, injects: Callable[[FaultKind], bool]) -> None:
        self._injects = injects
        self._open: set[str] = set()
        self._refused: set[tuple[Address, str]] = set()

    def perform(self, effect: fx.TryHosts | fx.OpenHost) -> fx.Result:
        if isinstance(effect, fx.OpenHost):
            self._open.add(effect.host)
            return fx.Finished()
        self._open.add(_USED_BY_THE_BASE)
        return fx.HostsOpen(tuple(host for host in effect.hosts if host in self._open))

    def filtered(self, actor: Address, effect: fx.Effect, perform: Callable[[fx.Effect], fx.Result]) -> fx.Result:
        match effect:
            case fx.Check(parallel=False) if actor.kind != "reviewer" and (refused := self._refusal(actor)):
                return fx.Checked(False, "It could not download.", refused=refused)
            case fx.OpenWorktree(usable=True) if actor.kind == "subtask" and (refused := self._refusal(actor)):
                return fx.Failed(Reason.SETUP_FAILED, "It could not download.", refused)
        match result := perform(effect):
            case fx.Exited() if isinstance(effect, fx.RunCommand) and not effect.by_user:
                return replace(result, refused=self._refusal(actor))
            case fx.CallEnded(_, text) if refused := self._refusal(actor):
                return replace(result, result=f"{refused[0]}\n{text}", refused=refused)
        return result

    def _refusal(self, actor: Address) -> tuple[str, ...]:
        shut = [host for host in _HOSTS if host not in self._open and (actor, host) not in self._refused]
        if not (shut and self._injects("new_host")):
            return ()
        self._refused.update((actor, host) for host in shut[:2])
        return tuple(shut[:2])


class ConsentMonitor:
    def __init__(self, fold: PlanFold) -> None:
        self._fold = fold
        self._tried: set[str] = set()
        self._settled: set[str] = set()  # hosts that nobody may be asked about again
        self._approved: set[str] = set()  # hosts, and the tools of the plan's other approvals
        self._denied: set[str] = set()
        self._asked: dict[str, str] = {}  # the subject of each pending approval

    def event(self, event: e.Event) -> None:
        match event:
            case e.HostsOpened(opened, tried):
                self._tried.update(tried)
                self._settled.update(opened)
            case e.AiApprovalRequired(id, tool, arguments, subtask_id=None):
                self._asked[id] = subject = arguments.get("host", tool)
                is_first = subject not in self._settled | self._approved | self._denied
                require(is_first and list(self._asked.values()).count(subject) == 1, "a plan asks once for each thing")
                require(tool != REACH_HOST or subject in self._tried, "a host is tried before anyone is asked")
            case e.AiApprovalResolved(id, status, subtask_id=None):
                subject = self._asked.pop(id)
                {"approved": self._approved, "denied": self._denied}.get(status, set()).add(subject)
            case e.PlanReopened(crashed=False):
                self._denied.clear()

    def effect(self, effect: fx.Effect) -> None:
        fold = self._fold
        match effect:
            case fx.OpenHost(host):
                require(host in self._approved, "a host is opened only with the user's word")
            case fx.Check() if not fold.taken_up.confined and fold.settings.sandbox != "off":
                has_agents = any(not spec.run for spec in fold.graph)
                require(UNCONFINED in self._approved or not has_agents, "no agent's code runs unconfined unasked")
