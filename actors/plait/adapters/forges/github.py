"""GitHub, through its `gh` program, which has the user's login."""

import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from plait.adapters import credentials
from plait.adapters.forges.port import Forge, as_pull, is_label
from plait.adapters.forges.rest import ForgeError, Response, Rest, seconds
from plait.adapters.git.program import error_output
from plait.adapters.git.remote import RemoteAddress
from plait.core.tickets.effects import Labelling, Pull, RedStatus
from plait_protocol.errors import PlaitError
from plait_protocol.values import Comment

TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
TIMEOUT = 120  # seconds
BETWEEN_WRITES = 1.0  # seconds, as GitHub asks

_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
    repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }"""
_RED = ("failure", "error", "timed_out")


class GitHub(Forge):
    def __init__(self, address: RemoteAddress | None, root: Path) -> None:
        if (gh := shutil.which("gh")) is None:
            raise PlaitError(
                "Plait reaches GitHub through its `gh` program. Install it, and run `gh auth login`. "
                'For Gitea or Forgejo, add [forges."HOST"] to your own settings.'
            )
        self._gh, self._root, self._written_at = gh, root, 0.0
        self._host = address.real_host if address else ""
        advice = "`gh auth status` shows whether you are logged in there."
        api = Rest(self._host, self._send, {"per_page": 100}, advice)
        super().__init__(f"{self._host}/{address.path}" if address else "", api)

    def find_pull(self, branch: str, base: str) -> Pull | None:
        found = self._api.get(f"{self._repo}/pulls", head=f"{self._repo.split('/')[1]}:{branch}", state="all")
        own = [each for each in found if (each["head"]["repo"] or {}).get("id") == each["base"]["repo"]["id"]]
        return as_pull(own[0]) if own else None

    def open_pull(self, head: str, base: str | None, title: str, body: str, *, draft: bool = False) -> Pull:
        options = ["--head", head, "--title", title]
        if base:
            options += ["--base", base]
        options += ["--body-file", "-"]
        if draft:
            options.append("--draft")
        if self.name:
            options += ["--repo", self.name]
        self._pace()
        if (done := self._run("pr", "create", *options, input=body.encode())).returncode:
            raise _failure(done)
        url = done.stdout.decode(errors="replace").strip()
        return Pull(int(number[0]) if (number := re.search(r"\d+$", url)) else 0, url)

    def red(self, commit: str) -> list[RedStatus]:
        statuses = self._api.each(f"{self._repo}/commits/{commit}/status", "statuses")
        found = [RedStatus(each["context"], each["description"] or "") for each in statuses if each["state"] in _RED]
        for run in self._api.each(f"{self._repo}/commits/{commit}/check-runs", "check_runs"):
            if run["conclusion"] in _RED:
                said = "\n".join(filter(None, map(run["output"].get, ("title", "summary", "text"))))
                has_log = (run["app"] or {}).get("slug") == "github-actions"
                job = str(run["id"]) if has_log else ""
                found.append(RedStatus(run["name"], said[:4000] or run["conclusion"], job))
        return found

    def _can_write(self, login: str) -> bool:
        found = self._api.maybe(f"{self._repo}/collaborators/{quote(login)}/permission")
        return bool(found and found["permission"] in ("admin", "write"))

    def _open_issues(self, label: str) -> Iterator[Any]:
        return self._api.each(f"{self._repo}/issues", labels=label, state="open")

    def _history(self, number: int, label: str) -> tuple[Labelling | None, float]:
        labelling, renamed_at = None, 0.0
        for each in self._api.each(f"{self._repo}/issues/{number}/events"):
            if each["event"] == "labeled" and is_label(each["label"], label):
                labelling = Labelling(str(each["id"]), seconds(each["created_at"]), self.can_write(each["actor"]))
            elif each["event"] == "renamed" and not self.can_write(each["actor"]):
                renamed_at = seconds(each["created_at"])
        return labelling, renamed_at

    def _last_edit(self, number: int) -> float:
        _, owner, name = self._repo.split("/")
        variables = {"owner": owner, "name": name, "number": number}
        if (found := self._api.write("POST", "graphql", query=_LAST_EDIT, variables=variables)).get("errors"):
            raise ForgeError(f"{self._host} did not say when #{number} was edited: {found['errors'][0]['message']}")
        return seconds(found["data"]["repository"]["issue"]["lastEditedAt"])

    def _line_comments(self, number: int, reviews: list[Any]) -> Iterator[Comment]:
        if not (review_ids := {review["id"] for review in reviews}):
            return
        for each in self._api.each(f"{self._repo}/pulls/{number}/comments"):
            if each["pull_request_review_id"] in review_ids:
                line = 0 if each.get("side") == "LEFT" else each.get("original_line") or 0
                place = {"path": each["path"], "line": line, "commit": each["original_commit_id"]}
                thread = str(each.get("in_reply_to_id") or each["id"])
                yield self._comment("line", number, each, **place, hunk=each["diff_hunk"], thread=thread)

    def _reply(self, to: Comment, text: str) -> None:
        self._api.write("POST", f"{self._repo}/pulls/{to.number}/comments/{to.thread}/replies", body=text)

    def _send(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        if body and path != "graphql":
            self._pace()
        options = [word for name, value in headers.items() for word in ("--header", f"{name}: {value}")]
        if body:
            options += ["--input", "-"]
        done = self._run("api", "--hostname", self._host, "--include", "--method", method, *options, path, input=body)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        if not (status := re.match(rb"HTTP/\S+ (\d+)", head)):
            raise _failure(done)
        fields = (line.partition(":") for line in head.decode(errors="replace").splitlines()[1:])
        return Response(int(status[1]), {name.lower(): value.strip() for name, _, value in fields}, content)

    def _pace(self) -> None:
        time.sleep(max(self._written_at + BETWEEN_WRITES - time.monotonic(), 0))
        self._written_at = time.monotonic()

    def _run(self, *arguments: str, input: bytes) -> subprocess.CompletedProcess[bytes]:
        env = credentials.environment() | credentials.forge_tokens()
        env |= {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0"}
        try:
            command = [self._gh, *arguments]
            return subprocess.run(command, cwd=self._root, env=env, input=input, capture_output=True, timeout=TIMEOUT)
        except subprocess.TimeoutExpired:
            raise ForgeError(f"gh gave no answer in {TIMEOUT} seconds.") from None


def _failure(done: subprocess.CompletedProcess[bytes]) -> ForgeError:
    return ForgeError(f"gh failed: {credentials.without_password(error_output(done))}")
