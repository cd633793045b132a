"""The user hears of calls that were denied with nobody watching, and of calls that should have been denied."""

import pytest

from plait.core import effects as fx
from plait.core.permissions import hosts
from plait_protocol import events as e
from plait_protocol.commands import Deny
from support.subtasks import Outside, Working, shell
from support.table import calls, says

DONE = fx.TurnEnded("end_turn", "Done.")


def findings(run):
    """Lets the agent finish."""
    run.does(DONE) if isinstance(run, Outside) else run.reply(says("Done."))
    assert run.leave().reason is None
    return [(found.kind, found.path, found.detail) for found in run.all(e.FindingReported)]


def unattended(*commands, **settings):
    run = Working(unattended=True, **settings)
    run.reads()
    for command in commands:
        run.reply(shell(command))
    return run


def test_what_an_unattended_run_denied_is_a_finding_that_names_each_command_once():
    detail = "This run is unattended, and denied `touch x`, `touch y`. Whatever its agent says, that did not run."
    assert findings(unattended("touch x", "touch y", "touch x")) == [("call_denied", None, detail)]


@pytest.mark.parametrize(("count", "rest"), [(5, ""), (7, " and 2 more")])
def test_it_names_five_commands_and_counts_the_rest(count, rest):
    [(_, _, detail)] = findings(unattended(*(f"touch {number}" for number in range(count))))
    assert f"`touch 3`, `touch 4`{rest}. Whatever" in detail


def test_a_long_command_is_named_on_one_short_line():
    [(_, _, detail)] = findings(unattended("touch x\ntouch " + "y" * 200))
    assert f"`touch x touch {'y' * 65}…`" in detail


def test_a_denied_call_that_is_no_command_is_named_by_its_tool():
    run = Outside(unattended=True)
    run.does(fx.CallBegan("c", "fetch", {"url": "https://a.test"}, asks=True), DONE)
    [(_, _, detail)] = findings(run)
    assert "denied `fetch`." in detail


def test_the_first_five_hosts_that_an_unattended_run_denied_are_named_with_how_to_allow_them():
    run, names = unattended(confined=True), [f"{number}.test" for number in range(6)]
    for refused in (tuple(names[:2]), tuple(names[2:])):
        run.reply(shell(f"make {refused[0]}"))
        run.finish(fx.RunCommand, fx.Exited(1, "", refused=refused))
        run.hear(e.HostsDecided(run.last(e.HostsRefused).seq, refused, subtask_id="a"))
    assert findings(run) == [("call_denied", None, f"This run is unattended. {hosts.refusals(names[:5])}")]


def test_a_malformed_call_is_not_a_denied_one():
    run = unattended()
    run.reply(calls(("no_such_tool", {})))
    assert findings(run) == []


def test_a_person_needs_no_finding_about_what_they_denied_themselves():
    run = Working()
    run.reads()
    run.reply(shell("touch x"))
    run.receive(Deny(run.last(e.AiApprovalRequired).approval_id))
    assert findings(run) == []


@pytest.mark.parametrize(("again", "count"), [(Working.resume, 1), (Working.retry, 0)])
def test_a_denial_is_remembered_across_a_resume_and_forgotten_by_a_retry(again, count):
    run = unattended("touch x")
    run.stop()
    run.leave()
    assert not run.all(e.FindingReported)
    again(run)
    assert len(findings(run)) == count


# An outside agent can run a command without asking


def ran_unasked(command, tool="run_command", error=False, **settings):
    run = Outside(**settings)
    run.does(fx.CallBegan("c", tool, {"command": command}), fx.CallEnded("c", "", error))
    return findings(run)


def test_a_forbidden_command_that_an_outside_agent_ran_without_asking_is_a_finding():
    detail = "Its agent ran `touch a` without asking, and Plait would have denied that."
    assert ran_unasked("touch a", deny=("touch",)) == [("rule_bypassed", None, detail)]


def test_a_command_that_no_rule_forbids_is_no_finding():
    assert ran_unasked("touch a") == []


def test_nor_is_a_forbidden_command_that_failed():
    assert ran_unasked("touch a", error=True, deny=("touch",)) == []


def test_nor_is_a_call_of_another_tool_that_only_mentions_a_forbidden_command():
    assert ran_unasked("touch a", tool="think", deny=("touch",)) == []


def test_nor_is_a_forbidden_command_that_the_agent_announced_and_then_asked_about():
    run, call = Outside(deny=("touch",)), ("c", "run_command", {"command": "touch a"})
    run.does(fx.CallBegan(*call), fx.CallBegan(*call, asks=True), DONE)
    assert findings(run) == []


@pytest.mark.parametrize(
    ("command", "settings"), [("git push", {"allow": ("git push",)}), ("git stash", {"confined": True})]
)
def test_nor_is_a_change_to_shared_git_state_that_a_rule_or_the_sandbox_permits(command, settings):
    assert ran_unasked(command) and not ran_unasked(command, **settings)
