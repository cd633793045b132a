"""What the commands share: `-C`, `--json`, and a flag for each setting."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plait.cli.output import person_is_there, warn

if TYPE_CHECKING:
    from plait import System

Callback = Callable[..., Any]

# Values are checked where the settings files' are, so that each is wrong in the same words.
_VALUES = {
    "model": ("NAME", "The model to call."),
    "agent": ("NAME", "Your own coding agent, to do the work: claude, codex, opencode, qwen, gemini."),
    "provider": ("NAME", "One of the [providers] in your settings."),
    "effort": ("LEVEL", "How hard the model thinks, such as low or high."),
    "api": ("auto|chat|responses|messages", "The API to speak."),
    "base-url": ("URL", "The endpoint."),
    "budget": ("TOKENS", "Tokens for the whole plan."),
    "max-cost": ("DOLLARS", "Money for the whole plan."),
    "parallel": ("N", "Subtasks that run at once."),
    "schedule": ("layers|eager", "When a subtask may start."),
    "check": ("COMMAND", 'What must pass on the merged tree; "" for nothing.'),
    "verify": ("COMMAND", 'What runs when an agent says that it is done; the check by default, "" for nothing.'),
    "setup": ("COMMAND", "What makes a fresh worktree usable."),
    "review": ("confirm|auto|off", "What the Reviewer may do with a conflict."),
    "sandbox": ("auto|require|off", "Whether commands are confined."),
    "timeout": ("SECONDS", "How long a model may stay silent."),
    "max-time": ("SECONDS", "How long a subtask may work."),
    "max-wait": ("SECONDS", "How long to wait for a provider's limit before the plan pauses."),
    "max-rounds": ("N", "How many turns an agent has."),
    "command-timeout": ("SECONDS", "How long an agent's command may run."),
    "command-memory": ("SIZE", "The memory that one command may use, such as 4G or 50%, or off."),
    "command-processes": ("N", "The processes that one command may have at once, or off."),
    "check-timeout": ("SECONDS", "How long the check or the setup may run."),
    "check-parallel": ("N", "Trees that blame and the Merger may check at once."),
    "cluster": ("ADDRESS", 'The Dask scheduler whose workers run the commands; "" for this machine.'),
    "cluster-timeout": ("SECONDS", "How long to wait for a lost scheduler, or for a first worker."),
    "max-output": ("TOKENS", "The output limit, until a reply outgrows it."),
    "context-window": ("TOKENS", "The model's window."),
    "conversation-calls": ("N", "Model calls at once in a conversation."),
    "system-calls": ("N", "Model calls at once in this process."),
    "system-subtasks": ("N", "Subtasks at once in this process."),
    "confirm-plan": ("auto|on|off", "Whether the plan waits to be accepted; auto is a model's plan, at a terminal."),
    "questions": ("auto|on|off", "Whether agents may ask you; auto is at a terminal."),
    "replans": ("N", "How often the planner may replace what failed."),
    "planning": ("on|off", "Without it, one agent does the request."),
    "plan-hint": ("on|off", "Whether the request's wording advises the planner."),
}
_SWITCHES = ("planning", "plan-hint")
_FLAGS = {
    "strict": "Exit 5, not 0, if there is a finding.",
    "cluster-insecure": "Use a cluster on another machine without TLS.",
    "cluster-copy": "Send the --copy files to the cluster's workers.",
    "unattended": "Never wait for a person: deny what would ask, and set aside what cannot be merged.",
}
_LISTS = {
    "copy": ("PATH", "An ignored file that each worktree gets."),
    "allow": ("WORDS", "A command that needs no approval."),
    "deny": ("WORDS", "A command that never runs."),
}


@dataclass
class Invocation:
    folder: Path
    json: bool
    settings: dict[str, Any] = field(default_factory=dict)
    conversation: "Invocation | None" = None  # that of the conversation which it was typed in, if any

    def system(self, *, attended: bool | None = None) -> "System":
        """Closed when the command ends. By default, it is `attended` if there is a terminal to ask on."""
        from plait import System

        if attended is None:
            attended = person_is_there() and not self.json
        settings = (self.conversation.settings if self.conversation else {}) | self.settings
        system = click.get_current_context().with_resource(System(self.folder, settings=settings, attended=attended))
        if outcome := system.recover():
            warn(outcome)
        return system


def common(callback: Callback) -> Callback:
    """Gives a command `-C` and `--json`, which may also stand before its name, and passes it an `Invocation`."""

    @click.option("-C", "folder", metavar="DIR", type=click.Path(path_type=Path), help="Work in this project.")
    @click.option("--json", is_flag=True, help="Print JSON.")
    @functools.wraps(callback)
    def command(folder: Path | None, json: bool, **arguments: Any) -> Any:
        context, settings = click.get_current_context(), take_settings(arguments)
        before = context.find_root().params
        folder, json = folder or before.get("folder") or Path(), json or bool(before.get("json"))
        return callback(Invocation(folder, json, settings, context.obj), **arguments)

    return command


def take_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """Removes the flags of `with_settings` from `arguments`, and returns those that were given."""
    flags = {name: arguments.pop(name.replace("-", "_"), None) for name in (*_VALUES, *_LISTS, *_FLAGS, "yes")}
    flags |= {name: "off" for name in _SWITCHES if arguments.pop("no_" + name.replace("-", "_"), False)}
    return {name: value for name, value in flags.items() if value not in (None, (), False)}


def with_settings(callback: Callback, *, hidden: bool = False) -> Callback:
    option = functools.partial(click.option, hidden=hidden)
    options = [option("--yes", "-y", is_flag=True, help="Approve every call that would ask.")]
    options += [option(f"--{name}", is_flag=True, help=text) for name, text in _FLAGS.items()]
    options += [option(f"--{name}", metavar=shape, help=text) for name, (shape, text) in _VALUES.items()]
    options += [option(f"--no-{name}", is_flag=True, help=f"The same as --{name} off.") for name in _SWITCHES]
    options += [option(f"--{n}", metavar=shape, multiple=True, help=text) for n, (shape, text) in _LISTS.items()]
    for add in reversed(options):
        callback = add(callback)
    return callback
