"""Every run of a check that the Merger knows of, and which of those runs to believe.

A check can fail by chance, but is not expected to pass by chance. So one pass settles the matter for every commit with
the same tree, even if the pass came from a subtask's `verify`. A failure counts only for its own commit, and callers
say how many failures convince them. A failure beside other checks may be their fault, so it is weaker still.

A run of only some tests says nothing of the others, so each such selection has results of its own.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from plait_protocol import events as e
from plait_protocol.values import Test

Run = e.CheckFinished | e.VerifyFinished


class CheckResults:
    """Failures before the seq `failures_since` are ignored, since the check then ran under other conditions."""

    def __init__(self, failures_since: int = 0) -> None:
        self._failures_since = failures_since
        self._by_commit: dict[tuple[str, str | None], list[e.CheckFinished]] = {}
        self._by_tree: dict[tuple[str, str], list[Run]] = {}
        self._verifies: dict[tuple[str | None, str], list[e.VerifyFinished]] = {}  # by subtask and agent
        self.authors: dict[str | None, str] = {}  # by subtask, the agent whose attempt is in the merge queue
        self._selections: dict[tuple[Test, ...], CheckResults] = {}

    def of(self, only: tuple[Test, ...]) -> "CheckResults":
        """The results of the runs of `only` those tests, or of the whole check if none is named."""
        return self._selections.get(only, CheckResults()) if only else self

    def add(self, run: Run) -> None:
        if isinstance(run, e.VerifyFinished):
            self._verifies.setdefault((run.subtask_id, run.agent), []).append(run)
        elif run.only:
            whole = replace(run, only=(), tree=run.tree or run.commit or "")
            self._selections.setdefault(run.only, CheckResults(self._failures_since)).add(whole)
            return
        if not run.passed and run.seq < self._failures_since:
            return
        if isinstance(run, e.CheckFinished):
            self._by_commit.setdefault((run.command, run.commit), []).append(run)
        if run.tree:
            self._by_tree.setdefault((run.command, run.tree), []).append(run)

    def result(self, command: str, commit: str | None, run: int, *, parallel: bool = False) -> e.CheckFinished | None:
        """A pass, if any run passed. Otherwise a failure, once the commit has failed `run` times. Otherwise None.

        Without `parallel`, the failure must come from a run that had no other check beside it.
        """
        runs = self._by_commit.get((command, commit), [])
        same_tree = (other for own in runs for other in self._by_tree.get((command, own.tree), ()))
        match next((other for other in (*runs, *same_tree) if other.passed), None):
            case e.CheckFinished() as passed:
                return passed
            case e.VerifyFinished(output=output, tree=tree):
                return e.CheckFinished(commit, command, True, output, tree=tree)
        believed = [each for each in runs if parallel or not each.parallel]
        return believed[:run][-1] if believed and len(runs) >= run else None

    def count(self, command: str, commit: str | None) -> int:
        return len(self._by_commit.get((command, commit), ()))

    def last_seq(self, command: str, commit: str) -> int:
        return max((run.seq for run in self._by_commit.get((command, commit), ())), default=0)

    def last_verify(self, subtask_id: str, fork: str | None) -> e.VerifyFinished | None:
        """The last `verify` of the subtask's own work, and not of its fork."""
        runs = self._verifies.get((subtask_id, self.authors.get(subtask_id, "")), ())
        return next((run for run in reversed(runs) if run.commit != fork), None)

    def chance_failure(self, command: str) -> Run | None:
        """A run that failed on a commit or a tree on which another run passed."""
        groups: list[Sequence[Run]] = [*self._by_commit.values(), *self._by_tree.values()]
        for runs in groups:
            if runs[0].command == command and len({run.passed for run in runs}) == 2:
                return next(run for run in runs if not run.passed)
        return next(filter(None, (each.chance_failure(command) for each in self._selections.values())), None)

    def forget_failures(self) -> None:
        """Lets failed checks run again. Any result for the project folder goes too, since its files may change."""
        self._by_commit = {key: runs for key, runs in self._by_commit.items() if runs[-1].passed and key[1]}
        for selection in self._selections.values():
            selection.forget_failures()
