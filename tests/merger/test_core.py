from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.values import Delta
from support.sample import agent, plan
from support.table import Table, charter


class Merging(Table):
    def __init__(self, *ids):
        super().__init__("merger", charter())
        layer = tuple(e.LayerItem(id, "coder", id) for id in ids)
        requests = (e.MergeRequested(Delta(id, "base"), id, subtask_id=id) for id in ids)
        self.hear(e.AiPlanCreated((layer,), plan(*map(agent, ids)), "given"), *requests)

    def step(self, result):
        """Finishes the one effect that is owed, and returns it."""
        (effect,) = self.core.owed()
        return self.finish(type(effect), result)


def test_merges_that_wait_together_land_in_turn_and_move_the_branch_once():
    merger = Merging("a", "b")
    assert merger.step(fx.Merged("with a", ())).onto == "base"
    assert merger.step(fx.Merged("with b", ())).onto == "with a"
    assert merger.step(fx.Finished()) == fx.MoveBranch("with b", ("base", "with a", "with b"))
    assert merger.core.owed() == []
