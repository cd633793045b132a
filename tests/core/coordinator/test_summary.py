"""The message that a plan leaves: Plait's facts, under a story that a model may tell."""

import pytest

from plait_protocol import events as e
from plait_protocol.commands import Drop, Redo
from support.coordinating import Running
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


def settled(run, id, resolution, by, *, kind="file", path="x.py", sides=("a", "b"), incoming="b"):
    conflict = e.AiConflictDetected(id, 1, path, kind, *sides, "", "", incoming=incoming)
    run.hear(conflict, e.AiConflictResolved(id, resolution, by))


def changed_in_merging(run):
    return summary(run).partition("Changed in merging:\n")[2].partition("\n\n")[0].splitlines()


def test_each_missing_subtask_is_listed_with_its_fate():
    run = Running(A, agent("fails"), agent("stopped"), agent("loses"), agent("unwanted"), agent("next", "fails"))
    run.ends("a", answer=" Added it.\n\nAnd a test.\n")
    run.ends("fails", "gave_up", "No such API")
    run.cancel_subtask("stopped")
    run.lands("a")
    landed(run, "loses", "unwanted").hear(e.CaseClosed(1, dropped=("loses",)))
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
        return landed(Running(A, B), "a", "b")

    @pytest.mark.parametrize(
        ("kind", "resolution", "by", "line"),
        [
            ("file", "a", "user", "In x.py, the lines of b that conflicted with a were left out."),
            ("file", "b", "reviewer", "In x.py, the lines of a that conflicted with b were left out."),
            ("file", "merged", "reviewer", "The Reviewer settled a conflict of a and b in x.py."),
            ("file", "manual", "user", "The user settled a conflict of a and b in x.py."),
            ("semantic", "manual", "user", "The user edited the result, since a and b had broken the check."),
        ],
    )
    def test_a_decision_that_overrules_a_subtask_is_told(self, run, kind, resolution, by, line):
        settled(run, "c1", resolution, by, kind=kind)
        assert changed_in_merging(run) == [f"- {line}"]

    @pytest.mark.parametrize(
        ("kind", "resolution", "by"),
        [("file", "merged", "merger"), ("semantic", "a", "user"), ("semantic", "b", "user")],
    )
    def test_one_that_the_merger_settles_or_that_drops_a_side_needs_no_line(self, run, kind, resolution, by):
        settled(run, "c1", resolution, by, kind=kind)
        assert changed_in_merging(run) == []

    @pytest.mark.parametrize(
        ("later", "replaces"),
        [
            ({}, True),
            ({"sides": ("c", "b")}, True),
            ({"sides": ("b", "c"), "incoming": "a"}, True),
            ({"sides": ("a", "c")}, False),
            ({"path": "y.py"}, False),
            ({"kind": "semantic"}, False),
        ],
    )
    def test_a_decision_is_replaced_only_when_the_same_merge_conflicts_in_the_same_file(self, run, later, replaces):
        settled(run, "c1", "a", "user")
        settled(run, "c2", "manual", "user", **later)
        assert len(changed_in_merging(run)) == (1 if replaces else 2)

    @pytest.mark.parametrize(("redone", "stands"), [("a", False), ("b", False), ("c", True)])
    def test_a_decision_lapses_when_either_side_is_done_again(self, redone, stands):
        run = landed(Running(A, B, agent("c")), "a", "b", "c")
        settled(run, "c1", "a", "user")
        run.amend(Redo(redone), running=False)
        run.ends(redone)
        run.lands(*"abc"["abc".index(redone) :])
        assert bool(changed_in_merging(run)) == stands
