"""The file tools: what an agent can read and edit in its worktree."""

from plait.workspace.files.tools import foresee, use

__all__ = ["foresee", "use"]
