"""A refusal that carries its advice as commands too, so that a host can offer buttons in place of text to type."""

from collections.abc import Mapping

from plait_protocol.commands import Command
from plait_protocol.errors import PlaitError


class Refusal(PlaitError):
    """Its message is `cause` and then `advice`. `remedies` has the same advice as commands, by a button's label.

    A `Submit` among them stands for the refused request, with that `base`.
    """

    def __init__(self, cause: str, advice: str, remedies: Mapping[str, Command]) -> None:
        super().__init__(("\n" if "\n" in cause else " ").join((cause, advice)))
        self.cause, self.remedies = cause, remedies
