"""`seen`, from Python, over the sockets, and to a plan that another system runs."""

import asyncio
import threading

import pytest

from plait import AsyncSystem, PlaitError, System
from plait.cli.program import plait as program
from plait_protocol import Client
from plait_protocol import commands as c
from plait_protocol.errors import UsageError
from support.model_server import answer, use
from support.sample import agent, command, plan, wait_for


def stale():
    return pytest.raises(PlaitError, match="has changed since you read")


@pytest.mark.parametrize("kind", c.types_of(c.Steering))
def test_each_steering_command_is_a_verb_in_python_and_in_the_shell(kind):
    name = kind.__name__.lower()
    assert name in program.commands and "seen" in getattr(System, name).__annotations__


def test_nothing_is_done_about_a_result_that_has_changed_since_it_was_read(repo):
    system = repo.system(serve=True)
    old = system.wait(system.submit(plan(command("a", "touch a"), command("b", "touch b")))).seq
    assert system.drop("b", seen=old) == ["b"]
    new = system.wait(system.resume(seen=system.status().seq)).seq

    async def drop():
        async with AsyncSystem(repo.root) as other:
            await other.drop("a", seen=old)

    for decide in (
        lambda: system.apply(seen=old),
        lambda: system.pull_request(seen=old),
        lambda: system.resume(retry=True, seen=old),
        lambda: Client(system.connection).send(c.Redo("b", seen=old)),
        lambda: asyncio.run(drop()),
    ):
        with stale():
            decide()
    assert system.status().seq == new

    applied = Client(system.connection).send(c.Apply(seen=new))
    assert applied == c.Applied(repo.git("rev-parse", "HEAD"), applied.note, "main", ("a",))


def test_a_stop_that_was_meant_for_one_attempt_spares_the_next_and_progress_refuses_nothing(repo, model):
    def author(request):
        return answer("Never.", gate=threading.Event()) if "Again" in request.prompt else use("give_up", reason="No")

    model.script = {"a": author, "b": [answer("Never.", gate=threading.Event())]}
    owner, other = repo.system(), repo.system()
    plan_id = owner.submit(plan(agent("a"), agent("b")))
    wait_for(owner, plan_id, "AiSubTaskStatusChanged", reason="gave_up")
    old = other.status().seq
    other.redo("a", "Again", seen=old)
    with stale():
        other.cancel(subtask_id="a", seen=old)
    other.cancel(subtask_id="b", seen=old)
    wait_for(owner, plan_id, "AiSubTaskStatusChanged", reason="cancelled")
    assert [subtask.reason for subtask in other.status().subtasks] == [None, "cancelled"]


def test_a_seq_that_the_journal_has_not_reached_is_refused(repo):
    system = repo.system()
    system.wait(system.submit(plan(command("a", "touch a"))))
    with pytest.raises(UsageError, match="no event"):
        system.drop("a", seen=system.last_seq() + 1)
    assert system.drop("a", seen=system.last_seq()) == ["a"]
