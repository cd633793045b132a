"""From an outside agent's settings to the program that is started."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from string import Template

from plait.adapters.sandbox import bubblewrap
from plait.adapters.worktrees.workspace import Program
from plait.core.presets import Preset
from plait_protocol.errors import UsageError

_USUAL_FOLDERS = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "XDG_CACHE_HOME": "~/.cache",
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
    "QWEN_HOME": "~/.qwen",
    "GEMINI_CLI_HOME": "~",
}


class AgentMissing(UsageError):
    pass


def find(command: Iterable[str], env: dict[str, str]) -> list[str] | None:
    """`command`, with its program as a path. `env` is what the user's settings add."""
    program, *arguments = command
    path = shutil.which(_expanded(program), path=env.get("PATH"))
    return [str(Path(path).absolute()), *arguments] if path else None


def command_of(name: str, agent: Preset) -> list[str]:
    if not agent.command:
        raise AgentMissing(f"The agent {name} has no command. Give it one under [agents.{name}], in your own settings.")
    if (argv := find(agent.command, agent.env)) is None:
        cure = f"Install it with: {agent.install}" if agent.install else f"Correct `command` under [agents.{name}]."
        raise AgentMissing(f"The agent {name} needs the program {agent.command[0]}, which is not found. {cure}")
    return argv


def never_asks(name: str, agent: Preset, confined: bool) -> str:
    """A warning, if the agent must run in its `unnested_mode`."""
    if not (agent.unnested_mode and confined) or bubblewrap.nests():
        return ""
    return (
        f"{name}'s own sandbox cannot start inside Plait's here, so it asks for nothing, and no rule of yours binds it."
    )


def program_of(name: str, agent: Preset, servers: Iterable[list[str]], state: Path) -> Program:
    """`servers` are the commands that it starts in turn. Like its own, they must be in sight even under /tmp."""
    argv = command_of(name, agent)
    unset = (variable for variable in agent.settings_files if variable not in os.environ)
    files = {variable: _written(state / "agents" / variable, agent.settings_files[variable]) for variable in unset}
    env = {variable: os.environ[variable] for variable in agent.pass_env if variable in os.environ}
    env |= {variable: str(file) for variable, file in files.items()} | agent.env
    named = (Path(word) for command in (argv, *servers) for word in command if word.startswith("/"))
    readable = (*files.values(), *(part for path in named if os.path.lexists(path) for part in _installation(path)))
    return Program(argv, env, tuple(_shared(text, agent) for text in agent.share), readable)


def _written(file: Path, text: str) -> Path:
    if not file.exists() or file.read_text() != text:  # another agent may be reading it
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return file


def _shared(text: str, agent: Preset) -> Path:
    given = {name: value for name, value in (os.environ | agent.env).items() if value}
    path = _expanded(Template(text).safe_substitute(_USUAL_FOLDERS | given))
    if text.endswith("/"):
        with suppress(OSError):  # it could not make the folder from inside the sandbox
            path.mkdir(parents=True, exist_ok=True)
    return path


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib raises for an unknown user


def _installation(file: Path) -> Iterator[Path]:
    """A Node program needs the packages beside it, a virtualenv's program the whole of that, and a link its folder."""
    real = file.resolve()
    yield next((folder for folder in reversed(real.parents) if folder.name == "node_modules"), real)
    if (file.parent.parent / "pyvenv.cfg").exists():
        yield file.parent.parent
    elif file.is_symlink():
        yield file.parent
