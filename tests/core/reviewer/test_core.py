import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import POOL, Address
from plait.core.messages import Done
from plait_protocol import events as e
from plait_protocol.settings import Persona
from plait_protocol.values import Usage
from support.table import Table, calls, context, says

ADDRESS = Address.reviewer(1)
NAME = ADDRESS.name
RELEASE = fx.ReleaseWorktree(ADDRESS)


class Reviewing(Table):
    def __init__(self, repair=False, candidate="", **settings):
        super().__init__(NAME, context(**settings))
        self.hear(e.ReviewRequested(1, "marked", "Settle the conflict", repair, candidate, agent=NAME))

    def propose(self, answer, commit="edited"):
        self.reply(says(answer))
        self.finish(fx.CommitWorktree, fx.Committed(commit))
        return replace(self.last(e.ReviewProposed), seq=0)

    def leave(self):
        """Lets the worktree go, and returns the events that follow."""
        before = len(self.events)
        assert self.finish(fx.ReleaseWorktree, fx.Finished()) == RELEASE
        return [replace(event, seq=0) for event in self.events[before:]]

    @property
    def work(self):
        """What it owes, apart from its word to the BudgetPool."""
        return [effect for effect in self.core.owed() if getattr(effect, "to", None) != POOL]


def ending(failure=None, detail=""):
    return [e.WorktreeReleased(agent=NAME), e.ReviewEnded(failure, detail, agent=NAME)]


def test_a_reviewer_with_no_case_has_nothing_to_do():
    reviewer = Table(NAME, context())
    assert (reviewer.events, reviewer.owed(fx.OpenWorktree), reviewer.core.finished) == ([], None, True)


def test_it_works_in_a_worktree_at_the_marked_commit_that_is_not_set_up():
    reviewer = Reviewing()
    assert (reviewer.work, reviewer.core.finished) == ([fx.OpenWorktree(ADDRESS, "marked", usable=False)], False)
    reviewer.finish(fx.OpenWorktree, fx.Opened("/scratch"))
    assert (reviewer.last(e.WorktreeOpened).path, reviewer.last(e.WorktreeOpened).agent) == ("/scratch", NAME)
    assert reviewer.work == []


def test_it_is_given_its_task_the_projects_guide_and_file_tools_but_no_shell():
    reviewer = Reviewing(guide="Use tabs.")
    call = reviewer.reply(says("Done."))
    assert (call.agent, call.role, reviewer.last(e.AgentStarted).persona) == (NAME, "reviewer", "reviewer")
    assert "Use tabs." in call.messages[0].content and "KEEP B" in call.messages[0].content
    assert call.messages[1].content == "Settle the conflict"
    assert {"read_file", "write_file", "patch_file"} <= (tools := {tool.name for tool in call.tools})
    assert "run_command" not in tools


def test_it_may_not_replace_a_file_that_it_has_not_read():
    (reviewer := Reviewing()).reply(calls(("write_file", {"path": "f", "content": "both"})))
    assert reviewer.owed(fx.UseTool).seen == frozenset()


def test_it_asks_the_budget_pool_for_tokens_but_takes_no_subtasks_slot():
    budget_request = Reviewing(max_output=2000).budget_request
    assert (budget_request.holder, budget_request.reservation.output, budget_request.slot) == (ADDRESS, 2000, "none")


def test_its_edits_are_committed_on_the_marked_commit_and_on_no_branch_once_it_answers():
    (reviewer := Reviewing()).reply(calls(("write_file", {"path": "f", "content": "both"})))
    assert reviewer.owed(fx.CommitWorktree) is None
    assert reviewer.finish(fx.UseTool, fx.ToolAnswered("written")).holder == ADDRESS
    reviewer.reply(says("Both are kept."))
    [seal] = reviewer.work
    assert (seal.holder, seal.parent, seal.branch, bool(seal.message)) == (ADDRESS, "marked", None, True)


@pytest.mark.parametrize(
    ("answer", "resolution", "reason"),
    [
        (" Both are kept.\n", "merged", "Both are kept."),
        ("KEEP A\nThe limit cannot be both. ", "a", "The limit cannot be both."),
        ("KEEP B\nThe limit cannot be both.", "b", "The limit cannot be both."),
        ("**KEEP B**: it is newer.", "b", "it is newer."),
        ("KEEP A", "a", ""),
        ("KEEP BOTH, as I did.", "merged", "KEEP BOTH, as I did."),
        ("No need to KEEP A alone.", "merged", "No need to KEEP A alone."),
    ],
)
def test_an_answer_keeps_a_side_only_if_it_begins_by_saying_so(answer, resolution, reason):
    assert Reviewing().propose(answer) == e.ReviewProposed(resolution, reason, "edited", agent=NAME)


def test_while_its_proposal_is_vetted_it_wants_nothing_even_after_a_restart():
    (reviewer := Reviewing()).propose("Done.")
    reviewer.restart()
    assert (reviewer.work, reviewer.budget_request.reservation, len(reviewer.all(e.ReviewProposed))) == ([], None, 1)


def test_after_a_rejection_it_hears_each_fault_once_and_proposes_again():
    (reviewer := Reviewing()).propose("Done.")
    reviewer.hear(e.ReviewRejected(("markers in f", "test_old is gone"), agent=NAME))
    [told] = reviewer.all(e.AgentTold)
    assert told.agent == NAME
    assert [line for line in told.text.splitlines() if line.startswith("-")] == ["- markers in f", "- test_old is gone"]
    assert reviewer.propose("Fixed.", "second") == e.ReviewProposed("merged", "Fixed.", "second", agent=NAME)


def test_once_closed_it_gives_up_its_worktree_and_ends_with_no_failure():
    (reviewer := Reviewing()).propose("Done.")
    reviewer.hear(e.ReviewClosed(agent=NAME))
    assert reviewer.leave() == ending()
    assert (reviewer.work, reviewer.core.finished) == ([], True)
    assert reviewer.core.decide(Done(RELEASE, fx.Finished()), 0) == []


def test_the_last_rejection_is_not_answered():
    (reviewer := Reviewing()).propose("Done.")
    reviewer.hear(e.ReviewClosed(agent=NAME), e.ReviewRejected(("markers",), agent=NAME))
    assert (reviewer.all(e.AgentTold), reviewer.work) == ([], [RELEASE])


def test_closing_it_during_a_model_call_ends_the_call_and_is_no_failure():
    (reviewer := Reviewing()).grant()
    reviewer.hear(e.ReviewClosed(agent=NAME))
    assert (reviewer.work, reviewer.last(e.AgentFinished).reason) == ([RELEASE], "cancelled")
    assert reviewer.leave() == ending()
    assert reviewer.budget_request.spent.tokens == reviewer.last(e.ModelCallEnded).usage.total > 0


def test_a_model_that_fails_for_good_ends_the_review_with_the_cause():
    (reviewer := Reviewing()).reply(fx.ModelFailed("bad_key", "401"))
    assert reviewer.leave() == ending("bad_key", "401")


def test_a_rate_limit_is_waited_out():
    reviewer = Reviewing()
    reviewer.now = 100.0
    reviewer.reply(fx.ModelFailed("rate_limited", retry_after=5))
    assert reviewer.work == [fx.Sleep(105.0)]


def test_a_worktree_that_cannot_be_had_ends_the_review_with_the_cause():
    (reviewer := Reviewing()).finish(fx.OpenWorktree, fx.Failed("workspace_error", "disk full"))
    assert reviewer.leave() == ending("workspace_error", "disk full")


def test_edits_that_cannot_be_committed_end_the_review_with_the_cause():
    (reviewer := Reviewing()).reply(says("Done."))
    reviewer.finish(fx.CommitWorktree, fx.Failed("worktree_lost", "it is gone"))
    assert reviewer.leave() == ending("worktree_lost", "it is gone")


def test_a_repair_is_not_put_to_it_as_a_choice_of_sides():
    prompt = Reviewing(repair=True).reply(says("Done.")).messages[0].content
    assert "KEEP" not in prompt and "side" not in prompt


@pytest.mark.parametrize("check", ["make test", ""])
def test_it_is_offered_the_check_if_there_is_one(check):
    assert ("run_check" in {tool.name for tool in Reviewing(check=check).reply(says("Done.")).tools}) == bool(check)


@pytest.mark.parametrize(
    ("result", "told"),
    [
        (fx.Checked(False, "  it broke\n"), "  it broke\n[The check failed.]"),
        (fx.Checked(True, ""), "[The check passed.]"),
        (fx.Failed("workspace_error", "disk full"), "Error: it could not run. disk full"),
    ],
)
def test_it_runs_the_check_on_a_commit_of_its_edits_even_across_restarts(result, told):
    (reviewer := Reviewing(check="make test")).reply(calls(("run_check", {})))
    reviewer.restart()
    reviewer.finish(fx.CommitWorktree, fx.Committed("so far"))
    reviewer.restart()
    assert reviewer.work == [fx.Check("so far", "make test")]
    reviewer.finish(fx.Check, result)
    assert reviewer.all(e.ReviewProposed) == []
    assert reviewer.reply(says("Done.")).messages[-1].content == told


@pytest.mark.parametrize(
    ("result", "error", "exit_code"),
    [
        (fx.Checked(True, ""), False, 0),
        (fx.Checked(False, ""), False, 1),
        (fx.Failed("workspace_error", ""), True, None),
    ],
    ids=["passes", "fails, which is no error", "cannot run"],
)
def test_the_check_is_on_record_like_a_command_that_needed_no_approval(result, error, exit_code):
    (reviewer := Reviewing(check="make test")).reply(calls(("run_check", {})))
    reviewer.finish(fx.CommitWorktree, fx.Committed("so far"))
    reviewer.finish(fx.Check, result)
    *_, asked, answered = reviewer.reply(says("Done.")).messages
    started, ended = reviewer.last(e.AiToolCallStarted), reviewer.last(e.AiToolCallCompleted)
    assert started.call_id == ended.call_id == answered.call_id == asked.calls[0].id
    assert (started.tool, started.arguments, started.allowed_by) == ("run_check", {}, "author")
    assert (ended.tool, ended.error, ended.exit_code) == ("run_check", error, exit_code)


def test_closing_it_during_the_check_ends_the_check():
    (reviewer := Reviewing(check="make test")).reply(calls(("run_check", {})))
    reviewer.finish(fx.CommitWorktree, fx.Committed("so far"))
    reviewer.hear(e.ReviewClosed(agent=NAME))
    assert reviewer.work == [RELEASE]


class TestAnOutsideAgent:
    def at_work(self):
        (reviewer := Reviewing(personas={"reviewer": Persona(agent="claude")})).grant()
        reviewer.finish(fx.OpenSession, fx.SessionOpened("s", continued=False))
        return reviewer

    def test_it_reviews_in_the_models_place_and_its_answer_is_the_proposal(self):
        reviewer = self.at_work()
        assert (
            "Settle the conflict" in reviewer.finish(fx.FollowTurn, fx.TurnEnded("end_turn", "Both are kept.")).prompt
        )
        reviewer.finish(fx.CommitWorktree, fx.Committed("edited"))
        proposal = replace(reviewer.last(e.ReviewProposed), seq=0)
        assert proposal == e.ReviewProposed("merged", "Both are kept.", "edited", agent=NAME)

    def test_what_it_reports_as_it_is_sent_away_is_charged(self):
        (reviewer := self.at_work()).finish(fx.FollowTurn, fx.Spoke("Working."))
        reviewer.hear(e.ReviewClosed(agent=NAME))
        reviewer.finish(fx.ReleaseWorktree, fx.UsageSeen(Usage(900, 100)))
        assert (reviewer.budget_request.spent.tokens, reviewer.core.finished) == (1000, True)


@pytest.mark.parametrize(
    ("candidate", "answer", "commit", "proposed"),
    [
        ("guess", "**ACCEPT**\nBoth hold.", "marked", ("Both hold.", "guess")),
        ("guess", "All resolved!", "marked", ("All resolved!", "marked")),
        ("guess", "ACCEPT my fix", "edited", ("ACCEPT my fix", "edited")),
        ("", "ACCEPT", "marked", ("ACCEPT", "marked")),
    ],
    ids=["on its word", "not by doing nothing", "not over its own edits", "not unless it was shown"],
)
def test_it_accepts_the_mergers_candidate(candidate, answer, commit, proposed):
    assert Reviewing(candidate=candidate).propose(answer, commit) == e.ReviewProposed("merged", *proposed, agent=NAME)
