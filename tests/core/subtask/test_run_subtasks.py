"""A subtask that is the user's own shell command."""

import pytest

from plait.core import effects as fx
from plait.core.agent.failures import INTERRUPTED
from plait_protocol import events as e
from plait_protocol.values import WorkEvidence
from support.sample import command
from support.subtasks import IDS, Verified, Working

CODEMOD = command("a", "codemod --all")


def running(**settings):
    (run := Working(CODEMOD, **settings)).grant()
    return run


def test_the_command_is_the_authors_so_it_runs_unasked_with_the_network_until_max_time():
    run = running(max_time=50, deny=("codemod",))
    id = run.last(e.AiToolCallStarted).call_id
    assert run.finish(fx.RunCommand, fx.Exited(0, "3 files\n")) == fx.RunCommand(
        run.address, id, "codemod --all", 30_000, 50, by_user=True
    )
    assert run.recorded(e.AiToolCallStarted, e.AiToolCallCompleted) == [
        e.AiToolCallStarted(id, "run_command", {"command": "codemod --all"}, "medium", "author", network=True, **IDS),
        e.AiToolCallCompleted(id, "run_command", "3 files\n[exit status 0]", exit_code=0, **IDS),
    ]


def test_the_command_waits_for_a_slot_and_a_worktree_and_reserves_no_tokens():
    run = Working(CODEMOD)
    assert (run.budget_request.slot, run.budget_request.reservation) == ("wanted", None)
    run.grant_without_worktree()
    assert (run.budget_request.slot, run.owed(fx.RunCommand)) == ("held", None)


def test_its_output_is_its_answer_and_its_work_is_inspected_but_not_verified():
    (run := Verified(CODEMOD)).grant()
    run.finish(fx.RunCommand, fx.Exited(0, "\n3 files\n"))
    assert run.owed(fx.CommitWorktree).only is None
    run.commits("t1")
    done = e.AiSubFlowCompleted(
        "3 files", 0, "commit-t1", attempt=1, heard=0, evidence=WorkEvidence("t1"), subtask_id="a"
    )
    assert run.ends() == done


@pytest.mark.parametrize(
    ("result", "reason", "output"),
    [
        (fx.Exited(2, "No such rule"), "command_failed", "No such rule\n[exit status 2]"),
        (fx.Exited(-9, "Half", timed_out=True), "timeout", "Half\n[The command ran out of time, and was ended.]"),
        (fx.Failed("workspace_error", "bash is missing."), "workspace_error", "bash is missing."),
    ],
)
def test_a_command_that_fails_says_how_and_keeps_what_it_changed(result, reason, output):
    run = running()
    run.finish(fx.RunCommand, result)
    assert run.leave() == e.AiSubFlowCompleted(output, 0, "work", reason, attempt=1, heard=0, subtask_id="a")


def interruption(run):
    id = run.all(e.AiToolCallStarted)[0].call_id
    return e.AiToolCallCompleted(id, "run_command", INTERRUPTED, aborted="interrupted", **IDS)


def test_a_stop_ends_the_command():
    run = running()
    run.stop()
    assert run.recorded(e.AiToolCallCompleted, e.AgentFinished) == [
        interruption(run),
        e.AgentFinished("", "cancelled", **IDS),
    ]
    assert not run.owed(fx.RunCommand)
    assert run.leave() == e.AiSubFlowCancelled("cancelled", "work", 1, subtask_id="a")


def test_a_command_that_a_restart_interrupted_starts_again_from_its_fork_once_it_has_a_slot():
    run = running()
    run.restart()
    assert run.recorded(e.AiToolCallCompleted, e.AgentSuspended) == [
        e.AgentSuspended("restart", **IDS),
        interruption(run),
    ]
    assert run.finish(fx.OpenWorktree, fx.Opened("/worktree")).commit == "fork"
    assert (run.budget_request.slot, run.owed(fx.RunCommand)) == ("wanted", None)
    run.grant()
    first, second = run.all(e.AiToolCallStarted)
    assert run.owed(fx.RunCommand).call_id == second.call_id != first.call_id


def test_a_restart_before_the_command_began_keeps_the_worktree():
    run = running()
    run.restart()
    run.finish(fx.OpenWorktree, fx.Opened("/worktree"))
    run.restart()
    assert not run.owed(fx.OpenWorktree)


def test_a_restart_before_its_slot_records_nothing():
    run = Working(CODEMOD)
    run.restart()
    assert run.recorded(e.Event) == [run.assigned]


@pytest.mark.parametrize("code", [0, 1])
def test_a_command_that_had_ended_is_not_run_again_after_a_restart(code):
    run = running()
    run.finish(fx.RunCommand, fx.Exited(code, ""))
    run.restart()
    assert (run.leave().commit, len(run.all(e.AiToolCallStarted))) == ("work", 1)
