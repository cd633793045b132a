"""The tools that look for lines and for files: `git grep`, bounded in time and output."""

import os
import re
import secrets
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from plait.adapters.files.access import Root, ToolError, is_git, missing

MAX_MATCHES = 200
MAX_FILES = 300
MAX_SECONDS = 20.0
_MAX_CONTEXT = 50
_MAX_LINE_CHARS = 300
_MAX_RECORD_BYTES = 8192

# Each option overrides something that the user's git configuration could change.
_GREP = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "grep")
_FORMAT = ("--no-color", "--no-full-name", "--no-recurse-submodules")
_LINES = ("-I", "--null", "--line-number", "--column")  # only a match has a column, so context lines can be told apart

_MAX_ALTERNATIVES = 100
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class _Outcome(NamedTuple):
    found: list[str]
    status: int
    stderr: str


def search(
    root: Root, pattern: str, path: str, glob: str, context: int, ignore_case: bool, sandbox: Sequence[str]
) -> str:
    scope = _scope(root, path, glob)
    if not pattern:
        raise ToolError("`pattern` is empty. Give a regular expression to look for.")
    options = [*_LINES, f"--context={min(max(context, 0), _MAX_CONTEXT)}", *(["--ignore-case"] if ignore_case else [])]
    for_any_line_end = f"(*ANYCRLF){pattern}" if "$" in pattern else pattern
    outcome = _grep(root, sandbox, [*options, "--perl-regexp", "-e", for_any_line_end, *scope], _matches, MAX_MATCHES)
    if "USE_LIBPCRE" in outcome.stderr:  # this git was built without it
        outcome = _grep(root, sandbox, [*options, "--extended-regexp", "-e", pattern, *scope], _matches, MAX_MATCHES)
    return _report(outcome, MAX_MATCHES, "\n`pattern` is a regex: put \\ before any ( [ { * + ? meant as text.")


def find_files(root: Root, pattern: str, path: str, sandbox: Sequence[str]) -> str:
    if not pattern:
        raise ToolError("`pattern` is empty. Give a glob, like *.py or src/**/test_*.")
    if root.locate(path).is_file():
        raise ToolError(f"{path} is a file, not a folder. Give a folder as `path`, or leave it out.")
    # `git ls-files` needs a repository, and stops at submodules. So grep lists the files that lack a random string.
    arguments = ["--files-without-match", "--text", "--fixed-strings", "-e", secrets.token_hex(32)]
    return _report(_grep(root, sandbox, [*arguments, *_scope(root, path, pattern)], _names, MAX_FILES), MAX_FILES)


def _scope(root: Root, path: str, glob: str) -> list[str]:
    target = root.locate(path)
    if not target.exists():
        raise missing(path)
    # Walking the folder, not the index, finds untracked files and those of submodules, and works without a repository.
    if target.is_dir():
        return ["--no-index", "--exclude-standard", "--", *_pathspecs(target.relative_to(root.path), glob)]
    return ["--no-index", "--no-exclude-standard", "--", *_pathspecs(target.relative_to(root.path), "")]


def _report(outcome: _Outcome, limit: int, advice: str = "") -> str:
    found, status, stderr = outcome
    if len(found) > limit:
        return "\n".join(
            [*found[:limit], f"[Only the first {limit} matches are shown. Narrow the pattern or the path.]"]
        )
    if status in (0, 1):
        return "\n".join(found) or "[No matches.]"
    if status < 0:
        why = f"The search was stopped after {MAX_SECONDS:g} s. Use a simpler pattern, or give a path."
    else:
        why = f"The search failed: {stderr}{advice}"
    if not found:
        raise ToolError(why)
    return "\n".join([*found, f"[{why}]"])


def _grep(
    root: Root, sandbox: Sequence[str], arguments: list[str], read: Callable[[IO[bytes]], Iterator[str]], limit: int
) -> _Outcome:
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            [*sandbox, *_GREP, *_FORMAT, *arguments],
            cwd=root.path,
            env=_environment(root.path),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as git:
            assert git.stdout is not None
            timer = threading.Timer(MAX_SECONDS, git.kill)
            timer.start()
            try:
                found = list(islice(read(git.stdout), limit + 1))
                if len(found) > limit:
                    git.kill()
                status = git.wait()
            finally:
                timer.cancel()
        errors.seek(0)
        return _Outcome(found, status, errors.read(1000).decode(errors="replace").strip().removeprefix("fatal: "))


def _matches(output: IO[bytes]) -> Iterator[str]:
    """Yields each match with the context before it, in grep's format. The last match also gets the context after."""
    pending: list[str] = []
    previous = ""
    for record in _records(output):
        match record.split("\0", 3):
            case ["--"]:
                pending.append("--")
            case [path, number, _, line] if _is_visible(path):
                if previous:
                    yield previous
                previous, pending = "\n".join([*pending, f"{path}:{number}:{_clipped(line)}"]), []
            case [path, number, line] if _is_visible(path):
                pending.append(f"{path}-{number}-{_clipped(line)}")
    if previous:
        yield "\n".join([previous, *pending])


def _names(output: IO[bytes]) -> Iterator[str]:
    return (path for path in _records(output) if _is_visible(path.strip('"')))


def _records(output: IO[bytes]) -> Iterator[str]:
    while record := output.readline(_MAX_RECORD_BYTES):
        rest = record
        while rest and not rest.endswith(b"\n"):
            rest = output.readline(_MAX_RECORD_BYTES)
        yield record.decode(errors="replace").rstrip("\r\n")


def _is_visible(path: str) -> bool:
    return not any(map(is_git, path.split("/")))


def _clipped(line: str) -> str:
    return f"{line[:_MAX_LINE_CHARS]}…" if len(line) > _MAX_LINE_CHARS else line


def _environment(root: Path) -> dict[str, str]:
    """Git's environment, set so that no inherited variable and no repository above `root` affects the search."""
    kept = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
    inherited = {name: value for name, value in os.environ.items() if name in kept or not name.startswith("GIT_")}
    return inherited | {"GIT_CEILING_DIRECTORIES": str(root.parent), "LC_ALL": "C.UTF-8"}


def _pathspecs(target: PurePath, glob: str) -> list[str]:
    """Git pathspecs for what `glob` matches under the relative path `target`. With no glob, for all of `target`."""
    if not glob:
        return [f":(literal){target}"]
    prefix = "".join(re.sub(r"[\\*?[]", r"\\\g<0>", part) + "/" for part in target.parts)
    return [f":(glob){prefix}{_anchored(alternative)}" for alternative in _alternatives(glob)]


def _anchored(glob: str) -> str:
    if glob.startswith("/") or ".." in glob.split("/"):
        raise ToolError("A glob cannot start with / or hold `..`. Give a relative one, like src/**/*.py.")
    below = f"{glob}**" if glob.endswith("/") else glob
    return below if "/" in glob.rstrip("/") else f"**/{below}"


def _alternatives(glob: str) -> list[str]:
    """Expands each `{a,b}` in `glob`, which git does not do itself."""
    pending, expanded = [glob], []
    while pending:
        if braces := _BRACES.search(next_glob := pending.pop()):
            pending += [next_glob[: braces.start()] + word + next_glob[braces.end() :] for word in braces[1].split(",")]
        else:
            expanded.append(next_glob)
        if len(pending) + len(expanded) > _MAX_ALTERNATIVES:
            raise ToolError(f"The glob has more than {_MAX_ALTERNATIVES} alternatives. Use * in place of some.")
    return expanded
