"""An agent's spend and slot. Each request carries all of it, because the BudgetPool stores nothing."""

from typing import Literal

from plait.core.addresses import POOL, Address
from plait.core.effects import Effect
from plait.core.messages import BudgetRequest, ProviderLimit, Reservation, Send
from plait_protocol import events as e
from plait_protocol.values import Spend

_CHANGE_NO_REQUEST = {e.AiToolCallStarted, e.WorktreeOpened, e.WorktreeReleased, e.SubtaskTold}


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
        return self.suspension.budget_version if self.suspension and self.suspension.budget is not None else None

    def apply(self, event: e.Event) -> None:
        if type(event) not in _CHANGE_NO_REQUEST:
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
            case e.AgentFinished():  # if it is sent back to work, it must say again that it waits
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
        """During a call there is nothing to say: the pool keeps its grant reserved until the next request."""
        if self.call:
            return []
        slot_status: Literal["none", "wanted", "held"] = "none" if not slot else "held" if self.has_slot else "wanted"
        wants = slot_status, estimate, reservation, backoff, limit
        return [Send(POOL, BudgetRequest(self.holder, self.version, self.spent, *wants))]
