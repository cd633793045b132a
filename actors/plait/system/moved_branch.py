"""Settles the conflicts between a plan and the branch that has moved beneath it, in a plan of their own."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from plait.adapters.git.branches import HEADS
from plait.adapters.git.program import readable
from plait.core.configuration import Configuration
from plait.core.refusals import Refusal
from plait.core.wording import states
from plait.system.control import PlanControl
from plait.system.delivery import PlanWork
from plait.system.intake import Purpose
from plait.system.record_store import MERGES_FOR
from plait_protocol import commands as c
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report


class Unsettled(Refusal):
    """The merge waits for the user, in the plan of `report`."""

    def __init__(self, cause: str, advice: str, report: Report) -> None:
        super().__init__(cause, advice, {"Decide the conflict": c.ShowConversation(report.plan.conversation_id)})
        self.report = report


def settle(control: PlanControl, wait: Callable[[str], Report], work: PlanWork, configuration: Configuration) -> Report:
    """Merges the plan's branch into the checkout's commit, and returns that merge's report once it is done and checked.

    A second `apply` of the same two commits goes on with the same merge, so the user's decisions in it are kept.
    """
    history, plan, branch = work.history, work.plan, work.plan.branch or ""
    name = readable(history.ref.removeprefix(HEADS))
    conversation, message = MERGES_FOR + plan.id, f"{history.head}-{work.tip}"
    configuration = replace(configuration, settings=replace(configuration.settings, confirm_plan="off"))
    id = control.store.plan_for_message(conversation, message)
    earlier = wait(id) if id else None
    if id and earlier and not earlier.ended:
        control.steer(id, c.Resume(id), configuration)
    elif not (id and earlier and _is_settled(earlier)):
        request = f"Merge {branch} into {name}. The request of {branch} was: {plan.request}"[: c.MAX_TEXT]
        submit = c.Submit(request, conversation_id=conversation, user_message_id=message, base="HEAD")
        revision = branch if history.repository.resolve(HEADS + branch) else work.tip
        id = control.submit(submit, configuration, Purpose(merges={branch: revision}, base_name=name))
    if _is_settled(report := wait(id)):
        return report
    files = ", ".join(dict.fromkeys(each.file_path for each in report.conflicts if each.file_path))
    opening = f"Nothing was applied. {name} has moved on, and conflicts with {branch}{files and f' in {files}'}."
    if report.ended:
        why = states.cause(report) or "nobody was there to decide"
        remedies = {"Settle it": c.MergeBranches((branch,), "HEAD", conversation_id=plan.conversation_id)}
        raise Refusal(f"{opening} That was not settled: {why}.", f"Settle it with `plait merge {branch}`.", remedies)
    raise Unsettled(opening, f"Decide that (`plait status {id}`), and run `plait apply {plan.id}` again.", report)


def cancel_merges(control: PlanControl, wait: Callable[[str], Report], plan_ids: Iterable[str]) -> None:
    """Cancels the unfinished merges for these plans. Once either side has moved, nobody need decide their conflicts."""
    for plan_id in plan_ids:
        conversation = control.store.conversation(MERGES_FOR + plan_id)
        for id in conversation.plan_ids if conversation else ():
            if not control.store.journal.ending(id):
                with suppress(PlaitError):  # it may just have ended
                    control.steer(id, c.Cancel(id))
                    wait(id)


def _is_settled(merge: Report) -> bool:
    return merge.plan.status == "done" and not merge.shortfall
