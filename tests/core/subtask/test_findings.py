"""A subtask's commit is inspected. Its agent hears of each finding once, and the user hears of those that remain."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.subtask.verification import MAX_TOLD
from plait_protocol import events as e
from plait_protocol.values import Finding
from support.sample import agent, command
from support.subtasks import FAILED, PASSED, Verified, write
from support.table import says

SKIPPED = Finding("tests_changed", None, "test_a.py", "test_total is now skipped.")
MARKERS = Finding("conflict_markers", None, "a.py", "It holds conflict markers.")
IGNORED = Finding("ignored_file", None, "dist/a.js", "git ignores it.")
STASHED = Finding("work_stashed", None, None, "Some work is in a stash.")


@pytest.mark.parametrize("check", ["make test", "", None])
def test_the_commit_is_inspected_against_its_fork_with_the_check_and_the_files_that_the_agent_wrote(check):
    run = Verified(check=check)
    run.reads(message=write("a.py"))
    run.reply(says("Done."))
    inspect = run.commits("t1", SKIPPED)
    assert inspect == fx.Inspect(
        "fork", "commit-t1", check or "", holder=run.address, written=("a.py",), intent=run.assigned.spec.intent
    )
    assert run.recorded(e.WorkSealed, e.WorkInspected) == [
        e.WorkSealed("commit-t1", tree="t1", subtask_id="a"),
        e.WorkInspected("commit-t1", (SKIPPED,), subtask_id="a"),
    ]


def test_an_empty_commit_is_inspected_if_the_agent_wrote_a_file_since_git_may_ignore_that_file():
    run = Verified()
    run.reads(message=write("dist/a.js"))
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, fx.Committed("fork", "t0"))
    assert run.owed(fx.Inspect).written == ("dist/a.js",)


def test_work_that_could_not_be_inspected_does_not_land():
    run = Verified()
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, fx.Committed("work", "t1"))
    run.finish(fx.Inspect, fx.Failed("workspace_error", "An object is missing."))
    assert (run.ending.reason, run.ending.commit) == ("commit_failed", None)


def test_a_failed_verify_and_the_findings_go_back_in_one_message():
    run = Verified()
    run.answers("t1", SKIPPED, STASHED)
    run.checks(FAILED, PASSED)
    assert run.recorded(e.WorkReturned) == [e.WorkReturned(True, (SKIPPED, STASHED), subtask_id="a")]
    assert run.answers("t2").split("\n\n") == [
        "`make test` passed before your change, and fails now. Fix the cause, and never weaken a test to pass it. "
        "If it can pass only once another subtask has done its part, say so.\n"
        "1 failed: test_total",
        "Fix these, or leave them and say why. The user is shown what remains.\n"
        "- test_a.py: test_total is now skipped.\n"
        "- Some work is in a stash.",
        "If you cannot do the subtask, call give_up. Otherwise answer again when you are done, with the commit message "
        "for all of your work.",
    ]


def test_one_message_lists_only_so_many_findings():
    run = Verified(check="")
    run.answers("t1", *(replace(IGNORED, path=f"dist/{number}.js") for number in range(MAX_TOLD + 1)))
    assert run.answers("t2").count(IGNORED.detail) == MAX_TOLD


def test_an_agent_is_told_of_a_finding_once():
    run = Verified(check="")
    run.answers("t1", SKIPPED, IGNORED)
    told = run.answers("t1", SKIPPED, IGNORED)
    assert "test_a.py: test_total is now skipped." in told and "dist/a.js" in told
    assert run.ends().reason is None and len(run.all(e.WorkReturned)) == 1
    assert [found.path for found in run.all(e.FindingReported)] == ["dist/a.js"]  # the Merger reports the other


def test_a_finding_that_was_fixed_is_not_reported():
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
    run = Verified(assigned={"expects_change": expects_change})
    for _ in range(1 + expects_change):
        run.reply(says("All done!"))
        run.finish(fx.CommitWorktree, fx.Committed("fork", "t0"))
    assert run.ends().reason is None and not run.all(e.VerifyFinished)
    detail = "The subtask was expected to change files, and changed none."
    reported = e.FindingReported("nothing_changed", None, detail, subtask_id="a")
    assert run.recorded(e.FindingReported) == [reported] * expects_change


def test_a_change_that_was_expected_is_no_finding():
    run = Verified(assigned={"expects_change": True}, check="")
    run.answers("t1")
    assert run.ends().reason is None and not run.all(e.FindingReported)


def test_an_agent_that_changed_nothing_because_git_ignores_its_file_is_told_both():
    run = Verified(assigned={"expects_change": True})
    run.reads(message=write("dist/a.js"))
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, fx.Committed("fork", "t0"))
    run.finish(fx.Inspect, fx.Inspected(findings=(IGNORED,)))
    assert [found.kind for found in run.last(e.WorkReturned).findings] == ["ignored_file", "nothing_changed"]


def test_work_with_conflict_markers_goes_back_without_being_verified():
    run = Verified()
    run.answers("t1", MARKERS)
    assert run.recorded(e.WorkReturned) == [e.WorkReturned(False, (MARKERS,), subtask_id="a")]


def test_a_stop_beats_findings_that_would_have_gone_back():
    run = Verified(check="")
    run.reply(says("Done."))
    run.stop()
    run.commits("t1", SKIPPED)
    assert run.ends() == e.AiSubFlowCancelled("cancelled", "commit-t1", 1, subtask_id="a")
    assert not run.all(e.WorkReturned)


def test_a_subtask_that_failed_reports_no_findings():
    run = Verified(max_rounds=1)
    run.answers("t1", IGNORED, MARKERS)
    assert run.ends().reason == "conflict_markers" and not run.all(e.FindingReported)


def test_work_that_went_back_for_a_finding_can_still_go_back_for_its_own_verify():
    run = Verified(agent("a", verify="make own"))
    run.answers("t1", MARKERS)
    run.answers("t2")
    run.checks(FAILED, FAILED)
    assert "`make own` still fails" in run.answers("t3")


def test_an_agent_that_is_sent_back_before_its_worktree_is_ready_gets_one_at_its_fork():
    run = Verified(assigned={"expects_change": True})
    run.grant_without_worktree()
    run.reply(says("Nothing to do."))
    assert (run.last(e.WorkReturned).findings[0].kind, run.owed(fx.OpenWorktree).commit) == ("nothing_changed", "fork")


def test_a_finding_that_did_not_fit_in_one_message_is_told_in_the_next():
    marked = [Finding("conflict_markers", None, f"{n}.py", "It holds markers.") for n in range(MAX_TOLD + 1)]
    run = Verified(check="")
    run.answers("t1", *marked)
    run.answers("t2", marked[-1])  # the agent fixed all that it was told of
    assert run.last(e.AgentFinished).reason is None and marked[-1].path in run.last(e.AgentTold).text
