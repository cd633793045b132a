"""What the next try does without, after a server has refused a part of a request."""

import asyncio
import json
import threading

import pytest
from msgspec.structs import replace

from plait.core.agent.tools import BUILT_IN
from plait.core.effects import CallModel, ModelFailed, ModelReplied
from plait_protocol.values import Api, ChatMessage, Image, ToolCall
from support.model_apis import Json
from support.model_calls import EFFECT, GO, Outcome, ask, client_of, endpoint, ignore, kinds
from support.model_server import ModelServer, Request, Turn, answer, use

TURN = ChatMessage("assistant", calls=(ToolCall("call_0_0_", "f", "{}"),))
RESULT = ChatMessage("tool", "a.png", call_id="call_0_0_", images=(Image("image/png", "aGk="),))
HISTORY = ChatMessage("user", "shared own", shared_chars=6), replace(TURN, extra='{"reasoning":"hm"}'), RESULT
FULL = replace(EFFECT, model="gpt-6", messages=HISTORY, tools=(BUILT_IN["run_check"],), effort="high", max_output=8192)


def against(api: Api, errors: list[str], *effects: CallModel, status: int = 400) -> tuple[list[str], list[Json]]:
    """The outcomes and the bodies of calls to a server that first gives these errors."""
    left = list(errors)

    def script(request: Request) -> Turn:
        return answer("hi", faults=((status, left.pop(0)),) * 99 if left else ())

    with ModelServer({"planner": script}) as server:
        results = ask(endpoint(api, server.url), *effects)
    return kinds(results), [request.raw for request in server.requests]


def limit(body: Json) -> int:
    return body.get("max_tokens") or body["max_output_tokens"]


@pytest.mark.parametrize(
    ("name", "error", "gone", "kept"),
    [
        ("chat", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", '"max_tokens', "max_completion"),
        ("chat", "extra_forbidden: body.stream_options", "stream_options", "reasoning_effort"),
        ("chat", "Unrecognized request argument supplied: reasoning_effort", "reasoning_effort", '"reasoning"'),
        ("chat", '"gpt-6" does not support thinking', "reasoning_effort", "stream_options"),
        ("chat", "'messages.1': property 'reasoning' is unsupported", '"reasoning"', "reasoning_effort"),
        ("chat", "Tool call id was call_0_0_ but must be a-z, A-Z, 0-9, with a length of 9.", "call_0_0_", "aGk="),
        ("chat", "Invalid content type. image_url is only supported by certain models.", "aGk=", "left out"),
        ("responses", "Unsupported parameter: 'reasoning.effort' is not supported.", "effort", "include"),
        ("responses", "Encrypted content is not supported with this model.", "include", "effort"),
        ("responses", "Unknown parameter: 'prompt_cache_key'.", "prompt_cache_key", "breakpoint"),
        ("responses", "prompt_cache_breakpoint is not supported on this model", "breakpoint", "prompt_cache_key"),
        ("responses", "This model does not support image inputs.", "aGk=", "left out"),
        ("messages", "adaptive thinking is not supported on this model", "thinking", "effort"),
        ("messages", "thinking.adaptive.block_binding: Extra inputs are not permitted", "block_binding", "adaptive"),
        ("messages", "Unexpected value(s) for the `anthropic-beta` header.", "block_binding", "adaptive"),
        ("messages", "This model does not support the effort parameter.", "effort", "adaptive"),
        ("messages", "tools.0.custom.eager_input_streaming: Extra inputs are not permitted", "eager", "input_schema"),
    ],
)
def test_a_refused_part_is_left_out_for_that_model_alone(name: Api, error: str, gone: str, kept: str) -> None:
    outcomes, bodies = against(name, [error] * 2, FULL, FULL, FULL, replace(FULL, model="gpt-7"))
    assert outcomes == ["renegotiated", "refused", "replied", "replied"]
    assert [gone in json.dumps(body) for body in bodies] == [True, False, False, True]
    assert kept in json.dumps(bodies[2])


def test_several_parts_are_learned_at_once() -> None:
    error = "Unknown fields: thinking, output_config, eager_input_streaming"
    outcomes, (_, body) = against("messages", [error], FULL, FULL)
    assert outcomes == ["renegotiated", "replied"]
    assert not any(part in json.dumps(body) for part in ("thinking", "output_config", "eager"))


def test_caching_falls_back_to_a_breakpoint_at_the_end_and_then_to_none() -> None:
    outcomes, bodies = against("messages", ["cache_control: Extra inputs are not permitted"] * 3, *[FULL] * 3)
    assert outcomes == ["renegotiated", "renegotiated", "refused"]
    marks = [("cache_control" in body, json.dumps(body["messages"]).count("cache_control")) for body in bodies]
    assert marks == [(True, 1), (False, 2), (False, 0)]


@pytest.mark.parametrize(
    ("error", "added"),
    [
        ("The reasoning_content in the thinking mode must be passed back to the API.", "reasoning_content"),
        ("Function call is missing a thought_signature in functionCall parts.", "thought_signature"),
    ],
)
def test_calls_that_another_model_wrote_get_the_field_that_this_one_insists_on(error: str, added: str) -> None:
    outcomes, bodies = against("chat", [error], FULL, FULL)
    assert (outcomes, [added in json.dumps(body) for body in bodies]) == (["renegotiated", "replied"], [False, True])


def test_a_part_that_the_endpoint_adds_again_ends_the_tries() -> None:
    with ModelServer({"planner": [answer("", faults=((400, "Unknown: prompt_cache_key"),))]}) as server:
        assert kinds(ask(endpoint("responses", server.url, extra_body={"prompt_cache_key": "k"}), EFFECT)) == [
            "refused"
        ]


def test_the_models_own_name_is_no_complaint_about_a_part() -> None:
    effect = replace(FULL, model="k2-thinking-vision")
    assert against("messages", ["model 'k2-thinking-vision' not found"], effect, status=404)[0] == ["bad_model"]


@pytest.mark.parametrize(
    ("status", "error"), [(404, "No endpoints found that support image input"), (500, "image input is not supported")]
)
def test_images_are_refused_with_other_statuses_too(status: int, error: str) -> None:
    assert against("chat", [error], FULL, FULL, status=status)[0] == ["renegotiated", "replied"]


@pytest.mark.parametrize("error", ["<html>unknown <style>background-image</style>", "We make every effort."])
def test_an_outage_teaches_nothing_whatever_its_words(error: str) -> None:
    outcomes, (first, second) = against("messages", [error], FULL, FULL, status=502)
    assert (outcomes, first) == (["unavailable", "replied"], second)


def test_one_broken_image_does_not_keep_out_later_ones(api: Api) -> None:
    later = replace(FULL, messages=(*HISTORY, TURN, replace(RESULT, images=(Image("image/png", "bmV3"),))))
    outcomes, bodies = against(api, ["Could not process image"], FULL, later)
    assert outcomes == ["renegotiated", "replied"]
    assert "aGk=" not in json.dumps(bodies[1]) and "bmV3" in json.dumps(bodies[1])


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("chat", "Corrupted thought signature."),
        ("responses", "The encrypted content gAAA could not be verified."),
        ("messages", "Invalid `signature` in `thinking` block. Remove it, or set `thinking.block_binding`."),
    ],
)
def test_stale_reasoning_is_dropped_and_later_reasoning_is_not(name: Api, error: str) -> None:
    with ModelServer({"planner": [use("f").but(reasoning="old"), use("f").but(reasoning="new")]}) as server:
        old, new = ask(endpoint(name, server.url), EFFECT, replace(EFFECT, messages=(GO, TURN, RESULT)))
    assert isinstance(old, ModelReplied) and isinstance(new, ModelReplied)
    first = replace(EFFECT, messages=(GO, old.message, RESULT))
    outcomes, bodies = against(
        name, [error] * 2, first, first, replace(first, messages=(*first.messages, new.message, RESULT))
    )
    assert outcomes == ["renegotiated", "refused", "replied"]
    assert 'old"' not in json.dumps(bodies[2]) and 'new"' in json.dumps(bodies[2])
    assert bodies[2].get("thinking") == bodies[0].get("thinking") and set(bodies[2]) == set(bodies[0])


@pytest.mark.parametrize(
    "error",
    [
        "max_tokens is too large: 8192. This model supports at most 4096 completion tokens, whereas you provided 8192.",
        "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens for claude-3",
        "`max_tokens` must be less than or equal to `4096`, the maximum value is less than the `context_window`",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 4096]",
        "Invalid 'max_output_tokens': integer above maximum value. Expected a value <= 4096, but got 8192 instead.",
        "It has a maxOutputTokens value of 8192 but the supported range is from 1 (inclusive) to 4097 (exclusive).",
    ],
)
def test_a_limit_above_the_models_maximum_is_lowered_for_good(error: str) -> None:
    outcomes, bodies = against("chat", [error] * 2, FULL, FULL, replace(FULL, messages=(GO,)), EFFECT)
    assert outcomes[0] == "renegotiated" != outcomes[1]
    assert list(map(limit, bodies)) == [8192, 4096, 4096, EFFECT.max_output]


@pytest.mark.parametrize(
    ("error", "room"),
    [
        ("This model's maximum context length is 16000 tokens and your request has 13000 input tokens", 3000),
        ("maximum context length is 16000 tokens. However, you requested 21192 (13000 in the messages, 8192 in", 3000),
        ("maximum context length is 16000 tokens. You requested (12000 of text input, 1000 of tool input, 8192", 3000),
        ("input length and `max_tokens` exceed context limit: 13000 + 8192 > 16000, decrease input length", 3000),
        ("maximum context length is 32000 tokens. However, your prompt contains at least 23809 input tokens", 4096),
    ],
)
def test_a_limit_that_does_not_fit_the_window_is_lowered_for_that_prompt_alone(error: str, room: int) -> None:
    outcomes, bodies = against("chat", [error], FULL, replace(FULL, messages=(GO,)), FULL, FULL)
    assert outcomes == ["renegotiated", "replied", "replied", "replied"]
    assert list(map(limit, bodies)) == [8192, 8192, room, 8192]


@pytest.mark.parametrize("prompt", [15900, 17000])
def test_a_prompt_that_leaves_no_useful_room_overflows(prompt: int) -> None:
    error = f"maximum context length is 16000 tokens. You requested ({prompt} of text input, 10 of image input)"
    assert against("chat", [error], FULL)[0] == ["context_overflow"]


def test_a_reply_that_fills_the_room_left_overflows(api: Api) -> None:
    error = 400, "maximum context length is 16000 tokens and your request has 13000 input tokens"
    with ModelServer({"planner": [answer("long", tokens=5000, faults=(error,))]}) as server:
        _, result = ask(endpoint(api, server.url), *[replace(EFFECT, max_output=8192)] * 2)
    assert isinstance(result, ModelFailed) and result.usage
    assert (result.failure, result.usage.completion) == ("context_overflow", 3000)


def test_calls_that_were_refused_together_are_all_tried_again() -> None:
    together = threading.Barrier(3)

    def script(request: Request) -> Turn:
        together.wait(60)
        return answer("hi", faults=((400, "Unknown: stream_options"),) * 3)

    async def scenario(url: str) -> list[Outcome]:
        async with client_of("chat", url) as client:
            return await asyncio.gather(*(client.call(EFFECT, ignore) for _ in range(3)))

    with ModelServer({"planner": script}) as server:
        assert kinds(asyncio.run(scenario(server.url))) == ["renegotiated"] * 3
