"""After a failure: when the replanner is called, what it is told, and what its plan may change."""

import pytest

from plait.core import effects as fx
from plait.core.addresses import REPLANNER
from plait.core.messages import Reopen
from plait_protocol import events as e
from plait_protocol.commands import Answer, Cancel, Edit, Redo, Revise, Tell
from plait_protocol.settings import ModelProfile
from plait_protocol.values import ChatMessage
from support.coordinating import Running, planned, status
from support.sample import agent, command, plan
from support.table import calls, context, says

A, B, C = agent("a"), agent("b"), agent("c", "b")


def failed(*subtasks, **options):
    (run := Running(*subtasks, **{"replans": 1, **options})).ends("b", "gave_up")
    return run


def gives_up(run):
    run.reply(says("There is no other way."))
    run.release_planner()


def replans(run):
    return [started.failed for started in run.all(e.ReplanStarted)]


def section(run, title):
    return run.last(e.AgentStarted).task.partition(f"## {title}\n")[2].partition("\n\n## ")[0]


class TestWhenItIsCalled:
    def test_a_models_plan_gets_one_replan_by_default(self):
        (run := planned({"id": "a"}, {"id": "b"})).ends("a", "gave_up")
        gives_up(run)
        run.ends("b", "gave_up")
        assert replans(run) == [("a",)]

    def test_failures_that_come_meanwhile_are_taken_together_by_the_next_replan(self):
        run = failed(A, B, agent("x"), agent("y"), parallel=4, replans=2)
        run.ends("a", "timeout")
        run.ends("x", "timeout")
        gives_up(run)
        gives_up(run)
        run.ends("y", "timeout")
        assert replans(run) == [("b",), ("a", "x")]

    @pytest.mark.parametrize("reason", ["budget", "commit_failed", "worktree_lost", "not_logged_in"])
    def test_not_for_a_failure_that_any_plan_would_have_met(self, reason):
        (run := Running(A, B, replans=1)).ends("b", reason)
        assert replans(run) == []

    def test_not_without_a_model(self):
        assert replans(failed(command("b", "false"), model="")) == []

    def test_not_for_a_subtask_that_only_stopped_with_the_plan(self):
        (run := Running(A, replans=1)).ends("a", "bad_key")
        run.hear(e.MergerFinished("base", "not_run"))
        run.receive(Reopen(retry=False, only=()))
        assert replans(run) == []

    def test_not_for_a_failure_that_the_user_has_retried_meanwhile(self):
        (run := failed(A, B, replans=2)).ends("a", "timeout")
        run.amend(Redo("a"))
        assert not run.all(e.AgentFinished)
        gives_up(run)
        assert replans(run) == [("b",)]

    def test_not_once_the_user_has_edited_the_plan_themselves(self):
        (run := failed(A, B, replans=2)).ends("a", "timeout")
        run.amend(Edit(plan(A, B, agent("x"))))
        ended = e.AgentFinished("The user changed the plan meanwhile.", "overtaken", agent="replanner")
        assert run.stored(e.AgentFinished) == [ended]
        run.release_planner()
        assert replans(run) == [("b",)] and "x" in run.forks

    def test_no_longer_once_a_retry_has_put_its_failure_back_among_others(self):
        (run := failed(B, A)).ends("a", "timeout")
        run.receive(Reopen(retry=True))
        assert run.last(e.AgentFinished).reason == "overtaken"

    def test_not_for_a_failure_that_the_plan_has_already_ended_with(self):
        (run := failed(A, B, replans=0)).completes("a")
        run.restart(context(plan(A, B), replans=1))
        run.resume_after(Redo("a"))
        assert replans(run) == []

    def test_a_stop_does_not_use_up_a_replan_or_add_one(self):
        (run := failed(A, B)).cancel("a")
        run.release_planner()
        run.receive(Reopen(retry=False))
        gives_up(run)
        run.ends("a", "timeout")
        assert replans(run) == [("b",), ("b",)]

    def test_nothing_starts_until_it_has_left_but_finished_work_is_merged(self):
        (run := failed(A, B, agent("x"), parallel=2)).ends("a")
        run.reply(says("There is no other way."))
        assert run.merge_requested == ["a"] and "x" not in run.forks
        run.release_planner()
        assert "x" in run.forks

    def test_its_question_can_be_answered(self):
        (run := failed(B, questions="on")).reply(calls(("ask_user", {"question": "Skip it?"})))
        assert run.paused_for == ("question",)
        run.receive(Answer(run.last(e.QuestionAsked).question_id, "No"))
        assert run.reply(says("Then not.")).messages[-1].content == "The user answers: No"


class TestWhatItIsTold:
    def test_is_the_whole_state_of_the_plan(self):
        others = agent("stopped"), agent("lost"), agent("busy")
        history = (ChatMessage("user", "Hello"),)
        run = Running(A, B, C, *others, notes="Tabs", history=history, replans=1, parallel=5)
        run.ends("a")
        run.cancel_subtask("stopped")
        run.ends("lost", "worktree_lost", "")
        run.receive(Tell("busy", "Hurry"))
        run.hear(e.AiSubFlowCompleted("No such API", 0, None, "gave_up", "call: search x", subtask_id="b"))
        started = run.last(e.AgentStarted)
        assert "part of the plan has failed" in started.system and "answer" not in started.tools
        assert started.task[started.task.index("## The conversation") :] == (
            "## The conversation so far\nuser: Hello\n\n"
            "## The user's request\nDo the work\n\n"
            "## What the user has said since\n- To busy: Hurry\n\n"
            "## What all subtasks have agreed on\nTabs\n\n"
            "## What failed\n"
            '{"id":"b","intent":"Work on b"}\n'
            "It failed with gave_up: No such API\n"
            "Its last steps:\ncall: search x\n\n"
            "## What stays as it is\n"
            "- a (done): Work on a It answered: a answers\n"
            "- stopped (stopped by the user): Work on stopped\n"
            "- lost (worktree_lost): Work on lost\n"
            "- busy (running): Work on busy\n\n"
            "## What has not started\n"
            '{"id":"c","intent":"Work on c","deps":["b"]}'
        )

    def test_has_each_failure_with_a_command_shown_as_an_intent(self):
        run = Running(command("a", "make"), B, replans=1)
        run.hear(*(e.AiSubFlowCompleted("No", 0, None, "timeout", subtask_id=id) for id in "ab"))
        assert section(run, "What failed") == (
            '{"id":"a","intent":"make"}\nIt failed with timeout: No\n\n'
            '{"id":"b","intent":"Work on b"}\nIt failed with timeout: No'
        )

    def test_has_the_users_words_in_the_order_they_were_said(self):
        run = Running(confirm_plan="on", questions="on")
        run.reply(calls(("ask_user", {"question": "Which format?"})))
        run.receive(Answer(run.last(e.QuestionAsked).question_id, "TSV"))
        run.submit({"id": "a"}, {"id": "docs"})
        run.release_planner()
        run.receive(Revise("No docs"))
        run.submit({"id": "a"}, {"id": "bench", "intent": "Time it"})
        run.release_planner()
        run.amend(Edit(plan(A)))
        of_a = {"agent": "subtask/a", "subtask_id": "a"}
        run.hear(e.PlanAccepted())
        run.hear(e.QuestionAsked("q2", "Unanswered?", **of_a), e.QuestionAnswered("q2", None, **of_a))
        run.hear(e.AiApprovalResolved("1", "approved", **of_a))
        run.hear(e.AiApprovalResolved("2", "denied", reason="Stay offline", **of_a))
        run.ends("a", "gave_up")
        assert section(run, "What the user has said since").splitlines() == [
            '- Asked "Which format?" by the planner, they answered: TSV',
            "- About a draft of the plan: No docs",
            "- They took bench out of the plan: Time it",
            "- On denying a call of a: Stay offline",
        ]

    def test_cuts_each_long_text_so_that_none_crowds_out_the_rest(self):
        (run := Running(agent("a", intent="i" * 1400), B, replans=1)).ends("a", answer="x" * 2600)
        run.hear(e.QuestionAsked("q", "?" * 4500, agent="subtask/b"), e.QuestionAnswered("q", "No", agent="subtask/b"))
        run.ends("b", "gave_up", "y" * 6000)
        task = run.last(e.AgentStarted).task
        assert all(f" {count} characters cut" in task for count in (1000, 2000, 3000, 4000))

    def test_fits_the_window_of_the_planners_model(self):
        models = {"planner": ModelProfile(name="small", context_window=4000, timeout=1)}
        long = [agent(f"{kind}{n}", *deps, intent="x" * 900) for kind, *deps in ("r", "wb") for n in range(4)]
        run = Running(A, B, *long, models=models, replans=1, parallel=6)
        run.receive(Tell("a", "y" * 1900))
        run.hear(*(e.AiSubFlowCompleted("z" * 2900, 0, None, "timeout", subtask_id=id) for id in "ab"))
        titles = "What the user has said since", "What failed", "What stays as it is", "What has not started"
        assert [round(len(section(run, title)), -3) for title in titles] == [1000, 2000, 1000, 1000]
        assert sum(len(section(run, title)) for title in titles) in range(5000, 5200)

    def test_comes_with_the_files_of_all_that_has_landed(self):
        (run := Running(A, B, replans=1)).ends("a")
        run.lands("a")
        run.ends("b", "gave_up")
        assert run.stored(e.ReplanStarted) == [e.ReplanStarted(("b",), "after a")]
        assert run.owed(fx.OpenWorktree) == fx.OpenWorktree(REPLANNER, "after a", usable=False)


class TestItsPlan:
    def test_replaces_the_failure_and_what_had_not_started_and_keeps_the_rest(self):
        (run := failed(A, B, C, notes="Tabs")).submit({"id": "b2", "intent": "Work on b2", "deps": ["a"]})
        new = plan(A, B, agent("b2", "a"), request="Do the work", notes="Tabs")
        assert run.stored(e.PlanAmended) == [e.PlanAmended("planner", new, removed=("c",), replaced=("b",))]
        replaced = status("b", "error", "replaced", "It had failed (the agent gave up). b answers")
        assert run.stored(e.AiSubTaskStatusChanged)[-1] == replaced

    def test_may_bring_new_notes(self):
        run = failed(B, notes="Tabs")
        run.reply(calls(("submit_plan", {"subtasks": [{"id": "b2", "intent": "Write it"}], "notes": "Spaces"})))
        assert run.last(e.PlanAmended).plan.notes == "Spaces"

    def test_may_try_the_failed_subtask_another_way_under_the_users_verify(self):
        (run := failed(agent("b", verify="make test"))).submit({"id": "b", "intent": "Another way"})
        run.release_planner()
        assert (run.last(e.PlanAmended).restarted, run.last(e.PlanAmended).replaced) == (("b",), ())
        assert run.last(e.SubtaskAssigned).spec == agent("b", intent="Another way", verify="make test")

    @pytest.mark.parametrize(
        ("subtasks", "fault"),
        [
            ("none", "MalformedPlan(): "),
            ([{"id": "x", "intent": "Write it", "deps": ["y"]}], "UnknownDep(x, y)"),
            ([], "EmptyPlan(): nothing in it is new; to change nothing, answer in words"),
        ],
    )
    def test_goes_back_with_its_faults(self, subtasks, fault):
        (run := failed(A, B)).reply(calls(("submit_plan", {"subtasks": subtasks})))
        assert run.reply(says("I give up.")).messages[-1].content.splitlines()[1].startswith(fault)

    def test_cannot_build_on_what_an_earlier_replan_replaced(self):
        (run := failed(B, replans=2)).submit({"id": "b2"})
        run.release_planner()
        run.ends("b2", "gave_up")
        run.submit({"id": "b3", "deps": ["b"]})
        assert run.last(e.PlanRejected).faults == (
            "FailedDep(b3, b): that subtask has failed, so nothing can build on it",
        )

    def test_gives_a_stopped_subtask_the_new_work_to_build_on_but_none_that_would_close_a_cycle(self):
        (run := failed(A, B, agent("d", "a", "b"), agent("e", "a"))).receive(Cancel(subtask_id="d"))
        run.receive(Cancel(subtask_id="e"))
        run.submit({"id": "b2"}, {"id": "x", "deps": ["d"]}, {"id": "y", "deps": ["x"]}, {"id": "z", "deps": ["y"]})
        deps = {spec.id: spec.deps for spec in run.last(e.PlanAmended).plan.subtasks}
        assert (deps["d"], deps["e"], deps["b"]) == (("a", "b2"), ("a",), ())

    def test_does_not_remove_a_subtask_that_has_run_and_waits_to_run_again(self):
        (run := Running(B, A, replans=1, parallel=2)).cancel("a", "b")
        run.restart(context(plan(B, A), replans=1, parallel=1))
        run.receive(Reopen(retry=False))
        run.ends("b", "gave_up")
        run.submit({"id": "b2"})
        assert run.last(e.PlanAmended).removed == ()


def test_guidance_that_went_to_several_attempts_is_shown_once():
    run = Running(agent("a"), best_of=2, replans=1)
    run.receive(Tell("a", "Use tabs"))
    for number in (1, 2):
        ids = {"subtask_id": "a", "agent": f"attempt/{number}/a"}
        run.hear(e.AiSubFlowStarted("", **ids), e.AiSubFlowCompleted("", 0, None, "gave_up", attempt=number, **ids))
    assert run.last(e.AgentStarted).task.count("Use tabs") == 1
