"""Turns each way that a command can end into a message and an exit status."""

import logging
import traceback
from collections.abc import Callable
from pathlib import Path

import click

from plait.cli.following import INTERRUPTED
from plait.cli.output import ReaderGone, warn
from plait_protocol.errors import PlaitError, UsageError


def status_of(command: Callable[[], int | None]) -> int:
    try:
        return int(command() or 0)
    except click.exceptions.Exit as ending:
        return ending.exit_code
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
