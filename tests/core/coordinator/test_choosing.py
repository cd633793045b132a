"""Several attempts at a subtask: who makes them, which one lands, and what the user can do about it."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.messages import Amend, Limited, OverBudget, ProviderLimit, Reopen
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Cancel, Pick, Tell
from plait_protocol.values import Delta, Usage, WorkEvidence
from support.coordinating import Running
from support.sample import agent
from support.table import calls, says

TEST = ("test_a.py", "test_edge")
PASSED = e.MergerFinished("tip", "passed")
EARLIEST = "It is the earliest of those that tie."


def ends(run, number, reason=None, id="a", verify="passed", commit=None, **evidence):
    assigned = next(x for x in reversed(run.all(e.SubtaskAssigned)) if (x.subtask_id, x.attempt) == (id, number))
    ids, commit = {"subtask_id": id, "agent": assigned.agent}, commit or f"{id}{number}"
    known = WorkEvidence(commit, verify, **evidence)
    ended = e.AiSubFlowCompleted(f"Answer {number}", 0, commit, reason, attempt=number, evidence=known, **ids)
    run.hear(e.AiSubFlowStarted("", **ids), ended)


def tied(count=2, *others, **options):
    run = Running(agent("a"), *others, best_of=count, **options)
    for number in range(1, count + 1):
        ends(run, number)
    return run


def reads(run):
    return run.finish(fx.DiffCommits, fx.Built(diffs=("+one", "+two")))


def chooses(run, number):
    run.reply(calls(("choose", {"attempt": number, "reason": "It is\nplainer."})))


def judged(*others):
    reads(run := tied(2, *others))
    chooses(run, 2)
    run.release_planner()
    return run


def choice(run):
    chosen = run.last(e.AttemptChosen)
    return chosen and (chosen.attempt, chosen.by, chosen.why)


def test_each_attempt_has_its_own_agent_worker_and_branch_and_counts_against_parallel():
    run = Running(agent("a"), agent("b"), best_of=("x", "y"), parallel=2)
    assert [(x.agent, x.worker, x.branch, x.fork, x.is_last, x.tried) for x in run.all(e.SubtaskAssigned)] == [
        ("attempt/1/a", "x", "subtask/p/a", "base", False, ""),
        ("attempt/2/a", "y", "subtask/p/a.2", "base", False, ""),
    ]


def test_without_git_there_is_one_attempt_and_no_fallback():
    run = Running(agent("a"), best_of=3, escalate_to="strong", base=None)
    assert [(each.agent, each.has_fallback) for each in run.all(e.SubtaskAssigned)] == [("", False)]


class TestTheEvidence:
    @pytest.mark.parametrize(
        ("flaw", "words"),
        [
            ({"reason": "gave_up"}, "it failed: the agent gave up"),
            ({"commit": "base"}, "it changed nothing"),
            ({"verify": "failed"}, "it fails verify"),
            ({"verify": "failed_before"}, "it fails verify"),
            ({"verify": "not_run"}, "verify could not run on it"),
            ({"blocks": ("secret", "large_file")}, "a finding blocks it: secret, large_file"),
            ({"commit": "a2"}, None),
        ],
    )
    def test_decides_with_no_judge_once_all_have_ended(self, flaw, words):
        run = Running(agent("a"), best_of=2)
        ends(run, 1, **flaw)
        assert choice(run) is None
        ends(run, 2)
        evidence = (
            {1: words, 2: "it passes verify"} if words else {1: "it passes verify", 2: "it is the same as attempt 1"}
        )
        winner, loser = (2, 1) if words else (1, 2)
        why = f"The evidence leaves no other (attempt {loser}: {evidence[loser]})."
        assert run.stored(e.AttemptChosen) == [e.AttemptChosen(winner, "evidence", why, evidence, subtask_id="a")]
        merge = run.last(e.MergeRequested)
        assert (merge.delta, merge.agent) == (Delta("a2", "base"), f"attempt/{winner}/a")

    def test_if_all_fail_so_does_the_subtask_as_the_last_did(self):
        run = Running(agent("a"), best_of=2)
        ends(run, 1, "timeout")
        ends(run, 2, "gave_up")
        assert choice(run) == (2, "order", "Every attempt failed, and this is the last.")
        assert run.statuses == {"a": "gave_up"}

    def test_attempts_that_all_changed_nothing_need_no_judge(self):
        run = Running(agent("a"), best_of=2)
        ends(run, 1, commit="base")
        ends(run, 2, commit="base")
        assert choice(run)[0] == 1 and not run.all(e.JudgeAsked)

    def test_an_attempt_that_heard_the_guidance_beats_one_that_had_finished(self):
        ends(run := Running(agent("a"), best_of=2), 1)
        run.receive(Tell("a", "Use tabs"))
        assert [each.agent for each in run.all(e.SubtaskTold)] == ["", "attempt/2/a"]
        known = {"attempt": 2, "heard": len(run.events), "evidence": WorkEvidence("a2", "passed")}
        run.hear(e.AiSubFlowCompleted("", 0, "a2", **known, subtask_id="a", agent="attempt/2/a"))
        assert choice(run)[0] == 2 and "before your guidance" in choice(run)[2]

    def test_only_the_winners_findings_come_back(self):
        run = Running(agent("a"), best_of=2)
        run.hear(
            *(e.FindingReported("large_file", f"{n}.bin", "", subtask_id="a", agent=f"attempt/{n}/a") for n in "12")
        )
        ends(run, 1)
        ends(run, 2, "gave_up")
        assert [each.path for each in run.all(e.FindingReported)[2:]] == ["1.bin"]


class TestEachOthersTests:
    def crossing(self, spec=None, **options):
        run = Running(spec or agent("a"), best_of=3, **options)
        for number in (1, 2, 3):
            ends(run, number, tests=(TEST,) * (number == 3))
        return run

    @pytest.mark.parametrize(
        ("failed", "name"), [((TEST,), "test_edge"), ((("", "T.test_edge"),), "test_edge"), ((), "a test")]
    )
    def test_count_against_an_attempt_if_another_passes_them(self, failed, name):
        run = self.crossing(check="all", confined=True)
        first = run.finish(fx.CrossCheck, fx.Checked(False, "AssertionError", failed=failed))
        assert first == fx.CrossCheck("a1", "a3", "base", "all", (TEST,)) and run.paused_for == ()
        assert run.finish(fx.CrossCheck, fx.Checked(True, "")).commit == "a2"
        assert run.stored(e.TestsCrossed) == [
            e.TestsCrossed(1, 3, False, failed, subtask_id="a"),
            e.TestsCrossed(2, 3, True, subtask_id="a"),
        ]
        assert reads(run).pairs == (("base", "a2"), ("base", "a3"))
        chooses(run, 3)
        run.release_planner()
        assert run.last(e.AttemptChosen).evidence[1] == f"it fails {name} of attempt 3"

    @pytest.mark.parametrize(
        "result", [fx.Checked(False, "", failed=(("old.py", "test_edge"),)), fx.Failed("workspace_error", "No disk")]
    )
    def test_another_failure_counts_for_nothing(self, result):
        run = self.crossing(check="all", confined=True)
        run.finish(fx.CrossCheck, result)
        run.finish(fx.CrossCheck, fx.Checked(True, ""))
        assert len(run.owed(fx.DiffCommits).pairs) == 3

    def test_run_by_the_nearest_command_or_not_at_all(self):
        assert self.crossing(check="all", verify="some", confined=True).owed(fx.CrossCheck).command == "some"
        assert (
            self.crossing(agent("a", verify="own"), verify="some", confined=True).owed(fx.CrossCheck).command == "own"
        )
        assert self.crossing().owed(fx.DiffCommits)


class TestTheJudge:
    def test_reads_the_task_and_the_diffs_on_the_fork_and_its_choice_lands(self):
        run = tied()
        assert reads(run).pairs == (("base", "a1"), ("base", "a2"))
        started = run.last(e.AgentStarted)
        assert run.stored(e.JudgeAsked) == [e.JudgeAsked((1, 2), subtask_id="a")]
        assert set(started.task.split("\n\n")) == {
            "## The user's request\nDo the work",
            f"## The task\n{agent('a').intent}",
            "## Attempt 1\n+one",
            "## Attempt 2\n+two",
        }
        assert started.system.count("Then call choose.") == 1 and started.persona == "judge"
        assert started.tools == ("read_file", "list_directory", "find_files", "search", "choose")
        assert run.owed(fx.OpenWorktree).commit == "base" and run.paused_for == ()
        chooses(run, 7)
        refused = run.last(e.AiToolCallCompleted)
        assert refused.error and refused.result == "Error: choose from [1, 2]."
        chooses(run, 2)
        assert choice(run) is None
        run.release_planner()
        assert choice(run) == (2, "judge", "The judge says: It is plainer.")

    @pytest.mark.parametrize(
        ("answer", "made"),
        [
            ("CHOICE 2\nPlainer.", (2, "judge", "The judge says: Plainer.")),
            ("It has:\nCHOICE 1\nI say\n**CHOICE 2**: Plainer.", (2, "judge", "The judge says: Plainer.")),
            ("It has:\n+CHOICE 2", (1, "order", f"{EARLIEST} The judge chose none.")),
            ("CHOICE 3", (1, "order", f"{EARLIEST} The judge chose none.")),
        ],
    )
    def test_may_answer_in_words(self, answer, made):
        reads(run := tied())
        run.reply(says(answer))
        run.release_planner()
        assert choice(run) == made

    def test_can_be_an_outside_agent(self):
        reads(run := tied(model="", agent="claude", confined=True))
        started = run.last(e.AgentStarted)
        assert started.outside_agent == "claude" and "choose" not in started.tools and "CHOICE 2" in started.system

    def test_that_has_no_price_under_max_cost_gives_up(self):
        reads(run := tied(model="", agent="claude", confined=True, max_cost=5))
        run.hear(e.AgentUsageReported(role="judge", outside_agent="claude", usage=Usage(900, 100), agent="judge"))
        assert run.last(e.AgentFinished).reason == "budget" and not run.all(e.AgentSuspended)

    @pytest.mark.parametrize(("refusal", "why"), [(OverBudget, 10), (Limited, ProviderLimit("x", 99.0))])
    def test_is_not_worth_a_pause(self, refusal, why):
        reads(run := tied())
        run.receive(refusal(run.budget_request.holder, run.budget_request.version, why))
        run.release_planner()
        assert choice(run)[:2] == (1, "order") and choice(run)[2].startswith(f"{EARLIEST} The judge ")
        assert not run.all(e.AiPlanPaused)

    def test_reads_for_eight_rounds_at_most(self):
        reads(run := tied())
        while not run.owed(fx.ReleaseWorktree):
            run.reply(calls(("choose", {"attempt": 10 + len(run.events), "reason": ""})))
        assert (run.last(e.AgentFinished).reason, len(run.all(e.ModelCallEnded))) == ("max_rounds", 8)

    def test_takes_one_subtask_at_a_time(self):
        run = tied(2, agent("b"))
        for number in (1, 2):
            ends(run, number, id="b")
        for id, number in (("a", 2), ("b", 1)):
            assert reads(run).pairs[0] == ("base", f"{id}1") and not run.owed(fx.DiffCommits)
            chooses(run, number)
            run.release_planner()
        assert [(x.subtask_id, x.attempt, x.by) for x in run.all(e.AttemptChosen)] == [
            ("a", 2, "judge"),
            ("b", 1, "judge"),
        ]


class TestAStop:
    def test_before_the_verdict_leaves_the_choice_to_the_resume(self):
        reads(run := tied())
        run.receive(Cancel())
        run.release_planner()
        run.hear(e.MergerFinished("base", "not_run"))
        assert choice(run) is None and run.last(e.AiCompleted).summary.startswith(
            "Not in the result:\n- a was stopped.\n"
            "  Attempt 1 finished, on the branch subtask/p/a\n  Attempt 2 finished, on the branch subtask/p/a.2\n"
        )
        run.receive(Reopen(retry=False))
        reads(run)
        chooses(run, 2)
        run.release_planner()
        assert choice(run)[0] == 2 and len(run.all(e.SubtaskAssigned)) == 2

    def test_that_the_last_attempt_outruns_still_ends_the_plan(self):
        ends(run := Running(agent("a"), best_of=2), 1)
        run.receive(Cancel())
        ends(run, 2)
        run.hear(e.MergerFinished("base", "not_run"))
        assert run.last(e.AiCompleted).reason == "cancelled"
        run.receive(Reopen(retry=False))
        assert run.owed(fx.DiffCommits) and len(run.all(e.SubtaskAssigned)) == 2

    def test_lets_finished_work_land_though_the_resumed_attempt_never_gets_a_slot(self):
        ends(run := Running(agent("a"), best_of=2), 1)
        run.receive(Cancel())
        second = {"attempt": 2, "subtask_id": "a", "agent": "attempt/2/a"}
        run.hear(e.AiSubFlowCancelled("cancelled", **second), e.MergerFinished("base", "not_run"))
        run.receive(Reopen(retry=False))
        run.hear(e.AiSubFlowCompleted("It ran out of budget.", 0, None, Reason.BUDGET, **second))
        assert (choice(run)[0], run.statuses["a"]) == (1, "done")

    def test_after_the_verdict_keeps_it(self):
        reads(run := tied())
        chooses(run, 2)
        run.receive(Cancel())
        assert choice(run)[:2] == (2, "judge")

    def test_of_the_subtask_stops_the_judge(self):
        reads(run := tied(2, agent("b")))
        run.receive(Cancel(subtask_id="a"))
        assert (run.last(e.AgentFinished).reason, run.statuses["a"], choice(run)) == ("cancelled", "cancelled", None)

    def test_repeats_no_finished_attempt_and_passes_on_later_guidance(self):
        ends(run := Running(agent("a"), best_of=2, escalate_to="strong"), 1)
        run.receive(Cancel())
        assert [each.agent for each in run.all(e.SubtaskStopping)] == ["attempt/2/a"]
        stopped = e.AiSubFlowCancelled("cancelled", attempt=2, subtask_id="a", agent="attempt/2/a")
        run.hear(stopped, e.MergerFinished("base", "not_run"))
        run.receive(Tell("a", "Use tabs"))
        assert run.decides(Reopen(retry=False))[-2:] == [
            replace(run.stored(e.SubtaskAssigned)[1], carry_on=True),
            e.SubtaskTold("Use tabs", subtask_id="a", agent="attempt/2/a"),
        ]


class TestEscalation:
    @pytest.mark.parametrize(
        ("ending", "goes_on"),
        [
            ({"reason": "gave_up"}, True),
            ({"verify": "failed"}, True),
            ({"verify": "failed_before"}, True),
            ({"reason": "setup_failed"}, False),
            ({}, False),
        ],
    )
    def test_follows_only_what_another_model_might_do_better(self, ending, goes_on):
        ends(run := Running(agent("a"), escalate_to="strong"), 1, **ending)
        assert [each.worker for each in run.all(e.SubtaskAssigned)] == ["", *["strong"] * goes_on]

    @pytest.mark.parametrize(("intent", "workers"), [("Add a cache", ["", "strong"]), ("Explain the cache", [""])])
    def test_follows_an_attempt_that_changed_nothing_if_it_was_asked_for_a_change(self, intent, workers):
        run = Running(replace(agent("a"), intent=intent), escalate_to="strong")
        ends(run, 1, verify="not_run", commit="base")
        assert [each.worker for each in run.all(e.SubtaskAssigned)] == workers

    def test_is_told_that_the_attempt_before_changed_nothing(self):
        ends(run := Running(agent("a"), escalate_to="strong"), 1, verify="not_run", commit="base")
        assert run.last(e.SubtaskAssigned).tried == "It answered: Answer 1\n\nIt changed no file."

    def test_spares_a_failure_that_another_subtask_may_fix(self):
        ends(run := Running(agent("a"), agent("b"), escalate_to="strong"), 1, verify="failed_before")
        assert run.statuses["a"] == "done"

    def test_comes_once_with_the_guidance_and_what_was_tried(self):
        run = Running(agent("a"), escalate_to="strong")
        run.receive(Tell("a", "Use tabs"))
        ends(run, 1, verify="failed")
        assigned, told = run.last(e.SubtaskAssigned), run.stored(e.SubtaskTold)[-1]
        assert (assigned.attempt, assigned.fork, assigned.escalated, assigned.has_fallback) == (2, "base", True, False)
        assert "Answer 1" in assigned.tried and assigned.tried.endswith(" That work fails its tests.")
        assert told == e.SubtaskTold("Use tabs", subtask_id="a", agent="attempt/2/a")
        ends(run, 2, "gave_up")
        assert choice(run)[0] == 1 and len(run.all(e.SubtaskAssigned)) == 2


class TestAPick:
    def finished(self):
        (run := judged(agent("b", "a", best_of=1))).lands("a")
        run.completes("b")
        return run

    def test_replaces_the_work_and_does_only_the_dependents_again(self):
        (run := self.finished()).resume_after(Pick("a", 1))
        assert choice(run) == (1, "user", "You picked it.")
        assert run.last(e.MergeRequested).delta == Delta("a1", "base")
        run.lands("a")
        assert [each.subtask_id for each in run.all(e.SubtaskAssigned)] == ["a", "a", "b", "b"]

    def test_of_work_that_was_built_on_another_attempt_is_refused(self):
        (run := self.finished()).resume_after(Pick("a", 1))
        run.lands("a")
        run.hear(e.AiSubFlowStarted("", subtask_id="b"), e.AiSubFlowCompleted("", 0, "b2", attempt=2, subtask_id="b"))
        run.lands("b")
        run.hear(PASSED)
        refusal = run.refusal(Amend(Pick("b", 1), running=False))
        assert refusal == "What b builds on has changed since attempt 1. Run `plait redo b`."

    @pytest.mark.parametrize(
        ("number", "words"),
        [
            (2, "Attempt 2 is the work of a already."),
            (3, "Subtask a has no attempt 3 that succeeded. Choose from 1, 2."),
        ],
    )
    def test_needs_another_attempt_that_succeeded(self, number, words):
        assert self.finished().refusal(Amend(Pick("a", number), running=False)) == words

    def test_waits_for_the_choice(self):
        assert tied().refusal(Amend(Pick("a", 1), running=True)).startswith("Subtask a has not ended.")
