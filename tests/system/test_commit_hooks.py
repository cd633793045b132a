"""The user's commit hooks judge an agent's work, and whatever `apply` or a pull request would deliver."""

import pytest

from plait import Blocked
from support.model_server import answer, rewrite, use
from support.remotes import add_origin
from support.sample import agent, command
from support.steps import checkout_state, result

NO_TODO = "! git diff --cached | grep '^+.*TODO'"


def hook(repo, script, name="pre-commit"):
    repo.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (repo.root / ".git/hooks" / name).chmod(0o755)


def test_an_agent_fixes_what_a_hook_refuses(repo, model):
    hook(repo, NO_TODO)
    model.script = {"A": [use("write_file", path="a", content="TODO\n"), answer("Add"), rewrite("a", "done\n")]}
    report = repo.run(agent("A"), check="true")
    assert (result(repo, report)["a"], report.findings) == ("done\n", [])
    assert "+TODO" in model.asked("A")[2].prompt


@pytest.mark.parametrize("verb", ["apply", "pull_request"])
def test_nothing_is_delivered_that_a_hook_refuses_until_the_user_overrules_it(repo, monkeypatch, verb):
    add_origin(repo, monkeypatch)
    hook(repo, NO_TODO)
    repo.run(command("A", "echo TODO > a"), check="true")
    before, deliver = checkout_state(repo), getattr(repo.system(), verb)
    with pytest.raises(Blocked, match=r"\+TODO") as refused:
        deliver()
    assert checkout_state(repo) == before
    deliver(despite=refused.value.code)


def test_a_refusal_lapses_once_a_later_subtask_has_fixed_its_cause(repo, model):
    hook(repo, NO_TODO)
    model.script = {"A": [use("write_file", path="a", content="TODO\n")]}
    report = repo.run(agent("A"), command("B", "echo done > a", "A"), check="true")
    assert [found.kind for found in report.findings] == ["hook_refused"]
    repo.system().apply()
    assert (repo.root / "a").read_text() == "done\n"


def test_a_message_that_is_refused_can_be_replaced(repo):
    hook(repo, 'grep -q "^feat: " "$1"', "commit-msg")
    repo.run(command("A", "touch a"), check="true")
    assert "commit-msg" in repo.plait("apply", status=1).stderr
    repo.plait("apply", "--squash", "--message", "feat: a")


def test_a_hook_that_cannot_run_is_named_and_stops_nothing(repo):
    hook(repo, "./node_modules/.bin/missing-linter")
    repo.run(command("A", "touch a"), check="true")
    assert "pre-commit hook could not run" in repo.plait("apply").stdout
