"""The outside agents that Plait knows how to start, and how a user's own `[agents.NAME]` combines with them."""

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
    confined_mode: str = ""  # in its place, inside Plait's sandbox
    install: str = ""
    login: str = ""


PRESETS = {
    "claude": Preset(
        command=("claude-agent-acp",),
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
        confined_mode="agent-full-access",  # its own sandbox cannot start inside Plait's
        install="npm install -g @agentclientprotocol/codex-acp",
        login="codex-acp login",
    ),
    "opencode": Preset(
        command=("opencode", "acp"),
        env={"OPENCODE_PERMISSION": '{"edit": "ask", "bash": "ask", "webfetch": "ask"}'},
        share=tuple(f"$XDG_{kind}_HOME/opencode/" for kind in ("CONFIG", "DATA", "STATE", "CACHE")),
        install="npm install -g opencode-ai",
        login="opencode auth login",
    ),
    "qwen": Preset(
        command=("qwen", "--acp", "--approval-mode", "default"),
        share=("~/.qwen/",),
        pass_env=("OPENAI_API_KEY", "DASHSCOPE_API_KEY"),
        install="npm install -g @qwen-code/qwen-code",
        login="qwen",
    ),
    "gemini": Preset(
        command=("gemini", "--acp", "--approval-mode", "default"),
        share=("~/.gemini/",),
        pass_env=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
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
