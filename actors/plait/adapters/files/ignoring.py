"""Tells whether git would leave a path out of a commit, cheaply enough to ask at every write."""

from pathlib import Path

from plait.adapters.git.program import Git


def is_ignored(root: Path, place: Path) -> bool:
    """`place` is located under `root`. Where that cannot be told, or there is no repository, it is not ignored."""
    if not (root / ".git").exists():
        return False
    import pygit2  # a tenth of a second, which commands that only read a plan are spared

    path = str(place.relative_to(root))
    try:
        likely = pygit2.Repository(root, pygit2.enums.RepositoryOpenFlag.NO_SEARCH).path_is_ignored(path)
    except (pygit2.GitError, OSError, ValueError):
        return False
    # libgit2 needs no process, but overlooks that a file is tracked, and some negated patterns.
    return likely and Git(root).maybe("check-ignore", "--", f"./{path}") is not None
