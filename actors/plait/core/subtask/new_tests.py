"""Runs a subtask's new tests where they must fail: without its code, and then maybe with each test made to fail."""

from collections.abc import Sequence

from plait.core import effects as fx
from plait.core.findings.changes import listed
from plait.core.findings.new_tests import proves_nothing
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.values import Finding, NewTests


class NewTestRuns:
    """`commands` may each run the tests. One failure is enough, so the later ones run only if the first passes."""

    def __init__(self, commands: Sequence[str]) -> None:
        self._commands = commands
        self._results: dict[tuple[str, str], e.NewTestsRan] = {}

    def record(self, ran: e.NewTestsRan) -> None:
        self._results[ran.commit, ran.command] = ran

    def next_step(self, new: NewTests | None, *, only_first: bool) -> fx.Check | Finding | None:
        """The run that is needed next, or the finding that the tests prove nothing.

        None if a test proves something, or if no run could tell. With `only_first`, no run follows the first.
        """
        if not (new and new.without_code and self._commands):
            return None
        if only_first and (new.without_code, self._commands[0]) in self._results:
            return None
        why = "they pass without it, or are never run"
        for command in self._commands:
            if (ran := self._results.get((new.without_code, command))) is None:
                return _run(new.without_code, command, new)
            if ran.passed:
                continue
            if ran.named or not new.made_to_fail:
                return None
            if (ran := self._results.get((new.made_to_fail, command))) is None:
                return _run(new.made_to_fail, command, new)
            if not ran.passed:
                return None
            why = "they are never run"
        detail = proves_nothing(f"{why}: {listed(dict.fromkeys(name for _, name in new.tests))}")
        return Finding(FindingKind.TESTS_PROVE_NOTHING, None, new.tests[0][0], detail)


def ran(new: NewTests, run: fx.Check, result: fx.Result, subtask_id: str) -> e.NewTestsRan:
    """The event for a finished run. It is `named` if the output of a failure names one of the new tests.

    An error in loading a file prints the file's path, so a test's name counts only if it is no part of that path.
    """
    passed, output = (result.passed, result.output) if isinstance(result, fx.Checked) else (False, "")
    named = not passed and any(name in output and name not in path for path, name in new.tests)
    return e.NewTestsRan(run.commit or "", run.command, passed, named, subtask_id=subtask_id)


def _run(commit: str, command: str, new: NewTests) -> fx.Check:
    """The run is expected to fail, so it is `parallel`: a failure beside `verify` is not confirmed by a run alone."""
    return fx.Check(commit, command, reuse_failure=True, parallel=True, only=new.tests)
