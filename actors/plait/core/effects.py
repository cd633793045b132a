"""The effects that a core can ask for, and their results. Any effect may also end in `Failed`.

An effect names a worktree by its `holder`, so no effect depends on a path of the machine that carries it out.
"""

from typing import Any, Literal

from msgspec import Struct

from plait.core.addresses import Address
from plait_protocol.codes import Reason
from plait_protocol.settings import Price
from plait_protocol.values import (
    Api,
    ChatMessage,
    Delta,
    Excerpt,
    Finding,
    Guides,
    HookResult,
    Image,
    NewTests,
    PackageTests,
    Role,
    Test,
    ToolSpec,
    Usage,
)


class Effect(Struct, frozen=True, tag=True):
    pass


class Result(Struct, frozen=True, tag=True):
    pass


class Finished(Result, frozen=True):
    """The result of an effect that has nothing to report."""


class Failed(Result, frozen=True):
    reason: Reason
    detail: str
    refused: tuple[str, ...] = ()  # the hosts that `setup` was refused, as in `Exited`


class Sleep(Effect, frozen=True):
    until: float


# The model


class CallModel(Effect, frozen=True):
    agent: str
    role: Role
    subtask_id: str | None
    number: int  # the seq of `ModelCallStarted`, so that a retry is a different effect
    model: str
    messages: tuple[ChatMessage, ...]
    tools: tuple[ToolSpec, ...]
    max_output: int
    idle_limit: float
    time_limit: float
    provider: str = ""  # the name of one in the user's settings, or "" for the default
    effort: str = ""
    attempt: int = 0


class ModelReplied(Result, frozen=True):
    """The reply as it came: call ids may be empty or repeated, and arguments need not be JSON."""

    message: ChatMessage
    usage: Usage | None  # None where the server reported none, or all zero
    truncated: bool = False  # by the output limit, or by the model's own if that is lower
    refused_tools: tuple[tuple[str, str], ...] = ()  # the name of each tool that was left out, and why


ModelFailure = Literal[
    # Waiting may cure these.
    "rate_limited",
    "overloaded",  # the provider turns everyone away for now, and generated nothing
    "unavailable",  # the provider failed before it generated anything, or has gone away since its last answer
    "unreachable",  # no connection has ever been made, so the address may be wrong
    "server_error",  # the provider failed, and may have billed the call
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
    """Gets `outside_agent` ready for a prompt in the holder's worktree, continuing `session_id` if it can.

    The agent's process keeps running between turns. Plait ends the process before the worktree is opened again or
    released, before a commit in the middle of a turn, and when the owner gives up the plan.
    """

    holder: Address
    turn: int
    outside_agent: str
    session_id: str
    fork: str | None  # a new session is told which files have changed since this commit
    servers: tuple[str, ...]  # the MCP servers that the agent gets
    tools: tuple[str, ...]  # the tools of those servers, by Plait's names
    read_only: bool
    time_limit: float
    reported: Usage = Usage()  # the session's usage so far, so that the agent's running totals are not charged again
    reported_cost: float = 0.0
    model: str = ""  # the agent keeps its own model or effort unless it offers the one named here
    effort: str = ""
    default_output: int | None = None  # the user's `max-output`, for a call through the gateway that sets no limit


class SessionOpened(Result, frozen=True):
    session_id: str
    continued: bool
    changed: tuple[str, ...] = ()
    metered: bool = False  # the agent's model calls go through the gateway, so no `UsageSeen` follows


class FollowTurn(Effect, frozen=True):
    """Waits for the next thing that an outside agent does in `turn`, which begins with `prompt`.

    The adapter repeats its last result until `after` changes, so a lost result loses nothing. If that result asked for
    permission, `granted` is the answer. With `interrupt`, the turn is cancelled as soon as no tool call is running.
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
    """An outside agent's tool call, mapped to the nearest of Plait's tools. A path inside the worktree is relative."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    asks: bool = False  # the agent asks for permission, and waits for the answer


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
    text: str  # what the agent said after its last tool call
    error_output: str = ""
    background: tuple[str, ...] = ()  # the command lines of the jobs that the agent left running


class LimitReached(Result, frozen=True):
    """The turn has ended, because the agent's provider takes no more calls for now."""

    detail: str
    resets_at: float = 0.0  # when the limit ends, or 0 if the agent did not say


class AwaitAgentCall(Effect, frozen=True):
    """Waits until the holder's agent has a model call at the gateway, and gives the oldest such call.

    The gateway gives the same call again until it is forwarded. `after` makes each wait a different effect.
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
    """Sends a waiting call to the provider, with `max_output` as its limit. The agent gets the answer, even an error.

    Gives `ModelReplied` with an empty message, or `ModelFailed`. Cancelling the effect cuts the call off. If the answer
    makes the agent end its turn, this result arrives before the turn's, so that the core knows the cause.
    """

    holder: Address
    call_id: int
    max_output: int
    idle_limit: float


# Tools


class ReadFiles(Effect, frozen=True):
    """Reads as many of `paths` as fit in `max_chars`, and passes over those that are no text files."""

    holder: Address
    paths: tuple[str, ...]
    max_chars: int


class FilesRead(Result, frozen=True):
    texts: tuple[tuple[str, str], ...] = ()  # each under a title
    excerpts: tuple[Excerpt, ...] = ()
    guides: Guides = ()


class PredictEdit(Effect, frozen=True):
    holder: Address
    call_id: str
    tool: str
    arguments: str


class Predicted(Result, frozen=True):
    digest: str


class UseTool(Effect, frozen=True):
    """Runs a file tool or a host's tool. An edit whose file already has `digest` has happened, and is not repeated.

    `seen` are the digests of the files that the agent has seen whole. Unless `seen` is None, `write_file` refuses to
    replace any other file.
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
    """Runs a shell command. With `background`, a command that is still running after `time_limit` is left to run.

    Plait ends a background command before the holder's worktree is committed, opened again or released, and when the
    owner gives up the plan.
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
    log: str = ""  # if the command still runs in the background, the file that collects its output
    guides: Guides = ()
    waited: float = 0.0  # seconds that the command waited for a Dask worker and its `setup`
    refused: tuple[str, ...] = ()  # the public hosts that the command was refused, and seems to have needed


# The network


class TryHosts(Effect, frozen=True):
    """Finds out which of `hosts` the project itself uses. Those hosts are open without an approval.

    The adapter asks the package managers of the project and of `command`, and then runs `setup` and the check on the
    commit beneath all unapplied work.
    """

    hosts: tuple[str, ...]
    command: str


class HostsOpen(Result, frozen=True):
    hosts: tuple[str, ...]


class OpenHost(Effect, frozen=True):
    """Allows `host` for every plan of the project."""

    host: str


# Worktrees


class OpenWorktree(Effect, frozen=True):
    """Gives the holder a worktree at `commit`, in place of any that it had. No commit means the project folder."""

    holder: Address
    commit: str | None
    usable: bool  # run `copy` and `setup`
    runs_here: bool = False  # the worktree is an outside agent's, so `setup` runs here even if there is a cluster


class Opened(Result, frozen=True):
    path: str


class CommitWorktree(Effect, frozen=True):
    """Commits the holder's files on `parent`, and points `branch` there. Gives `parent` itself if nothing changed."""

    holder: Address
    parent: str
    message: str
    branch: str | None = None
    only: tuple[str, ...] | None = None  # if given, nothing but these paths was written since the worktree was opened


class Committed(Result, frozen=True):
    commit: str
    tree: str = ""


class KeepEdits(Struct, frozen=True):
    """`since` is the commit that the worktree was filled with."""

    since: str
    branch: str
    taken: str | None = None  # the edits as they were when the user last chose `manual`
    resolution: str | None = None  # the commit that resolves the case


class EditsKept(Result, frozen=True):
    used: bool  # all of the edits are in `KeepEdits.resolution`


class ReleaseWorktree(Effect, frozen=True):
    """Gives up the holder's worktree. Gives `UsageSeen` if the holder's outside agent reported more usage as it ended.

    With `keep`, any edits are first committed to `keep.branch`, and the result is then `EditsKept`.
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
    delta: int | None = None  # the index of the step's delta that was taken


class FileConflict(Struct, frozen=True):
    path: str
    kind: str
    ours: str  # each side's diff against the base
    theirs: str
    aliases: tuple[str, ...] = ()  # other paths that the conflict involves, as in a rename
    written_by: str = ""  # the commit that wrote our side of the conflict, if known


class Conflicted(Result, frozen=True):
    """The step's last delta conflicts. `marked` is git's attempt, markers and all, on no branch."""

    marked: str
    conflicts: tuple[FileConflict, ...]


class Built(Result, frozen=True):
    """The result of the effects that follow, up to `Check`. It has the fields of `TreeBuilt`."""

    commits: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    diffs: tuple[str, ...] = ()
    dependent: tuple[str, ...] = ()
    regenerated: tuple[str, ...] = ()


class BuildCandidates(Effect, frozen=True, tag="Draft"):
    """Builds the commits that might resolve a merge conflict with no model, likeliest first."""

    onto: str
    step: Step


class TakeOutEachSide(Effect, frozen=True):
    """Builds two commits for each of `paths`: `candidate` without our part in that file, and without theirs."""

    onto: str
    step: Step
    candidate: str
    paths: tuple[str, ...]


class BuildResolution(Effect, frozen=True, tag="Settle"):
    """Builds the commit that resolves a merge conflict. `picks` takes each path from `ours`, `theirs` or a commit."""

    onto: str
    step: Step
    picks: tuple[tuple[str, str], ...]


class ReplaySteps(Effect, frozen=True, tag="Compose"):
    """Builds the commit of `steps` replayed on `base`, or none if they conflict."""

    base: str
    steps: tuple[Step, ...]


class VetProposal(Effect, frozen=True, tag="Vet"):
    """Finds the faults of `proposed`, which resolves `step`'s conflict with `onto`, or with no step repairs `onto`."""

    proposed: str
    onto: str
    step: Step | None
    base: str
    side_kept: bool = False


class DiffCommits(Effect, frozen=True, tag="Compare"):
    """Gives the diff of each pair of commits."""

    pairs: tuple[tuple[str, str], ...]


class Check(Effect, frozen=True):
    """Runs `command` on `commit`. A failure counts only if no other check of the project ran at the same time.

    For the first `run`, the runner may reuse an earlier pass on the same tree, and with `reuse_failure` a failure too.
    With a `holder`, the command runs in that worktree as it is, and the runner then undoes the command's changes. A
    `parallel` check is one of several that `check-parallel` allows at once, so its failure is reported as it is.

    The runner may leave out the tests that the holder's change `since` a commit cannot reach, or all but `only` those.
    With `may_recall`, a result of an earlier plan will do.
    """

    commit: str | None
    command: str
    run: int = 1
    holder: Address | None = None
    reuse_failure: bool = False
    parallel: bool = False
    since: str | None = None
    only: tuple[Test, ...] = ()
    may_recall: bool = False


class Checked(Result, frozen=True):
    passed: bool
    output: str
    files: tuple[str, ...] = ()  # the files of the commit that a failure's output names
    tree: str = ""  # the commit's tree, unless the worktree held more than that and what `copy` and `setup` made
    changed: tuple[str, ...] = ()  # the tracked files that the command edited
    refused: tuple[str, ...] = ()  # the hosts that a failed check was refused, as in `Exited`
    error: bool = False  # it gave no verdict: `setup` failed, or the command timed out or was killed
    partial: bool = False  # tests were left out
    failed: tuple[Test, ...] = ()  # the tests that a failure's report names


class CrossCheck(Effect, frozen=True):
    """Runs `tests` on `commit`, with the test files that `source` has changed since `fork`. Gives `Checked`."""

    commit: str
    source: str
    fork: str
    command: str
    tests: tuple[Test, ...]


class Inspect(Effect, frozen=True):
    """Looks for findings in the change from `base` to `commit`.

    `steps` are the commits in between, oldest first, each with its subtask, so that a finding can name its subtask.
    `written` are paths that an agent wrote in `holder`'s worktree, which git may have ignored. `intent` is what that
    agent was asked to do, or empty if the work is no agent's.
    """

    base: str
    commit: str
    check: str  # the command, whose own definition may have changed
    steps: tuple[tuple[str, str | None], ...] = ()
    holder: Address | None = None
    written: tuple[str, ...] = ()
    intent: str = ""


class Inspected(Result, frozen=True):
    """The fields of `ResultInspected`. With a `holder`, those of `WorkInspected` in place of `with_old_tests`."""

    changed_files: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    tests: tuple[tuple[str, str | None], ...] = ()
    with_old_tests: str | None = None
    new_tests: NewTests | None = None
    has_hooks: bool = False
    packages: tuple[PackageTests, ...] = ()

    @property
    def commits(self) -> list[str]:
        """The commits that were built for later runs of the check."""
        new = (self.new_tests.without_code, self.new_tests.made_to_fail) if self.new_tests else ()
        return list(filter(None, (self.with_old_tests, *new, *(each.made_to_fail for each in self.packages))))


class RunHooks(Effect, frozen=True):
    """Runs the user's pre-commit and commit-msg hooks in a fresh worktree, as if `commit` were being made on `parent`.

    With `unconfined`, the user has agreed that the work's code may run with no sandbox.
    """

    parent: str
    commit: str
    unconfined: bool = False


class HooksRan(Result, frozen=True):
    results: tuple[HookResult, ...]


class MoveBranch(Effect, frozen=True):
    """Points the plan branch at `commit`, provided that it is missing or at one of `known`."""

    commit: str
    known: tuple[str, ...]
