"""An agent's `ask_user` call. The question goes to the user, and the agent holds no permit while it waits."""

from plait.core.agent.state import AgentIds, AgentState
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.commands import Answer
from plait_protocol.errors import PlaitError, UsageError

NOBODY_THERE = "Nobody is there to answer. Decide yourself, and say in your answer what you assumed."


class Questions:
    def __init__(self, context: PlanContext, state: AgentState, ids: AgentIds) -> None:
        self._context, self._state, self._ids = context, state, ids
        self.pending: e.QuestionAsked | None = None
        self._answered: e.QuestionAnswered | None = None

    def apply(self, event: e.Event) -> None:
        match event:
            case e.QuestionAsked():
                self.pending = event
            case e.QuestionAnswered():
                self.pending, self._answered = None, event
            case e.AiToolCallCompleted():
                self._answered = None

    def ask(self, text: str) -> list[e.Event] | str:
        """The next events of the `ask_user` call, or the call's result once there is nothing to wait for."""
        context, budget = self._context, self._state.budget
        if self._answered:
            return f"The user answers: {self._answered.text}" if self._answered.text else NOBODY_THERE
        if not self.pending:
            id = f"{context.plan_id}-q{budget.version}"  # the seq of one of this agent's events, so it is unique
            return [e.QuestionAsked(id, text, **self._ids)] if context.may_ask else NOBODY_THERE
        if not context.keeps_questions:
            return self.cancel()
        waits = budget.suspension and budget.suspension.why == "question"
        return [] if waits else [e.AgentSuspended("question", **self._ids)]

    def answer(self, answer: Answer) -> list[e.Event]:
        if not self.pending or self.pending.question_id != answer.question_id:
            raise PlaitError(f"Question {answer.question_id} no longer waits for an answer.")
        if not answer.text.strip():
            raise UsageError(f'The answer is empty. Give one, as in: plait answer {answer.question_id} "Use commas"')
        return [e.QuestionAnswered(answer.question_id, answer.text, **self._ids)]

    def cancel(self) -> list[e.Event]:
        return [e.QuestionAnswered(self.pending.question_id, None, **self._ids)] if self.pending else []
