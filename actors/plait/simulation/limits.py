"""The invariants of providers' limits: every agent on that provider waits a limit out, and none of them fails."""

from collections import defaultdict

from plait.simulation.fake_gateway import GAVE_UP
from plait.simulation.scenario import MODEL
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.fold import PlanFold

_LONGEST_DELAY = 300.0  # seconds, which is more than any message takes


class LimitMonitor:
    """Is given each event before `fold` is, so `fold` shows the state before the event."""

    def __init__(self, fold: PlanFold) -> None:
        self._fold = fold
        self._waits: dict[str, e.LimitWaitStarted] = {}
        self._announced: set[str] = set()  # the agents whose waits the BudgetPool must have been told of
        self._refused: set[str] = set()  # the agents whose last event was a call that met a limit
        self._started_at: dict[str, float] = {}
        self._waited: defaultdict[str, float] = defaultdict(float)

    def forget_announcements(self) -> None:
        self._announced.clear()

    def event(self, event: e.Event) -> None:
        if not isinstance(event, e.AgentEvent):
            return
        agent, settings, wait = event.agent, self._fold.settings, self._waits.get(event.agent)
        require(agent not in self._refused or isinstance(event, e.LimitWaitStarted), "a limit is waited for")
        match event:
            case e.AgentStarted():
                self._started_at[agent], self._waited[agent] = event.at, 0.0
            case e.ModelCallEnded(failure="rate_limited") if event.role != "summary":
                self._refused.add(agent)
            case e.LimitWaitStarted():
                self._waits[agent] = event
                self._refused.discard(agent)
                self._announced.add(agent)
            case e.AiApprovalRequired() | e.AgentSuspended("hosts"):  # a wait for a person names no limit
                self._announced.discard(agent)
            case e.BackoffEnded() if wait:
                is_long = wait.retry_at - wait.at > settings.max_wait
                resumed = wait.seq < self._fold.taken_up.seq
                require(not is_long or resumed or event.at < wait.retry_at, "no limit is waited for past max-wait")
                self._waited[agent] += event.at - self._waits.pop(agent).at
            case e.ModelCallStarted() | e.PromptTurnStarted():
                require(not wait, "an agent does nothing while it waits for a limit")
                require(
                    isinstance(event, e.PromptTurnStarted) or not self._is_closed(event.at),
                    "all work on a provider waits for its limit",
                )
            case e.AgentFinished(answer, reason):
                self._waits.pop(agent, None)
                worked = event.at - self._started_at.get(agent, 0.0) - self._waited[agent]
                is_out_of_time = reason == Reason.TIMEOUT and "max-time" in answer
                require(not is_out_of_time or worked >= settings.max_time / 2, "a wait for a limit is not max-time's")
                would_wait = self._waited[agent] + wait.retry_at - wait.at if wait else 0.0
                is_handed_on = settings.escalate_to and would_wait > settings.max_wait
                require(is_handed_on or GAVE_UP not in answer, "a limit fails nothing, and is no answer")

    def _is_closed(self, now: float) -> bool:
        waits = (wait for agent, wait in self._waits.items() if agent in self._announced and wait.provider == MODEL)
        return any(wait.at + _LONGEST_DELAY < now < wait.retry_at for wait in waits)
