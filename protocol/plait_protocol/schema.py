"""The protocol's JSON Schema. `python -m plait_protocol.schema` prints it."""

import json
from typing import Any

import msgspec

from plait_protocol.commands import COMMAND_TYPES, Reply
from plait_protocol.connection import Connection
from plait_protocol.events import EVENT_TYPES, AiTextDelta, union


def schema() -> dict[str, Any]:
    roots = {"Event": union((*EVENT_TYPES, AiTextDelta)), "Command": union(COMMAND_TYPES), "Reply": Reply}
    (*unions, _), definitions = msgspec.json.schema_components([*roots.values(), Connection])
    definitions["Events"]["properties"]["events"]["items"] = {"$ref": "#/$defs/Event"}  # Python passes them on unread
    for codes in (definitions["Reason"], definitions["FindingKind"]):  # a newer Plait may have more
        codes |= {"type": "string", "examples": codes.pop("enum")}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Plait protocol",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name in (*roots, "Connection")],
        "$defs": {name: {"anyOf": kinds["anyOf"]} for name, kinds in zip(roots, unions, strict=True)} | definitions,
    }


def document() -> str:
    """One definition a line, so that a change to a struct is a change to one line."""
    whole = schema()
    definitions = ",\n".join(f"{json.dumps(name)}: {json.dumps(body)}" for name, body in whole.pop("$defs").items())
    return f'{json.dumps(whole).removesuffix("}")}, "$defs": {{\n{definitions}\n}}}}\n'


if __name__ == "__main__":
    print(document(), end="")
