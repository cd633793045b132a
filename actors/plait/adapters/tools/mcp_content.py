"""Converts an MCP server's tools and results into the forms that every model provider accepts."""

import base64
from contextlib import suppress
from typing import Any

import msgspec
from mcp import types

from plait.adapters.detect.manifests import strings, table
from plait.adapters.models.lenient_json import Json, objects, string
from plait.core.effects import ToolAnswered
from plait.core.text import clip, valid_unicode
from plait_protocol.values import Image, ToolSpec

MAX_DESCRIPTION = 2000
MAX_IMAGES, MAX_IMAGE_BYTES = 4, 3 << 20
_NOT_AT_THE_TOP = ("$schema", "$ref", "enum", "const", "not", "required")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def as_plain_object(schema: Any) -> Json:
    """The schema as one plain object, since providers take no alternatives at the top. The server judges the call."""
    top = schema if isinstance(schema, dict) else {}
    arms = {word: [_resolved(arm, top) for arm in objects(top.get(word))] for word in ("oneOf", "anyOf", "allOf")}
    own, properties = _resolved(top, top), dict[str, Any]()
    for part in (*arms["oneOf"], *arms["anyOf"], *arms["allOf"], own):
        for name, value in table(part, "properties").items():
            value = value if isinstance(value, dict) else {}
            differs = part is not own and properties.get(name, value) != value
            properties[name] = {"anyOf": [properties[name], value]} if differs else value
    required = dict.fromkeys(name for part in (own, *arms["allOf"]) for name in strings(part, "required"))
    kept = {key: value for key, value in top.items() if key not in (*arms, *_NOT_AT_THE_TOP)}
    return kept | {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def _resolved(schema: Json, top: Json) -> Json:
    reference = string(schema, "$ref")
    return table(top, *reference.split("/")[1:]) | schema if reference.startswith("#/") else schema


def spec_of(name: str, full_name: str, tool: types.Tool) -> ToolSpec:
    description = clip(tool.description or tool.name, MAX_DESCRIPTION)
    parameters = msgspec.json.encode(tool.input_schema).decode()
    return ToolSpec(name, description, parameters, "medium", "" if full_name == name else full_name)


def answer_of(result: types.CallToolResult, max_chars: int) -> ToolAnswered:
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        match block:
            case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                texts.append(text)
            case types.ImageContent() if len(images) < MAX_IMAGES and _can_be_shown(block):
                images.append(Image(block.mime_type, block.data))
            case types.ResourceLink():
                texts.append(f"[A link: {block.uri}]")
            case _:
                texts.append(f"[Content of the type {block.type} is left out.]")
    if (structured := result.structured_content) not in (None, {}) and not _is_repeated(structured, texts):
        texts.append(msgspec.json.encode(structured).decode())
    text = clip("\n".join(texts) or ("[An image]" if images else "[No output]"), max_chars)
    return ToolAnswered(valid_unicode(text), result.is_error, tuple(images))


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Whether the texts say all that the structured result does. Many servers wrap a plain value as its `result`."""
    parsed: list[Any] = list(texts)
    for index, text in enumerate(texts):
        with suppress(msgspec.DecodeError, RecursionError):
            parsed[index] = msgspec.json.decode(text)
    return any(structured in (said, {"result": said}) for said in (*texts, *parsed, texts, parsed))


def _can_be_shown(image: types.ImageContent) -> bool:
    try:
        return image.mime_type in _IMAGE_TYPES and len(base64.b64decode(image.data, validate=True)) <= MAX_IMAGE_BYTES
    except ValueError:
        return False
