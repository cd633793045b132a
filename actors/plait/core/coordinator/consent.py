"""What a plan may do only if the user approves: edit the project folder itself, or run agents' code unconfined."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from plait.core.coordinator.approvals import Subject
from plait.core.plan.requests import IN_PLACE, UNCONFINED
from plait.core.plan_context import PlanContext
from plait_protocol.values import Risk, SubtaskSpec

_NO_SANDBOX = (
    "No sandbox works here, so your own commands would run code that nobody has read, with your files and your "
    "network. `plait doctor` says how to get a sandbox. To go without, give --sandbox off."
)


class Consent(NamedTuple):
    subject: Subject
    risk: Risk
    why: str
    where: str


def needed(context: PlanContext, specs: Iterable[SubtaskSpec]) -> Iterator[Consent]:
    """The approvals that the plan needs. `specs` are its subtasks, or empty while there are none to run."""
    if context.obstacle:
        why = f"{context.obstacle} Subtasks would edit the project folder itself, one by one."
        yield Consent(Subject(IN_PLACE), "high", why, "the project folder")
    if not context.confined and context.settings.sandbox != "off" and _runs_unread_code(context, list(specs)):
        yield Consent(Subject(UNCONFINED), "high", _NO_SANDBOX, "this machine")


def _runs_unread_code(context: PlanContext, specs: list[SubtaskSpec]) -> bool:
    """Whether one of the user's commands would run on the work of an agent, a merged branch or an earlier plan."""
    settings, earlier = context.settings, context.earlier_work
    if not (specs and (earlier or any(not spec.run for spec in specs))):
        return False
    follows_work = any(spec.verify or (spec.run and (spec.deps or earlier)) for spec in specs)
    return bool(settings.check or settings.verify or settings.setup or follows_work)
