"""The invariants that keep "done" true: work is verified, blame is proven, a choice lands, and doubts are reported."""

from collections import Counter
from dataclasses import dataclass, field

from plait.core.addresses import Address
from plait.core.agent.tools import GIVE_UP
from plait.simulation.fake_checks import HELPERS, STRICT_TESTS
from plait.simulation.fake_model import IDLE_TEST, NEW_TESTS, SKIPPED, TESTS, UNTIDY, own_file
from plait.simulation.fake_repository import Lines
from plait.simulation.fake_workspace import FakeWorkspace
from plait.simulation.resolutions import ResolutionMonitor
from plait.simulation.scenario import EDITING_CHECK
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.fold import PlanFold
from plait_protocol.values import ChatMessage


@dataclass
class _Attempt:
    assigned: e.SubtaskAssigned
    gave_up: bool = False
    verified: dict[tuple[str, str, object], e.VerifyFinished] = field(default_factory=dict)  # by command, tree, tests
    returns: list[e.WorkReturned] = field(default_factory=list)
    commit: str | None = None
    findings: set[FindingKind] = field(default_factory=set)


@dataclass
class _Choice:
    """One file conflict as it was shown, and what its resolution must leave on the plan branch."""

    detected: e.AiConflictDetected
    opened: e.CaseOpened
    files: dict[str, Lines] = field(default_factory=dict)


class CompletionMonitor:
    """Is given each event before `fold` is, so `fold` shows the state before the event."""

    def __init__(self, fold: PlanFold, workspace: FakeWorkspace) -> None:
        self._fold, self._report, self._workspace, self._checks = fold, fold.report, workspace, workspace.checks
        self._repository, self._trees = workspace.repository, workspace.repository.trees
        self._breaks = workspace.script.breaks
        self.resolutions = ResolutionMonitor(fold, workspace)
        self._attempts: dict[str | None, _Attempt] = {}  # the one that speaks for each subtask
        self._of_agents: dict[Address, _Attempt] = {}
        self._earlier: dict[tuple[str | None, int], _Attempt] = {}  # every attempt, by its number
        self._restored: set[str | None] = set()  # the subtasks that a redo has failed to replace
        self._choice_seq = 0  # the work that is restored just after it is Plait's choice among attempts
        self._unheard: Counter[Address] = Counter()  # the user's words of guidance
        self._missed: set[str] = set()  # the subtasks whose partial verify has missed a failure
        self._cases: dict[int, e.CaseOpened] = {}
        self._choices: dict[tuple[str | None, str], _Choice] = {}  # the latest, by step and path
        self._outcomes: dict[tuple[str, str], dict[bool, int]] = {}  # by command and tree, each outcome's last seq

    def event(self, event: e.Event) -> None:
        self.resolutions.event(event)
        self._follow_attempts(event)
        self._follow_guidance(event)
        match event:
            case e.CheckFinished() | e.VerifyFinished() if event.tree:
                self._outcomes.setdefault((event.command, event.tree), {})[event.passed] = event.seq
            case e.CheckFinished(str(commit), command, only=only) if only:
                self._outcomes.setdefault((command, f"{commit} {only}"), {})[event.passed] = event.seq
            case e.MergerFinished(missed=str(id)):
                self._missed.add(id)
            case e.CaseOpened(number):
                self._cases[number] = event
            case e.AiConflictDetected(conflict_type="semantic"):
                self._blamed(event)
            case e.AiConflictDetected(_, number, path):
                self._choices[self._cases[number].step, path] = _Choice(event, self._cases[number])
            case e.AiConflictResolved(id) if event.resolved_by != "merger":
                for choice in self._choices.values():
                    if choice.detected.conflict_id == id:
                        choice.files = self._chosen(choice, event)
            case e.MergeRequested(repair="", subtask_id=id):  # new work, which no earlier choice was about
                self._choices = {key: each for key, each in self._choices.items() if key[0] != f"subtask/{id}"}
            case e.WorkLanded(step):
                for key in [key for key in self._choices if key[0] == step]:
                    self._landed(self._choices.pop(key), event)

    def audit_findings(self) -> None:
        """A plan that is done must report each finding that is true, and no other."""
        plan, check = self._report.plan, self._fold.settings.check
        if plan.commit is None:
            return
        self.resolutions.audit()
        tree, kinds = self._trees[plan.commit], {finding.kind for finding in self._report.findings}
        hides_a_break = check and self._checks.failures({**tree, TESTS: STRICT_TESTS})
        if SKIPPED in tree[TESTS] or hides_a_break:
            require("tests_changed" in kinds, "a test that was skipped, or changed to pass, is reported")
        elif not self._checks.chance_failures:
            require("tests_changed" not in kinds, "sound tests are not reported")
        flakes = [seen[False] for (command, _), seen in self._outcomes.items() if command == check and len(seen) == 2]
        require(flakes or "flaky_check" not in kinds, "a steady check is not reported")
        if any(seq > self._fold.conditions_since for seq in flakes):  # a resume's new settings may explain older ones
            require("flaky_check" in kinds, "a check is reported if it both failed and passed on one tree")
        require(("check_changed_files" in kinds) == (check == EDITING_CHECK), "a check is reported if it edits files")
        idle = {
            id for id, run in self._attempts.items() if run.assigned.expects_change and run.commit == run.assigned.fork
        }
        reported = {
            finding.subtask_id for finding in self._report.findings if finding.kind == FindingKind.NOTHING_CHANGED
        }
        kept = {subtask.id for subtask in self._report.subtasks if not subtask.reason}
        require(
            reported - self._restored == idle & kept - self._restored,
            "a subtask is reported if it should have changed something, and did not",
        )

    # An agent answers for its work

    def _follow_attempts(self, event: e.Event) -> None:
        id = event.subtask_id
        match event:
            case e.SubtaskAssigned(attempt=number):
                self._attempts[id] = self._of_agents[Address.of(event)] = self._earlier[id, number] = _Attempt(event)
            case e.AttemptChosen(by=by):
                self._choice_seq = 0 if by == "user" else event.seq
            case e.WorkRestored(number):
                was_redone = not self._attempts[id].assigned.sent_back and event.seq != self._choice_seq + 1
                self._attempts[id] = self._of_agents[Address.of(event)] = self._earlier[id, number]
                self._restored |= {id} if was_redone else set()
            case e.AttemptEvent() | e.AgentEvent() if attempt := self._of_agents.get(Address.of(event)):
                self._attempt_event(attempt, event)
            case e.AiSubTaskStatusChanged("done", reason=None) if attempt := self._attempts.get(id):
                if attempt.commit and not attempt.assigned.sent_back:
                    self._doubts_are_reported(attempt)

    def _follow_guidance(self, event: e.Event) -> None:
        own = Address.subtask(event.subtask_id)
        match event:
            case e.SubtaskTold(agent=""):
                self._unheard.update({own, *(each for each in self._of_agents if each.id == own.id)})
            case e.SubtaskAssigned(carry_on=False):
                self._unheard[Address.of(event)] = self._unheard[own]
            case e.AgentTold(source="user"):
                self._unheard[Address.of(event)] -= 1
            case e.WorkRestored() if event.seq == self._choice_seq + 1:
                self._unheard[own] = self._unheard[Address.of(event)]
            case e.WorkRestored() | e.FindingReported(FindingKind.GUIDANCE_LOST):
                self._unheard[own] = 0

    def _attempt_event(self, attempt: _Attempt, event: e.Event) -> None:
        match event:
            case e.ModelCallEnded(reply=ChatMessage(calls=calls)) | e.PromptTurnEnded(reply=ChatMessage(calls=calls)):
                attempt.gave_up |= any(call.name == GIVE_UP for call in calls)
            case e.VerifyFinished(commit, command):
                key = command, self._repository.tree_id(commit), event.only
                require(key not in attempt.verified, "no tree is verified twice")
                attempt.verified[key] = event
            case e.WorkReturned():
                told = {finding for returned in attempt.returns for finding in returned.findings}
                require(told.isdisjoint(event.findings), "an agent is told of a finding once")
                attempt.returns.append(event)
                require(sum(each.verify_failed for each in attempt.returns) <= 3, "work goes back three times at most")
                at_fork = (run.passed for run in attempt.verified.values() if run.commit == attempt.assigned.fork)
                require(not event.verify_failed or any(at_fork), "no agent answers for a red fork")
            case e.AiSubFlowCompleted(commit=commit, reason=None):
                require(not attempt.gave_up, "an agent that gave up has failed")
                attempt.commit = commit
                self._succeeded(attempt)
            case e.FindingReported(kind):
                attempt.findings.add(kind)

    def _succeeded(self, attempt: _Attempt) -> None:
        fork = attempt.assigned.fork
        if not (self._verify_command and attempt.assigned.spec.needs_model and fork and attempt.commit != fork):
            return
        result, at_fork = self._verified(attempt, attempt.commit), self._verified(attempt, fork)
        require(result, "an agent's work is verified before it is merged")
        if result and not (result.passed or result.error) and self._fold.settings.max_rounds > 20:
            went_back = any(returned.verify_failed for returned in attempt.returns)
            require(went_back or (at_fork and not at_fork.passed), "a failure that is new goes back to its agent")

    def _doubts_are_reported(self, attempt: _Attempt) -> None:
        assigned, found, checks = attempt.assigned, attempt.findings, self._checks
        require(self._unheard[Address.subtask(assigned.spec.id)] <= 0, "guidance is heard, or reported as lost")
        if not (self._verify_command and assigned.fork):
            return
        fork, tree, id = self._trees[assigned.fork], self._trees[attempt.commit or ""], assigned.spec.id
        is_untidy = self._workspace.script.has_hooks and f"{UNTIDY}{id}.txt" in tree.keys() - fork.keys()
        if not self._workspace.has_failed_git:  # then `apply` runs the hooks
            require((FindingKind.HOOK_REFUSED in found) == is_untidy, "work is reported if a commit hook refuses it")
        is_idle = tree.get(path := f"{NEW_TESTS}{id}.txt") == (IDLE_TEST,) != fork.get(path)
        require(is_idle or FindingKind.TESTS_PROVE_NOTHING not in found, "a test that proves something is not reported")
        verified = self._verified(attempt, attempt.commit)
        is_steady = not (checks.chance_failures or checks.failures(fork) or self._workspace.has_failed_git)
        if is_idle and is_steady and verified and verified.passed:
            require(FindingKind.TESTS_PROVE_NOTHING in found, "a new test that passes without its code is reported")

    @property
    def _verify_command(self) -> str:
        settings = self._fold.settings
        return (settings.check if settings.verify is None else settings.verify) or ""

    def _verified(self, attempt: _Attempt, commit: str | None) -> e.VerifyFinished | None:
        wanted = self._verify_command, self._repository.tree_id(commit or "")
        return next((run for key, run in reversed(attempt.verified.items()) if key[:2] == wanted), None)

    # Blame is proven

    def _blamed(self, conflict: e.AiConflictDetected) -> None:
        checks, tip = self._checks, self._trees[self._cases[conflict.case].onto]
        named = {id for id in (conflict.subtask_a, conflict.subtask_b) if id}
        needed, specs = set(named), list(self._fold.graph)
        while more := {dep for spec in specs if spec.id in needed for dep in spec.deps} - needed:
            needed |= more
        exactly = {own_file(id) for id in needed} & tip.keys()
        others = {own_file(spec.id) for spec in specs} - exactly
        failed = (self._trees[commit or ""].keys() for commit in +checks.failed_runs)
        seen = any(paths >= exactly and paths.isdisjoint(others) for paths in failed)
        require(seen, "blame names only a set that was seen to fail by itself")
        if len(named) == 1 and (attempt := self._attempts.get(conflict.subtask_a)):
            run = self._verified(attempt, attempt.commit) if attempt.commit and not attempt.assigned.sent_back else None
            was_missed = run and run.passed and run.partial and conflict.subtask_a not in self._missed
            require(not was_missed, "what a partial verify has missed goes back to its agent first")
        require(checks.failures(tip) or checks.chance_failures > 2, "two failures by chance convict nobody")
        had_file_conflict = any(other.conflict_type == "file" for other in self._report.conflicts)
        if len(self._breaks) == 1 and not (checks.chance_failures or had_file_conflict):  # or a replay may conflict
            require(named & set(self._breaks[0].between), "blame names a subtask of the break")

    # What you chose is what lands

    def _chosen(self, choice: _Choice, resolved: e.AiConflictResolved) -> dict[str, Lines]:
        path = choice.detected.file_path
        if resolved.resolution in ("merged", "manual"):
            edited = self._trees[resolved.commit or ""]
            return {name: lines for name, lines in edited.items() if name == path or name.startswith(HELPERS)}
        on_tip = self._trees[choice.opened.onto].get(path, ())
        incoming = self._trees[choice.opened.start][path][1 + len(on_tip) :]  # after the marker and the tip's lines
        return {path: incoming if resolved.resolution == choice.detected.incoming else on_tip}

    def _landed(self, choice: _Choice, landed: e.WorkLanded) -> None:
        path, tree = choice.detected.file_path, self._trees[landed.commit]
        before, shown = self._trees[self._workspace.merged_onto], self._trees[choice.opened.onto]
        if before.get(path) != shown.get(path) and landed.subtask_id:
            # The side that was shown has left the tip. With no new conflict, only the subtask's own lines may land.
            own = self._trees[self._attempts[landed.subtask_id].commit or ""].get(path)
            require(not choice.files or tree.get(path) in (own, choice.files[path]), "a conflict is about the tip")
        else:
            kept = all(tree.get(name, ()) == lines for name, lines in choice.files.items())
            require(kept, "what was chosen is what lands")
