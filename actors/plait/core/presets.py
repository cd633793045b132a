"""The outside agents that Plait knows how to start, and how a user's own `[agents.NAME]` combines with them.

Everything that is particular to one agent is data in its `Preset`: the command, the files that its private home needs,
where it finds its provider's address and key, and how it differs from plain ACP. The adapters read these fields and
never test for an agent's name.
"""

from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from plait_protocol.settings import OutsideAgent, Settings

OWN_LOOP = "plait"  # as an agent's name: Plait's own loop on a model


class Provider(Struct, frozen=True, kw_only=True):
    """One way to reach a model. It applies if the agent's variables or settings match `when`, and not `unless`."""

    when: str = ""
    unless: str = "(?!)"
    # The provider's usual address, spelled out so that Plait can redirect it. The user's own values win.
    variables: dict[str, str] = {}
    settings: dict[str, dict[str, Any]] = {}  # by file
    gateway: Literal["always", "for others", "never"] = "always"  # which of the agent's calls can go through it
    network: tuple[str, ...] = ()  # the hosts that the agent needs beside the gateway
    pass_env: tuple[str, ...] = ()
    auth_method: str = ""  # the ACP method that must be called before the agent uses its key


class AccountCheck(NamedTuple):
    """How to ask a provider which account a token belongs to."""

    url: str  # answers with the account's id
    headers: dict[str, str]
    token: tuple[str, ...]  # where the login file has the token to send
    id: str  # the field of the agent's settings that holds the id


class Preset(Struct, frozen=True, kw_only=True):
    """A path or a host may hold $NAME or ${NAME:-default}. In `share`, a name that ends in / is a folder."""

    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    share: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    network: tuple[str, ...] = ()
    install: str = ""
    login: str = ""
    oldest: tuple[int, ...] = ()  # the oldest version that works. On an old Node, npm silently installs an older one.

    # What the agent's private home gets
    folders: dict[str, str] = {}  # each variable that names a folder of the agent's, with its default
    configs: tuple[str, ...] = ()  # files that may hold addresses and keys
    logins: tuple[str, ...] = ()  # like `configs`, but the agent renews the tokens in these
    extras: tuple[str, ...] = ()  # files and folders that are copied as they are
    omitted: tuple[str, ...] = ()  # JSON fields that are not copied: other projects' data, or parts of a key
    account_check: AccountCheck | None = None
    settings_files: dict[str, str] = {}  # a variable that names a file, and the text that Plait puts in that file

    # The agent's model calls. An address or a key is named by its variable, or by a pattern of its field in a file.
    addresses: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    providers: tuple[Provider, ...] = ()
    needs_provider: bool = False  # with no provider, the agent would choose a hosted model by itself

    # How the agent speaks ACP
    mode: str = ""  # the session mode in which the agent asks for permission
    unnested_mode: str = ""  # replaces `mode` where the agent's own sandbox cannot start inside Plait's
    client_meta: dict[str, Any] = {}  # the `_meta` of the capabilities that Plait declares
    session_meta: dict[str, Any] = {}  # the `_meta` of a request for a session
    title_is_command: bool = False  # a shell command comes only as the title of its call
    thinking_apart: bool = False  # the agent's other token counts leave out thinking

    @property
    def variables(self) -> tuple[str, ...]:
        """The user's variables that the agent may get, beyond those that every command gets."""
        return *self.pass_env, *self.keys, *(name for provider in self.providers for name in provider.pass_env)


def _under(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


def _is_on(*variables: str) -> str:
    return rf"\b({'|'.join(variables)})\W+(1|true)\b"


def _is_set(*variables: str) -> str:
    return rf"""\b({"|".join(variables)})(=|"\s*:\s*")[^\s"]"""


_OPENAI, _ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
_GEMINI = "https://generativelanguage.googleapis.com"
_AWS_LOGIN = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
_AWS_HOSTS = tuple(
    f"{service}.${{AWS_REGION:-us-east-1}}.amazonaws.com"
    for service in ("bedrock-runtime", "bedrock", "sts", "portal.sso", "oidc")
)
_GOOGLE_HOSTS = tuple(f"{service}.googleapis.com" for service in ("aiplatform", "oauth2", "sts", "iamcredentials"))

_CLAUDE = Preset(
    command=("claude-agent-acp",),
    env={
        "CLAUDE_CODE_MAX_RETRIES": "7",  # Claude retries in silence, and should say why before `timeout` ends it
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    },
    install="npm install -g @agentclientprotocol/claude-agent-acp",
    login="claude-agent-acp --cli auth login",
    oldest=(0, 101),
    folders={"CLAUDE_CONFIG_DIR": "~/.claude"},
    configs=(
        "${CLAUDE_CONFIG_DIR:-~}/.claude.json",
        *_under("$CLAUDE_CONFIG_DIR", "settings.json plugins/installed_plugins.json plugins/known_marketplaces.json"),
    ),
    logins=("$CLAUDE_CONFIG_DIR/.credentials.json",),
    extras=_under(
        "$CLAUDE_CONFIG_DIR",
        "CLAUDE.md skills commands agents rules hooks output-styles plugins/cache plugins/marketplaces",
    ),
    omitted=("projects", "githubRepoPaths", "customApiKeyResponses"),
    account_check=AccountCheck(
        f"{_ANTHROPIC}/api/oauth/profile",
        {"anthropic-beta": "oauth-2025-04-20"},
        ("claudeAiOauth", "accessToken"),
        "accountUuid",
    ),
    addresses=("ANTHROPIC_BASE_URL",),
    keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "primaryApiKey"),
    providers=(
        Provider(variables={"ANTHROPIC_BASE_URL": _ANTHROPIC}),
        Provider(when='"claudeAiOauth"', network=("platform.claude.com",)),
        Provider(when=_is_on("CLAUDE_CODE_USE_BEDROCK"), gateway="never", network=_AWS_HOSTS, pass_env=_AWS_LOGIN),
        Provider(
            when=_is_on("CLAUDE_CODE_USE_VERTEX"),
            gateway="never",
            network=("${CLOUD_ML_REGION:-us-east5}-aiplatform.googleapis.com", *_GOOGLE_HOSTS),
            pass_env=("GOOGLE_APPLICATION_CREDENTIALS",),
        ),
        Provider(
            when=_is_on("CLAUDE_CODE_USE_FOUNDRY"),
            gateway="never",
            network=("${ANTHROPIC_FOUNDRY_RESOURCE:-*}.services.ai.azure.com", "login.microsoftonline.com"),
            pass_env=("ANTHROPIC_FOUNDRY_API_KEY",),
        ),
    ),
    mode="default",
)

_CODEX_CONFIG, _CHATGPT_LOGIN = "$CODEX_HOME/config.toml", r'"tokens"\s*:\s*\{'
_CODEX = Preset(
    command=("codex-acp",),
    pass_env=("CODEX_CONFIG",),
    install="npm install -g @agentclientprotocol/codex-acp",
    login="codex-acp cli login",
    oldest=(2, 13),
    folders={"CODEX_HOME": "~/.codex"},
    configs=(_CODEX_CONFIG,),
    logins=("$CODEX_HOME/auth.json",),
    extras=(*_under("$CODEX_HOME", "AGENTS.md AGENTS.override.md skills prompts rules agents"), "~/.agents/skills"),
    addresses=("base_url", "openai_base_url", "OPENAI_BASE_URL"),
    keys=("OPENAI_API_KEY", "CODEX_API_KEY", "experimental_bearer_token"),
    providers=(
        Provider(
            when=_CHATGPT_LOGIN,
            settings={_CODEX_CONFIG: {"openai_base_url": "https://chatgpt.com/backend-api/codex"}},
            network=("auth.openai.com",),
        ),
        Provider(
            when=_is_set("OPENAI_API_KEY", "CODEX_API_KEY"),
            unless=rf'{_CHATGPT_LOGIN}|"OPENAI_API_KEY"\s*:\s*"',
            settings={_CODEX_CONFIG: {"openai_base_url": f"${{OPENAI_BASE_URL:-{_OPENAI}}}"}},
            auth_method="api-key",
        ),
        Provider(settings={_CODEX_CONFIG: {"openai_base_url": _OPENAI}}),
    ),
    mode="read-only",
    unnested_mode="agent-full-access",
    client_meta={
        "jetbrains": {"air": {"version": 1, "capabilities": ["sessionFailure"]}},  # or it gives an error as its answer
        "terminal_output_delta": True,  # or it shows no command's output
    },
    session_meta={"mcpStartupAwaitTimeoutMs": 30_000},  # or Codex may begin without the servers' tools
)

_OPENCODE_PROVIDERS = {
    "anthropic": (f"${{ANTHROPIC_BASE_URL:-{_ANTHROPIC}/v1}}", "ANTHROPIC_API_KEY"),
    "openai": (f"${{OPENAI_BASE_URL:-{_OPENAI}}}", "OPENAI_API_KEY"),
    "google": (f"{_GEMINI}/v1beta", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": ("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "moonshotai": ("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
}
_OPENCODE_CONFIG = "$XDG_CONFIG_HOME/opencode/config.json"  # the file with the lowest priority
_OPENCODE_LOGIN = _is_set("OPENCODE_API_KEY") + r'|"opencode(-go)?"\s*:\s*\{[^{}]*"(key|access)"'
_OPENCODE = Preset(
    command=("opencode", "acp"),
    env={
        # OpenCode names an MCP tool SERVER_TOOL.
        "OPENCODE_PERMISSION": '{"edit":"ask","bash":"ask","webfetch":"ask","websearch":"ask","*_*":"ask"}',
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_MODELS_PATH": "~/.cache/opencode/models.json",  # a copy of the user's list of models
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
    },
    pass_env=("OPENCODE_CONFIG_CONTENT", "OPENCODE_AUTH_CONTENT"),
    install="npm install -g opencode-ai",
    login="opencode auth login",
    folders={
        **{"XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share"},
        **{"XDG_STATE_HOME": "~/.local/state", "OPENCODE_MODELS_PATH": "~/.opencode-models.json"},
    },
    configs=(_OPENCODE_CONFIG, *_under("$XDG_CONFIG_HOME/opencode", "opencode.json opencode.jsonc")),
    logins=("$XDG_DATA_HOME/opencode/auth.json",),
    extras=(
        *_under("$XDG_CONFIG_HOME/opencode", "AGENTS.md agent agents command commands skill skills tool tools"),
        *_under("$XDG_CONFIG_HOME/opencode", "plugin plugins package.json package-lock.json node_modules"),
        *("$XDG_STATE_HOME/opencode/model.json", "$OPENCODE_MODELS_PATH"),
        *("~/.agents/skills", "~/.claude/skills", "~/.claude/CLAUDE.md"),
    ),
    addresses=("baseURL", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"),
    keys=(
        *(key for _, *keys in _OPENCODE_PROVIDERS.values() for key in keys),
        *("apiKey", r'"(?!opencode)[\w.-]+"\s*:\s*\{[^{}]*"key'),
    ),
    providers=(
        *(
            Provider(
                when=rf'{_is_set(*keys)}|"{name}"\s*:',
                settings={_OPENCODE_CONFIG: {"provider": {name: {"options": {"baseURL": address}}}}},
            )
            for name, (address, *keys) in _OPENCODE_PROVIDERS.items()
        ),
        # OpenCode's own service has an address for each model, and serves some with no login.
        Provider(when=_OPENCODE_LOGIN, gateway="for others", network=("opencode.ai",), pass_env=("OPENCODE_API_KEY",)),
        Provider(unless=_OPENCODE_LOGIN, settings={_OPENCODE_CONFIG: {"provider": {"opencode": {"whitelist": []}}}}),
        Provider(when=r'"openai"[^}]*"oauth"', gateway="for others", network=("chatgpt.com", "auth.openai.com")),
        Provider(when='"github-copilot"', gateway="for others", network=("*.githubcopilot.com",)),
    ),
    needs_provider=True,
)

_QWEN = Preset(
    command=("qwen", "--acp", "--approval-mode", "default"),
    env={"QWEN_CODE_LEGACY_MCP_BLOCKING": "1"},  # or Qwen may begin without the servers' tools
    install="npm install -g @qwen-code/qwen-code",
    login="qwen",
    oldest=(0, 24),
    folders={"QWEN_HOME": "~/.qwen"},
    configs=_under("$QWEN_HOME", "settings.json .env"),
    logins=("$QWEN_HOME/oauth_creds.json",),
    extras=(*_under("$QWEN_HOME", "QWEN.md skills commands agents rules extensions"), "~/.agents/skills"),
    # Each of these would make one more model call after every turn.
    settings_files={
        "QWEN_CODE_SYSTEM_DEFAULTS_PATH": (
            '{"memory": {"enableManagedAutoMemory": false}, "ui": {"enableFollowupSuggestions": false}}'
        )
    },
    addresses=("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "baseUrl"),
    keys=("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "DASHSCOPE_API_KEY", "apiKey"),
    providers=(
        Provider(
            when=r'"selectedType"\s*:\s*"openai"',
            unless='"baseUrl"',
            variables={"OPENAI_BASE_URL": "https://dashscope.aliyuncs.com/compatible-mode/v1"},
        ),
        Provider(
            when=r'"selectedType"\s*:\s*"qwen-oauth"|\bQWEN_OAUTH=',
            gateway="never",
            network=("*.qwen.ai", "dashscope.aliyuncs.com"),
        ),
    ),
)

_GEMINI_CLI = Preset(
    command=("gemini", "--acp", "--approval-mode", "default"),
    env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},  # or Gemini starts no MCP server in a new folder
    install="npm install -g @google/gemini-cli",
    login="gemini",
    folders={"GEMINI_CLI_HOME": "~"},
    configs=_under("$GEMINI_CLI_HOME/.gemini", "settings.json .env"),
    logins=("$GEMINI_CLI_HOME/.gemini/oauth_creds.json",),
    extras=(
        *_under(
            "$GEMINI_CLI_HOME/.gemini", "GEMINI.md google_accounts.json skills commands agents policies extensions"
        ),
        "$GEMINI_CLI_HOME/.agents/skills",
    ),
    addresses=("GOOGLE_GEMINI_BASE_URL", "CODE_ASSIST_ENDPOINT"),
    keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    providers=(
        Provider(when=_is_set("GEMINI_API_KEY"), variables={"GOOGLE_GEMINI_BASE_URL": _GEMINI}),
        Provider(
            when='"oauth-personal"|' + _is_on("GOOGLE_GENAI_USE_GCA"),
            variables={"CODE_ASSIST_ENDPOINT": "https://cloudcode-pa.googleapis.com"},
            network=("oauth2.googleapis.com",),
        ),
        Provider(
            when='"vertex-ai"|' + _is_on("GOOGLE_GENAI_USE_VERTEXAI"),
            gateway="never",
            network=("${GOOGLE_CLOUD_LOCATION:-us-central1}-aiplatform.googleapis.com", *_GOOGLE_HOSTS),
            pass_env=("GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        ),
    ),
    title_is_command=True,
    thinking_apart=True,
)

PRESETS = {"claude": _CLAUDE, "codex": _CODEX, "opencode": _OPENCODE, "qwen": _QWEN, "gemini": _GEMINI_CLI}


def _calling(address: str, usual: str, *keys: str) -> Preset:
    """The preset that `api` adds. Many programs do not start without a key, even for a server that needs none."""
    with_a_key = Provider(unless=_is_set(*keys), variables={keys[0]: ""})
    return Preset(addresses=(address,), keys=keys, providers=(Provider(variables={address: usual}), with_a_key))


_BY_API = {
    None: Preset(),
    "chat": _calling("OPENAI_BASE_URL", _OPENAI, "OPENAI_API_KEY"),
    "responses": _calling("OPENAI_BASE_URL", _OPENAI, "OPENAI_API_KEY"),
    "messages": _calling("ANTHROPIC_BASE_URL", _ANTHROPIC, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
}


def names(settings: Settings) -> tuple[str, ...]:
    """The values that `agent` may have."""
    return tuple(dict.fromkeys((OWN_LOOP, *PRESETS, *settings.agents)))


def configured(name: str, settings: Settings) -> Preset:
    """The user's `command` replaces the preset's. The user's other keys add to the preset."""
    preset, own = PRESETS.get(name, Preset()), settings.agents.get(name, OutsideAgent())
    by_api = _BY_API[None if name in PRESETS else own.api]  # a preset says more than `api` can
    return replace(
        preset,
        command=own.command or preset.command,
        env=preset.env | own.env,
        share=preset.share + own.share,
        pass_env=preset.pass_env + own.pass_env,
        network=preset.network + own.network,
        addresses=preset.addresses + by_api.addresses,
        keys=preset.keys + by_api.keys,
        providers=preset.providers + by_api.providers,
    )


def of_persona(settings: Settings, persona: str, chosen: str = "") -> str:
    """The outside agent that does a subtask, or "" for Plait's own loop. `chosen` is the subtask's own `agent`."""
    own = settings.personas.get(persona)
    name = chosen or (own and (own.agent or (OWN_LOOP if own.model or own.provider else ""))) or settings.agent
    return "" if name == OWN_LOOP else name
