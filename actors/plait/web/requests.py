"""What the page asks for beyond the protocol's commands, and how each is answered."""

from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct

from plait.core.plan.consequences import Consequences
from plait.runtime.logs import logger
from plait.web import costs, refusals, review, trace
from plait.web.conflict_diffs import Side
from plait.web.feed import Shared
from plait_protocol import commands as c
from plait_protocol.errors import PlaitError
from plait_protocol.events import union

Index = Annotated[int, Meta(ge=0)]

if TYPE_CHECKING:  # msgspec decodes a union of structs, and not their base class
    Decision = c.Decision
else:
    Decision = union(c.types_of(c.Decision))


class Request(Struct, tag=True, forbid_unknown_fields=True):
    pass


class Start(Request):
    """Like the command alone, but a refusal comes with its remedies."""

    command: c.Submit | c.MergeBranches


class ReadOverview(Request):
    """For a hidden tab, which has no feed."""


class ReadCosts(Request):
    days: Annotated[int, Meta(ge=1, le=366)]


class AboutPlan(Request):
    plan_id: c.Id


class Preview(AboutPlan):
    commands: Annotated[list[Decision], Meta(min_length=1)]


class Decide(AboutPlan):
    commands: Annotated[list[Decision], Meta(min_length=1)]
    seen: c.Seq
    read: Consequences | None = None


class MakeWorktree(AboutPlan):
    conflict_id: c.Id


class ReadTrace(AboutPlan):
    subtask_id: c.Id


class ReadChange(AboutPlan):
    subtask_id: c.Id | None = None
    attempt: Annotated[int, Meta(ge=1)] | None = None


class ReadConflict(AboutPlan):
    conflict_id: c.Id
    side: Side
    whole: bool = False


class ReadRows(Request):
    of: ReadChange | ReadConflict
    file: Index
    start: Index


_KINDS: tuple[type, ...] = (Start, ReadOverview, ReadCosts, ReadRows, *AboutPlan.__subclasses__())
_decode = msgspec.json.Decoder(union(_KINDS)).decode


def answer_request(body: bytes, shared: Shared) -> bytes:
    try:
        return msgspec.json.encode(_handle(_decode(body), shared))
    except (PlaitError, msgspec.DecodeError) as refusal:
        return msgspec.json.encode(refusals.refused(refusal, shared.system.last_seq()))
    except Exception as error:  # the server must live
        logger().exception("a page's request failed")
        return msgspec.json.encode(c.Rejected(f"Plait failed: {error!a}"))


def _handle(request: Request, shared: Shared) -> object:
    system, decisions = shared.system, shared.decisions
    match request:
        case Start(command):
            return system.service.handle(command)
        case ReadOverview():
            return shared.overview.read()
        case ReadCosts(days):
            return costs.of_last(system, days)
        case Preview(plan_id, commands):
            return decisions.preview(plan_id, commands)
        case Decide(plan_id, commands, seen, read):
            decisions.decide(plan_id, commands, seen, read)
        case MakeWorktree(plan_id, conflict_id):
            decisions.make_worktree(plan_id, conflict_id)
        case ReadTrace(plan_id, subtask_id):
            return trace.of_subtask(system, plan_id, subtask_id)
        case ReadChange() | ReadConflict():
            return review.first_rows(_review(request, shared))
        case ReadRows(of, file, start):
            return review.more_rows(_review(of, shared), file, start)
    return c.Accepted()


def _review(request: ReadChange | ReadConflict, shared: Shared) -> review.Review:
    if isinstance(request, ReadChange):
        return review.of_plan(shared.system, c.Diff(request.plan_id, request.subtask_id, attempt=request.attempt))
    return review.of_conflict(shared.system, request.plan_id, request.conflict_id, request.side, request.whole)
