"""Tracks which paths an agent's file tools wrote, so that a commit need not scan the whole worktree."""

from plait.core.agent.tools import READING
from plait_protocol import events as e

MAX_PATHS = 200
_WRITING = ("write_file", "patch_file")  # not `delete_file`: it may remove a link that an earlier edit went through


def edited_paths(known: tuple[str, ...] | None, event: e.Event) -> tuple[str, ...] | None:
    """The paths written since the worktree was opened, after `event`. None means that any file may have changed."""
    match event:
        case e.WorktreeOpened():
            return ()
        case e.AiToolCallStarted(tool=tool) if tool in READING:
            return known
        case e.AiToolCallStarted(tool=tool, arguments={"path": str(path)}) if tool in _WRITING and known is not None:
            return tuple(dict.fromkeys((*known, path))) if len(known) < MAX_PATHS else None
        case e.AiToolCallStarted() | e.AgentSuspended() | e.WorkSealed():  # a command, a person or a verify may edit
            return None
    return known
