"""The agent's loop in a Subtask: its tokens, its clocks, restarts and long contexts."""

from itertools import pairwise

import pytest

from plait.core import effects as fx
from plait.core.agent.history import PRUNED
from plait.core.messages import OverBudget
from plait_protocol import events as e
from plait_protocol.settings import Persona
from plait_protocol.values import Usage
from support.sample import agent
from support.subtasks import READ, Working, shell
from support.table import calls, says


def test_an_agent_is_told_its_persona_the_notes_and_its_dependencies_answers():
    personas = {"poet": Persona("You rhyme.", ("read_file",), "verse-1")}
    asked = Working(agent("a", persona="poet"), personas=personas).reply(says("done"))
    told = "\n".join(message.content for message in asked.messages)
    assert all(text in told for text in ("You rhyme.", "Do the work", "The notes", "Its answer", "Work on a"))
    assert (asked.model, [tool.name for tool in asked.tools]) == ("verse-1", ["read_file", "give_up"])


def test_the_calls_of_one_reply_run_in_order():
    run = Working()
    run.reply(calls(("read_file", {"path": "1"}), ("read_file", {"path": "2"})))
    assert ["1" in run.finish(fx.UseTool, fx.ToolAnswered("")).arguments for _ in range(2)] == [True, False]


def test_a_commands_non_zero_exit_is_a_result_and_no_error():
    run = Working(yes=True)
    run.reply(shell("make"))
    run.finish(fx.RunCommand, fx.Exited(2, "no rule"))
    assert "[exit status 2]" in run.reply(says("done")).messages[-1].content
    assert run.leave().reason is None


# Tokens


def test_missing_usage_is_charged_a_bound():
    run = Working()
    run.reply(says("done"), usage=None)
    assert run.last(e.ModelCallEnded).usage.total > run.last(e.ModelCallStarted).prompt_bound


def test_a_reply_cut_by_a_shrunk_limit_stays_out_of_the_history_and_waits_for_more():
    run = Working()
    run.grant(output=1500)
    first = run.reply(READ, usage=Usage(100, 1500), truncated=True)
    assert not run.owed(fx.UseTool) and (run.budget_request.spent.tokens, run.budget_request.reservation.floor) == (
        1600,
        3000,
    )
    assert run.reply(READ).messages == first.messages


def test_a_reply_cut_by_the_full_limit_runs_no_tool_and_is_told_so():
    run = Working()
    run.reply(READ, truncated=True)
    assert "cut off" in run.reply(says("done")).messages[-1].content


def test_each_try_is_reserved_and_a_wait_follows_retry_after():
    run = Working()
    run.reply(fx.ModelFailed("rate_limited", retry_after=7))
    assert run.finish(fx.Sleep, fx.Finished()).until == 7
    run.reply(fx.ModelFailed("cut"))
    started = run.all(e.ModelCallStarted)
    assert [call.usage.total for call in run.all(e.ModelCallEnded)] == [0, started[1].prompt_bound + 8192]


def test_an_agent_that_is_short_of_tokens_gives_up_its_slot():
    run = Working()
    run.reads()
    run.receive(OverBudget(run.address, run.budget_request.version, 500, budget_version=7))
    assert (run.budget_request.slot, run.budget_request.reservation.short_at) == ("wanted", 7)


# Clocks


def test_max_time_counts_work_and_not_the_wait_for_a_person():
    run = Working(max_time=100)
    run.reply(shell("touch x"))
    run.now = 10_000
    run.approve()
    run.grant()
    run.now += 101
    run.reads()
    assert (run.last(e.AiAgentRound).round, run.leave().reason) == (2, "timeout")


def test_an_agent_that_goes_round_in_circles_is_told_so_and_max_rounds_ends_it():
    run = Working(max_rounds=4)
    last = [run.reads() for _ in range(4)][-1]
    assert "same call several times" in last.messages[-1].content
    assert run.leave().reason == "max_rounds"


# Restarts


def test_a_call_in_flight_at_a_restart_is_charged_in_full_and_asked_again():
    run = Working()
    run.grant()
    run.restart()
    assert run.budget_request.spent.tokens == run.last(e.ModelCallStarted).prompt_bound + 8192
    run.reply(says("done"))
    assert len(run.all(e.AiAgentRound)) == 1


def test_an_interrupted_command_is_reported_and_not_run_again():
    run = Working(yes=True)
    run.reply(shell("make"))
    run.restart()
    assert "interrupted" in run.reply(says("done")).messages[-1].content


def test_an_interrupted_edit_goes_on_with_the_hash_that_it_foresaw():
    run = Working()
    run.reply(calls(("patch_file", {"path": "a", "old": "x", "new": "xx"})))
    run.finish(fx.PredictEdit, fx.Predicted("digest"))
    run.restart()
    run.grant()
    assert run.owed(fx.UseTool).digest == "digest"


# Long contexts


def well_formed(messages):
    called = [call.id for message in messages for call in message.calls]
    return called == [message.call_id for message in messages if message.role == "tool"]


def test_old_tool_output_goes_first_and_the_prefix_is_stable_in_between():
    run = Working(context_window=7000)
    asked = [run.reads(f"{n} " * 1200, usage=None) for n in range(8)]
    assert {event.method for event in run.all(e.ContextCompressed)} == {"pruned"}
    kept = [later.messages[: len(earlier.messages)] == earlier.messages for earlier, later in pairwise(asked)]
    assert kept.count(False) <= len(run.all(e.ContextCompressed)) < len(kept)
    last = asked[-1].messages
    assert well_formed(last) and last[:2] == asked[0].messages and last[3].content == PRUNED != last[-1].content


@pytest.mark.parametrize(
    ("reply", "recap"), [(says("So far, so good."), "So far"), (fx.ModelFailed("refused"), "removed")]
)
def test_then_a_summary_takes_the_place_of_old_turns_or_if_it_fails_they_are_cut(reply, recap):
    run = Working(context_window=6000)
    run.tell("Use tabs.")
    while True:
        run.grant()
        if run.owed(fx.CallModel).role == "compress":
            break
        run.reads(message=calls(("write_file", {"path": str(len(run.events)), "content": "x" * 1500})), usage=None)
    run.reply(reply)
    messages = run.reply(says("done")).messages
    assert recap in messages[2].content and "Use tabs." in messages[2].content
    assert well_formed(messages) and messages[-1].role == "tool" and "Work on a" in messages[1].content


def test_a_context_length_error_compresses_and_with_nothing_left_to_compress_fails():
    run = Working()
    run.reads("long " * 120)
    sizes = [len(run.reply(fx.ModelFailed("context_overflow")).messages[-1].content) for _ in range(2)]
    assert sizes[0] == 600 > sizes[1] > 300
    assert run.leave().reason == "context_overflow"
