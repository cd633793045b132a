import json

import pytest

from plait.core.agent.tools import BUILT_IN, checked_arguments
from plait_protocol.values import ToolCall, ToolSpec


def checked(schema, arguments):
    return checked_arguments(ToolCall("1", "t", json.dumps(arguments)), {"t": ToolSpec("t", "", json.dumps(schema))})


@pytest.mark.parametrize("schema", [{}, {"type": "object"}, {"type": "object", "properties": {"x": True}}])
def test_a_schema_that_says_little_takes_anything(schema):
    assert checked(schema, {"x": [1]}) == {"x": [1]}


def test_small_slips_are_fixed():
    schema = json.loads(BUILT_IN["search"].parameters)
    given = {"pattern": 404, "context": "2", "ignore_case": "true", "path": None}
    assert checked(schema, given) == {"pattern": "404", "context": 2, "ignore_case": True}


@pytest.mark.parametrize(
    ("arguments", "named"), [({}, "'n' is a required"), ({"n": [{"k": "z"}]}, "'n[0].k'"), ({"n": "x"}, "'array'")]
)
def test_a_fault_is_named_with_its_place(arguments, named):
    item = {"type": "object", "properties": {"k": {"enum": ["a"]}}}
    schema = {"type": "object", "properties": {"n": {"type": "array", "items": item}}, "required": ["n"]}
    assert named in checked(schema, arguments)


def test_a_whole_number_stays_whole_and_a_broken_schema_is_left_to_its_server():
    for schema in ('{"type": "object", "properties": {"n": {"type": "number"}}}', '{"$ref": "#/nowhere"}'):
        call, spec = ToolCall("c", "t", '{"n": 9007199254740993}'), ToolSpec("t", "", schema)
        assert checked_arguments(call, {"t": spec}) == {"n": 9007199254740993}
