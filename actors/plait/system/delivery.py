"""What a plan's work would bring to the checkout, and the commit that brings it. Nothing here changes the checkout."""

from typing import NamedTuple

from plait.adapters.git import uncommitted
from plait.adapters.git.applied import History
from plait.adapters.git.branches import HEADS
from plait.adapters.git.merge_tree import TreeMerge
from plait.adapters.git.program import readable
from plait.adapters.git.rebasing import Onto
from plait.adapters.git.repository import Repository
from plait.adapters.git.reverts import Undoing
from plait.core.findings.contents import publishable
from plait.core.plan.commit_messages import commit_message
from plait.core.text import one_line
from plait.core.wording import reasons, states
from plait.system.record_store import RecordStore
from plait.system.rewritten_history import left_behind
from plait.system.withdrawn_work import withdrawn_beneath
from plait_protocol.codes import FindingKind
from plait_protocol.commands import Apply, Diff, PullRequest, Text
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import PlanRecord, Report
from plait_protocol.values import Finding

_COMMITS_NAMED = 10


class PlanWork(NamedTuple):
    """A plan's work. `tip` is the plan branch, with whatever the user has added to it."""

    history: History
    store: RecordStore
    plan: PlanRecord
    tip: str

    def onto_checkout(self) -> Onto:
        history = self.history
        return Onto(history.repository, history.head or "", left_behind(history, self.store, self.plan, self.tip))

    @property
    def on_uncommitted(self) -> str | None:
        """The commit of the user's uncommitted edits, if the work rests on one."""
        return uncommitted.beneath(self.history.repository, self.plan.base or self.tip)

    def refuse_if_reverted(self) -> None:
        if undoing := self.history.undoing(self.plan):
            raise PlaitError(_undone(self.plan, self.tip, undoing))

    def describe_conflict(self, merged: TreeMerge) -> str:
        """Why the work does not merge into the checkout, as the predicate of a sentence."""
        why = "rests on your uncommitted edits" if self.on_uncommitted else "conflicts with your branch"
        return f"{why} in {conflicted_files(merged)}"

    def squash_message(self, command: Apply | PullRequest) -> str:
        plan = self.plan
        if command.message:
            return f"{command.message.strip()}\n\nPlait-Plan: {plan.id}\nPlait-Squashed: {self.tip}\n"
        return commit_message(title(plan), publishable(plan.summary), plan=plan.id, squashed=self.tip)


def title(plan: PlanRecord) -> str:
    return publishable(plan.request) or f"Plan {plan.id}"


def deliverable(repository: Repository | None, store: RecordStore, report: Report, unchecked: bool) -> PlanWork:
    """Raises unless the plan is done. `report.plan.applied` must have been read from git."""
    plan = report.plan
    if repository is None or plan.branch is None or plan.commit is None:
        raise PlaitError(_no_branch(plan))
    history = History(repository)
    # Withdrawn work is named before a failed check, whose advice of `--unchecked` would bring that work too.
    if not unchecked and (refusal := withdrawn_beneath(history, store, report)):
        raise refusal
    require_done(plan, unchecked)
    return PlanWork(history, store, plan, _tip(repository, plan))


def require_done(plan: PlanRecord, unchecked: bool) -> None:
    """With `unchecked`, a plan whose only fault is a failed check counts as done."""
    if plan.proposed:
        raise PlaitError(f"Plan {plan.id} has not been accepted, so nothing has run; see `plait status {plan.id}`.")
    only_the_check = plan.status == "error" and plan.check == "failed"
    if plan.status != "done" and not (only_the_check and unchecked):
        advice = "`plait apply --unchecked` takes it anyway" if only_the_check else "see `plait status`"
        why = reasons.phrase(plan.reason) or states.plan_state(plan)
        raise PlaitError(f"Plan {plan.id} is not done ({why}); {advice}.")


class Comparison(NamedTuple):
    """`new` is the commit `tip`, or the tree that merging `tip` into `old` gives. `note` is for the reader."""

    repository: Repository
    old: str
    new: str
    tip: str
    note: str


def diff(repository: Repository | None, store: RecordStore, report: Report, query: Diff) -> Text:
    repository, old, new, _, note = comparison(repository, store, report, query)
    return Text(repository.diff(old, new, query.paths, stat=query.stat), note)


def comparison(repository: Repository | None, store: RecordStore, report: Report, query: Diff) -> Comparison:
    """`report.plan.applied` must have been read from git."""
    plan = report.plan
    if repository is None or plan.base is None or plan.branch is None:
        raise PlaitError(_no_branch(plan))
    if outside := [path for path in query.paths if path.startswith("/") or ".." in path.split("/")]:
        raise UsageError(f"{outside[0]} is not inside the repository. Give a path from its root.")
    if query.attempt and query.subtask_id is None:
        raise UsageError("An attempt belongs to a subtask. Give --subtask too.")
    if query.subtask_id is not None:
        fork, commit = _work_of_subtask(report, query)
        return Comparison(repository, fork or repository.merge_base(plan.base, commit) or plan.base, commit, commit, "")
    history, tip = History(repository), _tip(repository, plan)
    old, new, note = _to_be_applied(PlanWork(history, store, plan, tip), plan.base)
    if withdrawn := withdrawn_beneath(history, store, report):
        note = f"{withdrawn.cause} {note}".strip()
    return Comparison(repository, old, new, tip, note)


def _work_of_subtask(report: Report, query: Diff) -> tuple[str | None, str]:
    """The fork and the commit of the subtask, or of the attempt at it, that `query` names."""
    subtask = next((each for each in report.subtasks if each.id == query.subtask_id), None)
    attempts = {each.number: each for each in subtask.attempts} if subtask else {}
    work = attempts.get(query.attempt) if query.attempt else subtask
    if work is None or work.commit is None:
        what = f"attempt {query.attempt} at a subtask" if query.attempt else "subtask"
        raise PlaitError(
            f"Plan {report.plan.id} has no {what} {query.subtask_id!r} that has ended with work on a branch."
        )
    return work.fork, work.commit


def _to_be_applied(work: PlanWork, base: str) -> tuple[str, str, str]:
    """The two trees to compare, and a note for the reader."""
    history, _, plan, tip = work
    if plan.applied and (start := plan.earlier_base):
        return start, tip, f"Plan {plan.id} is applied already. This is its work, with the plans beneath it."
    if plan.applied:
        return base, tip, f"Plan {plan.id} is applied already. This is what it changed."
    if undoing := history.undoing(plan):
        return base, tip, f"{_undone(plan, tip, undoing)} This is what it changed."
    if tip == base and plan.status != "done":
        return base, tip, f"Plan {plan.id} is not done, and has merged nothing yet."
    onto = work.onto_checkout() if history.head else None
    fork = history.repository.git.maybe("merge-base", tip, *onto.have) if onto else None
    if onto is None or fork is None or fork == tip:
        return base, tip, "Your checkout is not on a branch that this can be applied to. This is what the plan changed."
    if (merged := onto.merge(tip)).conflicts:
        return fork or base, tip, f"This is the plan's side alone, which {work.describe_conflict(merged)}."
    notes = [finding.detail for finding in other_commits(plan, onto)] + [rebasing_note(onto)]
    if plan.status != "done":
        notes.append(f"Plan {plan.id} is not done. This is what it has merged so far.")
    return onto.head, merged.tree, " ".join(filter(None, notes))


def other_commits(plan: PlanRecord, onto: Onto) -> list[Finding]:
    """A finding that names the user's own commits beneath the plan, if delivering the plan would bring any."""
    if not (commits := _users_commits(onto.repository, plan.base or "", "--not", *onto.have)):
        return []
    holders = onto.repository.git.line("branch", "--format=%(refname:short)", "--contains", commits[0].split()[0])
    branches = [name for name in readable(holders).split("\n") if not name.startswith(("plan/", "subtask/", "("))]
    source = f" from {', '.join(branches[:3])}" if any(branches) else ""
    detail = (
        f"The plan forked from commits{source} that the branch it goes to lacks, and brings them: {_named(commits)}."
    )
    return [Finding(FindingKind.OTHER_COMMITS, None, None, detail)]


def rebasing_note(onto: Onto) -> str:
    """A sentence that names the user's own commits beneath the plan that delivery leaves out, or "" if none."""
    commits = _users_commits(onto.repository, *onto.left_behind, f"^{onto.head}") if onto.left_behind else []
    return f"These commits beneath the plan have left your history, and stay out: {_named(commits)}." if commits else ""


def _users_commits(repository: Repository, *revisions: str) -> list[str]:
    not_by_plait = "--invert-grep", "--extended-regexp", "--grep=^Plait-(Plan|Base|Uncommitted): "
    found = repository.git.maybe("log", "--no-show-signature", *not_by_plait, "--format=%h %s", *revisions, "--")
    return readable(found).split("\n") if found else []


def _named(commits: list[str]) -> str:
    more = f"; and {len(commits) - _COMMITS_NAMED} more" if len(commits) > _COMMITS_NAMED else ""
    return "; ".join(one_line(commit, 80) for commit in commits[:_COMMITS_NAMED]) + more


def _no_branch(plan: PlanRecord) -> str:
    if plan.answer and not plan.subtask_count:
        return f"Plan {plan.id} only answered a question, so it has no branch. Name another: `plait list` shows them."
    return f"Plan {plan.id} worked in the project folder itself, so it has no branch."


def _undone(plan: PlanRecord, tip: str, undoing: Undoing) -> str:
    by_hand = f"git diff --binary {(plan.work_base or '')[:10]} {tip[:10]} | git apply --3way"
    way = f"git revert {' '.join(commit[:10] for commit in undoing.reverts)}" if undoing.reverts else by_hand
    return f"Plan {plan.id} was applied and then reverted, so a merge would not bring it back. This does: `{way}`."


def conflicted_files(merged: TreeMerge) -> str:
    return ", ".join(readable(conflict.path) for conflict in merged.conflicts)


def _tip(repository: Repository, plan: PlanRecord) -> str:
    if (commit := repository.resolve(f"{HEADS}{plan.branch}") or repository.resolve(plan.commit or "")) is None:
        raise PlaitError(f"The branch {plan.branch} and its commit are gone from this repository.")
    return commit
