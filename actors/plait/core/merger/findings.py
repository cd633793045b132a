"""The findings about a plan's final commit, including the earlier plans' work that the commit brings along."""

from collections.abc import Iterable

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.findings.changes import listed
from plait.core.findings.runs import check_changed_files, verify_failed
from plait.core.merger.check_output import files_named
from plait.core.merger.state import MergeQueueState
from plait.core.merger.workflow import Workflow, checked
from plait.core.plan.workers import verify_command
from plait.core.plan_context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.settings import Settings
from plait_protocol.values import EarlierWork, Finding


def final_findings(context: PlanContext, state: MergeQueueState) -> Workflow[list[e.Event]]:
    """The findings that are not reported yet. Call it once the check, if there is one, has had its last run."""
    command = context.settings.check or ""
    found = yield from _in_change(state, command, earlier=None)
    found += yield from _edits_of_check(state, command, context.earlier_work)
    if failure := state.checks.chance_failure(command):
        said = f" It failed with:\n{clip(failure.output.strip(), 1000)}" if failure.output.strip() else ""
        if isinstance(failure, e.CheckFinished) and failure.parallel:
            said = f" It failed beside other checks, so see that each uses its own PLAIT_SLOT.{said}"
        found.append(
            Finding(FindingKind.FLAKY_CHECK, None, None, f"The check both failed and passed on the same files.{said}")
        )
    for verify, subtask_id in _unpassed_verifies(state, context.settings).items():
        if verify != command and not (run := (yield from checked(state, verify, state.tip))).passed:
            found.append(verify_failed(subtask_id, verify, run.output))
    if context.earlier_work and state.base:
        found += yield from _in_earlier_work(state, command, context.earlier_work)
    new: dict[tuple[str, str | None, str | None], e.Event] = {}
    for each in found:
        if each not in state.findings:
            new.setdefault((each.kind, each.subtask_id, each.path), e.FindingReported.of(each, state.tip or ""))
    return list(new.values())


def _in_change(state: MergeQueueState, command: str, earlier: EarlierWork | None) -> Workflow[list[Finding]]:
    """The findings in the change up to the tip: from the plan's base, or from the base of the `earlier` work."""
    since = earlier.base if earlier else None
    if not (state.base and state.tip) or state.tip == (since or state.base):
        return []
    if since not in state.inspected or state.inspected[since].commit != state.tip:
        steps: dict[str, str | None] = {state.base: None} if since else {}
        for landed in state.landed:  # a step that changed nothing has the commit of the one before it
            if landed.commit != state.base:
                steps.setdefault(landed.commit, landed.subtask_id)
        yield fx.Inspect(since or state.base, state.tip, command, tuple(steps.items()))
    inspected = state.inspected[since]
    found = []
    for each in inspected.findings:
        # The user's own commands and branches are taken as meant, so their findings do not block, except for a secret.
        by_agent = _is_agent(state, each.subtask_id) or _blocked_earlier(each, earlier)
        found.append(each if by_agent or each.kind == FindingKind.LIKELY_SECRET else replace(each, blocks=False))
    if (on_tip := state.checks.result(command, state.tip, 1)) and on_tip.passed:
        found += yield from _tests_that_had_to_change(state, command, inspected)
        found += yield from _tests_never_run(state, on_tip, inspected)
    return found


def _is_agent(state: MergeQueueState, subtask_id: str | None) -> bool:
    return subtask_id is not None and state.graph.specs[subtask_id].needs_model


def _edits_of_check(state: MergeQueueState, command: str, earlier: EarlierWork | None) -> Workflow[list[Finding]]:
    """The files that the check edited. One blocks if an agent's work is the cause, in this plan or an earlier one."""
    if not ((result := state.checks.result(command, state.tip, 1)) and result.passed):
        return []
    found = []
    for each in check_changed_files(result.changed):
        # If nobody wrote the file, the check generates it from other files, and any step may be the cause.
        writers = [landed for landed in state.landed if each.path in landed.paths] or state.landed
        by_agent = any(landed.paths and _is_agent(state, landed.subtask_id) for landed in writers)
        is_new = by_agent and each.path not in (yield from checked(state, command, state.base)).changed
        found.append(replace(each, blocks=is_new or _blocked_earlier(each, earlier)))
    return found


def _blocked_earlier(finding: Finding, earlier: EarlierWork | None) -> bool:
    place = finding.kind, finding.path
    return earlier is not None and any(each.blocks and (each.kind, each.path) == place for each in earlier.findings)


def _tests_that_had_to_change(
    state: MergeQueueState, command: str, inspected: e.ResultInspected
) -> Workflow[list[Finding]]:
    if not inspected.with_old_tests:
        return []
    if (result := (yield from checked(state, command, inspected.with_old_tests, runs=2))).passed:
        return []
    named = files_named(result.output, [path for path, _ in inspected.tests])
    detail = "The check fails with the base's version of the changed tests, so they had to change to pass."
    return [
        Finding(FindingKind.TESTS_CHANGED, id, path, detail)
        for path, id in inspected.tests
        if path in named or not named
    ]


def _tests_never_run(
    state: MergeQueueState, on_tip: e.CheckFinished, inspected: e.ResultInspected
) -> Workflow[list[Finding]]:
    """The packages whose tests can be broken without failing the check.

    If the check's output names one of a package's test files, the check runs those tests, so none has to be broken.
    """
    found = []
    for package in inspected.packages:
        if any(len(name) > len("test.js") and name in on_tip.output for name in package.names):
            continue
        if (yield from checked(state, on_tip.command, package.made_to_fail)).passed:
            detail = f"The check never runs this package's tests ({listed(package.names)}). Add them to `check`."
            found.append(Finding(FindingKind.TESTS_NOT_RUN, None, package.folder, detail))
    return found


def _unpassed_verifies(state: MergeQueueState, settings: Settings) -> dict[str, str]:
    """Each verify command that a landed subtask has not passed, with the first such subtask. The tip may pass it.

    Where a resume has replaced the command that failed, the new command counts.
    """
    found: dict[str, str] = {}
    for landed in state.landed:
        if (id := landed.subtask_id) is None:
            continue
        spec, run = state.graph.specs[id], state.checks.last_verify(id, state.changes[landed.step].deltas[0].fork)
        never_ran = not run and spec.needs_model and spec.verify  # as when the subtask changed nothing
        if ((run and not run.passed) or never_ran) and (command := verify_command(spec, settings)):
            found.setdefault(command, id)
    return found


def _in_earlier_work(state: MergeQueueState, command: str, earlier: EarlierWork) -> Workflow[list[Finding]]:
    """The findings in earlier plans' work. That needs its own inspection, from the base of the first such plan."""
    found = yield from _in_change(state, command, earlier)
    changed = {path for inspected in state.inspected.values() for path in inspected.changed_files}
    carried = [each for each in earlier.findings if not each.kind.is_in_a_commit]
    carried = [each for each in carried if not (each.kind == FindingKind.IGNORED_FILE and each.path in changed)]
    for verify in earlier.failed_verifies:
        if not (run := (yield from checked(state, verify, state.tip))).passed:
            carried.append(verify_failed(None, verify, run.output))
    found += _joined(carried)
    return [each if each.subtask_id else _from_earlier_plan(each) for each in found]


def _from_earlier_plan(finding: Finding) -> Finding:
    detail = f"From an earlier plan that this one brings along: {finding.detail}"
    return replace(finding, detail=detail, from_earlier_plan=True)


def _joined(findings: Iterable[Finding]) -> list[Finding]:
    """Joins the findings into one for each kind and path, since their subtasks belong to other plans."""
    groups: dict[tuple[FindingKind, str | None], list[Finding]] = {}
    for each in findings:
        groups.setdefault((each.kind, each.path), []).append(each)
    return [
        replace(max(group, key=_weight), detail="\n".join(dict.fromkeys(each.detail for each in group)))
        for group in groups.values()
    ]


def _weight(finding: Finding) -> tuple[bool, bool]:
    return finding.blocks, not finding.only_in_history
