"""The agent that reads a checked result against the request, reports its gaps, and tells the user what it holds.

A passing check says nothing of a part that was never written, or that was written only for the tests. The summariser
can see those, since it has a fresh context, the request and the diff. Each *gap* that it reports goes back to the agent
of that subtask once. If that changes the result, the result is checked and read again. Gaps that remain are findings.

The plan never pauses or waits for the summariser. If that cannot finish, the gaps that were known before still stand.
"""

from typing import Any, NamedTuple

from plait.core import effects as fx
from plait.core.addresses import SUMMARY
from plait.core.agent import tools
from plait.core.agent.personas import conversation, system_prompt
from plait.core.coordinator import rework
from plait.core.coordinator.reader import OptionalReader
from plait.core.coordinator.subtask_state import SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.coordinator.summary import Summary
from plait.core.coordinator.user_input import UserInput
from plait.core.messages import Done, Input
from plait.core.plan_context import PlanContext
from plait.core.text import clip, clip_diff, clip_evenly, one_line, sections
from plait_protocol import events as e
from plait_protocol.branch import withdrawn_by
from plait_protocol.codes import FindingKind, Reason
from plait_protocol.values import ToolCall

MAX_GAPS = 20

ROLE = """\
Several agents have worked on a user's request, and their work is merged. Read the diff against the request. \
Call report_gap for each part of the request that is missing, is only a stub, or is special-cased to pass a test. \
Report nothing else: no matter of style, nothing that the user did not ask for or has since taken back, and nothing \
listed as not in the result. The agents' reports are only claims. Read files only where the diff leaves you unsure.

Then answer with no tool call: tell the user in a few sentences what is in the result and what is not."""

SENT_BACK = """\
Someone has read the result against the user's request, and reports this:

{gaps}

Fix what is true, and say why the rest is not."""


class Gap(NamedTuple):
    subtask_id: str
    path: str | None
    problem: str

    @property
    def line(self) -> str:
        where = f"{self.path}: " if self.path else ""
        return f"- {where}{clip(self.problem, 2000)}"


class Summariser(OptionalReader):
    tool = "report_gap"
    max_rounds = 10  # each round sends the whole diff again

    def __init__(self, context: PlanContext, subtasks: SubtaskTable, summary: Summary) -> None:
        super().__init__(SUMMARY, "summary", context)
        self._subtasks, self._summary, self._user_input = subtasks, summary, UserInput()
        self._verdict: e.MergerFinished | None = None
        self._is_current = False  # the agent was started on the result as it now is
        self._gaps: list[Gap] = []  # from the latest reading
        self._earlier_gaps: list[Gap] = []  # from the readings before it, until the latest has finished

    def apply(self, event: e.Event) -> None:
        super().apply(event)
        self._user_input.apply(event)
        match event:
            case e.MergerFinished():
                self._verdict = event
            case e.AgentStarted(agent=SUMMARY.name):
                self._gaps, self._earlier_gaps = [], [*self._earlier_gaps, *self._gaps]
                self.commit, self._is_current = self._subtasks.branch.tip, True
            case e.AiToolCallStarted(_, "report_gap", arguments, allowed_by="read_only", agent=SUMMARY.name):
                self._gaps.append(Gap(arguments["subtask"], arguments.get("path") or None, arguments["problem"]))
            case e.AgentFinished(reason=None, agent=SUMMARY.name):
                self._earlier_gaps = []
            case e.PlanReopened(crashed=False):
                self._verdict, self._is_current = None, self._is_current and bool(self.story)
            case e.WorkLanded() | e.PlanAmended() | e.SubtaskAssigned(sent_back=""):
                self._is_current = False
        if gone := withdrawn_by(event):
            self._gaps = [gap for gap in self._gaps if gap.subtask_id not in gone]
            self._earlier_gaps = [gap for gap in self._earlier_gaps if gap.subtask_id not in gone]

    @property
    def story(self) -> str:
        outcome = self.state.outcome
        return outcome.answer.strip() if self._is_current and outcome and not outcome.reason else ""

    @property
    def failure(self) -> Reason | None:
        return self.state.outcome.reason if self._is_current and self.state.outcome else None

    @property
    def is_done(self) -> bool:
        return self._is_current and self.is_free

    def advance(self, now: float) -> list[e.Event]:
        if not self._is_current:
            return [] if self.diff_to_read() or not self.released else [self._opening("")]
        return super().advance(now)

    def diff_to_read(self) -> list[fx.Effect]:
        base, tip = self.context.base, self._subtasks.branch.tip
        return [fx.DiffCommits(((base, tip),))] if base and tip and self.released and not self._is_current else []

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case Done(fx.DiffCommits(), result):
                return [self._opening(result.diffs[0] if isinstance(result, fx.Built) else "")]
        return super().decide(message, now)

    def send_back(self) -> list[e.Event]:
        """Sends each gap back to its subtask's agent."""
        if self._summary.user_took_work_out:
            return []  # an agent might put that work back
        events: list[e.Event] = []
        for subtask in filter(rework.can_be_sent_back, self._subtasks):
            if gaps := [gap.line for gap in self._gaps if gap.subtask_id == subtask.spec.id]:
                text = SENT_BACK.format(gaps="\n".join(gaps))
                events += rework.send_back(self._subtasks, self.context, subtask, text)
        return events

    def findings(self) -> list[e.FindingReported]:
        """One finding for each subtask and path that has gaps."""
        problems: dict[tuple[str, str | None], dict[str, None]] = {}
        for id, path, problem in (*self._earlier_gaps, *self._gaps):
            problems.setdefault((id, path and one_line(path, 300)), {})[one_line(problem, 600)] = None
        tip = self._subtasks.branch.tip
        return [
            e.FindingReported(FindingKind.REQUEST_UNMET, path, self._detail(id, " ".join(texts)), tip, subtask_id=id)
            for (id, path), texts in problems.items()
        ]

    def _detail(self, id: str, problems: str) -> str:
        added = self._subtasks.by_id[id].addition
        reply = f" Its agent was told, and said: {one_line(added.answer, 300)}" if added and added.answer else ""
        return f"A model read the result against the request, and says: {problems}{reply}"

    def _reported(self, call: ToolCall, arguments: dict[str, Any]) -> list[e.Event]:
        in_result = [subtask.spec.id for subtask in self._subtasks if not subtask.reason]
        if arguments["subtask"] not in in_result:
            fault = f"Error: report only on these subtasks, which are in the result: {', '.join(in_result)}."
            return self.agent.answered(call, fault, error=True)
        if len(self._gaps) >= MAX_GAPS:
            return self.agent.answered(call, "Error: that is enough gaps. Answer now.", error=True)
        return self._accepted(call, arguments)

    def _opening(self, diff: str) -> e.Event:
        assert self._verdict
        context, window = self.context, self.context.model("").context_window
        done = [_describe(subtask) for subtask in self._subtasks if not subtask.reason]
        task = sections(
            conversation(context),
            ("The request", context.request),
            ("What the user has said since", clip(str(self._user_input), window // 8)),
            ("The subtasks, and what their agents claim", clip_evenly(done, window // 2)),
            ("What happened afterwards", clip(self._summary.aftermath(self._verdict), window // 4)),
            ("The diff", clip_diff(diff, window)),
        )
        offered = (*tools.READING, self.tool) if context.base else ()
        return e.AgentStarted(system_prompt(ROLE, context), task, offered, **self.ids)


def _describe(subtask: SubtaskState) -> str:
    added = subtask.addition
    later = f"\nAfter its work was sent back, it said: {clip(added.answer, 2000)}" if added and added.answer else ""
    return f"### {subtask.spec.id}\n{clip(subtask.spec.goal, 2000)}\nIt said: {clip(subtask.answer, 2000)}{later}"
