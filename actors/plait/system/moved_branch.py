"""Settles the conflicts between a plan and the branch that has moved beneath it, in a plan of their own."""

from collections.abc import Callable

from msgspec.structs import replace

from plait.adapters.git.branches import HEADS
from plait.adapters.git.program import readable
from plait.core.configuration import Configuration
from plait.core.refusals import Refusal
from plait.core.wording import states
from plait.system.control import PlanControl
from plait.system.delivery import PlanWork
from plait.system.intake import Purpose
from plait.system.record_store import RecordStore
from plait_protocol import commands as c
from plait_protocol.records import PlanRecord, Report

_CONVERSATION = "apply-"  # and then the id of the plan that is being applied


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
    conversation, message = _CONVERSATION + plan.id, f"{history.head}-{work.tip}"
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


def plan_being_applied(store: RecordStore, plan: PlanRecord) -> PlanRecord:
    """`plan` itself, unless `apply` started it to settle the conflicts of another plan."""
    id = plan.conversation_id.removeprefix(_CONVERSATION)
    return store.outline(id) if id != plan.conversation_id and store.has_plan(id) else plan


def _is_settled(merge: Report) -> bool:
    return merge.plan.status == "done" and not merge.shortfall
