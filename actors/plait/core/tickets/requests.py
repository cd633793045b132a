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
    """A subtask for each author of the lines in question. It has the author's id, so its agent gets that history."""
    anyone = next(iter(found.authors.values()), ANYONE)  # a comment such as "see inline" needs no agent of its own
    assigned = [(each, found.authors.get(each.id, anyone)) for each in orders]
    authors = {spec.id: spec for _, spec in assigned}
    if found.red:
        authors[anyone.id] = anyone

    def subtask(spec: SubtaskSpec) -> SubtaskSpec:
        own = [(number, comment) for number, (comment, author) in enumerate(assigned, 1) if author.id == spec.id]
        points = [_comment(number, comment) for number, comment in own]
        if spec.id == anyone.id:
            points += map(_status, found.red)
        parts = _JOB, clip_evenly(points, MAX_PART), _REPLIES.format(own[0][0]) if own else ""
        return replace(spec, intent="\n\n".join(filter(None, parts)), deps=(), files=(), verify=None)

    what = " and ".join(name for name, given in (("the review", orders), ("the red statuses", found.red)) if given)
    plan = Plan(request=f"Act on {what} of ticket {ticket.number}", subtasks=tuple(map(subtask, authors.values())))
    comments = tuple((comment, spec.id) for comment, spec in assigned)
    return Round("feedback", plan.request, base, plan, "", comments, tuple(each.name for each in found.red))


def _comment(number: int, comment: Comment) -> str:
    path, line = f" on {comment.path}" if comment.path else "", f", line {comment.line}" if comment.line else ""
    text = f"[{number}] {comment.author} wrote{path}{line}:\n{comment.text}\n"
    hunk = "\n".join(comment.hunk.splitlines()[-8:])
    return f"{text}It is about:\n{hunk}\n" if hunk else text


def _status(red: RedStatus) -> str:
    text = f"The status {red.name} is red: {red.description}\n"
    return f"{text}Its log ends with:\n{red.log}\n" if red.log else text
