"""The search tool: `git grep`, bounded in time and output."""

import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from plait.workspace.files.access import Refusal, is_git, locate, missing

MAX_MATCHES = 200
MAX_SECONDS = 20.0
_MAX_LINE_CHARS = 300
_MAX_RECORD_BYTES = 8192

# Each option overrides something that the user's git configuration could change.
_GREP = ("git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false", "grep")
_FORMAT = ("-I", "--null", "--line-number", "--no-column", "--no-color", "--no-full-name", "--no-recurse-submodules")


class _Outcome(NamedTuple):
    matches: list[str]
    status: int
    complaint: str


def search(root: Path, pattern: str, path: str) -> str:
    place = locate(root, path)
    if not place.exists():
        raise missing(path)
    if not pattern:
        raise Refusal("`pattern` is empty. Give a regular expression to look for.")
    # Walking the folder, not the index, finds untracked files and those of submodules, and works without a repository.
    scope = ["--no-index", "--exclude-standard" if place.is_dir() else "--no-exclude-standard"]
    scope += ["--", str(place.relative_to(root))]
    for_any_line_end = f"(*ANYCRLF){pattern}" if "$" in pattern else pattern
    outcome = _grep(root, ["--perl-regexp", "-e", for_any_line_end, *scope])
    if "USE_LIBPCRE" in outcome.complaint:  # this git was built without it
        outcome = _grep(root, ["--extended-regexp", "-e", pattern, *scope])
    return _report(outcome)


def _report(outcome: _Outcome) -> str:
    matches, status, complaint = outcome
    if len(matches) > MAX_MATCHES:
        note = f"[Only the first {MAX_MATCHES} matches are shown. Narrow the pattern, or give a path.]"
        return "\n".join([*matches[:MAX_MATCHES], note])
    if status in (0, 1):
        return "\n".join(matches) or "[No matches.]"
    if status < 0:
        why = f"The search was stopped after {MAX_SECONDS:g} s. Use a simpler pattern, or give a path."
    else:
        why = f"The search failed: {complaint}\n`pattern` is a regex: put \\ before any ( [ {{ * + ? meant as text."
    if not matches:
        raise Refusal(why)
    return "\n".join([*matches, f"[{why}]"])


def _grep(root: Path, arguments: list[str]) -> _Outcome:
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            [*_GREP, *_FORMAT, *arguments],
            cwd=root,
            env=_environment(root),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as git:
            assert git.stdout is not None
            timer = threading.Timer(MAX_SECONDS, git.kill)
            timer.start()
            try:
                matches = list(islice(_matches(git.stdout), MAX_MATCHES + 1))
                if len(matches) > MAX_MATCHES:
                    git.kill()
                status = git.wait()
            finally:
                timer.cancel()
        errors.seek(0)
        return _Outcome(matches, status, errors.read(1000).decode(errors="replace").strip().removeprefix("fatal: "))


def _matches(output: IO[bytes]) -> Iterator[str]:
    while record := output.readline(_MAX_RECORD_BYTES):
        rest = record
        while rest and not rest.endswith(b"\n"):
            rest = output.readline(_MAX_RECORD_BYTES)
        match record.decode(errors="replace").rstrip("\r\n").split("\0", 2):
            case [path, number, line] if not any(map(is_git, path.split("/"))):
                yield f"{path}:{number}:{line[:_MAX_LINE_CHARS]}{'…' if len(line) > _MAX_LINE_CHARS else ''}"


def _environment(root: Path) -> dict[str, str]:
    """Neither an inherited variable nor a repository above the root has a say in what is searched."""
    kept = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
    inherited = {name: value for name, value in os.environ.items() if name in kept or not name.startswith("GIT_")}
    return inherited | {"GIT_CEILING_DIRECTORIES": str(root.parent), "LC_ALL": "C.UTF-8"}
