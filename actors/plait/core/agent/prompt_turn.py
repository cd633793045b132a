"""One turn of an outside agent: the prompt that it gets, and what its updates and its reply mean."""

from typing import cast

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent import text_calls, tools
from plait.core.agent.failures import ASKS_FIRST, INTERRUPTED
from plait.core.agent.state import AgentIds, AgentState
from plait.core.messages import Reservation
from plait.core.plan_context import PlanContext
from plait.core.text import clip, sections
from plait_protocol import events as e
from plait_protocol.settings import Price
from plait_protocol.values import Role, ToolSpec

RESTARTED = (
    "You were interrupted, so your last call may have done all, some or none of its work. Your edits so far are in "
    "place. If you were waiting for permission, and are not told that it was denied, make that same call again. Go on."
)
GO_ON = "Go on with your task, and give your answer when you are done."

# Its spend cannot be known beforehand, so a turn only needs something to be left of each limit.
_ANY_BUDGET = Price(prompt=1, completion=0)


def usage_report(holder: Address, outside_agent: str, seen: fx.UsageSeen) -> e.Event:
    """A plan's owner also stores one as it leaves, for what an agent said as its turn was cancelled."""
    role, subtask_id = cast(Role, holder.kind), holder.subtask_id
    return e.AgentUsageReported(role, outside_agent, seen.usage, seen.cost, agent=holder.name, subtask_id=subtask_id)


class PromptTurn:
    backoff = ""

    def __init__(
        self, state: AgentState, role: Role, context: PlanContext, ids: AgentIds, offered: tuple[ToolSpec, ...]
    ) -> None:
        assert state.started
        self._state, self._role, self._settings, self._ids = state, role, context.settings, ids
        self._started, self._holder = state.started, state.budget.holder
        self._mcp_tools = {tool.name: server for tool in offered if (server := context.server_of(tool.name))}
        self._called_in_text = tuple(tool for tool in offered if tool.name not in (*tools.ALL, *self._mcp_tools))

    def estimate(self, turns: int) -> int:
        return 0

    @property
    def reservation(self) -> Reservation | None:
        state = self._state
        if not state.at_work or state.pending or state.in_turn:
            return None
        return Reservation(1, 0, 0, state.budget.short_at, _ANY_BUDGET)

    def prepare(self) -> list[e.Event]:
        return []

    def granted(self, output: int) -> list[e.Event]:
        state = self._state
        if self.reservation is None:
            return []
        round = [] if state.in_round else [e.AiAgentRound(state.round + 1, self._settings.max_rounds, **self._ids)]
        return [*round, e.PromptTurnStarted(**self._ids)]

    def owed(self) -> list[fx.Effect]:
        state, session, settings = self._state, self._state.session, self._settings
        if not (session.turn and state.worktree) or session.asking:
            return []
        if not (session.opened and session.last):
            return [self._open_session(session.turn)]
        return [
            fx.FollowTurn(
                holder=self._holder,
                turn=session.turn.seq,
                prompt=self._prompt(session.opened) if session.last is session.opened else "",
                after=session.last.seq,
                granted=session.granted,
                interrupt=bool(state.guidance or (session.denials and session.has_users_reason)),
                idle_limit=settings.timeout,
                call_limit=settings.command_timeout,
                deadline=session.last.at + settings.max_time - state.busy,
            )
        ]

    def heard(self, result: fx.Result, now: float) -> list[e.Event]:
        session, ids = self._state.session, self._ids
        match result:
            case fx.SessionOpened(id, continued, changed):
                return [e.AgentSessionOpened(id, continued, changed, **ids)]
            case fx.Spoke(text):
                return [e.AgentSpoke(text, **ids)]
            case fx.CallBegan(id, tool, arguments, asks=True):
                begun = self._complete(id, ASKS_FIRST) if id in session.calls else []
                return [*begun, e.PermissionRequested(id, tool, arguments, **ids)]
            case fx.CallBegan(id, tool, arguments):
                return [e.AiToolCallStarted(id, tool, arguments, allowed_by="agent", **ids)]
            case fx.CallEnded(id, text, error):
                return self._complete(id, text, error)
            case fx.UsageSeen():
                return [usage_report(self._holder, self._started.outside_agent, result)]
            case fx.TurnEnded():
                return [*self._complete_all("The agent reported no result."), *self._ended(result)]
            case fx.Failed(reason, detail):
                return [*self.interrupted(), e.AgentFinished(detail, reason, **ids)]
        return []

    def interrupted(self) -> list[e.Event]:
        if not self._state.session.turn:
            return []
        return [*self._complete_all(INTERRUPTED), e.PromptTurnEnded("interrupted", **self._ids)]

    def _open_session(self, turn: e.PromptTurnStarted) -> fx.OpenSession:
        return fx.OpenSession(
            holder=self._holder,
            turn=turn.seq,
            outside_agent=self._started.outside_agent,
            session_id=self._state.session.id if self._state.session.has_worked else "",
            fork=self._state.fork if self._state.session.id else None,
            servers=tuple(dict.fromkeys(self._mcp_tools.values())),
            tools=tuple(self._mcp_tools),
            read_only=self._role in ("planner", "replanner"),
            time_limit=self._settings.timeout,
            reported=self._state.session.reported,
            reported_cost=self._state.session.reported_cost,
        )

    def _prompt(self, opened: e.AgentSessionOpened) -> str:
        session, history = self._state.session, self._state.history
        news = [RESTARTED] * session.was_interrupted + session.unsent
        if opened.continued:
            return "\n\n".join(news) or GO_ON
        earlier = sections(
            ("Your last steps, before you were started again", history.last_steps() if session.has_worked else ""),
            ("What the user has told you", "\n".join(text for text in history.pinned if text not in news)),
            ("Files that you have changed so far", "\n".join(opened.changed)),
        )
        briefing = self._started.system, self._started.task, text_calls.instructions(self._called_in_text)
        return "\n\n".join(filter(None, [*briefing, earlier, *news]))

    def _ended(self, ended: fx.TurnEnded) -> list[e.Event]:
        state, stop, ids = self._state, ended.stop_reason, self._ids
        if stop == "refusal":
            said = "\n".join(filter(None, [clip(ended.text.strip(), 2000), ended.error_output]))
            detail = f"{self._started.outside_agent} refused to go on. {said}".rstrip()
            return [e.PromptTurnEnded(stop, **ids), e.AgentFinished(detail, "refusal", **ids)]
        if stop == "end_turn" and ended.text.strip():
            reply = text_calls.parse(ended.text, [tool.name for tool in self._called_in_text])
            return [e.PromptTurnEnded(stop, tools.normalised(reply, state.round, state.call_ids), **ids)]
        spoke = [e.AgentSpoke(ended.text, **ids)] if ended.text.strip() else []
        has_cause = state.guidance or state.session.denials  # many agents stop at once on a denial
        failure = None if has_cause else "no_answer" if stop == "end_turn" else "cut_short"
        return [*spoke, e.PromptTurnEnded(stop, failure=failure, **ids)]

    def _complete(self, call_id: str, result: str, error: bool = False) -> list[e.Event]:
        return [e.AiToolCallCompleted(call_id, self._state.session.calls[call_id].tool, result, error, **self._ids)]

    def _complete_all(self, result: str) -> list[e.Event]:
        return [event for call_id in self._state.session.calls for event in self._complete(call_id, result)]
