"""An agent's spend and slot. Each request carries all of it, because the BudgetPool stores nothing.

The pool's answer can arrive after the agent has moved on. So each `BudgetRequest` has a `version`: the seq of the
agent's latest event that could change the request. The agent ignores an answer to any other version, and the pool takes
only the first request of each version. So no event in `_KEEP_THE_VERSION` may change the request.
"""

from typing import Literal

from plait.core.addresses import POOL, Address
from plait.core.effects import Effect
from plait.core.messages import BudgetRequest, ProviderLimit, Reservation, Send
from plait_protocol import events as e
from plait_protocol.values import Spend

_KEEP_THE_VERSION = {e.AiToolCallStarted, e.WorktreeOpened, e.WorktreeReleased, e.SubtaskTold}


class BudgetState:
    def __init__(self, holder: Address) -> None:
        self.holder = holder
        self.version = 0
        self.spent = Spend()
        self.call: e.ModelCallStarted | None = None
        self.has_slot = False
        self.suspension: e.AgentSuspended | None = None

    @property
    def short_at(self) -> int | None:
        """The version of the budget terms under which the pool refused this agent, while the agent waits for more."""
        return self.suspension.budget_version if self.suspension and self.suspension.budget is not None else None

    def apply(self, event: e.Event) -> None:
        if type(event) not in _KEEP_THE_VERSION:
            self.version = event.seq
        match event:
            case e.ModelCallStarted():
                self.call = event
            case e.ModelCallEnded():
                self.call, self.spent = None, self.spent + Spend.of(event.usage, event.cost)
            case e.AgentUsageReported():
                self.spent += Spend.of(event.usage, event.cost)
            case e.AgentSuspended():
                self.has_slot, self.suspension = False, event
            case e.AgentResumed():
                self.has_slot, self.suspension = True, None
            case e.AgentFinished():  # an agent that is sent back to work must announce its wait again
                self.suspension = None
            case e.SubtaskAssigned() | e.AgentStarted() | e.AiApprovalResolved() | e.QuestionAnswered():
                self.has_slot, self.suspension = False, None

    def request(
        self,
        reservation: Reservation | None = None,
        *,
        slot: bool = False,
        estimate: int = 0,
        backoff: str = "",
        limit: ProviderLimit | None = None,
    ) -> list[Effect]:
        """The request for the pool. There is none during a model call, so the pool keeps that call's grant reserved."""
        if self.call:
            return []
        slot_status: Literal["none", "wanted", "held"] = "none"
        if slot:
            slot_status = "held" if self.has_slot else "wanted"
        wants = slot_status, estimate, reservation, backoff, limit
        return [Send(POOL, BudgetRequest(self.holder, self.version, self.spent, *wants))]
