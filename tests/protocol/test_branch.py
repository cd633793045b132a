import pytest
from msgspec.structs import replace

from plait_protocol import events as e
from plait_protocol.branch import PlanBranch
from plait_protocol.values import Delta


def lands(id, commit=None, paths=("file",)):
    requested = e.MergeRequested(Delta(f"work of {id}"), "", subtask_id=id)
    return requested, e.WorkLanded(f"subtask/{id}", commit or f"after {id}", paths, subtask_id=id)


def folded(*events):
    return PlanBranch("base", (replace(event, seq=seq) for seq, event in enumerate(events, 1)))


def steps(landings):
    return [landed.step for landed in landings]


BY_CONFLICT, DROP = e.CaseClosed(1, dropped=("B",)), e.PlanAmended("user", dropped=("B",))
REDO = e.PlanAmended("user", restarted=("B",))


@pytest.mark.parametrize(
    ("withdrawal", "dropped"), [(BY_CONFLICT, {"B": "conflict"}), (DROP, {"B": "user"}), (REDO, {})]
)
def test_every_withdrawal_cuts_the_branch_back_and_displaces_later_work(withdrawal, dropped):
    branch = folded(*lands("A"), *lands("B"), e.WorkLanded("repair/1", "repaired"), *lands("C"))
    assert steps(branch.apply(withdrawal)) == ["subtask/B", "repair/1", "subtask/C"]
    assert (branch.tip, branch.withdrawn, branch.dropped) == ("after A", {"after B": "B"}, dropped)
    assert [branch.is_merged(id) for id in "ABC"] == [True, False, True]
    assert [bool(branch.landing(id)) for id in "ABC"] == [True, False, False]
    assert list(branch.tips) == ["base", "after A", "after B", "repaired", "after C"]


def test_work_that_landed_twice_is_withdrawn_with_both_commits():
    again = e.WorkLanded("subtask/C", "C again", ("file",), subtask_id="C")
    branch = folded(*lands("B"), *lands("C"), BY_CONFLICT, again, e.PlanAmended("user", dropped=("C",)))
    assert (branch.tip, branch.withdrawn) == ("base", {"after B": "B", "after C": "C", "C again": "C"})


def test_a_step_that_changed_nothing_withdraws_no_commit():
    assert folded(*lands("A"), *lands("B", "after A", paths=()), DROP).withdrawn == {}


def test_a_redo_that_makes_the_same_commit_is_no_longer_withdrawn():
    branch = folded(*lands("B"), DROP, REDO, *lands("B"))
    assert (branch.withdrawn, branch.dropped, branch.is_merged("B")) == ({}, {}, True)


def test_work_that_never_landed_leaves_the_branch_as_it_is():
    branch = folded(*lands("A"), lands("B")[0])
    assert list(branch.work) == ["A", "B"] and not branch.is_merged("B")
    assert branch.apply(BY_CONFLICT) == []
    assert (branch.tip, list(branch.work)) == ("after A", ["A"])


def test_an_earlier_tip_has_only_steps_that_are_still_on_the_branch():
    branch = folded(*lands("A"), *lands("B"))
    assert [branch.tip_at(seq) for seq in (1, 2, 3, 4)] == ["base", "after A", "after A", "after B"]
    branch.apply(DROP)
    assert branch.tip_at(4) == "after A"


def test_a_new_base_displaces_every_step_and_withdraws_none():
    branch = folded(*lands("A"), *lands("B"))
    assert steps(branch.move_base("newer")) == ["subtask/A", "subtask/B"]
    assert (branch.tip, branch.tip_at(99), branch.landing("A"), branch.withdrawn) == ("newer", "newer", None, {})
    branch.apply(e.WorkLanded("subtask/A", "A on newer", subtask_id="A"))
    assert (branch.tip, branch.is_merged("B"), "newer" in branch.tips) == ("A on newer", True, True)
