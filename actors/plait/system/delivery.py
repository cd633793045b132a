"""Applies a plan's work to the checkout, and shows beforehand what that would bring."""

from collections.abc import Callable, Sequence

from plait.adapters.checks.inspection import inspect
from plait.adapters.git.applied import History
from plait.adapters.git.branches import HEADS
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.fast_forward import FastForward
from plait.adapters.git.merge_tree import TreeMerge, merge_trees
from plait.adapters.git.program import readable
from plait.adapters.git.repository import Repository
from plait.adapters.git.reverts import Undoing
from plait.core.effects import Checked, Inspect
from plait.core.findings.runs import check_changed_files
from plait.core.plan.commit_messages import commit_message
from plait.core.text import clip, one_line
from plait.core.wording import reasons, states
from plait.system.record_store import RecordStore
from plait.system.withdrawn_work import withdrawn_beneath
from plait_protocol.codes import FindingKind
from plait_protocol.commands import Applied, Diff, Text
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import PlanRecord, Report
from plait_protocol.values import Delta, Finding

_COMMITS_NAMED = 10


class CheckFailedOnApply(PlaitError):
    """The one refusal of `apply` that a person may want to overrule."""


def diff(repository: Repository | None, store: RecordStore, report: Report, query: Diff) -> Text:
    """`report.plan.applied` must have been read from git."""
    plan, note = report.plan, ""
    if repository is None or plan.base is None or plan.branch is None:
        raise PlaitError(_no_branch(plan))
    if outside := [path for path in query.paths if path.startswith("/") or ".." in path.split("/")]:
        raise UsageError(f"{outside[0]} is not inside the repository. Give a path from its root.")
    if query.subtask_id is None:
        old, new, note = _to_be_applied(repository, plan, plan.base)
        note = f"{withdrawn_beneath(repository, store, plan)} {note}".strip()
    else:
        subtask = next((subtask for subtask in report.subtasks if subtask.id == query.subtask_id), None)
        if subtask is None or subtask.commit is None:
            raise PlaitError(
                f"Plan {plan.id} has no subtask {query.subtask_id!r} that has ended with work on a branch."
            )
        old, new = subtask.fork or repository.merge_base(plan.base, subtask.commit) or plan.base, subtask.commit
    return Text(repository.diff(old, new, query.paths, stat=query.stat), note)


def _to_be_applied(repository: Repository, plan: PlanRecord, base: str) -> tuple[str, str, str]:
    """The two trees to compare, and a note for the reader."""
    history = History(repository)
    head, tip = history.head, _tip(repository, plan)
    if plan.applied:
        return base, tip, f"Plan {plan.id} is applied already. This is what it changed."
    if undoing := history.undoing(plan):
        return base, tip, f"{_undone(plan, tip, undoing)} This is what it changed."
    if tip == base and plan.status != "done":
        return base, tip, f"Plan {plan.id} is not done, and has merged nothing yet."
    if head is None or (fork := repository.merge_base(head, tip)) in (None, tip):
        return base, tip, "Your checkout is not on a branch that this can be applied to. This is what the plan changed."
    merged, have = _merge(repository, history, plan, head, tip)
    if merged.conflicts:
        return fork or base, tip, f"{_conflict(plan, merged)} This is the plan's side alone."
    notes = [finding.detail for finding in _other_commits(repository, plan, have)]
    if plan.status != "done":
        notes.append(f"Plan {plan.id} is not done. This is what it has merged so far.")
    return head, merged.tree, " ".join(notes)


def deliverable(repository: Repository | None, report: Report, unchecked: bool) -> tuple[Repository, str]:
    """The commit to deliver: the plan branch, with whatever the user has added to it."""
    plan = report.plan
    if repository is None or plan.branch is None or plan.commit is None:
        raise PlaitError(_no_branch(plan))
    if plan.proposed:
        raise PlaitError(f"Plan {plan.id} has not been accepted, so nothing has run; see `plait status {plan.id}`.")
    only_the_check = plan.status == "error" and plan.check == "failed"
    if plan.status != "done" and not (only_the_check and unchecked):
        advice = "`plait apply --unchecked` takes it anyway" if only_the_check else "see `plait status`"
        why = reasons.phrase(plan.reason) or states.plan_state(plan)
        raise PlaitError(f"Plan {plan.id} is not done ({why}); {advice}.")
    return repository, _tip(repository, plan)


def apply(
    repository: Repository, report: Report, commit: str, squash: bool, check: Callable[[str, str], Checked] | None
) -> Applied:
    """Builds and checks the result aside, so that the checkout only ever fast-forwards.

    `check` is given the result, and the checkout's own commit.
    `report.plan.applied` must have been read from git.
    """
    plan, checkout = report.plan, Checkout(repository)
    head, branch = checkout.settled_head(), checkout.branch()
    name = branch and readable(branch)
    history = History(repository)
    if not plan.applied and (undoing := history.undoing(plan)):
        raise PlaitError(_undone(plan, commit, undoing))
    only_viewing = not plan.applied and commit != plan.base and repository.is_ancestor(commit, head)
    if only_viewing or branch == plan.branch:
        raise PlaitError(
            f"You are on {name}, which is Plait's own branch. Switch to the one that should get the work "
            f"(`git switch -`), then run `plait apply {plan.id}`."
        )
    unchanged = Applied(head, f"{name or 'Your checkout'} has all of plan {plan.id} already, so nothing changed.", name)
    if plan.applied or repository.is_ancestor(commit, head):
        return unchanged
    merged, have = _merge(repository, history, plan, head, commit)
    if merged.conflicts:
        raise PlaitError(_conflict(plan, merged))
    if merged.tree == repository.tree(head) and squash:
        return unchanged
    if squash:
        message = commit_message(plan.request, plan.summary, plan=plan.id, squashed=commit)
        result = checkout.commit(merged.tree, [head], message)
    elif repository.is_ancestor(head, commit):
        result = commit
    else:
        message = commit_message(f"Merge {plan.branch}", plan.request, plan=plan.id)
        result = checkout.commit(merged.tree, [head, commit], message)
    checked = check(result, head) if check and merged.tree != repository.tree(plan.commit or commit) else None
    if checked and not checked.passed:
        raise CheckFailedOnApply(
            f"Merged with your newer commits, the check fails, so nothing was applied:\n{clip(checked.output, 3000)}\n"
            f"Fix it with `plait merge {plan.branch}`, or take it anyway with `plait apply --unchecked {plan.id}`."
        )
    findings = findings_to_deliver(repository, report, commit, have)
    findings += _new_to(findings, check_changed_files(checked.changed if checked else ()))
    findings = [each for each in findings if not (squash and each.only_in_history)] + _skipped(checkout, squash)
    FastForward(repository).run(plan.id, head, result)
    note = f"Applied plan {plan.id} to {name or 'your detached HEAD'}, which is now at {result[:10]}."
    return Applied(result, note, name, tuple(map(readable, repository.changed_paths(head, result))), tuple(findings))


def findings_to_deliver(repository: Repository, report: Report, commit: str, have: Sequence[str]) -> list[Finding]:
    """The plan's findings, and the findings in the user's own commits that come along, beneath the plan or on top."""
    findings, others = list(report.findings), _other_commits(repository, report.plan, have)
    if (others or commit != report.plan.commit) and (fork := repository.git.maybe("merge-base", commit, *have)):
        inspected = inspect(repository, Inspect(fork, commit, ""))
        findings += _new_to(findings, [each for each in inspected.findings if each.kind.is_kept_by_history])
    return findings + others


def _new_to(known: Sequence[Finding], more: Sequence[Finding]) -> list[Finding]:
    places = {(each.kind, each.path, each.only_in_history) for each in known}
    return [each for each in more if (each.kind, each.path, each.only_in_history) not in places]


def _other_commits(repository: Repository, plan: PlanRecord, have: Sequence[str]) -> list[Finding]:
    """Names the commits beneath the plan that no plan made, and that the commits in `have` lack."""
    log = ("log", "--no-show-signature", "--invert-grep", "--grep=^Plait-Plan: ", "--format=%h %s")
    found = repository.git.maybe(*log, plan.base or "", "--not", *have, "--")
    if not (commits := readable(found).split("\n") if found else []):
        return []
    holders = repository.git.line("branch", "--format=%(refname:short)", "--contains", commits[0].split()[0])
    branches = [name for name in readable(holders).split("\n") if not name.startswith(("plan/", "subtask/", "("))]
    source = f" from {', '.join(branches[:3])}" if any(branches) else ""
    named = "; ".join(one_line(commit, 80) for commit in commits[:_COMMITS_NAMED])
    more = f"; and {len(commits) - _COMMITS_NAMED} more" if len(commits) > _COMMITS_NAMED else ""
    detail = f"The plan forked from commits{source} that the branch it goes to lacks, and brings them: {named}{more}."
    return [Finding(FindingKind.OTHER_COMMITS, None, None, detail)]


def _skipped(checkout: Checkout, squash: bool) -> list[Finding]:
    """The hooks and the signing that the user's own commits go through, and Plait's commits did not."""
    found = [
        Finding(FindingKind.HOOKS_SKIPPED, None, None, f"Your {hook} hook did not run on these commits.")
        for hook in checkout.hooks()
    ]
    if checkout.signs_commits() and not squash:
        detail = "You sign your commits, and the plan's are unsigned. `plait apply --squash` makes one signed commit."
        found.append(Finding(FindingKind.UNSIGNED_COMMITS, None, None, detail))
    return found


def _merge(
    repository: Repository, history: History, plan: PlanRecord, head: str, tip: str
) -> tuple[TreeMerge, list[str]]:
    """Merges `tip` into `head`, and lists the commits whose work `head` has. Squashed work would otherwise conflict."""
    have = [head, *history.squashed(plan)]
    ours = repository.commit(repository.tree(head), have, "The checkout\n", at=1) if have[1:] else head
    return merge_trees(repository, ours, Delta(tip)), have


def _no_branch(plan: PlanRecord) -> str:
    if plan.answer and not plan.subtask_count:
        return f"Plan {plan.id} only answered a question, so it has no branch. Name another: `plait list` shows them."
    return f"Plan {plan.id} worked in the project folder itself, so it has no branch."


def _undone(plan: PlanRecord, tip: str, undoing: Undoing) -> str:
    by_hand = f"git diff --binary {(plan.base or '')[:10]} {tip[:10]} | git apply --3way"
    way = f"git revert {' '.join(commit[:10] for commit in undoing.reverts)}" if undoing.reverts else by_hand
    return f"Plan {plan.id} was applied and then reverted, so a merge would not bring it back. This does: `{way}`."


def _conflict(plan: PlanRecord, merged: TreeMerge) -> str:
    files = ", ".join(readable(conflict.path) for conflict in merged.conflicts)
    return f"Your branch has moved on, and conflicts in {files}. Settle that with `plait merge {plan.branch}`."


def _tip(repository: Repository, plan: PlanRecord) -> str:
    if (commit := repository.resolve(f"{HEADS}{plan.branch}") or repository.resolve(plan.commit or "")) is None:
        raise PlaitError(f"The branch {plan.branch} and its commit are gone from this repository.")
    return commit
