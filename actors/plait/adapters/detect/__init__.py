"""What a project's own files say about how to set it up, check it and work in it."""

from plait.adapters.detect.build_output import without_build_output
from plait.adapters.detect.commands import check_command, is_package, setup_command
from plait.adapters.detect.file_map import file_map, files_in
from plait.adapters.detect.guidance import guide, guides
from plait.adapters.detect.python_roots import source_roots
from plait.adapters.detect.skill_files import skills

__all__ = [
    "check_command",
    "file_map",
    "files_in",
    "guide",
    "guides",
    "is_package",
    "setup_command",
    "skills",
    "source_roots",
    "without_build_output",
]
