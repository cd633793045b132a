import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.core.agent import tools
from plait.core.agent.personas import BUILT_IN
from plait.core.plan.validation import MAX_SUBTASKS, validate
from plait_protocol.graph import layers
from support.sample import agent, plan

IDS = list("abcdefg")
graphs = st.dictionaries(st.sampled_from(IDS), st.lists(st.sampled_from([*IDS, "missing"]), max_size=3), min_size=1)


@st.composite
def acyclic_graphs(draw):
    order = draw(st.permutations(IDS))
    edges = {id: draw(st.lists(st.sampled_from(order[:n]), max_size=3)) if n else [] for n, id in enumerate(order)}
    return {id: edges[id] for id in draw(st.permutations(IDS))}


def specs(graph):
    return [agent(id, *deps) for id, deps in graph.items()]


def faults(*subtasks):
    return [
        (fault.name, fault.ids) for fault in validate(plan(*subtasks), BUILT_IN, [tools.BUILT_IN[n] for n in tools.ALL])
    ]


def reach(graph, id):
    found = set(graph[id])
    for _ in graph:
        found |= {dep for known in found for dep in graph.get(known, ())}
    return found


@given(acyclic_graphs())
def test_each_subtask_is_in_the_layer_just_after_its_last_dependency(graph):
    depth = {spec.id: n for n, layer in enumerate(layers(specs(graph))) for spec in layer}
    assert depth == {id: max((depth[dep] + 1 for dep in deps), default=0) for id, deps in graph.items()}
    assert faults(*specs(graph)) == []


@given(acyclic_graphs())
def test_a_layer_keeps_the_order_of_the_plan(graph):
    for layer in layers(specs(graph)):
        ids = [spec.id for spec in layer]
        assert ids == [id for id in graph if id in ids]


@given(graphs)
def test_every_subtask_that_cannot_start_is_named_for_its_own_reason(graph):
    found = faults(*specs(graph))
    cyclic = {id for id in graph if id in reach(graph, id)}
    dangling = {id for id, deps in graph.items() if set(deps) - graph.keys()}
    orphans = {id for id in graph if reach(graph, id) & (cyclic | dangling)} - cyclic - dangling
    assert {id for name, ids in found if name == "CycleDetected" for id in ids} == cyclic
    assert {ids[0] for name, ids in found if name == "UnknownDep"} == dangling
    assert {ids[0] for name, ids in found if name == "OrphanSubtask"} == orphans
    assert {spec.id for layer in layers(specs(graph)) for spec in layer} == graph.keys() - cyclic - dangling - orphans


@pytest.mark.parametrize(
    ("subtasks", "expected"),
    [
        ([], [("EmptyPlan", ())]),
        ([agent(str(n)) for n in range(MAX_SUBTASKS + 1)], [("TooManySubtasks", ())]),
        ([agent("a"), agent("a")], [("DuplicateId", ("a",))]),
        (
            [agent("a", "b"), agent("b", "a"), agent("c", "a")],
            [("CycleDetected", ("a", "b")), ("OrphanSubtask", ("c",))],
        ),
        ([agent("a", "setup.py")], [("UnknownDep", ("a", "setup.py"))]),
        ([agent("a", tools=())], [("SubtaskWithoutTools", ("a",))]),
        ([agent("a", tools=("fly",))], [("UnknownTool", ("a", "fly"))]),
        ([agent("a", persona="poet")], [("UnknownPersona", ("a", "poet"))]),
        ([agent("a", intent=" ")], [("SubtaskWithoutWork", ("a",))]),
        ([agent("two\nlines")], [("BadId", ("two\nlines",))]),
    ],
    ids=lambda value: value[0][0] if value and isinstance(value[0], tuple) else "",
)
def test_each_invalid_form_of_plan_is_refused_by_name(subtasks, expected):
    assert faults(*subtasks) == expected
