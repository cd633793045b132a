"""A merged tree that fails the check, on real git: blame, dropping, repair, flakiness and a red base."""

from pathlib import Path

import pytest

from plait import PlaitError
from support.model_server import answer, use
from support.sample import command
from support.steps import decide, pending, result, resume


def toucher(id, *deps):
    return command(id, f"touch {id}", *deps)


def apart(one, other, unless="nothing"):
    """A check that fails, naming `other`, where both files are there."""
    return f"if [ -e {one} -a -e {other} -a ! -e {unless} ]; then echo {other} cannot be with {one}; exit 1; fi"


def blamed(report):
    return [(conflict.subtask_a, conflict.subtask_b) for conflict in report.conflicts]


def test_one_guilty_pair_among_sixteen_is_named_within_fourteen_checks(repo, tmp_path):
    check = f"echo >> {tmp_path}/runs; {apart('s3', 's12')}"
    report = repo.run(*(toucher(f"s{n}") for n in range(16)), check=check, review="off")
    assert blamed(report) == [("s3", "s12")]
    assert (tmp_path / "runs").read_text().count("\n") <= 14


def test_independent_breaks_are_named_one_after_the_other(repo):
    report = repo.run(*map(toucher, "ABCDE"), check=f"{apart('A', 'D')}; {apart('B', 'E')}", review="off")
    report = decide(repo, decide(repo, report, "a"), "a")
    assert sorted(blamed(report)) == [("A", "D"), ("B", "E")]
    assert (report.plan.status, report.plan.check) == ("done", "passed")
    assert repo.files(report.plan.branch).keys() == {"README.md", "A", "B", "C"}


def test_the_reviewer_repairs_one_break_while_another_is_still_there(repo, model):
    model.script = {"reviewer": [use("write_file", path="peace", content="made\n"), answer("Made peace.")]}
    check = f"{apart('A', 'B', unless='peace')}; {apart('C', 'D')}"
    report = repo.run(*map(toucher, "ABCD"), check=check, review="auto")
    while pending(report):
        report = decide(repo, report, "a")
    assert repo.files(report.plan.branch).keys() == {"README.md", "A", "B", "C", "peace"}


def test_a_break_that_a_later_subtask_fixed_is_never_named(repo):
    subtasks = toucher("A"), toucher("B"), toucher("C"), toucher("fix", "A", "B"), toucher("D", "A")
    report = repo.run(*subtasks, check=f"{apart('A', 'B', unless='fix')}; {apart('C', 'D')}", review="off")
    assert blamed(report) == [("C", "D")]


def test_dropping_a_side_drops_its_dependents_and_keeps_their_branches(repo):
    subtasks = toucher("A"), toucher("B"), toucher("child", "A"), toucher("other", "B")
    report = decide(repo, repo.run(*subtasks, check=apart("A", "B"), review="off"), "b")
    assert repo.files(report.plan.branch).keys() == {"README.md", "B", "other"}
    assert {subtask.id: subtask.reason for subtask in report.shortfall} == {"A": "dropped", "child": "dropped"}
    system = repo.system()
    system.apply()
    system.clean()
    assert all(subtask.id in repo.files(subtask.branch) for subtask in report.shortfall)


def test_lines_that_lost_a_conflict_come_back_when_the_winner_is_dropped(repo):
    subtasks = command("A", "echo A > f; touch A"), command("B", "echo B > f"), toucher("C")
    report = decide(repo, repo.run(*subtasks, check=apart("A", "C"), review="off"), "a")
    assert blamed(report) == [("A", "B"), ("A", "C")]
    assert repo.files(decide(repo, report, "b").plan.branch) == {"README.md": "# Sample\n", "f": "B\n", "C": ""}


def test_a_subtask_that_fails_alone_is_fixed_by_hand(repo):
    report = repo.run(toucher("A"), toucher("B"), check=apart("README.md", "B", unless="peace"), review="off")
    assert blamed(report) == [("B", None)]
    Path(report.conflicts[0].worktree, "peace").touch()
    assert result(repo, decide(repo, report, "manual")).keys() == {"README.md", "A", "B", "peace"}


def test_a_flaky_check_blames_nobody(repo, tmp_path):
    report = repo.run(toucher("A"), check=f"! mkdir {tmp_path}/failed-once")
    assert (report.plan.status, report.plan.check, report.conflicts) == ("done", "passed", [])


def test_work_on_a_red_base_is_applied_only_as_unchecked(repo):
    report, system = repo.run(toucher("A"), check="ls; false"), repo.system()
    assert (report.plan.reason, report.conflicts) == ("check_failed_on_base", [])
    with pytest.raises(PlaitError, match="--unchecked"):
        system.apply()
    system.apply(unchecked=True)
    assert (repo.root / "A").exists()


def test_a_red_base_can_be_given_another_check(repo):
    repo.run(toucher("A"), check="false")
    assert resume(repo, settings={"check": "test -e A"}).plan.check == "passed"


def test_the_reviewer_runs_the_check_on_its_edits_as_it_works(repo, model):
    repair = use("write_file", path="peace", content="made\n")
    model.script = {"reviewer": [use("run_check"), repair, use("run_check"), answer("Made peace.")]}
    report = repo.run(toucher("A"), toucher("B"), check=apart("A", "B", unless="peace"), review="auto")
    before, _, after = model.asked("reviewer")[-1].tool_results
    assert (before, after) == ("B cannot be with A\n[The check failed.]", "[The check passed.]")
    assert "peace" in result(repo, report)
