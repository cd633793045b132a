"""The project's skills: instructions for one kind of work, which an agent reads when it meets that work."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from plait.adapters.detect.guidance import text_of
from plait.adapters.files import Root
from plait.adapters.files.access import ToolError
from plait.core.text import FRONT_MATTER, one_line

MAX_SKILLS = 100
_FOLDERS = (".agents/skills", ".claude/skills")


def skills(folder: Path, agents_have: Callable[[str], bool]) -> str:
    """A line for each skill that an agent may choose, with its name, its description and its file."""
    root, lines = Root(folder), dict[str, str]()
    for file in islice((file for each in _FOLDERS for file in sorted(folder.glob(f"{each}/*/SKILL.md"))), MAX_SKILLS):
        with suppress(ToolError, OSError, ValueError):
            path = root.name_of(root.locate(str(file.relative_to(folder))))
            about = _front_matter(text_of(root, path))
            if about.get("description") and about.get("disable-model-invocation") != "true" and agents_have(path):
                name = one_line(str(about.get("name") or file.parent.name), 64)
                lines.setdefault(name, f"- {name} ({one_line(path, 300)}): {one_line(str(about['description']), 1024)}")
    return "\n".join(lines.values())


def _front_matter(text: str) -> dict[str, str]:
    import yaml

    if not (found := FRONT_MATTER.match(text)):
        return {}
    with suppress(yaml.YAMLError, RecursionError):
        if isinstance(fields := yaml.load(found[1], yaml.BaseLoader), dict):
            return {key: value for key, value in fields.items() if isinstance(value, str)}
    return dict(re.findall(r"(?m)^([\w-]+): *(.+)", found[1]))  # other agents take a colon in a description
