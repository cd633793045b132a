"""Running the git program."""

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from plait.adapters import credentials
from plait_protocol.errors import PlaitError

# Set when Plait is started by a git hook or alias. They would aim every command at the user's index.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")

# An agent may have edited a hook. A hook that the config names ignores `core.hooksPath`, so it is disabled by event.
NO_HOOKS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false"),
    *(f"hook.{event}.enabled=false" for event in ("post-checkout", "post-index-change", "reference-transaction")),
)
# Plait's own steps start no daemon, and leave the user's state alone.
_UNATTENDED = (
    *(*NO_HOOKS, "gc.auto=0", "maintenance.auto=false"),
    *("submodule.recurse=false", "diff.ignoreSubmodules=dirty", "rerere.enabled=false", "core.quotePath=false"),
    *("core.safecrlf=false", "core.ignoreStat=false", "core.filesRefLockTimeout=2000", "core.packedRefsTimeout=2000"),
)
# By default git syncs no loose object, ref or index, so a power cut leaves them empty. A batch shares one flush.
_DURABLE = ("core.fsync=objects,reference,index", "core.fsyncMethod=batch")


class GitError(PlaitError):
    """A git command failed."""

    def __init__(self, message: str) -> None:
        super().__init__(credentials.without_password(message))  # git and its helpers quote a remote's URL


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    config: tuple[str, ...] = _UNATTENDED
    holding: tuple[int, ...] = ()  # locks that stay held while the command lives, even if Plait is killed

    def with_env(self, **env: str) -> "Git":
        return replace(self, env={**self.env, **env})

    def with_config(self, *config: str) -> "Git":
        return replace(self, config=(*self.config, *config))

    @property
    def literal(self) -> "Git":
        """This git, set to read each path as it is spelled, and not as a pattern."""
        return self.with_env(GIT_LITERAL_PATHSPECS="1")

    def attempt(self, *args: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        env = {name: value for name, value in credentials.environment().items() if name not in _INHERITED}
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **self.env}
        if "PATH" in env:  # a relative entry would lead into an agent's files
            env["PATH"] = os.pathsep.join(filter(os.path.isabs, env["PATH"].split(os.pathsep)))
        command = ["git", *(word for setting in (*_DURABLE, *self.config) for word in ("-c", setting)), *args]
        try:
            # Git gets its own session, so that Ctrl-C cannot cut a step in half.
            return subprocess.run(
                command, cwd=self.folder, env=env, input=input, capture_output=True,
                start_new_session=True, pass_fds=self.holding,
            )  # fmt: skip
        except (OSError, ValueError) as error:
            raise GitError(f"git could not be run in {self.folder}: {error}") from error

    def run(self, *args: str, input: bytes = b"", ok: Collection[int] = (0,)) -> bytes:
        done = self.attempt(*args, input=input)
        if done.returncode not in ok:
            raise GitError(f"git {args[0]} failed: {error_output(done)}")
        return done.stdout

    def line(self, *args: str, input: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, input=input)).removesuffix("\n")

    def fields(self, *args: str, input: bytes = b"") -> list[str]:
        """Runs a command that was given `-z`, and splits its output at the NULs."""
        return [os.fsdecode(part) for part in self.run(*args, input=input).split(b"\0") if part]

    def maybe(self, *args: str) -> str | None:
        """The command's output, or None if it fails."""
        done = self.attempt(*args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def settings(self, pattern: str, *options: str) -> list[tuple[str, str]]:
        """The name and value of each setting whose name matches `pattern`. A name may come several times."""
        rows = (self.maybe("config", "-z", *options, "--get-regexp", pattern) or "").split("\0")
        return [row.partition("\n")[::2] for row in rows if row]

    def update_index(self, rows: Iterable[str], *options: str) -> None:
        """Gives `rows` to `git update-index` as its input. With no rows, no process is started."""
        if text := "".join(f"{row}\0" for row in rows):
            self.run("update-index", "-z", *options, input=os.fsencode(text))


def error_output(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip()[-2000:]


def readable(path: str) -> str:
    """Escapes the bytes of a path that are not UTF-8, so that an event can hold it."""
    return os.fsencode(path).decode(errors="backslashreplace")
