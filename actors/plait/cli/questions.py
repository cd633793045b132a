"""The decisions that a person at the terminal is asked for, and what each answer does."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from plait import System
from plait.cli import describe
from plait.cli.editing import edit_plan
from plait.cli.layout import abridged, one_line, quoted
from plait.cli.output import harmless, visible
from plait.cli.progress import Progress
from plait.cli.proposal import proposal, size
from plait.core.wording import conflicts, spending, states
from plait.core.wording.reasons import counted
from plait.system import config, hosting
from plait_protocol.commands import Redo
from plait_protocol.errors import PlaitError
from plait_protocol.records import ApprovalRecord, ConflictRecord, Report, SubtaskRecord

MAX_DIFF_LINES = 120


class Reply(NamedTuple):
    """The prompt asks for text under `label`, and passes that text to `act`."""

    label: str
    act: Callable[[str], object]


class Answer(NamedTuple):
    """Typing `key` or `word` calls `act`, which may return something to tell the person, or a `Reply` to ask for."""

    key: str
    word: str
    meaning: str
    act: Callable[[], object]
    needs_terminal: bool = False  # the answer starts a program, such as the user's editor


@dataclass(frozen=True)
class Question:
    id: str
    title: str
    body: str
    answers: tuple[Answer, ...]
    diff: str = ""
    verdict: str = ""  # shown after the diff, so that it does not scroll away
    with_number: Callable[[float], object] | None = None  # called if the user types a number
    reply: Reply | None = None  # set if the question takes free text, and has no `answers`
    single_keys: bool = False  # an answer's key needs no Enter
    optional: bool = False  # the plan does not wait for the answer

    def answer(self, typed: str) -> Answer | None:
        if self.with_number and re.fullmatch(r"\d{1,18}(\.\d+)?", digits := re.sub("[$,_]", "", typed)):
            return Answer(typed, "", "", partial(self.with_number, float(digits)))
        return next((answer for answer in self.answers if typed in (answer.key, answer.word)), None)


def open_questions(system: System, progress: Progress) -> Iterator[Question]:
    """What the plan asks of the user now. The optional questions come last."""
    report = progress.report
    if report.ended or progress.fold.stopping:
        return
    if states.is_proposed(report.plan):
        yield _proposal(system, report, progress.draft_seq)
    for asked in states.open_questions(report):
        reply = Reply("Your answer", partial(system.answer, asked.id))
        yield Question(asked.id, f"Question {asked.id}", describe.question(asked), (), reply=reply)
    for approval in states.open_approvals(report):
        yield _approval(system, approval)
    for conflict in states.open_conflicts(report):
        if conflict.escalated:
            yield _conflict(system, conflict, report)
    if report.paused and "budget" in report.plan.waiting_for and report.tokens.short_of != "prices":
        yield _max_cost(system, report) if report.tokens.short_of == "max-cost" else _budget(system, report)
    for subtask in report.subtasks:
        if states.has_failed(subtask) and report.plan.status == "executing":
            yield _failure(system, subtask)


def _proposal(system: System, report: Report, draft_seq: int) -> Question:
    id = report.plan.id
    revision = Reply("What should change", partial(system.revise, plan_id=id))
    answers = (
        Answer("y", "yes", "accept the plan, and start", partial(system.accept, id, seen=draft_seq)),
        Answer("r", "revise", "tell the planner what to change", lambda: revision),
        Answer("e", "edit", "open it in your editor", partial(edit_plan, system, id), needs_terminal=True),
        Answer("n", "no", "stop here", partial(system.cancel, id)),
    )
    body = f"{size(report)}.\n\n{proposal(report)}"
    return Question(f"plan {draft_seq}", "The plan", body, answers, single_keys=True)


def _failure(system: System, subtask: SubtaskRecord) -> Question:
    name = one_line(subtask.id)

    def redo(guidance: str = "") -> None:
        decision = Redo(subtask.id, guidance, subtask.plan_id)
        system.send(decision)
        hosting.resume_after(system, subtask.plan_id, [decision])  # the plan may have ended while guidance was typed

    answers = [Answer("r", "retry", "run it again", redo)]
    if not subtask.run:
        answers.append(Answer("g", "guide", "run it again, with guidance", lambda: Reply(f"Tell {name}", redo)))
    said = harmless(subtask.detail or subtask.output).strip()
    body = f"{name} {states.ending(subtask.reason)}" + (f":\n{quoted(abridged(said, 12))}" if said else ".")
    return Question(f"retry {subtask.id} {subtask.completed_at}", f"Retry {name}", body, tuple(answers), optional=True)


def _approval(system: System, approval: ApprovalRecord) -> Question:
    id, kinds = approval.id, ", ".join(f"`{visible(kind)}`" for kind in approval.kinds)

    def save(rule: Literal["allow", "deny"]) -> str:
        config.load(system.root, {})  # a broken settings file is reported, not rewritten
        file = config.save_rules(rule, approval.kinds)
        if rule == "allow":
            system.approve(id, always=True)
        else:
            system.deny(id)
        return f"From the next run on, {file} will {rule} {kinds}."

    answers = [Answer("y", "yes", states.scope_of(approval), partial(system.approve, id))]
    if approval.subtask_id:
        meaning = f"allow {kinds or 'this very call'} for this subtask"
        answers.append(Answer("a", "always", meaning, partial(system.approve, id, always=True)))
    answers.append(Answer("n", "no", "deny it", partial(system.deny, id)))
    if approval.subtask_id or approval.host:
        reason = Reply("Why not", lambda text: system.deny(id, reason=text))
        answers.append(Answer("r", "reason", "deny it, and tell its agent why", lambda: reason))
    if kinds:
        answers.append(Answer("s", "save", f"allow it, and save a rule that allows {kinds}", partial(save, "allow")))
        answers.append(Answer("x", "never", f"deny it, and save a rule that denies {kinds}", partial(save, "deny")))
    return Question(id, f"Approval {id}", describe.request(approval), tuple(answers))


def _conflict(system: System, conflict: ConflictRecord, report: Report) -> Question:
    resolve, advised = partial(system.resolve, conflict.id, seen=report.seq), conflict.recommendation
    answers = [
        Answer(side, "", one_line(text, 2000), partial(resolve, side))
        for side, text in conflicts.sides(conflict, report).items()
    ]
    body, diff = describe.conflict_line(conflict), _both_sides(conflict)
    verdict = "\n".join(one_line(line, 2000) for line in conflicts.open_advice(conflict))
    if conflict.output:
        body += f"\n{quoted(harmless(abridged(conflict.output, 16)))}"
    if advised:
        answers.append(Answer("m", "merged", "accept the recommendation", partial(resolve, "merged")))
        if advised.resolution == "merged" and advised.diff:
            diff = f"What the recommendation changes on {report.plan.branch}:\n{_hunks(advised.diff)}"
            answers.append(Answer("d", "diff", "show what each side changed", partial(_both_sides, conflict)))
    if conflict.worktree:
        answers.append(Answer("e", "manual", "take your edits, once you have made them", partial(resolve, "manual")))
        verdict += f"\nTo settle it by hand, edit the files in {conflict.worktree}"
    else:
        answers.append(Answer("e", "manual", "make a worktree to edit in", partial(resolve, "manual")))
    id = f"{conflict.id} {hash((verdict, diff))}"  # once what is shown has changed, it is a new question
    return Question(id, f"Conflict {conflict.id}", body, tuple(answers), diff, verdict)


def _both_sides(conflict: ConflictRecord) -> str:
    sides = (("a", conflict.subtask_a, conflict.diff_a), ("b", conflict.subtask_b, conflict.diff_b))
    return "\n".join(f"What {id} ({side}) changed:\n{_hunks(diff)}" for side, id, diff in sides if id)


def _hunks(diff: str) -> str:
    lines = (line for line in diff.replace("\r\n", "\n").split("\n") if not line.startswith(("diff --git ", "index ")))
    return abridged("\n".join(lines), MAX_DIFF_LINES)


def _budget(system: System, report: Report) -> Question:
    tokens, offer = report.tokens, spending.larger_budget(report.tokens)

    def raise_to(budget: float) -> None:
        if budget <= (least := max(tokens.budget, tokens.spent)):
            raise PlaitError(f"Give the new total, which must be above {least:,}.")
        system.resume(report.plan.id, settings={"budget": int(budget)})

    body = f"What is left is too little for another model call. Tokens used: {describe.spending(tokens)}."
    answer = Answer("y", "yes", f"raise it to {counted(offer, 'token')}, or type a total", partial(raise_to, offer))
    return Question(f"budget {tokens.budget}", "The budget", body, (answer,), with_number=raise_to)


def _max_cost(system: System, report: Report) -> Question:
    cap, offer = report.tokens.max_cost or 0.0, spending.larger_max_cost(report.tokens)

    def raise_to(max_cost: float) -> None:
        if max_cost <= cap:
            raise PlaitError(f"Give the new total, which must be above {spending.dollars(cap)}.")
        system.resume(report.plan.id, settings={"max-cost": max_cost})

    body = f"What is left of max-cost is too little for another call. Tokens used: {describe.spending(report.tokens)}."
    answer = Answer("y", "yes", f"raise it to {spending.dollars(offer)}, or type a total", partial(raise_to, offer))
    return Question(f"max-cost {cap}", "The budget", body, (answer,), with_number=raise_to)
