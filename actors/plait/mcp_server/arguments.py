"""What each tool takes. A model reads these docstrings and descriptions, and can give no field that is not here."""

import inspect
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from plait.core.plan.validation import drop_nulls
from plait_protocol.errors import UsageError

DEFAULT_TIMEOUT = 45  # seconds; clients usually give up on a call after 60
_COMMAND_FIELDS = ("run", "verify", "check", "setup")

PlanId = Annotated[str, Meta(min_length=1, description="As `run` or `merge` gave it.")]
Base = Annotated[str, Meta(description="The branch or commit to start from. By default, HEAD.")]
Seen = Annotated[
    int, Meta(ge=0, description="The `seq` of the status that you read. If that is out of date, the call is refused.")
]
Offset = Annotated[int, Meta(ge=0, description="The `next_offset` of the page before.")]


class Arguments(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


A = TypeVar("A", bound=Arguments)


class Subtask(Arguments):
    """One agent's work, in a git worktree of its own."""

    # Each field becomes the field of `SubtaskSpec` that has its name.
    id: Annotated[str, Meta(description="A short name, unique in the plan.")]
    intent: Annotated[str, Meta(description="What to do, in full. Its agent cannot see your conversation.")]
    deps: Annotated[tuple[str, ...], Meta(description="The ids of the subtasks whose work it needs first.")] = ()
    files: Annotated[tuple[str, ...], Meta(description="The paths that it expects to write.")] = ()
    persona: Annotated[str, Meta(description="coder, architect, tester, reviewer, or one of the user's.")] = "coder"
    tools: Annotated[tuple[str, ...], Meta(description="By default, the persona's.")] | UnsetType = UNSET


class Plan(Arguments):
    """Your own split of the work. Subtasks run at once unless `deps` orders them, so give them different files."""

    subtasks: tuple[Subtask, ...]
    request: Annotated[str, Meta(description="The goal of the whole plan.")] = ""
    notes: Annotated[str, Meta(description="What all subtasks must agree on, such as names and signatures.")] = ""


class Run(Arguments):
    """Starts coding agents on a task, in parallel, and returns a `plan_id` at once. Call `wait` next.

    Give a `request` for Plait to split, or a `plan` that you have split. The agents start from the last commit, and
    do not see uncommitted changes. Their work is merged into a new branch, where the project's check runs. The user's
    checkout does not change. A plan cannot hold shell commands or settings.
    """

    request: Annotated[str, Meta(description="What to do, in full. The agents cannot see your conversation.")] = ""
    plan: Plan | UnsetType = UNSET
    base: Base = ""
    follow_up: Annotated[str, Meta(description="The id of an ended plan, to build on its unapplied work.")] = ""


class Merge(Arguments):
    """Starts merging existing git branches into one new, checked branch, and returns a `plan_id`. Call `wait` next.

    The branches and the user's checkout do not change. A conflict that Plait cannot settle waits for the user.
    """

    branches: Annotated[tuple[str, ...], Meta(min_length=1, description="Their names, in the order to merge them.")]
    base: Base = ""


class Wait(Arguments):
    """Waits until a plan ends, pauses or `timeout` passes, and returns its status record. Read `state` and `next`.

    `state` is one of:
    - running: the time limit passed, and the plan goes on. Call `wait` again.
    - paused: it needs the user, for an approval, a conflict, more budget or a provider's limit. Show them the
      `plait` commands in `next`.
    - interrupted: no process runs it. The user can carry it on with `plait resume`.
    - done: the work is on `plan.branch`. Report `plan.check`, any `findings` and any subtask that failed. The user
      takes the work with `plait apply`.
    - error: it failed or was cancelled, and `next` says why.
    """

    plan_id: PlanId
    timeout: Annotated[float, Meta(ge=0, description="Seconds. Stay below your limit on a call.")] = DEFAULT_TIMEOUT
    through_pause: Annotated[
        bool, Meta(description="Go on waiting while it is paused. Use it only after telling the user what to decide.")
    ] = False


class Status(Arguments):
    """Returns a plan's status record at once, as `wait` describes it.

    Long texts and lists are shortened, and `cut` names them. Give one of those names as `part` to read it whole.
    """

    plan_id: Annotated[str, Meta(description="By default, the project's newest plan.")] = ""
    part: Annotated[str, Meta(description="A path in the record, such as subtasks/0/output. It comes in pages.")] = ""
    offset: Offset = 0


class Diff(Arguments):
    """Returns the change that `plait apply` would bring, or one subtask's change, as a unified diff.

    A long diff comes in pages, until `next_offset` is null. For a large change, ask for `stat`, and then for `paths`.
    """

    plan_id: PlanId
    subtask_id: Annotated[str, Meta(description="Only what this subtask changed, once it has ended.")] = ""
    paths: Annotated[tuple[str, ...], Meta(description="Only these files or folders, from the repository's root.")] = ()
    stat: Annotated[bool, Meta(description="Only list the files, and how many lines changed.")] = False
    offset: Offset = 0


class Tell(Arguments):
    """Gives guidance to a subtask that has not ended. Its agent reads it before its next step. It approves nothing."""

    plan_id: PlanId
    subtask_id: Annotated[str, Meta(min_length=1, description="Its `id` in the status record.")]
    text: Annotated[str, Meta(min_length=1, description="What its agent should know, or do differently.")]
    seen: Seen | UnsetType = UNSET


class Cancel(Arguments):
    """Stops a plan, or one subtask and those that depend on it. No finished work is deleted."""

    plan_id: PlanId
    subtask_id: Annotated[str, Meta(min_length=1, description="Only this subtask.")] | UnsetType = UNSET
    seen: Seen | UnsetType = UNSET


def parse(given: dict[str, Any], kind: type[A]) -> A:
    """Refuses an unknown field, so that a caller never believes that one took effect."""
    drop_nulls(given)
    if "settings" in given:
        raise UsageError("A call cannot set settings. The user sets them, as flags of `plait mcp` or in their files.")
    if isinstance(plan := given.get("plan"), dict):
        drop_nulls(plan)
        _refuse_shell_commands(plan)
    _refuse_shell_commands(given)
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"The arguments are not valid: {error}. The tool's input schema lists them.") from error


def schema(kind: type[Arguments]) -> dict[str, Any]:
    """The JSON Schema, with each `$ref` written out, since not every client follows one."""
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if name := node.get("$ref"):
            node = definitions[name]
        return {key: inlined(value) for key, value in node.items()}

    return {key: value for key, value in inlined(root).items() if key not in ("title", "description")}


def description(kind: type[Arguments]) -> str:
    return inspect.cleandoc(kind.__doc__ or "")


def _refuse_shell_commands(given: dict[str, Any]) -> None:
    """These are unknown fields too, but a caller that knows plan files and settings should hear why."""
    subtasks = given.get("subtasks")
    for table in (given, *(subtasks if isinstance(subtasks, list) else ())):
        if isinstance(table, dict) and (fields := [field for field in _COMMAND_FIELDS if field in table]):
            raise UsageError(
                f"A call cannot have `{fields[0]}`: that command would run with no approval. Say what to run in the "
                "request or in a subtask's `intent`, or have the user start the plan with `plait run`."
            )
