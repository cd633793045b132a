"""What the user says to a subtask: guidance, and answers to its questions."""

import pytest

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.commands import Answer
from support.subtasks import IDS, PASSED, Outside, Verified, Working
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


def told_during(step, **settings):
    """The user speaks while that step of verified work is under way."""
    run = Verified(**settings)
    run.reply(says("Done."))
    results = {
        fx.CommitWorktree: fx.Committed("commit-t1", "t1"),
        fx.Inspect: fx.Inspected(),
        fx.Check: PASSED,
        fx.ReleaseWorktree: fx.Finished(),
    }
    for kind, result in results.items():
        if kind is step:
            run.tell("Use tabs.")
        if run.owed(kind):
            run.finish(kind, result)
    return run


STEPS = pytest.mark.parametrize("step", [fx.CommitWorktree, fx.Inspect, fx.Check, fx.ReleaseWorktree])


@STEPS
@pytest.mark.parametrize("killed", [False, True])
def test_guidance_after_the_answer_gets_another_turn_on_the_work_so_far(step, killed):
    run = told_during(step)
    assert run.last(e.VerifyFinished), "a verify that was cut short would undo the agent's next edits"
    if killed:
        run.restart()
    opening = run.owed(fx.OpenWorktree)
    assert (opening and opening.commit) == ("commit-t1" if step is fx.ReleaseWorktree else None)
    assert run.answers("t2") == "A word from the user: Use tabs."
    run.checks(PASSED)
    assert (run.ends().commit, run.ending.heard) == ("commit-t2", run.last(e.SubtaskTold).seq)


@STEPS
def test_an_agent_with_no_round_left_keeps_its_work_and_does_not_claim_to_have_heard(step):
    ended = told_during(step, max_rounds=2).ending
    assert (ended.reason, ended.commit, ended.heard) == (None, "commit-t1", 0)


def test_guidance_during_the_last_allowed_reply_does_not_cost_the_answer():
    (run := Working(max_rounds=1)).grant()
    run.tell("Use tabs.")
    run.reply(says("Done."))
    assert (run.leave().reason, run.ending.heard) == (None, 0)


def test_guidance_that_was_stored_just_before_a_kill_does_not_use_a_worktree_that_may_be_gone():
    run = Verified(check="")
    run.answers("t1")
    run.tell("Use tabs.")
    run.restart()
    run.finish(fx.ReleaseWorktree, fx.Finished())
    assert run.owed(fx.OpenWorktree).commit == "commit-t1"


def test_an_outside_agent_is_prompted_again_with_guidance_that_came_during_verify():
    run = Outside(check="make test")
    run.does(fx.TurnEnded("end_turn", "Done."))
    run.finish(fx.CommitWorktree, fx.Committed("commit-t1", "t1"))
    run.finish(fx.Inspect, fx.Inspected())
    run.tell("Use tabs.")
    run.finish(fx.Check, PASSED)
    assert "Use tabs." in run.does(fx.TurnEnded("end_turn", "Done.")).prompt


def test_an_outside_agent_hears_guidance_again_if_a_kill_came_before_it_was_prompted():
    run = Outside()
    run.does(fx.Spoke("I begin."))
    run.tell("Use tabs.")
    run.does(fx.TurnEnded("cancelled", ""))
    run.opens()
    run.restart()
    assert "Use tabs." in run.does(fx.TurnEnded("end_turn", "Done.")).prompt
