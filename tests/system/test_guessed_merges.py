"""A merge that git could not do lands only on evidence, and whoever takes the result is told of it."""

from pathlib import Path

import pytest

from plait import PlaitError
from support.model_server import answer
from support.remotes import add_origin
from support.sample import command
from support.steps import branch, decide, pending, result, resume, writing

PRICE = "def price(n):\n{}    return n\n"
DOUBLE, FEE = "    n *= 2\n", "    n += 1\n"
SETTINGS = "".join(f"key{n}: {n}\n" for n in range(6))


def both(repo, path, base, ours, theirs, **settings):
    repo.commit({path: base})
    return repo.run(command("A", writing({path: ours})), command("B", writing({path: theirs})), **settings)


def steps_of_one_price(repo, check, **settings):
    return both(repo, "a.py", *map(PRICE.format, ("", DOUBLE, FEE)), check=check, **settings)


def test_independent_changes_land_and_are_listed_wherever_the_work_goes(repo, monkeypatch):
    origin = add_origin(repo, monkeypatch)
    report = both(repo, "a.py", "x = 1\n", "x = 1\ndef a(): ...\n", "x = 1\ndef b(): ...\n", check="true")
    line = "a.py (A and B): merged by the Merger alone, since the two changes are independent"
    assert line in report.plan.summary
    repo.plait("run", "--continue", "--plan", repo.plan_file(command("C", "touch c")))
    repo.plait("pr")
    assert f"In plan {report.plan.id}, {line}" in (origin.parent / "heard").read_text()
    assert line in repo.plait("apply").stdout


def test_dependent_changes_land_if_the_check_fails_without_either(repo):
    report = steps_of_one_price(repo, "python3 -B -c 'from a import price; assert price(5) in (11, 12)'")
    assert result(repo, report)["a.py"] == PRICE.format(DOUBLE + FEE)
    assert report.conflicts[0].evidence == "tested"


def test_with_no_evidence_the_merge_is_a_recommendation_that_one_choice_accepts(repo, monkeypatch):
    monkeypatch.delenv("PLAIT_MODEL", raising=False)
    report = steps_of_one_price(repo, "true")
    [conflict] = pending(report)
    assert "also passes without the part of A in a.py" in conflict.recommendation.reason
    assert "unproven, and accepted by the user" in decide(repo, report, "merged").plan.summary


def test_a_reviewer_that_has_read_the_merge_lets_it_land(repo, model):
    model.script = {"reviewer": [answer("ACCEPT\nThe fee follows the doubling.")]}
    report = steps_of_one_price(repo, "true")
    assert result(repo, report)["a.py"] == PRICE.format(DOUBLE + FEE)
    assert report.conflicts[0].evidence == "reviewed"


def test_a_key_that_git_would_double_is_a_conflict(repo):
    report = both(repo, "a.yaml", SETTINGS, f"port: 1\n{SETTINGS}", f"{SETTINGS}port: 2\n", check="true", review="off")
    assert "but wrongly (doubled: port)" in repo.plait("status").stdout
    assert result(repo, decide(repo, report, "b"))["a.yaml"] == f"{SETTINGS}port: 2\n"


def test_apply_does_not_double_a_key_either(repo):
    repo.commit({"a.yaml": SETTINGS})
    repo.run(command("A", "echo 'port: 2' >> a.yaml"))
    repo.commit({"a.yaml": f"port: 1\n{SETTINGS}"})
    with pytest.raises(PlaitError, match=r"conflicts with \S+ in a\.yaml"):
        repo.system().apply()


def test_a_changelog_entry_does_not_slip_into_an_earlier_release(repo):
    entries = "- One\n- Two\n- Three\n"
    repo.commit({"NEWS.md": f"## Unreleased\n\n{entries}"})
    branch(repo, "fix", {"NEWS.md": f"## Unreleased\n\n{entries}- Four\n"})
    repo.commit({"NEWS.md": f"## Unreleased\n\n## 1.0\n\n{entries}"})
    assert "moved under another heading" in repo.plait("merge", "fix", "--review", "off", status=3).stdout


class TestEditsByHand:
    @pytest.fixture
    def report(self, repo):
        report = both(repo, "f", "0\n", "a\n", "b\n", review="off")
        worktree = Path(pending(report)[0].worktree)
        (worktree / "f").write_text("mine\n")
        (worktree / "other").write_text("mine too\n")
        return report

    def kept(self, repo, report):
        branch = report.conflicts[0].edits_branch
        assert f"kept on the branch {branch}" in report.plan.summary
        return {name: text for name, text in repo.files(branch).items() if text.startswith("mine")}

    def test_they_are_kept_on_a_branch_when_a_side_is_chosen(self, repo, report):
        assert self.kept(repo, decide(repo, report, "a")) == {"f": "mine\n", "other": "mine too\n"}

    @pytest.mark.parametrize("side", ["A", "B"])
    def test_they_are_named_and_kept_when_a_side_is_dropped_afterwards(self, repo, report, side):
        assert result(repo, decide(repo, report, "manual"))["other"] == "mine too\n"
        repo.plait("drop", side)
        after = resume(repo)
        repo.plait("apply")
        repo.plait("clean")
        assert self.kept(repo, after) == {"f": "mine\n", "other": "mine too\n"}
        assert "not in the result" in repo.plait("status").stdout


def test_a_new_parameter_keeps_its_position_for_its_sides_callers_in_other_files(repo):
    define = "def f(x{}):\n    return x\n".format
    repo.commit({"a.py": define("")})
    theirs = {"a.py": define(", fast=False"), "use.py": "from a import f\n\nf(1, True)\n"}
    report = repo.run(
        command("A", writing({"a.py": define(", tag=None")})), command("B", writing(theirs)), check="true"
    )
    assert result(repo, report)["a.py"] == define(", fast=False, tag=None")
