"""What a project's own files say about how to set it up, check it and work in it."""

from plait.workspace.detect.commands import check_command, setup_command
from plait.workspace.detect.file_map import file_map
from plait.workspace.detect.guidance import guide
from plait.workspace.detect.lock_files import lock_command
from plait.workspace.detect.python_roots import source_roots

__all__ = ["check_command", "file_map", "guide", "lock_command", "setup_command", "source_roots"]
