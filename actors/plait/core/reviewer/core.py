"""One review: an agent edits a scratch worktree and proposes the result, until the Merger closes the review."""

import re
from typing import Literal

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent import tools
from plait.core.agent.loop import Agent
from plait.core.agent.personas import system_prompt
from plait.core.messages import Done, Input, Tick
from plait.core.plan_context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import ToolCall

ROLE = (
    "You settle a conflict between pieces of work that were done side by side. Both are wanted: edit the files so "
    "that each side's intent is met, with no conflict marker left. Keep everything that merged cleanly, and never "
    "delete, skip or weaken a test. Your edits are vetted and checked for you. When you are done, answer with no tool "
    "call, and give your reason in a sentence or two. Only if the two cannot both hold, edit nothing, and begin your "
    "answer with the line KEEP A or KEEP B."
)
REPAIR_ROLE = (
    "You repair work that fails the project's check. The work is wanted: edit the files so that the check passes and "
    "what each subtask set out to do still holds. Never delete, skip or weaken a test. Your edits are vetted and "
    "checked for you. When you are done, answer with no tool call, and give your reason in a sentence or two."
)
_NO_CHECK = "echo The project no longer has a check, so nothing was run."  # a resume removed the check
_KEEP = re.compile(r"\W*KEEP ([AB])\b\W*")
_ACCEPT = re.compile(r"\W*ACCEPT\b\W*")


class Reviewer:
    def __init__(self, address: Address, context: PlanContext) -> None:
        self.context = context
        self.agent = Agent(address, "reviewer", context)
        self.state, self.ids = self.agent.state, self.agent.ids
        self.request: e.ReviewRequested | None = None
        self.proposed = False
        self.faults: tuple[str, ...] = ()
        self.closed = False
        self.ended = False

    @property
    def finished(self) -> bool:
        return self.request is None or self.ended

    def apply(self, event: e.Event) -> None:
        self.agent.apply(event)
        match event:
            case e.ReviewRequested():
                self.request = event
            case e.ReviewProposed():
                self.proposed = True
            case e.ReviewRejected(faults):
                self.faults = faults
            case e.AgentTold() if self.faults:
                self.proposed, self.faults = False, ()
            case e.ReviewClosed():
                self.closed = True
            case e.ReviewEnded():
                self.ended = True

    def decide(self, message: Input, now: float) -> list[e.Event]:
        outcome = self.state.outcome
        if self.request is None or self.ended:
            return []
        match message:
            case Tick() if self.closed:
                return self.agent.stop(Reason.CANCELLED)
            case Tick() if not self.state.started:
                prompt = system_prompt(REPAIR_ROLE if self.request.repair else ROLE, self.context)
                check = ("run_check",) if self.context.settings.check else ()
                offered = (*tools.READING, *tools.EDITING, *check, tools.GIVE_UP)
                opening = prompt, self.request.task, offered, "reviewer"
                outside = self.context.outside_agent("reviewer")
                files = () if outside else self.request.files
                return [e.AgentStarted(*opening, must_read=True, outside_agent=outside, files=files, **self.ids)]
            case Tick() if self.faults:
                faults = "\n".join(f"- {fault}" for fault in self.faults)
                return [e.AgentTold(f"That was not accepted:\n{faults}\nFix it, then answer again.", **self.ids)]
            case Done(fx.OpenWorktree(), fx.Opened(path)):
                return [e.WorktreeOpened(path, **self.ids)]
            case Done(fx.CommitWorktree(), fx.Committed(commit)) if outcome:
                jobs = map(e.FindingReported.of, self.agent.jobs_left)
                return [*jobs, e.ReviewProposed(*_proposal(self.request, outcome.answer, commit), **self.ids)]
            case Done(fx.CommitWorktree(), fx.Committed(commit)) if call := self._check_request:
                # The commit is stored with the call, so that a restart checks the same one.
                return [e.AiToolCallStarted(call.id, call.name, {}, allowed_by="author", digest=commit, **self.ids)]
            case Done(fx.Check(), fx.Failed(Reason.CLUSTER_LOST as reason, detail)):
                return self.agent.stop(reason, detail)
            case Done(fx.Check(), result) if running := self._running_check:
                return [self._check_ended(running, result)]
            case Done(fx.OpenWorktree() | fx.CommitWorktree(), fx.Failed(reason, detail)):
                return self.agent.stop(reason, detail) or [e.AgentFinished(detail, reason, **self.ids)]
            case Done(fx.ReleaseWorktree(), result):
                failure, detail = (outcome.reason, outcome.answer) if outcome and not self.closed else (None, "")
                return [*self.agent.released(result), e.ReviewEnded(failure, detail, **self.ids)]
        return self.agent.decide(message, now)

    def owed(self) -> list[fx.Effect]:
        address, outcome = self.agent.address, self.state.outcome
        effects = self.agent.budget_request()
        if running := self._running_check:
            effects.append(fx.Check(running.digest, self.context.settings.check or _NO_CHECK))
        else:
            effects += self.agent.owed()
        if self.request is None or self.ended:
            return effects
        if self.closed or (outcome and outcome.reason):
            effects.append(fx.ReleaseWorktree(address))
        elif not self.state.worktree:
            effects.append(fx.OpenWorktree(address, self.request.start, usable=False))
        elif (outcome and not self.proposed) or self._check_request:
            effects.append(fx.CommitWorktree(address, self.request.start, "The Reviewer's proposal\n"))
        return effects

    @property
    def _check_request(self) -> ToolCall | None:
        request = self.agent.request
        return request[0] if request and request[0].name == "run_check" else None

    @property
    def _running_check(self) -> e.AiToolCallStarted | None:
        running = self.state.running
        return running if running and running.tool == "run_check" else None

    def _check_ended(self, call: e.AiToolCallStarted, result: fx.Result) -> e.Event:
        if not isinstance(result, fx.Checked):
            detail = result.detail if isinstance(result, fx.Failed) else ""
            return e.AiToolCallCompleted(
                call.call_id, call.tool, f"Error: it could not run. {detail}", True, **self.ids
            )
        output = clip(result.output.rstrip(), min(12_000, self.agent.max_chars))
        text = f"{output}\n[The check {'passed' if result.passed else 'failed'}.]".lstrip("\n")
        return e.AiToolCallCompleted(call.call_id, call.tool, text, exit_code=int(not result.passed), **self.ids)


def _proposal(request: e.ReviewRequested, answer: str, commit: str) -> tuple[Literal["a", "b", "merged"], str, str]:
    """The resolution, its reason and its commit. The Merger's candidate is taken only on an explicit word."""
    if kept := _KEEP.match(answer):
        return "a" if kept[1] == "A" else "b", answer[kept.end() :].strip(), commit
    if request.candidate and commit == request.start and (accepted := _ACCEPT.match(answer)):
        return "merged", answer[accepted.end() :].strip(), request.candidate
    return "merged", answer.strip(), commit
