"""`plait status --all`: the page's overview, as text."""

from itertools import groupby

from plait.cli import describe
from plait.cli.layout import columns, indented, one_line, paragraphs
from plait.cli.options import Invocation
from plait.cli.output import emit, say
from plait.core.wording import spending
from plait.web.listing import ConversationList
from plait.web.overview import Glance, Item, Overview

_OVER = ("merged", "closed", "ignored")


def show_overview(invoked: Invocation) -> None:
    system, glance = invoked.system(), Glance([], {}, "", False)
    if system.service.store.exists:  # reading must not create a journal
        glance = Overview(system, ConversationList(system), reword=str).now()
    if invoked.json:
        emit(glance.items)
    else:
        say(_text(glance) if glance.items else "Nothing is under way, and nothing waits for you.")


def _text(glance: Glance) -> str:
    groups = []
    for status, group in groupby(glance.items, lambda item: item.status):
        rows = list(map(_row, group))
        heading = f"{glance.states[status].text}: {len(rows)}"
        groups.append(heading if status in _OVER else f"{heading}\n{indented(columns(rows, right=(2,)))}")
    return paragraphs(
        *groups,
        f"In all: {spending.total(pair for item in glance.items for pair in item.spent)}. `plait cost` has more.",
        "No `plait work` is running, so no ticket moves on until you start one." * glance.is_stalled,
    )


def _row(item: Item) -> tuple[str, ...]:
    until = f"until {describe.moment(item.until)}" if item.until else ""
    facts = one_line(item.detail, 100), until, one_line(item.pull_request or item.url or item.branch, 300)
    title = f"{item.name} {item.title}" if item.url else item.title
    return item.plan_id, one_line(title, 40), item.cost, ", ".join(filter(None, facts))
