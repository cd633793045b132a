"""What can be asked of Plait, in its process or over a socket, and the replies. `plan_id` defaults to the newest."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct

from plait_protocol.records import Conversation, PlanRecord, Report, Trace
from plait_protocol.values import Choice, Finding, Plan

MAX_TEXT = 200_000  # characters

Words = Annotated[str, Meta(max_length=MAX_TEXT)]
Id = Annotated[str, Meta(min_length=1, max_length=200)]
Seq = Annotated[int, Meta(ge=0, le=2**62)]


class Command(Struct, frozen=True, tag=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Query(Command, frozen=True):
    """A command that changes nothing, and so is open to a read-only key."""


class Replay(Query, frozen=True):
    """A page of the stored events after `after`: the project's, or one plan's. Gives `Events`."""

    after: Seq = 0
    plan_id: Id | None = None


class Status(Query, frozen=True):
    """Gives a plan's `Report`."""

    plan_id: Id | None = None


class Show(Query, frozen=True):
    """Gives the `Trace` of one subtask, or of the plan outside its subtasks."""

    plan_id: Id | None = None
    subtask_id: Id | None = None


class Diff(Query, frozen=True):
    """Gives, as `Text`, what `Apply` would bring, or what one subtask changed. `paths` start at the root."""

    plan_id: Id | None = None
    subtask_id: Id | None = None
    stat: bool = False
    paths: tuple[Annotated[str, Meta(min_length=1)], ...] = ()


class ListPlans(Query, frozen=True, tag="List"):
    """Gives the newest `Plans`, newest first."""

    limit: Annotated[int, Meta(ge=1, le=10_000)] = 20


class ListConversations(Query, frozen=True):
    """Gives the newest `Conversations`, newest first, without their messages."""

    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


class ShowConversation(Query, frozen=True):
    """Gives one `Conversation`."""

    conversation_id: Id


class Submit(Command, frozen=True):
    """Starts a plan from a request, or runs `plan`. With no `base`, it builds on its conversation's unapplied work.

    Sent again with the same `user_message_id`, it gives the same plan, unless that has ended in an error.
    """

    request: str = ""
    plan: Plan | None = None
    conversation_id: Id | None = None
    user_message_id: Id | None = None
    base: Id | None = None
    settings: dict[str, Any] = {}


class MergeBranches(Command, frozen=True, tag="Merge"):
    """Starts a plan whose subtasks are existing branches."""

    branches: tuple[Annotated[str, Meta(min_length=1)], ...]
    base: Id | None = None
    settings: dict[str, Any] = {}


class Resume(Command, frozen=True):
    """Carries a plan on, with `settings` over its stored ones. A plan at work takes only a new `budget` or `max-cost`.

    `retry` reruns the failed subtasks, and with `skip_stopped` not those that a person stopped. `only` names the
    failed or stopped subtasks that run again, and the others stay out.
    """

    plan_id: Id | None = None
    retry: bool = False
    settings: dict[str, Any] = {}
    skip_stopped: bool = False
    only: tuple[Id, ...] | None = None


class Accept(Command, frozen=True):
    """Lets a proposed plan start. With `seen`, it is refused if the plan has changed since the event of that seq."""

    plan_id: Id | None = None
    seen: Seq | None = None


class Revise(Command, frozen=True):
    """Sends a proposed plan back to the planner, with what to change."""

    text: Words
    plan_id: Id | None = None


class Edit(Command, frozen=True):
    """Replaces a plan's subtasks and notes with those of `plan`. What has started must be as it was."""

    plan: Plan
    plan_id: Id | None = None


class Drop(Command, frozen=True):
    """Takes a subtask and its dependents out of a plan that is neither running nor applied."""

    subtask_id: Id
    plan_id: Id | None = None


class Redo(Command, frozen=True):
    """Has a subtask and its dependents done again, with `text` as guidance. A plan may be running if it had failed."""

    subtask_id: Id
    text: Words = ""
    plan_id: Id | None = None


class Answer(Command, frozen=True):
    """Replies to an agent's question."""

    question_id: Id
    text: Words


class Cancel(Command, frozen=True):
    """Stops a plan, or one of its subtasks."""

    plan_id: Id | None = None
    subtask_id: Id | None = None


class Tell(Command, frozen=True):
    """Gives a subtask a word of guidance."""

    subtask_id: Id
    text: str
    plan_id: Id | None = None


class Approve(Command, frozen=True):
    """Lets a call run. With `always`, that subtask may make calls of its kind without asking."""

    approval_id: Id
    always: bool = False


class Deny(Command, frozen=True):
    """Refuses a call. Its agent is told the `reason`."""

    approval_id: Id
    reason: Words = ""


class Resolve(Command, frozen=True):
    """Decides a conflict."""

    conflict_id: Id
    resolution: Choice


class Apply(Command, frozen=True):
    """Merges a plan into the checkout. Gives `Text`."""

    plan_id: Id | None = None
    squash: bool = False
    unchecked: bool = False


class PullRequest(Command, frozen=True):
    """Pushes the plan branch and opens a pull request. Gives its address as `Text`."""

    plan_id: Id | None = None
    remote: Id = "origin"
    draft: bool = False


class Clean(Command, frozen=True):
    """Frees disk. Only with `force` does it remove unmerged work. Gives `Text`."""

    force: bool = False


class CreateConversation(Command, frozen=True):
    """Gives the new `Conversation`."""

    conversation_id: Id | None = None
    title: str = ""


class AddMessage(Command, frozen=True):
    """Adds a message that later plans of the conversation will see. Gives the `Conversation`."""

    conversation_id: Id
    role: Literal["user", "assistant"]
    content: str
    message_id: Id | None = None


class DeleteConversation(Command, frozen=True):
    """Stops a conversation's plans, and takes it off the list."""

    conversation_id: Id


COMMAND_TYPES = tuple(kind for kind in (*Query.__subclasses__(), *Command.__subclasses__()) if kind is not Query)


class Accepted(Struct, frozen=True, tag=True):
    """The command has taken effect, and is stored."""

    plan_id: str | None = None


class Rejected(Struct, frozen=True, tag=True):
    """Nothing was done. `usage` says that the command itself was wrong, whatever the state of things."""

    reason: str
    usage: bool = False


class Events(Struct, frozen=True, tag=True):
    """A page of events, which is empty at the end of the log."""

    events: list[Raw]


class Plans(Struct, frozen=True, tag=True):
    plans: list[PlanRecord]


class Conversations(Struct, frozen=True, tag=True):
    conversations: list[Conversation]


class Text(Struct, frozen=True, tag=True, omit_defaults=True):
    """`note` is a remark on `text`, for a person. The other fields say what `Apply` did."""

    text: str
    note: str = ""
    branch: str | None = None
    changed_files: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


Reply = Accepted | Rejected | Events | Plans | Conversations | Text | Report | Trace | Conversation
