"""An agent answers for its work: it may give up, and what it calls done is inspected and verified first."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.values import Finding, WorkEvidence
from support.sample import agent
from support.subtasks import FAILED, IDS, PASSED, Verified, shell, write
from support.table import calls, context

SKIPPED = Finding("tests_changed", None, "test_a.py", "test_total is now skipped.")


def test_an_agent_that_gives_up_fails_with_its_reason_and_keeps_its_work_unverified():
    run = Verified()
    run.reads()
    run.reply(calls(("give_up", {"reason": "The API is gone."}), ("read_file", {"path": "a"})))
    ended = run.leave()
    assert (ended.reason, ended.output, ended.commit) == ("gave_up", "The API is gone.", "work")


def test_work_that_passes_is_verified_once_in_its_own_worktree():
    run = Verified()
    run.answers("t1")
    assert run.checks(PASSED) == [fx.Check("commit-t1", "make test", holder=run.address, since="fork")]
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
    assert run.checks(FAILED, PASSED)[1] == fx.Check("fork", "make test", reuse_failure=True, may_recall=True)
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
    run.stop()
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


@pytest.mark.parametrize(
    ("result", "recorded"),
    [
        (fx.Checked(True, "3 passed", tree="t1"), (True, "3 passed", "t1", False)),
        (fx.Checked(False, "1 failed"), (False, "1 failed", "", False)),
        (fx.Failed("sandbox", "It did not start."), (False, "It did not start.", "", True)),
    ],
)
def test_the_merger_hears_each_result_with_its_tree_so_that_it_need_not_run_the_check_again(result, recorded):
    run = Verified()
    run.answers("t1")
    run.checks(result)
    assert run.recorded(e.VerifyFinished) == [e.VerifyFinished("commit-t1", "make test", *recorded, subtask_id="a")]


def test_a_verify_whose_setup_fails_fails_the_subtask_and_keeps_its_commit():
    run = Verified()
    run.answers("t1")
    run.checks(fx.Failed("setup_failed", "npm ci failed."))
    ended = run.ends()
    assert (ended.reason, ended.output, ended.commit) == ("setup_failed", "npm ci failed.", "commit-t1")


def test_a_resume_with_another_check_does_not_count_the_old_ones_result():
    run = Verified()
    run.answers("t1")
    run.checks(PASSED)
    run.restart(context(check="make all"))
    assert run.budget_request.slot == "wanted"
    run.grant()
    assert run.owed(fx.Check) == fx.Check("commit-t1", "make all", holder=run.address, since="fork")


def test_a_restart_during_verify_gives_up_the_slot():
    run = Verified()
    run.answers("t1")
    run.restart()
    assert run.recorded(e.AgentSuspended) == [e.AgentSuspended("restart", **IDS)]


@pytest.mark.parametrize(("max_rounds", "goes_back"), [(2, False), (3, True)])
def test_work_goes_back_only_with_a_round_left_to_edit_and_another_to_answer(max_rounds, goes_back):
    run = Verified(max_rounds=max_rounds, check="")
    run.answers("t1", SKIPPED)
    assert bool(run.all(e.WorkReturned)) == goes_back


@pytest.mark.parametrize(("seconds", "goes_back"), [(99, True), (100, False)])
def test_work_goes_back_only_with_time_left(seconds, goes_back):
    (run := Verified(max_time=100, check="")).grant()
    run.now = seconds
    run.answers("t1", SKIPPED)
    assert bool(run.all(e.WorkReturned)) == goes_back


@pytest.mark.parametrize(("own", "at_fork"), [(None, PASSED), ("make own", FAILED)])
def test_the_agent_gets_8000_characters_of_a_long_failure(own, at_fork):
    run = Verified(agent("a", verify=own))
    run.answers("t1")
    run.checks(fx.Checked(False, "§" * 20_000), at_fork)
    assert run.answers("t2").count("§") == 8000


def test_an_own_verify_that_failed_at_the_fork_too_is_named_as_still_failing():
    run = Verified(agent("a", verify="make own"))
    run.answers("t1")
    run.checks(FAILED, FAILED)
    finding = Finding(
        "verify_failed", None, None, f"The verify `make own` still fails. It fails with:\n{FAILED.output}", blocks=True
    )
    assert run.recorded(e.WorkReturned) == [e.WorkReturned(False, (finding,), subtask_id="a")]


@pytest.mark.parametrize(
    ("own", "setting", "results"),
    [
        ("make own", None, [PASSED]),
        ("make own", None, [fx.Failed("sandbox", "It did not start.")]),
        ("make test", None, [FAILED, FAILED]),
        (None, "make quick", [FAILED, FAILED]),
    ],
    ids=["it passes", "it could not run", "it is only the check", "it is the plan's"],
)
def test_no_other_verify_is_held_against_the_agent(own, setting, results):
    run = Verified(agent("a", verify=own), verify=setting)
    run.answers("t1")
    run.checks(*results)
    assert run.ends().reason is None and not run.all(e.WorkReturned)


def test_an_own_verify_that_the_agent_broke_is_not_told_again_as_a_finding():
    run = Verified(agent("a", verify="make own"))
    run.answers("t1")
    run.checks(FAILED, PASSED)
    run.answers("t1")
    assert run.ends().reason is None
    assert run.recorded(e.WorkReturned) == [e.WorkReturned(True, subtask_id="a")]


def test_work_that_went_back_is_committed_again_with_whatever_the_verify_left_in_the_worktree():
    run = Verified()
    run.answers("t1")
    run.checks(FAILED, PASSED)
    run.stop()
    assert run.owed(fx.CommitWorktree).only is None
    assert run.leave().commit == "work"


def runs(run, command, code=0):
    run.reply(shell(command))
    if not run.owed(fx.RunCommand):
        run.grant()
    run.finish(fx.RunCommand, fx.Exited(code, "3 passed"))


def test_the_agents_own_run_counts_if_it_has_only_read_since():
    runs(run := Verified(confined=True), "make  test 2>&1")
    run.reads()
    run.answers("t1")
    (verified,) = run.recorded(e.VerifyFinished)
    assert replace(verified, output="") == e.VerifyFinished("commit-t1", "make test", True, "", subtask_id="a")
    assert "3 passed" in verified.output and run.ends().evidence.verify == "passed"


@pytest.mark.parametrize(
    ("command", "code", "edits"), [("make test", 1, False), ("make", 0, False), ("make test", 0, True)]
)
def test_any_other_run_counts_for_nothing(command, code, edits):
    runs(run := Verified(confined=True), command, code)
    if edits:
        run.reads(message=write("a.py"))
    run.answers("t1")
    assert run.owed(fx.Check) and not run.all(e.VerifyFinished)


@pytest.mark.parametrize(
    ("own", "at_fork", "verdict"),
    [(None, FAILED, "failed_before"), (None, PASSED, "failed"), ("make own", FAILED, "failed")],
)
def test_an_attempt_ends_with_the_evidence_on_its_work(own, at_fork, verdict):
    secret = Finding("secret", None, ".env", "It has a key.", blocks=True)
    run = Verified(agent("a", verify=own))
    run.answers("t1", secret)
    run.checks(FAILED, at_fork)
    while not run.owed(fx.ReleaseWorktree):
        run.answers("t1", secret)
    assert run.ends().evidence == WorkEvidence("t1", verdict, ("secret", *["verify_failed"] * bool(own)))
