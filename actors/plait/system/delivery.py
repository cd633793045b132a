"""Getting a plan's work out: into the checkout, or into a pull request."""

import shutil
import subprocess
from collections.abc import Callable

from plait.adapters import credentials
from plait.adapters.git.branches import HEADS
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.merge_tree import merge_trees
from plait.adapters.git.program import readable
from plait.adapters.git.repository import Repository
from plait.core.effects import Checked
from plait.core.plan.commit_messages import commit_message
from plait.core.text import clip, one_line
from plait_protocol.commands import PullRequest
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report
from plait_protocol.values import Delta


def diff(repository: Repository | None, report: Report, subtask_id: str | None) -> str:
    plan = report.plan
    if repository is None or plan.base is None or plan.commit is None:
        raise PlaitError(f"Plan {plan.id} worked in the project folder itself, so it has no branch to compare.")
    if subtask_id is None:
        return repository.diff(plan.base, plan.commit)
    subtask = next((subtask for subtask in report.subtasks if subtask.id == subtask_id), None)
    if subtask is None or subtask.commit is None:
        raise PlaitError(f"Plan {plan.id} has no subtask {subtask_id!r} that has ended with work on a branch.")
    return repository.diff(
        subtask.fork or repository.merge_base(plan.base, subtask.commit) or plan.base, subtask.commit
    )


def deliverable(repository: Repository | None, report: Report, unchecked: bool) -> tuple[Repository, str]:
    """The commit to deliver: the plan branch, with whatever the user has added to it."""
    plan = report.plan
    if repository is None or plan.branch is None or plan.commit is None:
        raise PlaitError(f"Plan {plan.id} worked in the project folder itself, so it has no branch.")
    only_the_check = plan.status == "error" and plan.check == "failed"
    if plan.status != "done" and not (only_the_check and unchecked):
        advice = "`plait apply --unchecked` takes it anyway" if only_the_check else "see `plait status`"
        raise PlaitError(
            f"Plan {plan.id} is not done ({plan.reason or ', '.join(plan.waiting_for) or plan.status}); {advice}."
        )
    if (commit := repository.resolve(HEADS + plan.branch) or repository.resolve(plan.commit)) is None:
        raise PlaitError(f"The branch {plan.branch} and its commit are gone from this repository.")
    return repository, commit


def apply(
    repository: Repository, report: Report, commit: str, squash: bool, check: Callable[[str], Checked] | None
) -> str:
    """Builds and checks the result aside, so that the checkout only ever fast-forwards. Returns its new commit."""
    plan, checkout = report.plan, Checkout(repository)
    head = checkout.settled_head()
    squashed_already = plan.applied and repository.is_ancestor(plan.applied, head) and commit == plan.commit
    if squashed_already or repository.is_ancestor(commit, head):
        return head
    merged = merge_trees(repository, head, Delta(commit))
    if merged.conflicts:
        files = ", ".join(readable(conflict.path) for conflict in merged.conflicts)
        raise PlaitError(
            f"Your branch has moved on, and conflicts in {files}. Settle that with `plait merge {plan.branch}`."
        )
    if merged.tree == repository.tree(head) and squash:
        return head
    if squash:
        result = checkout.commit(merged.tree, [head], commit_message(plan.request, plan.summary, plan=plan.id))
    elif repository.is_ancestor(head, commit):
        result = commit
    else:
        message = commit_message(f"Merge {plan.branch}", plan.request, plan=plan.id)
        result = checkout.commit(merged.tree, [head, commit], message)
    if check and merged.tree != repository.tree(plan.commit or commit) and not (checked := check(result)).passed:
        raise PlaitError(
            f"Merged with your newer commits, the check fails, so nothing was applied:\n{clip(checked.output, 3000)}\n"
            f"Mend it with `plait merge {plan.branch}`, or take it anyway with `plait apply --unchecked`."
        )
    try:
        checkout.fast_forward(head, result)
    except PlaitError as error:
        raise PlaitError(f"Nothing was applied, and {plan.branch} is kept. {error}") from error
    return result


def pull_request(repository: Repository | None, report: Report, request: PullRequest) -> str:
    repository, commit = deliverable(repository, report, unchecked=False)
    plan, remote, users_git = report.plan, request.remote, Checkout(repository).git
    if (gh := shutil.which("gh")) is None:
        raise PlaitError("`plait pr` needs GitHub's `gh` program. Install it, and run `gh auth login`.")
    if remote not in users_git.line("remote").split():
        raise PlaitError(f"This repository has no remote {remote!r}. Add one, or name another with --remote.")
    users_git.run("push", "--quiet", "--", remote, f"{commit}:{HEADS}{plan.branch}")
    command = [gh, "pr", "create", "--head", plan.branch or "", "--title", one_line(plan.request, 72) or plan.id]
    onto = users_git.maybe("symbolic-ref", "--short", "HEAD")
    if onto and onto != plan.branch and repository.resolve(f"refs/remotes/{remote}/{onto}"):
        command += ["--base", onto]
    command += ["--body-file", "-", *(["--draft"] if request.draft else [])]
    body, env = _body(report, commit), credentials.environment()
    done = subprocess.run(command, cwd=repository.root, env=env, input=body.encode(), capture_output=True)
    if done.returncode:
        raise PlaitError(f"{plan.branch} is pushed, but gh failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").strip()


def _body(report: Report, commit: str) -> str:
    plan = report.plan
    if plan.check == "passed":
        check = f"Passed on {plan.commit}:\n\n{_quoted(plan.check_command)}"
        check += "" if commit == plan.commit else "\n\nThe commits after that one are UNCHECKED."
    else:
        check = "UNCHECKED: the project has no check."
    conflicts = "\n".join(
        f"{c.file_path} ({c.conflict_type}; {' and '.join(filter(None, (c.subtask_a, c.subtask_b)))}): "
        f"{c.resolution}, by the {c.resolved_by}"
        for c in report.conflicts
    )
    return f"{_quoted(plan.summary)}\n\n## Check\n\n{check}\n\n## Conflicts\n\n{_quoted(conflicts) or 'None.'}\n"


def _quoted(text: str) -> str:
    """As a code block, so that a model's words cannot mention people, close tickets or load images."""
    return "\n".join(f"    {line}" for line in text.splitlines())
