"""Reading the files that people write: settings and plans, in TOML or JSON."""

import json
import re
import textwrap
import tomllib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from plait.core.plan.validation import drop_nulls
from plait.core.text import FRONT_MATTER
from plait_protocol.errors import UsageError
from plait_protocol.values import Plan

MAX_BYTES = 4 << 20
_SUBTASK_KEYS = ("id", "intent", "run", "deps", "persona", "files", "tools", "verify", "agent", "best-of")
_ITEM = re.compile(r"\s*(?:\[(?P<box>.)\](?:\s+|$))?(?P<text>.*)")
MAX_KEY_PARTS = 32  # tomllib's time and memory grow with the square of a key's parts
MAX_KEY_DOTS = 50_000  # in one file, since each dot makes a table
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?>(?:[^"\\\n]|\\.)*)"|'[^'\n]*+')[ \t]*+"""
_DOTTED_KEY = re.compile(
    rf"(?:^|[\[{{,])(?=((?>(?:{_KEY_PART}\.){{1,{MAX_KEY_PARTS}}}))({_KEY_PART}[=\]])?)", re.MULTILINE
)


def text(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            return read_text(opened, str(file))
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from error


def read_text(stream: BinaryIO, name: str) -> str:
    if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise UsageError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(f"{name} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from error


def read(file: Path) -> dict[str, Any]:
    content = text(file)
    is_json = file.suffix.lower() == ".json" or content.lstrip().startswith("{")
    if not is_json:
        _refuse_deep_keys(content, file)
    try:
        return msgspec.json.decode(content, type=dict[str, Any]) if is_json else tomllib.loads(content)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{file} is not valid {'JSON' if is_json else 'TOML'}: {error}.") from error


def _refuse_deep_keys(toml: str, file: Path) -> None:
    total = 0
    for key in _DOTTED_KEY.finditer(toml):
        dots = len(re.findall(rf"{_KEY_PART}\.", key[1]))
        total += dots if key[2] else 0
        if dots >= MAX_KEY_PARTS or total > MAX_KEY_DOTS:
            raise UsageError(
                f"{file}, line {toml.count(chr(10), 0, key.start()) + 1}: the limit is {MAX_KEY_PARTS} parts in a key, "
                f"and {MAX_KEY_DOTS} dots in all keys. Use fewer, or write the file as JSON."
            )


def refuse_unknown(given: Mapping[str, Any], known: Collection[str], where: str) -> None:
    for key in given:
        if key not in known:
            nearest = get_close_matches(str(key).lower()[:100], known, n=1, cutoff=0.0)
            raise UsageError(f"{where}: there is no key {key!r}. Did you mean {nearest[0]!r}?")


def load_plan(file: Path | str) -> Plan:
    """Reads a plan file. Its graph is validated when it is submitted."""
    file = Path(file)
    document = read(file)
    refuse_unknown(document, Plan.__struct_fields__, str(file))
    drop_nulls(document)
    subtasks = document.setdefault("subtasks", [])
    for number, subtask in enumerate(subtasks if isinstance(subtasks, list) else (), 1):
        if isinstance(subtask, dict):
            refuse_unknown(subtask, _SUBTASK_KEYS, f"{file}, subtask {number}")
            subtask |= {key: _as_ids(subtask[key]) for key in ("id", "deps") if key in subtask}
    try:
        return msgspec.convert(document, Plan)
    except msgspec.ValidationError as error:
        raise UsageError(f"{file}: {error}.") from error


def load_tasks(file: Path) -> tuple[str, ...]:
    """The open items of a Markdown file's lists, each with whatever is nested in it.

    Where some items have a checkbox, those without one are headings or notes.
    """
    from markdown_it import MarkdownIt

    content = FRONT_MATTER.sub("", re.sub(r"\r\n?", "\n", text(file)).replace("\N{NO-BREAK SPACE}", " "))
    lines, items = content.split("\n"), []
    for token in MarkdownIt().parse(content):
        if token.type == "list_item_open" and token.map:
            start, end = token.map
            if item := _ITEM.match(lines[start].partition(token.markup)[2]):
                items.append((start, end, item))
    open_box = " " if any(item["box"] for *_, item in items) else None
    tasks, taken_to = [], 0
    for start, end, item in items:
        if start >= taken_to and item["box"] == open_box and not item["text"].startswith("~~"):
            nested = textwrap.dedent("\n".join(lines[start + 1 : end]))
            tasks.append("\n".join(map(str.rstrip, f"{item['text']}\n{nested}".strip().split("\n"))))
            taken_to = end
    if not any(tasks):
        raise UsageError(f"{file} has no open list item. Give each task a line such as: - Add CSV export")
    return tuple(filter(None, tasks))


def dump_plan(plan: Plan) -> str:
    import tomlkit

    return tomlkit.dumps(msgspec.json.decode(msgspec.json.encode(plan)))


def _as_ids(value: object) -> object:
    """Accepts numbers as subtask ids."""
    if isinstance(value, list):
        return [str(item) if type(item) is int else item for item in value]
    return str(value) if type(value) is int else value
