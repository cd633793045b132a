"""Keeps the user's login file and an agent's copy of it in sync.

A provider may honour each refresh token only once. So when one agent renews its tokens, they must soon reach the user's
file, and from there every other agent. But the agent can write anything into its copy. So only renewed tokens are
copied back, and only if they are for the same account, fill fields that the user's file has, and replace the very
tokens that the agent was given.
"""

import base64
import fcntl
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from plait.adapters.agents.home import AgentHome
from plait.adapters.agents.own_settings import OwnSettings, values_in
from plait.adapters.atomic_write import write_atomically
from plait.adapters.models import lenient_json
from plait.core.presets import AccountCheck

_RENEWED = re.compile(r"(?i).*token|access|refresh|.*(expir|last_refresh).*")
_IDENTITY = re.compile(r"(?i).*(account|email|organization|user).*")
_TOKEN = re.compile(r"[!-~]{1,20000}")
_SECRET_FIELDS, _SHORTEST_TOKEN = (r"\w*[tT]oken", "access", "refresh"), 12
_CHECK_SECONDS = 10.0


class Login:
    """One login file. What the agent was given is saved beside its home, to compare with even after a kill."""

    def __init__(
        self,
        place: str,
        own: OwnSettings,
        home: AgentHome,
        redirected: Callable[[str], str],
        check: AccountCheck | None,
    ) -> None:
        self._place, self._own, self._home, self._redirected, self._check = place, own, home, redirected, check
        self._file = own.path(place).resolve()
        self._given = home.path.with_name(f"{home.path.name}-{Path(place).name}")
        self._users_text: str | None = None  # the user's file, when the copy was last made from it
        self._last_copy: str | None = None  # the copy, when `take_back` last read it
        self._lock = threading.Lock()
        self.tokens: frozenset[str] = frozenset()  # every token that the agent was given, for redaction
        self.has_changed = False  # since the agent started

    def give(self) -> None:
        """Copies the user's login into the agent's home."""
        self._users_text = self._own.read(self._place)
        if self._users_text is None:
            self._given.unlink(missing_ok=True)
            return
        self.tokens |= {each for each in values_in(self._users_text, _SECRET_FIELDS) if len(each) >= _SHORTEST_TOKEN}
        given = self._redirected(self._users_text)
        self._home.write(self._place, given)
        write_atomically(self._given, given.encode(errors="surrogateescape"), private=True)

    def sync(self) -> None:
        with self._lock, suppress(OSError):
            self.take_back()
            if self._own.read(self._place) != self._users_text:
                self.give()
                self.has_changed = True

    def take_back(self) -> None:
        """Writes any tokens that the agent has renewed into the user's file."""
        if (copy := self._home.read(self._place)) is None or copy == self._last_copy:
            return
        self._last_copy = copy
        with suppress(OSError, ValueError, RecursionError):
            given, now = json.loads(self._given.read_bytes()), json.loads(copy)
            if now == given or not self._is_the_users(copy):
                return
            with _locked(self._file.parent):
                users = json.loads(self._file.read_bytes())
                if (merged := renewed(given, now, users)) != users:
                    text = copy if merged == now else json.dumps(merged, indent=2)
                    write_atomically(self._file, text.encode(), redoable=True, private=True)

    def _is_the_users(self, copy: str) -> bool:
        """Asks the provider whether the token in `copy` is for the user's account.

        An unreachable provider counts as yes: an agent cannot cause that, and a no would lose the renewed login.
        """
        if not (self._check and (account := self._own.get(self._check.id))):
            return True
        import httpx2

        try:
            token = lenient_json.string(json.loads(copy), *self._check.token)
            headers = {"Authorization": f"Bearer {token}", **self._check.headers}
            answer = httpx2.get(self._check.url, headers=headers, timeout=_CHECK_SECONDS)
        except httpx2.HTTPError as error:
            return not isinstance(error, httpx2.LocalProtocolError)
        if answer.is_success:
            return account in answer.text
        return answer.status_code == 404 or answer.is_server_error


def renewed(given: Any, now: Any, users: Any) -> Any:
    """Returns the user's login, `users`, with the tokens that were renewed between `given` and `now`.

    Raises ValueError if `now` is for another account, or does not look like a login.
    """
    if not (isinstance(given, dict) and isinstance(now, dict) and isinstance(users, dict)):
        return users
    tokens = [name for name, old in given.items() if _RENEWED.fullmatch(name) and isinstance(old, str | int | float)]
    if any(now.get(name, old) != old for name, old in given.items() if _IDENTITY.fullmatch(name)):
        raise ValueError("it is another account's")
    if not all(_may_replace(given[name], now.get(name)) for name in tokens):
        raise ValueError("it is no login")
    inner = {name: renewed(given.get(name), now.get(name), value) for name, value in users.items()}
    is_current = all(users.get(name) == given[name] for name in tokens)
    return inner | {name: now[name] for name in tokens if is_current}


def _may_replace(old: str | float, new: Any) -> bool:
    if not isinstance(old, str):
        return isinstance(new, int | float) and 0 <= new < 2**63
    return new == old or (isinstance(new, str) and bool(_TOKEN.fullmatch(new)) and _subject(old) in ("", _subject(new)))


def _subject(token: str) -> str:
    """The `sub` claim of a JSON Web Token, or "" for any other token."""
    with suppress(ValueError, IndexError, KeyError, TypeError):
        return str(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["sub"])
    return ""


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Locks `folder` against other Plait processes, without leaving a lock file among the user's files."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
