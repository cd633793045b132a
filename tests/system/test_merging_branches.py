"""`merge`: existing branches as the subtasks of a plan."""

import os
from pathlib import Path

import pytest

from plait import UsageError
from support.steps import branch, checkout_state, decide, result


def merge(repo, *names, **settings):
    system = repo.system()
    report = system.wait(system.merge(names, settings={"model": "", **settings}))
    system.close()
    return report


def holds(repo, report, *names):
    return set(names) <= set(repo.git("branch", "--format=%(refname:short)", "--merged", report.plan.branch).split())


def test_stacked_twin_and_already_merged_branches_all_end_up_in_the_history(repo):
    repo.git("branch", "old")
    repo.commit({"newer": ""})
    branch(repo, "feature/low", {"f": "low\n"})
    branch(repo, "high", {"f": "high\n"}, "feature/low")
    repo.git("branch", "twin", "high")
    branch(repo, "旁边", {"g": ""}, "old")
    names, before = ("high", "old", "twin", "旁边", "feature/low"), checkout_state(repo)
    report = merge(repo, *names)
    assert result(repo, report) == {"README.md": "# Sample\n", "newer": "", "f": "high\n", "g": ""}
    assert holds(repo, report, *names)
    assert not report.conflicts
    repo.system().clean(force=True)
    assert checkout_state(repo) == before


def test_an_unrelated_or_unknown_branch_is_refused_before_anything_exists(repo):
    repo.git("branch", "stranger", repo.git("commit-tree", "HEAD^{tree}", "-m", "Another root"))
    system = repo.system()
    for name, complaint in (("stranger", "unrelated"), ("nobody", "no branch"), ("--all", "no branch")):
        with pytest.raises(UsageError, match=complaint):
            system.merge([name])
    assert system.plans() == []


def test_too_many_branches_are_refused_before_any_is_looked_up(repo):
    with pytest.raises(UsageError, match="1,001 branches, and the limit is 1,000"):
        repo.system().merge([f"b{n}" for n in range(1001)])


def test_uncommitted_work_in_a_branchs_worktree_gets_a_warning(repo, tmp_path):
    branch(repo, "one", {"f": ""})
    repo.git("worktree", "add", "--quiet", str(tmp_path / "theirs"), "one")
    (tmp_path / "theirs" / "f").write_text("not yet committed")
    [warning] = merge(repo, "one").plan.warnings
    assert "theirs" in warning and "uncommitted" in warning


@pytest.mark.parametrize(("resolution", "text"), [("a", "one\n"), ("b", "two\n"), ("manual", "both\n")])
def test_conflicting_branches_are_joined_at_the_commits_that_they_had_at_the_start(repo, resolution, text):
    pinned = [branch(repo, name, {"f": f"{name}\n", name: ""}) for name in ("one", "two")]
    report = merge(repo, "one", "two")
    [conflict] = report.conflicts
    assert (conflict.subtask_a, conflict.subtask_b) == ("one", "two")
    repo.git("branch", "--delete", "--force", "two")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--quiet", "--prune=now")
    Path(conflict.worktree, "f").write_text("both\n")
    report = decide(repo, report, resolution)
    assert result(repo, report) == {"README.md": "# Sample\n", "f": text, "one": "", "two": ""}
    assert set(pinned) <= set(repo.git("rev-list", report.plan.branch).split())


def test_a_branch_that_conflicts_with_the_base_is_not_set_against_another_branch(repo):
    lines = "".join(f"{n}\n" for n in range(10))
    repo.commit({"f": lines})
    branch(repo, "innocent", {"f": lines.replace("9", "nine")})
    branch(repo, "stale", {"f": lines.replace("0", "stale")})
    repo.commit({"f": lines.replace("0", "base")})
    report = merge(repo, "innocent", "stale")
    assert [(conflict.subtask_a, conflict.subtask_b) for conflict in report.conflicts] == [("(base)", "stale")]
    assert result(repo, decide(repo, report, "a"))["f"] == lines.replace("0", "base").replace("9", "nine")


def test_a_dropped_branch_stays_out_of_the_history_and_can_be_merged_later(repo):
    for name in ("one", "two", "three"):
        branch(repo, name, {name: ""})
    report = decide(repo, merge(repo, "one", "two", "three", check="! ls one two"), "b")
    assert repo.files(report.plan.branch).keys() == {"README.md", "two", "three"}
    assert holds(repo, report, "two", "three") and not holds(repo, report, "one")


def test_a_branch_that_adds_conflict_markers_is_refused_unless_its_attributes_allow_them(repo):
    marked = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"
    repo.commit({"sample": marked})
    repo.git("switch", "--quiet", "--create", "messy")
    repo.commit({"sample": marked + "more\n", "notes": marked})
    system = repo.system()
    with pytest.raises(UsageError, match=r"messy adds conflict markers to notes\."):
        system.merge(["messy"], base="main")
    repo.commit({".gitattributes": "notes conflict-marker-size=32\n"})
    assert system.wait(system.merge(["messy"], base="main")).plan.status == "done"


def test_a_branch_whose_name_is_not_utf8_is_merged(repo):
    name = os.fsdecode(b"caf\xe9")
    repo.git("switch", "--quiet", "--create", name)
    repo.commit({"menu": ""})
    repo.git("switch", "--quiet", "main")
    repo.plait("merge", name)
    assert repo.status()["subtasks"][0]["id"] == "caf\\xe9"
    repo.plait("apply")
    assert (repo.root / "menu").exists()
