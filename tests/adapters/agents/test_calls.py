"""An outside agent's calls, as Plait's tools."""

import asyncio

import pytest
from acp import schema

from plait.adapters.agents.calls import Call, CallContext
from plait.adapters.agents.turn import OpenTurn
from plait.adapters.agents.usage import UsageMeter
from plait_protocol.values import Usage


def update(kind, title="", id="c", status=None, **raw):
    return schema.ToolCallUpdate(tool_call_id=id, kind=kind, title=title, raw_input=raw, status=status)


def as_tool(worktree, update):
    (call := Call()).update(update)
    return call.as_tool(CallContext(worktree, ["db__query"], title_is_command=False))


@pytest.mark.parametrize(
    ("given", "tool", "arguments"),
    [
        (update("execute", command=["bash", "-lc", "a b"]), "run_command", {"command": "bash -lc 'a b'"}),
        (update("execute", command="cat a", workdir="/etc"), "run_command", {"command": "cd /etc && cat a"}),
        (update("execute", "git stash"), "run_command", {"command": "git stash"}),
        (update("execute", "mcp.db.query", command="ls"), "db__query", {"command": "ls"}),
        (update("execute", "db query", command="db query"), "run_command", {"command": "db query"}),
        (update("other", "submit_plan"), "other", {"title": "submit_plan"}),
        (update("search", pattern="/api/users"), "search", {"pattern": "/api/users", "path": "."}),
    ],
)
def test_a_call_is_put_as_the_nearest_tool(tmp_path, given, tool, arguments):
    assert as_tool(tmp_path, given) == (tool, arguments)


@pytest.mark.parametrize(
    "given",
    [
        update("edit", path="~/.bashrc"),
        update("edit", file_path="a/../../b"),
        update("edit", path=".git/config"),
        update("edit", paths=["a", "/etc/hosts"]),
        update("move", source="a", destination="/a"),
        update("search", pattern="/home/**"),
        update("delete", "Delete something"),
    ],
)
def test_a_file_call_is_outside_unless_every_path_is_known_to_be_inside(tmp_path, given):
    assert as_tool(tmp_path, given)[1]["outside"] is True


def test_words_before_a_note_to_itself_are_still_its_answer_and_words_after_a_call_leave_that_running(tmp_path):
    async def turn():
        turn = OpenTurn(1, CallContext(tmp_path, [], False), lambda text: None)
        turn.call_changed(update("execute", id="server", command="serve"))
        assert turn.awaits_a_call
        turn.said("Add a")
        turn.call_changed(update("think", status="completed"))
        return turn.awaits_a_call, turn.take_answer()

    assert asyncio.run(turn()) == (False, "Add a")


def test_a_turn_that_is_counted_in_several_ways_is_charged_once():
    meter = UsageMeter()
    seen = [*meter.of_call({"inputTokens": 300}), *meter.of_session({"totalTokens": 500})]
    seen += [*meter.of_turn({"totalTokens": 600, "outputTokens": 100}), *meter.of_turn({"totalTokens": "many"})]
    assert sum(each.usage.total for each in seen) == 600


@pytest.mark.parametrize(("total", "charged"), [(1.25, 0.25), (0.5, 0.5)])
def test_a_loaded_sessions_cost_may_go_on_or_start_again(total, charged):
    assert [seen.cost for seen in UsageMeter(Usage(), 1.0).cost_of_session(total)] == [charged]
