"""What a project's own files say about how to set it up, check it and work in it."""

from plait.workspace.detect.commands import check_command, setup_command
from plait.workspace.detect.file_map import file_map, files_in
from plait.workspace.detect.guidance import guide, guides
from plait.workspace.detect.lock_files import lock_command
from plait.workspace.detect.python_roots import source_roots

__all__ = ["check_command", "file_map", "files_in", "guide", "guides", "lock_command", "setup_command", "source_roots"]
