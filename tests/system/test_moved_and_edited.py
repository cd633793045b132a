"""`apply` onto a branch that has moved and into files with uncommitted edits, and plans that start from such edits."""

import pytest

from plait import PlaitError
from support.model_server import answer, rewrite
from support.remotes import add_origin
from support.sample import command, plan
from support.steps import checkout_state, writing

LINES = "".join(f"{n}\n" for n in range(9))


def changed(*numbers):
    return "".join(f"{n}{'!' * (n in numbers)}\n" for n in range(9))


def text(repo, path="f"):
    return (repo.root / path).read_text()


def test_a_conflict_with_the_moved_branch_goes_to_the_plans_model_under_the_branches_names(repo, model):
    repo.commit({"f": "red\n"})
    branch = repo.run(command("A", "echo blue > f"), check="true", review="auto", model="the-plans").plan.branch
    repo.commit({"f": "green\n"})
    model.script = {"reviewer": [rewrite("f", "green blue\n"), answer("Both")]}
    assert f"f (main and {branch}): merged by the Reviewer" in repo.plait("apply").stdout
    assert text(repo) == "green blue\n" and model.requests[0].body["model"] == "the-plans"
    assert all(each.applied for each in repo.system().plans())


def test_a_conflict_that_needs_the_user_is_decided_and_applied_with_the_same_command(repo):
    repo.commit({"f": "red\n"})
    first = repo.run(command("A", "echo blue > f"), check="true", review="off").plan
    repo.commit({"f": "green\n"})
    before = checkout_state(repo)
    assert "keep main's lines" in repo.plait("apply", status=1).stderr
    assert checkout_state(repo) == before
    repo.plait("resolve", repo.status()["conflicts"][0]["id"], "b")
    repo.plait("apply", "--squash")
    assert text(repo) == "blue\n" and len(repo.system().plans()) == 2
    repo.plait("run", "--continue", "--plan", repo.plan_file(command("B", "touch b")))
    assert repo.status()["plan"]["conversation_id"] == first.conversation_id


def test_the_merge_that_apply_starts_waits_for_no_acceptance_and_no_planner_can_replace_a_branch(repo):
    repo.commit({"f": "red\n"})
    plan = repo.run(command("A", "echo blue > f"), check="true", review="off", confirm_plan="on").plan
    repo.plait("accept")
    repo.plait("resume")
    repo.commit({"f": "green\n"})
    assert "keep main's lines" in repo.plait("apply", status=1).stderr
    repo.plait("merge", plan.branch, "--confirm-plan", "on", status=3)
    assert "no plan to revise" in repo.plait("revise", "Do something else", status=1).stderr


class TestAMergeOfApplyThatIsOutOfDate:
    @pytest.fixture
    def merge(self, repo):
        repo.commit({"f": "red\n"})
        repo.run(command("A", "echo blue > f"), command("B", "touch b", "A"), check="true", review="off")
        repo.commit({"f": "green\n"})
        repo.plait("apply", status=1)
        return repo.status()

    def test_is_cancelled_by_a_drop(self, repo, merge):
        repo.plait("drop", "A")
        assert "A was dropped" in repo.plait("resume", status=4).stdout
        assert repo.system().status(merge["plan"]["id"]).plan.reason == "cancelled"

    def test_is_cancelled_when_a_follow_up_is_applied(self, repo, merge):
        repo.plait("run", "--continue", "--plan", repo.plan_file(command("C", "echo green > f")))
        repo.plait("apply")
        assert "Needs you" not in repo.plait("status", "--all").stdout

    def test_still_waits_after_an_apply_that_changed_nothing(self, repo, merge):
        repo.plait("run", "--continue", "--base", "HEAD", "--plan", repo.plan_file(command("C", "true")))
        repo.plait("apply")
        assert not repo.system().status(merge["plan"]["id"]).ended

    def test_is_not_offered_and_brings_no_dropped_work(self, repo, merge):
        repo.plait("resolve", merge["conflicts"][0]["id"], "b")
        repo.plait("resume")
        repo.plait("drop", "B")
        repo.plait("resume", status=4)
        assert "Ready: 1" in repo.plait("status", "--all").stdout
        assert "work of B that you have since taken out" in repo.plait("apply", merge["plan"]["id"], status=1).stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edits_beside_the_change_stay_uncommitted_and_as_they_were_staged(repo, newline):
    repo.git("config", "core.autocrlf", str(newline != "\n").lower())
    repo.commit({"f": LINES})
    repo.run(command("A", "sed -i s/4/4!/ f"))
    repo.write({"f": changed(0).replace("\n", newline)})
    repo.git("add", "f")
    repo.write({"f": changed(0, 8).replace("\n", newline)})
    repo.plait("apply")
    assert (repo.files("HEAD")["f"], repo.git("show", ":f") + "\n") == (changed(4), changed(0, 4))
    assert (repo.root / "f").read_bytes().decode() == changed(0, 4, 8).replace("\n", newline)


def test_an_edit_that_touches_the_change_stops_everything(repo):
    repo.commit({"f": LINES})
    repo.run(command("A", "sed -i s/4/4!/ f; touch new"))
    repo.write({"f": LINES.replace("4", "four")})
    before = checkout_state(repo)
    assert "uncommitted changes to f" in repo.plait("apply", status=1).stderr
    assert checkout_state(repo) == before


def test_a_failure_at_the_last_step_puts_the_users_edits_back(repo):
    repo.commit({"f": LINES})
    repo.run(command("A", "sed -i s/4/4!/ f"))
    repo.write({"f": changed(0)})
    repo.git("add", "f")
    repo.write({"f": changed(0, 8)})
    (repo.root / ".git/ORIG_HEAD").mkdir()
    (repo.root / ".git/ORIG_HEAD/in-the-way").touch()
    assert "Nothing was applied" in repo.plait("apply", status=1).stderr
    assert (repo.files("HEAD")["f"], repo.git("show", ":f") + "\n", text(repo)) == (LINES, changed(0), changed(0, 8))


class TestFromUncommittedEdits:
    @pytest.fixture
    def start(self, repo):
        repo.commit({"f": LINES})
        repo.write({"f": changed(0), "draft": "private\n"})

        def run(script, **options):
            system = repo.system()
            options = {"uncommitted": True, "settings": {"check": "test -e draft"}} | options
            return system.wait(system.submit(plan(command("A", script)), **options)).plan

        return run

    def test_work_beside_them_is_committed_also_through_a_follow_up_and_they_are_not(self, repo, start):
        first = start("sed -i s/4/4!/ f")
        start("sed -i s/6/6!/ f", uncommitted=False, conversation_id=first.conversation_id)
        repo.write({"f": changed(0, 8)})
        repo.plait("apply")
        assert (repo.files("HEAD")["f"], text(repo)) == (changed(4, 6), changed(0, 4, 6, 8))
        assert "private" not in repo.git("log", "-p") and repo.git("status", "--short") == "M f\n?? draft"
        assert all(each.applied for each in repo.system().plans())

    def test_work_that_rests_on_them_stays_uncommitted_with_them(self, repo, start):
        start("echo more >> draft; sed -i s/0!/0!!/ f; touch new")
        assert "draft, f rest on them" in repo.plait("apply").stdout
        assert repo.files("HEAD") == repo.files("HEAD~") | {"new": ""}
        assert (text(repo, "draft"), text(repo)[:4]) == ("private\nmore\n", "0!!\n")
        assert "nothing changed" in repo.plait("apply").stdout

    def test_edits_that_were_committed_meanwhile_are_built_on(self, repo, start):
        start("echo more >> draft")
        repo.commit()
        repo.plait("apply")
        assert (repo.files("HEAD")["draft"], repo.git("status", "--short")) == ("private\nmore\n", "")

    def test_a_pull_request_leaves_them_out(self, repo, start, monkeypatch):
        origin = add_origin(repo, monkeypatch)
        branch = start(writing({"new": ""})).branch
        assert "Without your uncommitted edits, the check fails" in repo.plait("pr", status=1).stderr
        assert not repo.git("branch", "--list", branch, cwd=origin)
        repo.plait("pr", "--draft")
        assert "private" not in repo.git("log", "-p", branch, cwd=origin)
        start("echo more >> draft")
        assert "rests on your uncommitted edits" in repo.plait("pr", status=1).stderr

    def test_another_base_is_refused(self, repo, start):
        with pytest.raises(PlaitError, match="--uncommitted starts from your checkout"):
            start("true", base="HEAD~")
