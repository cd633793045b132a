"""What a core can ask to have done, and what comes back. Any effect may also end in `Failed`.

A worktree is named by its `holder`, so no effect depends on a path of the machine that carries it out.
"""

from typing import Any, Literal

from msgspec import Struct

from plait.core.addresses import Address
from plait_protocol.codes import Reason
from plait_protocol.settings import Price
from plait_protocol.values import Api, ChatMessage, Delta, Excerpt, Finding, Guides, Image, Role, ToolSpec, Usage


class Effect(Struct, frozen=True, tag=True):
    pass


class Result(Struct, frozen=True, tag=True):
    pass


class Finished(Result, frozen=True):
    """The result of an effect that has nothing to report."""


class Failed(Result, frozen=True):
    reason: Reason
    detail: str
    refused: tuple[str, ...] = ()  # as in `Exited`, to `setup`


class Sleep(Effect, frozen=True):
    until: float


# The model


class CallModel(Effect, frozen=True):
    agent: str
    role: Role
    subtask_id: str | None
    number: int  # tells a second try from the first
    model: str
    messages: tuple[ChatMessage, ...]
    tools: tuple[ToolSpec, ...]
    max_output: int
    idle_limit: float
    time_limit: float
    provider: str = ""  # the name of one in the user's settings, or "" for the default
    effort: str = ""


class ModelReplied(Result, frozen=True):
    """The reply as it came: call ids may be empty or repeated, and arguments need not be JSON."""

    message: ChatMessage
    usage: Usage | None  # None where the server reported none, or all zero
    truncated: bool = False  # by the output limit, or by the model's own if that is lower


ModelFailure = Literal[
    # Waiting may cure these.
    "rate_limited",
    "overloaded",  # the provider turns everyone away for now, and generated nothing
    "unavailable",  # it failed this call before it generated anything, or has gone away since it last answered
    "unreachable",  # no connection has ever been made, so the address may be wrong
    "server_error",  # it failed, and may have billed the call
    "cut",  # the stream or the connection ended early
    "timeout",  # not one byte came for `idle_limit`
    # The next try must differ.
    "renegotiated",  # the server refused a part of the request, and the next try does without
    "malformed_call",  # the server could not read the model's tool call
    "context_overflow",
    # The user must act.
    "bad_key",
    "no_credit",
    "bad_model",
    "wrong_api",
    "refusal",  # the model or the provider's moderation declined
    "refused",  # any other 4xx
    "max_time",
]


class ModelFailed(Result, frozen=True):
    failure: ModelFailure
    detail: str = ""  # one line, which names the endpoint and the next step
    retry_after: float = 0.0
    usage: Usage | None = None  # where the call ran to its end, as a refusal does


# Outside agents


class OpenSession(Effect, frozen=True):
    """Has `outside_agent` ready for a prompt in the holder's worktree: in the session `session_id` if it can be.

    It keeps running between turns. It is ended before the worktree is opened again or released, before a commit if it
    is in a turn, and when the plan leaves its owner.
    """

    holder: Address
    turn: int
    outside_agent: str
    session_id: str
    fork: str | None  # to tell a new session what has changed since
    servers: tuple[str, ...]  # the MCP servers that it gets
    tools: tuple[str, ...]  # and their tools, by Plait's names
    read_only: bool
    time_limit: float
    reported: Usage = Usage()  # in that session so far, so that its running totals are not charged again
    reported_cost: float = 0.0
    model: str = ""  # it takes these two where it offers that value, and otherwise keeps its own
    effort: str = ""
    default_output: int | None = None  # the user's `max-output`, for a call through the gateway that sets no limit


class SessionOpened(Result, frozen=True):
    session_id: str
    continued: bool
    changed: tuple[str, ...] = ()
    metered: bool = False  # its model calls come to the gateway, so it gives no `UsageSeen`


class FollowTurn(Effect, frozen=True):
    """Gives the next thing that the agent does in `turn`, which begins with `prompt`.

    Until `after` changes it gives the same again, so a lost result loses nothing. `granted` answers the last one, if
    that asked for permission. With `interrupt`, the turn is cancelled as soon as no call runs.
    """

    holder: Address
    turn: int
    prompt: str
    after: int
    granted: bool
    interrupt: bool
    idle_limit: float
    call_limit: float  # in place of `idle_limit`, while a call runs
    deadline: float


class Spoke(Result, frozen=True):
    text: str


class CallBegan(Result, frozen=True):
    """An outside agent's call, as the nearest of Plait's tools. A path inside the worktree is relative."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    asks: bool = False  # for permission, and so waits


class CallEnded(Result, frozen=True):
    call_id: str
    result: str
    error: bool = False
    refused: tuple[str, ...] = ()  # all the public hosts that the agent has been refused, for whatever purpose


class UsageSeen(Result, frozen=True):
    usage: Usage
    cost: float | None = None


class TurnEnded(Result, frozen=True):
    stop_reason: str
    text: str  # what it said after its last call
    error_output: str = ""
    background: tuple[str, ...] = ()  # the command lines of the jobs that it has left running


class LimitReached(Result, frozen=True):
    """The turn has ended, because the agent's provider takes no more calls for now."""

    detail: str
    resets_at: float = 0.0  # where it says when


class AwaitAgentCall(Effect, frozen=True):
    """Gives the oldest model call that waits at the gateway for the holder's agent, once there is one.

    It gives the same again until that call is forwarded. `after` tells one wait from the next.
    """

    holder: Address
    after: int


class AgentCallWaiting(Result, frozen=True):
    call_id: int
    api: Api
    address: str  # of the provider, as in `ModelProfile`
    model: str
    prompt_bound: int  # tokens
    max_output: int  # the limit that the agent set, or else the one that the gateway would set
    price: Price | None


class ForwardAgentCall(Effect, frozen=True):
    """Sends a waiting call on, with that output limit. The agent gets the provider's answer, an error too.

    Gives `ModelReplied` with an empty message, or `ModelFailed`. Cancelling it cuts the call off. Its result comes
    before that of a turn which the answer made the agent end, so that the core knows why it did.
    """

    holder: Address
    call_id: int
    max_output: int
    idle_limit: float


# Tools


class PredictEdit(Effect, frozen=True):
    holder: Address
    call_id: str
    tool: str
    arguments: str


class Predicted(Result, frozen=True):
    digest: str


class UseTool(Effect, frozen=True):
    """A file tool or a host's. An edit whose file already has `digest` has happened, and is not made again.

    `seen` are the digests of the files that the agent has seen whole. Unless it is None, `write_file` replaces
    no other.
    """

    holder: Address
    call_id: str
    tool: str
    arguments: str
    max_chars: int
    time_limit: float
    digest: str = ""
    seen: frozenset[str] | None = None


class ToolAnswered(Result, frozen=True):
    text: str
    error: bool = False
    images: tuple[Image, ...] = ()
    excerpt: Excerpt | None = None  # what the agent now knows of the file that it read or edited
    guides: Guides = ()  # of the folders that the call touched, short of the root
    overlaps: tuple[str, ...] = ()  # the paragraphs of `text` that describe siblings' changes


class RunCommand(Effect, frozen=True):
    """With `background`, a command that is still running after `time_limit` is left to run.

    It is ended before its holder's worktree is committed, opened again or released, and when the plan leaves its owner.
    """

    holder: Address
    call_id: str
    command: str
    max_chars: int
    time_limit: float
    by_user: bool = False
    background: bool = False


class Exited(Result, frozen=True):
    code: int
    output: str
    timed_out: bool = False
    log: str = ""  # set while it still runs in the background: where later commands find its output
    guides: Guides = ()
    waited: float = 0.0  # seconds before it began, for a worker and its `setup`
    refused: tuple[str, ...] = ()  # the public hosts that it was refused, and seems to have needed


# The network


class TryHosts(Effect, frozen=True):
    """Finds out which of these hosts the project uses by itself, and so are open.

    It asks the package managers of the project and of `command`, and then runs `setup` and the check on the commit
    beneath all unapplied work.
    """

    hosts: tuple[str, ...]
    command: str


class HostsOpen(Result, frozen=True):
    hosts: tuple[str, ...]


class OpenHost(Effect, frozen=True):
    """Opens it in the project, for every plan."""

    host: str


# Worktrees


class OpenWorktree(Effect, frozen=True):
    """Gives the holder a worktree at `commit`, whatever it had. With no commit that is the project folder."""

    holder: Address
    commit: str | None
    usable: bool  # run `copy` and `setup`
    runs_here: bool = False  # it is for an outside agent, which needs `setup` here even where there is a cluster


class Opened(Result, frozen=True):
    path: str


class CommitWorktree(Effect, frozen=True):
    """Commits the holder's files on `parent`, and points `branch` there. If nothing changed, that is `parent`."""

    holder: Address
    parent: str
    message: str
    branch: str | None = None
    only: tuple[str, ...] | None = None  # if given, nothing but these paths was written since the worktree was opened


class Committed(Result, frozen=True):
    commit: str
    tree: str = ""


class KeepEdits(Struct, frozen=True):
    since: str  # a commit
    branch: str


class ReleaseWorktree(Effect, frozen=True):
    """Gives `UsageSeen` if the holder's outside agent reported more as it was ended.

    With `keep`, any edits are first put on that branch, and it then gives `Committed`.
    """

    holder: Address
    keep: KeepEdits | None = None


# Merging
#
# The Merger records a result under a hash of its effect's JSON, so the tags and fields of `Step` and of the effects
# that give `Built` are part of the journal's format.


class Step(Struct, frozen=True):
    """One commit of the plan branch. The first of `deltas` that merges cleanly is taken."""

    deltas: tuple[Delta, ...]
    message: str


class Merge(Effect, frozen=True):
    onto: str
    step: Step


class Merged(Result, frozen=True):
    commit: str
    paths: tuple[str, ...]


class FileConflict(Struct, frozen=True):
    path: str
    kind: str
    ours: str  # each side's diff against the base
    theirs: str
    aliases: tuple[str, ...] = ()  # other paths that the clash involves, as in a rename
    written_by: str = ""  # the commit that wrote our side of it, where that is known


class Conflicted(Result, frozen=True):
    """The step's last delta conflicts. `marked` is git's attempt, markers and all, on no branch."""

    marked: str
    conflicts: tuple[FileConflict, ...]


class Built(Result, frozen=True):
    """The result of the five effects that follow."""

    commits: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    diffs: tuple[str, ...] = ()


class BuildCandidates(Effect, frozen=True, tag="Draft"):
    """Builds the commits that might settle a clashing merge with no model, likeliest first."""

    onto: str
    step: Step


class BuildResolution(Effect, frozen=True, tag="Settle"):
    """Builds a clashing merge's commit. Each path is taken from `ours`, from `theirs` or from a commit."""

    onto: str
    step: Step
    picks: tuple[tuple[str, str], ...]


class ReplaySteps(Effect, frozen=True, tag="Compose"):
    """Builds the commit of `steps` replayed on `base`, or none if they clash."""

    base: str
    steps: tuple[Step, ...]


class VetProposal(Effect, frozen=True, tag="Vet"):
    """Finds the faults of `proposed`, as a resolution of the step's clash with `onto` or else as a repair of `onto`."""

    proposed: str
    onto: str
    step: Step | None
    base: str
    side_kept: bool = False


class DiffCommits(Effect, frozen=True, tag="Compare"):
    """Gives the diff of each pair of commits."""

    pairs: tuple[tuple[str, str], ...]


class Check(Effect, frozen=True):
    """Runs `command` on `commit`. A failure is reported only from a run with no other check of the project beside it.

    The first `run` may be answered with an earlier pass on the same tree, and with `reuse_failure` by a failure too.
    With a `holder`, it runs in that worktree as it is, and takes back what it changed there.
    One that is `parallel` is among several that `check-parallel` allows at once, and its failure is reported as it is.
    """

    commit: str | None
    command: str
    run: int = 1
    holder: Address | None = None
    reuse_failure: bool = False
    parallel: bool = False


class Checked(Result, frozen=True):
    passed: bool
    output: str
    files: tuple[str, ...] = ()  # of the commit, that a failure's output names
    tree: str = ""  # the commit's, if the worktree held nothing else but what `copy` and `setup` made
    changed: tuple[str, ...] = ()  # the tracked files that the command edited
    refused: tuple[str, ...] = ()  # as in `Exited`, if it failed


class Inspect(Effect, frozen=True):
    """Looks over the change from `base` to `commit`, for findings.

    `steps` are the commits in between, oldest first, each with its subtask: a finding names the one that brought it in.
    `written` are paths that an agent wrote in `holder`'s worktree, which git may have ignored.
    """

    base: str
    commit: str
    check: str  # the command, whose own definition may have changed
    steps: tuple[tuple[str, str | None], ...] = ()
    holder: Address | None = None
    written: tuple[str, ...] = ()


class Inspected(Result, frozen=True):
    """Its fields are those of `ResultInspected`. With a `holder`, there is no commit `with_old_tests`."""

    changed_files: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    tests: tuple[tuple[str, str | None], ...] = ()
    with_old_tests: str | None = None


class MoveBranch(Effect, frozen=True):
    """Points the plan branch at `commit`, provided that it is missing or at one of `known`."""

    commit: str
    known: tuple[str, ...]
