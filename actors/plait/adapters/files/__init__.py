"""The file tools: what an agent can read and edit in its worktree."""

from plait.adapters.files.access import Root
from plait.adapters.files.tools import predict, use

__all__ = ["Root", "predict", "use"]
