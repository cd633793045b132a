"""What a ticket's rules ask of the forge, the repository and the plans, and what they learn.

Any effect may end in `Unavailable`. It may then have happened or not, so each one is either safe to repeat, or leaves a
trace that `ReadTicket` shows.
"""

from typing import Literal

from msgspec import Struct

from plait_protocol.records import Report
from plait_protocol.values import Comment, Round, SubtaskSpec


class Unavailable(Struct, frozen=True):
    why: str
    until: float | None = None


class Labelling(Struct, frozen=True):
    """The event that last put the label on a ticket."""

    id: str
    at: float
    by_writer: bool


class Issue(Struct, frozen=True):
    number: int
    title: str
    body: str
    url: str
    is_open: bool = True
    label: Labelling | None = None  # None if the ticket lacks the label now
    edited_at: float | None = None  # when a stranger may last have changed its text; None if its author can write
    comments: tuple[Comment, ...] = ()

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()


class Pull(Struct, frozen=True):
    number: int
    url: str
    state: Literal["open", "closed", "merged"] = "open"
    base: str = ""
    body: str = ""
    opened_at: float = 0.0
    closed_at: float = 0.0


class RedStatus(Struct, frozen=True):
    name: str
    description: str
    job: str = ""  # by which the forge finds its log
    log: str = ""


class ReadTicket(Struct, frozen=True):
    number: int
    branch: str
    pull: int | None


class Seen(Struct, frozen=True):
    """`base` is the newest commit of the branch that the work is for, and `head` that of the ticket's own branch."""

    issue: Issue
    base: str
    base_branch: str
    head: str | None = None
    pull: Pull | None = None
    reviews: tuple[Comment, ...] = ()  # all comments on the pull request
    red: tuple[RedStatus, ...] = ()
    red_on_base: tuple[str, ...] = ()
    conflicts: bool = False


class LookUp(Struct, frozen=True):
    """Finds the subtask that wrote the lines of each comment, and the end of each status's log."""

    comments: tuple[Comment, ...]
    red: tuple[RedStatus, ...]
    head: str
    base: str


class LookedUp(Struct, frozen=True):
    authors: dict[str, SubtaskSpec]  # by comment. The key "" has the only author of the pull request, if there is one
    red: tuple[RedStatus, ...]


class StartPlan(Struct, frozen=True):
    """Starts the plan of the round with that `number`, unless it has one already. Gives the plan's id."""

    number: int
    round: Round
    base_branch: str = ""


class Refused(Struct, frozen=True):
    """No plan can be made of this round, however often that is tried."""

    why: str


class FollowPlan(Struct, frozen=True):
    """Gives the plan's report, once it is at rest or it is time to read the forge again."""

    plan: str


class ResumePlan(Struct, frozen=True):
    plan: str
    answers: tuple[tuple[str, str], ...] = ()  # by question
    replies: tuple[str, ...] = ()  # the comments that the answers come from


class StopPlan(Struct, frozen=True):
    """Stops the plan of that round, if there is one."""

    number: int


class Push(Struct, frozen=True):
    """Puts the plan's work on top of `branch`, unless there is a doubt that is not among `agreed`."""

    plan: str
    branch: str
    base_branch: str
    agreed: frozenset[str]


class Doubt(Struct, frozen=True):
    key: str
    why: str
    diff: str = ""


class Held(Struct, frozen=True):
    doubts: tuple[Doubt, ...]


class Overtaken(Struct, frozen=True):
    """Someone has pushed to the branch meanwhile, and the work conflicts or fails the check on top of that."""


class Pushed(Struct, frozen=True):
    commit: str


class DescribePush(Struct, frozen=True):
    """Opens the pull request for what was pushed, or brings the body of `pull` up to date."""

    plan: str
    pull: Pull | None


class PostComment(Struct, frozen=True):
    number: int
    text: str
    reply_to: Comment | None


Effect = ReadTicket | LookUp | StartPlan | FollowPlan | ResumePlan | StopPlan | Push | DescribePush | PostComment
Result = Unavailable | Seen | LookedUp | str | Refused | Report | Held | Overtaken | Pushed | Pull | None
