"""The `plait` program: its commands, and how each kind of ending becomes a message and an exit status."""

import gc
import io
import logging
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from plait.cli import completion, reading, running, serving, simulating, starting, steering
from plait.cli.output import ReaderGone, warn
from plait_protocol.errors import PlaitError, UsageError

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="plait")
@click.option("-C", "folder", metavar="DIR", type=click.Path(path_type=Path), help="Work in this project.")
@click.option("--json", is_flag=True, help="Print JSON.")
def plait(folder: Path | None, json: bool) -> None:
    """Run coding agents in parallel, and get back one checked branch."""


for _module in (running, reading, steering, serving, simulating, starting, completion):
    for _command in _module.COMMANDS:
        plait.add_command(_command)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")  # diffs, plan files
    gc.set_threshold(200_000)  # imports make many objects and no garbage, and are most of a short run
    _log_as_asked()
    status = _run()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)  # all is closed by now, and unloading the SDK would take a tenth of a second


def _run() -> int:
    try:
        return int(plait.main(prog_name="plait", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except ReaderGone:
        return 0
    except PlaitError as error:
        warn(f"plait: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        warn(f"plait: {error}")
        return 1
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        logging.getLogger("plait").exception("the command failed")
        warn(f"plait: this is a bug in Plait: {error!r}, at {Path(where.filename).name}:{where.lineno}.")
        warn("Stored plans are safe. PLAIT_LOG=FILE records the details.")
        return 1


def _log_as_asked() -> None:
    if file := os.environ.get("PLAIT_LOG"):
        log = logging.getLogger("plait")
        log.addHandler(logging.FileHandler(file, encoding="utf-8", delay=True))
        log.setLevel(logging.DEBUG)
    for name in ("plait", "asyncio", "pykka"):
        logging.getLogger(name).addHandler(logging.NullHandler())
