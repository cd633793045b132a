"""The plain values that events, records, messages and effects are made of."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from plait_protocol.codes import FindingKind

PlanStatus = Literal["planning", "executing", "merging", "done", "error"]
SubtaskStatus = Literal["pending", "running", "done", "error"]
ApprovalStatus = Literal["pending", "approved", "denied", "cancelled"]
QuestionStatus = Literal["pending", "answered", "cancelled"]
CheckStatus = Literal["passed", "failed", "not_run"]
Choice = Literal["a", "b", "merged", "manual"]
Resolver = Literal["merger", "reviewer", "user"]
# Why a candidate that passed the check may land: its two changes are independent, the check fails without either, or
# the Reviewer has read it.
Evidence = Literal["independent", "tested", "reviewed"]
Wait = Literal["conflict", "approval", "budget", "plan", "question", "limit"]
Risk = Literal["low", "medium", "high"]
Api = Literal["chat", "responses", "messages"]
AllowedBy = Literal["read_only", "worktree", "sandbox", "rule", "trust", "yes", "user", "author", "agent"]
Limit = Literal["budget", "max-cost", "prices"]
# `asks_first` closes an outside agent's call that it announced, and then asked permission for.
Abort = Literal["denied", "interrupted", "timed_out", "worker_lost", "asks_first"]
Notice = Literal["repeats", "background_lost", "jobs_left", "denials"]
Guides = tuple[tuple[str, str], ...]  # the path and text of each folder's instructions, outermost first
Role = Literal["planner", "replanner", "subtask", "reviewer", "judge", "summary", "compress", "host"]

MAX_ATTEMPTS = 10
# How many attempts run side by side, or the persona or outside agent of each.
BestOf = (
    Annotated[int, Meta(ge=1, le=MAX_ATTEMPTS)]
    | Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_ATTEMPTS)]
)

CACHE_DISCOUNT = 0.9  # the share of cache reads that the default budget does not count


class SubtaskSpec(Struct, frozen=True, omit_defaults=True):
    """One node of a plan. It is an agent (`intent`), a shell command (`run`), or work that exists (`commit`)."""

    id: str
    intent: str = ""
    run: str = ""
    deps: tuple[str, ...] = ()
    persona: str = "coder"
    files: tuple[str, ...] = ()
    tools: tuple[str, ...] | None = None
    commit: str = ""
    verify: str | None = None  # overrides the plan's `verify`
    agent: str = ""  # overrides the persona's or the plan's outside agent
    best_of: BestOf | None = field(default=None, name="best-of")  # overrides the plan's
    fork: str = ""  # where `commit` left the base, if no other subtask shares its history

    @property
    def goal(self) -> str:
        return self.intent or self.run

    @property
    def needs_model(self) -> bool:
        return not (self.run or self.commit)


class Plan(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a plan file holds."""

    request: str = ""
    notes: str = ""
    subtasks: tuple[SubtaskSpec, ...]

    @property
    def is_merge(self) -> bool:
        """Whether it merges existing branches, and so has no work to do."""
        return any(spec.commit for spec in self.subtasks)


class Usage(Struct, frozen=True):
    """Tokens. Of `prompt`, `cached` were read from the provider's cache, and `cache_write` were written to it."""

    prompt: int = 0
    completion: int = 0
    cached: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.prompt + self.completion

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt + other.prompt,
            self.completion + other.completion,
            self.cached + other.cached,
            self.cache_write + other.cache_write,
        )


class Spend(Struct, frozen=True):
    """What counts against a plan's two limits: tokens, and dollars. Of `tokens`, `cached` were read from a cache."""

    tokens: int = 0
    cost: float = 0.0
    cached: int = 0

    @classmethod
    def of(cls, usage: Usage, cost: float | None) -> "Spend":
        return cls(usage.total, cost or 0.0, usage.cached)

    def counted(self, discounts_cache: bool) -> int:
        """The tokens that count against the budget."""
        return self.tokens - int(CACHE_DISCOUNT * min(self.cached, self.tokens)) * discounts_cache

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.tokens + other.tokens, self.cost + other.cost, self.cached + other.cached)

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(self.tokens - other.tokens, self.cost - other.cost, self.cached - other.cached)


class Image(Struct, frozen=True):
    media_type: str
    data: str  # base64


class Excerpt(Struct, frozen=True):
    """The lines that an agent was shown, of a file with this SHA-256 and this many `lines`. Ranges are inclusive."""

    digest: str
    lines: int
    ranges: tuple[tuple[int, int], ...]


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str
    extra: str = ""  # the provider's other fields, as a JSON object, to be sent back unchanged
    malformed: str = ""  # what the model wrote as arguments, if that was not a JSON object


class ChatMessage(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """One message of an agent's context.

    A reply's `extra` and `blocks`, and its calls' `extra`, hold the model's reasoning. They are opaque, and go back
    only to the `api` and `model` that wrote them.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    extra: str = ""  # as in ToolCall
    blocks: tuple[str, ...] = ()  # JSON objects, in the order in which the model wrote them
    api: Api | None = None
    model: str = ""
    hidden_tokens: int = 0  # the most tokens that `blocks` can stand for
    images: tuple[Image, ...] = ()  # of a tool's result
    error: bool = False  # the tool failed
    shared_chars: int = 0  # how much of `content` other agents send too, so that a cache entry can end there


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: str  # a JSON Schema
    risk: Risk = "low"
    full_name: str = ""  # SERVER__TOOL as an MCP server spells it, where `name` had to be rewritten or cut


class Delta(Struct, frozen=True):
    """The change from `fork` to `commit`. With no fork, git finds the merge base.

    `joins` is an existing branch's commit, which becomes the second parent wherever the change lands.
    """

    commit: str
    fork: str | None = None
    joins: str | None = None


class Finding(Struct, frozen=True):
    """Something that makes a plan's "done" doubtful, or that its user would want to know before applying it."""

    kind: FindingKind
    subtask_id: str | None
    path: str | None
    detail: str
    only_in_history: bool = False  # a commit has the problem and the result does not, so a squash leaves it out
    from_earlier_plan: bool = False  # it is about an unapplied plan that this plan builds on
    blocks: bool = False  # the work is not delivered without the user's word


class EarlierWork(Struct, frozen=True):
    """The unapplied plans that a plan builds on, and so brings along. The first of them forked from `base`."""

    base: str
    findings: tuple[Finding, ...] = ()  # their findings that no inspection of a commit would find again
    failed_verifies: tuple[str, ...] = ()  # the verify commands that failed in those plans
    settled: tuple[str, ...] = ()  # a line for each conflict whose decision is in their work


class ForkWarning(Struct, frozen=True):
    """A warning about the earlier plan `plan_id`, which holds until that plan is applied.

    If it names `missing` subtasks, which that plan had not merged, it holds until they are merged.
    """

    text: str
    plan_id: str
    missing: tuple[str, ...] = ()


Test = tuple[str, str]  # a path and a name. A runner's report may give only one of them.


class NewTests(Struct, frozen=True):
    """The tests that a subtask added along with its code, and the commits that show whether they prove anything."""

    tests: tuple[Test, ...]  # each new or changed test that asserts something
    without_code: str | None  # the fork, with those tests; null if they need not fail there
    made_to_fail: str | None = None  # the work, with those tests made to fail; null if they are sure to be run


class WorkEvidence(Struct, frozen=True):
    """What is known of an attempt's work. A verify that `failed_before` fails at the fork too."""

    tree: str = ""
    verify: Literal["passed", "failed", "failed_before", "not_run"] = "not_run"
    blocks: tuple[FindingKind, ...] = ()  # of its findings that block
    tests: tuple[Test, ...] = ()  # its new tests


class PackageTests(Struct, frozen=True):
    """A changed package of a monorepo, and the commit that shows whether the check runs its tests."""

    folder: str
    names: tuple[str, ...]  # of some of its test files
    made_to_fail: str  # the result, with test files that cannot be loaded


class HookResult(Struct, frozen=True):
    """What a commit hook of the user's made of a commit. One that `rewrote` files passed, and `output` is its diff."""

    hook: str
    outcome: Literal["passed", "refused", "rewrote", "not_run"]
    output: str = ""


class Recommendation(Struct, frozen=True):
    resolution: Literal["a", "b", "merged"]
    reason: str
    diff: str
    by: Literal["merger", "reviewer"] = "reviewer"


# Tickets

TicketStatus = Literal["queued", "working", "waiting", "needs_you", "ready", "merged", "closed", "ignored"]


class WorkRun(Struct, frozen=True):
    """One run of `plait work`. Its plans share `max_cost`. With `relays_questions`, it finds someone to answer."""

    id: str
    max_cost: float | None = None
    relays_questions: bool = False


class Comment(Struct, frozen=True, omit_defaults=True):
    """What someone wrote on the ticket or pull request `number`. A review's comment is about a `line` of `commit`."""

    id: str
    number: int
    author: str
    text: str
    at: float = 0.0
    url: str = ""
    by_writer: bool = False  # its author can write to the repository
    by_app: bool = False
    path: str = ""
    line: int = 0
    commit: str = ""
    hunk: str = ""
    thread: str = ""  # what the forge needs, to put a reply beneath it


class Round(Struct, frozen=True, omit_defaults=True):
    """One plan for a ticket: its first, one that acts on comments and red statuses, or a merge of its base branch."""

    kind: Literal["ticket", "feedback", "merge"]
    request: str
    base: str
    plan: Plan | None = None
    merged: str = ""  # the commit of the base branch
    comments: tuple[tuple[Comment, str], ...] = ()  # each with the subtask that answers it
    statuses: tuple[str, ...] = ()  # the names of those that were red
