"""The message that a plan leaves: Plait's facts, under a story that a model may tell."""

import pytest

from plait.core import effects as fx
from plait.core.messages import Limited, OverBudget, ProviderLimit, Reopen
from plait_protocol import events as e
from plait_protocol.commands import Drop, Redo
from plait_protocol.settings import ModelProfile
from support.coordinating import Running, planned
from support.sample import agent
from support.table import context, says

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


class TestTheStory:
    @pytest.fixture
    def run(self):
        return landed(planned({"id": "a"}, replans=0), "a", answer="Added it.")

    def test_is_asked_of_a_model_with_no_tools_that_is_given_all_the_facts(self):
        run = planned({"id": "a"}, {"id": "b"}, replans=0, guide="Write in Welsh.")
        run.ends("b", "timeout", "")
        landed(run, "a", answer="Added it.").hear(
            e.FindingReported("large_file", "a.bin", "It has 9 MB.", subtask_id="a"),
            e.FindingReported("nothing_changed", None, "It made no edit.", subtask_id="a"),
            PASSED,
        )
        started = run.last(e.AgentStarted)
        assert started.tools == () and "Claim nothing" in started.system and "Write in Welsh." in started.system
        assert started.task == (
            "## The request\nDo the work\n\n"
            "## The reports\n- a: done\n  > Added it.\n\n"
            "## What happened afterwards\n"
            "Not in the result:\n- b failed (it ran out of time)\n\n"
            "The check passed, with 2 findings.\n\n"
            "- large_file, a.bin: It has 9 MB.\n- nothing_changed, a: It made no edit."
        )

    def test_is_quoted_in_place_of_the_reports_and_charged_to_the_summary(self, run):
        run.hear(PASSED)
        assert run.reply(says("\nIt is in.\nThe check passed.\n")).role == "summary"
        assert run.last(e.AiCompleted).summary == "> It is in.\n> The check passed.\n\nThe check passed."

    @pytest.mark.parametrize(
        ("refusal", "detail", "reason"),
        [(OverBudget, 10, "budget"), (Limited, ProviderLimit("x", 99.0), "model_error")],
    )
    def test_is_not_worth_a_wait(self, run, refusal, detail, reason):
        run.hear(PASSED)
        run.receive(refusal(run.budget_request.holder, run.budget_request.version, detail))
        assert run.last(e.AgentFinished).reason == reason
        assert run.last(e.AiCompleted).summary == "- a: done\n  > Added it.\n\nThe check passed."

    @pytest.mark.parametrize(("refusal", "detail"), [(OverBudget, 10), (Limited, ProviderLimit("x", 99.0))])
    def test_is_not_given_up_for_an_answer_to_an_older_request(self, run, refusal, detail):
        run.hear(PASSED)
        assert run.decides(refusal(run.budget_request.holder, run.budget_request.version - 1, detail)) == []

    def test_is_left_out_if_there_is_no_model_to_tell_it(self, run):
        run.restart(context(model="", agent="claude"))
        assert summary(run) == "- a: done\n  > Added it.\n\nThe check passed."

    def test_of_an_earlier_ending_is_not_told_again(self):
        (run := planned({"id": "a"}, {"id": "b"}, replans=0)).ends("b", "gave_up")
        landed(run, "a").hear(PASSED)
        run.reply(says("Only a is in."))
        run.receive(Reopen(retry=True))
        run.cancel("b")
        assert "Only a is in." not in run.last(e.AiCompleted).summary

    def test_does_not_repeat_the_error_of_a_call_that_failed(self, run):
        run.hear(PASSED)
        run.reply(fx.ModelFailed("refused", "The endpoint said no."))
        assert run.last(e.AiCompleted).summary == "- a: done\n  > Added it.\n\nThe check passed."

    def test_is_asked_for_in_a_prompt_that_fits_the_models_window(self):
        ids, small = [f"s{n}" for n in range(6)], ModelProfile(name="m", context_window=8000, timeout=1)
        run = landed(planned(*({"id": id} for id in ids), models={"": small}), *ids, answer="x" * 3000)
        run.hear(e.FindingReported("large_file", "a.bin", "y" * 50_000), PASSED)
        task = run.last(e.AgentStarted).task
        assert 12_000 < len(task) < 12_200 and "1000 characters cut" in task
