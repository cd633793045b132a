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
        """`user` is None for a deleted account."""
        if not (user and (login := user["login"])):
            return False
        writers = self._writers  # another thread may call `forget_writers` meanwhile
        if login not in writers:
            writers[login] = self._can_write(login)
        return writers[login]

    def labelled(self, label: str) -> list[Issue]:
        """The open tickets with that label, oldest first."""
        # The label is checked again, since Gitea lists every ticket when it does not know the label.
        found = (each for each in self._open_issues(label) if not each.get("pull_request") and _has_label(each, label))
        issues = {each["number"]: Issue(each["number"], each["title"], "", each["html_url"]) for each in found}
        return [issues[number] for number in sorted(issues)]

    def issue(self, number: int, label: str = "") -> Issue:
        """Reads the text before the history, so that the history includes every edit that the text shows."""
        found = self._api.get(f"{self._repo}/issues/{number}")
        if found.get("pull_request"):
            raise UsageError(f"#{number} is a pull request, and not a ticket.")
        labelling, renamed_at = self._history(number, label) if _has_label(found, label) else (None, 0.0)
        is_by_stranger = label and not self.can_write(found["user"])
        return Issue(
            number,
            found["title"],
            found.get("body") or "",
            found["html_url"],
            is_open=found["state"] == "open",
            label=labelling,
            edited_at=max(renamed_at, self._edited_at(found)) if is_by_stranger else None,
            comments=tuple(self._comments(number)) if found["comments"] else (),
        )

    def _edited_at(self, issue: dict[str, Any]) -> float:
        """If the forge will not show the history of edits, the ticket's last activity counts as an edit."""
        try:
            return self._last_edit(issue["number"])
        except ForgeError as error:
            if error.until or not error.status or error.status >= 500:
                raise
            return seconds(issue["updated_at"]) - 0.5  # a little earlier, so that adding the label is not an edit

    def pull(self, number: int) -> Pull:
        return as_pull(self._api.get(f"{self._repo}/pulls/{number}"))

    def set_body(self, number: int, body: str) -> None:
        self._api.write("PATCH", f"{self._repo}/pulls/{number}", body=body)

    def reviews(self, number: int) -> tuple[Comment, ...]:
        """A pull request's comments, the texts of its reviews, and their comments on lines."""
        reviews = [
            each
            for each in self._api.each(f"{self._repo}/pulls/{number}/reviews")
            if each["state"] not in ("PENDING", "DISMISSED") and not each.get("dismissed")
        ]
        texts = (self._comment("review", number, each) for each in reviews if each.get("body"))
        return *self._comments(number), *texts, *self._line_comments(number, reviews)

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
                log = self._api.request("GET", f"{self._repo}/actions/jobs/{job}/logs")
                text = log.content.decode(errors="replace")
                until_error = _LAST_ERROR.match(text)
                return _LOG_NOISE.sub("", (until_error[0] if until_error else text)[-2 * LOG_END :])[-LOG_END:]
        return ""

    def _comments(self, number: int) -> Iterator[Comment]:
        for each in self._api.each(f"{self._repo}/issues/{number}/comments"):
            yield self._comment("comment", number, each)

    def _comment(self, kind: str, number: int, found: dict[str, Any], **place: Any) -> Comment:
        user = found["user"] or {}
        return Comment(
            f"{kind}-{found['id']}",
            number,
            author=user.get("login", ""),
            text=found.get("body") or "",
            at=seconds(found.get("submitted_at") or found.get("created_at")),
            url=found["html_url"],
            by_writer=self.can_write(user),
            by_app=user.get("type") == "Bot",
            **place,
        )

    @abstractmethod
    def find_pull(self, branch: str, base: str) -> Pull | None:
        """The pull request from that branch of this repository, and never one from a fork's."""

    @abstractmethod
    def open_pull(self, head: str, base: str | None, title: str, body: str, *, draft: bool = False) -> Pull: ...

    @abstractmethod
    def red(self, commit: str) -> list[RedStatus]:
        """The commit's statuses and CI jobs that have failed."""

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
    return Pull(
        found["number"],
        found["html_url"],
        state="merged" if found.get("merged_at") else found["state"],
        base=found["base"]["ref"],
        body=found.get("body") or "",
        opened_at=seconds(found["created_at"]),
        closed_at=seconds(found.get("closed_at")),
    )


def is_label(found: dict[str, Any] | None, label: str) -> bool:
    return bool(found and found["name"].casefold() == label.casefold())


def _has_label(issue: dict[str, Any], label: str) -> bool:
    return any(is_label(each, label) for each in issue.get("labels") or ())
