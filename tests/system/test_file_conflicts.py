"""File conflicts through whole plans: who is named, editing by hand, lock files and the Reviewer's vetting."""

import shutil
from pathlib import Path

import pytest

from plait import PlaitError
from support.model_server import answer, rewrite, together, use
from support.sample import command
from support.steps import decide, install, pending, result, resume, writing

LINES = "".join(f"line {n}\n" for n in range(1, 13))


def edit(id, line, *deps, file="f"):
    return command(id, f"sed -i.old '{line}s/.*/{id}/' {file} && rm {file}.old", *deps)


def pairs(report):
    return [(conflict.subtask_a, conflict.subtask_b) for conflict in report.conflicts]


def test_a_conflict_names_the_writer_of_the_conflicting_lines_and_not_the_last_of_the_file(repo):
    repo.commit({"f": LINES})
    report = repo.run(edit("A", 2), edit("B", 10), edit("C", 2), review="off")
    assert pairs(report) == [("A", "C")]
    assert result(repo, decide(repo, report, "b"))["f"] == LINES.replace("line 2\n", "C\n").replace("line 10", "B")


def test_a_conflict_names_the_writer_of_a_file_that_the_other_side_renamed(repo):
    repo.commit({"f": LINES})
    mover = command("C", f"git mv f g && {edit('C', 2, file='g').run}")
    report = repo.run(edit("A", 2), command("B", "touch other"), mover, review="off")
    assert pairs(report) == [("A", "C")]
    assert "+A" in report.conflicts[0].diff_a


@pytest.mark.parametrize(("side", "winner", "second"), [("a", "A", None), ("b", "C", ("B", "C"))])
def test_three_writers_of_one_line_are_settled_pair_by_pair(repo, side, winner, second):
    repo.commit({"f": LINES})
    report = repo.run(edit("A", 2), edit("B", 2), edit("C", 2), edit("D", 10, "B"), review="off")
    assert pairs(report) == [("A", "B"), ("A", "C")]
    while pending(report):
        report = decide(repo, report, side)
    assert result(repo, report)["f"].splitlines()[1] == winner
    assert second is None or second in pairs(report)


def test_each_file_of_one_merge_has_a_resolution_of_its_own(repo):
    names = ("one", "two", "three")
    repo.commit(dict.fromkeys(names, "0\n"))
    report = repo.run(*(command(id, writing(dict.fromkeys(names, f"{id}\n"))) for id in "AB"), review="off")
    conflicts, system = {conflict.file_path: conflict for conflict in report.conflicts}, repo.system()
    worktree = Path(conflicts["one"].worktree)
    assert "<<<<<<< the plan branch" in (worktree / "one").read_text()
    (worktree / "three").write_text("by hand\n")
    (worktree / "new").write_text("also by hand\n")
    for name, resolution in (("three", "manual"), ("one", "a"), ("two", "b")):
        system.resolve(conflicts[name].id, resolution)
    expected = {"one": "A\n", "two": "B\n", "three": "by hand\n", "new": "also by hand\n"}
    assert result(repo, system.wait(system.resume())).items() >= expected.items()


@pytest.mark.parametrize(
    ("a", "b", "chore", "complaint"),
    [
        (r"echo A > $'caf\xe9'", r"echo B > $'caf\xe9'", "true", "markers are left in caf"),
        (f"git mv f g; {edit('A', 2, file='g').run}", f"git mv f h; {edit('B', 2, file='h').run}", "rm g", "left in h"),
        ("echo A > x", "mkdir x; echo B > x/inner", "true", "moved one side's file to x~"),
    ],
    ids=["an odd name", "the other name of a rename", "a file moved aside"],
)
def test_a_resolution_by_hand_is_refused_while_gits_leavings_are_there(repo, a, b, chore, complaint):
    repo.commit({"f": LINES})
    [conflict] = repo.run(command("A", a), command("B", b), review="off").conflicts
    repo.git("-c", f"alias.chore=!{chore}", "chore", cwd=conflict.worktree)
    with pytest.raises(PlaitError, match=complaint):
        repo.system().resolve(conflict.id, "manual")


def test_markers_that_a_file_shows_on_purpose_are_no_obstacle(repo):
    guide = "<<<<<<< yours\nx\n=======\ny\n>>>>>>> theirs\n"
    repo.commit({"f": LINES + guide})
    report = repo.run(edit("A", 2), edit("B", 2), review="off")
    Path(report.conflicts[0].worktree, "f").write_text(f"both\n{guide}")
    assert result(repo, decide(repo, report, "manual"))["f"] == f"both\n{guide}"


class TestLockFiles:
    """The fake npm locks each file in `wants`."""

    @pytest.fixture(autouse=True)
    def npm(self, repo, monkeypatch, tmp_path):
        install(monkeypatch, tmp_path / "bin", "npm", "ls wants > package-lock.json; touch debris")
        repo.commit({"the web/wants/m": "", "the web/package-lock.json": "m\n"})

    def run(self, repo, **settings):
        adding = (command(id, f"cd 'the web' && touch wants/{id} && npm install && rm debris") for id in "xy")
        return repo.run(*adding, **settings)

    @pytest.mark.parametrize("attributes", ["", "package-lock.json binary\n"])
    def test_the_merger_regenerates_one_with_its_own_tool(self, repo, attributes):
        repo.commit({".gitattributes": attributes})
        report = self.run(repo, check="true")
        files = result(repo, report)
        assert files["the web/package-lock.json"] == "m\nx\ny\n"
        assert "the web/debris" not in files
        assert report.conflicts[0].resolved_by == "merger"

    @pytest.mark.parametrize("resolution", ["a", "b", "manual"])
    def test_no_decision_leaves_one_stale(self, repo, resolution):
        report = decide(repo, self.run(repo, review="off"), resolution)
        assert result(repo, report)["the web/package-lock.json"] == "m\nx\ny\n"

    def test_a_tool_that_fails_leaves_the_choice_to_the_user(self, repo, monkeypatch, tmp_path):
        install(monkeypatch, tmp_path / "bin", "npm", 'ls wants > package-lock.json; touch debris; [ -z "$2" ]')
        report = self.run(repo, check="true", model="")
        assert report.plan.waiting_for == ("conflict",)
        assert result(repo, decide(repo, report, "b"))["the web/package-lock.json"] == "m\ny\n"


class TestVetting:
    MODULE = "import os\n\n\ndef test_old():\n    pass\n\n\nLIMIT = {}\n"
    GOOD = MODULE.format("max(1, 2)")

    def run(self, repo, model, *script, check=""):
        repo.commit({"test_it.py": self.MODULE.format(0), "test_other.py": "def test_other():\n    pass\n\n\nX = 1\n"})
        model.script = {"reviewer": list(script)}
        sides = (command(id, writing({"test_it.py": self.MODULE.format(n)})) for n, id in enumerate("AB", 1))
        return repo.run(*sides, review="auto", check=check)

    @pytest.mark.parametrize(
        ("text", "fault"),
        [
            (MODULE.format("1\n=======\nLIMIT = 2\n>>>>>>> B"), "conflict markers"),
            (MODULE.format("max(1, 2"), "does not parse"),
            ("import os\n\n\nLIMIT = 3\n", "test_old"),
            (GOOD.replace("import os\n", ""), "merged cleanly"),
            (MODULE.format("3  # wrong"), "The check fails"),
        ],
        ids=["markers", "syntax", "a deleted test", "a clean line", "the check"],
    )
    def test_the_reviewer_hears_what_failed_and_tries_again(self, repo, model, text, fault):
        bad, good = (rewrite("test_it.py", content) for content in (text, self.GOOD))
        report = self.run(repo, model, bad, answer("Done."), good, answer("Both."), check="! grep wrong test_it.py")
        assert fault in model.asked("reviewer")[2].body["messages"][-1]["content"]
        assert result(repo, report)["test_it.py"] == self.GOOD

    def test_a_test_deleted_in_another_file_sends_the_conflict_to_the_user(self, repo, model):
        edits = together(
            rewrite("test_it.py", self.GOOD),
            rewrite("test_other.py", "X = 1\n"),
        )
        [conflict] = pending(self.run(repo, model, edits))
        assert "test_other" in conflict.why
        assert conflict.recommendation is None

    def test_the_reviewer_may_keep_a_side(self, repo, model):
        report = self.run(repo, model, answer("KEEP A\nThe limit cannot be both."))
        assert result(repo, report)["test_it.py"] == self.MODULE.format(1)
        assert (report.conflicts[0].resolution, report.conflicts[0].resolved_by) == ("a", "reviewer")

    def test_the_reviewer_may_not_leave_a_file_that_git_moved_aside(self, repo, model):
        model.script = {"reviewer": [use("write_file", path="x/note", content="Merged.\n")]}
        report = repo.run(command("A", "echo A > x"), command("B", "mkdir x; echo B > x/inner"), review="auto")
        assert pending(report)
        assert result(repo, decide(repo, report, "a")) == {"README.md": "# Sample\n", "x": "A\n"}


def test_a_file_edited_again_after_its_own_resolution_lands_as_it_was_left(repo):
    repo.commit({"one": "0\n", "two": "0\n"})
    report = repo.run(*(command(id, writing({"one": f"{id}\n", "two": f"{id}\n"})) for id in "AB"), review="off")
    system, worktree = repo.system(), Path(report.conflicts[0].worktree)
    (worktree / "one").write_text("a first try\n")
    system.resolve(report.conflicts[0].id, "manual")
    for name in ("one", "two"):
        (worktree / name).write_text("by hand\n")
    system.resolve(report.conflicts[1].id, "manual")
    files = repo.files(system.wait(system.resume()).plan.branch)
    assert (files["one"], files["two"]) == ("by hand\n", "by hand\n")


class TestWhatYouChoseIsWhatLands:
    def three(self, repo, template="{}\n"):
        repo.commit({"f": "red\n"})
        colours = (command(id, f"printf '{template.format(id)}' > f") for id in ("green", "blue", "yellow"))
        return repo.run(*colours, review="off")

    @pytest.mark.parametrize("template", ["{}\n", "\\000{}"], ids=["text", "binary"])
    def test_a_waiting_conflict_is_put_anew_once_its_other_side_has_lost(self, repo, template):
        first, _ = self.three(repo, template).conflicts
        repo.system().resolve(first.id, "b")
        [conflict] = pending(report := resume(repo))
        assert (conflict.subtask_a, conflict.subtask_b) == ("blue", "yellow")
        assert "blue" in result(repo, decide(repo, report, "a"))["f"]

    @pytest.mark.parametrize("choice", ["a", "manual"])
    def test_a_choice_made_against_the_old_tip_is_asked_again(self, repo, choice):
        (first, second), system = self.three(repo).conflicts, repo.system()
        Path(second.worktree, "f").write_text("green\n")
        system.resolve(first.id, "b")
        system.resolve(second.id, choice)
        [conflict] = pending(report := resume(repo))
        assert "+blue" in conflict.diff_a and "+yellow" in conflict.diff_b
        assert f"after you decided {second.id}, so that decision was not used" in conflict.why
        Path(conflict.worktree, "f").write_text("green\n")
        report = decide(repo, report, "manual")
        assert result(repo, report)["f"] == "green\n" and f"{second.id} is set aside" in report.plan.summary

    def test_a_resolution_survives_work_that_lands_elsewhere_in_its_file(self, repo):
        repo.commit({"f": LINES})
        report = repo.run(edit("A", 2), edit("B", 2), edit("C", 10), review="off")
        assert result(repo, decide(repo, report, "b"))["f"] == LINES.replace("line 2", "B").replace("line 10", "C")

    def test_those_who_lost_to_a_dropped_subtask_are_set_against_each_other(self, repo):
        repo.commit({"f": "red\n"})
        colours = (command(id, f"echo {id} > f; touch {id}") for id in ("green", "blue", "yellow"))
        report = decide(repo, repo.run(*colours, review="off", check="test ! -e green"), "a")
        [conflict] = pending(report := decide(repo, report, "b"))
        assert (conflict.subtask_a, conflict.subtask_b) == ("blue", "yellow")
        assert repo.files(decide(repo, report, "b").plan.branch)["f"] == "yellow\n"

    def test_a_recommendations_other_edits_survive_a_neighbour_settled_by_hand(self, repo, model):
        repo.commit({"one": "0\n", "two": "0\n", "f": LINES})
        edits = {"one": "both\n", "two": "both\n", "f": LINES.replace("line 2", "reviewed")}
        helper = use("write_file", path="helper", content="new\n")
        model.script = {"reviewer": [helper, *(rewrite(*each) for each in edits.items()), answer("Both.")]}
        report = repo.run(
            *(command(id, writing({"one": f"{id}\n", "two": f"{id}\n"})) for id in "AB"), review="confirm"
        )
        (one, two), system = report.conflicts, repo.system()
        Path(two.worktree, "two").write_text("by hand\n")
        Path(two.worktree, "f").write_text(LINES.replace("line 10", "by hand"))
        system.resolve(one.id, "merged")
        system.resolve(two.id, "manual")
        expected = edits | {"helper": "new\n", "two": "by hand\n", "f": edits["f"].replace("line 10", "by hand")}
        assert result(repo, resume(repo)).items() >= expected.items()

    @pytest.mark.parametrize("a", ["rm f", r"printf '\0A' > f"], ids=["deleted", "binary"])
    def test_manual_with_no_edit_picks_no_side_of_a_conflict_without_markers(self, repo, a):
        repo.commit({"f": LINES})
        report = repo.run(command("A", a), edit("B", 2), review="off")
        Path(report.conflicts[0].worktree, "other").touch()
        with pytest.raises(PlaitError, match="You have not edited f"):
            decide(repo, report, "manual")
        Path(report.conflicts[0].worktree, "f").write_text("by hand\n")
        assert result(repo, decide(repo, report, "manual"))["f"] == "by hand\n"


def test_a_git_that_crashes_when_given_an_attribute_source_is_given_none(repo, monkeypatch, tmp_path):
    script = f"""case "$*" in
        *" version") echo git version 2.42.0; exit;;
        *merge-tree*) [ -z "$GIT_ATTR_SOURCE" ] || exit 139;;
    esac; exec {shutil.which("git")} "$@\""""
    install(monkeypatch, tmp_path / "bin", "git", script)
    assert result(repo, repo.run(command("A", "touch a"), command("B", "touch b"))).keys() >= {"a", "b"}


def test_edits_by_hand_are_kept_on_a_branch_when_a_resume_lets_the_merger_settle_the_conflict(repo):
    repo.commit({"m.py": "a = 1\n"})
    paused = repo.run(command("x", "echo 'b = 2' >> m.py"), command("y", "echo 'c = 3' >> m.py"), check="", model="")
    Path(paused.conflicts[0].worktree, "m.py").write_text("mine\n")
    branch = repo.plait("resume", "--check", "true").stdout.partition("kept on the branch ")[2].split(".\n")[0]
    repo.plait("clean")
    assert repo.files(branch)["m.py"] == "mine\n"
