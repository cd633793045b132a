"""Shell completion: the script to install, and the ids that it offers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plait.cli.options import Invocation, common
from plait.cli.output import emit, harmless, say
from plait_protocol.errors import PlaitError

if TYPE_CHECKING:
    from plait import System

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(ids: Callable[["System", str | None], Iterable[str]]) -> Completer:
    def complete(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
        from plait import System

        folder = context.params.get("folder") or context.find_root().params.get("folder") or Path()
        try:
            with System(folder) as system:
                return [harmless(id) for id in ids(system, context.params.get("plan")) if id.startswith(begun)]
        except (PlaitError, OSError):  # the middle of a command line is no place for a message
            return []

    return complete


@_completer
def plan_ids(system: "System", _: str | None) -> Iterable[str]:
    return (plan.id for plan in system.plans())


@_completer
def subtask_ids(system: "System", plan: str | None) -> Iterable[str]:
    return (subtask.id for subtask in system.status(plan).subtasks)


@_completer
def approval_ids(system: "System", plan: str | None) -> Iterable[str]:
    return (approval.id for approval in system.status(plan).approvals if approval.status == "pending")


@_completer
def question_ids(system: "System", plan: str | None) -> Iterable[str]:
    return (question.id for question in system.status(plan).questions if question.status == "pending")


@_completer
def merged_ids(system: "System", plan: str | None) -> Iterable[str]:
    return (subtask.id for subtask in system.status(plan).subtasks if subtask.merged)


@_completer
def ended_ids(system: "System", plan: str | None) -> Iterable[str]:
    return (subtask.id for subtask in system.status(plan).subtasks if subtask.status in ("done", "error"))


@_completer
def conflict_ids(system: "System", plan: str | None) -> Iterable[str]:
    return (conflict.id for conflict in system.status(plan).conflicts if conflict.resolution == "pending")


plan_argument = click.argument("plan", required=False, shell_complete=plan_ids)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@common
def completion(invoked: Invocation, shell: str) -> None:
    """Print the completion script for your shell.

    \b
    bash, in ~/.bashrc:   eval "$(plait completion bash)"
    zsh, in ~/.zshrc:     eval "$(plait completion zsh)"
    fish, in config.fish: plait completion fish | source
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    writer = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    script = writer(click.get_current_context().find_root().command, {}, "plait", "_PLAIT_COMPLETE").source()
    emit({"script": script}) if invoked.json else say(script)


COMMANDS = (completion,)
