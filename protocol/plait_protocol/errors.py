"""The errors that Plait raises on purpose. Each message names the cause, and what to do."""

from plait_protocol.values import Finding

CLOSED = "This system is closed."


class PlaitError(Exception):
    """Plait refuses, or cannot go on. Nothing is lost."""


class UsageError(PlaitError):
    """The caller's input is wrong: a flag, a setting, a plan or a command."""


class Blocked(PlaitError):
    """Work is not delivered, since `findings` block it. Give `code` as `despite` to take it all the same.

    The code stands for just these findings, in just this work.
    """

    def __init__(self, message: str, findings: tuple[Finding, ...] = (), code: str = "") -> None:
        super().__init__(message)
        self.findings, self.code = findings, code
