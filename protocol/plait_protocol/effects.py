"""What a core can ask to have done, and what comes back. Any effect may also end in `Failed`.

A worktree is named by its `holder`, so no effect depends on a path of the machine that carries it out.
"""

from typing import Literal

from msgspec import Struct

from plait_protocol.values import ChatMessage, Delta, Role, ToolSpec, Usage


class Effect(Struct, frozen=True, tag=True):
    pass


class Result(Struct, frozen=True, tag=True):
    pass


class Finished(Result, frozen=True):
    """The result of an effect that has nothing to report."""


class Failed(Result, frozen=True):
    reason: str
    detail: str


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


class ModelReplied(Result, frozen=True):
    """The reply as it came: call ids may be empty or repeated, and arguments need not be JSON."""

    message: ChatMessage
    usage: Usage | None  # None where the server reported none, or all zero
    truncated: bool = False  # by the output limit


ModelFailure = Literal[
    "rate_limited",
    "unreachable",  # nothing was sent
    "server_error",
    "cut",  # the stream or the connection ended early
    "renegotiated",  # the server refused a parameter, and the next try does without
    "context_overflow",
    "bad_key",
    "bad_model",
    "refused",  # any other 4xx
    "timeout",
    "max_time",
]


class ModelFailed(Result, frozen=True):
    failure: ModelFailure
    detail: str = ""
    retry_after: float = 0.0


# Tools


class ForeseeEdit(Effect, frozen=True):
    holder: str
    call_id: str
    tool: str
    arguments: str


class Foreseen(Result, frozen=True):
    digest: str


class UseTool(Effect, frozen=True):
    """A file tool or a host's. An edit whose file already has `digest` has happened, and is not made again."""

    holder: str
    call_id: str
    tool: str
    arguments: str
    max_chars: int
    time_limit: float
    digest: str = ""


class ToolAnswered(Result, frozen=True):
    text: str
    error: bool = False


class RunCommand(Effect, frozen=True):
    holder: str
    call_id: str
    command: str
    max_chars: int
    time_limit: float
    network: bool = False
    by_user: bool = False


class Exited(Result, frozen=True):
    code: int
    output: str
    timed_out: bool = False


# Worktrees


class OpenWorktree(Effect, frozen=True):
    """Gives the holder a worktree at `commit`, whatever it had. With no commit that is the project folder."""

    holder: str
    commit: str | None
    usable: bool  # run `copy` and `setup`


class Opened(Result, frozen=True):
    path: str


class Seal(Effect, frozen=True):
    """Commits the holder's files on `parent`, and points `branch` there. If nothing changed, that is `parent`."""

    holder: str
    parent: str
    message: str
    branch: str | None = None


class Sealed(Result, frozen=True):
    commit: str


class ReleaseWorktree(Effect, frozen=True):
    holder: str


# Merging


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


class Clash(Struct, frozen=True):
    path: str
    kind: str
    ours: str  # each side's diff against the base
    theirs: str
    aliases: tuple[str, ...] = ()  # other paths that the clash involves, as in a rename
    rival: str = ""  # the commit that wrote our side of it, where that is known


class Clashed(Result, frozen=True):
    """The step's last delta clashes. `marked` is git's attempt, markers and all, on no branch."""

    marked: str
    clashes: tuple[Clash, ...]


class Built(Result, frozen=True):
    """The result of the five effects below."""

    commits: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    diffs: tuple[str, ...] = ()


class Draft(Effect, frozen=True):
    """Builds the commits that might settle a clashing merge with no model, likeliest first."""

    onto: str
    step: Step


class Settle(Effect, frozen=True):
    """Builds a clashing merge's commit. Each path is taken from `ours`, from `theirs` or from a commit."""

    onto: str
    step: Step
    picks: tuple[tuple[str, str], ...]


class Compose(Effect, frozen=True):
    """Builds the commit of `steps` replayed on `base`, or none if they clash."""

    base: str
    steps: tuple[Step, ...]


class Vet(Effect, frozen=True):
    """Finds the faults of `proposed`, as a resolution of the step's clash with `onto` or else as a repair of `onto`."""

    proposed: str
    onto: str
    step: Step | None
    base: str
    side_kept: bool = False


class Compare(Effect, frozen=True):
    """Gives the diff of each pair of commits."""

    pairs: tuple[tuple[str, str], ...]


class Check(Effect, frozen=True):
    commit: str | None
    command: str
    run: int = 1


class Checked(Result, frozen=True):
    passed: bool
    output: str
    files: tuple[str, ...] = ()


class MoveBranch(Effect, frozen=True):
    """Points the plan branch at `commit`, provided that it is missing or at one of `known`."""

    commit: str
    known: tuple[str, ...]
