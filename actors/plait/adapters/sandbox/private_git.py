"""A repository of its own for a worktree's confined commands. It borrows the real one's objects, and nothing else.

So a command can commit and stash, and finds neither the user's stash and hooks nor the logins in git's settings.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from plait.adapters.credentials import without_password
from plait.adapters.git.program import Git
from plait.adapters.git.repository import Repository

# The settings that decide what git makes of files, and where it fetches from.
_KEPT = re.compile(
    r"core\.(autocrlf|eol|symlinks|filemode|ignorecase|precomposeunicode|sparsecheckout\w*)|index\.sparse|filter\..*"
    r"|extensions\.(objectformat|partialclone)|remote\..*\.(url|fetch|promisor)|user\.(name|email)|init\.defaultbranch"
    r"|url\.https?:.*\.insteadof|http\.sslca\w+|protocol\..*allow|safe\.directory|submodule\.(.*\.)?(url|active)"
)
# These commits are thrown away, so they need neither the user's name nor any upkeep.
_OWN = (
    *(("core.repositoryformatversion", "1"), ("user.name", "Plait"), ("user.email", "plait@localhost")),
    *(("gc.auto", "0"), ("maintenance.auto", "false")),
)
_RULES = {"exclude": ("core.excludesfile", "ignore"), "attributes": ("core.attributesfile", "attributes")}


class GitAccess(NamedTuple):
    """The paths that a policy must add for git to work."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    replaced: dict[Path, Path] = {}


class PrivateGit:
    """Makes the private repositories of one plan. Every method blocks."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    @property
    def users_settings(self) -> str:
        """A `.gitconfig` for the private home, since tests make repositories of their own."""
        return _as_file((name, value) for scope, name, value in self._settings if scope == "global")

    @property
    def filter_commands(self) -> list[str]:
        return [value for _, name, value in self._settings if name.startswith("filter.")]

    def in_place(self) -> GitAccess:
        """In the user's own checkout, git can only read."""
        repository = self._repository
        return GitAccess(readable=(repository.root / ".git", repository.git_dir, *_stores(repository.git_dir)))

    def of(self, worktree: Path, own: Path, modules: Path, scratch: Path, *, in_use: bool) -> GitAccess:
        """`own` is the worktree's real git folder. A private repository that is `in_use` keeps its index lock."""
        private, pointer = scratch / "git", scratch / "git-pointer"
        keys = [entry.resolve() for entry in own.iterdir() if entry.is_symlink()]  # see `filter_keys.py`
        if not pointer.exists():
            self._create(private, own, keys)
            pointer.write_bytes(b"gitdir: " + bytes(private) + b"\n")
        elif not in_use:  # a command that was killed may have left its lock
            (private / "index.lock").unlink(missing_ok=True)
        stores = (store for git_dir in (self._repository.git_dir, *modules.glob("*")) for store in _stores(git_dir))
        # Through these two, git could be made to run a command's program outside the sandbox.
        fixed = private / "config", private / "commondir"
        return GitAccess((private,), (*fixed, *stores, *keys, modules), {worktree / ".git": pointer})

    def rules(self, name: str) -> bytes:
        """The content for `info/exclude` or `info/attributes`: the user's global file, and then the repository's."""
        setting, users_name = _RULES[name]
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", users_name)
        users = next((Path(value).expanduser() for _, key, value in reversed(self._listed) if key == setting), usual)
        files = (self._repository.root / users, self._repository.git_dir / "info" / name)
        return b"".join(file.read_bytes().removeprefix(b"\xef\xbb\xbf") + b"\n" for file in files if file.is_file())

    def _create(self, private: Path, own: Path, keys: list[Path]) -> None:
        common = self._repository.git_dir
        shutil.rmtree(private, ignore_errors=True)
        for folder in ("objects/info", "refs", "info", "hooks"):
            (private / folder).mkdir(parents=True)
        files = {
            "HEAD": Git(own, {"GIT_DIR": str(own)}).run("rev-parse", "HEAD"),
            "commondir": b".\n",
            "config": os.fsencode(_as_file([*(setting[1:] for setting in self._settings), *_OWN])),
            "packed-refs": self._refs,
            "objects/info/alternates": bytes(common / "objects") + b"\n",  # git-lfs looks beside that too
            **{f"info/{name}": self.rules(name) for name in _RULES},
        }
        for name, content in files.items():
            (private / name).write_bytes(content)
        for source, pattern in ((own, "*index*"), (own, "info/sparse-checkout"), (common, "shallow")):
            for file in (file for file in source.glob(pattern) if file.suffix != ".lock"):
                shutil.copy2(file, private / file.relative_to(source))
        for key in keys:
            (private / key.name).symlink_to(key)

    @cached_property
    def _listed(self) -> list[tuple[str, str, str]]:
        """Each setting's scope, name and value."""
        fields = Git(self._repository.root, config=()).fields("config", "--list", "-z", "--show-scope")
        entries = (entry.partition("\n") for entry in fields[1::2])
        return [
            (scope, name, value if has else "true")
            for scope, (name, has, value) in zip(fields[::2], entries, strict=True)
        ]

    @cached_property
    def _settings(self) -> list[tuple[str, str, str]]:
        kept = (setting for setting in self._listed if _KEPT.fullmatch(setting[1]))
        return [(scope, without_password(name), without_password(value)) for scope, name, value in kept]

    @cached_property
    def _refs(self) -> bytes:
        """Leaves out the subtasks' branches, so that no attempt finds another's work."""
        kinds = "refs/heads", "refs/remotes", "refs/tags"
        listed = self._repository.git.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds)
        return re.sub(rb"\w+ refs/heads/subtask/.*\n", b"", listed)


def _stores(git_dir: Path) -> Iterator[Path]:
    """A repository's folders of objects and LFS files, and those of each repository that it borrows from."""
    yield from (objects := git_dir / "objects", git_dir / "lfs" / "objects")
    listing = objects / "info" / "alternates"
    if not listing.exists():
        return
    for line in os.fsdecode(listing.read_bytes()).splitlines():
        if line and not line.startswith("#") and (borrowed := (objects / line).resolve()) != objects:
            yield from _stores(borrowed.parent)


def _as_file(settings: Iterable[tuple[str, str]]) -> str:
    def quoted(value: str) -> str:
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    lines = []
    for name, value in settings:
        section, *middle, key = name.split(".")
        heading = f"{section} {quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{heading}]\n\t{key} = {quoted(value)}\n")
    return "".join(lines)
