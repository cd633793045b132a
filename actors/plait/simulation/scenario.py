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
    "run_check",
    "risky_command",
    "dangerous_command",
    "forbidden_command",
    "long_thought",  # needs more than the first output limit
    "give_up",
    "skip_test",  # inspection finds this
    "weaken_test",  # only a run of the base's tests finds this
    "sound_test",
    "idle_test",  # a new test that passes without the code
    "untidy_file",  # the commit hook refuses this
    "own_markers",
    "ask_user",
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
    "twice_flaky_check",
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
    "accept",
    "revise",
    "edit",
    "drop",
    "redo",
    "pick",
    "agent_crash",  # of an outside agent's process
    "lost_session",  # an outside agent cannot load its session
    "lost_worker",  # of a cluster, while it runs a command
    "lost_cluster",
    "new_host",  # the proxy refuses a confined command a host
    "usage_limit",  # for hours
    "long_limit",  # for days, which is past max-wait
    "unpriced_model",  # an outside agent calls one through the gateway
    "uncosted_report",  # an outside agent reports tokens, but no cost
    "job_left_running",
    "raise_cost",
]

Presence = Literal["prompt", "at_pauses", "absent"]
Amendment = Literal["edit", "drop", "redo", "pick"]
AfterKill = Literal["resume", "cancel", "revoke_and_cancel"]
EDITING_CHECK = "a check that reformats a file"
MODEL = "simulated"  # the name of the model, and of its provider
LIMITS: dict[FaultKind, float] = {"usage_limit": 3 * 3600, "long_limit": 3 * 86400}  # seconds
AMPLE = 2_000_000  # tokens


class SubtaskScript(Struct, frozen=True):
    """What the fake model does in one subtask, turn by turn."""

    spec: SubtaskSpec
    turns: tuple[Action, ...] = ()
    fails: bool = False  # on its first attempt
    when_returned: Literal["insists", "fixes", "edits_in_vain"] = "insists"
    when_run_again: Literal["works", "gives_up", "idles"] = "works"  # after its work was done: in a redo, or sent back


class CheckBreak(Struct, frozen=True):
    """The check fails on a tree that has the work of all `between`, unless it has `fixed_by`'s or a repair too."""

    between: tuple[str, ...]
    fixed_by: str | None = None
    is_far: bool = False  # a partial verify does not run the test that fails


class PlanScript(Struct, frozen=True):
    """One plan, and how its model, its check and its user behave."""

    subtasks: tuple[SubtaskScript, ...]
    settings: Settings
    conversation: int = 0
    planner: Literal["none", "right", "wrong_once", "always_wrong", "silent", "answers"] = "none"
    replanner: Literal["leaves", "replaces", "tries_again", "builds_on_the_failure"] = "leaves"
    reviewer: Literal["able", "second_try", "boasts", "keeps_a", "gives_up"] = "able"
    place: Literal["worktrees", "no_git", "no_worktree"] = "worktrees"
    breaks: tuple[CheckBreak, ...] = ()
    resumes: int = 0  # how often the user resumes the plan after its end
    after_kill: AfterKill = "resume"  # what the user does on finding that no process runs the plan
    afterwards: tuple[Amendment, ...] = ()  # what the user does to the plan after its end
    metered: bool = False  # its outside agents call their model through the gateway
    sandbox: Literal["off", "works", "missing"] = "off"
    has_hooks: bool = False
    report: Literal["unreadable", "readable", "order_matters"] = "unreadable"  # of the check, about its failed tests
    gaps: tuple[str, ...] = ()  # the subtasks that the summariser reports, each time that it reads the result

    @property
    def goes_by_layers(self) -> bool:
        schedule = self.settings.schedule
        return schedule == "layers" or (schedule == "auto" and not any(each.spec.files for each in self.subtasks))


class Fault(Struct, frozen=True):
    """A fault, which is injected at the first chance from `step` on. `which` picks among the possible targets."""

    step: int
    kind: FaultKind
    which: int = 0
    after: str = ""  # an event type to wait for as well, which aims the fault at a short stretch of the run


class Scenario(Struct, frozen=True):
    """A replay token is a scenario's JSON, compressed. A token belongs to the version that printed it."""

    plans: tuple[PlanScript, ...]
    faults: tuple[Fault, ...] = ()
    delays: bytes = b""  # one for each delivery, cycled; with none, messages arrive in order
    user_seed: int = 0  # seeds what the user answers
    user: Presence = "prompt"

    @property
    def comparable(self) -> bool:
        """Whether the only faults are kills, and the plans must end in the same trees as a run with no kill."""
        steady = all(script.goes_by_layers and script.settings.budget >= AMPLE for script in self.plans)
        decided = self.user == "at_pauses" and all(script.settings.review_mode != "auto" for script in self.plans)
        resumed = all(script.after_kill == "resume" for script in self.plans)
        return steady and decided and resumed and {fault.kind for fault in self.faults} == {"kill"}

    def token(self) -> str:
        return base64.urlsafe_b64encode(zlib.compress(msgspec.json.encode(self), 9)).decode()

    @classmethod
    def from_token(cls, token: str) -> "Scenario":
        try:
            return msgspec.json.decode(zlib.decompress(base64.urlsafe_b64decode(token)), type=cls)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"That replay token is from another version of Plait ({error}). "
                "Replay it with that version, or run `plait simulate` for a new one."
            ) from error
        except (ValueError, zlib.error, msgspec.DecodeError) as error:
            raise UsageError("That is not a replay token. Copy all of it from the failure's report.") from error
