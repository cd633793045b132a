"""Plait does not move a plan branch that the user has taken in hand."""

import pytest

from support.sample import command
from support.steps import checkout_state, decide, result, resume


@pytest.fixture
def paused(repo):
    """`A` is on the plan branch, and `B` waits in a conflict."""
    return repo.run(command("A", "echo A > f"), command("B", "echo B > f"), review="off")


def test_a_checked_out_plan_branch_stays_where_it_is_until_the_user_switches_away(repo, paused):
    repo.git("switch", "--quiet", paused.plan.branch)
    before = repo.git("rev-parse", "HEAD"), checkout_state(repo)
    assert decide(repo, paused, "b").plan.reason == "branch_taken"
    assert (repo.git("rev-parse", "HEAD"), checkout_state(repo)) == before
    repo.git("switch", "--quiet", "main")
    assert result(repo, resume(repo))["f"] == "B\n"


def test_the_users_own_commits_on_the_plan_branch_are_not_overwritten(repo, paused):
    repo.git("switch", "--quiet", paused.plan.branch)
    mine = repo.commit({"mine": "my own\n"})
    repo.git("switch", "--quiet", "main")
    assert decide(repo, paused, "b").plan.reason == "branch_taken"
    assert repo.git("rev-parse", paused.plan.branch) == mine
