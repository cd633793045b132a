"""The invariants of settling a conflict: a guess lands only on evidence, and no edit by hand is lost."""

from plait.core.addresses import Address
from plait.simulation.fake_repository import DEPENDENT, Lines, Tree, changed_paths, reaction_to_losing
from plait.simulation.fake_workspace import FakeWorkspace
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.fold import PlanFold
from plait_protocol.records import ConflictRecord


class ResolutionMonitor:
    """Is given each event before `fold` is."""

    def __init__(self, fold: PlanFold, workspace: FakeWorkspace) -> None:
        self._report, self._workspace, self._repository = fold.report, workspace, workspace.repository
        self._cases: dict[int, e.CaseOpened] = {}
        self._reviewers: dict[str, int] = {}  # each one's case
        self._reviewed: set[int] = set()
        self._hand_edits: dict[int, Tree] = {}  # by case, the files that the user changed

    def edit_by_hand(self, conflict: ConflictRecord, files: dict[str, Lines]) -> None:
        """The user leaves `files` in the conflict's worktree."""
        self._workspace.files(Address.case(conflict.case)).update(files)
        changed = changed_paths(self._repository.trees[conflict.start], files)
        self._hand_edits[conflict.case] = {path: files[path] for path in changed}

    def event(self, event: e.Event) -> None:
        match event:
            case e.CaseOpened(number):
                self._cases[number] = event
            case e.ReviewRequested(number):
                self._reviewers[event.agent] = number
            case e.ReviewProposed():
                self._reviewed.add(self._reviewers[event.agent])
            case e.AiConflictResolved(id, "merged", "merger" | "reviewer" as by, str(commit)):
                conflict = next(each for each in self._report.conflicts if each.id == id)
                if by == "reviewer":
                    require(conflict.case in self._reviewed, "only a person accepts the Merger's recommendation")
                elif conflict.file_path in DEPENDENT and self._workspace.checks.chance_failures < 2:
                    require(self._is_tested(conflict, commit), "a guess lands only on evidence")
            case e.CaseClosed(number) if edits := self._hand_edits.get(number):
                require(self._is_on_its_branch(number, edits), "a worktree's edits are on a branch before it goes")

    def audit(self) -> None:
        """A plan that is done says which decisions its result holds, and where the edits are that it lacks."""
        plan = self._report.plan
        result = self._repository.trees[plan.commit or ""]
        for conflict in self._report.conflicts:
            edits = self._hand_edits.get(conflict.case, {})
            if not edits.keys() <= result.keys():
                require(conflict.edits_branch in plan.summary, "the summary names the branch with unused edits")
            if conflict.resolution == "manual" and conflict.resolved_by == "user" and conflict.in_result:
                new = edits.keys() - self._repository.trees[conflict.start].keys()
                require(new <= result.keys(), "a resolution is listed only if it is in the result")

    def _is_tested(self, conflict: ConflictRecord, candidate: str) -> bool:
        trees, path = self._repository.trees, conflict.file_path
        ours = trees[self._cases[conflict.case].onto].get(path, ())
        theirs = trees[conflict.start][path][1 + len(ours) :]  # after the marker and the tip's lines
        return all(reaction_to_losing(trees[candidate][path], side) == "fails" for side in (ours, theirs))

    def _is_on_its_branch(self, case: int, edits: Tree) -> bool:
        branch = next(each.edits_branch for each in self._report.conflicts if each.case == case)
        return edits.items() <= self._repository.kept_edits.get(branch, {}).items()
