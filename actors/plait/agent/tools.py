"""The tools that a model can be offered, and what makes a call to one well formed."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec

from plait_protocol.values import ChatMessage, Risk, ToolCall, ToolSpec

READING = ("read_file", "list_directory", "search")
EDITING = ("write_file", "patch_file", "delete_file")
ALL = (*READING, *EDITING, "run_command")
NOT_REPEATABLE = ("patch_file", "delete_file")  # a second run would fail, or patch twice

_TYPES = {"string": str, "integer": int}


def _text(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


def _texts(description: str) -> dict[str, Any]:
    return {"type": "array", "items": {"type": "string"}, "description": description}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _tool(name: str, description: str, parameters: dict[str, Any], risk: Risk = "low") -> ToolSpec:
    return ToolSpec(name, description, msgspec.json.encode(parameters).decode(), risk)


_PATH = _text("Relative to the project's root")
_LINE = {"type": "integer", "description": "Counted from 1, inclusive"}
_SUBTASK = _object(
    {"id": _text("A short, unique name"), "intent": _text("What to do, complete enough for someone new to it")},
    deps=_texts("Ids of the subtasks whose work this one needs. Never file names"),
    files=_texts("The files that it will write"),
    persona=_text("Who does it; coder by default"),
)

BUILT_IN = {
    tool.name: tool
    for tool in (
        _tool("read_file", "Read a text file.", _object({"path": _PATH}, start_line=_LINE, end_line=_LINE)),
        _tool("list_directory", "List a folder. The root is `.`.", _object({"path": _PATH})),
        _tool(
            "search",
            "Find lines in the files that git does not ignore.",
            _object({"pattern": _text("A regular expression")}, path=_PATH),
        ),
        _tool("write_file", "Create or replace a file.", _object({"path": _PATH, "content": _text("All of its text")})),
        _tool(
            "patch_file",
            "Replace one piece of a file.",
            _object({"path": _PATH, "old": _text("Exact text that occurs once"), "new": _text("What replaces it")}),
        ),
        _tool("delete_file", "Delete a file.", _object({"path": _PATH})),
        _tool(
            "run_command",
            "Run a shell command in the project's root, with no input.",
            _object({"command": _text("The command")}),
            "medium",
        ),
        _tool(
            "submit_plan",
            "Hand in the plan.",
            _object(
                {"subtasks": {"type": "array", "items": _SUBTASK}},
                notes=_text("The names and signatures that subtasks must agree on"),
            ),
        ),
    )
}


def normalised(reply: ChatMessage, turn: int, used_ids: set[str]) -> ChatMessage:
    """The reply as any provider will take it back: unique call ids, and arguments that are a JSON object."""
    calls: list[ToolCall] = []
    for index, call in enumerate(reply.calls):
        taken = not call.id or call.id in used_ids or any(call.id == earlier.id for earlier in calls)
        id, text = f"call_{turn}_{index}_" if taken else call.id, call.arguments.strip() or "{}"
        try:
            msgspec.json.decode(text, type=dict)
            calls.append(ToolCall(id, call.name or "unnamed", text, call.extra))
        except (msgspec.DecodeError, RecursionError):
            calls.append(ToolCall(id, call.name or "unnamed", "{}", call.extra, malformed=text[:200]))
    return msgspec.structs.replace(reply, calls=tuple(calls))


def checked_arguments(call: ToolCall, offered: Mapping[str, ToolSpec]) -> dict[str, Any] | str:
    """The call's arguments, or what is wrong with it."""
    if call.name not in offered:
        return f"there is no tool {call.name!r}. You have: {', '.join(offered)}."
    if call.malformed:
        return f"the arguments are not a JSON object: {call.malformed}"
    schema = _schema(offered[call.name].parameters)
    given = msgspec.json.decode(call.arguments, type=dict[str, Any])
    arguments: dict[str, Any] = {}
    for name, expected in schema["properties"].items():
        if given.get(name) is not None:
            try:
                arguments[name] = msgspec.convert(given[name], _TYPES.get(str(expected.get("type")), Any), strict=False)
            except msgspec.ValidationError as error:
                return f"the argument {name!r} is wrong: {error}."
        elif name in schema.get("required", ()):
            return f"{call.name} needs the argument {name!r}."
    return arguments


@cache
def _schema(parameters: str) -> dict[str, Any]:
    return msgspec.json.decode(parameters, type=dict[str, Any])
