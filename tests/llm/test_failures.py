"""What servers' errors are taken to mean."""

import json
from email.utils import formatdate
from typing import Any

import pytest

from plait.llm.failures import from_response, redacted
from plait.llm.request import NEGOTIABLE
from plait_protocol.effects import ModelFailed

NOW = 1_000_000_000.0


def error(message: str, **fields: Any) -> bytes:
    return json.dumps({"error": {"message": message, **fields}}).encode()


@pytest.mark.parametrize(
    ("status", "body", "failure"),
    [
        (401, b"", "bad_key"),
        (403, error("Forbidden"), "bad_key"),
        (402, error("Insufficient Balance"), "bad_key"),
        (400, b"[%s]" % error("API key not valid. Please pass a valid API key."), "bad_key"),
        (429, error("You exceeded your current quota", code="insufficient_quota"), "bad_key"),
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
        (502, b"<html>\xff Bad Gateway</html>", "server_error"),
        (503, error("Loading model"), "server_error"),
        (404, b"404 page not found", "bad_model"),
        (400, error("max_tokens is too large: this model supports at most 4096 completion tokens"), "refused"),
    ],
)
def test_an_error_is_classified_by_its_status_and_its_words(status: int, body: bytes, failure: str) -> None:
    failed, refused = from_response(status, body, {}, NOW, NEGOTIABLE)
    assert (failed.failure, refused) == (failure, frozenset())


@pytest.mark.parametrize(
    ("body", "parameter"),
    [
        (error("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."), "max_tokens"),
        (b'{"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}', "stream_options"),
    ],
)
def test_a_parameter_is_renegotiated_only_if_it_was_sent(body: bytes, parameter: str) -> None:
    failed, refused = from_response(400, body, {}, NOW, NEGOTIABLE)
    assert (failed.failure, refused) == ("renegotiated", frozenset({parameter}))
    assert from_response(400, body, {}, NOW, NEGOTIABLE - refused)[0].failure == "refused"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": formatdate(NOW + 30, usegmt=True)}, 30),
        ({"retry-after": formatdate(NOW - 30, usegmt=True)}, 0),
        ({"retry-after": "soon"}, 0),
        ({"retry-after": "inf"}, 0),
        ({}, 0),
    ],
)
def test_retry_after_is_read_in_each_form(headers: dict[str, str], seconds: float) -> None:
    assert from_response(429, b"", headers, NOW, NEGOTIABLE)[0].retry_after == seconds


@pytest.mark.parametrize("padding", range(585, 605))
def test_no_piece_of_the_key_survives_where_a_detail_is_cut(padding: int) -> None:
    assert "sk-" not in redacted(ModelFailed("bad_key", "." * padding + "sk-0123456789"), "sk-0123456789").detail


def test_a_short_key_is_hidden_without_garbling_other_words() -> None:
    assert redacted(ModelFailed("refused", "context\nfor x"), "x").detail == "context for [key]"
