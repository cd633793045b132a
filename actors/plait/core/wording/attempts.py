"""Puts a subtask's attempts, and the choice among them, into words."""

from plait.core.addresses import Address
from plait.core.wording import spending, states
from plait_protocol import events as e
from plait_protocol.records import AttemptRecord, SubtaskRecord


def comparable(subtask: SubtaskRecord) -> list[AttemptRecord]:
    """The attempts that `plait pick` can choose among. Empty unless `best-of` or `escalate-to` made several."""
    whole = [each for each in subtask.attempts if not each.sent_back]
    return whole if any(Address.parse(each.agent).attempt for each in whole) else []


def author(event: e.Event) -> str:
    """The event's subtask, with the attempt if that is one of several."""
    agent = event.agent if isinstance(event, e.AttemptEvent | e.AgentEvent) else ""
    return with_attempt(event.subtask_id or "", agent)


def with_attempt(text: str, agent: str) -> str:
    number = Address.parse(agent).attempt
    return f"{text}, attempt {number}" if number else text


def worker(attempt: AttemptRecord) -> str:
    return f"escalated to {attempt.worker}" if attempt.escalated else attempt.worker


def state(attempt: AttemptRecord) -> str:
    return "chosen" if attempt.chosen else states.ending(attempt.reason) if attempt.reason else attempt.outcome


def evidence(attempt: AttemptRecord) -> str:
    """Empty for an attempt that failed, since its state says why."""
    return "" if attempt.reason else attempt.evidence


def cost(attempt: AttemptRecord) -> str:
    return spending.amount(attempt.tokens, attempt.cost) if attempt.tokens else ""
