"""A subtask that runs again. A resume continues its stopped attempt, and a retry starts a new one."""

import pytest

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.values import WorkEvidence
from support.subtasks import FAILED, PASSED, Verified, shell, write
from support.table import calls, says

FORK, WORK = "f" * 40, "c" * 40
DISK_FULL = fx.Failed("workspace_error", "The disk is full.")
WORKTREE_LOST = fx.Failed("worktree_lost", "Its folder is gone.")
EARLIER = "## An earlier attempt at it\n"


def gives_up(reason="The API is gone."):
    return calls(("give_up", {"reason": reason}))


def stopped(**settings):
    """An agent that was stopped after it wrote a file. Its commit is owed."""
    run = Verified(**settings)
    run.reads("Wrote it.", write("a.txt"))
    run.stop()
    return run


def opened_at(run):
    run.grant_without_worktree()
    return run.finish(fx.OpenWorktree, fx.Opened("/worktree")).commit


def earlier_attempt(run):
    return run.last(e.AgentStarted).task.partition(EARLIER)[2]


# A resume


def test_a_resumed_agent_goes_on_with_its_history_and_its_files():
    run = stopped()
    run.leave()
    run.resume()
    assert opened_at(run) == "work"
    assert [message.content for message in run.reply(says("Done.")).messages[-2:]] == [
        "Wrote it.",
        "The plan was stopped and is now resumed. Your edits so far are in place. Go on.",
    ]
    assert run.owed(fx.CommitWorktree).parent == "fork" and len(run.all(e.AgentStarted)) == 1


def test_a_resumed_subtask_that_is_stopped_before_it_starts_still_has_its_work():
    run = stopped()
    run.leave()
    run.resume()
    run.stop()
    assert run.ends() == e.AiSubFlowCancelled("cancelled", "work", 1, subtask_id="a")
    run.resume()
    assert opened_at(run) == "work"


def test_a_resumed_agent_that_answers_before_its_worktree_is_ready_still_has_its_work_verified():
    run = stopped()
    run.leave()
    run.resume()
    run.grant_without_worktree()
    run.reply(says("It was all done."))
    assert run.finish(fx.OpenWorktree, fx.Opened("/worktree")).commit == "work"
    run.commits("t1")
    run.checks(PASSED)
    assert run.ends().commit == "commit-t1"


def test_a_call_whose_approval_a_stop_cancelled_is_asked_about_again_on_a_resume():
    run = Verified()
    run.reply(shell("touch x"))
    run.stop()
    run.leave()
    run.resume()
    run.grant()
    assert [asked.approval_id for asked in run.all(e.AiApprovalRequired)] == ["p-a1.1", "p-a1.2"]
    run.approve()
    assert run.last(e.AiToolCallCompleted).exit_code == 0


# A retry


def test_a_retry_starts_afresh_from_its_new_fork_and_is_told_how_the_last_attempt_ended():
    run = Verified(assigned={"fork": FORK})
    run.reply(gives_up())
    run.leave(WORK)
    run.retry(fork="later fork")
    assert earlier_attempt(run) == (
        "It ended with gave_up: The API is gone.\n\n"
        "Its changes are not in your files. `git diff ffffffffffff cccccccccccc` shows them."
    )
    assert opened_at(run) == "later fork" and len(run.reply(says("Done.")).messages) == 2
    assert run.leave("new work") == e.AiSubFlowCompleted("Done.", 220, "new work", attempt=2, heard=0, subtask_id="a")


def test_a_retry_is_shown_no_diff_of_an_attempt_that_changed_nothing():
    run = Verified()
    run.reply(says("All is well."))
    run.leave("fork")
    run.retry()
    assert earlier_attempt(run) == "It answered: All is well."


def test_nor_of_one_that_never_had_a_worktree():
    run = Verified()
    run.stop()
    run.ends()
    run.retry()
    assert earlier_attempt(run) == "It ended with cancelled"


def test_a_long_answer_of_an_earlier_attempt_is_clipped():
    run = Verified()
    run.reply(gives_up("§" * 9000))
    run.leave()
    run.retry()
    assert earlier_attempt(run).count("§") == 2000


# Work that could not be committed stays in its worktree


def test_a_commit_that_fails_fails_the_subtask_and_leaves_the_worktree_alone():
    run = Verified()
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, DISK_FULL)
    assert (run.ending.reason, run.ending.commit) == ("commit_failed", None)
    assert run.ending.output == "Its work could not be committed: The disk is full."
    assert not run.all(e.WorktreeReleased) and not run.owed(fx.ReleaseWorktree)


def test_work_whose_worktree_is_gone_says_so():
    run = Verified()
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, WORKTREE_LOST)
    assert run.ending.reason == "worktree_lost"


def test_a_subtask_that_had_already_failed_keeps_its_own_reason():
    run = Verified()
    run.reply(gives_up())
    run.finish(fx.CommitWorktree, DISK_FULL)
    assert run.ending.reason == "gave_up"


def test_a_failed_commit_of_finished_work_is_tried_again_without_another_model_call():
    run = Verified(check="")
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, DISK_FULL)
    run.resume()
    run.commits("t1")
    done = e.AiSubFlowCompleted(
        "Done.", 110, "commit-t1", attempt=1, heard=0, evidence=WorkEvidence("t1"), subtask_id="a"
    )
    assert run.ends() == done
    assert len(run.all(e.AiSubFlowStarted)) == 2


def test_a_resume_commits_unfinished_work_first_and_goes_on_from_it():
    run = stopped()
    run.finish(fx.CommitWorktree, DISK_FULL)
    run.resume()
    assert (run.budget_request.slot, run.owed(fx.OpenWorktree)) == ("none", None)
    run.finish(fx.CommitWorktree, fx.Committed("rescued"))
    assert opened_at(run) == "rescued" and len(run.all(e.AgentStarted)) == 1


def test_a_retry_first_commits_that_work_to_the_earlier_attempts_branch():
    run = Verified()
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, DISK_FULL)
    run.retry(fork="later fork")
    rescue = run.finish(fx.CommitWorktree, fx.Committed("rescued"))
    assert (rescue.parent, rescue.branch, rescue.message.partition("\n\nPlait-")[0]) == ("fork", "branch", "Work on a")
    assert opened_at(run) == "later fork"


def test_however_often_that_commit_fails_the_work_goes_to_its_own_branch_and_the_retry_starts_afresh():
    run = Verified()
    run.reply(gives_up())
    run.finish(fx.CommitWorktree, DISK_FULL)
    run.retry(fork="later fork")
    run.finish(fx.CommitWorktree, DISK_FULL)
    assert (run.ending.reason, run.ending.attempt) == ("commit_failed", 2)
    run.resume()
    assert run.finish(fx.CommitWorktree, fx.Committed("rescued")).branch == "branch"
    assert opened_at(run) == "later fork" and "The API is gone." in earlier_attempt(run)


def test_a_resume_whose_work_fails_to_commit_once_more_can_still_be_resumed():
    run = stopped()
    for _ in range(2):
        run.finish(fx.CommitWorktree, DISK_FULL)
        run.resume()
    run.finish(fx.CommitWorktree, fx.Committed("rescued"))
    assert opened_at(run) == "rescued"


@pytest.mark.parametrize("ending", [says("Done."), gives_up()], ids=["finished", "failed"])
def test_an_agent_whose_files_are_lost_starts_afresh_even_on_a_resume(ending):
    run = Verified()
    run.reply(ending)
    run.finish(fx.CommitWorktree, WORKTREE_LOST)
    run.resume()
    run.finish(fx.CommitWorktree, WORKTREE_LOST)
    assert opened_at(run) == "fork" and len(run.reply(says("Done.")).messages) == 2


def test_finished_work_that_is_committed_late_can_still_be_sent_back_to_its_agent():
    run = Verified()
    run.reply(says("Done."))
    run.finish(fx.CommitWorktree, DISK_FULL)
    run.resume()
    run.commits("t1")
    run.grant()
    run.checks(FAILED, PASSED)
    assert len(run.all(e.ModelCallStarted)) == 1
    assert FAILED.output in run.answers("t2")
