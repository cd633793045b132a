"""The table of commands: what can be asked of Plait, in its process or over a socket, and the replies.

Each command is declared once, here. Its base class and its traits say what reply it gets, how its plan is found, who
decides it, and whether the plan goes on afterwards. The hosts and the simulator read those traits, and keep no list of
their own. A `plan_id` of None means the newest plan.
"""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from plait_protocol.errors import Blocked, PlaitError, UsageError
from plait_protocol.records import Conversation, CostRecord, PlanRecord, Report, TicketRecord, Trace
from plait_protocol.values import Choice, Finding, Plan

MAX_TEXT = 200_000  # characters

Words = Annotated[str, Meta(max_length=MAX_TEXT)]
Id = Annotated[str, Meta(min_length=1, max_length=200)]
Seq = Annotated[int, Meta(ge=0, le=2**62)]


# Replies


class Accepted(Struct, frozen=True, tag=True):
    """The command has taken effect, and is stored."""

    plan_id: str | None = None


class Rejected(Struct, frozen=True, tag=True):
    """Nothing was done. `usage` says that the command itself was wrong, whatever the state of things.

    If `findings` block an `Apply` or a `PullRequest`, give `code` as that command's `despite` to overrule them.
    """

    reason: str
    usage: bool = False
    findings: tuple[Finding, ...] | UnsetType = UNSET
    code: str | UnsetType = UNSET

    @classmethod
    def of(cls, error: PlaitError, reason: str) -> "Rejected":
        if isinstance(error, Blocked):
            return cls(reason, findings=error.findings, code=error.code)
        return cls(reason, isinstance(error, UsageError))

    def error(self) -> PlaitError:
        if self.findings and self.code:
            return Blocked(self.reason, self.findings, self.code)
        return (UsageError if self.usage else PlaitError)(self.reason)


class Events(Struct, frozen=True, tag=True):
    """A page of events, which is empty at the end of the log."""

    events: list[Raw]


class Plans(Struct, frozen=True, tag=True):
    plans: list[PlanRecord]


class Conversations(Struct, frozen=True, tag=True):
    conversations: list[Conversation]


class Tickets(Struct, frozen=True, tag=True):
    """`working` says whether a `plait work` is running in the project."""

    tickets: list[TicketRecord]
    working: bool = False


class Costs(Struct, frozen=True, tag=True):
    costs: list[CostRecord]


class Text(Struct, frozen=True, tag=True, omit_defaults=True):
    """`note` is a remark on `text`, for a person."""

    text: str
    note: str = ""


class Applied(Struct, frozen=True, tag=True):
    """The checkout is now at `commit`, on `branch` unless its HEAD is detached. `note` says so to a person."""

    commit: str
    note: str
    branch: str | None
    changed_files: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    conflicts: tuple[str, ...] = ()  # a line for each merge that git could not do, and who settled it
    unchecked: bool = False  # the plan has a check, which did not pass on `commit`


Reply = (Accepted | Rejected | Events | Plans | Conversations | Tickets | Costs | Text | Applied) | (
    Report | Trace | Conversation
)

if TYPE_CHECKING:  # Python 3.13 is the first whose own TypeVar takes a default
    from typing_extensions import TypeVar

    R = TypeVar("R", bound=Reply, default=Reply, covariant=True)
else:
    from typing import TypeVar

    R = TypeVar("R", covariant=True)


# Kinds of command


class Command(Struct, Generic[R], frozen=True, tag=True, omit_defaults=True, forbid_unknown_fields=True):
    """`R` is the type of the reply."""


class Query(Command[R], frozen=True):
    """A command that changes nothing, and so is open to a read-only key."""


class Decision(Command[R], frozen=True, kw_only=True):
    """A choice about one plan. `seen` is the seq of the last event that its sender had seen."""

    seen: Seq | None = None

    # What the sender chose by. The decision is stale if that has changed since `seen`.
    rests_on: ClassVar[Literal["graph", "run", "result"] | None] = "run"
    # Whether a person who sends it to a plan at rest means the plan to go on.
    carries_on: ClassVar[bool] = False


class Steering(Decision[Accepted], frozen=True):
    """A decision that one of the plan's actors takes: the Coordinator, unless it is a `Response`."""


class Amendment(Steering, frozen=True):
    """A change to the plan's subtasks, which can reopen a plan that has ended."""

    carries_on = True


class Response(Steering, frozen=True):
    """Settles one approval, question or conflict, and goes to the actor that asked. The id begins with its plan's."""

    settles: ClassVar[Literal["approval", "question", "conflict"]]
    rests_on = None  # an id is used once, and what it names can be settled only once
    carries_on = True

    @property
    def settled_id(self) -> str:
        return str(getattr(self, f"{self.settles}_id"))

    def unknown(self) -> PlaitError:
        return PlaitError(f"There is no {self.settles} {self.settled_id!r}. `plait status` lists them.")


class Delivery(Decision[R], frozen=True, kw_only=True):
    """Hands a plan's work over. It is refused while a finding blocks, unless `despite` is the code of that refusal.

    `message` is that of the one commit which a squash makes.
    """

    message: Words = ""
    despite: Annotated[str, Meta(max_length=200)] = ""

    rests_on = "result"


def subtask_of(decision: Decision) -> str | None:
    """The id of the subtask that a decision names, if it names one."""
    return getattr(decision, "subtask_id", None)


# Queries


class Replay(Query[Events], frozen=True):
    """A page of the stored events after `after`: the project's, or one plan's."""

    after: Seq = 0
    plan_id: Id | None = None


class Status(Query[Report], frozen=True):
    """A plan's report."""

    plan_id: Id | None = None


class Show(Query[Trace], frozen=True):
    """The trace of one subtask, or of the plan outside its subtasks."""

    plan_id: Id | None = None
    subtask_id: Id | None = None


class Diff(Query[Text], frozen=True):
    """What `Apply` would bring, or what one subtask or one `attempt` of it changed. `paths` start at the root."""

    plan_id: Id | None = None
    subtask_id: Id | None = None
    stat: bool = False
    paths: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    attempt: Annotated[int, Meta(ge=1)] | None = None


class ListPlans(Query[Plans], frozen=True, tag="List"):
    """The newest plans, newest first."""

    limit: Annotated[int, Meta(ge=1, le=10_000)] = 20


class ListConversations(Query[Conversations], frozen=True):
    """The newest conversations, newest first, without their messages."""

    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


class ShowConversation(Query[Conversation], frozen=True):
    """One conversation, with its messages and the ids of its plans."""

    conversation_id: Id


class ListTickets(Query[Tickets], frozen=True):
    """The tickets and tasks that `Work` has met, newest first."""

    limit: Annotated[int, Meta(ge=1, le=10_000)] = 200


class Cost(Query[Costs], frozen=True):
    """What the project's plans have spent `since` a time, in seconds since 1970."""

    since: float = 0.0


# Starting a plan


class Submit(Command[Accepted], frozen=True):
    """Starts a plan from a request, or runs `plan`. With no `base`, it builds on its conversation's unapplied work.

    Sent again with the same `user_message_id`, it gives the same plan, unless that has ended in an error. The ticket
    `issue` comes before the `request`. With `uncommitted`, the plan starts from the checkout as it is.
    """

    request: str = ""
    plan: Plan | None = None
    conversation_id: Id | None = None
    user_message_id: Id | None = None
    base: Id | None = None
    settings: dict[str, Any] = {}
    issue: Annotated[int, Meta(ge=1)] | None = None
    uncommitted: bool = False


class MergeBranches(Command[Accepted], frozen=True, tag="Merge"):
    """Starts a plan whose subtasks are existing branches."""

    branches: tuple[Annotated[str, Meta(min_length=1)], ...]
    base: Id | None = None
    settings: dict[str, Any] = {}
    conversation_id: Id | None = None


class Work(Command[Accepted], frozen=True):
    """Starts on each ticket with that `label`, or on each of `tasks`. The reply comes at once.

    The forge is read again `every` so many seconds, while a plan runs or with `watch`.
    """

    label: Annotated[str, Meta(max_length=200)] = ""
    tasks: Annotated[tuple[Words, ...], Meta(max_length=1000)] = ()
    watch: bool = False
    every: Annotated[float, Meta(gt=0, le=86_400)] = 60
    remote: Id = "origin"
    settings: dict[str, Any] = {}


# Decisions


class Resume(Decision[Accepted], frozen=True):
    """Carries a plan on, with `settings` over its stored ones. A plan at work takes only a new `budget` or `max-cost`.

    `retry` reruns the failed subtasks, and with `skip_stopped` not those that a person stopped. `only` names the
    failed or stopped subtasks that run again, and the others stay out.
    """

    plan_id: Id | None = None
    retry: bool = False
    settings: dict[str, Any] = {}
    skip_stopped: bool = False
    only: tuple[Id, ...] | None = None


class Accept(Steering, frozen=True):
    """Lets a proposed plan start."""

    plan_id: Id | None = None

    rests_on = "graph"
    carries_on = True


class Revise(Steering, frozen=True):
    """Sends a proposed plan back to the planner, with what to change."""

    text: Words
    plan_id: Id | None = None

    rests_on = "graph"
    carries_on = True


class Cancel(Steering, frozen=True):
    """Stops a plan, or one of its subtasks."""

    plan_id: Id | None = None
    subtask_id: Id | None = None


class Tell(Steering, frozen=True):
    """Gives a subtask guidance."""

    subtask_id: Id
    text: str
    plan_id: Id | None = None


class Edit(Amendment, frozen=True):
    """Replaces a plan's subtasks and notes with those of `plan`. What has started must be as it was."""

    plan: Plan
    plan_id: Id | None = None

    rests_on = "graph"


class Drop(Amendment, frozen=True):
    """Takes a subtask and its dependents out of a plan that is neither running nor applied."""

    subtask_id: Id
    plan_id: Id | None = None


class Redo(Amendment, frozen=True):
    """Has a subtask and its dependents done again, with `text` as guidance. Only a failed one's plan may be running."""

    subtask_id: Id
    text: Words = ""
    plan_id: Id | None = None


class Pick(Amendment, frozen=True):
    """Takes another of a subtask's attempts in place of its work. Its dependents are done again."""

    subtask_id: Id
    attempt: Annotated[int, Meta(ge=1)]
    plan_id: Id | None = None


class Answer(Response, frozen=True):
    """Replies to an agent's question."""

    question_id: Id
    text: Words

    settles = "question"


class Approve(Response, frozen=True):
    """Lets a call run. With `always`, that subtask may make calls of its kind without asking."""

    approval_id: Id
    always: bool = False

    settles = "approval"


class Deny(Response, frozen=True):
    """Refuses a call. Its agent is told the `reason`."""

    approval_id: Id
    reason: Words = ""

    settles = "approval"


class Resolve(Response, frozen=True):
    """Decides a conflict."""

    conflict_id: Id
    resolution: Choice

    settles = "conflict"


class Apply(Delivery[Applied], frozen=True):
    """Merges a plan into the checkout."""

    plan_id: Id | None = None
    squash: bool = False
    unchecked: bool = False


class PullRequest(Delivery[Text], frozen=True):
    """Pushes the plan branch, opens or updates its pull request, and gives the address. `each` subtask can have one."""

    plan_id: Id | None = None
    remote: Id = "origin"
    draft: bool = False
    squash: bool = False
    each: bool = False


# The project and its conversations


class Clean(Command[Text], frozen=True):
    """Frees disk. Only with `force` does it remove unmerged work."""

    force: bool = False


class CreateConversation(Command[Conversation], frozen=True):
    """Starts an empty conversation."""

    conversation_id: Id | None = None
    title: str = ""


class AddMessage(Command[Conversation], frozen=True):
    """Adds a message that later plans of the conversation will see."""

    conversation_id: Id
    role: Literal["user", "assistant"]
    content: str
    message_id: Id | None = None


class DeleteConversation(Command[Accepted], frozen=True):
    """Stops a conversation's plans, and takes it off the list."""

    conversation_id: Id


def types_of(kind: type[Command]) -> tuple[type[Command], ...]:
    """The commands of one kind, such as `Decision`."""
    return tuple(each for subclass in kind.__subclasses__() for each in types_of(subclass)) or (kind,)


COMMAND_TYPES = types_of(Command)
