"""What the Merger reports about the final commit, before its last word."""

import pytest

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.values import EarlierWork, Finding, SubtaskSpec
from support.merging import CHECK, FAILED, PASSED, Merging, together
from support.sample import agent

TIP = "base+a+b"
SECRET = Finding("secret", "a", "a.py", "It holds a key.")
OLD_TESTS = fx.Inspected(tests=(("test_a.py", "a"), ("test_b.py", "b")), with_old_tests="old")

EARLIER = "From an earlier plan that this one brings along:"


def checking(*results, check=CHECK, a="a", earlier_work=None):
    (merger := Merging(a, "b", check=check, earlier_work=earlier_work)).land("a", "b")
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


def test_a_flaky_check_is_reported_with_the_output_of_the_run_that_failed():
    (merger := checking(FAILED, PASSED)).work()
    assert merger.last(e.FindingReported).detail.endswith("it broke")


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
    assert all(event.detail for event in merger.all(e.FindingReported))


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
        assert merger.owed(fx.Check) is None
        assert (found(merger), merger.last(e.MergerFinished).check) == ([("flaky_check", None, None)], "passed")
    else:
        assert merger.effects == [fx.Check(TIP, CHECK, 2)]


def test_a_verify_that_failed_on_the_tree_that_passes_is_flaky():
    (merger := checking()).hear(e.VerifyFinished("b", CHECK, False, "it broke", "tree", subtask_id="b"))
    merger.finish(fx.Check, fx.Checked(True, "", tree="tree"))
    assert found(merger) == [("flaky_check", None, None)]


@pytest.mark.parametrize(("on_result", "expected"), [(FAILED, [("verify_failed", "a", None)]), (PASSED, [])])
def test_a_verify_that_failed_is_reported_unless_it_passes_on_the_result(on_result, expected):
    merger = checking(PASSED, a=agent("a", verify="make own"))
    merger.hear(e.VerifyFinished("a", "make own", False, "it broke", subtask_id="a"))
    merger.finish(fx.Inspect, fx.Inspected())
    merger.answer(fx.Check(TIP, "make own"), on_result)
    assert found(merger) == expected and merger.last(e.CheckFinished).is_verify


def test_a_check_that_served_as_verify_and_has_been_replaced_is_not_run_again():
    (merger := checking(PASSED)).hear(e.VerifyFinished("a", "a check with a typo", False, "it broke", subtask_id="a"))
    merger.finish(fx.Inspect, fx.Inspected())
    assert (merger.work(), found(merger)) == ([], [])


def test_a_verify_that_never_ran_on_its_subtasks_work_is_run_on_the_result():
    (merger := checking(PASSED, a=agent("a", verify="make own"))).finish(fx.Inspect, fx.Inspected())
    merger.answer(fx.Check(TIP, "make own"), FAILED)
    assert found(merger) == [("verify_failed", "a", None)]


@pytest.mark.parametrize(("commit", "run_again"), [("a", False), ("base", True)], ids=["its work", "only its fork"])
def test_a_verify_counts_as_passed_if_it_passed_on_its_subtasks_work(commit, run_again):
    merger = checking(PASSED, a=agent("a", verify="make own"))
    merger.hear(e.VerifyFinished(commit, "make own", True, "fine", subtask_id="a"))
    assert merger.work() == ([TIP] if run_again else [])


def test_a_verify_that_failed_is_reported_for_work_that_landed_after_a_repair_too():
    (merger := Merging("a", agent("b", verify="make own"), check=CHECK, review="off")).land("a")
    merger.hear(e.CheckRequested())
    merger.work(together("a"))
    merger.decide(1, "manual", "repair")
    merger.work()
    merger.hear(e.PlanReopened("executing"), e.VerifyFinished("b", "make own", False, "it broke", subtask_id="b"))
    merger.land("b")
    merger.hear(e.CheckRequested())
    merger.finish(fx.Check, PASSED)
    merger.work(together("b", unless=None))
    assert found(merger) == [("verify_failed", "b", None)]


class TestEarlierWork:
    """A follow-up's result holds the unapplied plans that it builds on, so their findings are its own too."""

    def inspected(self, own=fx.Inspected(), whole=fx.Inspected(), **earlier):  # noqa: B008
        merger = checking(PASSED, earlier_work=EarlierWork("first base", **earlier))
        steps = ("base+a", "a"), (TIP, "b")
        merger.answer(fx.Inspect("base", TIP, CHECK, steps), own)
        merger.answer(fx.Inspect("first base", TIP, CHECK, (("base", None), *steps)), whole)
        return merger

    def details(self, merger):
        return [event.detail for event in merger.all(e.FindingReported)]

    def test_it_is_inspected_too_and_only_what_it_brought_in_is_said_to_be_earlier(self):
        old, new = (
            Finding(FindingKind("secret"), None, "old.py", "It holds a token."),
            Finding("secret", "b", "b.py", "So does it."),
        )
        merger = self.inspected(fx.Inspected(findings=(SECRET,)), fx.Inspected(findings=(old, new)))
        assert found(merger) == [("secret", "a", "a.py"), ("secret", None, "old.py"), ("secret", "b", "b.py")]
        assert self.details(merger) == [SECRET.detail, f"{EARLIER} {old.detail}", new.detail]

    def test_it_is_inspected_even_if_the_follow_up_changed_nothing(self):
        (merger := Merging("a", earlier_work=EarlierWork("first base"))).hear(e.CheckRequested())
        assert merger.effects == [fx.Inspect("first base", "base", "", (("base", None),))]

    def test_a_finding_that_no_commit_shows_is_carried_over_until_its_file_is_in_the_result(self):
        ignored = tuple(
            Finding(FindingKind("ignored_file"), None, path, "Git ignores it.") for path in ("added.env", "left.env")
        )
        merger = self.inspected(fx.Inspected(changed_files=("added.env",)), findings=ignored)
        assert found(merger) == [("ignored_file", None, "left.env")]

    def test_findings_of_one_kind_and_file_become_one_that_says_each_thing_once(self):
        denied = (Finding(FindingKind("call_denied"), None, None, text) for text in ("No curl.", "No rm.", "No curl."))
        merger = self.inspected(findings=(*denied, Finding(FindingKind("flaky_check"), None, None, "It wavered.")))
        assert found(merger) == [("call_denied", None, None), ("flaky_check", None, None)]
        assert self.details(merger) == [f"{EARLIER} No curl.\nNo rm.", f"{EARLIER} It wavered."]

    def test_each_verify_that_it_failed_is_run_on_the_result_and_reported_if_it_still_fails(self):
        merger = self.inspected(failed_verifies=("make fixed", "make broken"))
        merger.answer(fx.Check(TIP, "make fixed"), PASSED)
        merger.answer(fx.Check(TIP, "make broken"), FAILED)
        assert found(merger) == [("verify_failed", None, None)]
        [detail] = self.details(merger)
        assert "make broken" in detail and "it broke" in detail and "make fixed" not in detail


def blocking(merger):
    merger.work()
    return [(event.kind, event.path) for event in merger.all(e.FindingReported) if event.blocks]


AUTHORS = pytest.mark.parametrize(
    ("author", "is_agent"),
    [(agent("a"), True), (SubtaskSpec("a", run="make"), False), (SubtaskSpec("a", commit="theirs"), False)],
)


@AUTHORS
def test_a_secret_blocks_in_any_work_and_the_rest_only_in_an_agents(author, is_agent):
    kinds = ("likely_secret", "tests_changed", "syntax_error")
    findings = tuple(Finding(kind, "a", "a.py", "Look.", blocks=True) for kind in kinds)
    (merger := checking(PASSED, a=author)).finish(fx.Inspect, fx.Inspected(findings=findings))
    assert blocking(merger) == [(kind, "a.py") for kind in (kinds if is_agent else kinds[:1])]


@AUTHORS
def test_an_edit_by_the_check_blocks_if_an_agent_caused_it_and_the_base_is_spared_it(author, is_agent):
    merger = checking(fx.Checked(True, "", changed=("a.py", "stamp")), a=author)
    merger.finish(fx.Inspect, fx.Inspected())
    merger.answer(fx.Check("base", CHECK), fx.Checked(True, "", changed=("stamp",)))
    assert blocking(merger) == [("check_changed_files", "a.py")] * is_agent


def test_what_blocked_an_earlier_plan_blocks_its_follow_up_while_it_is_there():
    skipped, fixed, users = (
        Finding(FindingKind("tests_changed"), None, path, "Skipped.", blocks=True) for path in "xyz"
    )
    refused = Finding(FindingKind("hook_refused"), None, None, "No.", blocks=True)
    merger = checking(PASSED, earlier_work=EarlierWork("first", (skipped, fixed, refused)))
    merger.finish(fx.Inspect, fx.Inspected())
    merger.finish(fx.Inspect, fx.Inspected(findings=(skipped, users)))
    assert blocking(merger) == [("tests_changed", "x"), ("hook_refused", None)]
    assert len(found(merger)) == 3
