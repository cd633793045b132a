"""`plait status --all`: the overview, as text."""

from itertools import groupby

from plait.cli import describe
from plait.cli.layout import columns, indented, one_line, paragraphs
from plait.cli.options import Invocation
from plait.cli.output import emit, say
from plait.core.overview import FINISHED, Item, Overview
from plait.core.wording import spending
from plait.system.conversation_list import ConversationList
from plait.system.overview import OverviewReader


def show_overview(invoked: Invocation) -> None:
    system, overview = invoked.system(), Overview()
    if system.service.store.exists:  # reading must not create a journal
        overview = OverviewReader(system, ConversationList(system)).read()
    if invoked.json:
        emit(overview.items)
    else:
        say(_text(overview) if overview.items else "Nothing is under way, and nothing waits for you.")


def _text(overview: Overview) -> str:
    groups = []
    for status, group in groupby(overview.items, lambda item: item.status):
        rows = list(map(_row, group))
        heading = f"{overview.states[status].text}: {len(rows)}"
        groups.append(heading if status in FINISHED else f"{heading}\n{indented(columns(rows, right=(2,)))}")
    return paragraphs(
        *groups,
        f"In all: {spending.total(pair for item in overview.items for pair in item.spent)}. `plait cost` has more.",
        "No `plait work` is running, so no ticket moves on until you start one." if overview.is_stalled else "",
    )


def _row(item: Item) -> tuple[str, ...]:
    until = f"until {describe.moment(item.until)}" if item.until else ""
    as_of = f"as of {describe.moment(item.as_of)}" if item.as_of else ""
    facts = one_line(item.detail, 100), until, as_of, one_line(item.pull_request or item.url or item.branch, 300)
    title = f"{item.name} {item.title}" if item.url else item.title
    return item.plan_id, one_line(title, 40), item.cost, ", ".join(filter(None, facts))
