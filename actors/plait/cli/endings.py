"""Turns each way that a command can end into a message and an exit status."""

import logging
import traceback
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

import click

from plait.cli.output import ReaderGone, warn
from plait_protocol.errors import PlaitError, UsageError


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    WAITING = 3  # for a person, or for a limit to end
    INCOMPLETE = 4  # done, but without the work of some subtasks
    FINDINGS = 5
    INTERRUPTED = 130


def status_of(command: Callable[[], int | None]) -> int:
    try:
        return int(command() or ExitStatus.OK)
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return ExitStatus.INTERRUPTED
    except ReaderGone:
        return ExitStatus.OK
    except PlaitError as error:
        warn(f"plait: {error}")
        return ExitStatus.USAGE if isinstance(error, UsageError) else ExitStatus.FAILED
    except OSError as error:
        warn(f"plait: {error}")
        return ExitStatus.FAILED
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        logging.getLogger("plait").exception("the command failed")
        warn(f"plait: this is a bug in Plait: {error!r}, at {Path(where.filename).name}:{where.lineno}.")
        warn("Stored plans are safe. PLAIT_LOG=FILE records the details.")
        return ExitStatus.FAILED
