"""The part of a plan's fold that keeps a subtask's attempts."""

from plait_protocol import events as e
from plait_protocol.records import AttemptRecord, SubtaskRecord


def agent_of(event: e.AttemptEvent | e.AgentEvent) -> str:
    return event.agent or f"subtask/{event.subtask_id}"


def fold_attempts(subtask: SubtaskRecord, event: e.Event) -> None:
    """Call it once the subtask's own record has the event. What an agent adds to its landed work is an attempt too."""
    attempts = subtask.attempts
    agent = agent_of(event) if isinstance(event, e.AttemptEvent | e.AgentEvent) else None
    own = next((each for each in reversed(attempts) if each.agent == agent), None)
    match event:
        case e.SubtaskAssigned() if own and own.branch == event.branch and event.carry_on:
            own.outcome, own.reason = "running", None
        case e.SubtaskAssigned(fork=fork, branch=branch, worker=worker, escalated=escalated):
            new = AttemptRecord(number=len(attempts) + 1, agent=agent_of(event), branch=branch, fork=fork)
            new.worker, new.escalated, new.sent_back = worker, escalated, bool(event.sent_back)
            attempts.append(new)
        case e.ModelCallEnded() | e.AgentUsageReported() if own:
            own.tokens += event.usage.total
            own.cost = own.cost if event.cost is None else (own.cost or 0.0) + event.cost
        case e.AiSubFlowCompleted() | e.AiSubFlowCancelled() if own:
            own.outcome, own.reason, own.commit = "error" if event.reason else "done", event.reason, event.commit
            own.output = event.output if isinstance(event, e.AiSubFlowCompleted) else ""
        case e.AttemptChosen(why=why, evidence=evidence):
            subtask.why_chosen = why
            for number, known in evidence.items():
                attempts[number - 1].evidence = known
        case e.AiSubTaskStatusChanged(status, reason=reason):
            counts = status == "done" and not reason
            chosen = next((each for each in reversed(attempts) if counts and each.branch == subtask.branch), None)
            for each in attempts:
                each.chosen = each is chosen
            subtask.why_chosen = "" if status == "pending" else subtask.why_chosen
