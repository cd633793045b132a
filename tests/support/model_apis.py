"""The three model APIs as the scripted server speaks them: how to read a request, and how to stream a reply.

A request is read into the shape of chat completions, so that one test can run on all three.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]

PIECE = 48  # characters in a streamed delta
SIGNED = "signed:"  # what the server puts before reasoning to sign or encrypt it


class BadRequest(Exception):
    """The real API would answer 400."""


@dataclass(frozen=True)
class Output:
    reasoning: str
    text: str
    calls: list[tuple[str, str, str]]  # id, name, arguments
    refusal: str
    ending: Literal["finished", "limit"]
    usage: tuple[int, int] | None  # prompt, completion
    cached: bool = False


def require(condition: object, message: str) -> None:
    if not condition:
        raise BadRequest(message)


def pieces(text: str) -> list[str]:
    return [text[start : start + PIECE] for start in range(0, len(text), PIECE)]


def content_of(content: str | list[Json] | None) -> Json:
    """The text of a message's content, and the base64 of its `images` if it has any."""
    if not isinstance(content, list):
        return {"content": content}
    urls = [part["image_url"] for part in content if "image_url" in part]
    images = [(url if isinstance(url, str) else url["url"]).partition(",")[2] for url in urls]
    images += [part["source"]["data"] for part in content if part["type"] == "image"]
    return {"content": "".join(part.get("text", "") for part in content), **({"images": images} if images else {})}


def add_call(message: Json, id: str, name: str, arguments: str) -> None:
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    message.setdefault("tool_calls", []).append(call)


def as_chat(body: Json, messages: list[Json], limit: int, schema: str) -> Json:
    functions = [
        {"name": tool["name"], "description": tool["description"], "parameters": tool[schema]}
        for tool in body.get("tools", ())
    ]
    tools = {"tools": [{"type": "function", "function": function} for function in functions]} if functions else {}
    return body | {"messages": messages, "max_tokens": limit} | tools


# Chat completions


def read_chat(body: Json) -> Json:
    return body | {"messages": [message | content_of(message["content"]) for message in body["messages"]]}


def stream_chat(output: Output) -> Iterator[Json | str]:
    deltas: list[Json] = [{"role": "assistant"}]
    for name, text in (("reasoning_content", output.reasoning), ("content", output.text), ("refusal", output.refusal)):
        deltas += [{name: piece} for piece in pieces(text)]
    for index, (id, name, arguments) in enumerate(output.calls):
        deltas.append({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces(arguments)]
    yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    reason = "length" if output.ending == "limit" else "tool_calls" if output.calls else "stop"
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
    prompt, completion = output.usage or (0, 0)
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    usage["prompt_tokens_details"] = {"cached_tokens": prompt if output.cached else 0}
    yield {"choices": [], "usage": usage if output.usage else None}
    yield "[DONE]"


# Responses


def read_responses(body: Json) -> Json:
    require(body.get("store") is False, "This organization stores no responses.")
    require(body["max_output_tokens"] >= 16, "Invalid 'max_output_tokens': integer below minimum value.")
    messages: list[Json] = []
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        if item["type"] == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], **content_of(item["output"])})
            continue
        if item.get("role", "assistant") != "assistant":
            messages.append({"role": item["role"], **content_of(item["content"])})
            continue
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": None})
        if item["type"] == "reasoning":
            is_followed = following.get("type") == "function_call" or following.get("role") == "assistant"
            require(is_followed, "Item of type 'reasoning' was provided without its required following item.")
            require(item["encrypted_content"].startswith(SIGNED), "The encrypted content could not be verified.")
            messages[-1]["reasoning_content"] = item["encrypted_content"].removeprefix(SIGNED)
        elif item["type"] == "function_call":
            require(0 < len(item["call_id"]) <= 64, "Invalid 'call_id': wrong length.")
            add_call(messages[-1], item["call_id"], item["name"], item["arguments"])
        else:
            messages[-1] |= content_of(item["content"])
    return as_chat(body, messages, body["max_output_tokens"], "parameters")


def stream_responses(output: Output) -> Iterator[Json]:
    items: list[tuple[Json, str, str]] = []  # each with the type of its deltas, and their text
    if output.reasoning:
        items.append(({"type": "reasoning", "summary": [], "encrypted_content": SIGNED + output.reasoning}, "", ""))
    for kind, name, text in (("output_text", "text", output.text), ("refusal", "refusal", output.refusal)):
        if text:
            items.append(
                ({"type": "message", "role": "assistant", "content": [{"type": kind, name: text}]}, kind, text)
            )
    for id, name, arguments in output.calls:
        call = {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
        items.append((call, "function_call_arguments", arguments))
    yield {"type": "response.created", "response": {"object": "response", "status": "in_progress", "output": []}}
    for index, (item, kind, text) in enumerate(items):
        item["id"], place = f"item_{index}", {"output_index": index}
        yield {"type": "response.output_item.added", **place, "item": {"id": item["id"], "type": item["type"]}}
        yield from ({"type": f"response.{kind}.delta", **place, "delta": piece} for piece in pieces(text))
        yield {"type": "response.output_item.done", **place, "item": item}
    status = "incomplete" if output.ending == "limit" else "completed"
    response = {
        "object": "response",
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if output.ending == "limit" else None,
        "output": [item for item, _, _ in items],
        "usage": output.usage and {"input_tokens": output.usage[0], "output_tokens": output.usage[1]},
    }
    yield {"type": f"response.{status}", "response": response}


# Messages


def read_messages(body: Json) -> Json:
    turns = body["messages"]
    require(turns and turns[-1]["role"] == "user", "The conversation must end with a user message.")
    require(all(turn["content"] for turn in turns), "messages: all messages must have non-empty content")
    every_block = [*body.get("system", ()), *(block for turn in turns for block in turn["content"])]
    require(all(block.get("text", "-").strip() for block in every_block), "text content blocks must be non-empty")
    require(
        sum("cache_control" in part for part in (body, *every_block)) <= 4, "A maximum of 4 breakpoints is allowed."
    )
    messages = [{"role": "system", **content_of(body["system"])}] if "system" in body else []
    for turn in turns:
        messages += _read_assistant(turn["content"]) if turn["role"] == "assistant" else _read_user(turn["content"])
    return as_chat(body, messages, body["max_tokens"], "input_schema")


def _read_assistant(blocks: list[Json]) -> list[Json]:
    message = {"role": "assistant", "content": content_of(blocks)["content"] or None}
    require(blocks[-1]["type"] != "thinking", "The final block in an assistant message cannot be reasoning.")
    for block in blocks:
        if block["type"] == "thinking":
            require(block["signature"] == SIGNED + block["thinking"], "Invalid `signature` in `thinking` block")
            message["reasoning_content"] = block["thinking"]
        elif block["type"] == "tool_use":
            require(re.fullmatch("[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: String should match pattern")
            add_call(message, block["id"], block["name"], json.dumps(block["input"]))
    return [message]


def _read_user(blocks: list[Json]) -> list[Json]:
    results = [block for block in blocks if block["type"] == "tool_result"]
    require(blocks[: len(results)] == results, "`tool_result` blocks must come immediately after `tool_use`.")
    messages = [{"role": "tool", "tool_call_id": r["tool_use_id"], **content_of(r["content"])} for r in results]
    continues = False  # a text that ends at a cache breakpoint goes on in the next block
    for block in blocks[len(results) :]:
        messages.append({"role": "user", "content": (messages.pop()["content"] if continues else "") + block["text"]})
        continues = "cache_control" in block
    return messages


def stream_messages(output: Output) -> Iterator[Json]:
    blocks: list[tuple[Json, list[Json]]] = []
    if output.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(output.reasoning)]
        signature = {"type": "signature_delta", "signature": SIGNED + output.reasoning}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]))
    if output.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in pieces(output.text)]))
    for id, name, arguments in output.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]
        blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, deltas))
    prompt, completion = output.usage or (0, 0)
    yield {"type": "message_start", "message": {"type": "message", "content": [], "usage": {"input_tokens": prompt}}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending: Json = {
        "stop_reason": "max_tokens" if output.ending == "limit" else "tool_use" if output.calls else "end_turn"
    }
    if output.refusal:
        ending = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": output.refusal}}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": completion}}
    yield {"type": "message_stop"}


@dataclass(frozen=True)
class Api:
    name: str
    read: Callable[[Json], Json]
    stream: Callable[[Output], Iterator[Json | str]]
    closing_events: int  # from the one that says why the model stopped, to the last

    def events(self, output: Output, cut: bool) -> bytes:
        events = list(self.stream(output))
        return as_events(*(events[: (len(events) - self.closing_events) // 2 + 1] if cut else events))


BY_PATH = {
    "/v1/chat/completions": Api("chat", read_chat, stream_chat, 3),
    "/v1/responses": Api("responses", read_responses, stream_responses, 1),
    "/v1/messages": Api("messages", read_messages, stream_messages, 2),
}
APIS = tuple(api.name for api in BY_PATH.values())


def as_events(*events: Json | str) -> bytes:
    def spelled(event: Json | str) -> str:
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    return "".join(map(spelled, events)).encode()
