"""Gitea and Forgejo, through their REST API."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import httpx2

from plait.adapters.forges.port import Forge, as_pull, is_label
from plait.adapters.forges.rest import ForgeError, Response, Rest, seconds
from plait.adapters.git.remote import RemoteAddress
from plait.core.tickets.effects import Labelling, Pull, RedStatus
from plait_protocol import settings
from plait_protocol.errors import UsageError
from plait_protocol.values import Comment

TIMEOUT = 120  # seconds
_WRITE = ("write", "admin", "owner")
# An action's context ends with its event, which differs between a pull request and its base.
_EVENT_SUFFIX = re.compile(r" \((push|pull_request)\)$")


class Gitea(Forge):
    def __init__(self, address: RemoteAddress, host: str, forge: settings.Forge) -> None:
        if not (token := os.environ.get(forge.token_env, "").strip()):
            raise UsageError(f"{forge.token_env} is not set. Set it to your access token for {host}.")
        if not (token.isascii() and token.isprintable()):
            raise UsageError(f"{forge.token_env} holds something else than an access token.")
        subpath = "/".join(address.path.split("/")[:-2])  # a forge may be served below its host's root
        origin = address.web or f"https://{host}"
        self._url = (forge.url or f"{origin}/{subpath}").rstrip("/")
        self._client = httpx2.Client(headers={"Authorization": f"token {token}"}, timeout=TIMEOUT)
        advice = f"The token in {forge.token_env} must be able to write to the repository and its issues."
        super().__init__(f"{host}/{address.path}", Rest(host, self._send, {"limit": 50}, advice))

    def find_pull(self, branch: str, base: str) -> Pull | None:
        found = self._api.maybe(f"{self._repo}/pulls/{quote(base, safe='')}/{quote(branch)}")
        return as_pull(found) if found else None

    def open_pull(self, head: str, base: str | None, title: str, body: str, *, draft: bool = False) -> Pull:
        base = base or self._api.get(self._repo)["default_branch"]
        if draft:
            title = f"WIP: {title}"
        return as_pull(self._api.write("POST", f"{self._repo}/pulls", head=head, base=base, title=title, body=body))

    def red(self, commit: str) -> list[RedStatus]:
        statuses = self._api.each(f"{self._repo}/commits/{commit}/status", "statuses")
        return [
            RedStatus(_EVENT_SUFFIX.sub("", each["context"]), each["description"], each["target_url"])
            for each in statuses
            if each["status"] in ("failure", "error")
        ]

    def _job_id(self, red: RedStatus) -> str | None:
        """Only the forge's own jobs have a log. A status's link is never followed."""
        if not (place := re.search(r"/actions/runs/\d+/jobs/\d+$", red.job)):
            return None
        jobs = self._api.get(f"{self._repo}/actions/jobs", status="failure", limit=50)["jobs"] or ()
        return next((str(job["id"]) for job in jobs if job["html_url"].endswith(place[0])), None)

    def _can_write(self, login: str) -> bool:
        """Gitea tells a user's permission only to an admin.

        With any other token, this looks at who can be assigned to an issue. That list also has the members of teams
        that can only read, so an organization's teams are checked too.
        """
        api, name, owner = self._api, quote(login), self._repo.split("/")[1]
        if found := api.maybe(f"{self._repo}/collaborators/{name}/permission", 403):
            return found["permission"] in _WRITE
        if not any(each["login"] == login for each in api.each(f"{self._repo}/assignees")):
            return False
        if not api.maybe(f"orgs/{owner}", 403) and api.maybe(f"{self._repo}/teams", 405) is None:
            return True  # a person's repository has no teams
        teams = api.get(f"{self._repo}/teams")
        writing = [team for team in teams if (team["units_map"] or {}).get("repo.code", team["permission"]) in _WRITE]
        if len(writing) == len(teams) or any(api.maybe(f"teams/{each['id']}/members/{name}", 403) for each in writing):
            return True
        return bool((api.maybe(f"users/{name}/orgs/{owner}/permissions", 403) or {}).get("is_owner"))

    def _open_issues(self, label: str) -> Iterator[Any]:
        return self._api.each(f"{self._repo}/issues", labels=label, state="open", type="issues")

    def _history(self, number: int, label: str) -> tuple[Labelling | None, float]:
        labelling, renamed_at = None, 0.0
        for each in self._api.get(f"{self._repo}/issues/{number}/timeline") or ():  # whole, if no page is asked for
            if each["type"] == "label" and each["body"] == "1" and is_label(each["label"], label):
                labelling = Labelling(str(each["id"]), seconds(each["created_at"]), self.can_write(each["user"]))
            elif each["type"] == "change_title" and not self.can_write(each["user"]):
                renamed_at = seconds(each["created_at"])
        return labelling, renamed_at

    def _last_edit(self, number: int) -> float:
        """The API has no history of edits, so this reads the web page's list. Only a public repository shows it."""
        page = f"/{self._repo.removeprefix('repos/')}/issues/{number}/content-history/list"
        versions = [each["name"] for each in self._api.get(page, comment_id=0)["results"] or ()]
        times = [found[1] for version in versions if (found := re.search(r'datetime="([^"]+)"', version))]
        if len(times) < len(versions):
            raise ForgeError("The list of edits has a form that Plait does not know.", 422)
        return max(map(seconds, times)) if len(times) > 1 else 0.0

    def _line_comments(self, number: int, reviews: list[Any]) -> Iterator[Comment]:
        for review in (review for review in reviews if review["comments_count"]):
            for each in self._api.get(f"{self._repo}/pulls/{number}/reviews/{review['id']}/comments"):
                if not each["resolver"]:
                    place = {"path": each["path"], "line": each["position"], "commit": review["commit_id"]}
                    thread = str(each["position"] or -each["original_position"])
                    yield self._comment("line", number, each, **place, hunk=each["diff_hunk"], thread=thread)

    def _reply(self, to: Comment, text: str) -> None:
        """Gitea has no replies: the comments on one line form a thread. `thread` is negative for a removed line."""
        side = "new_position" if int(to.thread) > 0 else "old_position"
        comment = {"path": to.path, side: abs(int(to.thread)), "body": text}
        self._api.write("POST", f"{self._repo}/pulls/{to.number}/reviews", event="COMMENT", comments=[comment])

    def _send(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        url = self._url + (path if path.startswith("/") else f"/api/v1/{path}")
        try:
            reply = self._client.request(
                method, url, headers={"Content-Type": "application/json", **headers}, content=body
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ForgeError(f"{self._url} cannot be reached: {error or type(error).__name__}.") from error
        return Response(reply.status_code, dict(reply.headers), reply.content)

    def close(self) -> None:
        self._client.close()
