"""One simulated world, as plain data: the same scenario always plays out the same way."""

import base64
import zlib
from typing import Literal

import msgspec
from msgspec import Struct

from plait_protocol.errors import UsageError
from plait_protocol.settings import Settings
from plait_protocol.values import SubtaskSpec

Action = Literal[
    "own_edit",  # adds a line to the subtask's own file
    "shared_append",
    "shared_rewrite",
    "read",
    "long_read",
    "long_reply",
    "two_calls",
    "malformed_call",
    "safe_command",
    "risky_command",
    "dangerous_command",
    "forbidden_command",
    "long_thought",  # needs more than the first output limit
]

FaultKind = Literal[
    "slow_call",
    "stalled_call",
    "rate_limit",
    "server_error",
    "cut_stream",
    "refused_call",
    "bad_key",
    "context_overflow",
    "missing_usage",
    "failing_tool",
    "failing_git",
    "slow_git",
    "flaky_check",
    "actor_crash",
    "crash_loop",
    "kill",
    "late_message",
    "double_message",
    "cancel_plan",
    "cancel_subtask",
    "tell",
    "top_up",
    "revoke_rule",
    "outage",
    "empty_reply",
    "refusal",
    "missing_prompt_count",
]

Presence = Literal["prompt", "at_pauses", "absent"]
AMPLE = 2_000_000  # tokens


class Work(Struct, frozen=True):
    spec: SubtaskSpec
    turns: tuple[Action, ...] = ()
    fails: bool = False  # on its first attempt


class Break(Struct, frozen=True):
    """The check fails where the work of all `between` meets, unless `mended_by` or a repair is there too."""

    between: tuple[str, ...]
    mended_by: str | None = None


class Job(Struct, frozen=True):
    works: tuple[Work, ...]
    settings: Settings
    conversation: int = 0
    planner: Literal["none", "right", "wrong_once", "always_wrong", "silent"] = "none"
    reviewer: Literal["able", "second_try", "boasts", "keeps_a"] = "able"
    place: Literal["worktrees", "no_git", "no_worktree"] = "worktrees"
    breaks: tuple[Break, ...] = ()
    resumes: int = 0  # how often the user takes it out of an end state


class Fault(Struct, frozen=True):
    """Strikes at its first chance from this step on. `which` picks among the possible victims."""

    step: int
    kind: FaultKind
    which: int = 0


class Scenario(Struct, frozen=True):
    jobs: tuple[Job, ...]
    faults: tuple[Fault, ...] = ()
    delays: bytes = b""  # read round and round, one for each delivery; with none, all arrives in order
    whims: int = 0  # seeds what the user answers
    user: Presence = "prompt"

    @property
    def comparable(self) -> bool:
        """Whether kills are all that could make it end in another tree than an unbroken run."""
        steady = all(job.settings.schedule == "layers" and job.settings.budget >= AMPLE for job in self.jobs)
        decided = self.user == "at_pauses" and all(job.settings.review_mode != "auto" for job in self.jobs)
        return steady and decided and {fault.kind for fault in self.faults} == {"kill"}

    def token(self) -> str:
        return base64.urlsafe_b64encode(zlib.compress(msgspec.json.encode(self), 9)).decode()

    @classmethod
    def from_token(cls, token: str) -> "Scenario":
        try:
            return msgspec.json.decode(zlib.decompress(base64.urlsafe_b64decode(token)), type=cls)
        except (ValueError, zlib.error, msgspec.DecodeError) as error:
            raise UsageError("That is not a replay token. Copy all of it from the failure's report.") from error
