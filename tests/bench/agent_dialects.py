"""For each outside agent: the package that is measured, how it is pointed at a model, and that model's tool calls."""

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
    endpoint: Callable[[str], dict[str, str]]
    run: Callable[[str], Turn]
    write: Callable[[str, str], Turn]
    mcp_tool: str  # its name for the tool `get` of the server `tickets`
    own_endpoint: Callable[[str], dict[str, str]] | None = None  # moves its maker's provider, if `endpoint` does not
    aside: tuple[str, ...] = ()  # marks a job on the side that is offered the same tools
    writing: dict[str, str] = field(default_factory=dict)  # what a model adds to a command that writes
    home: dict[str, str] = field(default_factory=dict)  # files that its users have

    def is_main(self, request):
        """Whether the agent's loop made the request, and not a job on the side."""
        has_shell = json.dumps(self.run("").calls[0].tool) in json.dumps(request.get("tools", []))
        return has_shell and not any(mark in json.dumps(request) for mark in self.aside)


def _opencode(url):
    options = {"baseURL": f"{url}/v1", "apiKey": "{env:OPENAI_API_KEY}"}
    model = {"limit": {"context": 200_000, "output": 8000}, "cost": {"input": 4, "output": 20}}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": model}}
    return {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"bench": provider}, "model": "bench/scripted"})}


def _opencode_own(url):
    return {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"opencode": {"options": {"baseURL": f"{url}/v1"}}}})}


def _codex(url):
    provider = {"name": "bench", "base_url": f"{url}/v1", "wire_api": "responses", "env_key": "OPENAI_API_KEY"}
    config = {"model_providers": {"bench": provider}, "model": "scripted"}
    return {"MODEL_PROVIDER": "bench", "CODEX_CONFIG": json.dumps(config)}


def _patch(path, text):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
    return use("exec_command", cmd=f"apply_patch <<'EOF'\n{patch}\nEOF")


DIALECTS = {
    "opencode": Dialect(
        "opencode-ai",
        "1.19.5",
        "OPENAI_API_KEY",
        _opencode,
        lambda command: use("bash", command=command, description="Run it"),
        lambda path, text: use("write", filePath=path, content=f"{text}\n"),
        "tickets_get",
        own_endpoint=_opencode_own,
    ),
    "qwen": Dialect(
        "@qwen-code/qwen-code",
        "0.24.4",
        "OPENAI_API_KEY",
        lambda url: {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": "scripted"},
        lambda command: use("run_shell_command", command=command, is_background=False),
        lambda path, text: use("write_file", file_path=path, content=f"{text}\n"),
        "mcp__tickets__get",
        aside=("managed memory extraction subagent", "[SUGGESTION MODE"),
    ),
    "codex": Dialect(
        "@agentclientprotocol/codex-acp",
        "2.13.0",
        "OPENAI_API_KEY",
        _codex,
        lambda command: use("exec_command", cmd=command, yield_time_ms=30_000),
        _patch,
        "mcp__tickets.get",
        own_endpoint=lambda url: {"CODEX_CONFIG": json.dumps({"openai_base_url": f"{url}/v1"})},
        writing={"sandbox_permissions": "require_escalated", "justification": "It writes."},
    ),
    "claude": Dialect(
        "@agentclientprotocol/claude-agent-acp",
        "0.117.1",
        "ANTHROPIC_API_KEY",
        lambda url: {"ANTHROPIC_BASE_URL": url},
        lambda command: use("Bash", command=command),
        lambda path, text: use("Write", file_path=path, content=f"{text}\n"),
        "mcp__tickets__get",
        home={".claude.json": "{}"},
    ),
    "gemini": Dialect(
        "@google/gemini-cli",
        "0.72.0",
        "GEMINI_API_KEY",
        lambda url: {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": "gemini-2.5-pro"},
        lambda command: use("run_shell_command", command=command),
        lambda path, text: use("write_file", file_path=path, content=f"{text}\n"),
        "mcp_tickets_get",
    ),
}
