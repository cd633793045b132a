"""Everything that can happen. A plan's state is stored only as events, and every event is public.

A stored event must stay readable. Give a new field a default, and where that would be wrong for an event that is
already stored, fill the field in with `upgrades`.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any, Literal

import msgspec
from msgspec import Struct

from plait_protocol.codes import FindingKind, Reason
from plait_protocol.settings import ModelProfile, Price, Settings
from plait_protocol.upgrades import UPGRADES
from plait_protocol.values import (
    Abort,
    AllowedBy,
    Api,
    ChatMessage,
    CheckStatus,
    Choice,
    Comment,
    Delta,
    EarlierWork,
    Evidence,
    Excerpt,
    Finding,
    ForkWarning,
    Guides,
    HookResult,
    Image,
    Limit,
    NewTests,
    Notice,
    PackageTests,
    Plan,
    PlanStatus,
    Recommendation,
    Resolver,
    Risk,
    Role,
    Round,
    SubtaskSpec,
    SubtaskStatus,
    Test,
    TicketStatus,
    ToolSpec,
    Usage,
    Wait,
    WorkEvidence,
    WorkRun,
)


class Event(Struct, frozen=True, kw_only=True, tag=True):
    """What every event has. The journal sets `seq`; `at` is in seconds since 1970."""

    seq: int = 0
    at: float = 0.0
    conversation_id: str = ""
    plan_id: str | None = None
    subtask_id: str | None = None

    @property
    def type(self) -> str:
        return self.__class__.__name__


class AttemptEvent(Event, frozen=True, kw_only=True):
    """An event of one attempt at a subtask. `agent` is `attempt/<number>/<id>` for one of several, or else empty."""

    agent: str = ""


class AiTextDelta(Struct, frozen=True, kw_only=True, tag=True):
    """A piece of a model's reply as it streams. It is live only, and has no `seq`."""

    at: float
    conversation_id: str
    plan_id: str
    subtask_id: str | None
    agent: str
    text: str

    @property
    def type(self) -> str:
        return "AiTextDelta"


# Conversations


class ConversationCreated(Event, frozen=True):
    """A conversation begins, or begins anew after its deletion."""

    title: str = ""


class ConversationDeleted(Event, frozen=True):
    """A conversation is no longer listed or continued."""


class MessageAdded(Event, frozen=True):
    """A message in the main conversation: a request, a plan's summary, or a host's own."""

    message_id: str
    role: Literal["user", "assistant"]
    content: str


# Plans


class PlanOpened(Event, frozen=True):
    """A request is accepted. With no `base`, the plan works in the project folder.

    In a git repository, `obstacle` then says why no worktree can be made.
    """

    request: str
    user_message_id: str
    base: str | None
    plan: Plan | None = None
    guide: str = ""
    history: tuple[ChatMessage, ...] = ()
    obstacle: str = ""
    warnings: tuple[str, ...] = ()
    dry_run: bool = False
    folder: str = ""  # the part of the repository that Plait was started in, if that is a project of its own
    file_map: str = ""  # for the planner
    changed_earlier: tuple[str, ...] = ()  # the files that the conversation's earlier plans changed
    earlier_work: EarlierWork | None = None
    ticket: str = ""  # the address of the ticket that the request comes from
    skills: str = ""  # a line for each of the project's skills
    histories: dict[str, str] = {}  # by subtask: what its agent did in earlier plans
    base_name: str = ""  # for a merge of existing branches: what its conflicts call the base
    fork_warnings: tuple[ForkWarning, ...] = ()  # those of `warnings` that may stop being true


class PlanTakenUp(Event, frozen=True):
    """A process becomes the plan's owner, at the start or on a resume, under these settings."""

    settings: Settings
    confined: bool = False
    host_tools: tuple[ToolSpec, ...] = ()
    standing_rules: tuple[str, ...] = ()  # the `allow` rules from the user's file, which a resume reloads
    models: dict[str, ModelProfile] = {}  # by persona, and under "" the plan's own
    default_budget: bool = False  # nobody has set `budget`. Until someone does, cache reads count a tenth
    given: tuple[str, ...] = ()  # the settings that a file, a variable or a flag set, even if to the default
    flags: tuple[str, ...] = ()  # the settings that a flag set
    attended: bool = False  # the host says that a person is there
    work_run: WorkRun | None = None


class BudgetChanged(Event, frozen=True):
    """A running plan gets a new budget or cost limit. A null `max_cost` leaves the cost limit as it was."""

    budget: int
    max_cost: float | None = None
    default_budget: bool = False  # as in `PlanTakenUp`


class PlanRejected(Event, frozen=True):
    """The planner is sent back to work. Only earlier releases set `usable`: a valid plan that risked conflicts."""

    faults: tuple[str, ...]
    usable: Plan | None = None


class LayerItem(Struct, frozen=True):
    id: str
    persona: str
    intent: str
    status: SubtaskStatus = "pending"


class AiPlanCreated(Event, frozen=True):
    """The plan exists. `source` is `single` where one agent does the whole request; `why` says if planning failed."""

    layers: tuple[tuple[LayerItem, ...], ...]
    plan: Plan
    source: Literal["given", "planner", "single"]
    why: str = ""


class RequestAnswered(Event, frozen=True):
    """The request was only a question. This is the planner's reply, and there is no plan and no branch."""

    text: str


class PlanProposed(Event, frozen=True):
    """The plan waits for a person to accept it. `note` is the planner's reply to a revision that it did not make."""

    note: str = ""


class RevisionRequested(Event, frozen=True):
    """A person sends the proposed plan back to the planner."""

    text: str


class PlanAccepted(Event, frozen=True):
    """The proposed plan may start."""


class ReplanStarted(Event, frozen=True):
    """The planner is asked what to do about the `failed` subtasks. The planner sees the files of `commit`."""

    failed: tuple[str, ...]
    commit: str | None


class PlanAmended(Event, frozen=True):
    """The plan changes. `plan` is the whole new plan, or null if the graph stays as it is.

    `removed` had not started, and are gone. `replaced` had failed, and no longer count. The work of `dropped` and
    `restarted` leaves the plan branch, and `restarted` run again.
    """

    by: Literal["user", "planner"]
    plan: Plan | None = None
    removed: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    restarted: tuple[str, ...] = ()


class PlanStatusChanged(Event, frozen=True):
    """The plan starts executing or merging. New work can take a plan back from merging to executing."""

    status: PlanStatus


class AiPlanPaused(Event, frozen=True):
    """Nothing can move until a person decides. Ignore this pause if the user decided something after `seen`."""

    waiting_for: tuple[Wait, ...]
    seen: int = 0


class AiPlanResumed(Event, frozen=True):
    """The pause is over. `waiting_for` is what the plan had waited for."""

    waiting_for: tuple[Wait, ...] = ()


class PlanStopping(Event, frozen=True):
    """The plan is cancelled or cannot go on. It ends once its subtasks have committed their work."""

    reason: Reason
    detail: str = ""


class PlanReopened(Event, frozen=True):
    """A resume or an amendment takes the plan back from its end, or from merging.

    A plan that had `crashed` goes on where it was.
    """

    status: PlanStatus
    crashed: bool = False


class AiCompleted(Event, frozen=True):
    """The plan has ended. `redundant` maps the subtask branches that the plan branch now holds to their commits."""

    status: Literal["done", "error"]
    reason: Reason | None = None
    detail: str = ""
    summary: str = ""
    redundant: dict[str, str] = {}


class PlanApplied(Event, frozen=True):
    """The plan branch is merged into the user's checkout. `unchecked` says that the check did not pass on `commit`."""

    commit: str
    unchecked: bool = False


class PlanPushed(Event, frozen=True):
    """The work of the commit `source` is on `branch` of `remote`, and in the pull request at `url`."""

    remote: str
    branch: str
    source: str
    url: str
    step: str = ""  # set if the pull request has only that step of the plan


class FindingReported(AttemptEvent, frozen=True):
    """A finding is reported. It no longer counts once its subtask is dropped or runs again.

    A finding about the plan's final `commit` no longer counts once the plan is reopened.
    """

    kind: FindingKind
    path: str | None
    detail: str
    commit: str | None = None
    only_in_history: bool = False
    from_earlier_plan: bool = False
    blocks: bool = False

    @classmethod
    def of(cls, finding: Finding, commit: str | None = None) -> "FindingReported":
        return cls(**msgspec.structs.asdict(finding), commit=commit)

    @property
    def finding(self) -> Finding:
        return Finding(**{name: getattr(self, name) for name in Finding.__struct_fields__})


# Subtasks


class SubtaskAssigned(AttemptEvent, frozen=True):
    """A subtask may start from `fork`, once it has a slot. With `carry_on` its agent keeps its history.

    That continues a stopped attempt, unless the subtask's work has landed and is `sent_back` with that message. The
    agent then adds to its work, in a new attempt whose fork has everything that has landed.
    """

    spec: SubtaskSpec
    number: int
    fork: str | None
    branch: str | None
    notes: str = ""
    answers: tuple[tuple[str, str], ...] = ()
    carry_on: bool = False
    outline: str = ""  # the plan's subtasks, with their intents and files
    changed: tuple[tuple[str, tuple[str, ...]], ...] = ()  # the files that each dependency changed
    expects_change: bool = False
    attempt: int = 0  # numbered from 1. Earlier releases stored no number, so 0 means the newest attempt
    sent_back: str = ""
    planners_files: tuple[str, ...] = ()  # that the planner has read
    is_last: bool = False  # its work may be the plan's result as it is, since its fork has all the other work
    worker: str = ""  # the persona, outside agent or model that takes the place of the subtask's own
    tried: str = ""  # what other agents have tried before
    escalated: bool = False
    has_fallback: bool = False  # `escalate-to` takes over if it fails


class AiSubTaskStatusChanged(Event, frozen=True):
    """A subtask's status changes."""

    status: SubtaskStatus
    persona_id: str
    reason: Reason | None = None
    detail: str = ""


class AiSubFlowStarted(AttemptEvent, frozen=True):
    """A subtask has its slot, and runs. In the names of events, a sub-flow is a running subtask."""

    goal: str


class SubtaskTold(AttemptEvent, frozen=True):
    """A person gives a subtask guidance for its next turn."""

    text: str


class SubtaskStopping(AttemptEvent, frozen=True):
    """A subtask is told to stop, and to put its work on its branch."""

    reason: Reason


class WorkSealed(AttemptEvent, frozen=True):
    """A subtask's work is committed to its branch. With `error` the commit failed, and the work is in the worktree."""

    commit: str | None
    error: str = ""
    lost: bool = False  # the worktree is gone
    tree: str = ""


class WorkInspected(AttemptEvent, frozen=True):
    """A subtask's commit was inspected. Its agent may still fix these `findings`."""

    commit: str
    findings: tuple[Finding, ...] = ()
    new_tests: NewTests | None = None
    has_hooks: bool = False  # the user has commit hooks


class VerifyFinished(AttemptEvent, frozen=True):
    """A subtask's `verify` command ran on its commit, or on its fork. `tree` is as in `CheckFinished`.

    With `error`, the command could not be run.
    """

    commit: str
    command: str
    passed: bool
    output: str
    tree: str = ""
    error: bool = False
    changed: tuple[str, ...] = ()  # the tracked files that the command edited
    partial: bool = False  # only some tests ran: those that the work can reach, or on the fork `only` those
    only: tuple[Test, ...] = ()
    failed: tuple[Test, ...] = ()  # the tests that a failure's report names


class NewTestsRan(AttemptEvent, frozen=True):
    """`command` ran on one of the commits of a subtask's `NewTests`, where it should fail.

    `named` says that the output of a failure names one of the tests. A command that could not be run has not `passed`.
    """

    commit: str
    command: str
    passed: bool
    named: bool = False


class HooksFinished(AttemptEvent, frozen=True):
    """The user's commit hooks ran on a subtask's commit."""

    commit: str
    results: tuple[HookResult, ...]


class WorkReturned(AttemptEvent, frozen=True):
    """A subtask's agent gets its work back, because `verify` failed or for these `findings`."""

    verify_failed: bool
    findings: tuple[Finding, ...] = ()


class AiSubFlowCompleted(AttemptEvent, frozen=True):
    """A subtask has run to its end. With a `reason` it failed, and `last_steps` is the end of its trace."""

    output: str
    tokens: int
    commit: str | None = None
    reason: Reason | None = None
    last_steps: str = ""
    attempt: int = 0
    heard: int | None = None  # the seq of the last `SubtaskTold` that its agent heard, or 0; null in earlier releases
    evidence: WorkEvidence | None = None  # unless it failed


class AiSubFlowCancelled(AttemptEvent, frozen=True):
    """A subtask has stopped, as it was told."""

    reason: Reason
    commit: str | None = None
    attempt: int = 0


class TestsCrossed(Event, frozen=True):
    """The new tests of the attempt `author` ran on the code of `attempt`. `passed` is null if they could not load."""

    attempt: int
    author: int
    passed: bool | None
    failed: tuple[Test, ...] = ()


class JudgeAsked(Event, frozen=True):
    """The judge is to choose among these attempts, which the evidence does not tell apart."""

    attempts: tuple[int, ...]


class AttemptChosen(Event, frozen=True):
    """One of a subtask's attempts is to land. `evidence` has what is known of each, by its number."""

    attempt: int
    by: Literal["evidence", "judge", "order", "user"]
    why: str
    evidence: dict[int, str] = {}


class WorkRestored(AttemptEvent, frozen=True):
    """The subtask's work is that of `attempt`: it was chosen, or a later attempt has not replaced its work."""

    attempt: int
    branch: str | None
    fork: str | None
    commit: str | None
    output: str


# Agents


class AgentEvent(Event, frozen=True, kw_only=True):
    """An event of one agent: `planner`, `replanner`, `judge`, `summary`, `subtask/<id>`, `attempt/<number>/<id>`
    or `reviewer/<number>`.
    """

    agent: str


class WorktreeOpened(AgentEvent, frozen=True):
    """The agent's worktree is ready."""

    path: str


class WorktreeReleased(AgentEvent, frozen=True):
    """The agent's worktree is given up. `edits_branch` keeps any edits that a person made there."""

    edits_branch: str = ""
    edits_used: bool = False  # all of those edits are in the case's resolution


class AgentStarted(AgentEvent, frozen=True):
    """An agent gets a fresh context. With `must_read`, the agent may overwrite only files that it has read whole."""

    system: str
    task: str
    tools: tuple[str, ...]
    persona: str = ""
    shared_chars: tuple[int, int] = (0, 0)  # the lengths of the prefixes of `system` and `task` that siblings share
    must_read: bool = False
    outside_agent: str = ""  # the outside agent that does the work in place of Plait's own loop
    files: tuple[str, ...] = ()  # to be shown before its first turn


class FilesShown(AgentEvent, frozen=True):
    """The `files` of `AgentStarted` join the agent's context as `text`, which is empty if none could be read."""

    text: str
    excerpts: tuple[Excerpt, ...] = ()
    guides: Guides = ()


class AgentTold(AgentEvent, frozen=True):
    """A message joins the agent's context, from a person or from Plait. `guide` is the file that it quotes."""

    text: str
    source: Literal["user", "plait"] = "plait"
    guide: str = ""
    about: Notice | None = None  # set where Plait must remember that it has said this


class AgentSuspended(AgentEvent, frozen=True):
    """The agent gives up its permits: to wait for a person, because `budget` is too small, or on a restart.

    With `limit` as its `why`, its provider's limit lasts past `max-wait`, and it waits for a resume.
    With `hosts`, it waits for `HostsDecided`.
    """

    why: Literal["approval", "question", "budget", "restart", "limit", "hosts"]
    budget: int | None = None
    limit: Limit = "budget"  # the setting that is too small
    budget_version: int = 0  # the seq of the `BudgetChanged` in force at the refusal, or 0 if this owner has none
    unpriced: str = ""  # the model or outside agent that `prices` lacks


class AgentResumed(AgentEvent, frozen=True):
    """The agent has its permits, and goes on."""


class AiAgentRound(AgentEvent, frozen=True):
    """The agent begins a turn."""

    round: int
    max_rounds: int


class ModelCallStarted(AgentEvent, frozen=True):
    """Tokens and `cost` are reserved, and a model is called. `shrunk` says that the budget cut the output limit."""

    role: Role
    model: str
    prompt_bound: int
    max_output: int
    shrunk: bool = False
    api: Api = "chat"
    cost: float | None = None  # in dollars, where the model has a price


class ModelCallEnded(AgentEvent, frozen=True):
    """A model call ends with a `reply` or a `failure`. It is charged `usage`, an upper bound unless `measured`."""

    role: Role
    model: str
    usage: Usage
    measured: bool = False
    reply: ChatMessage | None = None
    failure: str | None = None
    detail: str = ""
    retry_at: float = 0.0
    cost: float | None = None
    warnings: tuple[str, ...] = ()  # what the call showed of the model, such as tools that it does not take


class LimitWaitStarted(AgentEvent, frozen=True):
    """The agent waits for a usage or rate limit of `provider`, which is an address or an outside agent's name."""

    provider: str
    retry_at: float
    detail: str = ""


class BackoffEnded(AgentEvent, frozen=True):
    """The wait after a failed model call, or for a limit, is over."""


class ContextCompressed(AgentEvent, frozen=True):
    """The messages before `upto` lose their tool output (`clipped`: half of it), give way to a summary, or are cut."""

    method: Literal["pruned", "summarised", "cut", "clipped"]
    upto: int
    summary: str = ""


class PromptTurnStarted(AgentEvent, frozen=True):
    """An outside agent is to be prompted. It makes its own model calls and runs its own tools, until the turn ends."""


class AgentSessionOpened(AgentEvent, frozen=True):
    """The outside agent is ready for its prompt. A session that is not `continued` is told what has `changed`."""

    session_id: str
    continued: bool
    changed: tuple[str, ...] = ()
    metered: bool = False  # its model calls go through the gateway


class AgentCallRequested(AgentEvent, frozen=True):
    """An outside agent's model call waits at the gateway for its tokens. `ModelCallStarted` sends it on."""

    call_id: int
    api: Api
    provider: str  # the provider's address
    model: str
    prompt_bound: int
    max_output: int
    price: Price | None = None


class AgentSpoke(AgentEvent, frozen=True):
    """What an outside agent says before a tool call."""

    text: str


class PermissionRequested(AgentEvent, frozen=True):
    """An outside agent asks whether it may make a call. That call's `AiToolCallStarted` is the answer."""

    call_id: str
    tool: str
    arguments: dict[str, Any]


class AgentUsageReported(AgentEvent, frozen=True):
    """An outside agent reports what it has spent since its last report.

    A report with a `cost` and no tokens may be Plait's own pricing of the earlier reports.
    """

    role: Role
    outside_agent: str
    usage: Usage
    cost: float | None = None


class PromptTurnEnded(AgentEvent, frozen=True):
    """An outside agent's turn is over. `stop_reason` is the protocol's, or `interrupted`.

    A turn is interrupted by a kill, a stop or a provider's limit. `background` lists the jobs that still run.
    """

    stop_reason: str
    reply: ChatMessage | None = None
    failure: str | None = None
    background: tuple[str, ...] = ()


class AiToolCallStarted(AgentEvent, frozen=True):
    """A tool is called. `allowed_by` is null if it is not run; `digest` is the hash that an edit will produce."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    risk: Risk = "low"
    allowed_by: AllowedBy | None = None  # `agent` for an outside agent's call that it did not ask about
    network: bool = False
    digest: str = ""


class AiToolCallCompleted(AgentEvent, frozen=True):
    """A tool call has its result. A command's non-zero exit is no `error`.

    `exit_code` is null unless a command has exited. `log` is set if the command goes on in the background. `waited` is
    the time that the command waited for a Dask worker and its `setup`, or all of its time if the worker was lost.
    """

    call_id: str
    tool: str
    result: str
    error: bool = False
    exit_code: int | None = None
    log: str = ""
    images: tuple[Image, ...] = ()
    excerpt: Excerpt | None = None
    guides: Guides = ()  # folders' instructions, which the agent is told next
    waited: float = 0.0
    aborted: Abort | None = None  # why the call did not run to its end
    overlaps: tuple[str, ...] = ()  # the paragraphs of `result` that describe siblings' changes


class AgentFinished(AgentEvent, frozen=True):
    """The agent has answered. With a `reason` it has failed, and `answer` says how."""

    answer: str
    reason: Reason | None = None


class AiApprovalRequired(AgentEvent, frozen=True):
    """A call waits for a person. `kinds` are the allow rules that `always` would add for its subtask."""

    approval_id: str
    tool: str
    arguments: dict[str, Any]
    risk: Risk
    why: str = ""
    where: str = ""
    kinds: tuple[str, ...] = ()


class AiApprovalResolved(AgentEvent, frozen=True):
    """An approval is answered, or cancelled with its subtask."""

    approval_id: str
    status: Literal["approved", "denied", "cancelled"]
    always: bool = False
    reason: str = ""  # for a denial, which the agent is told


class QuestionAsked(AgentEvent, frozen=True):
    """The agent waits for a person's answer."""

    question_id: str
    text: str


class QuestionAnswered(AgentEvent, frozen=True):
    """A question is answered. With a null `text` it is cancelled: its agent has stopped, or may no longer wait."""

    question_id: str
    text: str | None


# The network


class HostsRefused(AttemptEvent, frozen=True):
    """`command` was refused these hosts. Its subtask, or with no subtask the Merger, waits for `HostsDecided`.

    `call_id` is set if an agent ran the command.
    """

    hosts: tuple[str, ...]
    command: str
    call_id: str = ""


class HostsOpened(Event, frozen=True):
    """`hosts` are now open in the project: the user approved them, or they were `tried` and the project uses them."""

    hosts: tuple[str, ...]
    tried: tuple[str, ...] = ()


class HostsDecided(AttemptEvent, frozen=True):
    """The answer to the `HostsRefused` whose seq is `request`. Its hosts are open now, except the `denied`."""

    request: int
    denied: tuple[str, ...] = ()
    reason: str = ""


# The cluster
#
# These say where commands run. No actor hears them.


class CommandPlaced(Event, frozen=True):
    """A command starts on the worker `machine`, which was sent `sent_bytes` of the project for it."""

    machine: str
    step: Literal["command", "verify", "check"]
    command: str
    sent_bytes: int = 0


class WorkerLost(Event, frozen=True):
    """A worker has gone, or can no longer be reached, while it had a command to run."""

    machine: str


class WorkerRefused(Event, frozen=True):
    """A worker gets no more commands while this owner has the plan."""

    machine: str
    why: str


class ClusterWaiting(Event, frozen=True):
    """Commands wait for the scheduler, or for a worker to join it. The plan stops if that lasts `until`."""

    why: str
    until: float


class ClusterReady(Event, frozen=True):
    """The wait for the cluster is over."""


# Merging


class MergeRequested(AttemptEvent, frozen=True):
    """A done subtask joins the queue for the plan branch. With `repair`, that step adds to its work that has landed."""

    delta: Delta
    message: str
    answer: str = ""
    repair: str = ""


class WorkLanded(Event, frozen=True):
    """A step is merged, and `commit` is the plan's new tip. A step is `subtask/<id>` or `repair/<name>`."""

    step: str
    commit: str
    paths: tuple[str, ...] = ()
    resolutions: int | None = None  # if the step has had conflicts, how many of their resolutions were used


class BranchMoved(Event, frozen=True):
    """The plan branch points at `commit`."""

    commit: str


class TreeBuilt(Event, frozen=True):
    """A trial merge is on record under `key`, so that a resume checks the same commits."""

    key: str
    commits: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    diffs: tuple[str, ...] = ()
    # The conflicted files whose two changes are not independent. Earlier releases did not say.
    dependent: tuple[str, ...] | None = None
    regenerated: tuple[str, ...] = ()  # the lock files that were written anew in `commits`


class CheckRequested(Event, frozen=True):
    """All work has landed, and the final commit is to be checked."""


class CheckFinished(Event, frozen=True):
    """The check ran on `commit`, or in the project folder. `files` are the files that its output names.

    `tree` is the commit's tree, if the check saw no other files. `changed` are the tracked files that the check edited.
    """

    commit: str | None
    command: str
    passed: bool
    output: str
    files: tuple[str, ...] = ()
    tree: str = ""
    changed: tuple[str, ...] = ()
    is_verify: bool = False  # the command is a subtask's `verify`, tried again on the plan's result
    parallel: bool = False  # it ran beside other checks under `check-parallel`, which may have made it fail
    error: bool = False  # it gave no verdict: `setup` failed, a host was refused, or it timed out or was killed
    only: tuple[Test, ...] = ()  # if any, the result is about just these tests
    failed: tuple[Test, ...] = ()  # the tests that a failure's report names


class BlameTrialStarted(Event, frozen=True):
    """The search for who broke the check tries `commit`, which has the work of `tried` of the `total` subtasks."""

    commit: str
    tried: int
    total: int


class CheckRoundStarted(Event, frozen=True):
    """Checks start side by side. `runs` has each check's commit, and which run on that commit it is."""

    command: str
    runs: tuple[tuple[str | None, int], ...]
    only: tuple[Test, ...] = ()


class ResultInspected(Event, frozen=True):
    """The plan's final commit was inspected. `with_old_tests` is that commit with the base's version of `tests`."""

    commit: str
    changed_files: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    tests: tuple[tuple[str, str | None], ...] = ()  # each changed test file, and the subtask that changed it
    with_old_tests: str | None = None
    since: str | None = None  # set if the commit was compared with the base of the plan's earlier work
    packages: tuple[PackageTests, ...] = ()  # those whose tests the check may never run


class CaseOpened(Event, frozen=True):
    """The conflicts of one merge, or of one failed check, form a case. `start` is where a resolution starts from."""

    case: int
    step: str | None  # the step that would not merge, or null for a failed check
    onto: str
    start: str
    command: str = ""
    output: str = ""
    outdated: int = 0  # how many of the step's last resolutions are discarded, since the tip's side has changed


class AiConflictDetected(Event, frozen=True):
    """A conflict. `kind` is git's word for it; `incoming` is the side that has not landed."""

    conflict_id: str
    case: int
    file_path: str
    conflict_type: Literal["file", "semantic"]
    subtask_a: str
    subtask_b: str | None
    diff_a: str
    diff_b: str
    kind: str = ""
    incoming: Literal["a", "b"] = "b"
    aliases: tuple[str, ...] = ()  # other paths that it involves, as in a rename


class SubtaskHeld(Event, frozen=True):
    """The Merger cannot settle a case by itself, and goes on without its subtask."""

    case: int


class ReviewRequested(AgentEvent, frozen=True):
    """A Reviewer is given a case."""

    case: int
    start: str
    task: str
    repair: bool = False  # the case is a failed check, so there is no side to keep
    candidate: str = ""  # the Merger's own merge, if `task` shows all of it, so that the Reviewer may accept it
    files: tuple[str, ...] = ()  # that have the conflicts


class ReviewProposed(AgentEvent, frozen=True):
    """The Reviewer proposes to keep a side, or the files of `commit`."""

    resolution: Literal["a", "b", "merged"]
    reason: str
    commit: str


class ReviewRejected(AgentEvent, frozen=True):
    """A proposal fails vetting."""

    faults: tuple[str, ...]


class ReviewClosed(AgentEvent, frozen=True):
    """The Reviewer is no longer needed."""


class ReviewEnded(AgentEvent, frozen=True):
    """The Reviewer has ended. With a `failure`, it ended before its work was done."""

    failure: Reason | None = None
    detail: str = ""


class AiConflictRecommended(Event, frozen=True):
    """The Reviewer's proposal has passed vetting, or the Merger has a candidate that it may not land by itself."""

    conflict_id: str
    recommendation: Recommendation
    commit: str


class CaseEscalated(Event, frozen=True):
    """A case waits for a person, who may edit it in `worktree`. It is stored again whenever `why` changes."""

    case: int
    worktree: str | None
    why: str = ""


class AiConflictResolved(Event, frozen=True):
    """A conflict is decided. For `merged` and `manual`, `commit` holds the files.

    `manual` by the Merger means that it withdrew a conflict which was no longer about the plan branch's tip. `a` or `b`
    by the Merger means that it set the other subtask aside, in an unattended run.
    """

    conflict_id: str
    resolution: Choice
    resolved_by: Resolver
    commit: str | None = None
    evidence: Evidence | None = None  # for one of the Merger's candidates. Earlier releases asked only the check


class CaseClosed(Event, frozen=True):
    """A case's decisions take effect: `delta` joins the queue, or the `dropped` subtasks leave the plan branch."""

    case: int
    delta: Delta | None = None
    message: str = ""
    dropped: tuple[str, ...] = ()
    regenerated: tuple[str, ...] = ()  # the lock files that were written anew in `delta`


class MergerWaiting(Event, frozen=True):
    """What the Merger waits for, having read the log up to `seen`. An empty `waiting_for` means it is at work."""

    waiting_for: tuple[Wait, ...]
    seen: int
    budget: int | None = None
    budget_version: int | None = None  # as in `AgentSuspended`


class MergeFailed(Event, frozen=True):
    """A step of the Merger's could not be carried out, so the plan must stop."""

    reason: Reason
    detail: str


class MergerFinished(Event, frozen=True):
    """The Merger's verdict on `commit`. With a `reason`, the plan ends in an error.

    But if a subtask's partial `verify` has `missed` the failure, the plan is reopened and that subtask is sent back.
    """

    commit: str | None
    check: CheckStatus
    reason: Reason | None = None
    detail: str = ""
    missed: str | None = None


class ConflictItem(Struct, frozen=True):
    id: str
    file: str
    subtask_a: str
    subtask_b: str | None


class AiMergeCompleted(Event, frozen=True):
    """Every subtask has ended, and has landed or is held."""

    merged_output: str
    conflicts: tuple[ConflictItem, ...]


# Tickets


class TicketEvent(Event, frozen=True, kw_only=True):
    """An event of one ticket, or of one item in a list of tasks. Its plans are those of its conversation."""

    ticket: str


class TicketFound(TicketEvent, frozen=True):
    """`plait work` has met a ticket. An item of a list has no `number`."""

    title: str
    number: int | None = None
    url: str = ""
    label: str = ""


class TicketTaken(TicketEvent, frozen=True):
    """A maintainer has asked for the work, by the label event `order`. A new `branch` starts the ticket afresh."""

    request: str
    order: str = ""
    branch: str = ""
    objections: tuple[Comment, ...] = ()  # what maintainers said on the last pull request, which they closed


class RoundStarted(TicketEvent, frozen=True):
    """A plan is to be made for the ticket."""

    round: Round


class RoundPlanned(TicketEvent, frozen=True):
    """The round's plan exists."""

    plan: str


class CommentsHeard(TicketEvent, frozen=True):
    """These comments need nothing more. If they `agree` to what held the round's work, that may be pushed."""

    comments: tuple[str, ...]
    agree: bool = False


class PushHeld(TicketEvent, frozen=True):
    """The round's work is not pushed until a maintainer agrees. Each of `doubts` is a key for one reason."""

    doubts: tuple[str, ...]


class PullRequestFound(TicketEvent, frozen=True):
    """The ticket has a pull request."""

    number: int
    url: str


class RoundEnded(TicketEvent, frozen=True):
    """A round is over. The next one builds on `unpushed`. After one that was `abandoned`, its comments still wait."""

    outcome: Literal["done", "failed", "abandoned"]
    unpushed: str = ""
    detail: str = ""


class CommentQueued(TicketEvent, frozen=True):
    """A comment is to be posted on the ticket or pull request `number`, once for this `key`."""

    key: str
    number: int
    text: str
    reply_to: Comment | None = None


class CommentPosted(TicketEvent, frozen=True):
    """The forge has the comment."""

    key: str


class TicketSpent(TicketEvent, frozen=True):
    """What the ticket's latest plan has spent so far."""

    tokens: int
    cost: float | None


class TicketStatusChanged(TicketEvent, frozen=True):
    """Where the ticket stands. If it is `waiting` for a limit, that ends at `until`."""

    status: TicketStatus
    detail: str = ""
    until: float | None = None


DECISIONS = {  # these may end a pause
    *(AiApprovalResolved, AiConflictResolved, QuestionAnswered, BudgetChanged, SubtaskStopping, PlanStopping),
    *(PlanAccepted, RevisionRequested, PlanAmended),
}

_BASES = (Event, AttemptEvent, AgentEvent, TicketEvent)
EVENT_TYPES: tuple[type[Event], ...] = tuple(
    kind for base in _BASES for kind in base.__subclasses__() if kind not in _BASES
)


def union(kinds: tuple[type, ...]) -> Any:
    """The tagged union of `kinds`, for msgspec."""
    return reduce(or_, kinds)


_decode: Callable[[bytes], Event] = msgspec.json.Decoder(union(EVENT_TYPES)).decode


def decode_event(stored: bytes | msgspec.Raw) -> Event:
    """Decodes an event's JSON, whichever release wrote it."""
    event = _decode(stored := bytes(stored))
    if (upgrade := UPGRADES.get(event.type)) is None or upgrade.field in stored:
        return event
    upgrade.fill_in(fields := msgspec.json.decode(stored))
    return msgspec.convert(fields, type(event))
