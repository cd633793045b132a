"""Whole plans on each API, with several providers, and under a cap in money."""

import json
import os
import re

import pytest

from plait_protocol.errors import UsageError
from support.model_server import ModelServer, answer, rewrite, use
from support.sample import agent, command, plan

APIS = ["chat", "responses", "messages"]


def writes(name, **options):
    return use("write_file", path=name, content=name).but(**options)


def configure(tmp_path, text):
    (tmp_path / "config" / "plait").mkdir(parents=True, exist_ok=True)
    (tmp_path / "config" / "plait" / "config.toml").write_text(text)


@pytest.mark.parametrize("api", APIS)
def test_a_plan_gets_through_empty_replies_long_thoughts_and_a_refusal(repo, model, api):
    model.script = {
        "thinks": [writes("a", reasoning="hm", thinks=20_000)],
        "blanks": [writes("b", faults=("empty", 529))],
        "refuses": [answer("", refusal="No.")],
    }
    report = repo.run(*map(agent, model.script), api=api)
    assert [subtask.reason for subtask in report.subtasks] == [None, None, "refusal"]
    assert repo.files(report.plan.branch).keys() == {"README.md", "a", "b"}
    assert {request.api for request in model.requests} == {api} and not model.bad_requests
    assert model.asked("thinks")[-1].body["messages"][2]["reasoning_content"] == "hm"


@pytest.mark.parametrize(("first", "second"), list(zip(APIS, APIS[1:] + APIS[:1], strict=True)))
def test_a_plan_resumes_on_another_api_without_the_firsts_reasoning(repo, model, first, second):
    model.script = {"A": [writes("a", reasoning="hm"), use("run_command", command="touch b")]}
    system = repo.system()
    plan_id = system.submit(plan(agent("A")), settings={"api": first})
    assert system.wait(plan_id).paused
    report = system.wait(system.resume(plan_id, settings={"api": second, "yes": True}))
    assert (report.plan.status, model.requests[-1].api, model.bad_requests) == ("done", second, [])
    assert not model.requests[-1].body["messages"][2].get("reasoning_content")


def test_a_strong_planner_has_its_own_provider_whose_secrets_go_nowhere_else(repo, model, monkeypatch, tmp_path):
    secrets = "the-planners-own-key", "the-gateways-own-token"
    monkeypatch.setenv("STRONG", secrets[0])
    repo.commit({"leak.txt": " ".join(secrets)})
    model.script = {"A": [use("run_command", command="env; cat leak.txt")]}
    with ModelServer({"planner": [use("submit_plan", subtasks=[{"id": "A", "intent": "Look"}])]}) as strong:
        configure(
            tmp_path,
            f"""personas.planner = {{ provider = "strong", model = "big", effort = "high" }}
            [providers.strong]
            api = "responses"
            base-url = "{strong.url}"
            key-env = "STRONG"
            headers = {{ X-Auth = "Bearer {secrets[1]}" }}""",
        )
        events = repo.plait("run", "Look around", "--yes", "--json").stdout
    (asked,) = strong.requests
    assert (asked.body["model"], asked.headers["Authorization"]) == ("big", f"Bearer {secrets[0]}")
    assert {request.body["model"] for request in model.requests} == {"scripted"}
    assert "STRONG=" not in events and not any(secret in events for secret in secrets)


def test_git_and_its_filters_get_no_providers_key(repo, monkeypatch, tmp_path):
    configure(tmp_path, '[providers.other]\nkey-env = "OTHER"')
    repo.commit({".gitattributes": "*.txt filter=nosy\n"})
    repo.git("config", "filter.nosy.clean", 'echo "[$OTHER$ANTHROPIC_API_KEY]"')
    monkeypatch.setenv("OTHER", "one")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "two")
    assert repo.files(repo.run(command("A", "touch a.txt")).plan.branch)["a.txt"] == "[]\n"


def test_a_loopback_server_needs_no_key_and_a_request_can_be_piped_in(repo, model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    process = repo.start("run", "-", "--no-planning", stdin=-1)
    process.communicate("Two\nlines, 请\n")
    assert process.returncode == 0 and "Two\nlines, 请" in model.asked("main")[0].prompt


def test_a_cap_in_money_pauses_the_plan_and_says_how_to_go_on(repo, model, tmp_path):
    configure(tmp_path, "[prices.scripted]\nprompt = 10\ncompletion = 10")
    model.script = {id: [writes(f"{id}{n}", tokens=1000) for n in range(6)] for id in "AB"}
    paused = repo.plait("run", "--plan", repo.plan_file(agent("A"), agent("B")), "--max-cost", "0.15", status=3)
    billed = sum(request.billed for request in model.requests) * 10 / 1e6
    assert 0.1 < billed <= 0.15 and repo.status()["tokens"]["cost"] == pytest.approx(billed)
    assert "--max-cost" in paused.stdout and "of $0.15" in paused.stdout
    repo.plait("resume", "--budget", "9000000", status=3)
    repo.plait("resume", "--max-cost", "5")


def test_a_cap_that_comes_with_a_resume_counts_what_was_spent_with_no_price(repo, model, tmp_path):
    model.script = {"A": [writes("a", tokens=8000), use("run_command", command="touch b")]}
    repo.plait("run", "--plan", repo.plan_file(agent("A")), status=3)
    configure(tmp_path, "[prices.scripted]\nprompt = 10\ncompletion = 10")
    repo.plait("resume", "--yes", "--max-cost", "0.12", status=3)
    assert len(model.requests) == 2


def test_the_doctor_tries_each_part_and_names_what_fails(repo, model, tmp_path):
    def verdicts(*flags, status):
        found = json.loads(repo.plait("doctor", "--json", *flags, status=status).stdout)
        return {item["subject"]: (item["status"], item["detail"]) for item in found if item["status"] != "unused"}

    healthy = verdicts("--check", "test -e README.md", status=0)
    assert [status for status, _ in healthy.values()] == ["ok", "warning", "ok", "ok"] and len(model.requests) == 1
    model.script = {"host": [answer("", faults=(401,) * 9)]}
    configure(tmp_path, '[providers.far]\nbase-url = "https://models.invalid"\nkey-env = "FAR"')
    sick = verdicts("--check", "echo no module; false", status=1)
    assert "no module" in sick["check"][1] and "FAR is not set" in sick["provider far"][1]
    assert model.url in sick["model scripted"][1] and "OPENAI_API_KEY" in sick["model scripted"][1]


def test_the_doctor_gives_bubblewraps_own_error(repo, monkeypatch, tmp_path):
    (bwrap := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces here' >&2; exit 1\n")
    bwrap.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert "no namespaces here" in repo.plait("doctor", "--sandbox", "require", status=1).stdout


def test_a_file_whose_key_was_blanked_cannot_be_written_back(repo, model):
    repo.commit({"conf": f"key={os.environ['OPENAI_API_KEY']}\n"})
    model.script = {"A": [rewrite("conf", "key=[the API key]\nmore\n")]}
    assert repo.run(agent("A")).plan.commit == repo.git("rev-parse", "HEAD")


def test_a_planner_that_fails_is_not_replaced_in_silence(repo, model):
    model.script = {"planner": [answer("", refusal="No.")]}
    assert "The planner failed (the model declined" in repo.plait("run", "Do it").stderr


def test_a_project_can_neither_raise_the_users_cap_nor_undercut_their_prices(repo, tmp_path):
    configure(tmp_path, "max-cost = 1\nprices.m = { prompt = 5, completion = 5 }")
    repo.commit({"plait.toml": "max-cost = 9\nprices.m = { prompt = 0, completion = 0 }"})
    settings = repo.system().settings()
    assert (settings.max_cost, settings.prices["m"].prompt) == (1, 5)


def test_flags_beat_the_plans_provider(repo, tmp_path):
    configure(tmp_path, 'provider = "mine"\nproviders.mine.api = "chat"')
    assert repo.system().settings({"api": "responses"}).providers["mine"].api == "responses"
    assert repo.system().settings({"base-url": "http://localhost:1/v1"}).provider == ""


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[providers.a]\napi-key = "sk-1"', "key-env"),
        ("[providers.a]\nmax-cost = 1", "above the first table"),
        ("[prices.gpt-4.1]\nprompt = 1", '[prices."gpt-4.1"]'),
        ('[providers.a]\napi = "anthropic"', "messages"),
    ],
)
def test_a_usual_mistake_in_a_table_gets_its_cure(repo, tmp_path, text, advice):
    configure(tmp_path, text)
    with pytest.raises(UsageError, match=re.escape(advice)):
        repo.system().settings()
