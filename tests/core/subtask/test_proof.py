"""What runs beside `verify`, and after it: the new tests without their code, and the user's hooks."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.messages import Done
from plait_protocol import events as e
from plait_protocol.values import HookResult, NewTests
from support.sample import agent
from support.subtasks import FAILED, PASSED, Verified
from support.table import says

SURE = NewTests((("test_half.py", "test_half"), ("test_half.py", "test_odd")), "without")
UNSURE = replace(SURE, made_to_fail="failing")
NOT_LOADED, NAMED = fx.Checked(False, "test_half.py: ImportError"), fx.Checked(False, "FAILED test_odd")
REFUSED = HookResult("pre-commit", "refused", "a.py:1: unused import")


def answers(run, tree="t1", **inspected):
    asked = run.reply(says("Done."))
    run.finish(fx.CommitWorktree, fx.Committed(f"commit-{tree}", tree))
    run.finish(fx.Inspect, fx.Inspected(**inspected))
    return asked.messages[-1].content


def owed_checks(run):
    return [effect for effect in run.core.owed() if isinstance(effect, fx.Check)]


def reported(run):
    assert run.ends().reason is None
    return [(found.kind, found.blocks) for found in run.all(e.FindingReported)]


def test_the_new_tests_run_beside_verify_and_either_may_end_first():
    answers(run := Verified(), new_tests=SURE)
    verify, without_code = owed_checks(run)
    assert verify.commit == "commit-t1"
    assert without_code == fx.Check(
        "without", "make test", 1, None, True, True, only=run.last(e.WorkInspected).new_tests.tests
    )
    run.receive(Done(without_code, NAMED))
    assert owed_checks(run) == [verify]


@pytest.mark.parametrize(
    ("new_tests", "results", "commits"),
    [
        (SURE, [NOT_LOADED], ["without"]),
        (UNSURE, [NAMED], ["without"]),
        (UNSURE, [NOT_LOADED, FAILED], ["without", "failing"]),
        (SURE, [fx.Failed("workspace_error", "The disk is full.")], ["without"]),
    ],
)
def test_one_failure_that_is_a_tests_own_is_enough(new_tests, results, commits):
    answers(run := Verified(), new_tests=new_tests)
    assert [check.commit for check in run.checks(PASSED, *results)[1:]] == commits
    assert reported(run) == [] and not run.all(e.WorkReturned)


@pytest.mark.parametrize(("results", "why"), [([PASSED], "pass without it"), ([NOT_LOADED, PASSED], "are never run")])
def test_tests_that_prove_nothing_are_told_once_and_then_reported_with_no_further_run(results, why):
    answers(run := Verified(), new_tests=UNSURE)
    run.checks(PASSED, *results)
    run.restart()
    assert why in answers(run, new_tests=UNSURE)
    assert reported(run) == [("tests_prove_nothing", False)]


def test_an_agent_that_then_writes_a_real_test_leaves_no_finding():
    answers(run := Verified(), new_tests=SURE)
    run.checks(PASSED, PASSED)
    answers(run, "t2", new_tests=replace(SURE, without_code="better"))
    run.checks(PASSED, NAMED)
    assert reported(run) == []


def test_a_verify_that_runs_no_tests_leaves_the_last_word_to_the_check():
    answers(run := Verified(agent("a", verify="make lint")), new_tests=SURE)
    assert [check.command for check in run.checks(PASSED, PASSED, NAMED)] == ["make lint", "make lint", "make test"]
    assert reported(run) == []


def test_nothing_more_is_run_for_work_that_fails_its_verify():
    answers(run := Verified(), new_tests=UNSURE)
    assert [check.commit for check in run.checks(FAILED, PASSED, NOT_LOADED)] == ["commit-t1", "fork", "without"]
    assert run.recorded(e.WorkReturned) == [e.WorkReturned(True, subtask_id="a")]


def test_a_lost_cluster_is_no_result_of_the_new_tests():
    answers(run := Verified(), new_tests=SURE)
    run.checks(PASSED, fx.Failed("cluster_lost", "It is gone."))
    assert run.ends().reason == "cluster_lost" and not run.all(e.NewTestsRan)


def test_an_empty_verify_turns_off_the_new_tests_and_the_hooks():
    answers(run := Verified(verify=""), new_tests=SURE, has_hooks=True)
    assert reported(run) == []


@pytest.mark.parametrize(("check", "unconfined"), [("make test", True), ("", False)])
def test_the_hooks_run_after_verify_and_unconfined_only_where_the_user_was_asked(check, unconfined):
    answers(run := Verified(check=check), has_hooks=True)
    run.checks(*[PASSED] * bool(check))
    assert run.finish(fx.RunHooks, fx.HooksRan(())) == fx.RunHooks("fork", "commit-t1", unconfined)
    assert reported(run) == []


def refuses(run, *results):
    told = answers(run, has_hooks=True)
    run.finish(fx.RunHooks, fx.HooksRan(results))
    return told


def test_a_refusal_goes_back_to_the_agent_and_blocks_if_it_stays():
    refuses(run := Verified(check=""), REFUSED)
    assert "unused import" in refuses(run, REFUSED)
    assert reported(run) == [("hook_refused", True)]


def test_a_hook_that_keeps_finding_new_faults_sends_work_back_three_times():
    run = Verified(check="")
    for number in range(4):
        refuses(run, replace(REFUSED, output=f"{number} faults"))
    assert reported(run) == [("hook_refused", True)]


@pytest.mark.parametrize(
    ("result", "blocks", "only_in_history"),
    [(HookResult("commit-msg", "refused"), True, True), (HookResult("pre-commit", "rewrote", "+x"), False, False)],
)
def test_a_squash_cures_a_refused_message_and_a_hook_that_only_edits_blocks_nothing(result, blocks, only_in_history):
    refuses(run := Verified(check="", max_rounds=1), result)
    assert reported(run) == [("hook_refused", blocks)]
    assert run.last(e.FindingReported).only_in_history == only_in_history


def test_a_hook_that_cannot_run_stops_nothing():
    refuses(run := Verified(check=""), HookResult("pre-commit", "not_run", "lint: not found"))
    assert reported(run) == [] and not run.all(e.WorkReturned)


def test_an_agent_is_told_of_the_files_that_the_check_edits_and_leaves_alone_at_the_fork():
    answers(run := Verified())
    run.checks(fx.Checked(True, "", changed=("a.py", "stamp")), fx.Checked(True, "", changed=("stamp",)))
    assert [(found.kind, found.path) for found in run.last(e.WorkReturned).findings] == [
        ("check_changed_files", "a.py")
    ]
    assert not run.last(e.WorkReturned).verify_failed
