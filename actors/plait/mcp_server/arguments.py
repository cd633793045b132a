"""Parses a tool's arguments, and describes them as a JSON Schema."""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from plait.core.plan.validation import drop_nulls
from plait_protocol.errors import UsageError

_COMMAND_FIELDS = ("run", "verify", "check", "setup")


class Arguments(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


A = TypeVar("A", bound=Arguments)


def parse(given: dict[str, Any], kind: type[A]) -> A:
    """Refuses an unknown field, so that a caller never believes that one took effect."""
    drop_nulls(given)
    if "settings" in given:
        raise UsageError("A call cannot set settings. The user sets them, as flags of `plait mcp` or in their files.")
    if isinstance(plan := given.get("plan"), dict):
        drop_nulls(plan)
        _refuse_shell_commands(plan)
    _refuse_shell_commands(given)
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"The arguments are not valid: {error}. The tool's input schema lists them.") from error


def schema(kind: type[Arguments]) -> dict[str, Any]:
    """The JSON Schema, with each `$ref` written out, since not every client follows one."""
    (root,), definitions = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if name := node.get("$ref"):
            node = definitions[name]
        return {key: inlined(value) for key, value in node.items()}

    return {key: value for key, value in inlined(root).items() if key not in ("title", "description")}


def _refuse_shell_commands(given: dict[str, Any]) -> None:
    """These are unknown fields too, but a caller that knows plan files and settings should hear why."""
    subtasks = given.get("subtasks")
    for table in (given, *(subtasks if isinstance(subtasks, list) else ())):
        if isinstance(table, dict) and (fields := [field for field in _COMMAND_FIELDS if field in table]):
            raise UsageError(
                f"A call cannot have `{fields[0]}`: that command would run with no approval. Say what to run in the "
                "request or in a subtask's `intent`, or have the user start the plan with `plait run`."
            )
