"""The message that a plan leaves: Plait's facts, under a story that a model may tell."""

import pytest

from plait_protocol import events as e
from plait_protocol.commands import Drop, Redo
from plait_protocol.values import Delta, EarlierWork
from support.coordinating import OPENED, Running
from support.sample import agent

A, B = agent("a"), agent("b")
PASSED = e.MergerFinished("tip", "passed")


def landed(run, *ids, answer=""):
    for id in ids:
        run.ends(id, answer=answer)
        run.lands(id)
    return run


def summary(run):
    run.hear(PASSED)
    return run.last(e.AiCompleted).summary


def settled(run, resolution, by, evidence=None):
    """`b` has conflicted with `a`, and lands with its resolution."""
    run.hear(
        OPENED,
        e.AiConflictDetected("c1", 1, "x.py", "file", "a", "b", "", "", incoming="b"),
        e.AiConflictResolved("c1", resolution, by, "resolved", evidence),
        e.CaseClosed(1, Delta("resolved", "after a")),
        e.WorkLanded("subtask/b", "after b", resolutions=1, subtask_id="b"),
    )


def merges_listed(run):
    return summary(run).partition("Conflicts, and who settled them:\n")[2].partition("\n\n")[0].splitlines()


def test_each_missing_subtask_is_listed_with_its_fate():
    run = Running(A, agent("fails"), agent("stopped"), agent("loses"), agent("unwanted"), agent("next", "fails"))
    run.ends("a", answer=" Added it.\n\nAnd a test.\n")
    run.ends("fails", "gave_up", "No such API")
    run.cancel_subtask("stopped")
    run.lands("a")
    landed(run, "loses", "unwanted").hear(OPENED, e.CaseClosed(1, dropped=("loses",)))
    run.amend(Drop("unwanted"), running=False)
    assert summary(run).splitlines() == [
        "- a: done",
        "  > Added it.",
        "  >",
        "  > And a test.",
        "",
        "Not in the result:",
        "- fails failed (the agent gave up)",
        "  > No such API",
        "- stopped was stopped.",
        "- loses was dropped to settle a conflict.",
        "- unwanted was dropped.",
        "- next did not run: what it builds on is missing.",
        "",
        "The check passed.",
    ]


def test_what_the_replanner_changed_is_listed_and_is_not_missing():
    run = Running(A, agent("c", "a"), replans=2)
    for failure, replacement in (("a", "a2"), ("a2", "a3")):
        run.ends(failure, "gave_up")
        run.submit({"id": replacement})
        run.release_planner()
    landed(run, "a3").hear(PASSED)
    assert run.last(e.AiCompleted).summary == (
        "- a3: done\n\n"
        "Changed in the plan:\n"
        "- a failed, and the planner replaced it.\n"
        "- The planner took out c, which had not started.\n"
        "- a2 failed, and the planner replaced it.\n\n"
        "The check passed."
    )


def test_long_answers_are_cut_short():
    (run := Running(A, B)).ends("b", "gave_up", "y" * 1000)
    text = summary(landed(run, "a", answer="x" * 1000))
    assert "400 characters cut" in text and "700 characters cut" in text


@pytest.mark.parametrize(("count", "doubt"), [(1, "1 finding"), (2, "2 findings")])
def test_a_passing_check_is_qualified_by_its_findings(count, doubt):
    run = landed(Running(A), "a")
    run.hear(*(e.FindingReported("large_file", f"{n}.bin", "") for n in range(count)))
    assert summary(run) == f"- a: done\n\nThe check passed, with {doubt}."


class TestConflicts:
    @pytest.fixture
    def run(self):
        (run := landed(Running(A, B, agent("c")), "a")).ends("b")
        return run

    @pytest.mark.parametrize(
        ("decision", "how"),
        [
            (("a", "user"), "the user left out the lines of b that conflicted"),
            (("b", "reviewer"), "the Reviewer left out the lines of a that conflicted"),
            (("merged", "reviewer"), "merged by the Reviewer"),
            (("merged", "reviewer", "reviewed"), "merged by the Merger, and read and accepted by the Reviewer"),
            (("manual", "user"), "merged by the user, by hand"),
            (
                ("merged", "merger", "independent"),
                "merged by the Merger alone, since the two changes are independent and the check passes",
            ),
        ],
    )
    def test_each_merge_that_git_could_not_do_is_listed_with_who_settled_it(self, run, decision, how):
        settled(run, *decision)
        assert merges_listed(landed(run, "c")) == [f"- x.py (a and b): {how}."]

    def test_those_of_the_unapplied_plans_beneath_are_listed_too(self):
        run = Running(A, earlier_work=EarlierWork("start", settled=("In plan p0, y.py was merged.",)))
        assert merges_listed(landed(run, "a")) == ["- In plan p0, y.py was merged."]

    @pytest.mark.parametrize(("redone", "stands"), [("a", False), ("b", False), ("c", True)])
    def test_a_decision_lapses_when_either_side_is_done_again(self, run, redone, stands):
        settled(run, "a", "user")
        landed(run, "c").amend(Redo(redone), running=False)
        run.ends(redone)
        for id in "abc"["abc".index(redone) :]:
            run.hear(e.WorkLanded(f"subtask/{id}", f"again {id}", resolutions=0, subtask_id=id))
        assert bool(merges_listed(run)) == stands
        assert ("the choice `a` for conflict c1 is set aside" in run.last(e.AiCompleted).summary) != stands
