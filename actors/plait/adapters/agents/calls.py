"""Assembles an outside agent's tool call from its ACP updates, and maps it to the closest of Plait's tools."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from acp import schema

from plait.adapters.models.lenient_json import string
from plait.core.agent.tools import BUILT_IN
from plait.core.text import clip, one_line

MAX_RESULT = 30_000  # characters

_FILE_TOOLS = {
    "read": "read_file",
    "search": "search",
    "edit": "patch_file",
    "move": "patch_file",
    "delete": "delete_file",
}
_PATH_KEY = re.compile(r"(?i)(.*paths?|files?|directory|source|destination)")
_ROOTED_GLOB = re.compile(r"(~|\.\.)/|/\S*/\*")  # does not match a search for text such as /api/users
_FOLDER_KEYS = ("workdir", "directory", "dir_path", "cwd")  # the keys that may give a command's working folder

Update = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


class CallContext(NamedTuple):
    worktree: Path
    mcp_tools: Collection[str]
    title_is_command: bool


@dataclass
class Call:
    """A tool call's state so far. Each update carries only the fields that have changed."""

    kind: str = "other"
    title: str = ""
    names: list[str] = field(default_factory=list)  # every name and title that the agent has given the call
    mcp_name: str = ""  # from `_meta`; takes priority over `names`
    status: str = "pending"
    input: dict[str, Any] = field(default_factory=dict)
    paths: dict[str, None] = field(default_factory=dict)
    output: str = ""

    def update(self, update: Update) -> None:
        self.kind, self.status = update.kind or self.kind, update.status or self.status
        self.title = update.title or self.title
        self.names += [name for name in (update.name, update.title) if name and name not in self.names]
        self.mcp_name = _mcp_name(update.field_meta) or self.mcp_name
        if isinstance(update.raw_input, dict):
            self.input = self.input | update.raw_input
        parts = update.content or ()
        edits = (part for part in parts if isinstance(part, schema.FileEditToolCallContent))
        self.paths |= dict.fromkeys([*(place.path for place in update.locations or ()), *(edit.path for edit in edits)])
        if chunk := string(update.field_meta, "terminal_output_delta", "data"):
            self.output = clip(self.output + chunk, MAX_RESULT)
        if self.has_ended:
            blocks = (part.content for part in parts if isinstance(part, schema.ContentToolCallContent))
            text = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
            self.output = clip(text or self.output or _raw_text(update.raw_output), MAX_RESULT)

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    def as_tool(self, context: CallContext) -> tuple[str, dict[str, Any]]:
        """The name and arguments of the closest Plait tool.

        A file tool's arguments include `outside: True`, unless all its paths are known to be files of the worktree.
        """
        worktree, mcp_tools = context.worktree, context.mcp_tools
        names = [self.mcp_name] if self.mcp_name else self.names
        command = self.input.get("command", self.title if context.title_is_command or not self.input else None)
        is_mcp = self.mcp_name or any(name.startswith(("mcp_", "mcp.")) for name in names)
        if self.kind == "execute" and isinstance(command, str | list) and command and not is_mcp:
            return "run_command", {"command": self._from_root(command, worktree)}
        if alike := [tool for tool in mcp_tools if any(_is_name_of(name, tool) for name in names)]:
            tool = max(alike, key=lambda tool: any(tool.partition("__")[2] in name for name in names))
            if self.mcp_name and not self.input:  # only the title shows the arguments
                return tool, {"title": self.title}
            is_wrapped = {"server", "tool"} <= self.input.keys() and isinstance(self.input.get("arguments"), dict)
            return tool, self.input["arguments"] if is_wrapped else self.input
        if self.kind in _FILE_TOOLS:
            return _FILE_TOOLS[self.kind], self._file_arguments(worktree)
        name = one_line(self.names[0], 60) if self.names and self.kind == "other" else self.kind
        return "other" if name in BUILT_IN else name, {"title": self.title} | self.input

    def _from_root(self, command: str | list[Any], worktree: Path) -> str:
        """Prefixes `cd FOLDER &&` if the command runs elsewhere, since a ruling assumes the worktree's root."""
        text = command if isinstance(command, str) else shlex.join(map(str, command))
        named = (path for key in _FOLDER_KEYS if isinstance(path := self.input.get(key), str) and path)
        folder = _relative(next(named, "."), worktree)
        return text if folder == "." else f"cd {shlex.quote(folder)} && {text}"

    def _file_arguments(self, worktree: Path) -> dict[str, Any]:
        named = {key: _texts(value) for key, value in self.input.items() if _PATH_KEY.fullmatch(key) and _texts(value)}
        globs = (self.input.get(key) for key in ("glob", "include", "pattern"))
        rooted = (glob for glob in globs if isinstance(glob, str) and _ROOTED_GLOB.match(glob))
        given = (*self.paths, *chain(*named.values()), *rooted)
        paths = list(dict.fromkeys(_relative(path, worktree) for path in given))
        if not paths and self.kind == "search":
            paths = ["."]
        arguments = {key: value for key, value in self.input.items() if key not in (*named, "outside")}
        arguments |= {"path": paths[0]} if paths else {"title": self.title}
        if len(paths) > 1:
            arguments["paths"] = paths
        is_inside = paths and not any(path.startswith("/") or ".git" in path.split("/") for path in paths)
        return arguments if is_inside else arguments | {"outside": True}


def _texts(value: Any) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _relative(path: str, worktree: Path) -> str:
    """Resolves `path`, following links. The result is relative if it is inside the worktree, and else absolute."""
    expanded = os.path.expanduser(path.replace("\0", ""))  # noqa: PTH111 - pathlib raises for an unknown user
    real, root = Path(os.path.realpath(worktree / expanded)), worktree.resolve()
    return str(real.relative_to(root) if real.is_relative_to(root) else real)


def _is_name_of(name: str, tool: str) -> bool:
    """Whether `name` is an agent's spelling of the MCP tool `tool`, as in `mcp__tickets__get` or `get (tickets …)`."""
    server, _, own = (re.escape(_plain(part)) for part in tool.partition("__"))
    return bool(re.fullmatch(rf"(tool_)?(mcp_)?{server}_{own}|{own}_{server}_mcp_server(_.*)?", _plain(name)))


def _mcp_name(meta: Any) -> str:
    """The `server__tool` that a call's `_meta` names, under any vendor's key. Empty if there is none."""
    match meta:
        case {"server_name": str(server), "tool_name": str(tool)}:
            return f"{server}__{tool}"
        case dict():
            return next(filter(None, map(_mcp_name, meta.values())), "")
    return ""


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name[:300]).strip("_").lower()


def _raw_text(output: Any) -> str:
    if isinstance(output, str):
        return output
    return "" if output is None else msgspec.json.encode(output).decode()
