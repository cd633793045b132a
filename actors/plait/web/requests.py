"""What the page asks for beyond the protocol's commands, and how each is answered."""

from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from plait.core.plan.consequences import Consequences
from plait.core.text import valid_unicode
from plait.runtime.logs import logger
from plait.system.api import System
from plait.web import review, trace
from plait.web.decisions import Decisions
from plait_protocol import commands as c
from plait_protocol.errors import PlaitError
from plait_protocol.events import union

Index = Annotated[int, Meta(ge=0)]

if TYPE_CHECKING:  # msgspec decodes a union of structs, and not their base class
    Decision = c.Decision
else:
    Decision = union(c.types_of(c.Decision))


class Request(Struct, tag=True, forbid_unknown_fields=True):
    plan_id: c.Id


class Preview(Request):
    commands: Annotated[list[Decision], Meta(min_length=1)]


class Decide(Request):
    commands: Annotated[list[Decision], Meta(min_length=1)]
    seen: c.Seq
    read: Consequences | None = None


class MakeWorktree(Request):
    conflict_id: c.Id


class ReadTrace(Request):
    subtask_id: c.Id


class ReadChange(Request):
    subtask_id: c.Id | None = None


class ReadRows(Request):
    file: Index
    start: Index
    subtask_id: c.Id | None = None


class ReadConflict(Request):
    conflict_id: c.Id
    side: Literal["a", "b", "merged"]


_decode = msgspec.json.Decoder(
    Preview | Decide | MakeWorktree | ReadTrace | ReadChange | ReadRows | ReadConflict
).decode


def answer_request(body: bytes, system: System, decisions: Decisions) -> bytes:
    try:
        return msgspec.json.encode(_handle(_decode(body), system, decisions))
    except (PlaitError, msgspec.DecodeError) as refusal:
        reason = valid_unicode(str(refusal))
    except Exception as error:  # the server must live
        logger().exception("a page's request failed")
        reason = f"Plait failed: {error!a}"
    return msgspec.json.encode(c.Rejected(reason))


def _handle(request: Request, system: System, decisions: Decisions) -> object:
    match request:
        case Preview(plan_id, commands):
            return decisions.preview(plan_id, commands)
        case Decide(plan_id, commands, seen, read):
            decisions.decide(plan_id, commands, seen, read)
        case MakeWorktree(plan_id, conflict_id):
            decisions.make_worktree(plan_id, conflict_id)
        case ReadTrace(plan_id, subtask_id):
            return trace.entries(system.show(plan_id, subtask_id=subtask_id))
        case ReadChange(plan_id, subtask_id):
            return review.of_plan(system, plan_id, subtask_id)
        case ReadRows(plan_id, file, start, subtask_id):
            return review.more_rows(system, plan_id, subtask_id, file, start)
        case ReadConflict(plan_id, id, side):
            return review.of_conflict(system.status(plan_id), id, side)
    return c.Accepted(request.plan_id)
