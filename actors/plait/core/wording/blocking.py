"""What a person is told of the findings that block delivery, and the code by which they overrule just those."""

import hashlib
import shlex
from collections.abc import Iterable, Sequence

from plait.core.text import one_line
from plait.core.wording.reasons import counted, finding_heading
from plait_protocol.commands import Apply, PullRequest
from plait_protocol.values import Finding


def blocking(findings: Iterable[Finding], *, squash: bool = False) -> list[Finding]:
    return [found for found in findings if found.blocks and not (squash and found.only_in_history)]


def consent_code(commit: str, findings: Iterable[Finding]) -> str:
    """A hash of these findings and this commit, so that it allows no finding or work that the user was not shown.

    Details are left out, since a hook's output can differ between two runs.
    """
    places = sorted({repr((found.kind, found.subtask_id, found.path, found.only_in_history)) for found in findings})
    return hashlib.sha256(f"{commit} {places}".encode()).hexdigest()[:8]


def count(findings: Sequence[Finding]) -> str:
    return f"{counted(len(findings), 'finding')} that {'blocks' if len(findings) == 1 else 'block'} it"


def listed(findings: Iterable[Finding]) -> list[str]:
    return [f"{one_line(finding_heading(found), 600)}: {one_line(found.detail, 2000)}" for found in findings]


def typed(command: Apply | PullRequest) -> str:
    """The shell command that does the same."""
    words = ["plait", "apply" if isinstance(command, Apply) else "pr", command.plan_id or ""]
    if command.squash:
        words.append("--squash")
    if command.message:
        words += ["--message", command.message]
    if isinstance(command, Apply):
        switches = {"--unchecked": command.unchecked}
    else:
        switches = {"--draft": command.draft, "--each": command.each}
        if command.remote != "origin":
            words += ["--remote", command.remote]
    words += [name for name, is_on in switches.items() if is_on]
    if command.despite:
        words += ["--despite", command.despite]
    return shlex.join(words)
