"""A project's stored records. Reading them starts no actor, and costs what one plan costs, however long the log."""

import secrets
import threading
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from plait.adapters.git.applied import History
from plait.adapters.project import Project
from plait.core.agent.recap import transcript
from plait.core.text import clip
from plait.runtime import streams
from plait.runtime.journal import Journal
from plait_protocol import events as e
from plait_protocol.commands import Submit
from plait_protocol.errors import CLOSED, PlaitError
from plait_protocol.fold import PlanFold, Records, fold_plan, fold_trace
from plait_protocol.records import Conversation, PlanRecord, TicketRecord, Trace
from plait_protocol.tickets import TicketFold
from plait_protocol.values import Plan

MERGES_FOR = "apply-"  # and a plan's id: the conversation of the merges that `apply` starts for that plan
_MAX_HISTORY = 60_000  # characters
_SEARCHED_FOR_A_REPEAT = 200  # the most events that `plan_started_by` looks through


def new_id() -> str:
    return secrets.token_hex(4)


class RecordStore:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._journal: Journal | None = None
        self._lock = threading.Lock()
        self._closed = False

    @property
    def journal(self) -> Journal:
        """The journal, which is created if need be."""
        with self._lock:
            if self._closed:
                raise PlaitError(CLOSED)
            self._journal = self._journal or Journal.open(self._project.prepare_state() / "journal")
            return self._journal

    @property
    def exists(self) -> bool:
        return self._journal is not None or (self._project.state / "journal").exists()

    def close(self) -> None:
        with self._lock:
            journal, self._journal, self._closed = self._journal, None, True
        if journal:
            journal.close()

    def last_seq(self) -> int:
        return self.journal.last_seq() if self.exists else 0

    def plan_ids(self) -> Iterator[str]:
        """The ids of the project's plans, newest first."""
        return (opened.plan_id or "" for opened in self._newest(streams.PLANS))

    def has_plan(self, plan_id: str) -> bool:
        return plan_id.isalnum() and next(self._newest(streams.of_plan(plan_id)), None) is not None

    def being_applied(self, conversation_id: str) -> str | None:
        """The id of the plan for which `apply` began this conversation, if it did."""
        id = conversation_id.removeprefix(MERGES_FOR)
        return id if id != conversation_id and self.has_plan(id) else None

    def plan_id(self, given: str | None) -> str:
        """The default is the newest plan. A merge that `apply` started counts only until it has ended."""
        if given is None:
            for opened in self._newest(streams.PLANS):
                id = opened.plan_id or ""
                if not (self.being_applied(opened.conversation_id) and self.journal.ending(id)):
                    return id
            raise PlaitError("This project has no plan yet. Start one with `plait run`.")
        given = given.removeprefix("plan/")
        if not self.has_plan(given):
            raise PlaitError(f"This project has no plan {given!r}. `plait list` shows its plans.")
        return given

    def plan_started_by(self, submit: Submit) -> str | None:
        """The plan that this same submission has already started, unless that plan ended in an error."""
        if submit.user_message_id is None:
            return None
        stream = streams.of_conversation(submit.conversation_id) if submit.conversation_id else streams.PLANS
        for event in islice(self._newest(stream), _SEARCHED_FOR_A_REPEAT):
            if isinstance(event, e.ConversationDeleted):
                break
            if isinstance(event, e.PlanOpened) and _was_opened_by(event, submit):
                ending = self.journal.ending(event.plan_id or "")
                return None if ending and ending.status == "error" else event.plan_id
        return None

    def plan_for_message(self, conversation_id: str, message_id: str) -> str | None:
        opened = self._opened_in(conversation_id)
        return next((each.plan_id for each in opened if each.user_message_id == message_id), None)

    def fold(self, plan_id: str | None) -> PlanFold:
        return fold_plan(self.journal.read(streams.of_plan(self.plan_id(plan_id))))

    def outline(self, plan_id: str) -> PlanRecord:
        """The plan's own record, read without its subtasks' events."""
        return fold_plan(self.journal.read(streams.of_subtask(plan_id, None))).report.plan

    def plans(self, limit: int) -> list[PlanRecord]:
        """The newest `limit` plans, newest first, with `applied` read from git."""
        plans = [self.outline(plan_id) for plan_id in islice(self.plan_ids(), limit)]
        applied = self.applied(plans)
        return [replace(plan, applied=applied[plan.id]) for plan in plans]

    def read_applied(self, plan: PlanRecord) -> None:
        """Sets `plan.applied` from git. A later plan of its conversation may have carried it in."""
        if plan.completed_at is not None and plan.branch:
            ids = (opened.plan_id or "" for opened in self._opened_in(plan.conversation_id))
            later = map(self.outline, takewhile(lambda id: id != plan.id, ids))
            plan.applied = self.applied([*later, plan])[plan.id]

    def applied(self, plans: Sequence[PlanRecord]) -> dict[str, str | None]:
        """For each of these plans, newest first, the commit of the checkout that holds its work."""
        if (repository := self._project.repository) is None or not plans:
            return dict.fromkeys(plan.id for plan in plans)
        return History(repository).applied(plans)

    def trace(self, plan_id: str | None, subtask_id: str | None) -> Trace:
        plan_id = self.plan_id(plan_id)
        events = self.journal.read(streams.of_subtask(plan_id, subtask_id))
        if subtask_id and not events:
            known = [subtask.id for subtask in self.fold(plan_id).report.subtasks]
            if subtask_id not in known:
                raise PlaitError(f"Plan {plan_id} has no subtask {subtask_id!r}. Its subtasks: {', '.join(known)}.")
        return fold_trace(events)

    def histories(self, plan_ids: Sequence[str], plan: Plan) -> dict[str, str]:
        """What the agent of each of the subtasks in `plan` did under its id in those earlier plans."""

        def of(subtask_id: str) -> Iterator[str]:
            for plan_id in plan_ids:
                yield transcript(self.journal.read(streams.of_subtask(plan_id, subtask_id)))

        return {spec.id: clip("\n\n".join(filter(None, of(spec.id))), _MAX_HISTORY) for spec in plan.subtasks}

    def tickets(self) -> Iterator[TicketRecord]:
        """Newest first."""
        found = (each for each in self._newest(streams.TICKETS) if isinstance(each, e.TicketFound))
        return map(self.ticket, dict.fromkeys(each.ticket for each in found))

    def ticket(self, id: str) -> TicketRecord:
        return TicketFold(self.journal.read(streams.of_ticket(id))).record

    def conversation(self, id: str) -> Conversation | None:
        return Records(self.journal.read(streams.of_conversation(id))).conversations.get(id) if self.exists else None

    def conversations(self, limit: int) -> list[Conversation]:
        def undeleted() -> Iterator[Conversation]:
            seen = set()
            for event in self._newest(streams.CONVERSATIONS):
                if isinstance(event, e.ConversationCreated) and event.conversation_id not in seen:
                    yield Conversation(id=event.conversation_id, title=event.title, created_at=event.at)
                seen.add(event.conversation_id)

        return list(islice(undeleted(), limit))

    def _opened_in(self, conversation_id: str) -> Iterator[e.PlanOpened]:
        """The first event of each of the conversation's plans, newest first."""
        events = self._newest(streams.of_conversation(conversation_id))
        return (event for event in events if isinstance(event, e.PlanOpened))

    def _newest(self, stream: str) -> Iterator[e.Event]:
        return self.journal.newest(stream) if self.exists else iter(())


def _was_opened_by(opened: e.PlanOpened, submit: Submit) -> bool:
    if opened.user_message_id != submit.user_message_id:
        return False
    if opened.plan and submit.plan:
        return (opened.plan.subtasks, opened.plan.notes) == (submit.plan.subtasks, submit.plan.notes)
    return opened.plan == submit.plan and opened.request == submit.request.strip()
