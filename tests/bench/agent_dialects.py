"""For each outside agent: the package that is measured, how it is pointed at a model, and that model's tool calls."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field

from support.model_server import Turn, use

KEY = "sk-only-for-benchmarks"


@dataclass(frozen=True)
class Dialect:
    package: str
    version: str
    key: str  # the variable in which a user would have it
    endpoint: Callable[[str], dict[str, str]]  # variables, and files under ~
    run: Callable[[str], Turn]
    in_background: Callable[[str], Turn]
    write: Callable[[str, str], Turn]
    mcp_tool: str  # its name for the tool `get` of the server `tickets`
    other_model: str  # one that it offers, and does not start with
    own_endpoint: Callable[[str], dict[str, str]] | None = None  # moves its maker's provider, if `endpoint` does not
    aside: tuple[str, ...] = ()  # marks a job on the side that is offered the same tools
    writing: dict[str, str] = field(default_factory=dict)  # what a model adds to a command that writes
    home: dict[str, str] = field(default_factory=dict)  # files that its users have
    subscription: dict[str, dict] = field(default_factory=dict)  # the files of a made-up login, whose token is KEY

    def is_main(self, request):
        """Whether the agent's loop made the request, and not a job on the side."""
        has_shell = json.dumps(self.run("").calls[0].tool) in json.dumps(request.get("tools", []))
        return has_shell and not any(mark in json.dumps(request) for mark in self.aside)


def _opencode(url):
    options = {"baseURL": f"{url}/v1", "apiKey": "{env:ANTHROPIC_API_KEY}"}
    model = {"limit": {"context": 200_000, "output": 8000}, "cost": {"input": 4, "output": 20}}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": model, "other": model}}
    return {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"bench": provider}, "model": "bench/scripted"})}


def _opencode_own(url):
    return {"ANTHROPIC_BASE_URL": f"{url}/v1"}


def _qwen(url):
    other = {"id": "other", "baseUrl": f"{url}/v1", "envKey": "OPENAI_API_KEY"}
    settings = json.dumps({"modelProviders": {"openai": [other, other | {"id": "scripted"}]}})
    return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": "scripted", "~/.qwen/settings.json": settings}


def _codex(url):
    provider = {"name": "bench", "base_url": f"{url}/v1", "wire_api": "responses", "env_key": "OPENAI_API_KEY"}
    config = {"model_providers": {"bench": provider}, "model": "scripted"}
    return {"MODEL_PROVIDER": "bench", "CODEX_CONFIG": json.dumps(config)}


def _patch(path, text):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
    return use("exec_command", cmd=f"apply_patch <<'EOF'\n{patch}\nEOF")


def _chatgpt_login():
    claims = {"exp": 4 * 10**9, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.{KEY}"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "unused", "account_id": "a"}
    return {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": tokens, "last_refresh": "2096-01-01T00:00:00Z"}


_CLAUDE_LOGIN = {
    **{"accessToken": KEY, "refreshToken": "unused", "expiresAt": 4 * 10**12},
    **{"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"},
}

DIALECTS = {
    "opencode": Dialect(
        "opencode-ai",
        "1.19.5",
        "ANTHROPIC_API_KEY",
        _opencode,
        lambda command: use("bash", command=command, description="Run it"),
        lambda command: use("bash", command=f"{command} > /dev/null 2>&1 &", description="Start it"),
        lambda path, text: use("write", filePath=path, content=f"{text}\n"),
        "tickets_get",
        "other",
        own_endpoint=_opencode_own,
    ),
    "qwen": Dialect(
        "@qwen-code/qwen-code",
        "0.24.4",
        "OPENAI_API_KEY",
        _qwen,
        lambda command: use("run_shell_command", command=command, is_background=False),
        lambda command: use("run_shell_command", command=command, is_background=True),
        lambda path, text: use("write_file", file_path=path, content=f"{text}\n"),
        "mcp__tickets__get",
        "other",
        aside=("managed memory extraction subagent", "[SUGGESTION MODE"),
    ),
    "codex": Dialect(
        "@agentclientprotocol/codex-acp",
        "2.14.1",
        "OPENAI_API_KEY",
        _codex,
        lambda command: use("exec_command", cmd=command, yield_time_ms=30_000),
        lambda command: use("exec_command", cmd=command, yield_time_ms=500),
        _patch,
        "mcp__tickets.get",
        "gpt-5.5",
        own_endpoint=lambda url: {"~/.codex/config.toml": f'openai_base_url = "{url}/v1"\nmodel = "gpt-5.5"'},
        subscription={".codex/auth.json": _chatgpt_login()},
        writing={"sandbox_permissions": "require_escalated", "justification": "It writes."},
    ),
    "claude": Dialect(
        "@agentclientprotocol/claude-agent-acp",
        "0.117.1",
        "ANTHROPIC_API_KEY",
        lambda url: {"ANTHROPIC_BASE_URL": url},
        lambda command: use("Bash", command=command),
        lambda command: use("Bash", command=command, run_in_background=True),
        lambda path, text: use("Write", file_path=path, content=f"{text}\n"),
        "mcp__tickets__get",
        "haiku",
        home={".claude.json": "{}"},
        subscription={".claude/.credentials.json": {"claudeAiOauth": _CLAUDE_LOGIN}},
    ),
    "gemini": Dialect(
        "@google/gemini-cli",
        "0.72.0",
        "GEMINI_API_KEY",
        lambda url: {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-2.5-pro"},
        lambda command: use("run_shell_command", command=command),
        lambda command: use("run_shell_command", command=command, is_background=True),
        lambda path, text: use("write_file", file_path=path, content=f"{text}\n"),
        "mcp_tickets_get",
        "gemini-3.5-flash-lite",
    ),
}
