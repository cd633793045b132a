"""Pushes a plan's branch, and opens its pull request with `gh`."""

import re
import shutil
import subprocess
from collections.abc import Sequence

from plait.adapters import credentials
from plait.adapters.git.branches import HEADS
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.program import Git, readable
from plait.adapters.git.repository import Repository
from plait.core.text import clip, one_line
from plait.system.delivery import deliverable, findings_to_deliver
from plait.system.record_store import RecordStore
from plait.system.withdrawn_work import refuse_withdrawn
from plait_protocol.commands import PullRequest
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report
from plait_protocol.values import Finding

_SECTION = 8_000  # characters; GitHub takes a body of 65,536
_HOSTED = re.compile(r"(?:\w+://[^/]+/|[^/:]+:)([\w.-]+)/[\w.-]+/?")


def pull_request(repository: Repository | None, store: RecordStore, report: Report, request: PullRequest) -> str:
    repository, commit = deliverable(repository, report, unchecked=False)
    refuse_withdrawn(repository, store, report.plan)
    plan, remote, checkout = report.plan, request.remote, Checkout(repository)
    if (gh := shutil.which("gh")) is None:
        raise PlaitError("`plait pr` needs GitHub's `gh` program. Install it, and run `gh auth login`.")
    if remote not in (remotes := checkout.git.line("remote").split()):
        raise PlaitError(f"This repository has no remote {remote!r}. Add one, or name another with --remote.")
    checkout.git.run("push", "--quiet", "--", remote, f"{commit}:{HEADS}{plan.branch}")
    target = _target_remote(checkout.git, remotes, remote)
    owner = _owner(checkout.git, remote, "pushurl") or _owner(checkout.git, remote, "url")
    head = f"{owner}:{plan.branch}" if owner and owner != _owner(checkout.git, target, "url") else plan.branch
    command = [gh, "pr", "create", "--head", head or "", "--title", one_line(plan.request, 72) or plan.id]
    onto = checkout.branch()
    if base := onto and onto != plan.branch and repository.resolve(f"refs/remotes/{target}/{onto}"):
        command += ["--base", onto or ""]
    command += ["--body-file", "-", *(["--draft"] if request.draft else [])]
    fork = (base and repository.merge_base(base, commit)) or plan.base or commit
    findings = findings_to_deliver(repository, report, commit, [fork])
    body, env = _body(report, commit, repository.changed_paths(fork, commit), findings), credentials.environment()
    done = subprocess.run(command, cwd=repository.root, env=env, input=body.encode(), capture_output=True)
    if done.returncode:
        cause = credentials.without_password(done.stderr.decode(errors="replace").strip())
        raise PlaitError(f"{plan.branch} is pushed, but gh failed: {cause}")
    return done.stdout.decode(errors="replace").strip()


def _target_remote(git: Git, remotes: Sequence[str], pushed_to: str) -> str:
    """The remote that gh opens pull requests on: the one set as default, or else the first name that gh prefers."""
    chosen = [name for name in remotes if git.maybe("config", f"remote.{name}.gh-resolved")]
    return next((name for name in (*chosen, "upstream", "github", "origin") if name in remotes), pushed_to)


def _owner(git: Git, remote: str, key: str) -> str | None:
    found = _HOSTED.fullmatch(git.maybe("config", f"remote.{remote}.{key}") or "")
    return found[1] if found else None


def _body(report: Report, commit: str, changed: Sequence[str], findings: Sequence[Finding]) -> str:
    plan = report.plan
    if plan.check == "passed":
        check = f"Passed on {plan.commit}:\n\n{_quoted(plan.check_command)}"
        check += "" if commit == plan.commit else "\n\nThe commits after that one are UNCHECKED."
    else:
        check = "UNCHECKED: the project has no check."
    sections = {
        "Findings": [f"{_named(f.kind, f.subtask_id, f.path)}: {f.detail}" for f in findings],
        "Changed files": [_named(readable(path)) for path in changed],
        "Conflicts": [
            f"{c.file_path} ({c.conflict_type}; {' and '.join(filter(None, (c.subtask_a, c.subtask_b)))}): "
            f"{c.resolution}, by the {c.resolved_by}"
            for c in report.conflicts
        ],
    }
    lists = "".join(f"\n## {title}\n\n{_quoted(*rows) or 'None.'}\n" for title, rows in sections.items())
    return f"{_quoted(plan.summary)}\n\n## Check\n\n{check}\n{lists}"


def _named(*names: str | None) -> str:
    """Keeps a row on one line, though a file's name may hold a line break."""
    return "\\n".join(" ".join(filter(None, names)).splitlines())


def _quoted(*rows: str) -> str:
    """Makes a code block, so that a model's words cannot mention people, close tickets or load images."""
    return "\n".join(f"    {line}" for line in clip("\n".join(rows), _SECTION).splitlines())
