"""One of the repository's remotes. Git runs here with the user's own settings and logins, and never forces a push.

What is fetched goes under refs of Plait's own. A remote-tracking branch is the user's: `--force-with-lease` trusts it.
"""

import re
import subprocess
import threading
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from plait.adapters import credentials
from plait.adapters.git.branches import HEADS
from plait.adapters.git.program import NO_HOOKS, Git, GitError
from plait.adapters.git.repository import Repository
from plait_protocol.errors import PlaitError

_URL = re.compile(
    r"(?:(?P<scheme>https?|ssh|git)://(?:[^/]*@)?(?P<host>[^/]+)/|(?:[^/@]*@)?(?P<ssh_host>\w[^/:]*):(?!//)/?)"
    r"(?P<path>(?:[\w.~-]+/)+[\w.-]+?)(?:\.git)?/?"
)
_NO_STALL = ("http.lowSpeedLimit=1", "http.lowSpeedTime=120", "gc.auto=0", "maintenance.auto=false")


class RemoteAddress(NamedTuple):
    host: str
    path: str  # ends with the owner and the repository's name
    web: str  # the scheme and host, if the remote is reached over HTTP

    @property
    def real_host(self) -> str:
        """The host behind an alias in the user's SSH settings."""
        if self.web:
            return self.host
        host = self.host.partition(":")[0]
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.check_output(["ssh", "-G", "--", host], stdin=subprocess.DEVNULL, timeout=10, text=True)
            if found := re.search(r"(?m)^hostname (\S+)", said):
                host = found[1]
        return "github.com" if host == "ssh.github.com" else host


class Remote:
    def __init__(self, repository: Repository, name: str) -> None:
        self.repository, self.name, self._lock = repository, name, threading.Lock()
        self._refs = f"refs/plait/remotes/{name}/"
        # A credential helper may read the forge's token, which no other command gets.
        self._git = Git(repository.root, credentials.forge_tokens(), config=_NO_STALL)
        if name not in self._git.line("remote").split():
            raise PlaitError(f"This repository has no remote {name!r}. Add one, or name another with --remote.")

    @cached_property
    def address(self) -> RemoteAddress | None:
        return self._address("url")

    @property
    def push_address(self) -> RemoteAddress | None:
        return self._address("pushurl") or self.address

    def _address(self, key: str) -> RemoteAddress | None:
        """Parses the URL as it is written. If that is an `insteadOf` shorthand with no host, parses its expansion."""
        if not (written := self._git.maybe("config", f"remote.{self.name}.{key}")):
            return None
        expanded = self._git.line("ls-remote", "--get-url", "--", written)
        if not (found := [each for each in map(_URL.fullmatch, (written, expanded)) if each]):
            return None
        url = next((each for each in found if "." in (each["host"] or each["ssh_host"])), found[-1])
        web = f"{url['scheme']}://{url['host']}" if url["scheme"] in ("http", "https") else ""
        return RemoteAddress(url["host"] or url["ssh_host"], url["path"], web)

    def default_branch(self) -> str:
        said = self._git.line("ls-remote", "--symref", "--", self.name, "HEAD")
        if not (found := re.match(rf"ref: {HEADS}(\S+)", said)):
            raise PlaitError(f"The remote {self.name} has no default branch. Push one first.")
        return found[1]

    def heads(self, *branches: str) -> dict[str, str]:
        """Where those branches are now, or all of them. Nothing is fetched."""
        rows = self._git.line("ls-remote", "--heads", "--", self.name, *(HEADS + each for each in branches))
        return {ref.removeprefix(HEADS): id for id, ref in map(str.split, rows.splitlines())}

    def fetch(self, *branches: str) -> dict[str, str]:
        """The newest commits of those branches that exist."""
        if not (found := {name: id for name, id in self.heads(*branches).items() if name in branches}):
            return {}
        with self._lock:
            if self.fetched(*found) != found:
                options = "--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--refmap="
                wanted = (f"+{HEADS}{name}:{self.ref(name)}" for name in found)
                self._git.with_config(*NO_HOOKS).run("fetch", *options, "--", self.name, *wanted)
            return self.fetched(*found)

    def ref(self, branch: str) -> str:
        return self._refs + branch

    def fetched(self, *branches: str) -> dict[str, str]:
        found = self.repository.refs(*map(self.ref, branches))
        return {name: found[self.ref(name)] for name in branches if self.ref(name) in found}

    def push(self, commit: str, branch: str) -> None:
        options = "--quiet", "--no-follow-tags", "--recurse-submodules=no"
        if (pushed := self._git.attempt("push", *options, "--", self.name, f"{commit}:{HEADS}{branch}")).returncode:
            said = (pushed.stdout + pushed.stderr).decode(errors="replace").strip()  # a hook may write to either
            raise GitError(f"git push failed: {said[-2000:]}")
