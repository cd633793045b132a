"""The manual's pages name the commands and files that exist."""

import re
from pathlib import Path

import pytest

from plait.cli.program import plait

ROOT = Path(__file__).parents[2]


def first_column(page):
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return {word for cell in cells for word in re.findall(r"`([a-z-]+)", cell)}


def test_every_command_is_on_its_page():
    assert first_column("using.md") >= set(plait.commands)


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_every_source_file_that_a_page_names_exists(page):
    named = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (ROOT / "docs" / page).read_text())
    roots = ("", "actors/plait", "actors/plait/core", "protocol")
    missing = [path for path in named if not any((ROOT / root / path).exists() for root in roots)]
    assert named and [path for path in missing if not path.startswith("PLAIT_HOME")] == []
