"""Reads what plans have spent from a project's journal, or from those of all projects."""

import os
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from pathlib import Path

from plait.adapters.git.program import readable
from plait.core.costs import costs
from plait.runtime import streams
from plait.runtime.journal import Journal
from plait_protocol.fold import fold_plan
from plait_protocol.records import CostRecord


def of_project(journal: Journal, root: Path, since: float) -> Iterator[CostRecord]:
    for opened in journal.newest(streams.PLANS):
        stream = streams.of_plan(opened.plan_id)
        if next(journal.newest(stream)).at >= since:
            events = journal.read(stream)
            recent = (event for event in events if event.at >= since)
            yield from costs(readable(str(root)), fold_plan(events), recent, lambda at: str(date.fromtimestamp(at)))


def of_all_projects(home: Path, since: float) -> Iterator[CostRecord]:
    for folder in sorted(home.glob("projects/*/journal")):
        location = Path(os.fsdecode(folder.with_name("location").read_bytes()))
        with closing(Journal.open(folder)) as journal:
            yield from of_project(journal, location.parent if location.name == ".git" else location, since)
