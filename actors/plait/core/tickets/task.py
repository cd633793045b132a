"""What an item of a list and a ticket share: a round, whose plan is started once and followed until it is at rest."""

import hashlib
from collections.abc import Iterable

from plait.core.text import one_line
from plait.core.tickets import effects as fx
from plait.core.wording import reasons, states
from plait.core.wording.blocking import blocking, count
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.records import Report
from plait_protocol.tickets import TicketFold
from plait_protocol.values import Round, TicketStatus

BRANCH_DELETED = "its branch was deleted"

Step = list[e.Event] | fx.Effect  # no events means that there is nothing to do until the next pass


def short_id(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


class Rounds:
    """An instance lasts for one pass of `plait work`. It stores nothing that it reads, so each pass reads afresh."""

    def __init__(self, id: str, events: Iterable[e.Event]) -> None:
        self.id, self.fold = id, TicketFold()
        self.record = self.fold.record
        self.round: Round | None = None
        self.rounds, self.plan = 0, ""
        self.report: Report | None = None
        self._has_resumed = self._has_given_up = False
        for event in events:
            self.apply(event)

    def apply(self, event: e.Event) -> None:
        self.fold.apply(event)
        match event:
            case e.RoundStarted(round):
                self.round, self.rounds = round, self.rounds + 1
            case e.RoundPlanned(plan):
                self.plan = plan
            case e.RoundEnded():
                self.round, self.plan, self.report, self._has_resumed = None, "", None, False

    def next_step(self) -> Step:
        return [] if self._has_given_up else self._advance()

    def _advance(self) -> Step:
        raise NotImplementedError

    def heard(self, effect: fx.Effect, result: fx.Result) -> list[e.Event]:
        match effect, result:
            case _, fx.Unavailable(why, until):
                self._has_given_up = True
                return self._status("waiting", why, until)
            case fx.StartPlan(), str(plan):
                return [e.RoundPlanned(plan, ticket=self.id), *self._status("working")]
            case fx.ResumePlan(), _:
                self.report, self._has_resumed = None, True
                return self._status("working")
            case _, Report(tokens=tokens) if self.plan:
                self.report = None if is_running(result) else result
                events: list[e.Event] = []
                if (tokens.spent, tokens.cost) != self.fold.spent_by_latest_plan:
                    events.append(e.TicketSpent(tokens.spent, tokens.cost, ticket=self.id))
                if is_running(result):
                    events += self._waiting(result) if result.limit_waits else self._status("working")
                return events
        return []

    def _run_plan(self, round: Round, base_branch: str = "") -> Step | Report:
        """The next step for the round's plan, or its report once the plan has ended or has a question.

        A plan that is at rest for any other reason, such as a limit, is resumed once in each pass.
        """
        if not self.plan:
            return fx.StartPlan(self.rounds, round, base_branch)
        if (report := self.report) is None:
            return fx.FollowPlan(self.plan)
        if (report.ended and not is_halted(report)) or (report.paused and states.open_questions(report)):
            return report
        if not self._has_resumed:
            return fx.ResumePlan(self.plan)
        return self._waiting(report)

    def _waiting(self, report: Report) -> list[e.Event]:
        until = max((wait.until for wait in report.limit_waits), default=None)
        return self._status("waiting", why_waiting(report), until)

    def _status(self, status: TicketStatus, detail: str = "", until: float | None = None) -> list[e.Event]:
        detail, record = one_line(detail, 300), self.record
        is_known = (status, detail, until) == (record.status, record.detail, record.until)
        return [] if is_known else [e.TicketStatusChanged(status, detail, until, ticket=self.id)]


class Task(Rounds):
    """An item of a list has one round, which stays open: the user may take its plan up again by hand."""

    def __init__(self, text: str, base: str, events: Iterable[e.Event]) -> None:
        super().__init__(self.id_of(text), events)
        self._text, self._base = text, base

    @staticmethod
    def id_of(text: str) -> str:
        return f"task/{short_id(' '.join(text.split()))}"

    def _advance(self) -> Step:
        if self.round is None:
            return [e.RoundStarted(Round("ticket", self._text, self._base), ticket=self.id)]
        if not isinstance(report := self._run_plan(self.round), Report):
            return report
        blocks = blocking(report.findings)
        if why := failure(report) or (count(blocks) if blocks else ""):
            return self._status("needs_you", f"{why}; see `plait status {self.plan}`")
        if report.plan.branch is None:
            return self._status("closed", BRANCH_DELETED)
        if self.record.branch != report.plan.branch:
            return [e.TicketTaken(self._text, branch=report.plan.branch, ticket=self.id)]
        return self._status("merged" if report.plan.applied else "ready")

    def heard(self, effect: fx.Effect, result: fx.Result) -> list[e.Event]:
        return super().heard(effect, fx.Unavailable(result.why) if isinstance(result, fx.Refused) else result)


def is_running(report: Report) -> bool:
    return report.owner is not None and not (report.ended or report.paused)


def is_halted(report: Report) -> bool:
    """Whether the plan ended through no fault of its request, as when the provider refuses the key."""
    reason = report.plan.reason
    return bool(reason and (reason.stops_the_plan or reason in (Reason.CRASHED, Reason.NO_SANDBOX, Reason.NO_WORKTREE)))


def halts_the_run(report: Report) -> bool:
    """Whether any other plan that was started now would end or pause as this one did."""
    return (is_halted(report) and report.plan.reason != Reason.CRASHED) or "budget" in report.plan.waiting_for


def why_waiting(report: Report) -> str:
    if "budget" in report.plan.waiting_for:
        return "this run has reached max-cost"
    if report.limit_waits:
        return f"a limit of {report.limit_waits[0].provider}"
    return reasons.phrase(report.plan.reason) or states.waits(report.plan.waiting_for) or report.plan.status


def failure(report: Report, *, needs_change: bool = True) -> str:
    """Why a plan that is at rest has no result to deliver. Empty if it has one."""
    plan = report.plan
    if not report.ended:
        return "it has a question"
    if plan.status == "error":
        return states.cause(report)
    if states.is_answered(plan):
        return "it was answered, with no change"
    if report.shortfall:
        return f"the result lacks the work of subtask {', '.join(each.id for each in report.shortfall)}"
    return "nothing was changed" if needs_change and plan.commit == plan.base else ""
