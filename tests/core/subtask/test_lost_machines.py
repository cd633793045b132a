"""A machine that is lost is never the fault of the subtask that ran there."""

import pytest

from plait.core import cluster
from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.codes import Reason
from support.sample import command
from support.subtasks import Working, shell
from support.table import says

WORKER_LOST = fx.Failed(Reason.WORKER_LOST, "one has gone.")
CLUSTER_LOST = fx.Failed(Reason.CLUSTER_LOST, "The scheduler does not answer.")


def test_an_agent_is_told_that_its_command_was_interrupted_and_it_is_not_run_again():
    run = Working(yes=True)
    run.reply(shell("make deploy"))
    run.finish(fx.RunCommand, WORKER_LOST)
    assert run.owed(fx.RunCommand) is None
    assert run.reply(says("done")).messages[-1].content.startswith("interrupted")
    assert run.leave().reason is None


def test_a_run_subtask_starts_again_from_its_fork():
    run = Working(command("a", "make"))
    run.grant()
    run.finish(fx.RunCommand, WORKER_LOST)
    ended = run.last(e.AiToolCallCompleted)
    assert (ended.result, ended.aborted) == (cluster.INTERRUPTED_BY_LOSS, "worker_lost")
    assert run.owed(fx.OpenWorktree).commit == "fork"
    run.grant()
    run.finish(fx.RunCommand, fx.Exited(0, "made"))
    assert (run.leave().reason, run.events[-1].output) == (None, "made")


def test_a_command_that_every_worker_dies_of_stops_the_plan():
    run = Working(command("a", "make"))
    for _ in range(cluster.MAX_LOST_WORKERS):
        run.grant()
        run.finish(fx.RunCommand, WORKER_LOST)
    assert run.leave().reason == Reason.CLUSTER_LOST and "4 workers were lost" in run.events[-1].output


def test_work_that_cannot_be_verified_for_want_of_a_cluster_is_kept_and_does_not_land():
    run = Working(check="make test")
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, fx.Committed("work", "tree"))
    run.finish(fx.Inspect, fx.Inspected())
    run.finish(fx.Check, CLUSTER_LOST)
    run.finish(fx.ReleaseWorktree, fx.Finished())
    assert (run.events[-1].reason, run.events[-1].commit) == (Reason.CLUSTER_LOST, "work")
    assert not run.all(e.VerifyFinished)


def test_the_wait_for_a_worker_is_not_part_of_max_time():
    def after_a_command_that_waited(seconds):
        run = Working(yes=True, max_time=100)
        run.reply(shell("make"))
        run.now += 150
        run.finish(fx.RunCommand, fx.Exited(0, "", waited=seconds))
        return (ended := run.last(e.AgentFinished)) and ended.reason

    assert [after_a_command_that_waited(seconds) for seconds in (0, 140)] == ["timeout", None]


@pytest.mark.parametrize("loss", [WORKER_LOST, CLUSTER_LOST])
def test_the_time_until_a_machine_is_given_up_is_not_part_of_max_time(loss):
    run = Working(yes=True, max_time=100)
    run.reply(shell("make"))
    run.now += 300
    run.finish(fx.RunCommand, loss)
    assert run.core.state.busy < 100
