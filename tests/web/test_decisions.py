"""What the page is told and what its decisions do, with no browser."""

import json
import socket
import threading
from pathlib import Path

import pytest

from plait import PlaitError, System
from plait.core.plan.consequences import Consequences
from plait.web import WebServer, review
from plait.web.activity import Activity
from plait.web.feed import PageUpdates
from plait.web.plan_view import plan_view
from plait.web.timeline import Timeline
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.fold import fold_plan
from support.model_server import answer, use
from support.sample import agent, command, plan, wait_for
from web.asking import ask, origin


def shown(server, conversation_id="talk", listed=50):
    """The update that a page which opens now would get."""
    updates = PageUpdates(server.shared, conversation_id, listed).updates(threading.Event())
    first = next(updates)
    updates.close()
    return first


def test_stopping_a_subtask_of_a_plan_at_rest_starts_no_other(repo, server, model):
    model.script = {id: [answer("Never.", gate=threading.Event())] for id in "ab"}
    with System(repo.root) as other:
        plan_id = other.submit(plan(agent("a"), agent("b")), conversation_id="talk")
        for id in "ab":
            wait_for(other, plan_id, "WorktreeOpened", subtask_id=id)
    server.shared.decisions.decide(plan_id, [c.Cancel(plan_id, "a")], server.system.status(plan_id).seq, None)
    assert server.system.status(plan_id).owner is None
    assert shown(server).plans[0].view.subtasks["a"].state.text == "Stopped"


def test_a_decision_is_refused_if_the_plan_is_not_as_it_was_read(server, system):
    plan_id = system.submit(plan(command("a", "touch a"), command("b", "touch b", "a")))
    decide, seen = server.shared.decisions.decide, system.wait(plan_id).seq
    with pytest.raises(PlaitError, match="has changed since you read"):
        decide(plan_id, [c.Drop("a", plan_id)], seen, Consequences(dropped=("a",)))
    decide(plan_id, [c.Drop("b", plan_id)], seen, Consequences(dropped=("b",)))
    assert system.wait(plan_id).plan.status == "done"
    for stale in (c.Apply(plan_id), c.Edit(plan(command("a", "touch a")), plan_id), c.Redo("a", "", plan_id)):
        with pytest.raises(PlaitError, match="has changed since you read"):
            decide(plan_id, [stale], seen, None)


def test_a_command_sent_twice_under_one_key_is_done_once(server, system):
    body = json.dumps({"type": "CreateConversation"})
    replies = [ask(f"{server.url}commands", body, Origin=origin(server), Idempotency_Key=key)[1] for key in "aab"]
    assert replies[0] == replies[1] != replies[2]
    assert len(system.conversations()) == 2


@pytest.mark.parametrize("commands", [[], [{"type": "Clean"}], [{"type": "Resume", "settings": {"yes": True}}]])
def test_a_decision_can_do_no_more_than_a_command_could(server, system, commands):
    report = system.wait(system.submit(plan(agent("a")), settings={"budget": 0}))
    body = json.dumps({"type": "Decide", "plan_id": report.plan.id, "commands": commands, "seen": report.seq})
    reason = json.loads(ask(f"{server.url}requests", body, Origin=origin(server))[1])["reason"]
    assert "$.commands" in reason or "may not set yes" in reason


def test_the_list_tells_plans_apart_and_keeps_an_old_one_that_waits(repo, system, model, monkeypatch):
    monkeypatch.setattr("plait.system.conversation_list.ANNOUNCE_SECONDS", 0)
    model.script = {"a": [answer("Never.", gate=threading.Event())]}
    system.wait(system.submit(plan(command("a", "true")), conversation_id="waits", settings={"confirm-plan": "on"}))
    with System(repo.root) as other:
        other.submit(plan(agent("a")), conversation_id="dead")
    for number in range(110):
        system.create_conversation(f"empty {number}")
    for id, line in (("failed", "false"), ("done", "true")):
        system.wait(system.submit(plan(command("a", line)), conversation_id=id))
    with WebServer(system) as server:
        first, everything = shown(server, listed=2), shown(server, listed=200)
    states = {listing.id: listing.state.text for listing in first.conversations}
    assert states == {"done": "Done", "failed": "Failed", "dead": "Not running", "waits": "Waiting for you"}
    assert (first.older, len(everything.conversations)) == (110, 114)


def test_a_planners_outage_is_shown(server, system, model):
    model.script = {"planner": [use("answer", text="Yes.").but(faults=(503,), retry_after=60)]}
    wait_for(system, system.submit("Is it?", conversation_id="talk"), "ModelCallEnded")
    [outage] = shown(server).plans[0].view.outages
    assert "The planner's model call failed" in outage and "HTTP 503" in outage


def test_a_retry_uses_the_corrected_address_and_the_error_named_the_wrong_one(repo, model, monkeypatch):
    monkeypatch.setattr("plait.core.agent.failures._TRIES", {})
    model.script = {"a": [answer("Reached.")]}
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with System(repo.root, settings={"base-url": f"http://{address}/v1"}) as wrong:
            plan_id = wrong.wait(wrong.submit(plan(agent("a")), conversation_id="talk")).plan.id
    with WebServer(repo.system(settings={"base-url": model.url})) as server:
        assert address in shown(server).plans[0].view.detail[0]
        server.shared.decisions.decide(
            plan_id, [c.Resume(plan_id, only=("a",))], server.system.status(plan_id).seq, None
        )
        assert server.system.wait(plan_id).plan.status == "done" and model.asked("a")


def test_gits_own_conflicts_are_told_as_they_happened(repo, server, system):
    repo.commit({"gone": "1\n", "moved": "2\n"})
    work = plan(command("a", "rm gone; mv moved left"), command("b", "echo 3 > gone; mv moved right"))
    system.wait(system.submit(work, conversation_id="talk", settings={"review": "off"}))
    assert sorted(conflict.story for conflict in shown(server).plans[0].view.conflicts.values()) == [
        "a deleted gone, and b changed it.",
        "a renamed moved to left, and b renamed it to right.",
    ]


def test_a_subtask_names_its_agent_its_machine_and_its_verify_rounds():
    events = e.PlanOpened("Do it", "m", "base"), e.AiPlanCreated((), plan(agent("a", agent="claude")), "given")
    report = fold_plan([*events, e.WorkReturned(True, subtask_id="a")]).report
    report.subtasks[0].machine, report.tokens.cost = "builder-2", 1.5
    view = plan_view(report, Timeline(), Activity(), stopping=False)
    assert (view.subtasks["a"].who, view.subtasks["a"].effort) == ("coder (claude)", ["1 verify round", "on builder-2"])
    assert "$1.50" in view.spending


def test_guidance_stays_unread_when_earlier_guidance_contains_it():
    activity = Activity()
    for text in ("Use tabs, not spaces", "Use tabs"):
        activity.apply(e.SubtaskTold(text, subtask_id="a"))
    activity.apply(e.AgentTold("A word from the user: Use tabs, not spaces", "user", agent="subtask/a", subtask_id="a"))
    assert activity.unread("a") == ["Use tabs"]


def test_guidance_to_several_attempts_is_listed_once_until_the_last_has_heard_it():
    activity, attempts = Activity(), ("attempt/1/a", "attempt/2/a")
    for name in ("", *attempts):
        activity.apply(e.SubtaskTold("Use tabs", agent=name, subtask_id="a"))
    for name in attempts:
        assert activity.unread("a") == ["Use tabs"]
        activity.apply(e.AgentTold("Use tabs", "user", agent=name, subtask_id="a"))
    assert activity.unread("a") == []


def test_a_trial_of_the_base_is_called_so():
    timeline = Timeline()
    timeline.apply(e.BlameTrialStarted("base", tried=0, total=3))
    assert timeline.blame == "trying the base, with no subtask"


def test_a_replaced_subtask_is_no_failure_and_the_timeline_follows_the_new_plan(server, system, model):
    gate = threading.Event()
    model.script = {"replanner": [use("submit_plan", subtasks=[{"id": "other", "intent": "Look"}]).but(gate=gate)]}
    work = plan(command("bad", "false"), agent("next", "bad"))
    wait_for(system, plan_id := system.submit(work, conversation_id="talk", settings={"replans": 1}), "ReplanStarted")
    assert shown(server).plans[0].view.state.text == "Replanning"
    gate.set()
    system.wait(plan_id)
    [update] = shown(server).plans
    assert (update.view.state.text, update.view.count) == ("Done", "1 of 1 done")
    assert (update.view.subtasks["bad"].state.text, update.view.subtasks["bad"].controls) == ("Replaced", [])
    assert {lane.id for lane in update.lanes if lane.spans} == {"replanner", "subtask/bad", "subtask/other", "merger"}


def test_blame_is_shown_as_a_search(server, system, tmp_path):
    gate = tmp_path / "gate"
    check = f"if test ! -e a || test ! -e c; then until test -e '{gate}'; do sleep 0.05; done; fi; test ! -e b"
    work = plan(*(command(id, f"touch {id}") for id in "abc"))
    plan_id = system.submit(work, conversation_id="talk", settings={"check": check, "review": "off"})
    wait_for(system, plan_id, "BlameTrialStarted")
    assert "of 3 subtasks" in shown(server).plans[0].view.progress
    gate.touch()
    system.wait(plan_id)
    view = shown(server).plans[0].view
    assert (view.progress, [need.label for need in view.needs]) == ("", ["The check fails"])


def test_only_an_apply_that_its_check_refused_is_offered_unchecked(repo, server, system):
    work = plan(command("a", "echo a > a"))
    plan_id = system.submit(work, conversation_id="talk", settings={"check": "test ! -e mine"})
    seen = system.wait(plan_id).seq

    def offered_after(apply):
        server.shared.decisions.decide(plan_id, [apply], seen, None)
        return [remedy.label for remedy in shown(server).plans[0].application.remedies]

    repo.commit({"a": "in the way"})
    assert offered_after(c.Apply(plan_id)) == ["Decide the conflict"]
    repo.git("rm", "a")
    repo.commit({"mine": ""})
    assert offered_after(c.Apply(plan_id)) == ["Merge and fix it", "Apply unchecked"]
    assert offered_after(c.Apply(plan_id, unchecked=True)) == []
    assert system.status(plan_id).plan.applied


def test_asking_for_a_worktree_is_no_error_and_decides_nothing_even_twice(repo, server, system):
    repo.commit({f"f{number}": "0\n" for number in range(5)})
    work = (command(f"{side}{number}", f"echo {side} > f{number}") for number in range(5) for side in "ab")
    report = system.wait(system.submit(plan(*work), conversation_id="talk", settings={"review": "off"}))
    assert shown(server).plans[0].view.count == "5 of 10 done, 5 held by a conflict"
    [fifth] = (conflict.id for conflict in report.conflicts if not conflict.worktree)
    for _ in range(2):
        server.shared.decisions.make_worktree(report.plan.id, fifth)
        [conflict] = (each for each in system.status(report.plan.id).conflicts if each.id == fifth)
        assert conflict.resolution == "pending"
        Path(conflict.worktree, conflict.file_path).write_text("half done\n")


def test_a_plan_that_has_spent_nothing_says_why_it_needs_budget(server, system):
    system.wait(system.submit(plan(agent("a")), conversation_id="talk", settings={"budget": 500}))
    assert "past its budget of 500 tokens" in shown(server).plans[0].view.shortage


def test_the_long_diffs_of_a_failed_check_and_of_its_repair_are_whole(system, model, monkeypatch):
    for module in ("adapters.git.merging", "system.git_effects", "web.conflict_diffs"):
        monkeypatch.setattr(f"plait.{module}.MAX_DIFF", 400)
    model.script = {"reviewer": [use("write_file", path="fix", content="\n" * 1000), answer("Fixed.")]}
    work = plan(command("a", "seq 2000 > a"), command("b", "touch b"))
    check = "test ! -e a || test ! -e b || test -e fix"
    report = system.wait(system.submit(work, settings={"check": check}))
    sides = (
        review.of_conflict(system, report.plan.id, report.conflicts[0].id, side, False) for side in ("a", "merged")
    )
    assert [side.files[0].diff.added for side in sides] == [2000, 1000]


def test_a_subtask_is_not_said_to_wait_for_what_has_landed(server, system, model):
    model.script = {"slow": [answer("Never.", gate=threading.Event())]}
    work = plan(command("a", "touch a"), agent("slow"), agent("both", "a", "slow"), agent("one", "a"))
    wait_for(system, system.submit(work, conversation_id="talk", settings={"schedule": "layers"}), "WorkLanded")
    subtasks = shown(server).plans[0].view.subtasks
    assert [subtasks[id].state.text for id in ("both", "one")] == [
        "Waiting for slow",
        "Waiting for the layer before it",
    ]
