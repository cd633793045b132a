"""What each kind of round asks of its plan. Every comment that comes here is a maintainer's."""

from collections.abc import Sequence

from msgspec.structs import replace

from plait.core.text import clip, clip_evenly, sections
from plait.core.tickets.effects import LookedUp, RedStatus, Seen
from plait_protocol.records import TicketRecord
from plait_protocol.values import Comment, Plan, Round, SubtaskSpec

MAX_PART = 60_000  # characters; a request takes three times as much
ANYONE = SubtaskSpec("main")  # takes what no one subtask wrote

_JOB = """\
Your work is in a pull request. Act on each point below: change the code where the point is right, and otherwise say \
why not. A red status is the project's CI. Never weaken a test or the CI's configuration to get past it."""
_REPLIES = "In the body of your answer, reply to each comment in a paragraph that begins with its number, as in [{}]."


def ticket_text(text: str, comments: Sequence[Comment], objections: Sequence[Comment] = ()) -> str:
    parts = {"What its maintainers have added": comments, "Why they closed an earlier pull request": objections}
    said = (
        (title, clip_evenly([f"{each.author}: {each.text}" for each in part], MAX_PART // 2))
        for title, part in parts.items()
    )
    return f"{clip(text, 2 * MAX_PART)}\n\n{sections(*said)}".strip()


def first(text: str, base: str, orders: Sequence[Comment], objections: Sequence[Comment]) -> Round:
    return Round("ticket", ticket_text(text, orders, objections), base, comments=tuple((each, "") for each in orders))


def merge(text: str, seen: Seen, head: str, orders: Sequence[Comment]) -> Round:
    job = f"Merge {seen.base_branch} into the pull request, and keep what both intend."
    request = ticket_text(f"{job}\n\n{sections(('What the pull request is for', text))}", orders)
    return Round("merge", request, head, merged=seen.base, comments=tuple((each, "") for each in orders))


def feedback(ticket: TicketRecord, base: str, orders: Sequence[Comment], found: LookedUp) -> Round:
    """A subtask for each author, under the id that it had. So its agent gets its history."""
    anyone = next(iter(found.authors.values()), ANYONE)  # "see inline" needs no agent of its own
    assigned = [(each, found.authors.get(each.id, anyone)) for each in orders]
    authors = {spec.id: spec for spec in (*(spec for _, spec in assigned), *[anyone] * bool(found.red))}

    def subtask(spec: SubtaskSpec) -> SubtaskSpec:
        own = [(n, comment) for n, (comment, author) in enumerate(assigned, 1) if author.id == spec.id]
        points = [*(_comment(*each) for each in own), *map(_status, found.red if spec.id == anyone.id else ())]
        intent = "\n\n".join(
            filter(None, (_JOB, clip_evenly(points, MAX_PART), _REPLIES.format(own[0][0]) if own else ""))
        )
        return replace(spec, intent=intent, deps=(), files=(), verify=None)

    what = " and ".join(["the review"] * bool(orders) + ["the red statuses"] * bool(found.red))
    plan = Plan(request=f"Act on {what} of ticket {ticket.number}", subtasks=tuple(map(subtask, authors.values())))
    comments = tuple((comment, spec.id) for comment, spec in assigned)
    return Round("feedback", plan.request, base, plan, "", comments, tuple(each.name for each in found.red))


def _comment(number: int, comment: Comment) -> str:
    where = f" on {comment.path}" * bool(comment.path) + f", line {comment.line}" * bool(comment.line)
    lines = "\n".join(comment.hunk.splitlines()[-8:])
    return f"[{number}] {comment.author} wrote{where}:\n{comment.text}\n" + f"It is about:\n{lines}\n" * bool(lines)


def _status(red: RedStatus) -> str:
    return f"The status {red.name} is red: {red.description}\n" + f"Its log ends with:\n{red.log}\n" * bool(red.log)
