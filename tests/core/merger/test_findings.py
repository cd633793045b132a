"""What the Merger reports about the final commit, before its last word."""

import pytest

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.values import Finding
from support.merging import CHECK, FAILED, PASSED, Merging

TIP = "base+a+b"
SECRET = Finding("secret", "a", "a.py", "It holds a key.")
OLD_TESTS = fx.Inspected(tests=(("test_a.py", "a"), ("test_b.py", "b")), with_old_tests="old")


def checking(*results, check=CHECK):
    (merger := Merging("a", "b", check=check)).land("a", "b")
    merger.hear(e.CheckRequested())
    for result in results:
        merger.finish(fx.Check, result)
    return merger


def found(merger):
    merger.work()
    assert isinstance(merger.events[-1], e.MergerFinished)
    return [(event.kind, event.subtask_id, event.path) for event in merger.all(e.FindingReported)]


@pytest.mark.parametrize(("check", "results", "status"), [(CHECK, [PASSED], "passed"), ("", [], "not_run")])
def test_the_result_is_inspected_and_each_finding_is_reported_once(check, results, status):
    inspect = fx.Inspect("base", TIP, check, (("base+a", "a"), (TIP, "b")))
    assert checking(*results, check=check).answer(inspect, fx.Inspected(("a.py",), (SECRET, SECRET))) == [
        e.ResultInspected(TIP, ("a.py",), (SECRET, SECRET)),
        e.FindingReported("secret", "a.py", "It holds a key.", TIP, subtask_id="a"),
        e.MergerFinished(TIP, status),
    ]


def test_what_a_subtask_has_reported_is_not_reported_again():
    (merger := checking(PASSED)).hear(e.FindingReported("secret", "a.py", "Its own words.", subtask_id="a"))
    merger.finish(fx.Inspect, fx.Inspected(findings=(SECRET,)))
    assert len(found(merger)) == 1


def test_a_finding_that_lapsed_with_a_reopening_is_reported_anew():
    (merger := checking(FAILED, PASSED)).work()
    merger.hear(e.PlanReopened("merging"), e.CheckRequested())
    assert found(merger) == [("flaky_check", None, None)] * 2


def test_a_failed_result_is_inspected_but_its_old_tests_are_not_run():
    (merger := checking(FAILED, FAILED, FAILED, FAILED)).finish(fx.Inspect, OLD_TESTS)
    assert (merger.effects, merger.last(e.MergerFinished).check) == ([], "failed")


@pytest.mark.parametrize(
    ("output", "ids"), [("test_a.py ..  [50%]\nFAILED test_b.py::test_it", "b"), ("1 failed", "ab")]
)
def test_old_tests_that_fail_are_reported_by_name_or_else_all(output, ids):
    (merger := checking(PASSED)).finish(fx.Inspect, OLD_TESTS)
    for run in (1, 2):
        merger.answer(fx.Check("old", CHECK, run), fx.Checked(False, output))
    assert found(merger) == [("tests_changed", id, f"test_{id}.py") for id in ids]


def test_old_tests_that_pass_are_no_finding():
    (merger := checking(PASSED)).finish(fx.Inspect, OLD_TESTS)
    merger.answer(fx.Check("old", CHECK), PASSED)
    assert found(merger) == []


def test_each_file_that_the_passing_check_edited_is_reported():
    merger = checking(fx.Checked(True, "", changed=("x", "y")))
    assert found(merger) == [("check_changed_files", None, "x"), ("check_changed_files", None, "y")]


@pytest.mark.parametrize(
    ("command", "tree", "flaky"), [(CHECK, "tree", True), ("other", "tree", False), (CHECK, "", False)]
)
def test_a_verify_that_passed_on_the_same_tree_outweighs_a_failure(command, tree, flaky):
    (merger := checking()).hear(e.VerifyFinished("b", command, True, "fine", tree, subtask_id="b"))
    merger.finish(fx.Check, fx.Checked(False, "it broke", tree=tree))
    if flaky:
        assert (found(merger), merger.last(e.MergerFinished).check) == ([("flaky_check", None, None)], "passed")
    else:
        assert merger.effects == [fx.Check(TIP, CHECK, 2)]


def test_a_verify_that_failed_on_the_tree_that_passes_is_flaky():
    (merger := checking()).hear(e.VerifyFinished("b", CHECK, False, "it broke", "tree", subtask_id="b"))
    merger.finish(fx.Check, fx.Checked(True, "", tree="tree"))
    assert found(merger) == [("flaky_check", None, None)]


@pytest.mark.parametrize(("on_result", "expected"), [(FAILED, [("verify_failed", "a", None)]), (PASSED, [])])
def test_a_verify_that_failed_is_reported_unless_it_passes_on_the_result(on_result, expected):
    (merger := checking(PASSED)).hear(e.VerifyFinished("a", "make own", False, "it broke", subtask_id="a"))
    merger.finish(fx.Inspect, fx.Inspected())
    merger.answer(fx.Check(TIP, "make own"), on_result)
    assert found(merger) == expected and merger.last(e.CheckFinished).is_verify
