"""A tool that a provider refuses costs no other tool."""

import asyncio

import pytest
from msgspec.structs import replace

from plait.core.agent.tools import BUILT_IN
from plait.core.effects import ModelFailed
from plait_protocol.values import ToolSpec
from support.model_calls import EFFECT, client_of, ignore
from support.model_server import ModelServer, answer

NAMES = [f"s__t{n}" for n in range(20)]
NAMES[13] = "s__flagged_image"  # words of other errors
TOOLS = (
    BUILT_IN["read_file"],
    *(ToolSpec(name, "Does it.", '{"type":"object"}') for name in NAMES),
    BUILT_IN["give_up"],
)


def settled(objection, api="chat", agents=1):
    """Each agent's outcome once it is no longer told to try again, and the tools of the last request."""

    def speaker(request):
        error = objection(request.tools)
        return answer("hi", faults=((400, error),) * 999 if error else ())

    async def until_settled(client):
        for _ in range(250):
            outcome = await client.call(replace(EFFECT, tools=TOOLS), ignore)
            if not (isinstance(outcome, ModelFailed) and outcome.failure == "renegotiated"):
                return outcome
        return None

    async def together(url):
        async with client_of(api, url) as client:
            return await asyncio.gather(*(until_settled(client) for _ in range(agents)))

    with ModelServer({"planner": speaker}) as server:
        return asyncio.run(together(server.url)), server.requests[-1].tools


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("chat", "Invalid schema for function '{name}': In context=('properties', 'a'), array schema missing items."),
        ("responses", "Invalid 'tools[{at}].description': string too long."),
        ("messages", "tools.{at}.custom.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12"),
        ("chat", "* GenerateContentRequest.tools[0].function_declarations[{at}].parameters.properties: missing field"),
        ("chat", "Request contains an invalid argument."),
    ],
)
def test_only_the_refused_tools_are_left_out(api, error, agents):
    odd = [NAMES[0], NAMES[13], NAMES[19]]

    def objection(tools):
        return next((error.format(name=name, at=at) for at, name in enumerate(tools) if name in odd), "")

    outcomes, sent = settled(objection, api, agents)
    assert all([name for name, _ in outcome.refused_tools] == odd for outcome in outcomes)
    assert sent == [tool.name for tool in TOOLS if tool.name not in odd]


@pytest.mark.parametrize(
    "error",
    [
        "Invalid 'tools': array too long. Expected an array with maximum length 8, but got an array with length 22",
        "'tools' : maximum number of items is 8",
        "tools[0].function_declarations: [FIELD_INVALID] At most 8 function declarations can be specified.",
        "Maximum tools limit reached. 22 tools have been provided but the maximum is 8.",
        "number of tools exceeds 8",
        "Bad request",
    ],
)
def test_of_too_many_tools_plaits_own_stay(error):
    [outcome], sent = settled(lambda tools: error * (len(tools) > 8))
    assert (len(sent), sent[0], sent[-1], len(outcome.refused_tools)) == (8, "read_file", "give_up", 14)


def test_no_tool_is_blamed_for_an_error_that_comes_without_it():
    [outcome], _ = settled(lambda tools: "Bad request")
    assert outcome.failure == "refused"
