"""An agent answers for its work: it may give up, and what it calls done is inspected and verified first."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.values import Finding
from support.sample import agent, command
from support.subtasks import Working, shell
from support.table import calls, says

PASSED, FAILED = fx.Checked(True, ""), fx.Checked(False, "1 failed: test_total")
SKIPPED = Finding("tests_changed", None, "test_a.py", "test_total is now skipped.")
MARKERS = Finding("conflict_markers", None, "a.py", "It holds conflict markers.")
IGNORED = Finding("ignored_file", None, "dist/a.js", "git ignores it.")


class Verified(Working):
    def __init__(self, spec=None, **settings):
        super().__init__(spec, **{"check": "make test", **settings})

    def answers(self, tree, *findings):
        """The agent says that it is done, with that tree in its worktree. Returns what it was last told."""
        asked = self.reply(says("Done."))
        self.finish(fx.CommitWorktree, fx.Committed(f"commit-{tree}", tree))
        self.finish(fx.Inspect, fx.Inspected(findings=findings))
        return asked.messages[-1].content

    def checks(self, *results):
        return [self.finish(fx.Check, result) for result in results]

    def ends(self):
        self.finish(fx.ReleaseWorktree, fx.Finished())
        return self.events[-1]


def test_an_agent_that_gives_up_fails_with_its_reason_and_keeps_its_work_unverified():
    run = Verified()
    run.reads()
    run.reply(calls(("give_up", {"reason": "The API is gone."}), ("read_file", {"path": "a"})))
    ended = run.leave()
    assert (ended.reason, ended.output, ended.commit) == ("gave_up", "The API is gone.", "work")


def test_work_that_passes_is_verified_once_in_its_own_worktree():
    run = Verified()
    run.answers("t1")
    assert run.checks(PASSED) == [fx.Check("commit-t1", "make test", holder=run.address)]
    assert (run.ends().reason, run.events[-1].commit) == (None, "commit-t1")


@pytest.mark.parametrize(
    ("own", "setting", "expected"),
    [(None, None, "make test"), (None, "make quick", "make quick"), ("make own", "make quick", "make own")],
)
def test_a_subtasks_own_verify_beats_the_setting_which_beats_the_check(own, setting, expected):
    run = Verified(agent("a", verify=own), verify=setting)
    run.answers("t1")
    assert run.owed(fx.Check).command == expected


@pytest.mark.parametrize(("own", "setting"), [(None, ""), ("", "make quick"), (" ", None)])
def test_an_empty_verify_turns_it_off(own, setting):
    run = Verified(agent("a", verify=own), verify=setting)
    run.answers("t1")
    assert run.ends().reason is None and not run.all(e.VerifyFinished)


def test_a_failure_that_the_fork_did_not_have_goes_back_to_the_same_agent():
    run = Verified()
    run.answers("t1")
    assert run.checks(FAILED, PASSED)[1] == fx.Check("fork", "make test", reuse_failure=True)
    assert "1 failed: test_total" in run.answers("t2")
    run.checks(PASSED)
    assert (run.ends().reason, run.events[-1].commit) == (None, "commit-t2")


def test_a_failure_that_the_fork_had_too_goes_on_to_the_merger():
    run = Verified()
    run.answers("t1")
    run.checks(FAILED, FAILED)
    assert run.ends().reason is None and not run.all(e.WorkReturned)


def test_an_own_verify_that_failed_at_the_fork_too_is_told_once():
    run = Verified(agent("a", verify="make own"))
    run.answers("t1")
    run.checks(FAILED, FAILED)
    assert "1 failed: test_total" in run.answers("t2")
    run.checks(FAILED)
    assert run.ends().reason is None
    assert [found.kind for returned in run.all(e.WorkReturned) for found in returned.findings] == ["verify_failed"]


def test_work_goes_back_three_times_at_most_and_the_fork_is_checked_once():
    run = Verified()
    run.answers("t1")
    run.checks(FAILED, PASSED)
    for tree in ("t2", "t3", "t4"):
        run.answers(tree)
        run.checks(FAILED)
    assert (len(run.all(e.WorkReturned)), run.ends().commit, run.events[-1].reason) == (3, "commit-t4", None)


@pytest.mark.parametrize("trees", [["t1"], ["t2", "t1"]])
def test_a_tree_that_failed_before_is_neither_checked_nor_sent_back_again(trees):
    run = Verified()
    run.answers("t1")
    run.checks(FAILED, PASSED)
    for tree in trees[:-1]:
        run.answers(tree)
        run.checks(FAILED)
    run.answers(trees[-1])
    assert (run.ends().reason, len(run.all(e.WorkReturned))) == (None, len(trees))


def test_a_verify_that_could_not_run_is_not_the_agents_fault():
    run = Verified()
    run.answers("t1")
    run.checks(fx.Failed("sandbox", "It did not start."))
    assert run.ends().reason is None and not run.all(e.WorkReturned)


def test_an_agent_with_no_round_left_is_not_sent_back():
    run = Verified(max_rounds=1)
    run.answers("t1", SKIPPED)
    run.checks(FAILED)
    assert run.ends().reason is None and not run.all(e.WorkReturned)


def test_a_stop_during_verify_cancels_the_subtask_and_keeps_its_commit():
    run = Verified()
    run.answers("t1")
    run.hear(e.SubtaskStopping("cancelled"))
    assert not run.owed(fx.Check) and isinstance(run.ends(), e.AiSubFlowCancelled)
    assert run.events[-1].commit == "commit-t1"


def test_a_restart_repeats_no_recorded_verify_and_waits_for_a_slot_before_the_next():
    run = Verified()
    run.answers("t1")
    run.checks(FAILED)
    run.restart()
    assert not run.owed(fx.Check)
    run.grant()
    assert run.owed(fx.Check).commit == "fork"


# Findings


def test_an_agent_is_told_of_a_finding_once():
    run = Verified(check="")
    run.answers("t1", SKIPPED, IGNORED)
    told = run.answers("t1", SKIPPED, IGNORED)
    assert "test_a.py: test_total is now skipped." in told and "dist/a.js" in told
    assert run.ends().reason is None and len(run.all(e.WorkReturned)) == 1
    assert [found.path for found in run.all(e.FindingReported)] == ["dist/a.js"]  # the Merger reports the other


def test_a_finding_that_was_mended_is_not_reported():
    run = Verified(check="")
    run.answers("t1", IGNORED)
    run.answers("t2")
    assert run.ends().reason is None and not run.all(e.FindingReported)


@pytest.mark.parametrize(("left", "reason"), [((MARKERS,), "conflict_markers"), ((), None)])
def test_work_with_conflict_markers_fails_unless_its_agent_removes_them(left, reason):
    run = Verified(check="")
    run.answers("t1", MARKERS)
    run.answers("t2", *left)
    assert run.ends().reason == reason


def test_a_command_that_writes_conflict_markers_fails_at_once():
    run = Verified(command("a", "git merge"))
    run.grant()
    run.finish(fx.RunCommand, fx.Exited(0, ""))
    run.finish(fx.CommitWorktree, fx.Committed("work", "t1"))
    run.finish(fx.Inspect, fx.Inspected(findings=(MARKERS,)))
    assert (run.ends().reason, run.events[-1].output) == ("conflict_markers", "a.py: It holds conflict markers.")


@pytest.mark.parametrize("expects_change", [True, False])
def test_no_change_is_a_finding_only_where_one_was_expected(expects_change):
    run = Verified()
    run.hear(replace(run.assigned, expects_change=expects_change))
    for _ in range(1 + expects_change):
        run.reply(says("All done!"))
        run.finish(fx.CommitWorktree, fx.Committed("fork", "t0"))
    assert run.ends().reason is None and not run.all(e.VerifyFinished)
    assert [found.kind for found in run.all(e.FindingReported)] == ["nothing_changed"] * expects_change


# A commit that fails


def test_a_failed_commit_is_tried_again_without_another_model_call():
    run = Verified(check="")
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, fx.Failed("git", "No space left on device"))
    assert run.events[-1].reason == "commit_failed"
    run.hear(replace(run.assigned, number=2, carry_on=True))
    run.finish(fx.CommitWorktree, fx.Committed("work", "t1"))
    run.finish(fx.Inspect, fx.Inspected())
    assert (run.ends().output, run.events[-1].reason, len(run.all(e.ModelCallStarted))) == ("Done.", None, 1)


def test_work_whose_worktree_is_gone_says_so():
    run = Verified()
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, fx.Failed("worktree_lost", "Its folder is gone."))
    assert run.events[-1].reason == "worktree_lost"


def test_what_an_unattended_run_denied_is_a_finding():
    run = Verified(unattended=True, check="")
    run.reads()
    run.reply(shell("touch x"))
    run.answers("t1")
    assert run.ends().reason is None
    assert [(found.kind, "`touch x`" in found.detail) for found in run.all(e.FindingReported)] == [
        ("call_denied", True)
    ]
