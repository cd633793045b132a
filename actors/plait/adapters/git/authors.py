"""Finds the subtask that wrote a line, by git's blame and the trailers of Plait's commits."""

from plait.adapters.git.blame import blame_lines
from plait.adapters.git.repository import Repository

Author = tuple[str, str]  # a plan's id, and a subtask's

_TRAILERS = "--format=%(trailers:key=Plait-Plan,key=Plait-Subtask,valueonly,unfold,separator=%x00)"


def authors(repository: Repository, *revisions: str) -> list[Author]:
    """The subtasks that made those commits, newest first."""
    log = repository.git.literal.maybe("log", "--no-show-signature", _TRAILERS, *revisions)
    rows = (row.split("\0") for row in (log or "").split("\n"))
    return list(dict.fromkeys((row[0], row[1]) for row in rows if len(row) == 2))


def author_of(repository: Repository, base: str, commit: str, path: str, line: int) -> Author | None:
    """Who wrote that line of `commit` since `base`. If no subtask did, the last one that changed the file."""
    blamed = blame_lines(repository, f"{base}..{commit}", path, f"-L{line},{line}") if line else []
    is_new = blamed and not repository.is_ancestor(blamed[0].commit, base)
    of_line = authors(repository, "-1", blamed[0].commit, "--") if is_new else []
    return next(iter(of_line or authors(repository, f"{base}..{commit}", "--", path)), None)
