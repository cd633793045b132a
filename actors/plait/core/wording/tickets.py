"""Where a ticket stands, in words."""

from plait.core.wording.states import State
from plait_protocol.records import TicketRecord
from plait_protocol.values import TicketStatus

STATES: dict[TicketStatus, State] = {
    "needs_you": State("waiting", "needs you"),
    "ready": State("done", "ready"),
    "waiting": State("pending", "waits"),
    "working": State("running", "working"),
    "queued": State("pending", "queued"),
    "merged": State("done", "merged"),
    "closed": State("stopped", "closed"),
    "ignored": State("stopped", "ignored"),
}


def name(ticket: TicketRecord) -> str:
    return f"#{ticket.number}" if ticket.number else "Task"
