import json
import subprocess
import threading

import pytest

from support.launching import fresh
from support.model_server import answer, use
from support.sample import agent, command

PLANNER = [use("submit_plan", subtasks=[{"id": "A", "intent": "Write a"}, {"id": "B", "intent": "Write b"}])]


def writes(name):
    return [use("write_file", path=name, content=name), answer(f"wrote {name}")]


def result(repo):
    return repo.files(repo.system().status().plan.branch)


def test_a_pipe_gets_plain_lines_and_an_ending_that_names_what_failed(repo):
    subtasks = command("good", r"touch good; printf '\033[2Jfine'"), command("bad", "touch half; exit 3")
    output = repo.plait("run", "--plan", repo.plan_file(*subtasks), "--check", "test -f good", status=4).stdout
    id = repo.system().status().plan.id
    assert "\x1b" not in output
    for words in ("good: merged", "bad: failed (its command failed)", "not in full", "passed: test -f good"):
        assert words in output
    for words in (f"subtask/{id}/bad", f"plait apply {id}", f"plait resume {id} --retry"):
        assert words in output


def test_json_keeps_words_off_standard_output(repo):
    done = repo.plait("run", "--json", "--plan", repo.plan_file(command("A", "exit 1")), status=1)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["type"] == "AiCompleted"
    assert "every subtask failed" in done.stderr
    assert "--retry" in done.stderr


def test_a_check_that_was_red_before_shows_both_outputs_and_two_ways_on(repo):
    check = "cat README.md; false"
    done = repo.plait("run", "--plan", repo.plan_file(command("A", "echo new > README.md")), "--check", check, status=1)
    for words in ("On the base:", "# Sample", "On the result:", "new", "--check CMD", "--unchecked"):
        assert words in done.stderr


def test_a_refused_key_is_named_as_the_cause(repo, model):
    model.script = {"A": [answer("", faults=(401,))]}
    assert "OPENAI_API_KEY" in repo.plait("run", "--plan", repo.plan_file(agent("A")), status=1).stderr


def test_a_plan_outlives_the_reader_of_its_output(repo):
    process = repo.start("run", "--plan", repo.plan_file(command("A", "touch a")), stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)
    assert "a" in result(repo)


def test_a_plan_or_a_diff_that_is_saved_keeps_its_text_whatever_the_locale(repo, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    repo.launch = fresh
    file = repo.plan_file(command("a", "echo café 导出 > a"))
    assert "café 导出" in repo.plait("run", "--plan", file, "--dry-run").stdout
    repo.plait("run", "--plan", file)
    assert "+café 导出" in repo.plait("diff").stdout


def test_a_dry_run_prints_a_plan_that_runs_one_subtask_at_a_time(repo, model, tmp_path):
    model.script = {"planner": PLANNER, "A": writes("a"), "B": writes("b")}
    (file := tmp_path / "plan.toml").write_text(repo.plait("run", "--dry-run", "Write a and b").stdout)
    assert repo.system().plans() == []
    assert "A hint from" in model.asked("planner")[0].prompt

    repo.plait("run", "--plan", str(file), "--parallel", "1")
    assert {"a", "b"} <= result(repo).keys()
    assert [request.speaker for request in model.requests] == ["planner", "A", "A", "B", "B"]


def test_the_plan_hint_can_be_turned_off(repo, model):
    model.script = {"planner": PLANNER}
    repo.plait("run", "--dry-run", "--no-plan-hint", "Write a and b")
    assert "A hint from" not in model.asked("planner")[0].prompt


def test_without_planning_one_agent_continues_the_last_conversation(repo, model):
    first = repo.run(command("A", "touch a")).plan
    model.script = {"main": writes("b")}
    repo.plait("run", "--continue", "--no-planning", "Now write b")
    assert {request.speaker for request in model.requests} == {"main"}
    assert repo.system().status().plan.conversation_id == first.conversation_id
    assert {"a", "b"} <= result(repo).keys()


def test_base_forks_from_another_commit(repo):
    repo.commit({"later": "x"})
    repo.plait("run", "--base", "HEAD~1", "--plan", repo.plan_file(command("A", "touch a")))
    assert result(repo).keys() == {"README.md", "a"}


def test_a_cancelled_plan_says_so_in_both_processes(repo, model):
    model.script = {"A": [answer("never", gate=threading.Event())]}
    process = repo.start("run", "--plan", repo.plan_file(agent("A")), stderr=subprocess.PIPE)
    model.wait_for("A")
    assert f"in process {process.pid}" in repo.plait("status").stdout
    assert "The work so far is kept" in repo.plait("cancel").stdout
    assert "it was stopped" in process.communicate()[1]
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("arguments", "files", "unset", "cause"),
    [
        (["--plan", "p.toml"], {"p.toml": "[[subtasks"}, None, "not valid TOML"),
        (["--plan", "p.toml"], {"p.toml": '[[subtasks]]\nid = "a"\nrun = "true"\ndeps = ["b"]'}, None, "UnknownDep"),
        (["Do it"], {"plait.toml": "budgte = 5"}, None, "Did you mean 'budget'?"),
        (["Do it", "--parallel", "many"], {}, None, "parallel cannot be 'many'"),
        (["Do it", "--paralel", "2"], {}, None, "--parallel"),
        (["Do it", "--continue"], {}, None, "no conversation to continue"),
        (["Do it"], {}, "PLAIT_MODEL", "No model is set"),
        (["Do it", "--base-url", "https://models.invalid/v1"], {}, "OPENAI_API_KEY", "OPENAI_API_KEY is not set"),
        (["Do it", "--max-cost", "1"], {}, None, "a price for the model scripted"),
        (["Do it", "--provider", "other"], {}, None, "no provider 'other'"),
        (["Do it"], {"plait.toml": '[providers.mine]\nkey-env = "X"'}, None, "may not set providers"),
        (["Do it"], {}, None, "no commit"),
    ],
)
def test_bad_input_gets_one_message_and_creates_nothing(project, monkeypatch, tmp_path, arguments, files, unset, cause):
    project.git("init", "--quiet") if cause == "no commit" else project.commit(files)
    if unset:
        monkeypatch.delenv(unset)
    done = project.plait("run", *arguments, status=2)
    assert cause in done.stderr
    assert done.stdout == ""
    assert not (tmp_path / "home").exists()
    assert project.git("branch", "--list", "plan/*") == ""
