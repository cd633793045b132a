import pytest

from plait.core import effects as fx
from plait.core.coordinator import judge, ranking
from plait.core.coordinator.ranking import Entry
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import WorkEvidence

TEST = ("test_a.py", "test_edge")


def entry(number, verify="passed", tree=None, reason=None, **evidence):
    return Entry(number, WorkEvidence(verify=verify, tree=tree or str(number), **evidence), reason)


def best(found):
    return [each.number for each in found.best]


@pytest.mark.parametrize(
    ("entries", "left"),
    [
        ([entry(1, reason=Reason.GAVE_UP), entry(2, "failed"), entry(3, blocks=("secret",)), entry(4)], [4]),
        ([entry(1, reason=Reason.GAVE_UP), entry(2, "failed"), entry(3, "failed")], [2, 3]),
        ([entry(1, tree="same"), entry(2, tree="same"), entry(3)], [1, 3]),
    ],
)
def test_flawed_attempts_are_left_out_if_any_other_is_left_and_equal_trees_count_once(entries, left):
    assert best(ranking.by_own_evidence(entries)) == left


@pytest.mark.parametrize(
    ("second", "third", "left"),
    [(True, False, [1, 2]), (False, False, [1, 2, 3]), (None, False, [1, 2, 3]), (True, None, [1, 2, 3])],
)
def test_a_test_counts_only_if_it_loads_and_another_attempt_passes_it(second, third, left):
    tied = ranking.by_own_evidence([entry(1, tests=(TEST,)), entry(2), entry(3)])
    runs = {
        (n, 1): e.TestsCrossed(n, 1, passed, (TEST,) * (passed is False)) for n, passed in ((2, second), (3, third))
    }
    assert ranking.cross_checks_needed(tied.best) == list(runs)
    assert best(ranking.by_tests(tied, runs)) == left


@pytest.mark.parametrize(("output", "passed"), [("AssertionError: 1 != 2", False), ("ImportError: no clamp", None)])
def test_a_test_that_cannot_load_has_not_failed(output, passed):
    assert ranking.cross_checked(2, 1, fx.Checked(False, output)).passed is passed


def test_the_judge_reads_the_diffs_in_no_fixed_order():
    tasks = [judge.task("Do it", "Do it", {1: f"+{n}", 2: f"-{n}"}, 1000) for n in range(20)]
    assert {task.index("Attempt 1") < task.index("Attempt 2") for task in tasks} == {True, False}


def test_a_generated_file_hides_no_code_from_the_judge():
    files = [f"diff --git a/{name} b/{name}\n+{text}" for name, text in enumerate(["x" * 10**5, "code", "y" * 10**5])]
    assert "+code" in judge.task("Do it", "Do it", {1: "\n".join(files), 2: ""}, 20_000)
