"""A cancelled effect may take a while to unwind, and nothing may meet its work half done."""

import asyncio
import queue
import threading

import pytest

from plait.adapters.blocking import run_to_completion
from plait.core import effects as fx
from plait.runtime.effect_runner import EffectRunner, Loop

PATIENCE = 30


def test_an_actors_next_effect_waits_for_its_cancelled_one_and_no_other_actors_does():
    slow, following, elsewhere = (fx.ReleaseWorktree(name) for name in ("slow", "following", "elsewhere"))
    story, may_end = queue.Queue(), asyncio.Event()

    async def execute(effect):
        story.put(effect.holder)
        if effect == slow:
            try:
                await asyncio.Future()
            finally:
                await may_end.wait()
                story.put("unwound")
        return fx.Finished()

    effects = EffectRunner(loop := Loop(), execute)
    try:
        cancel = effects.start("one", slow, story.put)
        assert story.get(timeout=PATIENCE) == "slow"
        cancel()
        effects.start("one", following, story.put)
        effects.start("other", elsewhere, story.put)
        assert [story.get(timeout=PATIENCE) for _ in range(2)] == ["elsewhere", fx.Finished()]
    finally:
        loop.soon(may_end.set)
        loop.run(effects.settled()).result(PATIENCE)
        loop.close()
    assert list(story.queue) == ["unwound", "following", fx.Finished()]


@pytest.mark.parametrize("fails", [False, True])
def test_a_cancelled_git_step_ends_before_its_cancellation_does(fails):
    begun, may_end, story = threading.Event(), threading.Event(), []

    def step():
        begun.set()
        may_end.wait(PATIENCE)
        story.append("the step ended")
        if fails:
            raise OSError("disk full")

    async def cancel_it():
        task = asyncio.create_task(run_to_completion(step))
        task.add_done_callback(lambda _: story.append("cancelled" if task.cancelled() else "not cancelled"))
        await asyncio.to_thread(begun.wait, PATIENCE)
        task.cancel()
        for _ in range(10):  # turns of the loop, which are all that a cancellation needs if it does not wait
            await asyncio.sleep(0)
        may_end.set()
        await asyncio.wait([task])

    asyncio.run(cancel_it())
    assert story == ["the step ended", "cancelled"]
