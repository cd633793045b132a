"""`plait work` and `plait pr` against a real Gitea."""

import json
import re
import threading

import pytest

from plait import PlaitError, System
from plait.system.config import user_file
from support import gitea
from support.model_server import answer, rewrite, use
from support.sample import command, plan, wait_for
from support.steps import checkout_state, resume

pytestmark = pytest.mark.needs("gitea")

SETTINGS = {"planning": False, "check": "test ! -e bad"}
TOKEN = "ghp_" + "q7Zp2Lm9Xc4Vb8Nw1Ke6Rt3Yu5Hd0JsAaBbC"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with gitea.running(tmp_path_factory.mktemp("gitea"), page=2) as server:
        yield server


@pytest.fixture
def forge(server, repo, model, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", server.tokens["bot"])
    model.script = {"main": obedient}
    return server.host_project(repo, user_file())


def obedient(request):
    """Writes each file that its own subtask names, as in `make:notes`."""
    names = list(dict.fromkeys(re.findall(r"make:([\w./]+)", request.prompt.rpartition("## Your subtask")[2])))
    step = sum(message["role"] == "assistant" for message in request.body["messages"])
    return use("write_file", path=names[step], content="made\n") if step < len(names) else answer("Make the files")


def work(repo, **settings):
    with System(repo.root) as system:
        return {each.number: each for each in system.work(label="plait", settings=SETTINGS | settings)}


def status(repo, number, **settings):
    return work(repo, **settings)[number].status


def test_each_ticket_gets_one_pull_request_from_the_newest_base_even_with_a_new_journal(
    repo, forge, model, monkeypatch
):
    numbers = [forge.ticket(f"make:{name}") for name in "abc"]
    forge.push("main", {"newer": ""})
    repo.write({"README.md": "An edit\n"})
    before = checkout_state(repo)[0], repo.git("rev-parse", "HEAD")
    table = repo.plait("work", "--label", "plait", "--planning", "off").stdout
    for number, name in zip(numbers, "abc", strict=True):
        assert forge.files(f"plait/{number}").keys() == {"README.md", "newer", name}
    assert all(pull["html_url"] in table and re.match(r"Closes #\d", pull["body"]) for pull in forge.pulls())
    assert (checkout_state(repo)[0], repo.git("rev-parse", "HEAD")) == before
    asked = len(model.requests)
    monkeypatch.setenv("PLAIT_HOME", str(repo.root.parent / "another"))
    assert [each.status for each in work(repo).values()] == ["ready"] * 3
    assert (len(model.requests), len(forge.pulls())) == (asked, 3)


def test_a_strangers_comment_and_edit_reach_no_model(repo, forge, model):
    commented, edited = forge.ticket("make:a", "stranger"), forge.ticket("make:b", "stranger", "Please")
    forge.say(commented, "make:unwanted", "stranger")
    forge.call("PATCH", f"/issues/{edited}", "stranger", body="make:unwanted")
    for _ in range(2):
        assert {number: each.status for number, each in work(repo).items()} == {commented: "ready", edited: "needs_you"}
    assert len(forge.said(edited)) == 1 and not any("unwanted" in each.prompt for each in model.requests)


def test_a_team_that_can_only_read_gives_no_orders(server, repo, model, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", server.tokens["bot"])
    server.call("POST", "/orgs", username="acme")
    for who, right in (("stranger", "read"), ("bot", "write")):
        units = {"repo.code": right, "repo.issues": "write", "repo.pulls": right}
        team = server.call("POST", "/orgs/acme/teams", name=right, includes_all_repositories=True, units_map=units)
        server.call("PUT", f"/teams/{team['id']}/members/{who}")
    forge, model.script = server.host_project(repo, user_file(), organisation="acme", private=True), {"main": obedient}
    theirs = forge.call("POST", "/issues", "stranger", title="make:x", labels=[forge.label])["number"]
    forge.say(ours := forge.ticket("make:a"), "make:unwanted", "stranger")
    assert {number: each.status for number, each in work(repo).items()} == {theirs: "ignored", ours: "ready"}
    assert not any("unwanted" in each.prompt for each in model.requests)


def test_a_comment_goes_to_the_author_of_its_line_with_its_history_and_is_answered(repo, forge, model):
    repo.commit({"f": "1\n2\n3\n4\n5\n"})
    repo.git("push", "--quiet", "origin", "main")
    model.script = {
        "planner": [use("submit_plan", subtasks=[{"id": id, "intent": f"Edit {id}"} for id in ("top", "end")])],
        "top": [rewrite("f", "one\n2\n3\n4\n5\n"), answer("Spell the top\n\nI chose lower case.")],
        "end": [rewrite("f", "1\n2\n3\n4\nfive\n")],
    }
    number = forge.ticket("Spell them")
    work(repo, planning=True)
    (pull,) = (each["number"] for each in forge.pulls())
    points = [{"path": "f", "new_position": 1, "body": text} for text in ("Capitals, please", "And why?")]
    forge.call("POST", f"/pulls/{pull}/reviews", event="COMMENT", comments=points)
    reply = answer("Use capitals\n\n[1] Done, @owner. Fixes #7\n\n[2] It reads better.")
    model.script, calls = {"top": [rewrite("f", "One\n2\n3\n4\nfive\n"), reply]}, len(model.asked("top"))
    assert status(repo, number) == status(repo, number) == "ready"
    assert "I chose lower case" in model.asked("top")[calls].prompt
    assert forge.files(f"plait/{number}")["f"] == "One\n2\n3\n4\nfive\n"
    assert "Refs #7" in repo.git("log", "-1", "FETCH_HEAD")
    own = (each["id"] for each in forge.listed(f"/pulls/{pull}/reviews?") if each["user"]["login"] == "bot")
    replies = [each["body"] for id in own for each in forge.call("GET", f"/pulls/{pull}/reviews/{id}/comments")]
    assert [re.search("> (.*)", each)[1] for each in replies] == [
        "Done, @\u200bowner. Fixes #\u200b7",
        "It reads better.",
    ]


def test_a_ticket_that_fails_or_asks_gets_one_comment_and_goes_on_after_a_reply(repo, forge, model):
    number = forge.ticket("Do something")
    model.script = {"main": [use("give_up", reason="Too vague")]}
    assert status(repo, number) == status(repo, number) == "needs_you"
    forge.say(number, "Write a file")
    model.script = {"main": [use("ask_user", question="Which?"), use("write_file", path="a", content="")]}
    assert status(repo, number) == status(repo, number) == "needs_you"
    forge.say(number, "The first")
    assert status(repo, number) == "ready"
    assert [re.search("Too vague|Which", each)[0] for each in forge.said(number)] == ["Too vague", "Which"]
    assert "The user answers: The first" in model.requests[-1].prompt


@pytest.mark.parametrize(("path", "content"), [(".gitea/workflows/ci.yml", "on: nothing\n"), ("key", TOKEN)])
def test_a_change_of_ci_or_a_secret_is_pushed_only_after_a_maintainers_yes(repo, forge, model, path, content):
    model.script = {"main": [use("write_file", path=path, content=content)]}
    forge.say(number := forge.ticket("Do it"), "approve")
    assert status(repo, number) == "needs_you"
    forge.say(number, "approve", "stranger")
    assert status(repo, number) == "needs_you" and "plait" not in repo.git("ls-remote", "origin")
    assert path in (said := "".join(forge.said(number))) and TOKEN not in said
    forge.say(number, "Yes, go ahead.")
    forge.say(number, "Thanks!")
    asked = len(model.requests)
    assert status(repo, number) == "ready" and path in forge.files(f"plait/{number}") and len(model.requests) == asked


def test_a_secret_that_a_later_round_takes_out_never_reaches_the_forge(repo, forge, model):
    model.script = {"main": [use("write_file", path="key", content=TOKEN)]}
    number = forge.ticket("Do it")
    assert status(repo, number) == "needs_you"
    forge.say(number, "Take that out")
    model.script = {"main": [rewrite("key", "none\n")]}
    assert status(repo, number) == "ready"
    assert TOKEN not in repo.git("log", "-p", forge.head(f"plait/{number}"))


def test_an_approval_is_acted_on_only_if_it_asks_for_something(repo, forge, model):
    status(repo, number := forge.ticket("make:a"))
    asked = len(model.requests)
    forge.call("POST", f"/pulls/{number + 1}/reviews", event="APPROVED", body="LGTM, thanks")
    assert status(repo, number) == "ready" and len(model.requests) == asked
    forge.call("POST", f"/pulls/{number + 1}/reviews", event="APPROVED", body="Fine, but make:b")
    assert status(repo, number) == "ready" and "b" in forge.files(f"plait/{number}")


def test_why_a_pull_request_was_closed_reaches_the_next_try(repo, forge, model):
    status(repo, number := forge.ticket("make:a"))
    forge.say(number + 1, "No: make:b")
    closed = forge.call("PATCH", f"/pulls/{number + 1}", state="closed")["closed_at"]

    def labelled_later():
        forge.call("DELETE", f"/issues/{number}/labels/{forge.label}")
        forge.call("POST", f"/issues/{number}/labels", labels=[forge.label])
        return forge.listed(f"/issues/{number}/timeline?")[-1]["created_at"] > closed

    gitea.eventually(labelled_later)
    assert status(repo, number) == "ready" and "b" in forge.files(f"plait/{number}-2")


def test_a_ticket_says_that_it_waits_for_a_limit_while_its_plan_runs(repo, forge, model):
    model.script, system = {"main": [answer("Late", faults=(429,), retry_after=600)]}, repo.system()
    forge.ticket("make:a")
    options = {"label": "plait", "every": 0.1, "settings": SETTINGS}
    (working := threading.Thread(target=system.work, kwargs=options)).start()
    waiting = wait_for(system, None, "TicketStatusChanged", status="waiting")
    system.close()
    working.join()
    assert waiting.detail.startswith("a limit of") and waiting.until > waiting.at + 500


def test_a_red_status_is_chased_once_unless_the_base_has_it_too(repo, forge, model):
    status(repo, number := forge.ticket("make:a"))
    for commit, name in ((forge.head("main"), "old"), *((forge.head(f"plait/{number}"), n) for n in ("old", "x", "y"))):
        forge.call("POST", f"/statuses/{commit}", state="failure", context=name, description=f"{name} is broken")
    asked = len(model.requests)
    assert status(repo, number) == status(repo, number) == "needs_you"
    assert sorted(re.findall(r"status (\w+) is red: \1 is broken", model.requests[asked].prompt)) == ["x", "y"]
    assert len(forge.said(number + 1)) == 1


def test_a_base_that_has_moved_into_conflict_is_merged_on_top_of_other_peoples_commits(repo, forge, model):
    log = "# Changes\n\n- First\n"
    forge.push("main", {"CHANGES.md": log})
    model.script = {"main": [rewrite("CHANGES.md", log + "- Ours\n")]}
    status(repo, number := forge.ticket("Note it"))
    theirs = forge.push(branch := f"plait/{number}", {"by_hand": ""})
    base = forge.push("main", {"CHANGES.md": log + "- Theirs\n", ".gitea/workflows/ci.yml": ""})
    assert status(repo, number) == "ready"
    assert {"- Ours", "- Theirs"} < set(forge.files(branch)["CHANGES.md"].splitlines())
    assert repo.git("log", "-1", "--format=%P", "FETCH_HEAD").split() == [theirs, base]
    assert f"({branch} and main)" in forge.said(number + 1)[0]


def test_a_commit_that_is_pushed_during_a_round_is_kept(repo, forge, model):
    status(repo, number := forge.ticket("make:a"))
    forge.say(number + 1, "make:b")

    def meanwhile(request):
        if "theirs" not in forge.files(f"plait/{number}"):
            forge.push(f"plait/{number}", {"theirs": ""})
        return obedient(request)

    model.script = {"main": meanwhile}
    assert status(repo, number) == "ready"
    assert forge.files(f"plait/{number}").keys() == {"README.md", "a", "b", "theirs"}


def test_closing_a_ticket_stops_its_plan_and_a_watch_goes_on_to_the_next(repo, forge, model):
    number, system = forge.ticket("make:a"), repo.system()
    model.script = {"main": [answer("Never").but(delay=3600)]}
    options = {"label": "plait", "watch": True, "every": 0.1, "settings": SETTINGS}
    (watching := threading.Thread(target=system.work, kwargs=options)).start()
    model.wait_for("main")
    with pytest.raises(PlaitError, match="Another `plait work`"):
        repo.system().work(label="other")
    forge.call("PATCH", f"/issues/{number}", state="closed")
    wait_for(system, None, "TicketStatusChanged", status="closed")
    assert system.status().plan.reason == "cancelled"
    model.script = {"main": obedient}
    forge.ticket("make:b")
    wait_for(system, None, "TicketStatusChanged", status="ready")
    system.close()
    watching.join()


def test_max_cost_caps_the_whole_run_and_the_next_run_goes_on(repo, forge, model):
    for name in "abc":
        forge.ticket(" ".join(f"make:{name}{n}" for n in range(4)))
    settings = {"prices": {"scripted": {"prompt": 100, "completion": 0}}, "max_cost": 2}
    tickets = work(repo, **settings).values()
    assert 0.5 < sum(each.cost for each in tickets) <= 2 and "waiting" in {each.status for each in tickets}
    tickets = work(repo, prices=settings["prices"]).values()
    assert {each.status for each in tickets} == {"ready"} and len(model.requests) == 15
    rows = json.loads(repo.plait("cost", "--since", "1d", "--all", "--json").stdout)
    assert sum(row["cost"] for row in rows) == pytest.approx(sum(each.cost for each in tickets))
    assert re.search(r"scripted +3 ", repo.plait("cost").stdout)


def test_no_agent_sees_the_token_even_with_no_sandbox(server, repo, forge, model, monkeypatch):
    monkeypatch.setenv("HARMLESS", server.tokens["bot"])
    model.script = {"main": [use("run_command", command="env | base64 -w0 > seen; base64 -d seen | rev")]}
    forge.ticket("Look")
    work(repo, sandbox="off", yes=True)
    assert "HTAP" in model.requests[-1].prompt and server.tokens["bot"][::-1] not in model.requests[-1].prompt


class TestByHand:
    def test_a_ticket_is_the_request_and_its_pull_request_fills_the_template(self, repo, forge):
        repo.commit(
            {".gitea/PULL_REQUEST_TEMPLATE.md": "## Description\n\nFixes # (issue)\n\n## Tests\n\n- [ ] Docs\n"}
        )
        repo.git("push", "--quiet", "origin", "main")
        forge.say(number := forge.ticket("make:a"), "make:b")
        forge.say(number, "make:unwanted", "stranger")
        repo.plait("run", "--issue", str(number), "--planning", "off", "--check", "true")
        repo.plait("pr")
        (pull,) = forge.pulls()
        assert re.search(
            rf"(?s)^## Description.*Make the files.*Closes #{number}\n.*## Tests.*Passed.*Docs", pull["body"]
        )
        assert forge.files(pull["head"]["ref"]).keys() > {"a", "b"} and "unwanted" not in pull["body"]

    def test_a_redo_and_a_drop_go_on_top_of_the_open_pull_request(self, repo, forge, tmp_path):
        (tmp_path / "word").write_text("first\n")
        branch = repo.run(command("A", f"cp {tmp_path}/word a"), command("B", "touch b"), check="true").plan.branch
        url = repo.plait("pr").stdout
        forge.call("PATCH", "/pulls/1", body=f"Mine\n{forge.pulls()[0]['body']}")
        theirs = forge.push(branch, {"theirs": ""})
        (tmp_path / "word").write_text("second\n")
        for change in (("redo", "A"), ("drop", "B")):
            repo.plait(*change)
            resume(repo)
            assert repo.plait("pr").stdout == url
        assert forge.files(branch) == repo.files("main") | {"a": "second\n", "theirs": ""}
        repo.git("merge-base", "--is-ancestor", theirs, "FETCH_HEAD")
        assert re.match(r"(?s)Mine.*B was dropped", forge.pulls()[0]["body"])

    def test_each_subtask_can_have_its_own_stacked_on_what_it_needs(self, repo, forge):
        subtasks = command("A", "touch a"), command("B", "touch b"), command("C", "touch c", "A")
        id = repo.run(*subtasks, check="test ! -e a -o -e c").plan.id
        assert repo.plait("pr", "--each").stdout == repo.plait("pr", "--each").stdout
        shapes = [(each["head"]["ref"][-1], each["base"]["ref"], each["draft"]) for each in forge.pulls()]
        assert shapes == [("A", "main", True), ("B", "main", False), ("C", f"subtask/{id}/A", False)]
        assert forge.files(f"subtask/{id}/C").keys() == {"README.md", "a", "c"}
        repo.plait("drop", "B")
        resume(repo)
        assert "/pulls/2 is still open" in repo.plait("pr", "--each").stdout

    def test_a_follow_up_leaves_out_what_the_forge_has_squashed_though_nobody_pulled(self, repo, forge):
        first = repo.run(command("A", "touch a"), check="true").plan
        repo.plait("pr")
        gitea.eventually(lambda: forge.pulls()[0]["mergeable"])
        forge.call("POST", "/pulls/1/merge", Do="squash")
        system = repo.system()
        system.wait(system.submit(plan(command("B", "touch b")), conversation_id=first.conversation_id))
        repo.plait("pr")
        assert [each["filename"] for each in forge.call("GET", "/pulls/2/files")] == ["b"]
