"""What the user has said about a plan since the request. A replanner has no history, so it is told all of this."""

from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.graph import PlanGraph

_MAX_LINE = 2000


class UserInput:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._questions: dict[str, str] = {}
        self._graph = PlanGraph()

    def __str__(self) -> str:
        return "\n".join(f"- {clip(line, _MAX_LINE)}" for line in self._lines)

    def apply(self, event: e.Event) -> None:
        before, self._graph = self._graph, self._graph.after(event)
        who = event.subtask_id or "the planner"
        match event:
            case e.RevisionRequested(text):
                self._lines.append(f"About a draft of the plan: {text}")
            case e.SubtaskTold(text, agent=""):  # each of several attempts gets a copy too
                self._lines.append(f"To {who}: {text}")
            case e.QuestionAsked(id, text):
                self._questions[id] = clip(text, _MAX_LINE // 4)
            case e.QuestionAnswered(id, str(text)):
                self._lines.append(f'Asked "{self._questions[id]}" by {who}, they answered: {text}')
            case e.AiApprovalResolved(reason=reason) if reason:
                self._lines.append(f"On denying a call of {who}: {reason}")
            case e.PlanAmended("user", removed=removed):
                self._lines += [f"They took {id} out of the plan: {before.specs[id].goal}" for id in removed]
