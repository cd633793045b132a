"""`AsyncSystem`, on a host's own event loop."""

import asyncio
import inspect
import threading

import openai
import pytest

from plait import AsyncSystem, PlaitError, System, Tool, UsageError
from plait.system.verbs import SteeringVerbs
from support.model_server import answer, use
from support.sample import agent, plan


def test_it_has_each_method_of_a_system_that_can_block():
    lacking = {name for name in set(dir(System)) - set(dir(AsyncSystem)) if not name.startswith("_")}
    assert lacking == {"root", "listen", "connection", "keyring"}


def test_the_hosts_client_and_async_tools_run_on_the_hosts_loop(repo, model):
    loops = []

    async def look(*_: object) -> None:
        loops.append(asyncio.get_running_loop())

    async def look_around() -> None:
        await look()

    model.script = {"A": [use("look_around"), answer("I looked.")]}

    async def host():
        async with openai.AsyncOpenAI(
            http_client=openai.DefaultAsyncHttpxClient(event_hooks={"request": [look]})
        ) as client:
            with pytest.raises(UsageError, match="AsyncSystem"):
                System(repo.root, client=client)
            async with AsyncSystem(repo.root, client=client, tools=[Tool(look_around, "low")]) as system:
                plan_id = await system.submit(plan(agent("A", tools=("look_around",))))
                events = [event async for event in system.events(plan_id)]
            assert "".join(event.text for event in events if event.type == "AiTextDelta") == "I looked."
            assert events[-1].status == "done"
            assert loops == [asyncio.get_running_loop()] * 3

    asyncio.run(host())


def test_a_cancelled_wait_stops_no_plan(repo, model):
    model.script = {"A": [answer("done", gate=(gate := threading.Event()))]}

    async def host():
        async with AsyncSystem(repo.root) as system:
            plan_id = await system.submit(plan(agent("A")))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(system.wait(plan_id), 0.05)
            gate.set()
            assert (await system.wait(plan_id)).plan.status == "done"

    asyncio.run(host())


def test_a_permit_cancelled_while_it_waits_or_is_held_is_given_back(repo):
    async def hold(system, held):
        async with system.permit():
            held.set()
            await asyncio.Event().wait()

    async def host():
        async with AsyncSystem(repo.root, settings={"system_calls": 1}) as system:
            holder = asyncio.create_task(hold(system, held := asyncio.Event()))
            await held.wait()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(hold(system, overtook := asyncio.Event()), 0.1)
            assert not overtook.is_set()
            holder.cancel()
            async with system.permit():
                assert holder.cancelled()

    asyncio.run(host())


def test_a_cancelled_host_still_closes_its_system_and_leaves_no_task_or_thread(repo, model):
    model.script = {"A": [answer("too late", gate=threading.Event())]}

    async def work(system):
        async with system:
            await system.wait(await system.submit(plan(agent("A"))))

    async def host():
        async with openai.AsyncOpenAI() as client:
            task = asyncio.create_task(work(system := AsyncSystem(repo.root, client=client)))
            await asyncio.to_thread(model.wait_for, "A")
            task.cancel()
            await asyncio.wait([task])
            assert asyncio.all_tasks() == {asyncio.current_task()}
        assert [thread.name for thread in threading.enumerate() if thread.name.startswith("plait")] == []
        with pytest.raises(PlaitError, match="closed"):
            await system.status()

    asyncio.run(host())
    assert repo.system().status().owner is None


def test_every_method_that_is_awaited_is_a_coroutine_function():
    verbs = [name for name in vars(SteeringVerbs) if not name.startswith("_")]
    assert "approve" in verbs and all(inspect.iscoroutinefunction(getattr(AsyncSystem, name)) for name in verbs)
