"""What an earlier Plait stored opens whole. Each archive in journals/ is written once, and never again.

An archive holds a journal's `data.mdb`, and `reports.json`: what that version's `status` said of each plan in it.
"""

import json
import tarfile

import msgspec
import pytest

from plait.core.routing import recipients
from plait.runtime import streams
from plait.runtime.journal import FORMAT, Journal
from plait.runtime.session import PlanSession
from plait_protocol.events import decode_event
from plait_protocol.fold import fold_plan
from support.stored_projects import JOURNALS, keeps


@pytest.fixture(params=range(1, FORMAT))
def stored(request, tmp_path):
    with tarfile.open(JOURNALS / f"format-{request.param}.tar.xz") as store:
        for name in ("data.mdb", "reports.json"):
            (tmp_path / name).write_bytes(store.extractfile(name).read())
    yield (journal := Journal.open(tmp_path)), json.loads((tmp_path / "reports.json").read_text())
    journal.close()


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def with_fields_moved(event):
    """`PlanTakenUp` has two fields that used to be among its settings."""
    for old, new in (("explicit", "given"), ("attended", "attended")):
        if old in event.get("settings", ()):
            event[new] = event["settings"].pop(old)
    return event


def test_every_event_is_read_with_all_its_fields(stored):
    journal, raw = stored[0], []
    while page := journal.page(None, len(raw)):
        raw += page
    assert len(raw) == journal.last_seq() > 0
    assert [
        event for event in raw if not keeps(as_json(decode_event(event)), with_fields_moved(json.loads(event)))
    ] == []


def test_every_plan_has_the_report_that_it_had(stored):
    journal, reports = stored
    assert [opened.plan_id for opened in journal.read(streams.PLANS)] == list(reports)
    for plan_id, report in reports.items():
        fold = fold_plan(journal.read(streams.of_plan(plan_id)))
        for subtask in report["subtasks"] if fold.report.ended and fold.opened.base else ():
            subtask["merged"] &= bool(fold.branch.landing(subtask["id"]))  # a drop had cut it off the branch
        assert keeps(as_json(fold.report), report)


def test_every_actor_is_rebuilt_and_knows_whether_it_had_finished(stored):
    journal, reports = stored
    for plan_id, report in reports.items():
        session, ended = PlanSession(journal, plan_id), report["plan"]["completed_at"] is not None
        actors = {actor for event in journal.read(streams.of_plan(plan_id)) for actor in recipients(event)}
        unfinished = {actor for actor in actors if not session.rebuild(actor).finished}
        assert unfinished == (set() if ended else set(session.unfinished))
