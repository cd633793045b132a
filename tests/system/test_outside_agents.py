"""Whole plans with an outside agent: a real process that speaks ACP, and follows a script."""

import json
import shutil
import sys
import uuid
from pathlib import Path

import psutil
import pytest
import tomlkit

from plait import UsageError
from plait.adapters.sandbox import limits
from plait.system import config
from plait.system.diagnosis import diagnose
from support.model_server import use
from support.sample import agent, command, plan, wait_for
from support.sandboxes import needs_sandbox
from support.steps import checkout_state, result, resume

PROGRAM = Path(__file__).parents[1] / "support" / "acp_agent.py"
DONE = ["say", "Do the work"]


class Outside:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def script(self, turns, *, name="mine", loads=True, logged_in=True, cancelled_at=0, env=(), **settings):
        """`turns` are by a text of the first prompt."""
        (self.folder / "script.json").write_text(
            json.dumps({"turns": turns, "loads": loads, "logged_in": logged_in, "cancelled_at": cancelled_at})
        )
        own = {
            "command": [sys.executable, str(PROGRAM), str(self.folder)],
            "share": [str(self.folder)],
            "env": dict(env),
        }
        config.user_file().parent.mkdir(parents=True, exist_ok=True)
        config.user_file().write_text(tomlkit.dumps({"agent": name, **settings, "agents": {name: own}}))

    def heard(self, kind):
        notes = map(json.loads, (self.folder / "heard").read_text().splitlines())
        return [note[kind] for note in notes if kind in note]

    @property
    def processes(self):
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if str(self.folder) in " ".join(each.info["cmdline"] or ())]


@pytest.fixture
def outside(repo, tmp_path, monkeypatch):
    monkeypatch.delenv("PLAIT_MODEL")
    return Outside(tmp_path / "agent")


def block(tool, **arguments):
    return ["say", f"Here it is.\n```{tool}\n{json.dumps(arguments)}\n```"]


@needs_sandbox
def test_with_no_model_it_plans_without_writing_and_works_and_reviews(repo, outside, model):
    subtasks = [{"id": id, "intent": f"Write {id}"} for id in "AB"]
    looping = [{"id": "A", "intent": "Wait", "deps": ["A"]}]
    outside.script(
        {
            "You plan work": [
                [["edit", "asked"], ["run", "touch unasked", False], block("submit_plan", subtasks=looping)],
                [block("submit_plan", subtasks=subtasks)],
            ],
            "Your subtask: A": [[["edit", "README.md", "# A\n"], DONE]],
            "Your subtask: B": [[["edit", "README.md", "# B\n"], DONE]],
            "You settle a conflict": [[["edit", "README.md", "# A and B\n"], block("run_check")]],
        }
    )
    before, system = checkout_state(repo), repo.system()
    report = system.wait(system.submit("Do it", settings={"sandbox": "require", "review": "auto", "check": "echo ran"}))
    assert result(repo, report) == {"README.md": "# A and B\n"} and not model.requests
    assert checkout_state(repo) == before and not outside.processes
    prompts, planned = outside.heard("prompt"), system.show().tool_executions
    assert "CycleDetected" in prompts[1] and "your role has no such tool" in prompts[1]
    assert "ran\n[The check passed.]" in prompts[-1] and "Read-only file system" in planned[1].result


def test_one_plan_mixes_it_with_plaits_own_loop(repo, outside, model):
    outside.script({"Your subtask: A": [[["say", "Looking."], ["run", "echo hi", False], ["edit", "a"], DONE]]})
    model.script = {"B": [use("write_file", path="b", content="b")]}
    system = repo.system(settings={"model": "scripted"})
    report = system.wait(system.submit(plan(agent("A"), agent("B", "A", agent="plait"))))
    assert result(repo, report).keys() == {"README.md", "a", "b"} and "Do the work" in model.asked("B")[0].prompt
    assert [subtask.outside_agent for subtask in report.subtasks] == ["mine", ""]
    trace = system.show(subtask_id="A")
    assert [message.content for message in trace.messages[2:]] == ["Looking.", "Do the work"]
    assert [(call.tool, call.allowed_by, call.arguments, call.result) for call in trace.tool_executions] == [
        ("run_command", "agent", {"command": "echo hi"}, "hi\n"),
        ("patch_file", "worktree", {"path": "a"}, "Written."),
    ]


@pytest.mark.parametrize("loads", [True, False])
def test_a_decision_at_rest_answers_the_same_request_in_a_loaded_or_a_new_session(repo, outside, loads):
    turns = [[["edit", "early"], ["run", "touch made"]], [["run", "ls"], ["run", "touch made"], DONE]]
    outside.script({"": turns}, loads=loads)
    (approval,) = repo.run(agent("A")).approvals
    assert not outside.processes
    repo.system().approve(approval.id, always=True)
    report = resume(repo)
    assert result(repo, report).keys() == {"README.md", "early", "made"} and len(report.approvals) == 1
    again = outside.heard("prompt")[1]
    assert ("Work on A" in again, "changed so far\nearly" in again) == (not loads, not loads)
    assert set(outside.heard("answer")) == {"allow_once", "cancelled"}
    assert "Replayed" not in repo.plait("show", "--subtask", "A").stdout


def test_the_reason_for_a_denial_and_a_word_of_guidance_interrupt_its_turn(repo, outside):
    outside.script({"": [[["run", "touch made"], ["stall"]], [["edit", "a"], ["stall"]]]})
    system = repo.system()
    plan_id = system.submit(plan(agent("A")))
    system.deny(wait_for(system, plan_id, "AiApprovalRequired").approval_id, reason="Use a instead")
    wait_for(system, plan_id, "AiToolCallCompleted", tool="patch_file")
    system.tell("A", "That is enough")
    assert result(repo, system.wait()).keys() == {"README.md", "a"}
    _, second, third = outside.heard("prompt")
    assert "Use a instead" in second and "That is enough" in third and outside.heard("answer")[0] == "reject_once"


def test_an_edit_outside_its_worktree_waits_for_a_person_even_through_a_link(repo, outside, tmp_path):
    outside.script({"": [[["run", f"ln -s {tmp_path} out", False], ["edit", "out/stray"]]]})
    (approval,) = repo.run(agent("A")).approvals
    assert (approval.risk, approval.arguments["path"]) == ("high", str(tmp_path / "stray"))
    assert not (tmp_path / "stray").exists()


def test_a_failed_verify_goes_back_to_the_same_session(repo, outside):
    outside.script({"": [[["edit", "bad"], DONE], [["run", "mv bad good", False], DONE]]}, loads=False)
    report = repo.run(agent("A"), check="test ! -e bad || { echo it is bad; false; }")
    assert result(repo, report).keys() == {"README.md", "good"} and len(outside.heard("servers")) == 1
    assert "it is bad" in outside.heard("prompt")[1]


@pytest.mark.parametrize(
    ("steps", "reason", "detail"),
    [
        ([["edit", "a"], ["crash", "out of memory"]], "agent_failed", "exit status 3. Its error output ends:\nout of"),
        ([["edit", "a"], ["say", "I will not."], ["stop", "refusal"]], "refusal", "I will not."),
        ([["edit", "a"], block("give_up", reason="No such module")], "gave_up", "No such module"),
        ([["edit", "a"]], "empty_reply", "no text"),
        ([["edit", "a"], ["say", "So far"], ["stop", "max_tokens"]], "agent_failed", "ending its turn early"),
    ],
)
def test_it_fails_alone_and_its_work_stays_on_its_branch(repo, outside, steps, reason, detail):
    outside.script({"Your subtask: A": [steps] * 3})
    report = repo.run(agent("A"), command("B", "touch b"))
    failed = report.subtasks[0]
    assert (report.plan.status, failed.reason, "a" in repo.files(failed.branch)) == ("done", reason, True)
    assert detail in failed.detail


@pytest.mark.parametrize(
    ("steps", "limit"), [([["hang"]], "max-time"), ([["run", "sleep 600", False]], "command-timeout")]
)
def test_a_time_limit_ends_it_even_if_it_ignores_the_cancel(repo, outside, steps, limit):
    outside.script({"": [steps]})
    (failed,) = repo.run(agent("A"), **{limit: 2}).subtasks
    assert (failed.reason, limit in failed.detail, outside.processes) == ("timeout", True, [])


@pytest.mark.parametrize("sandbox", ["off", pytest.param("require", marks=needs_sandbox)])
def test_a_killed_plait_leaves_no_process_and_a_resume_keeps_the_edits(repo, outside, sandbox):
    daemon = [sys.executable, "-c", "import signal; signal.pause()", str(outside.folder)]
    outside.script({"": [[["daemon", *daemon], ["edit", "a"], ["hang"]]]})
    process = repo.start("run", "--plan", repo.plan_file(agent("A")), "--json", "--sandbox", sandbox)
    next(line for line in process.stdout if "AiToolCallCompleted" in line)
    started = outside.processes
    process.kill()
    assert len(started) >= 3 and psutil.wait_procs(started, timeout=60)[1] == []
    assert "a" in result(repo, resume(repo)) and "You were interrupted" in outside.heard("prompt")[1]


@pytest.mark.parametrize(("limit", "more"), [({"budget": 900}, {"budget": 5000}), ({"max_cost": 0.5}, {"max_cost": 2})])
def test_what_it_reports_counts_and_no_new_turn_starts_once_that_is_spent(repo, outside, limit, more):
    outside.script({"Your subtask: A": [[["spend", 400, 0.25], ["spend", 1000, 0.5], DONE]], "Your subtask: B": []})
    report = repo.run(agent("A"), agent("B", "A"), **limit)
    assert (report.plan.waiting_for, report.tokens.spent, report.tokens.cost) == (("budget",), 1000, 0.5)
    assert len(outside.heard("prompt")) == 1 and "1,000 as reported by mine" in repo.plait("status").stdout
    assert resume(repo, settings=more).plan.status == "done"


def test_what_it_reports_only_as_its_turn_is_cancelled_is_charged_at_a_pause_and_at_a_stop(repo, outside):
    outside.script({"": [[["run", "touch a"]], [["run", "ls"], ["stall"]]]}, cancelled_at=700, loads=False)
    (approval,) = repo.run(agent("A")).approvals
    system = repo.system()
    assert system.status().tokens.spent == 700
    system.approve(approval.id)
    wait_for(system, system.resume(), "AiToolCallCompleted")
    system.cancel()
    assert system.wait().tokens.spent == 1400


def test_it_gets_its_own_variables_and_the_mcp_servers_but_no_secret_is_stored(repo, outside, tmp_path):
    secrets = own, servers = uuid.uuid4().hex, uuid.uuid4().hex
    server = {"command": [sys.executable, str(PROGRAM.with_name("mcp_tools.py"))], "env": {"TOKEN": servers}}
    steps = [["other", "mcp__tickets__read"], ["run", "echo $MY_KEY", False], ["other", "mcp__tickets__die"]]
    outside.script({"": [steps]}, env={"MY_KEY": own}, mcp={"tickets": server}, allow=["tickets__read"])
    assert [approval.tool for approval in repo.run(agent("A")).approvals] == ["tickets__die"]
    (env,), ((given,),) = outside.heard("env"), outside.heard("servers")
    assert (env["MY_KEY"], "OPENAI_API_KEY" in env, given["env"][0]["value"]) == (own, False, servers)
    stored = repo.plait("events", "--json").stdout
    assert "[the API key]" in stored and not any(secret in stored for secret in secrets)


def test_a_missing_program_or_login_gets_its_cure(repo, outside, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "npm install -g opencode-ai" in repo.plait("run", "Do it", "--agent", "opencode", status=2).stderr
    assert "Choose from plait, claude" in repo.plait("run", "Do it", "--agent", "cloud", status=2).stderr
    outside.script({"You plan work": [[block("answer", text="It is so.")]]}, name="opencode", logged_in=False)
    assert "opencode auth login" in repo.plait("doctor", status=1).stdout
    failed = repo.plait("run", "Is it so?", status=1)
    assert "opencode auth login" in failed.stdout + failed.stderr
    outside.script({"You plan work": [[block("answer", text="It is so.")]]})
    assert "ok      agent mine" in repo.plait("doctor").stdout
    assert "It is so." in repo.plait("resume", "--agent", "mine").stdout


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('[agents.mine]\ncommand = "mine --acp"', "list of words"),
        ("[agents.mine]\nshare = []", "needs a command"),
        ('[agents.plait]\ncommand = ["x"]', "own loop"),
        ('[mcp.a__b]\ncommand = ["x"]', "begins its tools' names"),
        ('[mcp.a]\ncommand = ["x"]\nurl = "http://127.0.0.1"', "either a command"),
        ('[mcp.a]\nurl = "127.0.0.1"', "url must start with"),
    ],
)
def test_a_wrong_table_is_named(repo, text, fault):
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text(text)
    with pytest.raises(UsageError, match=fault):
        repo.system().settings()


@pytest.mark.parametrize("table", ["agents", "mcp"])
def test_a_project_cannot_define_a_program(repo, table):
    repo.commit({"plait.toml": f'[{table}.mine]\ncommand = ["true"]'})
    with pytest.raises(UsageError, match=f"may not set {table}"):
        repo.system().settings()


def test_an_agent_shares_the_limits_with_its_commands_and_too_many_agents_are_warned_of(repo, outside, monkeypatch):
    monkeypatch.setattr(limits, "machine_memory", lambda: 3 << 29)
    crowd = ["run", "for n in $(seq 30); do sleep 60 & done; wait", False]
    outside.script({"Your subtask: A": [[crowd]], "Your subtask: B": [[DONE]]})
    report = repo.run(agent("A"), agent("B"), command_processes=20, command_memory="1M", parallel=9)
    assert [subtask.status for subtask in report.subtasks] == ["error", "done"]
    assert "command-processes" in report.subtasks[0].detail
    assert any("2 at once may not fit in this machine's 1.5 GB" in warning for warning in report.plan.warnings)
    memory = next(found for found in diagnose(repo.root, {}) if found.subject == "memory")
    assert memory.status == "warning" and "3 at once" in memory.detail
