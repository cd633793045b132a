"""The findings about a plan's final commit."""

from plait.core import effects as fx
from plait.core.merger.check_output import files_named
from plait.core.merger.state import MergeQueueState
from plait.core.merger.workflow import Workflow, checked
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.values import Finding


def final_findings(state: MergeQueueState, command: str) -> Workflow[list[e.Event]]:
    """Those that are not reported yet. The check, if there is one, has had its last run on the tip."""
    inspected = yield from _inspected(state, command)
    found = list(inspected.findings) if inspected else []
    if (result := state.checks.result(command, state.tip, 1)) and result.passed:
        if inspected:
            found += yield from _tests_that_had_to_change(state, command, inspected)
        detail = "The check edited this file, so it passed on something other than what was merged."
        found += [Finding("check_changed_files", None, path, detail) for path in result.changed]
    if failure := state.checks.chance_failure(command):
        said = f" It failed with:\n{clip(failure.output.strip(), 1000)}" if failure.output.strip() else ""
        found.append(Finding("flaky_check", None, None, f"The check both failed and passed on the same files.{said}"))
    new: dict[tuple[str, str | None, str | None], e.Event] = {}
    for each in found:
        if each not in state.findings:
            event = e.FindingReported(each.kind, each.path, each.detail, state.tip or "", subtask_id=each.subtask_id)
            new.setdefault((each.kind, each.subtask_id, each.path), event)
    return list(new.values())


def _inspected(state: MergeQueueState, command: str) -> Workflow[e.ResultInspected | None]:
    if not (state.base and state.tip) or state.tip == state.base:
        return None
    if not state.inspected or state.inspected.commit != state.tip:
        steps: dict[str, str | None] = {}
        for landed in state.landed:  # a step that changed nothing has the commit of the one before it
            if landed.commit != state.base:
                steps.setdefault(landed.commit, landed.subtask_id)
        yield fx.Inspect(state.base, state.tip, command, tuple(steps.items()))
    return state.inspected


def _tests_that_had_to_change(
    state: MergeQueueState, command: str, inspected: e.ResultInspected
) -> Workflow[list[Finding]]:
    if not inspected.with_old_tests:
        return []
    if (result := (yield from checked(state, command, inspected.with_old_tests, runs=2))).passed:
        return []
    named = files_named(result.output, [path for path, _ in inspected.tests])
    detail = "The check fails with the base's version of the changed tests, so they had to change to pass."
    return [Finding("tests_changed", id, path, detail) for path, id in inspected.tests if path in named or not named]
