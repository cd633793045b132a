"""Why something ended, and the kinds of finding: two tables of codes, each code with its traits.

A code is a string, and equals the plain string that is stored. The tables are open. A code from a newer Plait decodes
too, and has no traits, so an unknown reason counts as an ordinary failure.
"""

from enum import Flag, StrEnum, auto
from typing import Self


class Trait(Flag):
    NONE = 0

    # Of a reason
    NO_FAILURE = auto()  # the subtask has no result, but did nothing wrong
    STOPS_THE_PLAN = auto()  # every other call or command would fail alike, until the user acts
    RUNS_AGAIN = auto()  # the attempt goes on where it was at the next resume, with no `retry`
    AGENT_UNUSABLE = auto()  # an outside agent cannot work until the user acts
    NOT_REPLANNED = auto()  # a different plan would have failed in the same way

    # Of a kind of finding
    FAILS_THE_SUBTASK = auto()  # work that has it never lands
    KEPT_BY_HISTORY = auto()  # a later commit cannot fix it
    NOT_IN_A_COMMIT = auto()  # no inspection of a commit would find it again


class _Code(StrEnum):
    def __new__(cls, code: str, *traits: object) -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        return member

    def __repr__(self) -> str:
        return repr(self.value)

    @classmethod
    def _missing_(cls, code: object) -> Self | None:
        if not isinstance(code, str):
            return None
        unknown = str.__new__(cls, code)
        unknown._name_ = unknown._value_ = code
        unknown.__init__(code)  # type: ignore[misc]
        return unknown


class Reason(_Code):
    """Why a plan, a subtask or an agent ended without its result."""

    def __init__(self, code: str, phrase: str = "", traits: Trait = Trait.NONE) -> None:
        self.phrase = phrase or code.replace("_", " ")  # for a person: it fits after a colon, or in brackets
        self.is_failure = Trait.NO_FAILURE not in traits
        self.stops_the_plan = Trait.STOPS_THE_PLAN in traits
        self.runs_again = Trait.RUNS_AGAIN in traits
        self.agent_is_unusable = Trait.AGENT_UNUSABLE in traits
        self.is_replanned = not traits  # every trait says that the plan was not at fault

    # A subtask that did not fail
    CANCELLED = "cancelled", "it was stopped", Trait.NO_FAILURE
    DEPENDENCY_FAILED = "dependency_failed", "what it builds on is missing", Trait.NO_FAILURE
    DROPPED = "dropped", "dropped", Trait.NO_FAILURE
    REPLACED = "replaced", "replaced", Trait.NO_FAILURE

    # A subtask, or any other agent
    COMMAND_FAILED = "command_failed", "its command failed"
    GAVE_UP = "gave_up", "the agent gave up"
    TIMEOUT = "timeout", "it ran out of time"
    BUDGET = "budget", "the budget ran out", Trait.NOT_REPLANNED
    MAX_ROUNDS = "max_rounds", "it used up its rounds"
    STUCK = "stuck", "it kept repeating a call that fails"
    TOOL_ERRORS = "tool_errors", "every tool call failed"
    CONFLICT_MARKERS = "conflict_markers", "its work adds conflict markers"
    MODEL_ERROR = "model_error", "the model call kept failing"
    REFUSAL = "refusal", "the model declined"
    EMPTY_REPLY = "empty_reply", "the replies were empty"
    OUTPUT_LIMIT = "output_limit", "the replies were too long"
    CONTEXT_OVERFLOW = "context_overflow", "the task does not fit the model's window"
    AGENT_FAILED = "agent_failed", "the agent broke down"
    NOT_LOGGED_IN = "not_logged_in", "the agent is not logged in", Trait.AGENT_UNUSABLE
    AGENT_MISSING = "agent_missing", "the agent is not installed", Trait.AGENT_UNUSABLE

    # The provider
    BAD_KEY = "bad_key", "the provider refused the API key", Trait.STOPS_THE_PLAN
    NO_CREDIT = "no_credit", "the provider's account is out of credit, or at its spending limit", Trait.STOPS_THE_PLAN
    WRONG_API = "wrong_api", "the provider wants another API for this model", Trait.STOPS_THE_PLAN
    BAD_MODEL = "bad_model", "the provider does not know the model, or is not at that address", Trait.STOPS_THE_PLAN

    # The machine
    SETUP_FAILED = "setup_failed", "the setup command failed"
    COMMIT_FAILED = "commit_failed", "its work could not be committed", Trait.RUNS_AGAIN
    WORKTREE_LOST = "worktree_lost", "its worktree was deleted", Trait.NOT_REPLANNED
    WORKSPACE_ERROR = "workspace_error", "a step in the worktree failed"
    CLUSTER_LOST = "cluster_lost", "the cluster could not run its commands", Trait.NO_FAILURE | Trait.STOPS_THE_PLAN
    INTERNAL_ERROR = "internal_error", "Plait met a bug of its own"

    # A whole plan
    ALL_SUBTASKS_FAILED = "all_subtasks_failed", "every subtask failed"
    CHECK_FAILED = "check_failed", "the check fails on the result"
    CHECK_FAILED_ON_BASE = "check_failed_on_base", "the check fails on the result, and it failed before the plan too"
    NO_WORKTREE = "no_worktree", "no worktree could be made"
    NO_SANDBOX = "no_sandbox", "no sandbox works, and its code may not run without one"
    BRANCH_TAKEN = "branch_taken", "Plait cannot move its branch while that has your commits, or is checked out"
    CRASHED = "crashed", "a part of Plait kept crashing"

    # Neither a subtask nor a plan ends with these
    INVALID_PLAN = "invalid_plan"  # a planner could not make a valid plan
    OVERTAKEN = "overtaken"  # the user changed the plan while the replanner worked
    WORKER_LOST = "worker_lost"  # a Dask worker was lost during a command, and no change came back


class FindingKind(_Code):
    """What a finding is about."""

    def __init__(self, code: str, traits: Trait = Trait.NONE) -> None:
        self.fails_the_subtask = Trait.FAILS_THE_SUBTASK in traits
        self.is_kept_by_history = Trait.KEPT_BY_HISTORY in traits
        self.is_in_a_commit = Trait.NOT_IN_A_COMMIT not in traits

    TESTS_CHANGED = "tests_changed"
    VERIFY_FAILED = "verify_failed"
    CHECK_CHANGED_FILES = "check_changed_files"
    SYNTAX_ERROR = "syntax_error"
    TESTS_NOT_RUN = "tests_not_run"
    OUTSIDE_LINK = "outside_link"
    BUILD_OUTPUT = "build_output"
    CASE_CLASH = "case_clash"
    DUPLICATE_MIGRATION = "duplicate_migration"
    CONFLICT_MARKERS = "conflict_markers", Trait.FAILS_THE_SUBTASK
    LIKELY_SECRET = "likely_secret", Trait.KEPT_BY_HISTORY
    LARGE_FILE = "large_file", Trait.KEPT_BY_HISTORY
    NOTHING_CHANGED = "nothing_changed", Trait.NOT_IN_A_COMMIT
    REQUEST_UNMET = "request_unmet", Trait.NOT_IN_A_COMMIT
    TESTS_PROVE_NOTHING = "tests_prove_nothing", Trait.NOT_IN_A_COMMIT
    HOOK_REFUSED = "hook_refused", Trait.NOT_IN_A_COMMIT
    GUIDANCE_LOST = "guidance_lost", Trait.NOT_IN_A_COMMIT
    IGNORED_FILE = "ignored_file", Trait.NOT_IN_A_COMMIT
    WORK_STASHED = "work_stashed", Trait.NOT_IN_A_COMMIT
    FLAKY_CHECK = "flaky_check", Trait.NOT_IN_A_COMMIT
    CALL_DENIED = "call_denied", Trait.NOT_IN_A_COMMIT
    RULE_BYPASSED = "rule_bypassed", Trait.NOT_IN_A_COMMIT
    JOB_LEFT_RUNNING = "job_left_running", Trait.NOT_IN_A_COMMIT

    # Only `apply` and a pull request report these
    OTHER_COMMITS = "other_commits"
    HOOKS_SKIPPED = "hooks_skipped"
    UNSIGNED_COMMITS = "unsigned_commits"
