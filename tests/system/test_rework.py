"""Work that was done and runs again, through whole plans on real git."""

from support.model_server import answer, use
from support.sample import agent, plan
from support.steps import result, resume


def write(path, text):
    return use("write_file", path=path, content=text)


def test_a_stub_goes_back_to_its_agent_which_sees_its_siblings_work_and_finishes_it(repo, model):
    def summariser(request):
        if "+stub" in request.prompt and "+finished" not in request.prompt and not request.turn:
            return use("report_gap", subtask="A", path="a", problem="It is only a stub.")
        return answer("All is in.")

    model.script = {
        "planner": [use("submit_plan", subtasks=[{"id": id, "intent": "Write it"} for id in "AB"])],
        "A": [write("a", "stub\n"), answer("Add a"), use("read_file", path="b"), write("more", "finished\n")],
        "B": [write("b", "of the sibling\n")],
        "summary": summariser,
    }
    repo.plait("run", "Write both", "--check", "test -e a -o -e b", "--strict")
    report, last = repo.system().status(), model.asked("A")[-1].prompt
    assert result(repo, report).keys() >= {"a", "b", "more"}
    assert all(text in last for text in ("Add a", "a: It is only a stub.", "of the sibling"))
    assert repo.git("branch", "--format=%(refname:short)").split() == ["main", report.plan.branch]

    repo.plait("drop", "A")
    assert repo.files(resume(repo).plan.branch).keys().isdisjoint({"a", "more"})


def test_a_redo_that_gives_up_leaves_the_result_as_it_was_and_says_so(repo, model):
    model.script = {"A": [write("a", "good\n")], "B": [write("b", "good\n")]}
    system = repo.system()
    before = result(repo, system.wait(system.submit(plan(agent("A"), agent("B", "A")))))
    model.script, calls = {"A": [use("give_up", reason="It cannot be shorter")]}, len(model.asked("B"))
    repo.plait("redo", "A", "Make it shorter")
    assert "It cannot be shorter" in repo.plait("resume").stdout
    assert result(repo, repo.system().status()) == before and len(model.asked("B")) == calls
    assert "+good" in repo.plait("diff", "--subtask", "A").stdout


def test_the_terminal_shows_what_a_replan_would_start(repo, model):
    model.script = {
        "planner": [use("submit_plan", subtasks=[{"id": id, "intent": "Write it"} for id in "AB"])],
        "A": [use("give_up", reason="Too tangled")],
        "B": [write("b", "b\n")],
        "replanner": [use("submit_plan", subtasks=[{"id": "N", "intent": "Delete legacy.py"}])],
        "N": [write("n", "n\n")],
    }
    repo.plait("run", "Fix it", "--confirm-plan", "on", status=3)
    repo.plait("accept")
    paused = repo.plait("resume", status=3)
    assert all(text in paused.stdout + paused.stderr for text in ("Delete legacy.py", "A (replaced)", "plait accept"))
    assert "nothing has run" not in repo.plait("cancel").stdout + repo.plait("status").stdout
    repo.plait("resume", status=3)
    repo.plait("accept")
    assert result(repo, resume(repo)).keys() >= {"b", "n"}
