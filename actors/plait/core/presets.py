"""The outside agents that Plait knows how to start, and how a user's own `[agents.NAME]` combines with them."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from plait_protocol.settings import OutsideAgent, Settings

OWN_LOOP = "plait"  # as an agent's name: Plait's own loop on a model


class Preset(Struct, frozen=True, kw_only=True):
    """In `share`, a variable such as $XDG_DATA_HOME has its usual default, and a name that ends in / is a folder."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    share: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    mode: str = ""  # the session mode in which it asks for permission
    unnested_mode: str = ""  # in its place, where its own sandbox cannot start inside Plait's
    settings_files: dict[str, str] = {}  # a variable that names a file, and the text that Plait puts in that file
    session_meta: dict[str, Any] = {}  # the `_meta` of a request for a session
    title_is_command: bool = False  # it gives a shell command only as the title of the call
    install: str = ""
    login: str = ""


PRESETS = {
    "claude": Preset(
        command=("claude-agent-acp",),
        env={"CLAUDE_CODE_MAX_RETRIES": "7"},  # it retries in silence, and should say why before `timeout` ends it
        share=("$CLAUDE_CONFIG_DIR/", "~/.claude.json"),
        pass_env=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        mode="default",
        install="npm install -g @agentclientprotocol/claude-agent-acp",
        login="claude-agent-acp --cli auth login",
    ),
    "codex": Preset(
        command=("codex-acp",),
        share=("$CODEX_HOME/",),
        pass_env=("OPENAI_API_KEY", "CODEX_API_KEY"),
        mode="read-only",
        unnested_mode="agent-full-access",
        session_meta={"mcpStartupAwaitTimeoutMs": 30_000},  # or it may begin without the servers' tools
        install="npm install -g @agentclientprotocol/codex-acp",
        login="codex-acp cli login",
    ),
    "opencode": Preset(
        command=("opencode", "acp"),
        # It names an MCP tool SERVER_TOOL.
        env={"OPENCODE_PERMISSION": '{"edit":"ask","bash":"ask","webfetch":"ask","websearch":"ask","*_*":"ask"}'},
        share=tuple(f"$XDG_{kind}_HOME/opencode/" for kind in ("CONFIG", "DATA", "STATE", "CACHE")),
        pass_env=("OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "GEMINI_API_KEY"),
        install="npm install -g opencode-ai",
        login="opencode auth login",
    ),
    "qwen": Preset(
        command=("qwen", "--acp", "--approval-mode", "default"),
        env={"QWEN_CODE_LEGACY_MCP_BLOCKING": "1"},  # or it may begin without the servers' tools
        # Each of these would make one more model call after every turn, and not report it.
        settings_files={
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH": (
                '{"memory": {"enableManagedAutoMemory": false}, "ui": {"enableFollowupSuggestions": false}}'
            )
        },
        share=("$QWEN_HOME/",),
        pass_env=("OPENAI_API_KEY", "DASHSCOPE_API_KEY"),
        install="npm install -g @qwen-code/qwen-code",
        login="qwen",
    ),
    "gemini": Preset(
        command=("gemini", "--acp", "--approval-mode", "default"),
        env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},  # it starts no MCP server in a folder that is new to it
        share=("$GEMINI_CLI_HOME/.gemini/",),
        pass_env=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        title_is_command=True,
        install="npm install -g @google/gemini-cli",
        login="gemini",
    ),
}


def names(settings: Settings) -> tuple[str, ...]:
    """All that `agent` may be set to."""
    return tuple(dict.fromkeys((OWN_LOOP, *PRESETS, *settings.agents)))


def configured(name: str, settings: Settings) -> Preset:
    """The user's `command` replaces the preset's. The rest adds to it."""
    preset, own = PRESETS.get(name, Preset()), settings.agents.get(name, OutsideAgent())
    return replace(
        preset,
        command=own.command or preset.command,
        env=preset.env | own.env,
        share=preset.share + own.share,
        pass_env=preset.pass_env + own.pass_env,
    )


def of_persona(settings: Settings, persona: str, chosen: str = "") -> str:
    """The outside agent that does a subtask, or "" for Plait's own loop. `chosen` is the subtask's own `agent`."""
    own = settings.personas.get(persona)
    name = chosen or (own and (own.agent or (OWN_LOOP if own.model or own.provider else ""))) or settings.agent
    return "" if name == OWN_LOOP else name
