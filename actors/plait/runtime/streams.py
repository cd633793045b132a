"""The journal's indexes, by name. They are part of its format."""

from plait_protocol import events as e

PLANS, CONVERSATIONS = "plans", "conversations"


def of_plan(plan_id: str | None) -> str:
    return f"plan/{plan_id}"


def of_subtask(plan_id: str | None, subtask_id: str | None) -> str:
    """With no subtask, the events of the plan that belong to none."""
    return f"plan/{plan_id}/{subtask_id or ''}"


def of_conversation(conversation_id: str) -> str:
    return f"conversation/{conversation_id}"


def streams(event: e.Event) -> list[str]:
    found = [of_plan(event.plan_id), of_subtask(event.plan_id, event.subtask_id)] if event.plan_id else []
    if isinstance(event, e.ConversationCreated | e.ConversationDeleted | e.MessageAdded | e.PlanOpened):
        found.append(of_conversation(event.conversation_id))
        if not isinstance(event, e.MessageAdded):
            found.append(PLANS if isinstance(event, e.PlanOpened) else CONVERSATIONS)
    return found
