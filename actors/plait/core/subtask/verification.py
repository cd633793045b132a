"""What happens between a worker's answer and the merge: its commit is inspected, verified, and maybe sent back.

The agent that made a mistake can fix it most cheaply, while it still has its context. So findings and a failed verify
go back to the agent, unless the verify fails at the fork too and is not the subtask's own. Only conflict markers
fail the subtask. All other work goes on to the Merger, whose check has the last word.

The exchange must end. Each finding is told once, and a failed verify is sent back once for each tree, at most
`MAX_VERIFY_ROUNDS` times. Results are kept by tree, so an agent that changes nothing causes no further run.
"""

from typing import NamedTuple

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.findings.runs import verify_failed
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.settings import Settings
from plait_protocol.values import Finding

MAX_VERIFY_ROUNDS = 3
MAX_TOLD = 20  # findings in one message
_MAX_OUTPUT = 8000

_NO_CHANGE = "The subtask was expected to change files, and changed none."


class Feedback(NamedTuple):
    returned: e.WorkReturned
    text: str


class VerificationResult(NamedTuple):
    findings: tuple[Finding, ...] = ()
    fatal: Finding | None = None


class Verification:
    def __init__(self, assigned: e.SubtaskAssigned, holder: Address, settings: Settings) -> None:
        self._assigned, self._holder, self._check = assigned, holder, settings.check or ""
        chosen = (command for command in (assigned.spec.verify, settings.verify, self._check) if command is not None)
        self._command = next(chosen).strip() if assigned.spec.needs_model else ""
        self._committed: e.WorkSealed | None = None
        self._inspected: e.WorkInspected | None = None
        self._results: dict[str | None, e.VerifyFinished] = {}  # by tree; the fork's result is under None
        self._returned_trees: list[str] = []
        self._told: set[tuple[str, str | None]] = set()

    def apply(self, event: e.Event) -> None:
        match event:
            case e.WorkSealed():
                self._committed, self._inspected = event, None
            case e.WorkInspected():
                self._inspected = event
            case e.VerifyFinished(commit, self._command) if self._committed:
                self._results[None if commit == self._assigned.fork else self._committed.tree] = event
            case e.WorkReturned():
                self._told.update((finding.kind, finding.path) for finding in event.findings)
                if event.verify_failed and self._committed:
                    self._returned_trees.append(self._committed.tree)

    def next_step(
        self, commit: str | None, written: tuple[str, ...], *, can_tell: bool
    ) -> fx.Inspect | fx.Check | Feedback | VerificationResult:
        """The effect to run next, the feedback for the agent, or the final result.

        `commit` holds the work, `written` are the paths that the agent wrote, and `can_tell` says whether the agent
        could still act on feedback.
        """
        committed, fork = self._committed, self._assigned.fork
        if not (fork and commit) or (committed and not committed.tree):  # no git, or an earlier release's commit
            return VerificationResult()
        changed = commit != fork
        if committed and self._inspected is None and (changed or written):
            return fx.Inspect(fork, commit, self._check, holder=self._holder, written=written)
        findings = self._inspected.findings if self._inspected else ()
        if self._assigned.expects_change and not changed:
            findings += (Finding(FindingKind.NOTHING_CHANGED, None, None, _NO_CHANGE),)
        fatal = next((finding for finding in findings if finding.kind.fails_the_subtask), None)
        failure = self._verify(committed, can_tell) if committed and self._command and changed and not fatal else None
        if isinstance(failure, fx.Check):
            return failure
        if not failure:
            findings += self._own_verify_failure()
        untold = tuple(finding for finding in findings if (finding.kind, finding.path) not in self._told)[:MAX_TOLD]
        if can_tell and (failure or untold):
            returned = e.WorkReturned(bool(failure), untold, subtask_id=self._holder.id)
            return Feedback(returned, _feedback(failure, untold))
        # The Merger finds whatever is in the commit again in the plan's result, and reports it there.
        return VerificationResult(tuple(finding for finding in findings if not finding.kind.is_in_a_commit), fatal)

    def _verify(self, committed: e.WorkSealed, can_tell: bool) -> fx.Check | e.VerifyFinished | None:
        """The run that is needed next, or a failure for the agent to fix, or None if there is nothing to send back."""
        if (result := self._results.get(committed.tree)) is None:
            return fx.Check(committed.commit, self._command, holder=self._holder)
        has_tries = len(self._returned_trees) < MAX_VERIFY_ROUNDS and committed.tree not in self._returned_trees
        if result.passed or result.error or not (can_tell and has_tries):
            return None
        if (at_fork := self._results.get(None)) is None:
            return fx.Check(self._assigned.fork, self._command, reuse_failure=True)
        return result if at_fork.passed else None

    def _own_verify_failure(self) -> tuple[Finding, ...]:
        """A finding if the subtask's own `verify` fails and was never sent back. It is meant to fail at the fork."""
        result = self._results.get(self._committed.tree) if self._committed else None
        is_own = self._assigned.spec.verify is not None and self._command != self._check
        if not (is_own and result) or result.passed or result.error or self._returned_trees:
            return ()
        return (verify_failed(None, self._command, result.output, _MAX_OUTPUT),)


def _feedback(failure: e.VerifyFinished | None, findings: tuple[Finding, ...]) -> str:
    parts = []
    if failure:
        parts.append(
            f"`{failure.command}` passed before your change, and fails now. Fix the cause, and never weaken a test to "
            "pass it. If it can pass only once another subtask has done its part, say so.\n"
            + clip(failure.output, _MAX_OUTPUT)
        )
    if findings:
        listed = (f"- {f'{finding.path}: ' if finding.path else ''}{finding.detail}" for finding in findings)
        parts.append("\n".join(["Fix these, or leave them and say why. The user is shown what remains.", *listed]))
    parts.append(
        "If you cannot do the subtask, call give_up. Otherwise answer again when you are done, with the commit message "
        "for all of your work."
    )
    return "\n\n".join(parts)
