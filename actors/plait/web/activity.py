"""Folds the facts that the page shows about a plan, and that neither its records nor its timeline hold."""

from collections import defaultdict
from typing import Literal, NamedTuple

from plait.core.addresses import Address
from plait_protocol import events as e

_CHANGES_OF_STATE = {e.PlanTakenUp, e.PlanReopened, e.AiCompleted, e.PlanApplied, *e.DECISIONS}


class Remark(NamedTuple):
    """Something that the user and the planner said to each other about the plan."""

    event: e.Event
    role: Literal["user", "assistant"]
    text: str


class Activity:
    def __init__(self) -> None:
        self._unread = defaultdict[Address, list[str]](list)  # by agent, guidance not yet delivered
        self._questions: dict[str, Remark] = {}
        self.remarks: list[Remark] = []
        self.outages: dict[str, str] = {}  # why a model call is being retried, by role, for agents outside any subtask
        self.epoch = 0  # the seq of the last event that took the plan up, or reopened it
        self.changed_seq = 0  # the seq of the last event after which an earlier refusal may no longer hold

    def unread(self, subtask_id: str) -> list[str]:
        """The guidance that an agent of the subtask has yet to be told."""
        own = (texts for agent, texts in self._unread.items() if agent.subtask_id == subtask_id)
        return list(dict.fromkeys(text for texts in own for text in texts))

    def apply(self, event: e.Event) -> None:
        if type(event) in _CHANGES_OF_STATE:
            self.changed_seq = event.seq
        self._guidance_event(event)
        match event:
            case e.ModelCallEnded(subtask_id=None) if event.retry_at and event.failure != "renegotiated":
                self.outages[_role(event)] = event.detail
            case e.ModelCallEnded() | e.LimitWaitStarted() | e.AgentFinished():
                self.outages.pop(_role(event), None)
            case e.PlanTakenUp() | e.PlanReopened():
                self.epoch = event.seq
            case e.RevisionRequested(text):
                self.remarks.append(Remark(event, "user", text))
            case e.PlanProposed(note) if note:
                self.remarks.append(Remark(event, "assistant", note))
            case e.QuestionAsked(id, text, subtask_id=None):
                self._questions[id] = Remark(event, "assistant", text)
            case e.QuestionAnswered(id, str(text), subtask_id=None):
                self.remarks += self._questions.pop(id), Remark(event, "user", text)

    def _guidance_event(self, event: e.Event) -> None:
        match event:
            case e.SubtaskTold(text):
                if event.agent and text in (own := self._unread[Address.subtask(event.subtask_id)]):
                    own.remove(text)  # the subtask's attempts each get a copy
                self._unread[Address.of(event)].append(text)
            case e.AgentTold(source="user"):  # an agent is told its guidance one at a time, oldest first
                del self._unread[Address.of(event)][:1]
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled() if event.agent:
                self._unread.pop(Address.of(event), None)
            case e.AiSubTaskStatusChanged("done"):
                self._unread.pop(Address.subtask(event.subtask_id), None)


def _role(event: e.AgentEvent) -> str:
    return event.agent.partition("/")[0]
