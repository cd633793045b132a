"""The sentences here are those that released versions stored. They stay when Plait's own wording changes."""

import json

import msgspec
import pytest

from plait_protocol import events as e

OVERLAPPING = (
    "Patched f.\n\nYour edit is made, but it overlaps work that another subtask did in its own copy of the project. "
    "The two will be merged.\n\nSubtask A changed f at line 1:\n-a\n+b\n\nSubtask B deleted or moved f."
    "\n\n[Other overlaps are left out.]"
)
IN_HISTORY = "In commit 1a2b, k holds 2.0 MB. Git's history would keep it: `plait apply --squash` leaves it out."


def stored(type, **fields):
    return e.decode_event(json.dumps({"type": type, **fields}).encode())


@pytest.mark.parametrize(
    ("tool", "result", "error", "gained"),
    [
        ("run_command", "No such file\n[exit status 2]", False, {"exit_code": 2}),
        ("run_command", "interrupted: this call was not run.\n[exit status 0]", False, {}),
        ("run_command", "...\n[The command ran out of time, and was ended.]", False, {"aborted": "timed_out"}),
        ("run_command", "denied: the user said no. Find another way.", True, {"aborted": "denied"}),
        ("run_command", "interrupted: Plait stopped while this ran, so", False, {"aborted": "interrupted"}),
        ("read_file", "interrupted: this call was not run.", True, {"aborted": "interrupted"}),
        ("run_command", "interrupted: the machine that ran this was lost. Your", False, {"aborted": "worker_lost"}),
        ("run_command", "It asks for permission first.", False, {"aborted": "asks_first"}),
        ("read_file", "denied: a line of the file\n[exit status 1]", False, {}),
        ("read_file", OVERLAPPING, False, {}),
        (
            "patch_file",
            OVERLAPPING,
            False,
            {"overlaps": ("Subtask A changed f at line 1:\n-a\n+b", "Subtask B deleted or moved f.")},
        ),
    ],
)
def test_an_old_tool_result_gains_what_its_text_says(tool, result, error, gained):
    fields = {"agent": "subtask/A", "call_id": "1", "tool": tool, "result": result, "error": error}
    assert stored("AiToolCallCompleted", **fields) == e.AiToolCallCompleted(**fields, **gained)


@pytest.mark.parametrize(
    ("text", "source", "about"),
    [
        ("You have made the same call several times, with the same result.", "plait", "repeats"),
        ("Your background commands have been ended. Start again any", "plait", "background_lost"),
        ("These jobs of yours are still running, and will be ended\n- sleep 9", "plait", "jobs_left"),
        ("Your call `rm -rf x` was denied: no.", "plait", "denials"),
        ("Your reply was empty.", "plait", None),
        ("Your call `x` was a good one.", "user", None),
    ],
)
def test_an_old_notice_says_what_it_was_about(text, source, about):
    assert stored("AgentTold", agent="planner", text=text, source=source).about == about


def test_an_old_warning_says_which_plan_it_is_about():
    warnings = [
        "This builds on plan 1a, which is not applied yet. Applying this plan brings that work too.",
        "This leaves out the unapplied work of plan 2b. `plait apply 2b` takes that in.",
        "This lacks the work of A, B, which plan 3c did not merge.",
        "Your uncommitted changes are not in the fork, so the agents will not see them.",
    ]
    opened = stored("PlanOpened", request="Do it", user_message_id="m", base="base", warnings=warnings)
    found = [(each.text, each.plan_id, each.missing) for each in opened.fork_warnings]
    assert found == [(warnings[0], "1a", ()), (warnings[1], "2b", ()), (warnings[2], "3c", ("A", "B"))]


def test_an_old_finding_says_where_it_is():
    finding = {"kind": "large_file", "subtask_id": None, "path": "k", "detail": IN_HISTORY}
    earlier = finding | {"detail": "From an earlier plan that this one brings along: k is 2.0 MB."}
    inspected = stored("ResultInspected", commit="c", findings=[finding, earlier])
    reported = [stored("FindingReported", **each).finding for each in (finding, earlier)]
    assert [(each.only_in_history, each.from_earlier_plan) for each in reported] == [(True, False), (False, True)]
    assert inspected.findings == tuple(reported)


def test_no_text_is_read_from_an_event_of_today():
    event = e.AiToolCallCompleted("1", "run_command", "interrupted: this call was not run.", agent="subtask/A")
    assert e.decode_event(msgspec.json.encode(event)) == event


def test_an_old_text_that_quotes_a_new_field_is_still_upgraded():
    result = '{"aborted": null}\n[exit status 1]'
    assert stored("AiToolCallCompleted", agent="planner", call_id="1", tool="run_command", result=result).exit_code == 1


def test_what_was_given_and_who_was_there_move_out_of_the_settings():
    event = stored("PlanTakenUp", settings={"parallel": 5, "explicit": ["timeout", "cluster"], "attended": True})
    assert (event.given, event.flags, event.attended) == (("timeout", "cluster"), ("cluster",), True)
    assert stored("PlanTakenUp", settings={"parallel": 5}) == e.PlanTakenUp(event.settings)


@pytest.mark.parametrize("known", [{}, {"only_in_history": True, "from_earlier_plan": False}])
@pytest.mark.parametrize(("kind", "blocks"), [("likely_secret", True), ("large_file", False)])
def test_a_secret_that_an_earlier_release_found_blocks(kind, blocks, known):
    found = stored("FindingReported", kind=kind, path="k", detail="Look.", **known)
    assert (found.blocks, found.only_in_history) == (blocks, bool(known))
