"""The agent that reads a checked result against the request, and what becomes of the gaps that it reports."""

import pytest

from plait.core import effects as fx
from plait.core.messages import Limited, OverBudget, ProviderLimit, Reopen
from plait_protocol import events as e
from plait_protocol.commands import Drop, Pick, Redo
from plait_protocol.findings import Findings
from plait_protocol.settings import ModelProfile
from plait_protocol.values import Delta
from support.coordinating import planned
from support.table import calls, context, says

PASSED = e.MergerFinished("tip", "passed")
STORY = says("It is in.")
STUB = "a", "export() is a stub."
REFUSALS = [(OverBudget, 10), (Limited, ProviderLimit("x", 99.0))]


def checked(*ids, **options):
    (run := planned(*({"id": id} for id in ids), replans=0, **options)).completes(*ids)
    return run


def findings(run):
    current = Findings()
    for event in run.events:
        current.apply(event)
    return [(finding.kind, finding.subtask_id, finding.detail) for finding in current]


def adds(run, commit="addition", reason=None):
    """The agent of `a`, which was sent back, ends."""
    started = e.AiSubFlowStarted("", subtask_id="a")
    run.hear(started, e.AiSubFlowCompleted("Finish export()", 0, commit, reason, attempt=2, subtask_id="a"))


@pytest.fixture
def run():
    return checked("a")


class TestThePrompt:
    def test_has_the_request_the_diff_the_claims_and_the_facts(self):
        run = planned({"id": "a"}, {"id": "b"}, replans=0, guide="Write in Welsh.")
        run.ends("b", "timeout", "")
        run.ends("a")
        run.lands("a")
        run.hear(e.FindingReported("large_file", "a.bin", "It has 9 MB.", subtask_id="a"), PASSED)
        assert run.shows_diff("diff --git a/x b/x\n+pass").pairs == (("base", "after a"),)
        started = run.last(e.AgentStarted)
        assert started.tools == ("read_file", "list_directory", "find_files", "search", "report_gap")
        assert "Write in Welsh." in started.system and run.owed(fx.OpenWorktree).commit == "after a"
        assert started.task == (
            "## The request\nDo the work\n\n"
            "## The subtasks, and what their agents claim\n### a\nWrite it\nIt said: a answers\n\n"
            "## What happened afterwards\n"
            "Not in the result:\n- b failed (it ran out of time)\n\n"
            "The check passed, with 1 finding.\n\n"
            "- large_file, a.bin: It has 9 MB.\n\n"
            "## The diff\ndiff --git a/x b/x\n+pass"
        )

    def test_fits_the_window_and_no_large_file_crowds_out_a_small_one(self):
        run = checked("a", models={"": ModelProfile(name="m", context_window=8000, timeout=1)})
        files = {"a.lock": "+x\n" * 9000, "code.py": "+the code", "z.lock": "+y\n" * 9000}
        run.shows_diff("\n".join(f"diff --git a/{name} b/{name}\n{text}" for name, text in files.items()))
        task = run.last(e.AgentStarted).task
        assert len(task) < 8500 and "+the code" in task

    def test_without_git_has_no_diff_and_offers_no_tools(self):
        (run := planned({"id": "a"}, base=None)).ends("a")
        run.hear(e.MergerFinished(None, "passed"))
        assert run.last(e.AgentStarted).tools == ()
        run.reply(STORY)
        assert run.last(e.AiCompleted).summary == "> It is in.\n\nThe check passed."


class TestTheStory:
    def test_is_quoted_in_place_of_the_reports_and_charged_to_the_summary(self, run):
        assert run.summarises(says("\nIt is in.\nThe check passed.\n")).role == "summary"
        assert run.last(e.AiCompleted).summary == "> It is in.\n> The check passed.\n\nThe check passed."

    @pytest.mark.parametrize(("refusal", "detail"), REFUSALS)
    def test_is_not_worth_a_wait_and_the_user_is_told_that_nothing_was_read(self, run, refusal, detail):
        run.shows_diff()
        run.receive(refusal(run.budget_request.holder, run.budget_request.version, detail))
        run.release_planner()
        assert "  > a answers\n\nNo model read the result against the request: the " in run.last(e.AiCompleted).summary

    @pytest.mark.parametrize(("refusal", "detail"), REFUSALS)
    def test_is_not_given_up_for_an_answer_to_an_older_request(self, run, refusal, detail):
        run.shows_diff()
        assert run.decides(refusal(run.budget_request.holder, run.budget_request.version - 1, detail)) == []

    def test_is_given_up_if_the_model_only_reads_on(self, run):
        run.shows_diff()
        for _ in range(10):
            run.reply(calls(("report_gap", {"subtask": "nobody", "problem": f"{len(run.events)}"})))
        assert run.last(e.AgentFinished).reason == "max_rounds"

    def test_is_left_out_if_there_is_no_model_to_tell_it(self, run):
        run.restart(context(model="", agent="claude"))
        run.hear()
        assert run.last(e.AiCompleted).summary == "- a: done\n  > a answers\n\nThe check passed."

    def test_of_an_earlier_ending_is_not_told_again(self):
        (run := planned({"id": "a"}, {"id": "b"}, replans=0)).ends("b", "gave_up")
        run.completes("a")
        run.summarises(says("Only a is in."))
        run.receive(Reopen(retry=True))
        run.cancel("b")
        assert "Only a is in." not in run.last(e.AiCompleted).summary

    def test_does_not_repeat_the_error_of_a_call_that_failed(self, run):
        run.summarises(fx.ModelFailed("refused", "The endpoint said no."))
        assert "said no" not in run.last(e.AiCompleted).summary


class TestAGap:
    def test_goes_back_to_its_agent_which_keeps_its_history_and_sees_the_whole_result(self):
        (run := checked("a", "b")).summarises(STORY, STUB)
        sent = run.last(e.SubtaskAssigned)
        assert (sent.subtask_id, sent.carry_on, sent.fork, sent.branch) == ("a", True, "after b", "subtask/p/a.2")
        assert "- export() is a stub." in sent.sent_back
        assert run.statuses == {"a": "running", "b": "done"} and not run.core.finished

    def test_that_is_fixed_lands_as_a_repair_and_the_result_is_checked_and_read_again(self, run):
        run.summarises(STORY, STUB)
        adds(run)
        repair = run.last(e.MergeRequested)
        assert (repair.repair, repair.delta) == ("repair/a.2", Delta("addition", "after a"))
        assert len(run.all(e.CheckRequested)) == 2 and run.last(e.WorkRestored).commit == "work of a"
        run.hear(e.WorkLanded("repair/a.2", "repaired"), PASSED)
        run.summarises(says("It is whole."))
        completed = run.last(e.AiCompleted)
        assert completed.summary == "> It is whole.\n\nThe check passed." and findings(run) == []
        assert completed.redundant == {"subtask/p/a": "work of a", "subtask/p/a.2": "addition"}

    def test_that_is_reported_again_is_a_finding_and_does_not_go_back_twice(self, run):
        run.summarises(STORY, STUB)
        adds(run)
        run.hear(e.WorkLanded("repair/a.2", "repaired"), PASSED)
        run.summarises(STORY, ("a", "It is still a stub."))
        detail = (
            "A model read the result against the request, and says: It is still a stub. "
            "Its agent was told, and said: Finish export()"
        )
        assert findings(run) == [("request_unmet", "a", detail)] and run.last(e.AiCompleted).status == "done"

    @pytest.mark.parametrize("ending", [{"commit": "after a"}, {"reason": "gave_up"}, {"reason": "bad_key"}])
    def test_stands_with_no_second_reading_if_its_agent_adds_nothing(self, run, ending):
        run.summarises(STORY, STUB)
        adds(run, **ending)
        run.hear(PASSED)
        assert run.statuses == {"a": "done"} and run.merge_requested == ["a"] and not run.all(e.ReplanStarted)
        assert [kind for kind, *_ in findings(run)] == ["request_unmet"] and run.core.finished

    def test_stands_if_the_second_reading_fails(self, run):
        run.summarises(STORY, STUB)
        adds(run)
        run.hear(e.WorkLanded("repair/a.2", "repaired"), PASSED)
        run.summarises(fx.ModelFailed("refused"))
        assert [kind for kind, *_ in findings(run)] == ["request_unmet"]

    def test_keeps_the_work_and_its_findings_through_a_stop(self, run):
        run.hear(e.FindingReported("call_denied", None, "rm was denied.", subtask_id="a"))
        run.summarises(STORY, STUB)
        run.cancel("a")
        assert run.statuses == {"a": "done"} and findings(run) == [("call_denied", "a", "rm was denied.")]

    def test_is_only_reported_once_the_user_has_taken_work_out(self):
        (run := checked("a", "b")).summarises(STORY)
        run.resume_after(Drop("b"))
        run.hear(PASSED)
        run.summarises(STORY, ("a", "What b did is missing."))
        assert run.core.finished and [kind for kind, *_ in findings(run)] == ["request_unmet"]

    def test_in_a_subtask_that_is_not_in_the_result_is_refused(self):
        (run := planned({"id": "a"}, {"id": "b"}, replans=0)).ends("b", "gave_up")
        run.completes("a")
        run.summarises(STORY, ("b", "It is missing."))
        assert run.last(e.AiToolCallCompleted).result.endswith("which are in the result: a.") and findings(run) == []

    def test_lapses_when_the_subtask_is_done_again(self, run):
        run.summarises(STORY, STUB)
        adds(run, reason="gave_up")
        run.hear(PASSED)
        run.resume_after(Redo("a"))
        run.completes("a")
        run.summarises(fx.ModelFailed("refused"))
        assert findings(run) == []


class TestWhatAnAgentHasAdded:
    @pytest.fixture
    def repaired(self, run):
        run.summarises(STORY, STUB)
        run.hear(e.FindingReported("call_denied", None, "rm was denied.", subtask_id="a"))
        adds(run)
        run.hear(e.WorkLanded("repair/a.2", "repaired"), PASSED)
        run.summarises(STORY)
        return run

    def redo(self, run, commit, reason=None):
        run.resume_after(Redo("a"))
        ended = e.AiSubFlowCompleted("Again", 0, commit, reason, attempt=3, subtask_id="a")
        run.hear(e.AiSubFlowStarted("", subtask_id="a"), ended)
        run.lands("a")

    def merged(self, run):
        return [each.delta.commit for each in run.all(e.MergeRequested)]

    def test_comes_back_with_its_findings_after_a_redo_that_fails(self, repaired):
        self.redo(repaired, "half", "gave_up")
        assert self.merged(repaired) == ["work of a", "addition", "work of a", "addition"]
        assert ("call_denied", "a", "rm was denied.") in findings(repaired)

    def test_leaves_with_its_attempt_and_comes_back_when_that_is_picked(self, repaired):
        self.redo(repaired, "other work")
        repaired.hear(PASSED)
        repaired.summarises(STORY)
        assert self.merged(repaired) == ["work of a", "addition", "other work"]
        repaired.resume_after(Pick("a", 1))
        repaired.lands("a")
        assert self.merged(repaired)[3:] == ["work of a", "addition"]

    def test_is_named_with_its_attempt_while_nothing_has_replaced_that(self, repaired):
        repaired.resume_after(Redo("a"))
        repaired.cancel("a")
        where = "- a, on the branch subtask/p/a, with what its agent added on subtask/p/a.2\n"
        assert where in repaired.last(e.AiCompleted).summary
