"""The names of the journal's indexes. The names are part of the journal's format."""

from plait_protocol import events as e

PLANS, CONVERSATIONS, TICKETS = "plans", "conversations", "tickets"

# The event types in a conversation's stream, each with the other streams that it is in.
_OF_CONVERSATIONS: dict[type[e.Event], tuple[str, ...]] = {
    e.ConversationCreated: (CONVERSATIONS,),
    e.ConversationDeleted: (CONVERSATIONS,),
    e.MessageAdded: (),
    e.PlanOpened: (PLANS,),
}


def of_plan(plan_id: str | None) -> str:
    return f"plan/{plan_id}"


def of_subtask(plan_id: str | None, subtask_id: str | None) -> str:
    """The stream of one subtask. With no `subtask_id`, the stream of the plan's events that belong to no subtask."""
    return f"plan/{plan_id}/{subtask_id or ''}"


def of_conversation(conversation_id: str) -> str:
    return f"conversation/{conversation_id}"


def of_ticket(ticket: str) -> str:
    return f"ticket/{ticket}"


def streams(event: e.Event) -> list[str]:
    if isinstance(event, e.TicketFound):
        return [of_ticket(event.ticket), TICKETS]
    if isinstance(event, e.TicketEvent):
        return [of_ticket(event.ticket)]
    found = [of_plan(event.plan_id), of_subtask(event.plan_id, event.subtask_id)] if event.plan_id else []
    if type(event) in _OF_CONVERSATIONS:
        found += [of_conversation(event.conversation_id), *_OF_CONVERSATIONS[type(event)]]
    return found
