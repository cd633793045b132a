from msgspec.structs import replace

from plait.merger.core import Merger
from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.messages import Charter, Done
from plait_protocol.settings import Settings
from plait_protocol.values import Delta
from support.sample import agent, plan


def asked_to_merge(*ids):
    charter = Charter(plan_id="p", conversation_id="c", epoch=0, request="", base="base", settings=Settings())
    merger, layer = Merger("merger", charter), tuple(e.LayerItem(id, "coder", id, "pending") for id in ids)
    merger.apply(e.AiPlanCreated((layer,), plan(*map(agent, ids)), "given"))
    for id in ids:
        merger.apply(e.MergeRequested(Delta(id, "base"), id, subtask_id=id))
    return merger


def finish(merger, result):
    (effect,) = merger.owed()
    for event in merger.decide(Done(effect, result), now=0):
        merger.apply(replace(event, seq=1))
    return effect


def test_merges_that_wait_together_land_in_turn_and_move_the_branch_once():
    merger = asked_to_merge("a", "b")
    assert finish(merger, fx.Merged("with a", ())).onto == "base"
    assert finish(merger, fx.Merged("with b", ())).onto == "with a"
    assert finish(merger, fx.Finished()) == fx.MoveBranch("with b", ("base", "with a", "with b"))
    assert merger.owed() == []
