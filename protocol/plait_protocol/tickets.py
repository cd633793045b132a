"""Folds one ticket's events into its record."""

from collections.abc import Iterable

from plait_protocol import events as e
from plait_protocol.records import TicketRecord


class TicketFold:
    def __init__(self, events: Iterable[e.Event] = ()) -> None:
        self.record = TicketRecord(id="", conversation_id="", number=None, title="", url="", label="")
        self._spent: dict[str, e.TicketSpent] = {}  # by plan
        for event in events:
            self.apply(event)

    @property
    def spent_by_latest_plan(self) -> tuple[int, float | None]:
        spent = self._spent.get(self.record.plan_ids[-1])
        return (spent.tokens, spent.cost) if spent else (0, None)

    def apply(self, event: e.Event) -> None:
        record = self.record
        record.updated_at = event.at
        match event:
            case e.TicketFound():
                record.id, record.conversation_id = event.ticket, event.conversation_id
                record.title, record.number = event.title, event.number
                record.url, record.label = event.url, event.label
            case e.TicketTaken(branch=branch) if branch != record.branch:
                record.branch, record.pull_request = branch, ""
            case e.RoundPlanned(plan):
                record.plan_ids.append(plan)
            case e.PullRequestFound(_, url):
                record.pull_request = url
            case e.TicketSpent():
                self._spent[record.plan_ids[-1]] = event
                costs = [each.cost for each in self._spent.values() if each.tokens]
                record.tokens = sum(each.tokens for each in self._spent.values())
                record.cost = None if None in costs else sum(filter(None, costs))
            case e.TicketStatusChanged(status, detail, until):
                record.status, record.detail, record.until = status, detail, until
