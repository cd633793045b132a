"""Before a plan starts: accepting, revising, questions, and a request that is only a question."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.messages import OverBudget, Reopen
from plait_protocol import events as e
from plait_protocol.commands import Accept, Answer, Cancel, Edit, Redo, Revise
from plait_protocol.errors import PlaitError
from support.coordinating import Running
from support.sample import agent, command, plan
from support.table import calls, context, says


def proposed(**settings):
    run = Running(**{"attended": True, **settings})
    run.submit({"id": "a"}, {"id": "b"})
    run.release_planner()
    return run


@pytest.mark.parametrize(
    ("settings", "waits"),
    [
        ({}, True),
        ({"attended": False}, False),
        ({"yes": True}, False),
        ({"confirm_plan": "off"}, False),
        ({"confirm_plan": "on", "attended": False, "yes": True}, True),
        ({"confirm_plan": "on", "unattended": True}, False),
    ],
)
def test_when_a_models_plan_waits(settings, waits):
    run = proposed(**settings)
    assert [pause.waiting_for for pause in run.all(e.AiPlanPaused)] == [("plan",)] * waits
    assert bool(run.forks) != waits


def test_a_plan_file_waits_only_if_that_is_asked_for():
    assert Running(agent("a"), attended=True).forks and not Running(agent("a"), confirm_plan="on").forks


@pytest.mark.parametrize(("settings", "starts"), [({}, False), ({"yes": True}, True), ({"unattended": True}, True)])
def test_a_waiting_plan_that_is_resumed_with_nobody_there_starts_only_by_a_flag(settings, starts):
    (run := proposed()).restart(context(**settings))
    assert bool(run.forks) == starts


def test_the_planner_revises_the_draft_as_the_user_has_edited_it_and_keeps_their_command():
    run = proposed()
    run.amend(Edit(plan(agent("a"), command("fmt", "make fmt", "a"))))
    run.receive(Revise("Add docs"))
    with pytest.raises(PlaitError, match="with its planner"):
        run.receive(Accept())
    asked = run.submit({"id": "a"}, {"id": "fmt", "intent": "make fmt", "deps": ["a"]}, {"id": "docs"})
    assert "Add docs" in asked.messages[-1].content and "make fmt" in asked.messages[-1].content
    assert run.last(e.PlanAmended).plan.subtasks[1] == command("fmt", "make fmt", "a")
    run.release_planner()
    run.receive(Accept())
    assert set(run.forks) == {"a", "docs"}


@pytest.mark.parametrize("reply", [says("B is needed."), calls(("answer", {"text": "B is needed."}))])
def test_a_revision_that_gets_only_words_leaves_the_draft_and_shows_them(reply):
    (run := proposed()).receive(Revise("Why B?"))
    run.reply(reply)
    assert run.last(e.PlanProposed).note == "B is needed." and not run.all(e.PlanAmended | e.RequestAnswered)


def test_a_plan_that_was_stopped_while_it_waited_waits_again():
    (run := proposed()).receive(Cancel())
    run.hear(e.MergerFinished("base", "not_run"))
    run.receive(Reopen(retry=False))
    assert run.events[-1].waiting_for == ("plan",) and not run.forks


def test_a_question_gets_one_reply_and_no_plan():
    (run := Running()).reply(calls(("answer", {"text": "The check passed."})))
    run.release_planner()
    assert run.last(e.MessageAdded).content == "The check passed." and not run.all(e.AiPlanCreated)
    assert (run.last(e.AiCompleted).status, run.last(e.AiCompleted).summary) == ("done", "> The check passed.")


def test_a_cancel_that_comes_after_the_answer_is_too_late():
    (run := Running()).reply(calls(("answer", {"text": "It is so."})))
    run.receive(Cancel())
    run.release_planner()
    assert run.last(e.AiCompleted).status == "done"


def test_a_planner_that_failed_while_short_of_budget_asks_again_when_it_is_sent_back():
    run = Running(confirm_plan="on")
    run.receive(OverBudget(run.budget_request.holder, run.budget_request.version, 2_000_000))
    run.finish(fx.OpenWorktree, fx.Failed("workspace_error", "The disk is full."))
    run.release_planner()
    run.receive(Revise("Try again"))
    assert run.budget_request.reservation.short_at is None


def test_a_plan_whose_agent_was_not_logged_in_can_be_resumed_and_cancelled_at_once():
    (run := Running(model="", agent="claude")).grant()
    run.finish(fx.OpenSession, fx.Failed("not_logged_in", "Log in."))
    run.release_planner()
    run.hear(e.MergerFinished("base", "not_run"))
    run.hear(*run.core.decide(Reopen(False), 0), e.PlanStopping("cancelled"), e.MergerFinished("base", "not_run"))
    assert [ended.reason for ended in run.all(e.AiCompleted)] == ["not_logged_in", "cancelled"]


class TestThePlannersQuestion:
    @pytest.fixture
    def run(self):
        (run := Running(questions="on")).reply(calls(("ask_user", {"question": "CSV or TSV?"})))
        return run

    def test_pauses_the_plan_also_after_a_restart_and_its_answer_is_the_result(self, run):
        run.restart()
        assert run.last(e.AiPlanPaused).waiting_for == ("question",) and not run.budget_request.reservation
        (asked,) = run.all(e.QuestionAsked)
        run.receive(Answer(asked.question_id, "TSV"))
        assert run.submit({"id": "a"}).messages[-1].content == "The user answers: TSV"
        with pytest.raises(PlaitError, match="no longer waits"):
            run.receive(Answer(asked.question_id, "CSV"))

    def test_is_given_up_by_an_unattended_resume(self, run):
        run.restart(replace(run.context, settings=replace(run.context.settings, unattended=True)))
        assert run.last(e.QuestionAnswered).text is None
        assert "Nobody is there" in run.submit({"id": "a"}).messages[-1].content

    def test_is_not_offered_with_nobody_there(self):
        assert "ask_user" not in Running().last(e.AgentStarted).tools


def test_a_subtask_of_a_proposed_plan_is_not_stopped_or_redone_but_edited():
    run = proposed()
    with pytest.raises(PlaitError, match="plait edit"):
        run.receive(Cancel(subtask_id="a"))
    with pytest.raises(PlaitError, match="plait revise"):
        run.amend(Redo("a"))


def test_a_revision_that_gives_the_same_plan_amends_nothing():
    (run := proposed()).receive(Revise("Think again"))
    run.submit({"id": "a"}, {"id": "b"})
    assert len(run.all(e.PlanProposed)) == 2 and not run.all(e.PlanAmended)
