"""Why a plan or a subtask ended. The codes are for programs, and a person is never shown one."""

from plait_protocol.values import Finding

_PHRASES = {
    "cancelled": "it was stopped",
    "all_subtasks_failed": "every subtask failed",
    "check_failed": "the check fails on the result",
    "check_failed_on_base": "the check fails on the result, and it failed before the plan too",
    "dependency_failed": "what it builds on is missing",
    "command_failed": "its command failed",
    "gave_up": "the agent gave up",
    "timeout": "it ran out of time",
    "budget": "the budget ran out",
    "max_rounds": "it used up its rounds",
    "stuck": "it kept repeating a call that fails",
    "tool_errors": "every tool call failed",
    "conflict_markers": "its work adds conflict markers",
    "model_error": "the model call kept failing",
    "refusal": "the model declined",
    "empty_reply": "the replies were empty",
    "output_limit": "the replies were too long",
    "context_overflow": "the task does not fit the model's window",
    "bad_key": "the provider refused the API key",
    "no_credit": "the provider's account is out of credit, or at its spending limit",
    "wrong_api": "the provider wants another API for this model",
    "bad_model": "the provider does not know the model, or is not at that address",
    "not_logged_in": "the agent is not logged in",
    "agent_missing": "the agent is not installed",
    "agent_failed": "the agent broke down",
    "setup_failed": "the setup command failed",
    "commit_failed": "its work could not be committed",
    "worktree_lost": "its worktree was deleted",
    "workspace_error": "a step in the worktree failed",
    "no_worktree": "no worktree could be made",
    "no_sandbox": "no sandbox works, and its code may not run without one",
    "branch_taken": "Plait cannot move its branch while that has your commits, or is checked out",
    "internal_error": "Plait met a bug of its own",
    "cluster_lost": "the cluster could not run its commands",
    "crashed": "a part of Plait kept crashing",
}


def phrase(reason: str | None) -> str:
    """It fits after a colon, or in brackets."""
    return _PHRASES.get(reason or "") or spaced(reason or "")


def spaced(code: str) -> str:
    return code.replace("_", " ")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def finding_heading(found: Finding) -> str:
    where = ", ".join(filter(None, (found.subtask_id, found.path)))
    return capitalised(spaced(found.kind)) + (where and f" ({where})")
