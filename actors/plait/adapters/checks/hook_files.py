"""Finds the user's commit hooks, and the files that say what they do. Everything here reads the user's own checkout."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from plait.adapters.git.program import Git
from plait.adapters.git.repository import Entry, Repository
from plait.core.findings.check_definition import Definition

HOOKS = ("pre-commit", "commit-msg")
IN_WORKTREE = "in-worktree"  # the folder of `UserHooks.copy_to` whose content belongs in the worktree

_MAX_FILES, _MAX_BYTES = 500, 20 << 20
# The settings of pre-commit, lefthook, husky, lint-staged, commitlint, simple-git-hooks and Overcommit.
_SETTINGS = re.compile(
    r"(^|/)(\.pre-commit-config\.ya?ml|\.?lefthook(-local)?(\.\w+|/.*)|\.huskyrc[.\w]*|\.overcommit\.yml|\.gitlint"
    r"|\.(lintstaged|commitlint)rc[.\w]*|(lint-staged|commitlint|husky)\.config\.\w+|\.?simple-git-hooks\.\w+)$"
)
_IN_PACKAGE = ("husky", "lint-staged", "commitlint", "simple-git-hooks", "pre-commit")
_COMMAND_IN_SETTINGS = re.compile(r"(?m)\b(?:run|entry): *['\"]?(.*?)['\"]?$")
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.$})/-])/[\w.@+-]+(?:/[\w.@+-]+)+|(?<=['"])/[^'"\n$]+(?=['"])""")


def commit_hooks(repository: Repository) -> tuple[str, ...]:
    """The names of the hooks that would run on a commit of the user's. This takes one git process."""
    return tuple(UserHooks(repository).commands)


class UserHooks:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._root = repository, repository.root
        self._config = Git(self._root, config=()).settings(r"^(core\.hookspath|hook\..*)$")
        given = dict(self._config).get("core.hookspath")
        named = given and os.path.expanduser(given)  # noqa: PTH111 - pathlib raises for an unknown user
        self._folder = (self._root / named if named else repository.git_dir / "hooks").resolve()
        is_in_tree = self._folder.is_relative_to(self._root) and not self._folder.is_relative_to(repository.git_dir)
        self._place = self._folder.relative_to(self._root) if is_in_tree else None
        # Husky's `_` holds only stubs, which run the hooks of the folder above.
        self._own = self._folder.parent if is_in_tree and self._folder.name == "_" else self._folder

    @cached_property
    def commands(self) -> dict[str, list[str]]:
        """The shell commands of each hook. `$git_dir` is the private git folder, which `copy_to` has filled."""
        found = {}
        for hook in HOOKS:
            commands = self._configured_commands(hook)
            if os.access(self._folder / hook, os.X_OK) and (self._own / hook).is_file():
                commands.append(shlex.quote(f"./{self._place / hook}") if self._place else f'"$git_dir/hooks/{hook}"')
            if commands:
                found[hook] = commands
        return found

    def _configured_commands(self, hook: str) -> list[str]:
        """The commands that git's config attaches to `hook`, with `hook.NAME.event` and `hook.NAME.command`."""
        config = dict(self._config)
        names = (key.removesuffix(".event") for key, event in self._config if key.endswith(".event") and event == hook)
        enabled = (name for name in names if config.get(f"{name}.enabled") != "false")
        return [config[f"{name}.command"] for name in enabled if f"{name}.command" in config]

    def copy_to(self, git_dir: Path, trusted: str) -> None:
        """Copies the hooks' folder, and their settings that `trusted` does not track. Links are followed."""
        (in_worktree := git_dir / IN_WORKTREE).mkdir()
        copies = [
            (file, in_worktree / file.name) for file in self._settings if not self._repository.entry(trusted, file.name)
        ]
        for file in self._files():
            inside = in_worktree / file.relative_to(self._root) if self._place else None
            copies.append((file, inside or git_dir / "hooks" / file.relative_to(self._own)))
        for file, copy in copies:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)

    def as_the_user_has_them(self, trusted: str, commit: str) -> dict[str, Entry | None]:
        """The entries in `trusted` of the files that define the hooks, where `commit` has changed that definition."""
        repository, read = self._repository, partial(self._repository.read, trusted)
        in_settings = (found for file in self._settings for found in _COMMAND_IN_SETTINGS.findall(_text(file)))
        in_config = (value for key, value in self._config if key.endswith(".command"))
        definition = Definition("", read)
        for command in (*self._scripts, *in_settings, *in_config):
            definition.follow(command, ".")
        found = {}
        for path, old, new in repository.changes(trusted, commit):
            extracts = definition.files.get(path, [])
            if Path(path).name == "package.json":
                extracts = [*extracts, _hook_settings]
            texts = [(repository.content(entry) or b"").decode(errors="replace") for entry in (old, new) if extracts]
            is_own = self._own != self._root and (self._root / path).is_relative_to(self._own)
            if is_own or _SETTINGS.search(path) or any(extract(texts[0]) != extract(texts[1]) for extract in extracts):
                found[path] = old
        return found

    @cached_property
    def branch(self) -> str:
        """The ref that a commit of the user's would go to, which many hooks ask for."""
        return self._repository.git.maybe("symbolic-ref", "--quiet", "HEAD") or "refs/heads/detached"

    @property
    def programs(self) -> list[Path]:
        """The programs that the hooks name by their path, as pre-commit and lefthook name themselves."""
        paths = (Path(found) for script in self._scripts for found in _ABSOLUTE_PATH.findall(script))
        return [path for path in dict.fromkeys(paths) if os.access(path, os.X_OK) and path.is_file()]

    @property
    def pre_commit_store(self) -> Path | None:
        """Where the pre-commit framework has installed its hooks, if the project uses it."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        store = Path(os.environ.get("PRE_COMMIT_HOME") or cache / "pre-commit").resolve()
        is_used = any(file.name.startswith(".pre-commit") for file in self._settings)
        return store if is_used and (store / "db.db").exists() else None

    @cached_property
    def _settings(self) -> list[Path]:
        return [file for file in self._root.iterdir() if _SETTINGS.search(file.name) and file.is_file()]

    @cached_property
    def _scripts(self) -> list[str]:
        return [_text(self._own / hook) for hook in self.commands]

    def _files(self) -> Iterator[Path]:
        """If the folder holds more than hooks, as the root of the checkout would, only the hooks are taken."""
        files = [self._folder / hook for hook in self.commands]
        if not any(each.is_relative_to(self._own) for each in (self._root, Path.home())):
            found = islice(self._own.rglob("*"), _MAX_FILES)
            files += (file for file in found if file.suffix != ".sample" and not file.name.startswith(".env"))
        return (file for file in dict.fromkeys(files) if file.is_file() and file.stat().st_size <= _MAX_BYTES)


def _text(file: Path) -> str:
    with suppress(OSError), file.open(errors="replace") as opened:
        return "" if "\0" in (text := opened.read(20_000)) else text
    return ""


def _hook_settings(package: str) -> object:
    with suppress(ValueError, AttributeError, RecursionError):
        return {key: value for key, value in json.loads(package).items() if key in _IN_PACKAGE}
    return {}
