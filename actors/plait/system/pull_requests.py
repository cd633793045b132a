"""Pushes a plan's branch, and opens its pull request with `gh`."""

import re
import shutil
import subprocess
from collections.abc import Sequence

from plait.adapters import credentials
from plait.adapters.git.branches import HEADS
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.program import Git, GitError, readable
from plait.adapters.git.rebasing import Onto
from plait.adapters.git.repository import Repository
from plait.core.text import clip, one_line
from plait.core.wording import conflicts
from plait.system.delivered_findings import findings_in, publishable, require_consent
from plait.system.delivery import Work, deliverable, other_commits, title
from plait.system.delivery_checks import DeliveryChecks
from plait.system.record_store import RecordStore
from plait.system.rewritten_history import has_lost_its_start, left_behind
from plait_protocol.commands import PullRequest
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report
from plait_protocol.values import Finding

_SECTION = 8_000  # characters; GitHub takes a body of 65,536
_HOSTED = re.compile(r"(?:\w+://[^/]+/|[^/:]+:)([\w.-]+)/[\w.-]+/?")


def pull_request(
    repository: Repository | None, store: RecordStore, report: Report, request: PullRequest, checks: DeliveryChecks
) -> str:
    """Nothing is pushed until nothing blocks."""
    work = deliverable(repository, store, report, unchecked=False)
    repository, plan, remote = work.history.repository, report.plan, request.remote
    checkout = Checkout(repository)
    if (gh := shutil.which("gh")) is None:
        raise PlaitError("`plait pr` needs GitHub's `gh` program. Install it, and run `gh auth login`.")
    if remote not in (remotes := checkout.git.line("remote").split()):
        raise PlaitError(f"This repository has no remote {remote!r}. Add one, or name another with --remote.")
    target, branch = _target_remote(checkout.git, remotes, remote), checkout.branch()
    base = repository.resolve(f"refs/remotes/{target}/{branch}") if branch and branch != plan.branch else None
    commit, left = _to_push(work, base)
    fork = (base and repository.merge_base(base, commit)) or _published_beneath(checkout, work, commit, remote, target)
    reported = [each for each in report.findings if not (request.squash and each.only_in_history)]
    if request.squash:
        at = int(plan.completed_at or 0)  # so that a second try makes the commit that the first one pushed
        commit = repository.commit(repository.tree(commit), [fork] if fork else [], work.squash_message(request), at)
    fork = fork or repository.commit(repository.git.line("mktree"), [], "Nothing\n", at=1)
    findings = findings_in(repository, reported, fork, commit) + other_commits(plan, Onto(repository, fork, left))
    findings = checks.with_hooks(repository, findings, fork, commit)
    require_consent(request, work.tip, findings, "pushed")
    if request.squash and checkout.signs_commits():
        commit = checkout.signed(commit)
    if (pushed := checkout.git.attempt("push", "--quiet", "--", remote, f"{commit}:{HEADS}{plan.branch}")).returncode:
        said = (pushed.stdout + pushed.stderr).decode(errors="replace").strip()  # a hook may write to either
        raise GitError(f"git push failed: {credentials.without_password(said[-2000:])}")
    owner = _owner(checkout.git, remote, "pushurl") or _owner(checkout.git, remote, "url")
    head = f"{owner}:{plan.branch}" if owner and owner != _owner(checkout.git, target, "url") else plan.branch
    command = [gh, "pr", "create", "--head", head or "", "--title", one_line(title(plan), 72)]
    command += ["--base", branch or ""] * bool(base) + ["--body-file", "-"] + ["--draft"] * request.draft
    is_checked = repository.tree(commit) == repository.tree(plan.commit or commit)
    body = _body(report, is_checked, repository.changed_paths(fork, commit), findings).encode()
    done = subprocess.run(command, cwd=repository.root, env=credentials.environment(), input=body, capture_output=True)
    if done.returncode:
        cause = credentials.without_password(done.stderr.decode(errors="replace").strip())
        raise PlaitError(f"{plan.branch} is pushed, but gh failed: {cause}")
    return done.stdout.decode(errors="replace").strip()


def _to_push(work: Work, base: str | None) -> tuple[str, list[str]]:
    """The plan branch, rebased if commits beneath it have left the user's history; and those commits.

    `base` is the commit of the branch that the pull request goes to. What that has is no reason to rebase.
    """
    history, store, plan, tip = work
    repository = history.repository
    if history.is_on_own_branch or history.head == tip:
        if has_lost_its_start(history, store, plan):
            raise PlaitError(
                f"Plan {plan.id} forked from commits that none of your branches has any longer. Switch to the branch "
                f"that it is meant for, then run `plait pr {plan.id}`."
            )
        return tip, []
    beneath = left_behind(history, store, plan, plan.base or tip) if history.head else []
    if not (left := [commit for commit in beneath if not (base and repository.is_ancestor(commit, base))]):
        return tip, []
    work.merged(onto := Onto(repository, history.head or "", beneath))
    return onto.rebased(tip), left


def _published_beneath(checkout: Checkout, work: Work, commit: str, remote: str, target: str) -> str | None:
    """The newest commit beneath `commit` that is on a branch of the remotes, other than a plan's."""
    git = work.history.repository.git
    rows = checkout.git.line("ls-remote", "--heads", "--", remote).splitlines()
    heads = "".join(f"^{id}\n" for id, ref in map(str.split, rows) if not ref.startswith(f"{HEADS}plan/"))
    walk = ("rev-list", "--ignore-missing", "--first-parent", "--parents", "--stdin", commit, "--not")
    new = git.line(*walk, f"--exclude={target}/plan/*", f"--remotes={target}", input=heads.encode()).splitlines()
    return next(iter(new[-1].split()[1:]), None) if new else commit


def _target_remote(git: Git, remotes: Sequence[str], pushed_to: str) -> str:
    """The remote that gh opens pull requests on: the one set as default, or else the first name that gh prefers."""
    chosen = [name for name in remotes if git.maybe("config", f"remote.{name}.gh-resolved")]
    return next((name for name in (*chosen, "upstream", "github", "origin") if name in remotes), pushed_to)


def _owner(git: Git, remote: str, key: str) -> str | None:
    found = _HOSTED.fullmatch(git.maybe("config", f"remote.{remote}.{key}") or "")
    return found[1] if found else None


def _body(report: Report, is_checked: bool, changed: Sequence[str], findings: Sequence[Finding]) -> str:
    plan = report.plan
    if plan.check == "passed":
        check = f"Passed on {plan.commit}:\n\n{_quoted(plan.check_command)}"
        check += "" if is_checked else "\n\nWhat the branch has gained since is UNCHECKED."
    else:
        check = "UNCHECKED: the project has no check."
    sections = {
        "Findings": [
            f"{_named(f.kind, f.subtask_id, f.path)}{' (overruled)' * f.blocks}: {f.detail}" for f in findings
        ],
        "Changed files": [_named(readable(path)) for path in changed],
        "Conflicts": [*report.settled_earlier, *conflicts.settled(report.conflicts)],
    }
    lists = "".join(f"\n## {title}\n\n{_quoted(*rows) or 'None.'}\n" for title, rows in sections.items())
    return f"{_quoted(plan.summary)}\n\n## Check\n\n{check}\n{lists}"


def _named(*names: str | None) -> str:
    """Keeps a row on one line, though a file's name may hold a line break."""
    return "\\n".join(" ".join(filter(None, names)).splitlines())


def _quoted(*rows: str) -> str:
    """Makes a code block, so that a model's words cannot mention people, close tickets or load images."""
    text = "\n".join(publishable(row) or "(Left out, since it holds a likely secret.)" for row in rows if row)
    return "\n".join(f"    {line}" for line in clip(text, _SECTION).splitlines())
