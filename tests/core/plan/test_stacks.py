import pytest

from plait.core.plan.stacks import stacked
from plait_protocol.events import WorkLanded
from plait_protocol.graph import PlanGraph
from support.sample import agent, plan


@pytest.mark.parametrize(
    ("subtasks", "files", "parents"),
    [
        ("a b", "12", [None, None]),
        ("a b", "11", [None, "a"]),
        ("a ba ca", "123", [None, "a", "a"]),
        ("a b c dab", "1234", [None, "a", None, "b"]),
        ("a ba ca dbc", "1234", [None, "a", "b", "c"]),
    ],
)
def test_a_pull_request_has_all_that_it_needs_beneath_it(subtasks, files, parents):
    specs = [agent(*each) for each in subtasks.split()]
    steps = [WorkLanded(spec.id, "", (file,), subtask_id=spec.id) for spec, file in zip(specs, files, strict=True)]
    assert list(stacked(steps, PlanGraph.of(plan(*specs))).values()) == parents
