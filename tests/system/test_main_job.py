"""The whole system on real git, LMDB and sockets, with only the model scripted."""

import json
import logging
import signal
import threading

import pytest

from plait import PlaitError
from plait.system import config
from support.model_server import answer, use
from support.sample import agent, command, plan, wait_for


def write(name):
    return use("write_file", path=f"{name}.txt", content=name)


def test_a_request_becomes_one_checked_branch_and_one_message(repo, model):
    both_started = threading.Event()
    subtasks = [{"id": "a", "intent": "Write a"}, {"id": "b", "intent": "Write b"}]
    model.script = {
        "planner": [
            use("read_file", path="README.md"),
            use("submit_plan", subtasks=[*subtasks, {"id": "c", "intent": "Join", "deps": ["a", "b"]}], notes="Agreed"),
        ],
        "a": [write("a").but(gate=both_started), answer("a is written")],
        "b": [write("b").but(gate=both_started)],
        "c": [use("read_file", path="a.txt"), write("c")],
        "summary": [answer("Three files were added.")],
    }
    repo.commit({"AGENTS.md": "Be terse.\n"})
    system = repo.system(
        settings={
            "check": "! test -e a.txt -a -e b.txt -a ! -e c.txt",
            "prices": {"scripted": {"prompt": 1, "completion": 1}},
        }
    )
    plan_id = system.submit("Add three files")
    model.wait_for("a"), model.wait_for("b")
    both_started.set()
    report = system.wait(plan_id)

    assert (report.plan.status, report.plan.check) == ("done", "passed")
    assert {"a.txt", "b.txt", "c.txt"} < repo.files(report.plan.branch).keys()
    assert repo.git("branch", "--format=%(refname:short)").split() == ["main", report.plan.branch]
    assert all("Be terse." in request.prompt for request in model.requests)
    assert all(text in model.asked("c")[0].prompt for text in ("Agreed", "a is written", "Add three files"))
    assert (report.tokens.spent, report.tokens.cost) == (model.billed, pytest.approx(model.billed / 1e6))
    assert report.tokens.by_role.keys() == {"planner", "subtask", "summary"}
    request, summary = system.conversation(report.plan.conversation_id).messages
    assert (request.id, summary.content.splitlines()[0]) == (report.plan.user_message_id, "> Three files were added.")
    assert [run.tool for run in system.show(subtask_id="c").tool_executions] == ["read_file", "write_file"]


@pytest.mark.parametrize(("status", "reason"), [(401, "bad_key"), (404, "bad_model")])
def test_a_bad_key_or_model_stops_the_plan_at_once_and_a_resume_goes_on_where_it_was(repo, model, status, reason):
    b_is_waiting, never = threading.Event(), threading.Event()
    model.script = {
        "a": [write("a").but(gate=b_is_waiting), answer("done", faults=(status,))],
        "b": [write("b"), answer("late", gate=never)],
    }
    system = repo.system()
    plan_id = system.submit(plan(agent("a"), agent("b"), agent("c", "a")))
    model.wait_for("b", 2)
    b_is_waiting.set()
    assert system.wait(plan_id).plan.reason == reason
    never.set()
    report = system.wait(system.resume(plan_id))
    assert {"a.txt", "b.txt"} < repo.files(report.plan.branch).keys() and not report.shortfall
    assert [request.turn for request in model.asked("b")] == [0, 1, 1]


def test_a_live_plan_takes_a_larger_budget(repo, model):
    model.script = {"a": [write("a")]}
    system = repo.system()
    report = system.wait(system.submit(plan(agent("a")), settings={"budget": 0}))
    assert (report.plan.waiting_for, model.requests) == (("budget",), [])
    assert system.wait(system.resume(settings={"budget": 100_000})).plan.status == "done"


def test_another_process_approves_tells_and_cancels(repo, model):
    model.script = {"a": [use("run_command", command="touch ran"), write("a"), answer("late", gate=threading.Event())]}
    system = repo.system()
    plan_id = system.submit(plan(agent("a"), command("b", "touch b")))
    approval_id = wait_for(system, plan_id, "AiApprovalRequired").approval_id
    repo.plait("tell", "a", "Mind the tabs")
    repo.plait("approve", approval_id)
    assert "Mind the tabs" in model.wait_for("a", 3).prompt
    repo.plait("cancel", "--subtask", "a")
    stopped, _ = system.wait(plan_id).subtasks
    assert stopped.reason == "cancelled" and {"ran", "a.txt"} < repo.files(stopped.branch).keys()
    with pytest.raises(PlaitError, match="no longer pending"):
        system.approve(approval_id)


def test_guidance_reaches_a_failed_subtask_on_its_retry(repo, model):
    model.script = {"a": [answer("done", faults=(400,))]}
    system = repo.system()
    assert system.wait(system.submit(plan(agent("a")))).plan.reason == "all_subtasks_failed"
    system.tell("a", "Try the other way")
    assert system.wait(system.resume(retry=True)).plan.status == "done"
    assert "Try the other way" in model.asked("a")[-1].prompt


def test_a_run_subtask_is_bounded_by_max_time(repo):
    (subtask,) = repo.run(command("a", "touch half; sleep 600"), max_time=1).subtasks
    assert subtask.reason == "timeout"


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_process_resumes_at_its_turn_and_status_knows_its_owner(repo, model, blow):
    go_on = threading.Event()
    model.script = {"a": [use("patch_file", path="README.md", old="Sample", new="Sample!"), answer("done", gate=go_on)]}
    process, system = repo.start("run", "--plan", repo.plan_file(agent("a"))), repo.system()
    model.wait_for("a", 2)
    assert system.status().owner == process.pid
    with pytest.raises(PlaitError, match="already running"):
        system.resume()
    process.send_signal(blow)
    assert process.wait() in (-9, 130) and system.status().owner is None
    go_on.set()
    report = system.wait(system.resume())
    assert repo.files(report.plan.branch) == {"README.md": "# Sample!\n"}
    assert [request.turn for request in model.requests] == [0, 1, 1] and report.tokens.spent >= model.billed
    assert system.wait(system.resume()).seq == report.seq


def test_cancelling_a_killed_plan_puts_its_edits_on_a_branch(repo, model):
    model.script = {"a": [write("a"), answer("late", gate=threading.Event())]}
    process, system = repo.start("run", "--plan", repo.plan_file(agent("a"))), repo.system()
    model.wait_for("a", 2)
    process.kill(), process.wait()
    system.cancel()
    report = system.status()
    assert report.plan.reason == "cancelled" and "a.txt" in repo.files(report.subtasks[0].branch)


def test_log_lines_name_their_conversation_plan_and_subtask(repo, caplog, capsys):
    caplog.set_level(logging.DEBUG, "plait")
    record = repo.run(command("a", "true")).plan
    lines = [json.loads(line.message) for line in caplog.records if line.name == "plait"]
    (started,) = [line for line in lines if line["event"] == "AiSubFlowStarted"]
    assert (started["conversation"], started["plan"], started["subtask"]) == (record.conversation_id, record.id, "a")
    assert capsys.readouterr().out == ""


def test_a_summary_that_calls_a_tool_does_not_hold_up_the_end(repo, model):
    model.script = {"planner": [use("submit_plan", subtasks=[{"id": "a", "intent": "Write"}])], "summary": [write("x")]}
    system = repo.system()
    assert system.wait(system.submit("Write"), timeout=60).plan.status == "done"


def test_a_resume_takes_up_what_the_user_has_corrected_in_their_file(repo, model, monkeypatch):
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text('allow = ["touch"]\n[personas.coder]\nmodel = "typo"\n')
    monkeypatch.setenv("AGENT_TOKEN", "login")
    model.script = {"a": [use("run_command", command="touch a").but(faults=(404,))]}
    system = repo.system()
    system.wait(system.submit(plan(agent("a"), command("b", 'test "$AGENT_TOKEN"'))))
    config.user_file().write_text('pass-env = ["AGENT_TOKEN"]\n[personas.coder]\nmodel = "right"\n')
    report = system.wait(system.resume(retry=True))
    assert [request.body["model"] for request in model.requests] == ["typo", "right"]
    assert (report.plan.waiting_for, report.subtasks[1].status) == (("approval",), "done")


def test_cancelling_a_subtask_of_a_plan_at_rest_cancels_its_approval(repo, model):
    model.script = {"a": [write("a"), use("run_command", command="touch x")]}
    (approval,) = repo.run(agent("a"), command("b", "touch b")).approvals
    (system := repo.system()).cancel(subtask_id="a")
    with pytest.raises(PlaitError, match="no longer pending"):
        system.approve(approval.id)
    stopped, _ = system.wait(system.resume()).subtasks
    assert stopped.reason == "cancelled" and "a.txt" in repo.files(stopped.branch)


def test_the_check_of_another_base_is_detected_there(repo):
    repo.git("switch", "--quiet", "--create", "dev")
    repo.commit({"pyproject.toml": '[project]\nname = "x"\n', "tests/test_x.py": "def test_x():\n    pass\n"})
    repo.git("switch", "--quiet", "main")
    system = repo.system()
    assert "test" in system.wait(system.submit(plan(command("a", "true")), base="dev")).plan.check_command


def test_a_retry_while_a_failed_check_waits_may_fix_it(repo):
    gate, check = repo.root.parent / "gate", "! test -e a || test -e b"
    report = repo.run(command("a", "touch a"), command("b", f"test -e '{gate}' && touch b"), check=check, review="off")
    assert report.plan.waiting_for == ("conflict",)
    gate.touch()
    system = repo.system()
    assert system.wait(system.resume(retry=True)).plan.check == "passed"


def test_following_a_plan_ends_although_it_was_told_something_after_its_end(repo, model):
    model.script = {"a": [answer("", faults=(400,))]}
    plan_id, system = repo.run(agent("a")).plan.id, repo.system()
    system.tell("a", "Next time")
    assert [event.type for event in system.events(plan_id)][-2:] == ["AiCompleted", "SubtaskTold"]
