"""One turn of an outside agent: the prompt that it gets, and what its updates and its reply mean.

An effect has one result, but a turn has many updates. So the core owes one `FollowTurn` after another, each naming the
last event that was recorded, and each giving the next update. The shell cancels an effect that changes, so every field
of `FollowTurn` comes from stored events and stays equal until something happens.

The adapter enforces the turn's time limits only during a `FollowTurn`. While the agent waits for an approval, for the
budget or for a rate limit, the core owes no `FollowTurn`, so the agent cannot time out through Plait's doing.
"""

from typing import cast

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent import text_calls, tools
from plait.core.agent.failures import ASKS_FIRST, INTERRUPTED
from plait.core.agent.metering import Metering
from plait.core.agent.state import AgentIds, AgentState
from plait.core.messages import Reservation
from plait.core.plan_context import PlanContext
from plait.core.text import clip, sections
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.settings import Price
from plait_protocol.values import Abort, Role, ToolSpec, Usage

RESTARTED = (
    "You were interrupted, so your last call may have done all, some or none of its work. Your edits so far are in "
    "place. If you were waiting for permission, and are not told that it was denied, make that same call again. Go on."
)
GO_ON = "Go on with your task, and give your answer when you are done."

# A turn's spend is unknown beforehand, so a turn reserves one token at this price: it starts if any budget is left.
_ANY_BUDGET = Price(prompt=1, completion=0)


def usage_report(holder: Address, outside_agent: str, seen: fx.UsageSeen) -> e.Event:
    """The event for an outside agent's usage. An owner that gives up a plan also stores one, for a cancelled turn."""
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
        self._metering = Metering(state, role, context, ids)
        self._default_output = context.settings.max_output if "max_output" in context.chosen else None
        self._persona = context.settings.profile(state.started.persona)
        self._servers = tuple(dict.fromkeys(filter(None, (context.server_of(tool.name) for tool in offered))))
        # The agent connects to the servers itself, and so knows each tool by its full name.
        self._mcp_tools = {t.full_name or t.name: t.name for t in context.host_tools if context.server_of(t.name)}
        self._called_in_text = tuple(t for t in offered if t.name not in (*tools.ALL, *self._mcp_tools.values()))

    def estimate(self, turns: int) -> int:
        return 0

    @property
    def reservation(self) -> Reservation | None:
        state = self._state
        if not state.at_work or state.retry:
            return None
        if state.pending or state.in_turn:
            return self._metering.reservation
        return Reservation(1, 0, 0, state.budget.short_at, _ANY_BUDGET, self._provider)

    @property
    def unpriced(self) -> str:
        """The model or agent that max-cost lacks a price for. An unfinished turn may yet report its own cost."""
        session = self._state.session
        if self._settings.max_cost is None:
            return ""
        if self._state.in_turn or self._state.in_round:
            return self._metering.unpriced
        return self._started.outside_agent if session.uncosted.total and not self._price else ""

    def prepare(self) -> list[e.Event]:
        return []

    def settle(self) -> list[e.Event]:
        return [] if self._state.session.turn else self._priced(self._state.session.uncosted)

    def granted(self, output: int) -> list[e.Event]:
        state = self._state
        if self.reservation is None:
            return []
        if state.session.waiting:
            return self._metering.granted(output)
        round = [] if state.in_round else [e.AiAgentRound(state.round + 1, self._settings.max_rounds, **self._ids)]
        return [*round, e.PromptTurnStarted(**self._ids)]

    def owed(self) -> list[fx.Effect]:
        state, session = self._state, self._state.session
        if not (session.turn and state.worktree) or session.asking or session.waiting or state.retry:
            return self._metering.forwarding()
        if not (session.opened and session.last):
            return [self._open_session(session.turn)] if state.budget.has_slot else []
        following = self._follow(session.turn, session.opened, session.last)
        return [*self._metering.forwarding(), following, *self._metering.listening()]

    def heard(self, result: fx.Result, now: float) -> list[e.Event]:
        session, ids = self._state.session, self._ids
        match result:
            case fx.SessionOpened(id, continued, changed, metered):
                return [e.AgentSessionOpened(id, continued, changed, metered, **ids)]
            case fx.AgentCallWaiting():
                return [self._metering.requested(result)]
            case fx.ModelFailed("no_credit", detail):
                finished = e.AgentFinished(detail, Reason.NO_CREDIT, **ids)
                return [*self._metering.ended(result, now), *self._end_turn(), finished]
            case fx.ModelReplied() | fx.ModelFailed():
                return self._metering.ended(result, now)
            case fx.Spoke(text):
                return [e.AgentSpoke(text, **ids)]
            case fx.CallBegan(id, tool, arguments, asks=True):
                begun = self._complete(id, ASKS_FIRST, aborted="asks_first") if id in session.calls else []
                return [*begun, e.PermissionRequested(id, self._mcp_tools.get(tool, tool), arguments, **ids)]
            case fx.CallBegan(id, tool, arguments):
                tool = self._mcp_tools.get(tool, tool)
                return [e.AiToolCallStarted(id, tool, arguments, allowed_by="agent", **ids)]
            case fx.CallEnded(id, text, error):
                return self._complete(id, text, error)
            case fx.UsageSeen(usage, cost):
                is_last = not self._state.at_work and cost is None  # no later turn will price this usage
                report = usage_report(self._holder, self._started.outside_agent, result)
                return [report, *(self._priced(session.uncosted + usage) if is_last else [])]
            case fx.LimitReached(detail, resets_at):
                return [*self._end_turn(), self._state.limit_met(self._provider, resets_at - now, detail, now, ids)]
            case fx.TurnEnded() | fx.Failed() if self._gave_up_waiting(result):
                return self._end_turn()
            case fx.TurnEnded():
                return [*self._complete_all("The agent reported no result."), *self._ended(result)]
            case fx.Failed(reason, detail):
                return [*self.interrupted(), e.AgentFinished(detail, reason, **ids)]
        return []

    def interrupted(self) -> list[e.Event]:
        return [*self._metering.interrupted(), *self._end_turn(), *self._priced(self._state.session.uncosted)]

    def _end_turn(self) -> list[e.Event]:
        if not self._state.session.turn:
            return []
        return [*self._complete_all(INTERRUPTED, "interrupted"), e.PromptTurnEnded("interrupted", **self._ids)]

    def _gave_up_waiting(self, ending: fx.TurnEnded | fx.Failed) -> bool:
        """Whether the turn ended because Plait or a rate limit kept the agent waiting. If so, it is prompted again.

        Some agents give a failed call's error as their answer. But if a call is in flight, the answer may be real.
        """
        return self._state.session.held_up and (isinstance(ending, fx.Failed) or not self._state.budget.call)

    @property
    def _provider(self) -> str:
        called = self._state.session.forwarded
        return called.provider if called else self._started.outside_agent

    @property
    def _price(self) -> Price | None:
        prices = self._settings.prices
        return prices.get(self._started.outside_agent) or prices.get(self._persona.name)

    def _priced(self, usage: Usage) -> list[e.Event]:
        """Charges `usage` at the user's price. `usage` sums many calls, so the rates for long prompts do not apply."""
        if not (usage.total and self._price) or self._settings.max_cost is None:
            return []
        cost = replace(self._price, above=()).cost(replace(usage, cached=min(usage.cached, usage.prompt)))
        return [usage_report(self._holder, self._started.outside_agent, fx.UsageSeen(Usage(), max(cost, 0.0)))]

    def _follow(self, turn: e.PromptTurnStarted, opened: e.AgentSessionOpened, last: e.Event) -> fx.FollowTurn:
        """The effect for the turn's next update. Its limits grow by the time that the agent slept through a limit."""
        state, session, settings = self._state, self._state.session, self._settings
        has_news = state.guidance or (session.denials and session.has_users_reason)
        return fx.FollowTurn(
            holder=self._holder,
            turn=turn.seq,
            prompt=self._prompt(opened) if last is opened else "",
            after=last.seq,
            granted=session.granted,
            interrupt=bool(has_news and not state.budget.call),  # a call that is cut off is charged in full
            idle_limit=settings.timeout + session.slept,
            call_limit=settings.command_timeout + session.slept,
            deadline=round(session.clock + settings.max_time - state.busy, 3),  # rounded, so the effect stays equal
        )

    def _open_session(self, turn: e.PromptTurnStarted) -> fx.OpenSession:
        return fx.OpenSession(
            holder=self._holder,
            turn=turn.seq,
            outside_agent=self._started.outside_agent,
            session_id=self._state.session.id if self._state.session.has_worked else "",
            fork=self._state.fork if self._state.session.id else None,
            servers=self._servers,
            tools=tuple(self._mcp_tools),
            read_only=self._role in ("planner", "replanner", "judge"),
            time_limit=self._settings.timeout,
            reported=self._state.session.reported,
            reported_cost=self._state.session.reported_cost,
            model=self._persona.name,
            effort=self._persona.effort,
            default_output=self._default_output,
        )

    def _prompt(self, opened: e.AgentSessionOpened) -> str:
        session, history = self._state.session, self._state.history
        news = [RESTARTED, *session.unsent] if session.was_interrupted else session.unsent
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
            return [
                *self._metering.interrupted(),
                e.PromptTurnEnded(stop, **ids),
                e.AgentFinished(detail, Reason.REFUSAL, **ids),
            ]
        if stop == "end_turn" and ended.text.strip():
            reply = text_calls.parse(ended.text, [tool.name for tool in self._called_in_text])
            reply = tools.normalised(reply, state.round, state.call_ids)
            return [e.PromptTurnEnded(stop, reply, background=ended.background, **ids)]
        spoke = [e.AgentSpoke(ended.text, **ids)] if ended.text.strip() else []
        if state.guidance or state.session.denials:  # Plait interrupted it, or it stopped at a denial, as many do
            return [*spoke, e.PromptTurnEnded(stop, **ids)]
        failure = "no_answer" if stop == "end_turn" else "cut_short"
        return [*spoke, e.PromptTurnEnded(stop, failure=failure, **ids)]

    def _complete(self, id: str, result: str, error: bool = False, aborted: Abort | None = None) -> list[e.Event]:
        tool = self._state.session.calls[id].tool
        return [e.AiToolCallCompleted(id, tool, result, error, aborted=aborted, **self._ids)]

    def _complete_all(self, result: str, aborted: Abort | None = None) -> list[e.Event]:
        return [event for id in self._state.session.calls for event in self._complete(id, result, aborted=aborted)]
