"""Folds the facts that the page shows about a plan, and that neither its records nor its timeline hold."""

from collections import defaultdict

from plait_protocol import events as e


class Activity:
    def __init__(self) -> None:
        self.unread = defaultdict[str | None, list[str]](list)  # by subtask, guidance not yet delivered
        self.outages: dict[str, str] = {}  # why a model call is being retried, by role, for agents outside any subtask
        self.epoch = 0  # the seq of the last event that took the plan up, or reopened it

    def apply(self, event: e.Event) -> None:
        match event:
            case e.SubtaskTold(text):
                self.unread[event.subtask_id].append(text)
            case e.AgentTold(source="user"):  # an agent is told its guidance one at a time, oldest first
                del self.unread[event.subtask_id][:1]
            case e.AiSubTaskStatusChanged("done"):
                self.unread.pop(event.subtask_id, None)
            case e.ModelCallEnded(subtask_id=None) if event.retry_at and event.failure != "renegotiated":
                self.outages[_role(event)] = event.detail
            case e.ModelCallEnded() | e.LimitWaitStarted() | e.AgentFinished():
                self.outages.pop(_role(event), None)
            case e.PlanTakenUp() | e.PlanReopened():
                self.epoch = event.seq


def _role(event: e.AgentEvent) -> str:
    return event.agent.partition("/")[0]
