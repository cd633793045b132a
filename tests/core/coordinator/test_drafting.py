"""Each way in which drafting or revising a plan can end, above all when the planner gives no plan."""

import pytest

from plait.core import effects as fx
from plait.core.messages import OverBudget, Reopen
from plait_protocol import events as e
from plait_protocol.commands import Accept, Revise
from plait_protocol.errors import UsageError
from plait_protocol.values import SubtaskSpec
from support.coordinating import Running, planned
from support.sample import agent, command, plan
from support.table import calls, context, says

WRONG = calls(("submit_plan", {"subtasks": []}))


def answers(text):
    return calls(("answer", {"text": text}))


def one_agent(why):
    whole = plan(SubtaskSpec("main", "Do the work"), request="Do the work")
    return [e.AiPlanCreated(((e.LayerItem("main", "coder", "Do the work"),),), whole, "single", why)]


def revising(text="Shorter"):
    (run := planned({"id": "a"}, {"id": "b"}, confirm_plan="on")).receive(Revise(text))
    return run


def test_a_plan_file_needs_no_planner():
    run = Running(agent("a"))
    assert run.last(e.AiPlanCreated).source == "given" and not run.all(e.AgentStarted)


class TestOneAgentDoesItAll:
    def test_if_planning_is_off(self):
        assert Running(planning=False).stored(e.AiPlanCreated | e.AgentStarted) == one_agent("")

    def test_if_an_outside_agent_would_have_to_plan_in_the_project_folder(self):
        assert Running(model="", agent="claude", base=None).stored(e.AiPlanCreated | e.AgentStarted) == one_agent(
            "The planner failed (an outside agent may plan only in a worktree or in the sandbox), "
            "so one agent does it all."
        )

    @pytest.mark.parametrize(
        ("replies", "why"),
        [
            ([says("I would split it.")] * 2, "it gave no plan"),
            ([WRONG] * 3, "its plans were not valid"),
            ([fx.ModelFailed("refusal", "It said no.")], "the model declined: It said no"),
        ],
    )
    def test_if_the_planner_fails_and_the_user_is_told_why(self, replies, why):
        run = Running()
        for reply in replies:
            run.reply(reply)
        assert run.stored(e.AiPlanCreated) == one_agent(f"The planner failed ({why}), so one agent does it all.")


def test_a_planner_that_only_talks_is_reminded_once_to_submit():
    (run := Running()).reply(says("I would split it."))
    reminder = run.submit({"id": "a"}).messages[-1].content
    assert "Call submit_plan" in reminder and run.last(e.PlanRejected).faults == (f"NoPlan(): {reminder}",)


class TestThePlanStops:
    @pytest.mark.parametrize(
        ("reply", "reason"),
        [(calls(("give_up", {"reason": "No."})), "gave_up"), (fx.ModelFailed("bad_key", "No."), "bad_key")],
    )
    def test_if_a_single_agent_would_fare_no_better(self, reply, reason):
        (run := Running()).reply(reply)
        assert run.stored(e.PlanStopping | e.AiPlanCreated) == [e.PlanStopping(reason, "No.")]

    def test_if_an_unattended_planner_runs_out_of_budget(self):
        run = Running(unattended=True)
        run.receive(OverBudget(run.budget_request.holder, run.budget_request.version, 10))
        assert run.last(e.PlanStopping).reason == "budget"


class TestAfterAResume:
    @pytest.mark.parametrize("run", [Running, revising])
    def test_a_planner_that_was_stopped_goes_on_with_its_history(self, run):
        (run := run()).cancel()
        run.release_planner()
        assert run.decides(Reopen(retry=False))[:2] == [
            e.PlanReopened("planning"),
            e.AgentTold("The plan was stopped and is now resumed. Go on.", agent="planner"),
        ]
        run.submit({"id": "a"})
        assert len(run.all(e.AgentStarted)) == 1

    def test_a_planner_that_had_finished_is_left_alone(self):
        (run := planned({"id": "a"}, confirm_plan="on")).cancel()
        run.receive(Reopen(retry=False))
        assert not run.all(e.AgentTold)

    def test_an_agent_that_could_not_be_used_gives_way_to_the_new_model(self):
        (run := Running(model="", agent="claude")).grant()
        run.finish(fx.OpenSession, fx.Failed("not_logged_in", "Log in."))
        run.release_planner()
        run.hear(e.MergerFinished("base", "not_run"))
        run.restart(context())
        run.receive(Reopen(retry=False))
        assert [started.outside_agent for started in run.all(e.AgentStarted)] == ["claude", ""]
        assert not run.all(e.AgentTold)


class TestAnAnswer:
    def test_is_stored_as_the_planners_last_word(self):
        (run := Running()).reply(answers("It is so."))
        assert (run.last(e.AiToolCallCompleted).result, run.last(e.AiToolCallCompleted).error) == ("Noted.", False)
        assert run.stored(e.AgentFinished | e.RequestAnswered) == [
            e.AgentFinished("It is so.", agent="planner"),
            e.RequestAnswered("It is so."),
        ]

    def test_that_is_blank_goes_back(self):
        (run := Running()).reply(answers(" \n"))
        ended = run.last(e.AiToolCallCompleted)
        assert (ended.result, ended.error) == ("Error: the text is empty.", True) and not run.all(e.RequestAnswered)


class TestARevision:
    def test_amends_the_draft_and_proposes_it_again(self):
        (run := revising()).submit({"id": "a", "intent": "Work on a"}, {"id": "c", "intent": "Work on c"})
        assert run.stored(e.PlanAmended | e.PlanProposed)[1:] == [
            e.PlanAmended("planner", plan(agent("a"), agent("c"), request="Do the work"), removed=("b",)),
            e.PlanProposed(),
        ]

    def test_is_no_change_of_plan_for_the_summary_to_report(self):
        (run := revising()).submit({"id": "a"})
        run.release_planner()
        run.receive(Accept())
        run.completes("a")
        run.summarises(says("It is in."))
        assert run.last(e.AiCompleted).summary == "> It is in.\n\nThe check passed."

    def test_that_fails_leaves_the_draft_and_says_why(self):
        (run := revising()).reply(calls(("give_up", {"reason": "It cannot be shorter."})))
        assert run.last(e.PlanProposed).note == "The planner failed (the agent gave up): It cannot be shorter."

    def test_asked_for_meanwhile_is_made_before_the_plan_is_shown_again(self):
        (run := revising()).grant()
        run.receive(Revise("And add docs"))
        run.submit({"id": "a"})
        assert len(run.all(e.PlanProposed)) == 1
        run.release_planner()
        assert "And add docs" in run.submit({"id": "a"}, {"id": "docs"}).messages[-1].content
        assert len(run.all(e.PlanProposed)) == 2

    def test_needs_words(self):
        refusal = Running(agent("a"), confirm_plan="on").refusal(Revise(" "), UsageError)
        assert refusal == 'Say what to change, as in: plait revise "Leave the docs out"'

    def test_needs_a_model(self):
        refusal = Running(command("a", "make"), confirm_plan="on", model="").refusal(Revise("Shorter"))
        assert refusal == "Plan p has no model to revise it. Change it yourself with `plait edit`."


def test_only_a_plan_that_waits_can_be_accepted():
    (question := Running()).reply(answers("It is so."))
    assert [run.refusal(Accept()) for run in (Running(), question, Running(agent("a")))] == [
        "Plan p does not wait to be accepted: it has no draft yet.",
        "Plan p does not wait to be accepted: it was only a question.",
        "Plan p does not wait to be accepted: it is past that. Change it with `plait edit`.",
    ]
