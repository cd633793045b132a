"""The errors that Plait raises on purpose. Each message names the cause, and what to do."""

CLOSED = "This system is closed."


class PlaitError(Exception):
    """Plait refuses, or cannot go on. Nothing is lost."""


class UsageError(PlaitError):
    """The caller's input is wrong: a flag, a setting, a plan or a command."""
