"""Reads which files a failed check's output is about."""

import re
from collections.abc import Sequence

# Lines that name a file whether or not anything is wrong with it: a runner's header, an echoed command, a pass.
_ROUTINE = re.compile(
    r"^\s*(?:(?:rootdir|configfile|inifile|cachedir|testpaths|plugins):|[+$] |> \S+@|(?:ok|PASS|PASSED|✓|✔)\s)"
    r"|\s(?:PASSED|SKIPPED|XFAIL)\b|^\S+ [.sx]+\s*(?:\[ *\d+%\])?$|\w+Warning: "
)
_FAILURE = re.compile(r'(?i:error|fail)|\.\w+(?::\d|\(\d|", line \d)')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def files_named(output: str, paths: Sequence[str]) -> list[str]:
    """The `paths` that the output names in an error line or, failing that, in any line that is not routine."""
    lines = _relevant_lines(output)
    for text in ("\n".join(filter(_FAILURE.search, lines)), "\n".join(lines)):
        if named := [path for path in paths if path in text and re.search(_whole_path_pattern(path), text)]:
            return named
    return []


def files_suspected(output: str, changed: Sequence[str]) -> list[str]:
    """The `changed` files that a failure's output names or hints at."""
    return [*files_named(output, changed), *_hinted_at(output, changed)]


def file_at_fault(output: str, changed: Sequence[str]) -> str:
    """The one of the `changed` files that the failure is about, or "" if that cannot be told."""
    if named := files_named(output, changed):
        return named[0]
    likely = set(_hinted_at(output, changed) or changed)
    return likely.pop() if len(likely) == 1 else ""


def _hinted_at(output: str, paths: Sequence[str]) -> list[str]:
    errors = "\n".join(filter(_FAILURE.search, _relevant_lines(output)))
    words = set(re.findall(r"[^\W_]+", errors))  # so `test_keys.py` and `from keys import` both point at keys.py
    return [path for path in paths if path.rpartition("/")[2].partition(".")[0] in words]


def _relevant_lines(output: str) -> list[str]:
    lines = (line[:1000] for line in _COLOUR.sub("", output).splitlines())
    return [line for line in lines if not _ROUTINE.search(line)]


def _whole_path_pattern(path: str) -> str:
    return rf"(?<![\w./-])(?:\./)?{re.escape(path)}(?![\w/-]|\.\w)"
