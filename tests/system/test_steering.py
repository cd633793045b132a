"""Steering through whole plans, on real git: at rest, live, from another process and across a kill."""

import threading

import pytest

from plait import PlaitError, System
from support.model_server import answer, use
from support.sample import agent, command, plan, wait_for
from support.steps import branch, pending, result, resume


def write(id, text="x"):
    return use("write_file", path=id, content=text)


def submit(*subtasks):
    return use("submit_plan", subtasks=[{"intent": "Write it", **subtask} for subtask in subtasks])


def test_a_proposed_plan_has_no_branch_and_survives_a_kill_during_its_revision(repo, model):
    def planner(request):
        if "Only A" not in request.prompt:
            return submit({"id": "A"}, {"id": "B"})
        return submit({"id": "A"}).but(gate=None if len(model.asked("planner")) > 1 else threading.Event())

    model.script = {"planner": planner, "A": [write("a")]}
    repo.plait("run", "Write", "--confirm-plan", "on", status=3)
    assert repo.git("branch", "--format=%(refname:short)") == "main"
    repo.plait("revise", "Only A")
    process = repo.start("resume")
    model.wait_for("planner", 2)
    process.kill()
    process.wait()
    report = resume(repo)
    assert (report.plan.waiting_for, [subtask.id for subtask in report.subtasks]) == (("plan",), ["A"])
    repo.system().accept()
    assert "a" in result(repo, resume(repo))


def test_an_agent_that_waits_for_an_answer_leaves_its_slot_to_a_sibling(repo, model):
    model.script = {"A": [use("ask_user", question="Which?"), write("a")], "B": [write("b")]}
    system = repo.system(attended=True)
    report = system.wait(system.submit(plan(agent("A"), agent("B")), settings={"parallel": 1}))
    assert (report.plan.waiting_for, report.subtasks[1].status) == (("question",), "done")
    repo.plait("answer", report.questions[0].id, "That one")
    report = system.wait()
    assert result(repo, report).keys() >= {"a", "b"} and report.questions[0].answer == "That one"


def test_a_failed_subtask_is_guided_and_retried_from_another_process_while_its_sibling_runs(repo, model):
    def author(request):
        if "Use the old API" not in request.prompt:
            return use("give_up", reason="No such API")
        return answer("Done") if request.turn else write("a")

    model.script = {"A": author, "B": [write("b").but(gate=(gate := threading.Event()))]}
    system = repo.system()
    plan_id = system.submit(plan(agent("A"), agent("B")))
    wait_for(system, plan_id, "AiSubTaskStatusChanged", reason="gave_up")
    repo.plait("redo", "A", "Use the old API")
    assert "No such API" in model.wait_for("A", 2).prompt
    gate.set()
    assert result(repo, system.wait()).keys() >= {"a", "b"}


def test_a_replaced_subtask_keeps_its_branch_and_is_no_failure(repo, model):
    model.script = {
        "planner": [submit({"id": "A"})],
        "A": [write("half"), use("give_up", reason="No")],
        "replanner": [submit({"id": "A2"})],
        "A2": [write("a")],
    }
    system = repo.system()
    report = system.wait(system.submit("Write a"))
    assert result(repo, report).keys() == {"README.md", "a"} and "half" in repo.files(report.subtasks[0].branch)
    assert "A failed, and the planner replaced it" in report.plan.summary


def test_an_answer_reaches_the_replanner_and_the_subtasks_next_attempt(repo, model):
    model.script = {
        "A": [use("ask_user", question="Which?"), use("give_up", reason="No")],
        "replanner": [answer("Leave it.")],
    }
    system = repo.system()
    system.answer(repo.run(agent("A"), questions="on", replans=1).questions[0].id, "That one")
    resume(repo)
    system.redo("A")
    resume(repo)
    assert model.asked("A")[-1].turn == 0
    assert all("That one" in model.asked(who)[-1].prompt for who in ("replanner", "A"))


def test_an_edit_fixes_a_failed_command_and_gives_a_failed_agents_work_to_one(repo, model):
    model.script = {"B": [use("give_up", reason="No")]}
    repo.run(command("A", "exit 3"), agent("B"))
    repo.system().edit(plan(command("A", "touch a"), command("B", "touch b")))
    assert result(repo, resume(repo)).keys() == {"README.md", "a", "b"}


def test_a_follow_ups_planner_knows_the_files_that_earlier_plans_changed(repo, model):
    first, system = repo.run(command("A", "touch earlier.txt")), repo.system()
    model.script = {"planner": [use("answer", text="Yes.")]}
    report = system.wait(system.submit("Is it there?", conversation_id=first.plan.conversation_id))
    assert "earlier plans changed\nearlier.txt" in model.requests[0].prompt
    assert (report.plan.answer, report.plan.branch) == ("Yes.", None)


class TestAfterwards:
    @pytest.fixture
    def done(self, repo):
        return repo.run(*(command(id, f"touch {id}") for id in "ABC"), command("D", "touch D", "A"), check="true")

    def test_two_drops_in_a_row_outlast_a_gc_and_give_the_work_its_branches_back(self, repo, done):
        repo.git("gc", "--quiet", "--prune=now")
        with System(repo.root) as system:
            assert (system.drop("A"), system.drop("C")) == (["A", "D"], ["C"])
        report = resume(repo)
        assert (repo.files(report.plan.branch).keys(), report.plan.check) == ({"README.md", "B"}, "passed")
        assert all(subtask.id in repo.files(subtask.branch) for subtask in report.shortfall)
        repo.system().redo("A")
        assert repo.files(resume(repo).plan.branch).keys() == {"README.md", *"ABD"}

    def test_no_file_is_listed_as_changed_once_all_is_dropped(self, repo, done):
        for id in "ABC":
            repo.system().drop(id)
        assert "files changed" not in repo.plait("status").stdout
        assert resume(repo).plan.changed_files == ()

    def test_an_applied_plan_is_not_changed_until_that_is_undone(self, repo, done):
        (system := repo.system()).apply()
        with pytest.raises(PlaitError, match="is applied"):
            system.drop("A")
        repo.git("reset", "--quiet", "--keep", "ORIG_HEAD")
        assert system.drop("B") == ["B"]

    def test_a_second_redo_still_has_the_first_ones_guidance(self, repo, model):
        model.script = {"A": [write("a")]}
        repo.run(agent("A"))
        for guidance in ("In capitals", "With a full stop"):
            repo.system().redo("A", guidance)
            result(repo, resume(repo))
        assert "In capitals" in model.requests[-1].prompt and "With a full stop" in model.requests[-1].prompt

    @pytest.mark.parametrize(("dropped", "left"), [("green", "blue\n"), ("blue", "green\n")])
    def test_either_side_of_a_waiting_conflict_can_be_dropped(self, repo, dropped, left):
        assert pending(repo.run(*(command(id, f"echo {id} > f") for id in ("green", "blue")), review="off"))
        repo.system().drop(dropped)
        report = resume(repo)
        assert (report.plan.status, repo.files(report.plan.branch)["f"]) == ("done", left)


class TestUnattended:
    def test_a_branch_that_conflicts_is_set_aside_and_the_rest_lands(self, repo):
        for name, files in {"one": {"f": "1\n"}, "two": {"f": "2\n"}, "three": {"g": ""}}.items():
            branch(repo, name, files)
        done = repo.plait("merge", "one", "two", "three", "--unattended", "--review", "off", status=4)
        assert repo.files(repo.status()["plan"]["branch"]) == {"README.md": "# Sample\n", "f": "1\n", "g": ""}
        assert "two was dropped to settle a conflict" in done.stdout
        assert "TEXT" not in done.stdout, "a branch has no agent to guide"

    def test_what_the_budget_cannot_pay_for_fails_and_the_rest_lands(self, repo):
        report = repo.run(agent("A"), command("B", "touch b"), unattended=True, budget=0)
        assert (report.plan.status, [subtask.reason for subtask in report.shortfall]) == ("done", ["budget"])
