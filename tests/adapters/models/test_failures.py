"""What servers' errors are taken to mean, and how the user is told."""

import json
from email.utils import formatdate
from typing import Any, get_args

import pytest

from plait.adapters.models.advice import explained
from plait.adapters.models.endpoints import Endpoint
from plait.adapters.models.failures import from_response, read_response
from plait.core.effects import ModelFailed, ModelFailure
from plait_protocol.values import Api

URL = "http://127.0.0.1:1/v1"
NOW = 1_000_000_000.0


def error(message: str, **fields: Any) -> bytes:
    return json.dumps({"error": {"message": message, **fields}}).encode()


def failed(status: int, body: bytes, api: Api = "chat", headers: dict[str, str] | None = None) -> ModelFailed:
    return from_response(read_response(status, body, headers or {}, NOW), api)


def detail(cause: str, failure: ModelFailure = "refused", **fields: Any) -> str:
    return explained(ModelFailed(failure, cause), Endpoint(**{"api": "chat", "base_url": URL} | fields)).detail


@pytest.mark.parametrize(
    ("status", "body", "failure"),
    [
        (401, b"", "bad_key"),
        (403, error("Forbidden"), "bad_key"),
        (402, error("Insufficient Balance"), "no_credit"),
        (400, b"[%s]" % error("API key not valid. Please pass a valid API key."), "bad_key"),
        (429, error("You exceeded your current quota", code="insufficient_quota"), "no_credit"),
        (429, error("Your project has exceeded its monthly spending cap."), "no_credit"),
        (400, error("Your credit balance is too low to access the Anthropic API."), "no_credit"),
        (400, error("You have reached your specified API usage limits."), "no_credit"),
        (
            400,
            error("You have reached your API usage limits. You will regain access on 2001-10-01 at 00:00 UTC."),
            "rate_limited",
        ),
        (403, error("Usage limit reached for 5 hour. Your limit will reset at 2001-09-09 10:00:00"), "rate_limited"),
        (402, error("This would exceed your available credits given your current in-flight requests."), "rate_limited"),
        (402, error("Payment required", metadata={"reason": "in_flight_budget_exhausted"}), "rate_limited"),
        (402, error("This request requires more credits, or fewer max_tokens."), "no_credit"),
        (403, error("x requires moderation. Your input was flagged."), "refusal"),
        (400, error("The response was filtered.", code="content_filter"), "refusal"),
        (400, error("Failed to call a function.", code="tool_use_failed", failed_generation="x"), "malformed_call"),
        (500, error("error parsing tool call: raw='the context window'"), "malformed_call"),
        (404, error("model: claude-x", type="not_found_error"), "bad_model"),
        (
            413,
            error("Request too large for model x on tokens per minute", code="rate_limit_exceeded"),
            "context_overflow",
        ),
        (400, error("Your input exceeds the context window of this model."), "context_overflow"),
        (400, error("Provider returned error", metadata={"raw": "Input is too long"}), "context_overflow"),
        (422, b'{"detail": [{"msg": "Field required", "input": "fix the context window"}]}', "refused"),
        (429, error("You exceeded your current quota", status="RESOURCE_EXHAUSTED"), "rate_limited"),
        (404, error("The model `x` does not exist or you do not have access to it."), "bad_model"),
        (404, error('model "x" not found, try pulling it first'), "bad_model"),
        (400, error("x is not a valid model ID"), "bad_model"),
        (400, error("Too long", code="context_length_exceeded"), "context_overflow"),
        (400, error("'max_tokens' is too large. This model's maximum context length is 4096"), "context_overflow"),
        (400, error("the request exceeds the available context size, try increasing it"), "context_overflow"),
        (400, error("The input token count (9) exceeds the maximum number of tokens allowed (8)"), "context_overflow"),
        (400, error("prompt is too long: 9 tokens > 8 maximum"), "context_overflow"),
        (408, b"", "server_error"),
        (409, b"", "server_error"),
        (502, b"<html>\xff Bad Gateway</html>", "unavailable"),
        (500, b"", "unavailable"),
        (504, b"", "server_error"),
        (524, b"", "server_error"),
        (529, error("Overloaded", type="overloaded_error"), "overloaded"),
        (503, error("Loading model"), "overloaded"),
        (404, b"404 page not found", "bad_model"),
        (400, error("max_tokens is too large: this model supports at most 4096 completion tokens"), "refused"),
    ],
)
def test_an_error_is_classified_by_its_status_and_its_words(status: int, body: bytes, failure: str) -> None:
    assert failed(status, body).failure == failure


@pytest.mark.parametrize(
    ("used", "status", "message", "wanted"),
    [
        ("chat", 400, "Not supported in /v1/chat/completions. To use function tools, use /v1/responses.", "responses"),
        ("chat", 404, "This model is only supported in v1/responses and not in v1/chat/completions.", "responses"),
        (
            "chat",
            404,
            "This is not a chat model and thus not supported in the v1/chat/completions endpoint.",
            "responses",
        ),
        ("chat", 400, "The chatCompletion operation does not work with the specified model.", "responses"),
        ("chat", 400, "For this model, use /v1/messages instead.", "messages"),
        ("responses", 400, "The requested model 'x' is not supported with the Responses API.", "chat"),
        ("responses", 404, "404 page not found", "chat"),
        ("messages", 404, "Not Found", "chat"),
    ],
)
def test_the_wrong_api_is_answered_with_the_right_one(used: Api, status: int, message: str, wanted: Api) -> None:
    result = failed(status, error(message), used)
    assert result.failure == "wrong_api"
    assert f"Give --api {wanted}" in explained(result, Endpoint(used, URL)).detail
    assert f'api = "{wanted}" under [providers.mine]' in explained(result, Endpoint(used, URL, provider="mine")).detail


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": formatdate(NOW + 30, usegmt=True)}, 30),
        ({"retry-after": formatdate(NOW - 30, usegmt=True)}, 0),
        ({"retry-after": "soon"}, 0),
        ({"retry-after": "inf"}, 0),
        ({"anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": "1000000900"}, 900),
        ({"anthropic-ratelimit-unified-status": "allowed", "anthropic-ratelimit-unified-reset": "1000000900"}, 0),
        ({}, 0),
    ],
)
def test_retry_after_is_read_in_each_form(headers: dict[str, str], seconds: float) -> None:
    assert failed(429, b"", headers=headers).retry_after == seconds


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (b"[%s]" % error("Quota", details=[{"retryDelay": "34.5s"}]), 34.5),
        (error("The usage limit has been reached", type="usage_limit_reached", resets_in_seconds=9000), 9000),
        (error("The usage limit has been reached", resets_at=1_000_000_700), 700),
        (error("Rate limit exceeded", metadata={"headers": {"X-RateLimit-Reset": "1000000060000"}}), 60),
        (error("Rate limit reached. Please try again in 1h6m11.5s."), 3971.5),
        (error("Please try again in 250ms."), 0.25),
        (error("You will regain access on 2001-09-09 at 02:00 UTC."), 800),
        (error("Your limit resets at 2001-09-09T04:00:00+02:00"), 800),
        (error("Your limit will reset at 2001-09-09 10:00:00"), 0),
        (error("You will regain access on 2001-19-39 at 02:00 UTC."), 0),
    ],
)
def test_a_wait_is_read_from_the_body(body: bytes, seconds: float) -> None:
    assert failed(429, body).retry_after == seconds


@pytest.mark.parametrize("failure", [each for each in get_args(ModelFailure) if each != "rate_limited"])
def test_every_detail_is_one_line_with_the_endpoint_and_a_next_step(failure: ModelFailure) -> None:
    line = detail("long\n" * 999 + "end", failure)
    assert line.startswith(f"{URL}: long long") and "\n" not in line
    assert line.endswith(detail("cause", failure).partition("cause")[2]) and not line.endswith("long.")


@pytest.mark.parametrize("padding", range(485, 505))
def test_no_piece_of_the_key_survives_where_a_detail_is_cut(padding: int) -> None:
    assert "sk-" not in detail("x" * padding + "sk-0123456789", key="sk-0123456789")


def test_a_short_key_is_hidden_without_garbling_other_words() -> None:
    assert "context for [key]." in detail("context\nfor x", key="x")


def test_secrets_in_headers_and_in_the_address_are_hidden() -> None:
    headers = {"Helicone-Auth": "Bearer one", "X-Gate": "0123456789abcdefghijklm", "X-Team": "reports"}
    base_url = "http://me:two@127.0.0.1:1/v1?key=three&api-version=7"
    line = detail("one two three 0123456789abcdefghijklm reports 7", headers=headers, base_url=base_url)
    assert line.startswith(f"{URL}: [key] [key] [key] [key] reports 7.")
