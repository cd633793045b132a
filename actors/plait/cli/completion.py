"""Shell completion: the script to install, and the ids that it offers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plait.cli.options import Invocation, command
from plait.cli.output import emit, harmless, say
from plait.core.wording import states
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report

if TYPE_CHECKING:
    from plait import System

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(records: Callable[["System", str | None], Iterable[Any]]) -> Completer:
    """Offers the ids of `records`, which is called with the system and the plan that the command line names."""

    def complete(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
        from plait import System

        folder = context.params.get("folder") or context.find_root().params.get("folder") or Path()
        try:
            with System(folder) as system:
                found = records(system, context.params.get("plan"))
                return [harmless(record.id) for record in found if record.id.startswith(begun)]
        except (PlaitError, OSError):  # the middle of a command line is no place for a message
            return []

    return complete


def _from_report(records: Callable[[Report], Iterable[Any]]) -> Completer:
    return _completer(lambda system, plan: records(system.status(plan)))


plan_ids = _completer(lambda system, _: system.plans())
subtask_ids = _from_report(lambda report: report.subtasks)
merged_ids = _from_report(lambda report: (subtask for subtask in report.subtasks if subtask.merged))
ended_ids = _from_report(lambda report: (subtask for subtask in report.subtasks if subtask.status in ("done", "error")))
approval_ids = _from_report(states.open_approvals)
question_ids = _from_report(states.open_questions)
conflict_ids = _from_report(states.open_conflicts)

plan_argument = click.argument("plan", required=False, shell_complete=plan_ids)


@command
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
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
