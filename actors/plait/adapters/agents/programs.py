"""Builds the program to start from an outside agent's settings."""

import os
from collections.abc import Iterable
from pathlib import Path

from plait.adapters.agents.setup import AgentSetup
from plait.adapters.commands.local import Program
from plait.adapters.sandbox import toolchains
from plait.adapters.sandbox.piped import find_program
from plait.adapters.sandbox.policy import Sandbox
from plait.core.presets import Preset
from plait_protocol.errors import UsageError


class AgentMissing(UsageError):
    pass


def command_of(name: str, agent: Preset, root: Path) -> list[str]:
    if not agent.command:
        raise AgentMissing(f"The agent {name} has no command. Give it one under [agents.{name}], in your own settings.")
    if (argv := find_program(agent.command, agent.env, root)) is None:
        advice = f"Install it with: {agent.install}" if agent.install else f"Correct `command` under [agents.{name}]."
        raise AgentMissing(f"The agent {name} needs the program {agent.command[0]}, which is not found. {advice}")
    return argv


def never_asks(name: str, agent: Preset, sandbox: Sandbox | None) -> str:
    """A warning, if the agent must run in its `unnested_mode`."""
    if not (agent.unnested_mode and sandbox) or sandbox.nests():
        return ""
    return (
        f"{name}'s own sandbox cannot start inside Plait's here, so it asks for nothing, and no rule of yours binds it."
    )


def program_of(argv: list[str], servers: Iterable[list[str]], setup: AgentSetup) -> Program:
    """The program that runs `argv`. The sandbox must show its files, and those of the MCP commands `servers`."""
    named = (Path(word) for command in (argv, *servers) for word in command if word.startswith("/"))
    readable = (
        *setup.access.readable,
        *(part for path in named if os.path.lexists(path) for part in toolchains.of_program(path)),
    )
    return Program(argv, setup.env, setup.home.shared, readable, setup.home.path, setup.access.network)
