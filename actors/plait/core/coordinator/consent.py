"""What a plan may do only with the user's word: edit the project folder itself, and run agents' code unconfined."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from plait.core.coordinator.approvals import IN_PLACE, UNCONFINED, Subject
from plait.core.plan_context import PlanContext
from plait_protocol.values import Risk, SubtaskSpec

_NO_SANDBOX = (
    "No sandbox works here, so setup and the check would run code that nobody has read, with your files and your "
    "network. `plait doctor` says how to get a sandbox. To go without, give --sandbox off."
)


class Consent(NamedTuple):
    subject: Subject
    risk: Risk
    why: str
    where: str


def needed(context: PlanContext, specs: Iterable[SubtaskSpec]) -> Iterator[Consent]:
    """`specs` are the subtasks, once the plan is accepted."""
    settings = context.settings
    if context.obstacle:
        why = f"{context.obstacle} Subtasks would edit the project folder itself, one by one."
        yield Consent(Subject(IN_PLACE), "high", why, "the project folder")
    if not context.confined and settings.sandbox != "off":
        runs_code = settings.check or settings.verify or settings.setup
        if any((runs_code or spec.verify) and (not spec.run or context.earlier_work) for spec in specs):
            yield Consent(Subject(UNCONFINED), "high", _NO_SANDBOX, "this machine")
