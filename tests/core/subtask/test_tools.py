"""What the loop keeps track of around an agent's tools."""

import pytest

from plait.core import effects as fx
from plait.core.agent.failures import BACKGROUND_LOST, CIRCLING
from plait_protocol import events as e
from plait_protocol.values import Excerpt, Usage
from support.sample import agent
from support.subtasks import READ, Working, shell
from support.table import calls, says

WRITE = calls(("write_file", {"path": "a.txt", "content": "new"}))


def use(run, call, result, **reply):
    run.reply(call, **reply)
    return run.finish(fx.RunCommand if isinstance(result, fx.Exited) else fx.UseTool, result)


@pytest.mark.parametrize(
    ("parts", "whole"),
    [([((1, 9),)], True), ([((1, 3), (8, 9)), ((4, 7),)], True), ([((1, 3), (8, 9)), ((5, 7),)], False), ([], False)],
)
def test_a_file_is_seen_once_all_its_lines_are(parts, whole):
    run = Working()
    for ranges in parts:
        use(run, READ, fx.ToolAnswered(str(ranges), excerpt=Excerpt("digest", 9, ranges)))
    assert use(run, WRITE, fx.ToolAnswered("")).seen == ({"digest"} if whole else set())


def test_an_agent_that_cannot_read_may_replace_any_file():
    assert use(Working(agent("a", tools=("write_file",))), WRITE, fx.ToolAnswered("")).seen is None


def test_a_folders_instructions_are_told_once_and_outlast_a_summary():
    run = Working(context_window=9000, guide="Root rule.")
    guides = (("AGENTS.md", "Root rule."), ("api/AGENTS.md", "Log no bodies."))
    for number in range(3):
        use(run, READ, fx.ToolAnswered(str(number), guides=guides), usage=Usage(3000 * number + 1, 10))
    assert [told.guide for told in run.all(e.AgentTold)] == ["api/AGENTS.md"]
    assert run.reply(says("In short")).role == "compress"
    assert "Log no bodies." in run.reply(says("done")).messages[2].content


@pytest.mark.parametrize(
    ("call", "result"),
    [(READ, lambda n: fx.ToolAnswered("No such file.", True)), (shell("ls x"), lambda n: fx.Exited(2, f"took {n} ms"))],
)
def test_an_agent_that_repeats_a_failing_call_through_two_warnings_is_stopped(call, result):
    run = Working()
    for number in range(9):
        use(run, call, result(number))
    assert [told.text for told in run.all(e.AgentTold)] == [CIRCLING] * 2
    assert run.leave().reason == "stuck"


def test_a_test_may_keep_failing_while_the_agent_keeps_editing():
    run = Working()
    for number in range(12):
        use(run, calls(("write_file", {"path": "a.txt", "content": str(number)})), fx.ToolAnswered("Wrote it."))
        use(run, shell("ls x"), fx.Exited(1, f"took {number} ms"))
    assert not run.all(e.AgentTold) and not run.all(e.AgentFinished)


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [({}, 600), ({"timeout": 5}, 5), ({"timeout": 9999}, 600), ({"timeout": -1}, 600), ({"background": True}, 3)],
)
def test_a_command_has_its_own_time_limit_within_the_users(arguments, limit):
    ran = use(Working(), calls(("run_command", {"command": "ls", **arguments})), fx.Exited(0, ""))
    assert (ran.time_limit, ran.background) == (limit, "background" in arguments)


def test_an_agent_is_told_that_a_restart_ended_its_background_commands():
    run = Working()
    use(run, calls(("run_command", {"command": "ls", "background": True})), fx.Exited(0, "listening", log="/log"))
    assert "/log" in run.last(e.AiToolCallCompleted).result
    run.restart()
    run.restart()
    assert [told.text for told in run.all(e.AgentTold)] == [BACKGROUND_LOST]


def test_writing_the_same_file_again_is_no_change():
    run = Working()
    for _ in range(9):
        use(run, WRITE, fx.ToolAnswered("Wrote it."))
        use(run, shell("ls x"), fx.Exited(1, "failed"))
    assert run.leave().reason == "stuck"


@pytest.mark.parametrize("url", ["http://127.0.0.1:8000/", "https://example.invalid"])
def test_a_confined_command_runs_unasked_and_with_no_network(url):
    run = Working(confined=True)
    use(run, calls(("run_command", {"command": "./serve", "background": True})), fx.Exited(0, "", log="/log"))
    run.reply(shell(f"curl -s {url}"))
    assert not run.all(e.AiApprovalRequired) and not run.last(e.AiToolCallStarted).network


def test_a_file_tool_waits_for_a_worktree_that_is_slower_than_the_model():
    run = Working()
    run.grant_without_worktree()
    run.reply(WRITE)
    assert not run.last(e.AiToolCallStarted)
    run.finish(fx.OpenWorktree, fx.Opened("/worktree"))
    assert run.owed(fx.UseTool).tool == "write_file"
