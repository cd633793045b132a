"""An attempt from its assignment to its final event: the slot, the worktree, the commit, and a stop on the way."""

import pytest

from plait.core import effects as fx
from plait.core.addresses import POOL
from plait.core.messages import BudgetRequest, Granted, Send, Started
from plait.core.subtask.edited_paths import MAX_PATHS
from plait_protocol import events as e
from plait_protocol.values import Spend, Usage
from support.subtasks import IDS, READ, Outside, Working, shell, write
from support.table import Table, calls, context, says

TRAILERS = "Plait-Plan: p\nPlait-Subtask: a\nPlait-Persona: coder\n"
NO_GIT = {"fork": None, "branch": None}


def test_a_subtask_that_was_never_assigned_does_nothing_and_needs_no_actor():
    table = Table("subtask/a", context())
    table.receive(Started())
    assert (table.events, table.budget_request.slot, table.core.finished) == ([], "none", True)


def test_a_subtask_starts_and_opens_its_worktree_only_once_it_has_a_slot():
    run = Working()
    assert (run.budget_request.slot, run.owed(fx.OpenWorktree), run.all(e.AiSubFlowStarted)) == ("wanted", None, [])
    run.grant_without_worktree()
    assert run.finish(fx.OpenWorktree, fx.Opened("/w")) == fx.OpenWorktree(run.address, "fork", usable=True)
    run.reads()
    run.reads()
    assert run.recorded(e.AiSubFlowStarted, e.WorktreeOpened) == [
        e.AiSubFlowStarted("Work on a", subtask_id="a"),
        e.WorktreeOpened("/w", **IDS),
    ]


def test_a_grant_for_an_outdated_request_starts_nothing():
    run = Working()
    outdated = run.budget_request.version
    run.tell("Use tabs.")
    run.receive(Granted(run.address, outdated, 100))
    assert not run.all(e.AiSubFlowStarted)


def test_an_outside_agents_worktree_is_set_up_on_this_machine():
    (run := Outside()).grant_without_worktree()
    assert run.owed(fx.OpenWorktree) == fx.OpenWorktree(run.address, "fork", usable=True, runs_here=True)


def test_a_slot_is_asked_for_with_the_tokens_of_the_turns_that_are_likely_left():
    """A subtask is expected to take eight turns, and always one more. Each turn here has a prompt of 1000 tokens."""
    run, turns = Working(max_output=500), []
    for number in range(9):
        run.reads(str(number), usage=Usage(1000, 10))
        turns.append((run.budget_request.estimate - 500) // 1000)
    assert turns == [7, 6, 5, 4, 3, 2, 1, 1, 1]


def test_an_answer_becomes_the_commit_message_and_the_subtasks_output():
    run = Working()
    run.reads(message=write("a.txt"))
    run.reply(says("Add the export\n\nIt writes CSV."))
    message = f"Add the export\n\nIt writes CSV.\n\n{TRAILERS}"
    assert run.owed(fx.CommitWorktree) == fx.CommitWorktree(run.address, "fork", message, "branch", ("a.txt",))
    assert run.leave() == e.AiSubFlowCompleted(
        "Add the export\n\nIt writes CSV.", 220, "work", attempt=1, heard=0, subtask_id="a"
    )


def test_a_subtask_keeps_its_slot_until_its_worktree_is_released_and_then_reports_its_spend():
    run = Working()
    run.reply(says("Done."))
    assert run.budget_request.slot == "held"
    run.finish(fx.CommitWorktree, fx.Committed("work"))
    assert (run.budget_request.slot, run.core.finished) == ("held", False)
    assert run.finish(fx.ReleaseWorktree, fx.Finished()) == fx.ReleaseWorktree(run.address)
    assert run.core.owed() == [Send(POOL, BudgetRequest(run.address, len(run.events), Spend(110), "none"))]
    assert run.core.finished


def test_a_subtask_that_has_ended_ignores_a_late_stop_and_a_restart():
    run = Working()
    run.reply(says("Done."))
    run.leave()
    run.stop()
    run.restart()
    assert isinstance(run.events[-1], e.SubtaskStopping) and run.core.finished


def test_a_subtask_that_answers_before_its_worktree_is_ready_is_done():
    run = Working()
    run.grant_without_worktree()
    run.reply(says("Nothing to do."))
    assert run.ends() == e.AiSubFlowCompleted("Nothing to do.", 110, "fork", attempt=1, heard=0, subtask_id="a")


def test_without_git_nothing_is_committed_or_verified():
    run = Working(assigned={**NO_GIT, "expects_change": True}, check="make test")
    run.reads(message=write("a.txt"))
    run.reply(says("Done."))
    assert run.ends() == e.AiSubFlowCompleted("Done.", 220, None, attempt=1, heard=0, subtask_id="a")


# Failures


def test_a_failed_subtask_keeps_its_work_under_its_intent_and_reports_its_last_steps():
    run = Working()
    run.reads("the old API")
    run.reply(calls(("give_up", {"reason": "The API is gone."})))
    assert run.owed(fx.CommitWorktree).message == f"Work on a\n\n{TRAILERS}"
    ended = run.leave()
    assert ended == e.AiSubFlowCompleted(
        "The API is gone.", 220, "work", "gave_up", ended.last_steps, 1, 0, subtask_id="a"
    )
    assert "the old API" in ended.last_steps


def test_a_worktree_that_cannot_be_set_up_fails_the_subtask_with_the_cause():
    run = Working()
    run.grant_without_worktree()
    run.finish(fx.OpenWorktree, fx.Failed("setup_failed", "npm ci failed."))
    ended = run.ends()
    assert (ended.reason, ended.output, ended.commit) == ("setup_failed", "npm ci failed.", None)


def test_a_subtask_that_got_only_errors_has_failed_whatever_it_says():
    run = Working()
    run.reply(calls(("no_such_tool", {})))
    run.reply(says("All done!"))
    ended = run.leave()
    assert (ended.reason, ended.commit) == ("tool_errors", "work")
    assert ended.output == "Every tool call failed. It answered: All done!"


def test_one_call_that_worked_is_enough():
    run = Working()
    run.reply(calls(("no_such_tool", {})))
    run.reads()
    run.reply(says("All done!"))
    assert run.leave().reason is None


# Stops


def test_a_stopped_subtask_keeps_its_work_and_gives_the_first_reason_that_it_heard():
    run = Working()
    run.reads()
    run.stop("dropped")
    run.stop("cancelled")
    assert run.recorded(e.AgentFinished) == [e.AgentFinished("", "dropped", **IDS)]
    assert run.leave() == e.AiSubFlowCancelled("dropped", "work", 1, subtask_id="a")


def test_a_subtask_that_is_stopped_before_it_has_a_slot_takes_none():
    run = Working()
    run.stop()
    assert run.budget_request.slot == "none"
    assert run.ends() == e.AiSubFlowCancelled("cancelled", None, 1, subtask_id="a")


@pytest.mark.parametrize(("reply", "reason"), [(says("Done."), None), (fx.ModelFailed("refusal"), "refusal")])
def test_a_stop_that_comes_when_only_the_commit_is_left_does_not_change_the_outcome(reply, reason):
    run = Working()
    run.reply(reply)
    run.stop()
    assert (type(run.leave()), run.ending.reason) == (e.AiSubFlowCompleted, reason)


# Which files the commit looks at


def paths_to_commit(run):
    run.reply(says("Done."))
    return run.owed(fx.CommitWorktree).only


def test_the_commit_looks_only_at_the_files_that_the_agent_wrote_or_patched():
    run = Working()
    for reply in (write("b.txt"), READ, write("b.txt")):
        run.reads(message=reply)
    run.reply(calls(("patch_file", {"path": "c.txt", "old": "x", "new": "y"})))
    run.finish(fx.PredictEdit, fx.Predicted("digest"))
    run.finish(fx.UseTool, fx.ToolAnswered(""))
    assert paths_to_commit(run) == ("b.txt", "c.txt")


def runs_a_command(run):
    run.reply(shell("ls"))
    run.finish(fx.RunCommand, fx.Exited(0, ""))


def deletes_a_file(run):
    run.reply(calls(("delete_file", {"path": "link"})))
    run.finish(fx.PredictEdit, fx.Predicted(""))
    run.finish(fx.UseTool, fx.ToolAnswered(""))


@pytest.mark.parametrize("happening", [runs_a_command, deletes_a_file, Working.restart])
def test_the_commit_looks_at_the_whole_worktree_once_other_files_may_have_changed(happening):
    run = Working()
    run.reads(message=write("a.txt"))
    happening(run)
    run.reads(message=write("b.txt"))
    assert paths_to_commit(run) is None


def test_so_it_does_after_a_restart_between_the_answer_and_the_commit():
    run = Working()
    assert paths_to_commit(run) == ()
    run.restart()
    assert run.owed(fx.CommitWorktree).only is None


def test_so_it_does_for_an_outside_agent_which_need_not_report_its_edits():
    run = Outside()
    run.does(fx.TurnEnded("end_turn", "Done."))
    assert run.owed(fx.CommitWorktree).only is None


def test_so_it_does_when_there_are_too_many_files_to_name():
    def after_writing(count):
        run, made = Working(), ({"path": str(number), "content": ""} for number in range(count))
        run.grant()
        run.hear(*(e.AiToolCallStarted("c", "write_file", arguments, **IDS) for arguments in made))
        run.hear(e.AiToolCallCompleted("c", "write_file", "", **IDS))
        return paths_to_commit(run)

    assert (len(after_writing(MAX_PATHS)), after_writing(MAX_PATHS + 1)) == (MAX_PATHS, None)
