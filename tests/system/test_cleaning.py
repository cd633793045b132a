"""`clean`, and what a finished plan removes by itself."""

from pathlib import Path

import pytest

from support.sample import command, plan, wait_for
from support.steps import decide, result


def refs(repo):
    return set(repo.git("for-each-ref", "--format=%(refname:short)").split()) - {"main"}


def branches(repo):
    """Without the pins, which stay until the plan is applied, since a drop would need their commits."""
    return {ref for ref in refs(repo) if not ref.startswith("plait/")}


def worktrees(repo):
    return repo.git("worktree", "list").count("\n")


@pytest.mark.parametrize("squash", [False, True])
def test_a_plan_branch_goes_once_it_is_applied_and_not_before(repo, squash):
    repo.git("branch", "plan/mine")
    done, system = repo.run(command("A", "touch a"), command("B", "touch b")).plan, repo.system()
    assert branches(repo) == {done.branch, "plan/mine"}
    assert done.branch in system.clean()
    assert (branches(repo), worktrees(repo)) == ({done.branch, "plan/mine"}, 0)
    system.apply(squash=squash)
    system.clean()
    assert refs(repo) == {"plan/mine"}


def test_a_failed_subtasks_branch_goes_only_by_force(repo):
    report, system = repo.run(command("A", "touch a"), command("B", "touch b; false")), repo.system()
    system.apply()
    system.clean()
    assert branches(repo) == {report.shortfall[0].branch}
    system.clean(force=True)
    assert refs(repo) == set()


def test_commits_added_to_an_applied_plans_branch_are_kept(repo):
    done, system = repo.run(command("A", "touch a")).plan, repo.system()
    system.apply(squash=True)
    repo.git("switch", "--quiet", done.branch)
    repo.commit({"afterthought": ""})
    system.clean(force=True)
    repo.git("switch", "--quiet", "main")
    system.clean()
    assert "afterthought" in repo.files(done.branch)


def test_a_waiting_plan_keeps_its_branches_and_the_edits_in_its_conflicts_worktree(repo):
    report = repo.run(command("A", "echo A > f"), command("B", "echo B > f"), review="off")
    Path(report.conflicts[0].worktree, "f").write_text("both\n")
    before = refs(repo)
    assert report.conflicts[0].worktree in repo.system().clean()
    assert refs(repo) == before
    assert result(repo, decide(repo, report, "manual"))["f"] == "both\n"


def test_not_even_force_touches_a_running_plan(repo, tmp_path):
    system = repo.system()
    plan_id = system.submit(plan(command("A", f"touch a; until [ -e {tmp_path}/go ]; do sleep 0.02; done")))
    wait_for(system, plan_id, "AiToolCallStarted")
    assert "running" in repo.system().clean(force=True)
    (tmp_path / "go").touch()
    assert "a" in result(repo, system.wait())
