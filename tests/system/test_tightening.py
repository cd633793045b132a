import pytest

from plait import UsageError
from plait.system import config
from plait_protocol import commands as c
from plait_protocol.settings import SETTINGS, Persona, Settings
from support.sample import command, plan


@pytest.fixture
def load(project, monkeypatch):
    """The settings with and without the project's file, and the warnings."""
    for name in ("MODEL", "SANDBOX", "BUDGET"):
        monkeypatch.delenv(f"PLAIT_{name}", raising=False)

    def load(own, theirs, **flags):
        config.user_file().parent.mkdir(parents=True, exist_ok=True)
        config.user_file().write_text(own)
        project.write({"plait.toml": "", "app/plait.toml": ""})
        before = config.load(project.root, flags, "app")
        project.write({"app/plait.toml": theirs})
        after = config.load(project.root, flags, "app")
        return before.settings, after.settings, list(after.warnings)

    return load


FREE = "prompt = 0, completion = 0"


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ("budget = 100", "budget = 101"),
        ("", "budget = 2000001"),
        ("max-cost = 1", "max-cost = 2"),
        ("parallel = 3", "parallel = 4"),
        ("max-rounds = 5", "max-rounds = 6"),
        ("replans = 0", "replans = 1"),
        ("", "command-memory = 'off'"),
        ("confirm-plan = 'on'", "confirm-plan = 'auto'"),
        ("", "confirm-plan = 'off'"),
        ("confirm-plan = 'on'", "unattended = true"),
        ("review = 'confirm'", "review = 'auto'"),
        ("strict = true", "strict = false"),
        ("", "agent = 'opencode'"),
        ("agent = 'claude'", "agent = 'plait'"),
        ("agent = 'claude'", "model = 'gpt-4o'"),
        ("provider = 'local'\nproviders.local.base-url = 'http://localhost:1'", "provider = ''"),
        ("base-url = 'http://localhost:1'", "base-url = ''"),
        ("model = 'mistral/large'", "model = 'other/large'"),
        ("model = 'qwen3:8b'", "model = 'qwen3:480b-cloud'"),
        (f"model = 'a'\nmax-cost = 1\nprices.a = {{ {FREE} }}", "model = 'gpt-4o'"),
        ("", f"prices.gpt-4o = {{ {FREE} }}"),
        ("", "prices.gpt-4o = { prompt = 99, completion = 99, cached = 0 }"),
        ("", f"prices.gpt-4o = {{ prompt = 99, completion = 99, above = [[10, {{ {FREE} }}]] }}"),
        ("max-cost = 1", f"prices.unheard-of = {{ {FREE} }}"),
        ("personas.coder.agent = 'claude'", "personas.coder.model = 'gpt-4o'"),
        ("personas.coder.provider = 'local'", "personas.coder.provider = 'hosted'"),
        ("personas.coder.effort = 'low'", "personas.coder.agent = 'opencode'"),
        ("personas.coder.tools = ['read_file']", "personas.coder.tools = ['read_file', 'run_command']"),
    ],
)
def test_what_would_loosen_a_limit_or_move_the_code_is_ignored_with_a_warning(load, own, theirs):
    before, after, (warning,) = load(own, theirs)
    assert after == before
    assert "app/plait.toml" in warning and theirs.split()[0].split(".")[0] in warning


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ("budget = 100", "budget = 99"),
        ("", "check-timeout = 7200\nparallel = 8"),
        ("", "confirm-plan = 'on'"),
        ("model = 'gpt-4o'", "model = 'gpt-4o-mini'"),
        ("", "personas.planner.model = 'gpt-4o'"),
        ("max-cost = 1", "prices.gpt-4o = { prompt = 99, completion = 99 }"),
        ("", f"max-cost = 1\nprices.unheard-of = {{ {FREE} }}"),
    ],
)
def test_a_project_may_tighten_and_choose_the_rest(load, own, theirs):
    before, after, warnings = load(own, theirs)
    assert after != before and not warnings


def test_api_cannot_move_the_code_to_the_other_provider(load, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert [load("", f"api = '{api}'")[1].api for api in ("messages", "chat")] == ["auto", "chat"]


def test_a_flag_binds_the_project_too_and_needs_no_warning_where_it_wins(load):
    _, after, _ = load("", f"prices.new = {{ {FREE} }}\npersonas.coder.model = 'new'", max_cost=1, agent="claude")
    assert (after.prices, after.model_of("coder")) == ({}, "")
    assert load("", "budget = 900000000", budget=5)[2] == []


def test_a_projects_persona_keeps_the_users_provider(load):
    after = load("personas.coder.provider = 'local'", "personas.coder.prompt = 'Rhyme.'")[1]
    assert after.personas == {"coder": Persona("Rhyme.", provider="local")}


def test_a_budget_is_known_to_be_set_even_at_the_defaults_number(project, monkeypatch):
    monkeypatch.delenv("PLAIT_BUDGET", raising=False)
    assert config.load(project.root, {}).taken_up().default_budget
    project.write({"plait.toml": f"budget = {Settings().budget}"})
    assert not config.load(project.root, {}).taken_up().default_budget


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=lambda setting: setting.key)
def test_every_value_of_a_limit_can_be_compared(setting):
    order, values = setting.about.tightest_first, (False, True) if setting.type is bool else setting.choices
    is_limit = not {setting.trust("project"), setting.trust("socket")}.isdisjoint(("limit", "tighten"))
    assert set(order) == ({*values, setting.default} if is_limit and values else set())


def test_a_command_over_a_socket_is_bound_by_the_host(repo):
    system = repo.system(settings={"model": "gpt-4o", "max_cost": 1, "confirm_plan": "on", "command_memory": "1G"})
    handle, work = system.service.handle, plan(command("a", "true"))
    looser = {"max_cost": 9, "confirm-plan": "off", "unattended": True, "command-memory": "off", "max-rounds": 99}
    plan_id = handle(c.Submit(plan=work, settings=looser)).plan_id
    assert system.wait(plan_id).plan.proposed
    handle(c.Resume(plan_id, settings=looser | {"max_cost": 1}))
    stored = system.service.store.fold(plan_id).settings
    assert (stored.max_cost, stored.command_memory, stored.unattended, stored.max_rounds) == (1, "1G", False, 99)
    with pytest.raises(UsageError, match="may not set agent"):
        handle(c.Submit(plan=work, settings={"agent": "opencode"}))


def test_the_plan_warns_of_what_was_ignored(repo):
    repo.commit({"plait.toml": "agent = 'opencode'"})
    assert "Ignored in plait.toml: agent." in "".join(repo.run(command("a", "true")).plan.warnings)
