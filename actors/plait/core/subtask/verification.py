"""What happens between a worker's answer and the merge: its commit is inspected, verified, and maybe sent back.

To verify work is to run `verify` on it, its new tests without its code, and then the user's commit hooks.

The agent that made a mistake can fix it most cheaply, while it still has its context. So findings and a failed verify
go back to the agent, unless the verify fails at the fork too and is not the subtask's own. Only conflict markers
fail the subtask. All other work goes on to the Merger, whose check has the last word.

Where the check serves as `verify`, it runs only the tests that the work can reach, since the whole check runs on the
result. It does not run at all if the agent has just seen it pass.

The exchange must end. Each finding is told once, and a failed verify is sent back once for each tree, at most
`MAX_VERIFY_ROUNDS` times. Results are kept by tree, so an agent that changes nothing causes no further run.
"""

from typing import NamedTuple

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.findings.runs import hook_refused, verify_failed
from plait.core.plan.workers import chosen_verify, verify_command
from plait.core.subtask.new_tests import NewTestRuns
from plait.core.subtask.own_run import OwnRun
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.settings import Settings
from plait_protocol.values import Finding, NewTests, Test, WorkEvidence

MAX_VERIFY_ROUNDS = 3
MAX_TOLD = 20  # findings in one message
_MAX_OUTPUT = 8000

_NO_CHANGE = "The subtask was expected to change files, and changed none."
_EDITED = "The check edits this file, and such edits are undone. Make them yourself, for example by running the check."


class Feedback(NamedTuple):
    returned: e.WorkReturned
    text: str


class VerificationResult(NamedTuple):
    findings: tuple[Finding, ...] = ()
    fatal: Finding | None = None
    evidence: WorkEvidence | None = None


Runs = list[fx.Effect]  # they run side by side, and need the subtask's slot


class Verification:
    def __init__(self, assigned: e.SubtaskAssigned, holder: Address, settings: Settings) -> None:
        self._assigned, self._holder, self._check = assigned, holder, settings.check or ""
        chosen = chosen_verify(assigned.spec, settings)
        self._is_on = assigned.spec.needs_model and chosen != ""
        self._command = verify_command(assigned.spec, settings) if self._is_on else ""
        self._is_set_up = bool(settings.setup or settings.copy)  # an edit of a file that these made is in no commit
        # If there is no sandbox, a plan with one of these commands has already had the user's approval to run them.
        self._may_run_unconfined = bool(self._command or settings.check or settings.setup)
        self._committed: e.WorkSealed | None = None
        self._inspected: e.WorkInspected | None = None
        self._hooks: e.HooksFinished | None = None
        # The last subtask's work is the whole result, so a full run on it saves the plan's own check.
        self._is_partial = chosen is None and not assigned.is_last
        self._results: dict[str, e.VerifyFinished] = {}  # by tree
        self._at_fork: dict[tuple[Test, ...], e.VerifyFinished] = {}  # by the tests that were asked for
        self._own_run = OwnRun(self._command)
        self._new_tests = NewTestRuns(list(dict.fromkeys(filter(None, (self._command, self._check)))))
        self._returned_trees: list[str] = []
        self._told: list[Finding] = []

    def apply(self, event: e.Event) -> None:
        self._own_run.apply(event)
        match event:
            case e.WorkSealed():
                self._committed, self._inspected, self._hooks = event, None, None
            case e.WorkInspected():
                self._inspected = event
            case e.VerifyFinished(self._assigned.fork, self._command):
                self._at_fork[event.only] = event
            case e.VerifyFinished(_, self._command) if self._committed:
                self._results[self._committed.tree] = event
            case e.NewTestsRan():
                self._new_tests.record(event)
            case e.HooksFinished():
                self._hooks = event
            case e.WorkReturned():
                self._told += event.findings
                if event.verify_failed and self._committed:
                    self._returned_trees.append(self._committed.tree)

    @property
    def new_tests(self) -> NewTests | None:
        return self._inspected.new_tests if self._inspected else None

    def own_pass(self) -> list[e.Event]:
        """Stores a pass that the agent has seen itself, in place of a run of `verify`.

        That run had the agent's untracked files and variables. So the event names no tree, and the Merger cannot take
        it for a pass of the check.
        """
        committed, output = self._committed, self._own_run.passed_with
        if not (committed and committed.commit and committed.tree) or committed.commit == self._assigned.fork:
            return []
        if output is None or committed.tree in self._results:
            return []
        return [e.VerifyFinished(committed.commit, self._command, True, output, subtask_id=self._holder.id)]

    def next_step(
        self, commit: str | None, written: tuple[str, ...], *, can_tell: bool
    ) -> fx.Inspect | Runs | Feedback | VerificationResult:
        """The effects to run next, the feedback for the agent, or the final result.

        `commit` holds the work, `written` are the paths that the agent wrote, and `can_tell` says whether the agent
        could still act on feedback.
        """
        committed, spec, fork = self._committed, self._assigned.spec, self._assigned.fork
        if not (fork and commit) or (committed and not committed.tree):  # no git, or an earlier release's commit
            return VerificationResult()
        changed = commit != fork
        if committed and self._inspected is None and (changed or written or self._is_set_up):
            intent = spec.intent if spec.needs_model else ""
            return fx.Inspect(fork, commit, self._check, holder=self._holder, written=written, intent=intent)
        findings = self._inspected.findings if self._inspected else ()
        if self._assigned.expects_change and not changed:
            findings += (Finding(FindingKind.NOTHING_CHANGED, None, None, _NO_CHANGE),)
        fatal = next((finding for finding in findings if finding.kind.fails_the_subtask), None)
        failure = None
        if committed and changed and self._is_on and not fatal:
            failure = self._verify(committed, can_tell) if self._command else None
            tried = self._try_new_tests(committed)
            if runs := Runs(each for each in (failure, tried) if isinstance(each, fx.Check)):
                return runs
            if self._inspected and self._inspected.has_hooks and not self._hooks:
                return [fx.RunHooks(fork, commit, self._may_run_unconfined)]
            if isinstance(tried, Finding):
                findings += (tried,)
            findings += (*self._edits_of_check(committed), *hook_refused(self._hooks.results if self._hooks else ()))
        assert not isinstance(failure, fx.Check)
        if not failure:
            findings += self._own_verify_failure()
        untold = tuple(filter(self._is_untold, findings))[:MAX_TOLD]
        if can_tell and (failure or untold):
            returned = e.WorkReturned(bool(failure), untold, subtask_id=self._holder.id)
            return Feedback(returned, _feedback(failure, untold))
        # The Merger finds whatever is in the commit again in the plan's result, and reports it there.
        own = tuple(finding for finding in findings if not finding.kind.is_in_a_commit)
        return VerificationResult(own, fatal, self._evidence(committed, findings) if committed else None)

    def _evidence(self, committed: e.WorkSealed, findings: tuple[Finding, ...]) -> WorkEvidence:
        blocks = tuple(dict.fromkeys(each.kind for each in findings if each.blocks))
        known = WorkEvidence(committed.tree, blocks=blocks, tests=self.new_tests.tests if self.new_tests else ())
        if (result := self._results.get(committed.tree)) is None or result.error:
            return known
        if result.passed:
            return replace(known, verify="passed")
        # A subtask's own `verify` is meant to fail at the fork, so that is no excuse.
        failed_before = self._assigned.spec.verify is None and any(not each.passed for each in self._at_fork.values())
        return replace(known, verify="failed_before" if failed_before else "failed")

    def _is_untold(self, finding: Finding) -> bool:
        """A finding is told once. A hook's refusal is told again if its text has changed, like a failed verify."""
        told = [each for each in self._told if (each.kind, each.path) == (finding.kind, finding.path)]
        limit = MAX_VERIFY_ROUNDS if finding.kind == FindingKind.HOOK_REFUSED else 1
        return finding not in told and len(told) < limit

    def _try_new_tests(self, committed: e.WorkSealed) -> fx.Check | Finding | None:
        """The first run starts beside `verify`. The later runs mean something only once `verify` has passed."""
        verified = self._results.get(committed.tree)
        return self._new_tests.next_step(self.new_tests, only_first=not (verified and verified.passed))

    def _edits_of_check(self, committed: e.WorkSealed) -> list[Finding]:
        """The files that the check edits, and leaves alone at the fork."""
        result, at_fork = self._results.get(committed.tree), self._at_fork.get(())
        if not (result and at_fork and result.passed and self._command == self._check):
            return []
        paths = (path for path in result.changed if path not in at_fork.changed)
        return [Finding(FindingKind.CHECK_CHANGED_FILES, None, path, _EDITED) for path in paths]

    def _verify(self, committed: e.WorkSealed, can_tell: bool) -> fx.Check | e.VerifyFinished | None:
        """The run that is needed next, or a failure for the agent to fix, or None if there is nothing to send back."""
        if (result := self._results.get(committed.tree)) is None:
            since = self._assigned.fork if self._is_partial else None
            return fx.Check(committed.commit, self._command, holder=self._holder, since=since)
        has_tries = len(self._returned_trees) < MAX_VERIFY_ROUNDS and committed.tree not in self._returned_trees
        is_edited = result.changed and self._command == self._check
        if (result.passed and not is_edited) or result.error or not (can_tell and has_tries):
            return None
        only = result.failed if self._command == self._check else ()
        if (at_fork := self._at_fork.get(only)) is None:
            return fx.Check(self._assigned.fork, self._command, reuse_failure=True, only=only, may_recall=True)
        return result if at_fork.passed and not result.passed else None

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
