"""What the user says to a subtask: guidance, and answers to its questions."""

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.commands import Answer
from support.subtasks import IDS, Working
from support.table import calls, says


def asks(run, question):
    run.reply(calls(("ask_user", {"question": question})))
    return run.last(e.QuestionAsked).question_id


def test_guidance_waits_for_the_next_turn_and_outlives_an_answer():
    run = Working()
    run.grant()
    run.tell("Use tabs.")
    run.reply(says("done"))
    assert "Use tabs." in run.reply(says("now done")).messages[-1].content


def test_guidance_is_marked_as_the_users():
    run = Working()
    run.tell("Use tabs.")
    assert run.recorded(e.AgentTold) == [e.AgentTold("A word from the user: Use tabs.", "user", **IDS)]


def test_an_agent_waits_for_an_answer_with_no_permit_and_then_gets_it():
    run = Working(questions="on")
    question = asks(run, "Commas or tabs?")
    assert (run.budget_request.slot, run.budget_request.reservation) == ("none", None)
    run.receive(Answer(question, "Commas"))
    assert run.reply(says("Done.")).messages[-1].content == "The user answers: Commas"


def test_every_later_attempt_is_told_what_the_user_has_said_and_no_question_that_went_unanswered():
    run = Working(questions="on")
    run.receive(Answer(asks(run, "Commas or tabs?"), "Commas"))
    run.tell("Keep the header.")
    asks(run, "Which encoding?")
    run.stop()
    run.leave()
    run.retry()
    run.reply(fx.ModelFailed("refusal"))
    run.leave()
    run.retry()
    assert run.last(e.AgentStarted).task.endswith(
        '## What the user has said about it before\nAsked "Commas or tabs?", they answered: Commas\nKeep the header.'
    )
