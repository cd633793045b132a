"""What each built-in agent is given of a made-up user's settings, keys and logins, and what comes back."""

import base64
import json
import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from plait import UsageError
from plait.adapters.agents.setup import AgentSetup
from plait.core import presets
from plait_protocol.settings import OutsideAgent, Settings

KEY, URL = "sk-only-for-these-tests", "https://models.example/v1"
AUTH = ".codex/auth.json"
BY_REFERENCE = '{"baseURL": "{env:AT}", // mine\n"apiKey": "{file:~/key}"}'


class User:
    def __init__(self, folder, monkeypatch):
        self.folder, self.home, self.setenv, self.setups = folder, folder / "user", monkeypatch.setenv, []
        for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        self.setenv("HOME", str(self.home))

    def has(self, things):
        """Files, and variables, whose names are in capitals."""
        for name, content in things.items():
            text = content if isinstance(content, str) else json.dumps(content)
            if name.isupper():
                self.setenv(name, text)
            else:
                (self.home / name).parent.mkdir(parents=True, exist_ok=True)
                (self.home / name).write_text(text)

    def start(self, name, home="a", *, confined=True, own=None, **changes):
        settings = Settings(agents={name: own} if own else {})
        workspace = SimpleNamespace(settings=settings, confined=confined)
        setup = AgentSetup(replace(presets.configured(name, settings), **changes), self.folder / home, workspace, [])
        self.setups.append(setup)
        return setup


@pytest.fixture
def user(tmp_path, monkeypatch):
    yield (user := User(tmp_path, monkeypatch))
    for setup in user.setups:
        setup.access.routes.listener.close()


def given(setup):
    """All the text that the agent can read."""
    files = (file.read_text() for file in setup.home.path.rglob("*") if file.is_file())
    return "\n".join([*setup.access.env.values(), *files])


def providers(setup):
    routes = setup.access.routes
    return {routes.provider_of(path) for path in re.findall(rf"http://{routes.host}([^\s\"']*)", given(setup))}


@pytest.mark.parametrize(
    ("name", "things", "address"),
    [
        ("claude", {"ANTHROPIC_API_KEY": KEY}, "https://api.anthropic.com"),
        ("claude", {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_AUTH_TOKEN": KEY}}}, URL),
        ("claude", {".claude.json": {"primaryApiKey": KEY, "projects": {"a": KEY}}, "ANTHROPIC_BASE_URL": URL}, URL),
        ("codex", {AUTH: {"OPENAI_API_KEY": KEY}}, "https://api.openai.com/v1"),
        ("codex", {".codex/config.toml": f"[providers.a]\nbase_url = '{URL}'\nenv_key = 'MINE'", "MINE": KEY}, URL),
        ("opencode", {".local/share/opencode/auth.json": {"xai": {"type": "api", "key": KEY}}}, "https://api.x.ai/v1"),
        ("opencode", {".config/opencode/opencode.jsonc": BY_REFERENCE, "key": KEY, "AT": URL}, URL),
        ("qwen", {".qwen/.env": f"OPENAI_BASE_URL={URL}\nexport OPENAI_API_KEY='{KEY}'"}, URL),
        ("qwen", {".qwen/settings.json": {"models": [{"baseUrl": URL, "envKey": "MINE"}], "env": {"MINE": KEY}}}, URL),
        ("gemini", {".gemini/.env": f"GEMINI_API_KEY={KEY}"}, "https://generativelanguage.googleapis.com"),
    ],
)
def test_wherever_an_address_and_a_key_are_set_the_agent_gets_the_gateway_and_a_stand_in(user, name, things, address):
    user.has(things)
    setup = user.start(name)
    assert address in providers(setup) and address not in given(setup)
    assert setup.access.routes.stand_in_for(KEY) in given(setup) and KEY not in given(setup)
    assert setup.access.network == (setup.access.routes.host,) and not setup.access.bypasses_gateway


def test_a_server_that_needs_no_key_gets_none_though_the_agent_has_one(user):
    user.has({"OPENAI_BASE_URL": URL})
    access = user.start("mine", own=OutsideAgent(api="chat", network=("docs.example",))).access
    assert access.routes.headers([("Authorization", f"Bearer {access.env['OPENAI_API_KEY']}")]) == []
    assert access.network == ("docs.example", access.routes.host)


def test_on_bedrock_it_gets_its_variables_and_its_regions_hosts_and_no_other_key(user):
    user.has({"AWS_SECRET_ACCESS_KEY": "made-up", "ANTHROPIC_API_KEY": KEY})
    assert "AWS_SECRET_ACCESS_KEY" not in user.start("claude").access.env
    user.has({".claude/settings.json": {"env": {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}}})
    access = (setup := user.start("claude")).access
    assert access.env["AWS_SECRET_ACCESS_KEY"] == "made-up" and KEY not in given(setup)
    assert "bedrock-runtime.eu-west-1.amazonaws.com" in access.network and access.bypasses_gateway and not access.routes


def test_opencodes_hosted_models_are_off_until_it_is_logged_in_to_them(user):
    user.has({"OPENAI_API_KEY": KEY})
    config = user.start("opencode").home.path / ".config/opencode/config.json"
    assert json.loads(config.read_text())["provider"]["opencode"] == {"whitelist": []}
    user.has({".local/share/opencode/auth.json": {"opencode": {"type": "api", "key": "its-own-key"}}})
    setup = user.start("opencode")
    assert "whitelist" not in config.read_text() and "opencode.ai" in setup.access.network
    assert "its-own-key" in given(setup) and KEY not in given(setup)


def test_settings_that_cannot_be_read_are_named(user):
    user.has({".codex/config.toml": "model = "})
    with pytest.raises(UsageError, match=r"config\.toml"):
        user.start("codex")


def test_a_new_start_keeps_its_sessions_renews_its_settings_and_follows_no_link(user):
    user.has(
        {
            "CODEX_HOME": str(user.home / "moved"),
            "moved/skills/a": "mine",
            "moved/AGENTS.md": "mine",
            "b/c": "kept",
            ".agents/skills/d": "mine",
        }
    )
    setup = user.start("codex")
    folder = setup.home.path / ".codex"
    assert setup.home.env == {"CODEX_HOME": str(folder)}
    (folder / "sessions").touch()
    (folder / "skills/a").write_text("changed")
    (folder / "AGENTS.md").unlink()
    shutil.rmtree(setup.home.path / ".agents")
    for name, target in {".codex/AGENTS.md": "b/c", ".codex/rules": "b", ".agents": "b"}.items():
        (setup.home.path / name).symlink_to(user.home / target)
    user.start("codex")
    assert [(folder / name).read_text() for name in ("sessions", "skills/a", "AGENTS.md")] == ["", "mine", "mine"]
    assert [(file.name, file.read_text()) for file in (user.home / "b").iterdir()] == [("c", "kept")]


def test_with_no_sandbox_its_commands_still_find_other_programs_files(user):
    user.has({".config/git/config": "mine", ".config/opencode/AGENTS.md": "mine"})
    home = user.start("opencode", confined=False).home
    assert "HOME" not in home.env and home.env["XDG_CONFIG_HOME"] == str(home.path / ".config")
    assert (home.path / ".config/git/config").read_text() == "mine" and not (
        home.path / ".config/opencode"
    ).is_symlink()


def login(version, subject="me", account="mine"):
    token = f"e30.{base64.urlsafe_b64encode(json.dumps({'sub': subject}).encode()).decode()}.{version}"
    tokens = {"access_token": token, "refresh_token": f"refresh-{version}", "account_id": account}
    return {"OPENAI_API_KEY": KEY, "tokens": tokens, "last_refresh": str(version)}


def renew(setup, content, name=AUTH):
    (setup.home.path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    setup.sync()


def test_renewed_tokens_reach_the_user_and_the_other_agents_and_older_ones_do_not_replace_them(user):
    user.has({AUTH: login(1)})
    first, second, third = (user.start("codex", home) for home in "abc")
    renew(first, login(2) | {"OPENAI_API_KEY": "another", "more": 1})
    second.sync()
    renew(third, login(3))
    assert json.loads((user.home / AUTH).read_text()) == login(2)
    assert all("refresh-2" in given(setup) and KEY not in given(setup) for setup in (second, third))


def test_tokens_that_were_renewed_just_before_a_kill_come_back_at_the_next_start(user):
    user.has({AUTH: login(1)})
    (user.start("codex").home.path / AUTH).write_text(json.dumps(login(2)))
    user.start("codex")
    assert json.loads((user.home / AUTH).read_text()) == login(2)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "{",
        "[]",
        {},
        login(2, subject="other"),
        login(2, account="other"),
        login(2) | {"tokens": {"access_token": ""}},
    ],
)
def test_rubbish_or_another_accounts_login_stays_in_its_home(user, content):
    user.has({AUTH: login(1)})
    renew(user.start("codex"), content)
    assert (user.home / AUTH).read_text() == json.dumps(login(1))


@pytest.mark.parametrize(("token", "kept"), [("mine", "mine"), ("other", "first")])
def test_the_provider_is_asked_whose_an_opaque_token_is(user, token, kept):
    class Profile(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"account": {"uuid": f"id-{self.headers['Authorization'][7:]}"}}).encode())

    file = ".claude/.credentials.json"
    user.has({file: {"claudeAiOauth": {"accessToken": "first"}}, ".claude.json": {"a": {"accountUuid": "id-mine"}}})
    with HTTPServer(("127.0.0.1", 0), Profile) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        check = presets.PRESETS["claude"].account_check._replace(url=f"http://127.0.0.1:{server.server_port}")
        renew(user.start("claude", account_check=check), {"claudeAiOauth": {"accessToken": token}}, file)
    assert json.loads((user.home / file).read_text()) == {"claudeAiOauth": {"accessToken": kept}}
