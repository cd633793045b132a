import json
import re
import tomllib

from plait.adapters import detect
from plait.system import config


def test_init_writes_what_it_detects_and_never_overwrites(repo):
    repo.commit({"test_it.py": "def test_it(): pass\n"})
    repo.plait("init")
    text = (file := repo.root / "plait.toml").read_text()
    assert tomllib.loads(text) == {"check": detect.check_command(repo.root)}

    file.write_text(uncommented := re.sub(r"^# (?=[\w-]+ = |\[)", "", text, flags=re.MULTILINE))
    assert repo.system().settings().personas.keys() == {"writer", "planner"}
    assert "exists already" in repo.plait("init", status=1).stderr
    assert file.read_text() == uncommented


def test_the_demo_needs_nothing_of_the_users_and_touches_nothing(project, model, monkeypatch, tmp_path):
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text("not even TOML")
    (tmp_path / "gitconfig").write_text("[commit]\ngpgSign = true\n")
    for name, value in {"TMPDIR": tmp_path, "PLAIT_BUDGET": 0, "http_proxy": model.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("OPENAI_API_KEY")

    done = project.plait("demo", "--json")

    events = [json.loads(line) for line in done.stdout.splitlines()]

    def values(type, field):
        return [event[field] for event in events if event["type"] == type]

    assert values("AiConflictDetected", "conflict_type") == ["file", "semantic"]
    assert values("AiConflictResolved", "resolved_by") == ["merger", "reviewer"]
    assert len(values("PlanAccepted", "seq")) == 1
    assert values("WorkReturned", "subtask_id") == ["tax"]
    assert values("MergerFinished", "check") == ["passed"]
    for words in ("scripted", "Layer 2:", f"(plan/{events[-1]['plan_id']}) Repair the check", "plait run"):
        assert words in done.stderr
    assert model.connections == 0
    assert not (tmp_path / "home").exists()
    assert not any(project.root.iterdir())


def test_the_doctor_keeps_a_forges_token_from_the_check(repo, monkeypatch):
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text('[forges."git.example.test"]\nkind = "gitea"\ntoken-env = "MY_FORGE"\n')
    monkeypatch.setenv("MY_FORGE", "only-made-up-for-this-test")
    found = repo.plait("doctor", "--json", "--check", 'test -z "$MY_FORGE"').stdout
    assert {each["subject"]: each["status"] for each in json.loads(found)}["check"] == "ok"
