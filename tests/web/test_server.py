"""The server: whom it answers, what it sends, and the command that starts it."""

import json
import signal

import pytest

from support.sample import command, plan
from web.asking import ask, origin

CREATE = json.dumps({"type": "CreateConversation"})


def test_nothing_is_served_without_the_token(server, system):
    for path in ("/", "/main.js", "/events", "/wrong/", "/wrong/events", f"/{server.guard.token[:-1]}/"):
        assert ask(origin(server) + path)[0].status == 403
    assert ask(f"{origin(server)}/wrong/commands", CREATE, Origin=origin(server))[0].status == 403
    assert system.conversations() == []


def test_another_origin_or_host_is_refused_even_with_the_token(server, system):
    rebound = f"example.test:{server.port}"
    for headers in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1"}, {"Origin": f"http://{rebound}"}):
        assert ask(f"{server.url}commands", CREATE, **headers)[0].status == 403
    assert ask(f"{server.url}commands", CREATE, Host=rebound, Origin=f"http://{rebound}")[0].status == 403
    assert ask(f"{server.url}events", Host=rebound)[0].status == 403
    assert ask(f"{server.url}events", Origin=f"http://{rebound}")[0].status == 403
    assert system.conversations() == []
    assert ask(f"{server.url}commands", CREATE, Origin=origin(server))[0].status == 200
    assert len(system.conversations()) == 1


def test_the_address_given_to_a_browser_works_once(server):
    assert origin(server) + ask(server.one_time_url)[0].headers["Location"] == server.url
    assert ask(server.one_time_url)[0].status == 403


def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(server):
    assert "default-src 'none'" in ask(server.url)[0].headers["Content-Security-Policy"]
    assert ask(f"{server.url}../server.py")[0].status == 404


@pytest.mark.parametrize(("length", "status"), [(str(1 << 30), 413), ("-1", 411)])
def test_a_body_of_unbounded_size_is_not_read(server, length, status):
    assert ask(f"{server.url}commands", "{}", Origin=origin(server), Content_Length=length)[0].status == status


@pytest.mark.parametrize("body", ["{", json.dumps({"type": "Submit", "request": "Go", "settings": {"yes": True}})])
def test_garbage_and_settings_that_loosen_the_rules_are_rejected(server, system, body):
    assert json.loads(ask(f"{server.url}commands", body, Origin=origin(server))[1])["type"] == "Rejected"
    assert system.plans() == []


def test_the_first_update_holds_one_conversation_and_what_waited_for_what(server, system):
    system.wait(system.submit(plan(command("other", "true")), conversation_id="elsewhere"))
    work = plan(command("a", "sleep 0.1; touch a"), command("b", "touch b", "a"))
    system.wait(system.submit(work, conversation_id="here", settings={"check": "true"}))

    update = json.loads(ask(f"{server.url}events?conversation=here")[1].removeprefix(b"data:"))

    assert [listing["id"] for listing in update["conversations"]] == ["here", "elsewhere"]
    [shown] = update["plans"]
    lanes = {lane["id"]: [(span["kind"], span["label"]) for span in lane["spans"]] for lane in shown["lanes"]}
    assert lanes["subtask/b"][0] == ("dependency", "a")
    assert ("tool", "run_command touch b") in lanes["subtask/b"]
    assert lanes["merger"] == [("merge", "a"), ("merge", "b"), ("check", "true (passed)")]
    assert all(span["end"] for lane in shown["lanes"] for span in lane["spans"])


def test_plait_web_prints_its_address_and_serves_until_it_is_stopped(repo):
    process = repo.start("web", "--no-open", "--json")
    assert b"<title>Plait</title>" in ask(json.loads(process.stdout.readline())["url"])[1]
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0


def test_a_port_in_use_is_named(repo, server):
    assert f"port {server.port}" in repo.plait("web", "--no-open", "--port", str(server.port), status=1).stderr
