"""Shows that the simulator can fail: plants one-line bugs in a copy of the cores, one at a time.

bin/bench mutants
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import plait

PLANS = 2000
SOURCE = Path(plait.__file__).parent
MUTANTS = {  # the file under plait/core, the text to replace, and the bug
    "the pool forgets what is reserved": (
        "budget_pool/core.py",
        ".values(), *reserved]",
        ".values()]",
    ),
    "a call is reserved below its price": (
        "agent/model_turn.py",
        "price and price.ceiling(prompt)",
        "price and replace(price, prompt=0, completion=1)",
    ),
    "a proposed plan starts unaccepted": (
        "coordinator/core.py",
        'planning.stage not in ("accepted", "answered")',
        'planning.stage not in ("accepted", "answered", "proposed")',
    ),
    "a new plan starts unaccepted": ("coordinator/core.py", "undecided or self.replanning.unaccepted", "undecided"),
    "a failed redo costs the earlier work": (
        "coordinator/rework.py",
        "case Phase.FAILED | Phase.STOPPED:",
        "case Phase.STOPPED:",
    ),
    "a flawed attempt beats a sound one": ("coordinator/ranking.py", "least = min(", "least = max("),
    "the judge's choice is ignored": (
        "coordinator/choosing.py",
        "AttemptChosen(choice[0],",
        "AttemptChosen(best[0].number,",
    ),
    "work that passes is escalated": (
        "coordinator/choosing.py",
        'evidence.verify == "failed"',
        'evidence.verify == "passed"',
    ),
    "a gap goes back twice": (
        "coordinator/rework.py",
        "subtask.current[-1] is subtask.latest(subtask.current[-1].assigned.agent)",
        "True",
    ),
    "a gap that remains is not reported": (
        "coordinator/core.py",
        "return gaps or self._complete",
        "return self._complete",
    ),
    "work that is not merged counts as done": (
        "coordinator/summary.py",
        "not subtask.reason and self._subtasks.has_landed(subtask.spec.id)",
        "not subtask.reason",
    ),
    "an edit changes what has started": (
        "coordinator/amendments.py",
        "if s.was_started and graph",
        "if s.ended and graph",
    ),
    "a drop leaves the dependents in": (
        "coordinator/amendments.py",
        "dropped_with(id, subtasks.graph, have_work)",
        "(id,)",
    ),
    "a redo forks from its own earlier work": (
        "coordinator/subtasks.py",
        "self.branch.apply(event)",
        "isinstance(event, e.PlanAmended) or self.branch.apply(event)",
    ),
    "what the user stopped is replanned": (
        "coordinator/replanning.py",
        "reason.is_replanned and self._subtasks.by_id[id].phase is Phase.FAILED",
        "self._subtasks.by_id[id].phase in (Phase.FAILED, Phase.STOPPED)",
    ),
    "an unattended run waits at a conflict": (
        "merger/conflicts.py",
        "if self.context.settings.unattended:",
        "if False:",
    ),
    "an empty reply is an answer": ("agent/model_turn.py", "        if is_empty:\n", "        if False:\n"),
    "one permit too many is granted": ("budget_pool/core.py", "used[permit] >= limit", "used[permit] > limit"),
    "a subtask starts once any dependency is merged": (
        "coordinator/subtasks.py",
        "and all(map(self.has_landed, subtask.spec.deps))",
        "and (not subtask.spec.deps or any(map(self.has_landed, subtask.spec.deps)))",
    ),
    "a late starter forks from the newest tip": (
        "coordinator/subtasks.py",
        "self.branch.tip_at(max([subtask.since, *(landed.seq for landed in landings)]))",
        "self.branch.tip",
    ),
    "a pause is declared while a part can still move": (
        "coordinator/core.py",
        "if all(parts) else ()",
        "if any(parts) else ()",
    ),
    "an interrupted model call is free": (
        "agent/model_turn.py",
        'self._ended(call, None, call.max_output, failure="interrupted")',
        'self._ended(call, None, None, failure="interrupted")',
    ),
    "an interrupted command runs again": (
        "agent/loop.py",
        'not (keep_file_tool and running.tool in (*_FILE_TOOLS, "run_check"))',
        "not keep_file_tool",
    ),
    "an edit forgets the hash that it foresaw": ("agent/loop.py", "call.digest, seen)", '"", seen)'),
    "one approval is trusted for ever": ("permissions/approvals.py", " and event.always:", ":"),
    "a stop leaves its approval pending": (
        "permissions/approvals.py",
        'return self._resolved("cancelled")',
        "return []",
    ),
    "a failed check counts as passed": ("merger/final_check.py", "command, tip))).passed:", "command, tip))):"),
    "dropping a subtask keeps its dependents": (
        "merger/conflicts.py",
        "dropped_with(loser, self.state.graph, self.state.branch.work)",
        "(loser,)",
    ),
    "the Reviewer is believed": ("merger/conflicts.py", "if faults := faults or (", "if faults := faults and ("),
    "a cancel at rest forgets which rules came from the user's file": (
        "plan/lifecycle.py",
        "return replace(fold.taken_up, settings=fold.settings)",
        "return e.PlanTakenUp(fold.settings)",
    ),
    "--retry is dropped after a crash": (
        "coordinator/core.py",
        "*self._carry_on(status, revived, reopen.recheck)]",
        "*self._carry_on(status, schedule.revive(self.subtasks, Reopen(False)), reopen.recheck)]",
    ),
    "a new check is not run after a verdict": (
        "coordinator/core.py",
        "(revived or (recheck and self.verdict))",
        "(revived or False)",
    ),
    "a guess lands on the check alone": ("merger/evidence.py", "if not drafts.dependent:", "if True:"),
    "a check that hangs is evidence": ("merger/evidence.py", "if result.error:", "if False:"),
    "hand edits go with their worktree": ("merger/conflicts.py", "if not case.escalated:", "if True:"),
    "late guidance is lost in silence": ("coordinator/schedule.py", "if lost else []", "if False else []"),
    "no commit hook runs": ("subtask/verification.py", "and self._inspected.has_hooks and", "and False and"),
    "every new test proves something": ("subtask/new_tests.py", "if ran.passed:", "if False:"),
    "a missed failure skips its agent": ("merger/final_check.py", "if is_missed and", "if False and"),
    "a partial verify stands for the check": ("merger/check_results.py", "elif run.only:", "elif False:"),
    "auto starts beside a writer of its files": (
        "coordinator/subtasks.py",
        "return other.startswith(one)",
        "return False",
    ),
    "work goes back without end": ("subtask/verification.py", "MAX_VERIFY_ROUNDS = 3", "MAX_VERIFY_ROUNDS = 30"),
    "an agent answers for a red fork": ("subtask/verification.py", "if at_fork.passed and not", "if not"),
    "a subtask's own conflict markers land": (
        "subtask/verification.py",
        "if finding.kind.fails_the_subtask",
        "if False",
    ),
    "an idle subtask goes unreported": ("subtask/verification.py", "if not finding.kind.is_in_a_commit", "if False"),
    "a host is asked about untried": (
        "coordinator/hosts.py",
        "filter(self._tried.__contains__, undecided)",
        "undecided",
    ),
    "a host is opened unasked": (
        "coordinator/hosts.py",
        'self._status(host) == "approved"',
        'self._status(host) == "pending"',
    ),
    "the check runs unconfined unasked": ("coordinator/core.py", "        if lacking:\n", "        if False:\n"),
    "blame is not proven": ("merger/blame.py", "if (yield from self._proven(suspects)):", "if len(suspects) < 3:"),
    "a conflict outlives its tip": ("merger/outdated.py", "if onto == tip or not (tip and step):", "if True:"),
    "the base's tests are not run": ("merger/findings.py", "if not inspected.with_old_tests:", "if True:"),
    "an outside agent goes on without a slot": (
        "subtask/workers.py",
        "agent.state.in_turn and not budget.has_slot:",
        "False:",
    ),
    "a new session is not told what has changed": ("agent/prompt_turn.py", '"\\n".join(opened.changed)', '""'),
    "any call uses up an outside agent's approval": (
        "permissions/approvals.py",
        "arguments) if self._is_outside:",
        "arguments) if False:",
    ),
    "a planning agent may edit": ("agent/outside_calls.py", "set(alike).isdisjoint(granted)", "False"),
    "a forwarded call outgrows its grant": (
        "agent/metering.py",
        "asked.call_id, budget.call.max_output",
        "asked.call_id, asked.max_output",
    ),
    "a call with no price passes max-cost": ("agent/metering.py", "if call and call.price is None", "if False"),
    "a person is asked in the middle of a call": ("subtask/workers.py", '"ask" and budget.call:', '"ask" and False:'),
    "a wait for a limit is max-time's": (
        "agent/state.py",
        'not in ("interrupted", "rate_limited")',
        '!= "interrupted"',
    ),
    "a limit is waited out for days": ("agent/loop.py", "limited_for > self.settings.max_wait", "limited_for < 0"),
    "an agent that gives up at a limit fails": ("agent/prompt_turn.py", "self._state.session.held_up and", "False and"),
    "a flaky check goes unreported": ("merger/check_results.py", "for run in runs}) == 2", "for run in runs}) == 3"),
}
HUNT = f"""
from plait.simulation import simulate
if __name__ == "__main__":
    found = simulate({PLANS}, shrink=False)
    print(f"caught within {{found.plans:4}} plans: {{found.failure.violation}}" if found.failure else "MISSED")
"""


def mutated(path, old, new):
    text = (SOURCE / "core" / path).read_text()
    if text.count(old) != 1:
        raise SystemExit(f"{path} has {text.count(old)} places like {old!r}, and needs one.")
    return text.replace(old, new)


def main():
    caught, chosen = 0, {name: each for name, each in MUTANTS.items() if re.search("|".join(sys.argv[1:]), name)}
    for name, (path, old, new) in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(SOURCE, Path(folder, "plait"))
            Path(folder, "plait", "core", path).write_text(mutated(path, old, new))
            Path(folder, "hunt.py").write_text(HUNT)
            outcome = subprocess.check_output([sys.executable, "hunt.py"], cwd=folder, text=True)
        caught += outcome.startswith("caught")
        print(f"{name:64} {outcome.strip()}", flush=True)
    print(f"{caught} of {len(chosen)} were caught within {PLANS} plans.")
    return caught < len(chosen)


if __name__ == "__main__":
    sys.exit(main())
