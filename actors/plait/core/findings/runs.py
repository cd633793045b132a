"""The findings that come from what happened in a run, and not from reading a change."""

from collections.abc import Iterable

from plait.core.text import clip, one_line
from plait_protocol.codes import FindingKind
from plait_protocol.values import Finding, HookResult

_BY_HOOK = {"refused": "refuses this commit", "rewrote": "would edit this commit's files"}


def check_changed_files(paths: Iterable[str]) -> list[Finding]:
    detail = "The check edited this file, so it passed on something other than what was merged."
    return [Finding(FindingKind.CHECK_CHANGED_FILES, None, path, detail) for path in paths]


def verify_failed(subtask_id: str | None, command: str, output: str, limit: int = 1000) -> Finding:
    said = f" It fails with:\n{clip(output.strip(), limit)}" if output.strip() else ""
    detail = f"The verify `{one_line(command, 200)}` still fails.{said}"
    return Finding(FindingKind.VERIFY_FAILED, subtask_id, None, detail, blocks=True)


def hook_refused(results: Iterable[HookResult]) -> list[Finding]:
    """One finding for all hooks. A refused message is only in history, since a squash has a message of its own."""
    faults = [each for each in results if each.outcome in _BY_HOOK]
    if not faults:
        return []
    said = (f"The {each.hook} hook {_BY_HOOK[each.outcome]}.\n{each.output}".strip() for each in faults)
    only_message = all(each.hook == "commit-msg" for each in faults)
    blocks = any(each.outcome == "refused" for each in faults)
    return [Finding(FindingKind.HOOK_REFUSED, None, None, "\n".join(said), only_message, blocks=blocks)]


def hooks_skipped(results: Iterable[HookResult]) -> list[Finding]:
    said = [
        f"Your {each.hook} hook could not run in a worktree.\n{clip(each.output, 1000)}".strip()
        for each in results
        if each.outcome == "not_run"
    ]
    return [Finding(FindingKind.HOOKS_SKIPPED, None, None, "\n".join(said))] if said else []


def guidance_lost(subtask_id: str, texts: Iterable[str]) -> Finding:
    said = "; ".join(f'"{one_line(text, 300)}"' for text in texts)
    detail = f"Its agent had finished, and never heard {said}. `plait redo {subtask_id} TEXT` has it done again."
    return Finding(FindingKind.GUIDANCE_LOST, subtask_id, None, detail)
