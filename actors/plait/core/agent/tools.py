"""The tools that a model can be offered, and what makes a call to one well formed."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from plait.core.text import clip
from plait_protocol.values import ChatMessage, Risk, ToolCall, ToolSpec

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

READING = ("read_file", "list_directory", "find_files", "search")
EDITING = ("write_file", "patch_file", "delete_file")
ALL = (*READING, *EDITING, "run_command")
GIVE_UP = "give_up"  # every agent with tools has it
ASK_USER = "ask_user"
NOT_REPEATABLE = ("patch_file", "delete_file")  # a second run would fail, or patch twice

_TYPES = {"integer": int, "number": float, "boolean": bool}


def _text(description: str) -> dict[str, Any]:
    return {"type": "string", "description": description}


def _number(description: str) -> dict[str, Any]:
    return {"type": "integer", "description": description}


def _flag(description: str) -> dict[str, Any]:
    return {"type": "boolean", "description": description}


def _texts(description: str) -> dict[str, Any]:
    return {"type": "array", "items": {"type": "string"}, "description": description}


def _object(required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _tool(name: str, description: str, parameters: dict[str, Any], risk: Risk = "low") -> ToolSpec:
    return ToolSpec(name, description, msgspec.json.encode(parameters).decode(), risk)


_PATH = _text("Relative to the project's root, with no leading /")
_LINE = _number("Counted from 1, inclusive")
_GLOB = _text("A glob, like src/**/*.{ts,tsx}. One with no / matches at any depth")
_SUBTASK = _object(
    {"id": _text("A short, unique name"), "intent": _text("What to do, complete enough for someone new to it")},
    deps=_texts("Ids of the subtasks whose work this one needs. Never file names"),
    files=_texts("The files that it will write"),
    persona=_text("Who does it; coder by default"),
)

BUILT_IN = {
    tool.name: tool
    for tool in (
        _tool(
            "read_file",
            "Read a text file, or see a PNG, JPEG, GIF or WebP image. Each line comes after its number and a tab, "
            "which are not part of the file. A long file is cut, with a note on how to read on.",
            _object({"path": _PATH}, start_line=_LINE, end_line=_LINE),
        ),
        _tool("list_directory", "List one folder, ignored files too. The root is `.`.", _object({"path": _PATH})),
        _tool(
            "find_files",
            "Find files by name, among those that git does not ignore.",
            _object({"pattern": _GLOB}, path=_text("The folder that the glob starts from")),
        ),
        _tool(
            "search",
            "Find lines in the files that git does not ignore. Gives path:line:text.",
            _object(
                {"pattern": _text("A Perl-style regular expression, matched within one line")},
                path=_text("Only this file or folder"),
                glob=_text("Only the files that match, as in find_files"),
                context=_number("Lines to show around each match"),
                ignore_case={"type": "boolean"},
            ),
        ),
        _tool(
            "write_file",
            "Create a file and its folders, or replace one. Refuses to replace a file that you have not read whole, "
            "or that has changed since. To change a part, use patch_file.",
            _object({"path": _PATH, "content": _text("All of its text")}),
        ),
        _tool(
            "patch_file",
            "Replace text in a file. Changes nothing unless `old` occurs exactly once, or replace_all is set.",
            _object(
                {
                    "path": _PATH,
                    "old": _text("The exact text, with its indentation and without line numbers"),
                    "new": _text("What replaces it"),
                },
                replace_all=_flag("Replace every occurrence"),
            ),
        ),
        _tool("delete_file", "Delete one file.", _object({"path": _PATH})),
        _tool(
            "run_command",
            "Run a command in a fresh bash in the project's root: no `cd` or variable carries over. It has no input "
            "or terminal, and in the sandbox it reaches only package indexes and the hosts that the user has opened. "
            "Long output loses its middle. "
            "Every process that it starts ends with it, unless `background` is set. Write programs' names out: one "
            "that comes from a variable waits for the user's approval.",
            _object(
                {"command": _text("The command")},
                timeout=_number("Seconds until it is ended; with `background`, until you get its output so far"),
                background=_flag(
                    "Keep it running until your task ends, as for a server. Later commands can read its log and "
                    "reach it on 127.0.0.1. The same command again restarts it; an empty command stops them all"
                ),
            ),
            "medium",
        ),
        _tool("run_check", "Run the project's check on the files as they are now, and see its output.", _object({})),
        _tool(
            GIVE_UP,
            "Only for work that cannot be done: marks it as failed. Use it instead of an answer that says so. "
            "If your work has succeeded, do not call this: just answer.",
            _object({"reason": _text("What stands in the way")}),
        ),
        _tool(
            ASK_USER,
            "Ask the user one question, and wait for the answer. Use it only for a choice that is theirs to make, that "
            "the project does not settle, and that would be costly to guess wrong.",
            _object({"question": _text("Complete in itself, with the options if there are any")}),
        ),
        _tool(
            "answer",
            "Reply to a request that is only a question, and needs no change to the project. No plan is made.",
            _object({"text": _text("The whole reply")}),
        ),
        _tool(
            "report_gap",
            "Report one part of the request that is missing, is only a stub, or is special-cased to pass a test.",
            _object(
                {
                    "subtask": _text("The id of the subtask that should have done it, or else of the closest one"),
                    "problem": _text("What the request asks for, and what the result does instead"),
                },
                path=_text("The file, if there is one"),
            ),
        ),
        _tool(
            "choose",
            "Choose the attempt that is to land.",
            _object(
                {
                    "attempt": {"type": "integer", "description": "Its number"},
                    "reason": _text("Why it is better than the others, in a sentence or two"),
                }
            ),
        ),
        _tool(
            "submit_plan",
            "Hand in the plan.",
            _object(
                {"subtasks": {"type": "array", "items": _SUBTASK}},
                notes=_text("Each shared interface, with its behaviour and errors, and what you have learned"),
            ),
        ),
    )
}


def common(*, may_ask: bool) -> tuple[str, ...]:
    """The tools that a planner and a subtask's agent have, whatever their personas."""
    return (GIVE_UP, ASK_USER) if may_ask else (GIVE_UP,)


def normalised(reply: ChatMessage, turn: int, used_ids: set[str]) -> ChatMessage:
    """The reply in a form that every provider accepts as history: unique call ids, and JSON objects as arguments."""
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
    """The call's arguments, or a text that says what is wrong with the call."""
    if call.name not in offered:
        return f"there is no tool {call.name!r}. You have: {', '.join(offered)}."
    if call.malformed:
        return f"the arguments are not a JSON object: {call.malformed}"
    checked = _checked(call.name, call.arguments, offered[call.name].parameters)
    return checked if isinstance(checked, str) else dict(checked)


@lru_cache(maxsize=64)  # a core looks at its next call on every turn
def _checked(tool: str, text: str, parameters: str) -> Mapping[str, Any] | str:
    validator = _validator(parameters)
    arguments: Mapping[str, Any] = _coerced(msgspec.json.decode(text), validator.schema)
    error = None
    with suppress(Exception):  # an MCP server's schema may be broken in any way, and the server then judges the call
        error = next(validator.iter_errors(arguments), None)
    if error:
        where = f"the argument {error.json_path.removeprefix('$.')!r}" if error.path else f"the call of {tool}"
        return f"{where} is wrong: {clip(error.message, 300)}."
    return arguments


def _coerced(value: Any, schema: Any) -> Any:
    """Fixes what models often get slightly wrong: null for an argument left out, and numbers as text or the reverse."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    match value:
        case dict() if kind == "object" and (properties := schema.get("properties")):
            kept = ((name, item) for name, item in value.items() if item is not None)
            return {name: _coerced(item, properties.get(name)) for name, item in kept}
        case list() if kind == "array":
            return [_coerced(item, schema.get("items")) for item in value]
        case int() if kind == "string" and not isinstance(value, bool):
            return str(value)
        case int() if kind == "number":
            return value  # as a float, a long id would lose its last digits
        case str() | int() | float() if kind in ("integer", "number", "boolean"):
            with suppress(msgspec.ValidationError):
                return msgspec.convert(value, _TYPES[kind], strict=False)
    return value


@cache
def _validator(parameters: str) -> "Validator":
    from jsonschema import Draft202012Validator  # slow to import, and a plan of commands never needs it
    from referencing import Registry

    return Draft202012Validator(msgspec.json.decode(parameters), registry=Registry())  # an empty one fetches no $ref
