"""`plait work` through the real `gh`, against a stand-in that is held to GitHub's published description."""

import time

import pytest

from plait import System
from plait.adapters.forges import github as adapter
from support import github
from support.model_server import answer, use

pytestmark = pytest.mark.skipif(not github.IS_AVAILABLE, reason="needs gh, and GITHUB_DESCRIPTIONS")

EARLY, LATE = "2027-01-01T10:00:00Z", "2027-01-01T11:00:00Z"
LABEL = {"name": "Plait"}


def by(login, id, body="", **fields):
    return {"id": id, "user": {"login": login}, "body": body, "created_at": EARLY, **fields}


@pytest.fixture
def hub(repo, model, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(adapter, "BETWEEN_WRITES", 0)
    url, origin = f"http://{github.HOST}/owner/app.git", repo.root.parent / "origin"
    repo.git("clone", "--quiet", "--bare", ".", str(origin))
    repo.git("remote", "add", "origin", url)
    repo.git("config", f"url.{origin}.insteadOf", url)
    model.script = {"main": [use("write_file", path="a", content="a\n"), answer("Add a")]}
    with github.serving(tmp_path_factory.mktemp("gh"), monkeypatch) as hub:
        about = {"number": 1, "title": "Add a", "state": "open", "labels": [LABEL], "comments": 3}
        ticket = by("stranger", 1, "Please", html_url=f"http://{github.HOST}/owner/app/issues/1", **about)
        hub.gets = {
            "/issues": [{"number": n, "labels": [LABEL], "pull_request": {}} for n in (7, 8)] + [ticket],
            "/issues/1": ticket,
            "/issues/1/events": [{"event": "labeled", "label": LABEL, "actor": {"login": "owner"}, "created_at": LATE}],
            "/issues/1/comments": [
                by("stranger", 1, "unwanted"),
                by("app[bot]", 2, "unwanted"),
                by("owner", 3, "Soon"),
            ],
            "/collaborators/owner/permission": {"permission": "write"},
            "/collaborators/stranger/permission": {"permission": "read"},
            "/pulls": [],
        }

        def opened(fields):
            ends = {
                "head": {"ref": fields["headRefName"], "repo": {"id": 1}},
                "base": {"ref": "main", "repo": {"id": 1}},
            }
            pull = {"number": 9, "state": "open", "body": fields["body"], "created_at": LATE, **ends}
            hub.gets |= {"/pulls": [pull], "/pulls/9": pull, "/pulls/9/reviews": [], "/issues/9/comments": []}

        hub.on_pull, hub.origin = opened, origin
        hub.gets = WithoutStatuses(hub.gets)
        yield hub


class WithoutStatuses(dict):
    """Any commit is known, and has none."""

    def __contains__(self, path):
        return path.startswith("/commits/") or super().__contains__(path)

    def __missing__(self, path):
        return {}


def work(repo):
    with System(repo.root) as system:
        (ticket,) = system.work(label="plait", settings={"planning": False, "check": "true"})
    return ticket


def test_a_ticket_becomes_a_pull_request_whose_review_and_red_job_are_answered(repo, hub, model):
    assert (work(repo).status, hub.gets["/pulls/9"]["body"][:9]) == ("ready", "Closes #1")
    assert "Soon" in model.requests[0].prompt and 304 in hub.statuses
    head = repo.git("rev-parse", "plait/1", cwd=hub.origin)
    line = {"path": "a", "original_line": 1, "original_commit_id": head}
    job = {"id": 5, "name": "tests", "conclusion": "failure", "app": {"slug": "github-actions"}}
    hub.gets |= {
        "/pulls/9/reviews": [
            {"id": 1, "user": {"login": "owner"}, "state": "COMMENTED"},
            {"id": 2, "state": "PENDING"},
        ],
        "/pulls/9/comments": [
            by("owner", 21, "Add b too", pull_request_review_id=1, in_reply_to_id=20, **line),
            by("owner", 22, "unwanted", pull_request_review_id=2, **line),
        ],
        f"/commits/{head}/status": {"statuses": [{"context": "lint", "state": "error", "description": "Untidy"}]},
        f"/commits/{head}/check-runs": {"check_runs": [job]},
        "log": f"{EARLY} FAILED test_b\n{EARLY} ##[error]Exit 1\n{EARLY} Cleaning up, unwanted\n",
    }
    model.script = {"main": [use("write_file", path="b", content="b\n"), answer("Add b\n\n[1] Added.")]}
    assert work(repo).status == "ready"
    assert all(text in model.requests[-1].prompt for text in ("Add b too", "Untidy", "with:\nFAILED test_b"))
    assert not any("unwanted" in each.prompt for each in model.requests)
    assert [path for path, _ in hub.writes] == ["/pulls/9", "/pulls/9/comments/20/replies", "/issues/9/comments"]


def test_a_strangers_edit_after_the_label_stops_the_ticket(repo, hub, model):
    hub.edited_at = "2027-01-01T12:00:00Z"
    assert (work(repo).status, model.requests, hub.writes[0][0]) == ("needs_you", [], "/issues/1/comments")


def test_a_forks_branch_of_the_same_name_is_not_taken_for_plaits(repo, hub):
    hub.gets["/pulls"] = [{"number": 3, "state": "open", "head": {"repo": {"id": 2}}, "base": {"repo": {"id": 1}}}]
    assert work(repo).pull_request.endswith("/pull/9")


def test_a_rate_limit_is_waited_out_with_no_request_meanwhile(repo, hub):
    hub.refusals = [
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": int(time.time())}),
        (429, {"Retry-After": 1}),
    ]
    assert (work(repo).status, hub.statuses[:3]) == ("ready", [429, 403, 200])
