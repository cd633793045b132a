"""Runs a file tool by name, and turns its result or its error into an answer for the agent."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from plait.adapters.files import editing, reading
from plait.adapters.files.access import Root, ToolError
from plait.adapters.files.search import find_files, search
from plait.adapters.files.text import legible
from plait.core.effects import ToolAnswered

_FAULTS = (ToolError, OSError, ValueError)


def use(
    root: Root,
    tool: str,
    arguments: dict[str, Any],
    *,
    max_chars: int,
    digest: str = "",
    seen: Collection[str] | None = None,
    sandbox: Sequence[str] = (),
) -> ToolAnswered:
    """Runs `tool`, whose `arguments` the core has checked against its schema. A bad call is answered with `error` set.

    `digest` and `seen` are the fields of `UseTool`. `sandbox` is a command prefix that confines the search program.
    """
    path = arguments.get("path") or "."
    try:
        match tool:
            case "read_file":
                lines = arguments.get("start_line"), arguments.get("end_line")
                answer = reading.read_file(root, arguments["path"], *lines, max_chars)
            case "list_directory":
                answer = ToolAnswered(reading.list_directory(root, path))
            case "find_files":
                answer = ToolAnswered(find_files(root, arguments["pattern"], path, sandbox))
            case "search":
                options = arguments.get("glob", ""), arguments.get("context", 0), arguments.get("ignore_case", False)
                answer = ToolAnswered(search(root, arguments["pattern"], path, *options, sandbox))
            case _:
                answer = _edit(root, tool, arguments, seen).make(digest)
    except _FAULTS as fault:
        answer = ToolAnswered(_explain(fault, arguments.get("path", ".")), error=True)
    return replace(answer, text=_cut(_without_root(legible(answer.text), root), max_chars))


def predict(root: Root, tool: str, arguments: dict[str, Any]) -> str:
    """The digest that the file will have after this edit, or "" if the edit would fail."""
    try:
        return _edit(root, tool, arguments, seen=None).predict()
    except _FAULTS:
        return ""


def _edit(root: Root, tool: str, arguments: dict[str, Any], seen: Collection[str] | None) -> editing.Edit:
    match tool:
        case "write_file":
            return editing.write_file(root, arguments["path"], arguments["content"], seen)
        case "patch_file":
            everywhere = arguments.get("replace_all", False)
            return editing.patch_file(root, arguments["path"], arguments["old"], arguments["new"], everywhere, seen)
        case "delete_file":
            return editing.delete_file(root, arguments["path"])
        case _:
            raise ToolError(f"There is no file tool named {tool}.")


def _explain(fault: Exception, path: str) -> str:
    match fault:
        case ToolError():
            return str(fault)
        case NotADirectoryError() | FileExistsError():
            return f"Cannot use {path}: a part of that path is a file, not a folder."
        case OSError():
            return f"Cannot use {path}: {fault.strerror}."
        case _:
            return "The call holds a character that cannot be in a path or a pattern. Leave it out."


def _without_root(text: str, root: Root) -> str:
    """Replaces the worktree's absolute path with `.`, since that path may change when a plan resumes."""
    for spelling in sorted(root.spellings - {"/"}, key=len, reverse=True):
        if spelling in text:
            text = re.sub(rf"(?<![\w.]){re.escape(spelling)}(?![\w-]|\.\w)", ".", text)
    return text


def _cut(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    note = "\n[… {} characters left out …]\n".format
    kept = max_chars - len(note(len(text)))
    if kept <= 0:
        return text[:max_chars]
    return text[: kept - kept // 2] + note(len(text) - kept) + text[len(text) - kept // 2 :]
