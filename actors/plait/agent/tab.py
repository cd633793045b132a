"""One holder's standing with the BudgetPool, which stores nothing and is told all of it in each claim."""

from typing import Literal

from plait_protocol import events as e
from plait_protocol.effects import Effect
from plait_protocol.messages import POOL, Claim, Send, Want
from plait_protocol.values import Spend

_LEAVE_THE_CLAIM_ALONE = {e.AiToolCallStarted, e.WorktreeOpened, e.WorktreeReleased, e.SubtaskTold}


class Tab:
    def __init__(self, holder: str) -> None:
        self.holder = holder
        self.version = 0
        self.spent = Spend()
        self.call: e.ModelCallStarted | None = None
        self.seated = False
        self.suspension: e.AgentSuspended | None = None

    @property
    def short_at(self) -> int | None:
        return self.suspension.budget if self.suspension else None

    def apply(self, event: e.Event) -> None:
        if type(event) not in _LEAVE_THE_CLAIM_ALONE:
            self.version = event.seq
        match event:
            case e.ModelCallStarted():
                self.call = event
            case e.ModelCallEnded():
                self.call, self.spent = None, self.spent + Spend(event.usage.total, event.cost or 0.0)
            case e.AgentSuspended():
                self.seated, self.suspension = False, event
            case e.AgentResumed():
                self.seated, self.suspension = True, None
            case e.SubtaskAssigned() | e.AgentStarted() | e.AiApprovalResolved():
                self.seated, self.suspension = False, None

    def claim(
        self, want: Want | None = None, *, seat: bool = False, estimate: int = 0, backoff: str = ""
    ) -> list[Effect]:
        """During a call there is nothing to say: the pool keeps its grant reserved until the next claim."""
        if self.call:
            return []
        sitting: Literal["none", "wanted", "held"] = "none" if not seat else "held" if self.seated else "wanted"
        return [Send(POOL, Claim(self.holder, self.version, self.spent, sitting, estimate, want, backoff))]
