"""Guidance that was accepted, and that the agent finished without hearing, is reported."""

import pytest

from plait_protocol import events as e
from plait_protocol.commands import Tell
from support.coordinating import Running
from support.sample import agent


@pytest.mark.parametrize(("heard", "lost"), [(0, ["tabs", "commas"]), (1, ["commas"]), (2, []), (None, [])])
def test_each_guidance_after_the_last_that_was_heard_is_named(heard, lost):
    run = Running(agent("a"))
    run.hear(e.AiSubFlowStarted("a", subtask_id="a"))
    for text in ("tabs", "commas"):
        run.receive(Tell("a", text))
    seq = heard and run.all(e.SubtaskTold)[heard - 1].seq
    run.hear(e.AiSubFlowCompleted("Done.", 0, "work", heard=seq, subtask_id="a"))
    found = run.all(e.FindingReported)
    assert [(each.kind, each.subtask_id) for each in found] == [("guidance_lost", "a")] * bool(lost)
    assert [text for each in found for text in ("tabs", "commas") if text in each.detail] == lost
