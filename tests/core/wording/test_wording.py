"""The words that the terminal and the page share."""

import re
from pathlib import Path

import pytest

from plait.core.wording import conflicts, reasons, states
from plait.core.wording.next_steps import next_steps
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.fold import fold_plan
from plait_protocol.records import ToolExecution
from plait_protocol.settings import Settings
from support.sample import agent, plan
from support.table import as_sent

SUBTASKS = agent("rename"), agent("caller"), agent("docs", "caller"), agent("tests", "docs")
DELETED, ADDED, CHANGED = (
    "diff\ndeleted file mode 100644\n@@",
    "diff\nnew file mode 100644\n@@",
    "diff\n@@\nrename to x",
)


def report(*events):
    opening = e.PlanOpened("Do it", "m", "base", plan_id="p"), e.PlanTakenUp(Settings(check="test"))
    done = (status(spec.id, "done") for spec in SUBTASKS)
    landed = (e.WorkLanded(f"subtask/{spec.id}", "tip", (), subtask_id=spec.id) for spec in SUBTASKS)
    created = e.AiPlanCreated((), plan(*SUBTASKS), "given")
    return fold_plan(map(as_sent, [*opening, created, *done, *landed, *events])).report


def status(id, to, reason=None):
    return e.AiSubTaskStatusChanged(to, "coder", reason, subtask_id=id)


def clash(case=1, kind="check", a="", b=""):
    conflict = f"c{case}", case, "f", "semantic" if kind == "check" else "file", "rename", "caller", a, b, kind
    return e.CaseOpened(case, None, "tip", "tip"), e.AiConflictDetected(*conflict)


def renamed(name):
    return f"diff\nrename from f\nrename to {name}\n"


@pytest.mark.parametrize("reason", [None, *Reason, "a_new_reason"])
@pytest.mark.parametrize("applied", [False, True])
def test_every_ending_has_words_and_a_step_for_the_page(reason, applied):
    failure = [status("tests", "error", "timeout")] if reason == "all_subtasks_failed" else []
    ending = e.AiCompleted("error" if reason else "done", reason)
    ended = report(*failure, e.BranchMoved("tip"), ending, *[e.PlanApplied("tip")] * applied)
    assert any(step.label for step in next_steps(ended))
    assert "_" not in states.cause(ended) + states.plan_state(ended.plan) + states.plan_headline(ended).text


def test_each_reason_in_the_manual_has_words_of_its_own():
    table = (
        (Path(__file__).parents[3] / "docs/agents.md").read_text().partition("| Reason | When |")[2].split("\n\n")[0]
    )
    codes = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    assert codes and [code for code in codes if Reason(code).phrase == reasons.spaced(code)] == []


def test_what_was_dropped_is_not_counted_as_done():
    ended = report(*(status(id, "done", "dropped") for id in ("caller", "docs", "tests")), e.AiCompleted("done"))
    assert (states.done_count(ended), states.plan_headline(ended).text) == ("1 of 4 done, 3 dropped", "Done in part")


def test_each_side_of_a_failed_check_names_all_that_it_drops():
    held = report(*clash())
    assert conflicts.sides(held.conflicts[0], held) == {
        "a": "keep rename: drop caller and what builds on it (docs, tests)",
        "b": "keep caller: drop rename",
    }


@pytest.mark.parametrize(
    ("kind", "a", "b", "story", "keeping_a"),
    [
        ("contents", CHANGED, CHANGED, "rename and caller both changed f.", "keep rename's lines"),
        ("contents", ADDED, ADDED, "rename and caller both added f.", "keep rename's lines"),
        ("modify/delete", DELETED, CHANGED, "rename deleted f, and caller changed it.", "delete the file"),
        ("modify/delete", CHANGED, DELETED, "rename changed f, and caller deleted it.", "keep the file"),
        (
            "rename/rename",
            renamed("g"),
            renamed("h"),
            "rename renamed f to g, and caller renamed it to h.",
            "call the file g",
        ),
        ("rename/delete", renamed("g"), DELETED, "rename renamed f to g, and caller deleted it.", "keep the file"),
        ("file/directory", ADDED, ADDED, "one made it a file, and the other a folder", "keep the version"),
    ],
)
def test_a_conflict_says_what_each_side_did(kind, a, b, story, keeping_a):
    held = report(*clash(kind=kind, a=a, b=b))
    assert story in conflicts.story(held.conflicts[0])
    assert conflicts.sides(held.conflicts[0], held)["a"].startswith(keeping_a)


@pytest.mark.parametrize(
    ("afterwards", "words"),
    [
        ((), "not yet checked"),
        (clash(2), "the check still failed"),
        ((e.MergerFinished("tip", "failed"), e.AiCompleted("error", "check_failed")), "the check still failed"),
        ((e.MergerFinished("tip", "passed"),), "repaired"),
    ],
)
def test_a_repair_by_hand_counts_only_once_the_check_passes(afterwards, words):
    repaired = report(*clash(), e.AiConflictResolved("c1", "manual", "user"), *afterwards)
    assert conflicts.state(repaired.conflicts[0], repaired).text == words


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ({"error": True, "aborted": "denied"}, "denied"),
        ({"error": True}, "failed"),
        ({"aborted": "interrupted"}, "interrupted"),
        ({"exit_code": 143, "aborted": "timed_out"}, "timed out"),
        ({"exit_code": 0}, "done"),
        ({"exit_code": 2}, "exit status 2"),
    ],
)
def test_a_calls_state_comes_from_its_fields_and_not_from_its_text(ending, words):
    ids = dict.fromkeys(("id", "conversation_id", "plan_id", "subtask_id", "agent"), "") | {"tool": "run_command"}
    result = "denied: interrupted\n[exit status 1]"
    call = ToolExecution(**ids, arguments={}, risk="low", allowed_by=None, result=result, seq=1, created_at=0, **ending)
    assert states.call_state(call).text == words


def test_a_subtask_that_a_lost_cluster_stopped_has_not_failed():
    ended = report(status("tests", "error", "cluster_lost"), e.AiCompleted("error", "cluster_lost"))
    assert states.done_count(ended) == "3 of 4 done, 1 stopped"
