"""The port for a source of tools, and the built-in source: the file tools."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import msgspec

from plait.adapters import detect, files
from plait.adapters.blocking import run_to_completion
from plait.adapters.files.access import MAX_FILE_BYTES, ToolError
from plait.adapters.files.showing import shown
from plait.adapters.files.text import legible
from plait.adapters.overlap.finder import OverlapFinder
from plait.adapters.worktrees.workspace import Workspace
from plait.core.addresses import Address
from plait.core.agent.tools import BUILT_IN, EDITING, READING
from plait.core.effects import FilesRead, Predicted, PredictEdit, ReadFiles, ToolAnswered, UseTool
from plait_protocol.values import ToolSpec


class ToolSource(Protocol):
    @property
    def specs(self) -> tuple[ToolSpec, ...]: ...

    async def call(self, effect: UseTool, workspace: Workspace) -> ToolAnswered:
        """A call that fails is answered with an error, for the agent to read. The caller blanks secrets."""


class FileTools:
    specs = tuple(BUILT_IN[name] for name in (*READING, *EDITING))

    def __init__(self, sandbox_prefix: Callable[[Address], list[str]], overlaps: OverlapFinder | None = None) -> None:
        """`sandbox_prefix` gives the start of the command line with which a holder's searches must run."""
        self._sandbox_prefix, self._overlaps = sandbox_prefix, overlaps

    async def call(self, effect: UseTool, workspace: Workspace) -> ToolAnswered:
        if effect.tool in READING:  # it changes nothing, so a cancel need not wait for it
            return await asyncio.to_thread(self._use, effect, workspace, None)
        return await run_to_completion(self._use, effect, workspace, self._overlaps)

    def _use(self, effect: UseTool, workspace: Workspace, overlaps: OverlapFinder | None) -> ToolAnswered:
        root = workspace.folder_of(effect.holder, for_git=False).root
        arguments = msgspec.json.decode(effect.arguments, type=dict[str, Any])
        sandbox = self._sandbox_prefix(effect.holder) if effect.tool in ("search", "find_files") else []
        use = partial(
            files.use,
            root,
            effect.tool,
            arguments,
            max_chars=effect.max_chars,
            digest=effect.digest,
            seen=effect.seen,
            sandbox=sandbox,
        )
        path = arguments.get("path") or "."
        answered = overlaps.around(effect, root, path, use) if overlaps and effect.holder.kind == "subtask" else use()
        return msgspec.structs.replace(answered, guides=workspace.redactor.redacted_guides(detect.guides(root, path)))


def predict_edit(effect: PredictEdit, workspace: Workspace) -> Predicted:
    root = workspace.folder_of(effect.holder, for_git=False).root
    return Predicted(files.predict(root, effect.tool, msgspec.json.decode(effect.arguments)))


def read_files(effect: ReadFiles, workspace: Workspace) -> FilesRead:
    root = workspace.folder_of(effect.holder, for_git=False).root

    def read(path: str, first: int | None, last: int | None) -> ToolAnswered:
        arguments = {"path": path, "start_line": first, "end_line": last}
        return files.use(root, "read_file", arguments, max_chars=MAX_FILE_BYTES * 8)

    # Only the agent's own call may read a file that git ignores, such as one that `copy` has brought.
    paths = [path for path in effect.paths if not _is_ignored(root, path)]
    texts, excerpts = [], []
    for title, answer in shown(paths, read, effect.max_chars):
        text = workspace.redacted(answer.text)
        texts.append((legible(title), text))
        if answer.excerpt and text == answer.text:  # the agent has not seen a file that had a secret blanked
            excerpts.append(answer.excerpt)
    guides = workspace.redactor.redacted_guides(detect.guides(root, *paths))
    return FilesRead(tuple(texts), tuple(excerpts), guides)


def _is_ignored(root: files.Root, path: str) -> bool:
    with suppress(ToolError, OSError, ValueError):
        return root.ignores(root.locate(path))
    return True
