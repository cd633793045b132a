"""Rules for the source that no linter knows."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\w,{}]+\})\+")


def test_no_pattern_has_a_possessive_quantifier_on_a_group():
    """Before Python 3.11.5, and so on Debian 12, `(?:x)*+` can match wrongly. `(?>(?:x)*)` means the same."""
    files = [*ROOT.glob("actors/**/*.py"), *ROOT.glob("protocol/**/*.py")]
    assert files and [file for file in files if POSSESSIVE_GROUP.search(file.read_text(encoding="utf-8"))] == []
