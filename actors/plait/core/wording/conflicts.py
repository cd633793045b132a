"""What a conflict is about, what each choice would mean, and what came of it."""

import re
from collections.abc import Iterable, Sequence

from plait.core.plan.consequences import dropped_by, is_withdrawal, losing_side
from plait.core.text import one_line
from plait.core.wording.states import State
from plait_protocol.commands import Resolve
from plait_protocol.events import AiConflictDetected
from plait_protocol.records import ConflictRecord, Report
from plait_protocol.values import Choice, Evidence, Recommendation

SETTLED = "Conflicts, and who settled them:"
WITHDRAWN = "the plan branch changed, so it is asked anew if it is still there"
RESOLVERS = {"merger": "the Merger", "reviewer": "the Reviewer", "user": "you"}
RESOLUTIONS = {"a": "side a kept", "b": "side b kept", "merged": "merged", "manual": "edited by hand"}
_EVIDENCE: dict[Evidence | None, str] = {
    "independent": "merged by the Merger alone, since the two changes are independent and the check passes",
    "tested": "merged by the Merger alone, since the check passes, and fails without either side's part",
    "reviewed": "merged by the Merger, and read and accepted by the Reviewer",
    None: "merged by the Merger alone, on no evidence but a passing check",
}

_HIDDEN = re.compile(r"(doubled|moved under another heading): ")
# By git's word for the conflict, where the two diffs do not tell the story.
_BY_KIND = {
    "file/directory": "one made it a file, and the other a folder",
    "distinct modes": "they made it different kinds of file",
    "directory rename": "one moved its folder, and the other put it in the old place",
    "collision": "they gave different files that name",
    "submodule": "they set that submodule to different commits",
    "binary": "both changed it, and it is binary",
}


def story(conflict: ConflictRecord | AiConflictDetected) -> str:
    a, b, file = conflict.subtask_a, conflict.subtask_b, conflict.file_path
    if conflict.conflict_type == "semantic":
        where = f", in {file}" if file else ""
        return f"{a} and {b} fail the check together{where}." if b else f"{a} fails the check alone{where}."
    if _HIDDEN.match(conflict.kind):
        return f"git merged the changes of {a} and {b} to {file}, but wrongly ({one_line(conflict.kind, 300)})."
    if how := next((words for kind, words in _BY_KIND.items() if kind in conflict.kind), None):
        return f"{a} and {b} clash over {file}: {how}."
    did_a, did_b = _file_action(conflict.diff_a), _file_action(conflict.diff_b)
    if renamed := re.search(r"^rename from (.*)", f"{conflict.diff_a}\n{conflict.diff_b}", re.MULTILINE):
        file = renamed[1]
    if did_a == did_b:
        return f"{a} and {b} both {_describe_action(did_a, file)}."
    return f"{a} {_describe_action(did_a, file)}, and {b} {_describe_action(did_b, 'it')}."


def sides(conflict: ConflictRecord, report: Report) -> dict[Choice, str]:
    """The sides that can be kept, each with what keeping it would mean."""
    a, b = conflict.subtask_a, conflict.subtask_b

    def drop(side: Choice) -> str:
        loser, *dependents = dropped_by(Resolve(conflict.id, side), report)
        return f"drop {loser}" + (f" and what builds on it ({', '.join(dependents)})" if dependents else "")

    if conflict.in_result is False:
        return {}
    if b is None:
        return {"b": drop("b")}
    if conflict.conflict_type == "semantic":
        return {"a": f"keep {a}: {drop('a')}", "b": f"keep {b}: {drop('b')}"}
    return {"a": _keeping(conflict, a, conflict.diff_a, b), "b": _keeping(conflict, b, conflict.diff_b, a)}


def recommends(advice: Recommendation) -> str:
    """Who recommends what. The reason follows this."""
    if advice.by == "merger":
        return "The Merger recommends its own merge, unproven"
    return f"The Reviewer recommends {advice.resolution}"


def open_advice(conflict: ConflictRecord) -> list[str]:
    """Why an open conflict is left to the user, and what is recommended."""
    advice = conflict.recommendation
    why = [] if advice and advice.by == "reviewer" else [conflict.why or "Plait is still trying to settle it."]
    return [*why, f"{recommends(advice)}: {advice.reason}"] if advice else why


def state(conflict: ConflictRecord, report: Report) -> State:
    if is_withdrawal(conflict) or (conflict.resolution == "pending" and conflict.in_result is False):
        return State("stopped", "withdrawn")
    if conflict.in_result is False:
        return State("stopped", "not in the result")
    if conflict.resolution == "pending":
        if report.ended:
            return State("stopped", "unresolved")
        return State("waiting", "your call") if conflict.escalated else State("running", "in review")
    if conflict.conflict_type == "file" or conflict.resolution in ("a", "b"):
        return State("done", "resolved")
    # A repair is only an attempt, until the check has passed with it.
    later = [each for each in report.conflicts if each.conflict_type == "semantic" and each.case > conflict.case]
    if later or (report.ended and report.plan.check == "failed"):
        return State("error", "the check still failed")
    return State("done", "repaired") if report.plan.check == "passed" else State("pending", "not yet checked")


def settlement(conflict: ConflictRecord, report: Report) -> str:
    """How a conflict was decided, and for a repair whether that helped."""
    outcome = state(conflict, report)
    return _decision(conflict) + ("" if outcome.tone == "done" or is_withdrawal(conflict) else f", but {outcome.text}")


def account(conflicts: Sequence[ConflictRecord], earlier: Sequence[str] = ()) -> dict[str, list[str]]:
    """What whoever takes a plan's result is told of its conflicts: lines under titles, none of them empty.

    `earlier` is the report's `settled_earlier`.
    """
    lists = {
        SETTLED: [*earlier, *settled(conflicts)],
        "Decided or edited by the user, and not in the result:": unused(conflicts),
    }
    return {title: lines for title, lines in lists.items() if lines}


def settled(conflicts: Iterable[ConflictRecord]) -> list[str]:
    """The decisions that are in the result. The files of one merge that were settled alike share a line."""
    places: dict[tuple[int, str, str], list[str]] = {}
    for each in conflicts:
        if each.in_result:
            places.setdefault((each.case, _names(each), _how_settled(each)), []).append(_place(each))
    return [f"{', '.join(where)} ({names}): {how}." for (_, names, how), where in places.items()]


def settled_in(reports: Iterable[Report]) -> tuple[str, ...]:
    """`settled` for the unapplied plans that a follow-up brings along."""
    return tuple(f"In plan {each.plan.id}, {line}" for each in reports for line in settled(each.conflicts))


def unused(conflicts: Iterable[ConflictRecord]) -> list[str]:
    """The user's decisions that were undone, and the branches with edits of theirs that the result lacks."""
    lines = []
    for each in conflicts:
        if each.resolved_by == "user" and each.in_result is False:
            edits = (
                f" The edits are in commit {each.edits_commit}." if each.edits_commit and not each.edits_branch else ""
            )
            lines.append(
                f"{_place(each)} ({_names(each)}): the choice `{each.resolution}` for conflict {each.id} is set aside, "
                f"since the work that it was about has changed or left.{edits}"
            )
        if each.edits_branch and (each.in_result is False or not each.edits_used):
            lines.append(edits_kept(each.edits_branch))
    return list(dict.fromkeys(lines))


def edits_kept(branch: str) -> str:
    return f"Edits that were made by hand in a conflict's worktree are kept on the branch {branch}."


def _place(conflict: ConflictRecord) -> str:
    return one_line(conflict.file_path, 200) if conflict.conflict_type == "file" else "the failed check"


def _names(conflict: ConflictRecord) -> str:
    return one_line(" and ".join(filter(None, (conflict.subtask_a, conflict.subtask_b))), 200)


def _how_settled(conflict: ConflictRecord) -> str:
    by, is_file = conflict.resolved_by, conflict.conflict_type == "file"
    who, verb = "the user" if by == "user" else RESOLVERS[by or "merger"], "merged" if is_file else "repaired"
    loser = one_line(losing_side(conflict, conflict.resolution) or "", 200)
    if loser and by == "merger":
        return f"{loser} was set aside, since nobody was there to decide"
    if conflict.regenerated:
        return f"regenerated by its package manager, for a merge that {who} settled"
    if loser:
        return f"{who} left out the lines of {loser} that conflicted" if is_file else f"{who} dropped {loser}"
    if conflict.resolution == "manual":
        return f"{verb} by the user, by hand"
    if by == "merger" or conflict.evidence:
        return _EVIDENCE[conflict.evidence]
    if by == "user" and conflict.recommendation and conflict.recommendation.by == "merger":
        return "merged by the Merger, unproven, and accepted by the user"
    return f"{verb} by the Reviewer, and accepted by the user" if by == "user" else f"{verb} by the Reviewer"


def _decision(conflict: ConflictRecord) -> str:
    if is_withdrawal(conflict):
        return f"withdrawn: {WITHDRAWN}"
    if id := set_aside(conflict):
        return f"{id} was set aside"
    a, b = conflict.subtask_a, conflict.subtask_b
    kept = {"a": f"{a} was kept", "b": f"{b} was kept" if b else f"{a} was dropped"}
    return f"{(RESOLUTIONS | kept)[conflict.resolution]}, by {RESOLVERS[conflict.resolved_by or 'user']}"


def set_aside(conflict: ConflictRecord) -> str:
    """The subtask that an unattended run left out because of this conflict, if any."""
    return (losing_side(conflict, conflict.resolution) or "") if conflict.resolved_by == "merger" else ""


def _file_action(diff: str) -> tuple[str, str]:
    """What one side did to the file: a verb, and the new name if the file was renamed."""
    heading = diff.partition("\n@@")[0]
    if renamed := re.search(r"^rename to (.*)", heading, re.MULTILINE):
        return "renamed", renamed[1]
    return "deleted" if "\ndeleted file" in heading else "added" if "\nnew file" in heading else "changed", ""


def _describe_action(action: tuple[str, str], file: str) -> str:
    verb, new_name = action
    return f"{verb} {file}{new_name and f' to {new_name}'}"


def _keeping(conflict: ConflictRecord, kept: str, diff: str, other: str) -> str:
    verb, new_name = _file_action(diff)
    if verb == "deleted":
        return f"delete the file as {kept} did, and lose what {other} did to it"
    if "/delete" in conflict.kind:
        return f"keep the file as {kept} has it, though {other} deleted it"
    if "rename/rename" in conflict.kind:
        return f"call the file {new_name} as {kept} did, and not as {other} did"
    if conflict.kind not in ("", "contents") and not _HIDDEN.match(conflict.kind):
        return f"keep the version of {kept}, and lose that of {other}"
    return f"keep {kept}'s lines where they clash, and lose {other}'s"
