"""Whole plans with an outside agent: a real process that speaks ACP, and follows a script."""

import json
import os
import shutil
import sys
import time
import uuid
from pathlib import Path

import psutil
import pytest

from plait import UsageError
from plait.adapters.sandbox import limits
from plait.core.presets import PRESETS
from plait.system import config
from plait.system.diagnosis import diagnose
from support.model_server import answer, use
from support.outside import PROGRAM, Outside
from support.sample import agent, command, plan, wait_for
from support.sandboxes import needs_sandbox
from support.steps import checkout_state, result, resume

DONE = ["say", "Do the work"]
METERED = {"api": "chat"}


@pytest.fixture
def outside(repo, tmp_path, monkeypatch):
    monkeypatch.delenv("PLAIT_MODEL")
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for preset in PRESETS.values():
        for name in (*preset.variables, *preset.folders):
            if name not in ("OPENAI_API_KEY", "XDG_CONFIG_HOME"):
                monkeypatch.delenv(name, raising=False)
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
    outside.script({"": [steps]}, own={"env": {"MY_KEY": own}}, mcp={"tickets": server}, allow=["tickets__read"])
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


# The gateway


@pytest.mark.parametrize("sandbox", ["off", pytest.param("require", marks=needs_sandbox)])
def test_each_call_is_charged_as_billed_and_the_agent_never_holds_the_key(repo, outside, model, sandbox):
    outside.script(
        {"": [[["think"], ["spend", 9000, 0], ["think"], ["edit", "a"], DONE]]}, own=METERED, thinks_first=True
    )
    report, key = repo.run(agent("A"), sandbox=sandbox), os.environ["OPENAI_API_KEY"]
    assert (report.plan.status, report.tokens.spent) == ("done", model.billed)
    assert [request.headers["Authorization"] for request in model.requests] == [f"Bearer {key}"] * 2
    assert key not in str(outside.heard("env")) and outside.heard("first_call") == [400]


def test_a_wait_for_the_model_is_not_silence(repo, outside, model):
    outside.script({"": [[["think"], ["edit", "a"], DONE]]}, own=METERED)
    model.script = {"": [answer("Hm.", faults=(429,), retry_after=3)]}
    report = repo.run(agent("A"), timeout=2)
    assert report.plan.status == "done" and len(model.requests) == 1


def test_agents_side_by_side_stay_within_the_budget(repo, outside, model):
    outside.script({f"Your subtask: {id}": [[["think"]] * 30] for id in "AB"}, own=METERED)
    model.script = {"": [answer("Hm.", tokens=3000)]}
    report = repo.run(agent("A"), agent("B"), budget=20_000)
    assert report.plan.waiting_for == ("budget",) and 10_000 < model.billed <= 20_000 and not outside.processes


def test_its_reports_count_if_no_call_comes_to_the_gateway(repo, outside):
    outside.script({"": [[["spend", 700, 0], ["edit", "a"], DONE]]}, own=METERED)
    assert repo.run(agent("A")).tokens.spent == 700


@needs_sandbox
@pytest.mark.parametrize("own", [METERED, {}], ids=["blanked", "hidden"])
def test_the_secret_of_a_copied_file_reaches_no_model(repo, outside, model, own):
    repo.commit({".gitignore": ".env\n"})
    repo.write({".env": f"DB_PASSWORD={(secret := uuid.uuid4().hex)}\n"})
    thinks = [["think", f"It is {secret}."]] if own else []
    outside.script({"": [[["run", "wc -c < .env > size"], *thinks, DONE]]}, own=own)
    size = result(repo, repo.run(agent("A"), sandbox="require", copy=[".env"]))["size"]
    assert (int(size) > 0, [request.prompt for request in model.requests]) == (
        (True, ["It is [a secret that Plait hides]."]) if own else (False, [])
    )


def test_what_it_only_reports_is_priced_by_its_model_with_its_thinking(repo, outside):
    ending = {"stopReason": "end_turn", "usage": {"inputTokens": 1000, "outputTokens": 100, "thoughtTokens": 50}}
    ending["usage"]["totalTokens"] = 1100
    offers = {"models": {"currentModelId": "gemini-2.5-pro", "availableModels": [{"modelId": "auto", "name": "Auto"}]}}
    outside.script({"": [[["edit", "a"], DONE, ["answer", {"result": ending}]]]}, name="gemini", offers=offers)
    tokens = repo.run(agent("A"), max_cost=1, prices={"gemini-2.5-pro": {"prompt": 1.25, "completion": 10}}).tokens
    assert (tokens.spent, tokens.cost) == (1150, pytest.approx((1000 * 1.25 + 150 * 10) / 1e6))


# Limits and failures


def codex_failure(category, *actions):
    failure = {"category": category, "severity": "error", "title": "It went wrong", "actions": actions}
    return {"result": {"stopReason": "end_turn", "_meta": {"jetbrains": {"air": {"sessionFailure": failure}}}}}


@pytest.mark.parametrize(
    "ending",
    [
        {"error": {"code": -32003, "message": "Quota exceeded", "data": {"resetsAt": "2001-01-01T00:00:00Z"}}},
        {"error": {"code": 429, "message": "Try again later."}},
        codex_failure("limit", "retry"),
    ],
)
def test_a_usage_limit_is_waited_out_in_the_same_session(repo, outside, ending):
    outside.script({"": [[["edit", "before"], ["answer", ending]], [["edit", "after"], DONE]]})
    assert result(repo, repo.run(agent("A"))).keys() == {"README.md", "before", "after"}
    assert len(outside.heard("servers")) == 1


def test_a_limit_that_ends_after_max_wait_pauses_the_plan(repo, outside):
    limit = {"code": -32003, "message": "Quota exceeded", "data": {"resetsAt": time.time() + 400_000}}
    outside.script({"": [[["answer", {"error": limit}]]]})
    assert repo.run(agent("A")).plan.waiting_for == ("limit",) and not outside.processes


def test_codex_is_logged_in_with_its_key_and_its_failed_turn_is_not_merged(repo, outside):
    outside.script({"": [[["edit", "half"], DONE, ["answer", codex_failure("limit", "new_session")]]]}, name="codex")
    (failed,) = repo.run(agent("A")).subtasks
    assert (failed.reason, failed.detail) == ("agent_failed", "codex failed: It went wrong")
    assert outside.heard("authenticate") == [{"methodId": "api-key"}]
    assert "sessionFailure" in str(outside.heard("capabilities"))


def test_an_old_adapter_is_named_with_its_cure(repo, outside):
    outside.script({"": []}, name="claude", version="0.49.0")
    (failed,) = repo.run(agent("A")).subtasks
    assert "0.49.0, which is too old" in failed.detail and "claude-agent-acp@latest" in failed.detail


def test_opencode_with_no_login_is_not_started(repo, outside, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    outside.script({"": []}, name="opencode")
    (failed,) = repo.run(agent("A")).subtasks
    assert failed.reason == "not_logged_in" and not (outside.folder / "heard").exists()


def test_it_takes_the_model_and_the_effort_only_where_it_offers_them(repo, outside):
    def option(id, category, *values):
        options = [{"value": value, "name": value} for value in values]
        return {
            "id": id,
            "name": id,
            "type": "select",
            "category": category,
            "currentValue": values[0],
            "options": options,
        }

    offers = {
        "configOptions": [option("m", "model", "a/small", "a/large"), option("e", "thought_level", "low", "high")]
    }
    outside.script({"": [[["edit", "a"], DONE]]}, offers=offers)
    assert repo.run(agent("A"), model="large", effort="extreme").plan.status == "done"
    assert outside.heard("session/set_config_option") == [{"configId": "m", "value": "a/large"}]


@pytest.mark.parametrize("sandbox", ["off", pytest.param("require", marks=needs_sandbox)])
def test_a_job_that_it_leaves_running_is_named_to_it_and_to_the_user_and_its_own_helper_is_not(repo, outside, sandbox):
    steps = [["daemon", "tail", "-f", "/dev/null"], ["run", "sleep 601 > /dev/null 2>&1 &", False], ["edit", "a"], DONE]
    outside.script({"": [steps]})
    (finding,) = repo.run(agent("A"), sandbox=sandbox).findings
    for text in (outside.heard("prompt")[1], finding.detail):
        assert "sleep 601" in text and "tail" not in text


# Its home


@needs_sandbox
def test_it_has_copies_of_its_settings_and_only_a_renewed_login_comes_back(repo, outside):
    login = {"claudeAiOauth": {"accessToken": "the-first-token", "subscriptionType": "max"}}
    files = {"settings.json": "{}", "skills/a/SKILL.md": "a skill", "projects/b/1.jsonl": "elsewhere"}
    for name, text in (files | {".credentials.json": json.dumps(login)}).items():
        (file := Path.home() / ".claude" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    changes = "sed -i 's/first/second/; s/max/team/' .credentials.json; echo > settings.json; rm -r skills"
    steps = [["run", "grep -rh . ~/.claude | tee seen"], ["run", f"cd ~/.claude; {changes}"], DONE]
    outside.script({"": [steps]}, name="claude")
    seen = result(repo, repo.run(agent("A"), sandbox="require"))["seen"]
    assert "a skill" in seen and "the-first-token" in seen and "elsewhere" not in seen
    assert {name: (Path.home() / ".claude" / name).read_text() for name in files} == files
    assert json.loads(file.read_text())["claudeAiOauth"] == {
        "accessToken": "the-second-token",
        "subscriptionType": "max",
    }
    assert "the-first-token" not in repo.plait("events", "--json").stdout


def test_it_starts_again_if_another_agent_has_just_renewed_its_login(repo, outside):
    (login := Path.home() / ".claude" / ".credentials.json").parent.mkdir()
    login.write_text('{"accessToken": "first"}')
    refused = ["answer", {"error": {"code": -32000, "message": "Authentication required"}}]
    reads = ["run", "cp $CLAUDE_CONFIG_DIR/.credentials.json seen", False]
    outside.script({"": [[["run", f"sed -i s/first/second/ {login}", False], refused], [reads, DONE]]}, name="claude")
    assert "second" in result(repo, repo.run(agent("A")))["seen"]
