"""What Plait needs of a forge. Gitea's API follows GitHub's, so what is the same in both is written here, once."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from plait.adapters.forges.rest import ForgeError, Rest, seconds
from plait.core.tickets.effects import Issue, Labelling, Pull, RedStatus
from plait_protocol.errors import UsageError
from plait_protocol.values import Comment

LOG_END = 6_000  # characters

_LOG_NOISE = re.compile(r"(?m)^\ufeff?\d{4}-\S+Z |\x1b\[[\d;]*m|\r")
_LAST_ERROR = re.compile(r"(?s).*##\[error\][^\n]*")  # what follows is the job's cleanup


class Forge(ABC):
    """One repository on a forge. `name` is its host and path, or empty if the remote's address does not say."""

    def __init__(self, name: str, api: Rest) -> None:
        self.name, self._api = name, api
        self._writers: dict[str, bool] = {}

    @property
    def _repo(self) -> str:
        if not self.name:
            raise UsageError("The remote's address names no repository on a forge. Choose another with --remote.")
        return "repos/" + "/".join(self.name.split("/")[-2:])

    def close(self) -> None:  # noqa: B027 - an adapter may hold nothing
        pass

    def forget_writers(self) -> None:
        self._writers = {}

    def can_write(self, user: dict[str, Any] | None) -> bool:
        """A deleted account is null."""
        login, writers = user["login"] if user else "", self._writers
        if login and login not in writers:
            writers[login] = self._can_write(login)
        return bool(login) and writers[login]

    def labelled(self, label: str) -> list[Issue]:
        """The open tickets with that label, oldest first. Gitea ignores a label that it does not know."""
        found = (each for each in self._open_issues(label) if not each.get("pull_request") and _has_label(each, label))
        issues = {each["number"]: Issue(each["number"], each["title"], "", each["html_url"]) for each in found}
        return [issues[number] for number in sorted(issues)]

    def issue(self, number: int, label: str = "") -> Issue:
        """The text is read first, so an edit that it holds is in the history that is read afterwards."""
        found = self._api.get(f"{self._repo}/issues/{number}")
        if found.get("pull_request"):
            raise UsageError(f"#{number} is a pull request, and not a ticket.")
        labelling, renamed_at = self._history(number, label) if _has_label(found, label) else (None, 0.0)
        is_strangers = label and not self.can_write(found["user"])
        edited_at = max(renamed_at, self._edited_at(found)) if is_strangers else None
        about = number, found["title"], found.get("body") or "", found["html_url"], found["state"] == "open"
        return Issue(*about, labelling, edited_at, tuple(self._comments(number)) if found["comments"] else ())

    def _edited_at(self, issue: dict[str, Any]) -> float:
        """With no history, any activity may have been an edit. That of the label itself is let through."""
        try:
            return self._last_edit(issue["number"])
        except ForgeError as error:
            if error.until or not error.status or error.status >= 500:
                raise
            return seconds(issue["updated_at"]) - 0.5

    def pull(self, number: int) -> Pull:
        return as_pull(self._api.get(f"{self._repo}/pulls/{number}"))

    def set_body(self, number: int, body: str) -> None:
        self._api.write("PATCH", f"{self._repo}/pulls/{number}", body=body)

    def reviews(self, number: int) -> tuple[Comment, ...]:
        """All that was said on a pull request."""
        reviews = list(self._api.each(f"{self._repo}/pulls/{number}/reviews"))
        standing = [
            each for each in reviews if each["state"] not in ("PENDING", "DISMISSED") and not each.get("dismissed")
        ]
        bodies = (self._comment("review", number, each) for each in standing if each.get("body"))
        return *self._comments(number), *bodies, *self._line_comments(number, standing)

    def comment(self, number: int, text: str, reply_to: Comment | None = None) -> None:
        if reply_to and reply_to.thread:
            try:
                return self._reply(reply_to, text)
            except ForgeError as error:  # the thread may be gone
                if error.status not in (404, 422):
                    raise
        self._api.write("POST", f"{self._repo}/issues/{number}/comments", body=text)
        return None

    def log_end(self, red: RedStatus) -> str:
        with suppress(ForgeError):  # a log expires, and the description may be enough
            if red.job and (job := self._job_id(red)):
                text = self._api.request("GET", f"{self._repo}/actions/jobs/{job}/logs").content.decode(
                    errors="replace"
                )
                until_error = _LAST_ERROR.match(text)
                return _LOG_NOISE.sub("", (until_error[0] if until_error else text)[-2 * LOG_END :])[-LOG_END:]
        return ""

    def _comments(self, number: int) -> Iterator[Comment]:
        return (
            self._comment("comment", number, each) for each in self._api.each(f"{self._repo}/issues/{number}/comments")
        )

    def _comment(self, kind: str, number: int, found: dict[str, Any], **place: Any) -> Comment:
        user, at = found["user"] or {}, seconds(found.get("submitted_at") or found.get("created_at"))
        about = user.get("login", ""), found.get("body") or "", at, found["html_url"]
        return Comment(
            f"{kind}-{found['id']}", number, *about, self.can_write(user), user.get("type") == "Bot", **place
        )

    @abstractmethod
    def find_pull(self, branch: str, base: str) -> Pull | None:
        """The pull request from that branch of this repository, and never one from a fork's."""

    @abstractmethod
    def open_pull(self, head: str, base: str | None, title: str, body: str, *, draft: bool = False) -> Pull: ...

    @abstractmethod
    def red(self, commit: str) -> list[RedStatus]: ...

    @abstractmethod
    def _can_write(self, login: str) -> bool: ...

    @abstractmethod
    def _open_issues(self, label: str) -> Iterator[Any]: ...

    @abstractmethod
    def _history(self, number: int, label: str) -> tuple[Labelling | None, float]:
        """Who last put the label on, and when a stranger last changed the title."""

    @abstractmethod
    def _last_edit(self, number: int) -> float:
        """When a ticket's body was last edited, or 0."""

    @abstractmethod
    def _line_comments(self, number: int, reviews: list[Any]) -> Iterator[Comment]: ...

    @abstractmethod
    def _reply(self, to: Comment, text: str) -> None: ...

    def _job_id(self, red: RedStatus) -> str | None:
        return red.job


def as_pull(found: dict[str, Any]) -> Pull:
    state: Any = "merged" if found.get("merged_at") else found["state"]
    times = seconds(found["created_at"]), seconds(found.get("closed_at"))
    return Pull(found["number"], found["html_url"], state, found["base"]["ref"], found.get("body") or "", *times)


def is_label(found: dict[str, Any] | None, label: str) -> bool:
    return bool(found and found["name"].casefold() == label.casefold())


def _has_label(issue: dict[str, Any], label: str) -> bool:
    return any(is_label(each, label) for each in issue.get("labels") or ())
