"""What the events add up to. Records are never stored: `fold` makes them."""

from typing import Any, Literal

from msgspec import Struct

from plait_protocol.codes import Reason
from plait_protocol.values import (
    Abort,
    ApprovalStatus,
    BestOf,
    CheckStatus,
    Choice,
    Evidence,
    Finding,
    Limit,
    Plan,
    PlanStatus,
    QuestionStatus,
    Recommendation,
    Resolver,
    Risk,
    SubtaskSpec,
    SubtaskStatus,
    TicketStatus,
    Usage,
    Wait,
)


class PlanRecord(Struct, kw_only=True):
    id: str
    conversation_id: str
    user_message_id: str
    request: str
    status: PlanStatus = "planning"
    reason: Reason | None = None
    detail: str = ""
    waiting_for: tuple[Wait, ...] = ()
    check: CheckStatus = "not_run"
    check_command: str = ""
    base: str | None
    earlier_base: str | None = None  # the base of the unapplied plans that this one builds on
    branch: str | None
    commit: str | None
    applied: str | None = None  # the commit of the user's checkout that merged the plan
    applied_unchecked: bool = False  # the check did not pass on what was applied, whatever `check` says of the plan
    summary: str = ""
    warnings: tuple[str, ...] = ()
    folder: str = ""  # the part of the repository that Plait was started in, if that is a project of its own
    changed_files: tuple[str, ...] = ()  # between `base` and `commit`, once `commit` has been checked
    strict: bool = False
    notes: str = ""
    proposed: bool = False  # the plan waits to be accepted
    answer: str = ""  # the planner's reply to a request that was only a question, or in place of a revision
    cluster: str = ""  # the address of the scheduler that the plan's commands go to
    cluster_wait: str = ""  # why commands are waiting, while the cluster cannot take any
    check_machine: str = ""  # the Dask worker that began the latest check
    ticket: str = ""  # the address of the ticket that the request comes from
    pull_request: str = ""  # the address of the one that last got the plan's work
    subtask_count: int = 0
    created_at: float
    completed_at: float | None = None

    @property
    def has_work(self) -> bool:
        """Whether its branch has anything to apply. A done plan that changed nothing still has the work beneath it."""
        return bool(self.branch) and (self.commit != self.base or (self.status == "done" and bool(self.earlier_base)))

    @property
    def work_base(self) -> str | None:
        """The commit from which the work that `has_work` speaks of is a change."""
        return self.earlier_base if self.has_work and self.commit == self.base else self.base


class AttemptRecord(Struct, kw_only=True):
    """One agent's run at a subtask. `worker` is set if `best-of` or `escalate-to` named it."""

    number: int
    agent: str
    worker: str = ""
    escalated: bool = False
    sent_back: bool = False  # it adds to work that has landed, and competes with no other attempt
    outcome: Literal["running", "done", "error"] = "running"
    reason: Reason | None = None
    evidence: str = ""
    tokens: int = 0
    cost: float | None = None
    branch: str | None
    fork: str | None
    commit: str | None = None
    output: str = ""
    chosen: bool = False


class SubtaskRecord(Struct, kw_only=True):
    id: str
    plan_id: str
    persona_id: str
    intent: str
    status: SubtaskStatus = "pending"
    reason: Reason | None = None
    detail: str = ""
    layer: int
    deps: tuple[str, ...]
    files: tuple[str, ...] = ()  # these six are as in the plan file
    run: str = ""
    tools: tuple[str, ...] | None = None
    verify: str | None = None
    agent: str = ""
    best_of: BestOf | None = None
    attempts: list[AttemptRecord] = []
    why_chosen: str = ""  # if there was a choice among attempts
    outside_agent: str = ""  # the outside agent that does the work, whichever setting chose it
    machine: str = ""  # the Dask worker that began the latest command; empty if that ran locally
    branch: str | None = None
    fork: str | None = None
    commit: str | None = None
    merged: bool = False
    stopping: bool = False  # the subtask was told to stop, and has not committed its work yet
    round: int = 0
    max_rounds: int = 0
    tokens: int = 0
    verify_rounds: int = 0  # how often a failed `verify` went back to its agent
    retrying: str = ""  # why the last model call failed, while the call is being retried
    awaited_hosts: tuple[str, ...] = ()  # the hosts that a command was refused, while the subtask waits for a decision
    output: str = ""
    created_at: float
    started_at: float | None = None
    completed_at: float | None = None

    @property
    def spec(self) -> SubtaskSpec:
        intent = "" if self.intent == self.run else self.intent
        planned = self.files, self.tools, "", self.verify, self.agent, self.best_of
        return SubtaskSpec(self.id, intent, self.run, self.deps, self.persona_id, *planned)


class ConflictRecord(Struct, kw_only=True):
    id: str
    plan_id: str
    case: int
    file_path: str
    conflict_type: Literal["file", "semantic"]
    kind: str
    subtask_a: str
    subtask_b: str | None
    diff_a: str
    diff_b: str
    output: str = ""  # of the failed check
    resolution: Choice | Literal["pending"] = "pending"
    resolved_by: Resolver | None = None
    evidence: Evidence | None = None  # if one of the Merger's candidates landed with no person asked
    regenerated: bool = False  # it is a lock file, which its package manager wrote anew
    in_result: bool | None = None  # null until the decision takes effect; false once it has been undone, or never can
    edits_commit: str | None = None  # the edits that the user chose `manual` for
    edits_branch: str = ""  # keeps what a person edited in the case's worktree
    edits_used: bool = False  # all of those edits are in the case's resolution
    recommendation: Recommendation | None = None
    escalated: bool = False  # the conflict was handed to the user
    why: str = ""
    start: str  # the commit that `worktree` starts from
    worktree: str | None = None
    created_at: float
    resolved_at: float | None = None


class ApprovalRecord(Struct, kw_only=True):
    id: str
    plan_id: str
    subtask_id: str | None
    agent: str = ""
    tool: str
    arguments: dict[str, Any]
    risk: Risk
    why: str
    where: str
    kinds: tuple[str, ...]
    status: ApprovalStatus = "pending"

    @property
    def host(self) -> str:
        """The host that the plan asks to open. Empty for any other approval."""
        return "" if self.subtask_id else str(self.arguments.get("host", ""))


class QuestionRecord(Struct, kw_only=True):
    id: str
    plan_id: str
    subtask_id: str | None  # null for the planner's
    agent: str = ""
    text: str
    status: QuestionStatus = "pending"
    answer: str = ""


class LimitWait(Struct, kw_only=True):
    """An agent that waits for a provider's usage or rate limit."""

    agent: str
    subtask_id: str | None
    provider: str
    until: float
    detail: str


class Tokens(Struct, kw_only=True):
    """A plan's budget and spend.

    `reserved` belongs to calls with no recorded end. `cost` is null unless every model used has a price. `short_of` is
    the setting that an agent last found too small. `reported` is the part of `spent` that outside agents reported, by
    agent, and `cost` includes the costs that they reported. `counted` is how much of `spent` counts against the budget:
    all of it, except that under the `default_budget` cache reads count a tenth.
    """

    budget: int = 0
    spent: int = 0
    reserved: int = 0
    cached: int = 0
    by_role: dict[str, Usage] = {}
    by_subtask: dict[str, Usage] = {}
    by_model: dict[str, Usage] = {}
    cost: float | None = None
    max_cost: float | None = None
    short_of: Limit | None = None
    reported: dict[str, Usage] = {}
    counted: int = 0
    default_budget: bool = False
    unpriced: str = ""  # if `short_of` is `prices`, the model or outside agent that has no price


class Report(Struct, kw_only=True, tag=True):
    """All the records of one plan. `owner` is the id of its live process; only `status` fills it in."""

    plan: PlanRecord
    subtasks: list[SubtaskRecord] = []
    conflicts: list[ConflictRecord] = []
    settled_earlier: tuple[str, ...] = ()  # `EarlierWork.settled`, of the unapplied plans beneath this one
    approvals: list[ApprovalRecord] = []
    questions: list[QuestionRecord] = []
    findings: list[Finding] = []
    limit_waits: list[LimitWait] = []
    tokens: Tokens
    seq: int = 0
    paused: bool = False  # the plan has paused, and the user has decided nothing since
    owner: int | None = None

    @property
    def ended(self) -> bool:
        return self.plan.status in ("done", "error")

    @property
    def shortfall(self) -> list[SubtaskRecord]:
        """The subtasks that failed, were dropped, or were done and not yet merged when the plan stopped.

        One that was replaced does not count.
        """
        is_final = self.ended and self.plan.branch
        missing = (s for s in self.subtasks if s.reason or (is_final and s.status == "done" and not s.merged))
        return [subtask for subtask in missing if subtask.reason != Reason.REPLACED]

    def as_plan(self) -> Plan:
        """The plan as it now is, to be changed and given to `edit`."""
        specs = (subtask.spec for subtask in self.subtasks if subtask.reason != Reason.REPLACED)
        return Plan(request=self.plan.request, notes=self.plan.notes, subtasks=tuple(specs))


class MessageRecord(Struct, kw_only=True):
    """A message of the main conversation, or of one `agent`."""

    id: str
    conversation_id: str
    plan_id: str | None
    subtask_id: str | None
    agent: str | None = None
    role: Literal["system", "user", "assistant"]
    content: str
    seq: int
    created_at: float


class ToolExecution(Struct, kw_only=True):
    id: str
    conversation_id: str
    plan_id: str | None
    subtask_id: str | None
    agent: str
    tool: str
    arguments: dict[str, Any]
    risk: Risk
    allowed_by: str | None
    result: str | None = None
    error: bool = False
    exit_code: int | None = None
    aborted: Abort | None = None
    seq: int
    created_at: float
    completed_at: float | None = None


class Trace(Struct, kw_only=True, tag=True):
    messages: list[MessageRecord] = []
    tool_executions: list[ToolExecution] = []


class Conversation(Struct, kw_only=True, tag=True):
    id: str
    title: str
    created_at: float
    messages: list[MessageRecord] = []
    plan_ids: list[str] = []


class TicketRecord(Struct, kw_only=True):
    """A ticket of `plait work`, or an item of its list of tasks. `cost` is null if a model had no price."""

    id: str
    conversation_id: str
    number: int | None
    title: str
    url: str
    label: str
    status: TicketStatus = "queued"
    detail: str = ""
    until: float | None = None
    pull_request: str = ""
    branch: str = ""
    plan_ids: list[str] = []
    tokens: int = 0
    cost: float | None = 0.0
    updated_at: float = 0.0


class CostRecord(Struct, kw_only=True):
    """What one model was used for in one plan on one day, by the local time. `cost` is null if it has no price."""

    project: str
    plan_id: str
    request: str
    ticket: str = ""  # its address, if the plan is for one
    model: str  # or the outside agent that reported the usage
    day: str
    usage: Usage = Usage()
    cost: float | None = 0.0
    finished: int = 0  # the subtasks whose work it did
    estimated: int = 0  # the tokens of `usage` that are upper bounds, since a call was cut off or reported none
