"""Puts a subtask's attempts, and the choice among them, into words."""

from plait.core.addresses import Address
from plait.core.wording import spending, states
from plait_protocol.records import AttemptRecord, SubtaskRecord


def comparable(subtask: SubtaskRecord) -> list[AttemptRecord]:
    """The attempts that `plait pick` can choose among. Empty unless `best-of` or `escalate-to` made several."""
    return subtask.attempts if any(Address.parse(each.agent).attempt for each in subtask.attempts) else []


def name(address: Address) -> str:
    return f"{address.id}, attempt {address.attempt}" if address.attempt else address.id


def worker(attempt: AttemptRecord) -> str:
    return f"escalated to {attempt.worker}" if attempt.escalated else attempt.worker


def state(attempt: AttemptRecord) -> str:
    return "chosen" if attempt.chosen else states.ending(attempt.reason) if attempt.reason else attempt.outcome


def cost(attempt: AttemptRecord) -> str:
    return spending.amount(attempt.tokens, attempt.cost) if attempt.tokens else ""
