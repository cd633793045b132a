"""The invariants of outside agents: what they are told, what they may do, and when a turn may start."""

from collections import Counter, defaultdict

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.tools import EDITING
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.fold import PlanFold

_READERS = ("planner", "replanner", "judge")


class OutsideAgentMonitor:
    """Is given each event before `fold` is, so `fold` shows the state before the event."""

    def __init__(self, fold: PlanFold) -> None:
        self._fold = fold
        self.in_turn: set[str] = set()
        self._tasks: dict[str, str] = {}
        self._opened: dict[str, e.AgentSessionOpened] = {}
        self._untold: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: defaultdict[str, set[str]] = defaultdict(set)  # by agent, the ids of its running calls
        self._asked: dict[str, e.AiApprovalRequired] = {}
        self._decided: dict[str, e.AiApprovalRequired] = {}  # by agent, until that call is answered
        self._reasons: dict[str, str] = {}  # by agent, the reason for a denial, until the agent is told
        self._spent: Counter[str] = Counter()
        self._spent_before = 0  # the tokens spent before the present owner took the plan up

    def event(self, event: e.Event) -> None:
        if isinstance(event, e.PlanTakenUp):
            self._spent_before = self._fold.report.tokens.spent
        elif isinstance(event, e.AgentStarted) and event.outside_agent:
            self._tasks[event.agent], self._untold[event.agent] = event.task, []
            self._decided.pop(event.agent, None)
            self._reasons.pop(event.agent, None)
        elif isinstance(event, e.AgentEvent) and event.agent in self._tasks:
            self._turn_event(event)
            self._permission_event(event)

    def effect(self, effect: fx.Effect, has_slot: set[str]) -> None:
        match effect:
            case fx.OpenSession(holder):
                require(effect.read_only == (holder.kind in _READERS), "a planning agent can change nothing")
            case fx.FollowTurn(holder, prompt=prompt):
                agent = holder.name
                require(holder.kind != "subtask" or agent in has_slot, "an outside agent works only with a slot")
                if (opened := self._opened[agent]).seq == effect.after:
                    due = [*self._untold[agent], *([] if opened.continued else [self._tasks[agent], *opened.changed])]
                    require(all(text in prompt for text in due), "an outside agent is told all that it has not heard")

    def _turn_event(self, event: e.AgentEvent) -> None:
        agent = event.agent
        if agent in self.in_turn and _shows_that_it_heard(event):
            self._untold[agent].clear()
        match event:
            case e.PromptTurnStarted():
                # Other agents' usage may not have reached the BudgetPool yet, so it does not count.
                known = max(self._spent[agent], self._spent_before)
                require(known < self._fold.settings.budget, "no turn starts once the budget is spent")
                require(agent not in self.in_turn, "an outside agent takes one turn at a time")
                self.in_turn.add(agent)
            case e.AgentSessionOpened():
                self._opened[agent] = event
            case e.AgentTold(text):
                self._untold[agent].append(text)
            case e.AgentUsageReported(usage=usage):
                self._spent[agent] += usage.total
            case e.AiToolCallStarted(id):
                self._calls[agent].add(id)
            case e.AiToolCallCompleted(id):
                self._calls[agent].remove(id)
            case e.PromptTurnEnded():
                require(not self._calls[agent], "no call outlives its turn")
                self.in_turn.remove(agent)
            case e.AgentFinished():
                require(agent not in self.in_turn, "no turn outlives its agent")

    def _permission_event(self, event: e.AgentEvent) -> None:
        agent, decided = event.agent, self._decided.get(event.agent)
        match event:
            case e.AiApprovalRequired(id, _, arguments):
                require(
                    not decided or decided.arguments != arguments, "a decision answers its request when it comes again"
                )
                self._asked[id] = event
            case e.AiApprovalResolved(id, "approved" | "denied", reason=reason):
                self._decided[agent], self._reasons[agent] = self._asked[id], reason
            case e.AgentTold(text) if self._reasons.get(agent, "") in text:
                self._reasons.pop(agent, None)
            case e.PromptTurnStarted() | e.AgentFinished(reason=None):
                require(not self._reasons.get(agent), "an outside agent is told why the user denied its call")
            case e.AiToolCallStarted(_, tool, arguments, allowed_by=allowed_by):
                edits = allowed_by and tool in EDITING
                require(not (edits and Address.parse(agent).kind in _READERS), "a planning agent can change nothing")
                if decided and decided.arguments == arguments:
                    del self._decided[agent]


def _shows_that_it_heard(event: e.Event) -> bool:
    if isinstance(event, e.PromptTurnEnded):
        return event.stop_reason != "interrupted"
    return isinstance(event, e.AgentSpoke | e.AgentUsageReported | e.PermissionRequested | e.AiToolCallStarted)
