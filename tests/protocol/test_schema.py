"""The published schema and the protocol page say what the structs say."""

import json
import re
from pathlib import Path
from typing import get_args

import msgspec

from plait_protocol import Connection
from plait_protocol.commands import COMMAND_TYPES, Query, Reply
from plait_protocol.events import EVENT_TYPES, AiTextDelta, union
from plait_protocol.schema import document

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "protocol.md").read_text()


def table(heading):
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n#")[0]
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("| `"))
    return {name.strip("`"): cells for name, *cells in rows}


def test_the_published_schema_is_the_generated_one():
    remedy = "Run: .venv/bin/python -m plait_protocol.schema > docs/protocol.schema.json"
    assert json.loads((DOCS / "protocol.schema.json").read_text()) == json.loads(document()), remedy


def test_the_page_gives_every_command_with_its_fields_and_its_reply():
    def row(kind):
        fields = (f"`{f.name}`" if f.required else f"[`{f.name}`]" for f in msgspec.structs.fields(kind))
        [reply] = get_args(kind.__orig_bases__[0])
        return ", ".join(fields), f"`{reply.__name__}`", issubclass(kind, Query)

    rows = {
        name: (fields, reply, does.startswith("Query.")) for name, (fields, reply, does) in table("Commands").items()
    }
    assert rows == {kind.__struct_config__.tag: row(kind) for kind in COMMAND_TYPES}


def test_the_page_gives_every_event_meant_for_display_and_no_field_that_is_not_there():
    kinds, rows = {kind.__name__: kind for kind in (*EVENT_TYPES, AiTextDelta)}, table("Events")
    assert {name for name in kinds if name.startswith("Ai")} <= rows.keys()
    for name, (fields, _) in rows.items():
        assert set(re.findall(r"`(\w+)`", fields)) <= set(kinds[name].__struct_fields__), name


def test_the_json_on_the_page_decodes_with_nothing_left_over():
    lines = "".join(re.findall(r"^```json\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)).splitlines()
    assert lines
    for line in lines:
        kind = union((*EVENT_TYPES, *COMMAND_TYPES)) | Reply if '"type"' in line else Connection
        assert json.loads(msgspec.json.encode(msgspec.json.decode(line, type=kind))) == json.loads(line)
