"""The findings in just the commits that `apply` or a pull request delivers, and the refusal if one of them blocks."""

from collections.abc import Sequence

from msgspec.structs import replace

from plait.adapters.checks.inspection import inspect
from plait.adapters.git.repository import Repository
from plait.core.effects import Inspect
from plait.core.findings.contents import publishable
from plait.core.wording import blocking
from plait_protocol.codes import FindingKind
from plait_protocol.commands import Apply, PullRequest
from plait_protocol.errors import Blocked
from plait_protocol.records import Report
from plait_protocol.values import Finding


def reported_findings(report: Report, *, squash: bool) -> list[Finding]:
    """The plan's findings that still apply. A squash leaves out the commits between, and so what only they hold."""
    return [each for each in report.findings if not (squash and each.only_in_history)]


def findings_in(repository: Repository, reported: Sequence[Finding], parent: str, result: str) -> list[Finding]:
    """The plan's `reported` findings, with secrets and large files looked for anew in `parent..result`.

    That is not just the plan's own commits: some of the user's may come along, and a squash leaves others out.
    """
    inspected = inspect(repository, Inspect(parent, result, "")).findings
    found = {_place(each): each for each in inspected if each.kind.is_kept_by_history}
    kept = []
    for each in reported:
        if not each.kind.is_kept_by_history:
            kept.append(each)
        elif _place(each) in found:
            kept.append(replace(each, blocks=found[_place(each)].blocks))
    return kept + new_to(kept, list(found.values())) + _in_messages(repository, parent, result)


def new_to(known: Sequence[Finding], more: Sequence[Finding]) -> list[Finding]:
    """The findings of `more` whose kind and file none of `known` has."""
    places = set(map(_place, known))
    return [each for each in more if _place(each) not in places]


def _place(found: Finding) -> tuple[str, str | None, bool]:
    return found.kind, found.path, found.only_in_history


def require_consent(command: Apply | PullRequest, tip: str, findings: Sequence[Finding], nothing_was: str) -> None:
    """Raises `Blocked` if any finding blocks, unless `command.despite` is the code for exactly those findings."""
    blocks = blocking.blocking(findings)
    if not blocks or command.despite == (code := blocking.consent_code(tip, blocks)):
        return
    lines = [f"Plan {command.plan_id} has {blocking.count(blocks)}, so nothing was {nothing_was}:"]
    lines += [f"  {line}" for line in blocking.listed(blocks)]
    if not blocking.blocking(blocks, squash=True) and not command.squash:
        lines.append(f"`{blocking.typed(replace(command, squash=True, despite=''))}` leaves those commits out.")
    lines.append(f"To take it all the same: `{blocking.typed(replace(command, despite=code))}`.")
    raise Blocked("\n".join(lines), tuple(blocks), code)


def _in_messages(repository: Repository, parent: str, result: str) -> list[Finding]:
    rows = repository.git.fields("log", "-z", "--no-show-signature", "--format=%h %B", f"{parent}..{result}", "--")
    if not (commits := [row.partition(" ")[0] for row in rows if not publishable(row)]):
        return []
    detail = f"The message of {', '.join(commits[:10])} holds a likely secret, which you should revoke if it is real."
    return [Finding(FindingKind.LIKELY_SECRET, None, None, detail, only_in_history=True, blocks=True)]
