"""The `plait` program: its commands, and the conversation that it holds when it is given none."""

import gc
import io
import logging
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click

from plait.cli import completion, costs, delivering, reading, running, serving, simulating, starting, steering, tickets
from plait.cli.endings import status_of
from plait.cli.options import Invocation, folder_option, json_option, take_settings, with_settings
from plait.cli.output import person_is_there

_BY_PURPOSE = {
    "Get started": (starting.demo, starting.init, starting.doctor, completion.completion),
    "Run a plan": (running.run, running.merge, running.resume, tickets.work),
    "See what happens": (
        reading.status,
        reading.list_command,
        reading.show,
        reading.diff,
        reading.events,
        costs.cost,
        serving.web,
    ),
    "Answer what waits for you": steering.ANSWERS,
    "Change a plan": steering.CHANGES,
    "Take the result": (delivering.apply, delivering.pr, delivering.clean),
    "Work with other programs": (serving.serve, serving.keys, serving.mcp, simulating.simulate),
}


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for purpose, commands in _BY_PURPOSE.items():
            with formatter.section(purpose):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(200)) for each in commands])


@click.group(
    cls=_Program,
    commands=[command for commands in _BY_PURPOSE.values() for command in commands],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="plait")
@folder_option
@json_option
@click.option("--continue", "continued", is_flag=True, help="With no command, take up the last conversation.")
@partial(with_settings, hidden=True)
def plait(folder: Path | None, json: bool, continued: bool, **flags: Any) -> None:
    """Run coding agents in parallel, and get back one checked branch.

    With no command, at a terminal, it holds a conversation, and takes the settings flags of `plait run`.
    """
    context, settings = click.get_current_context(), take_settings(flags)
    if name := context.invoked_subcommand:
        if given := [*settings, *(["continue"] if continued else [])]:
            raise click.UsageError(f"--{given[0]} belongs after the command, as in: plait {name} --{given[0]} ...")
    elif json or not person_is_there():
        raise click.exceptions.NoArgsIsHelpError(context)
    else:
        from plait.cli.conversation import Conversation

        Conversation(plait, Invocation(folder or Path(), False, settings), continued).hold()


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")  # diffs, plan files
    gc.set_threshold(500_000)  # imports make many objects and no garbage, and are most of a short run
    _log_as_asked()
    status = status_of(partial(plait.main, prog_name="plait", standalone_mode=False))
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # all is closed by now, and unloading the SDK would take a tenth of a second


def _log_as_asked() -> None:
    if file := os.environ.get("PLAIT_LOG"):
        log = logging.getLogger("plait")
        log.addHandler(logging.FileHandler(file, encoding="utf-8", delay=True))
        log.setLevel(logging.DEBUG)
    for name in ("plait", "asyncio", "pykka"):
        logging.getLogger(name).addHandler(logging.NullHandler())
