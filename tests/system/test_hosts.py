"""Whole plans whose commands want hosts. The public network is a server of the test's own."""

import os
import socket

import pytest

from plait import PlaitError, UsageError
from support.model_server import use
from support.sample import agent, plan
from support.sandboxes import needs_sandbox
from support.steps import result
from support.web_hosts import Web, get

pytestmark = needs_sandbox


@pytest.fixture(autouse=True)
def web(repo, monkeypatch):
    monkeypatch.setenv("PLAIT_SANDBOX", "auto")
    real = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda name, *a, **k: [] if name.endswith(".test") else real(name, *a, **k)
    )
    with Web() as web:
        web.as_proxy(monkeypatch.setenv)
        yield web


def running(*commands):
    return [use("run_command", command=command) for command in commands]


def break_bubblewrap(monkeypatch, folder):
    (folder / "bwrap").write_text("#!/bin/sh\nexit 1\n")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def test_a_check_that_downloads_as_it_builds_needs_no_approval(repo, model):
    model.script = {id: running(f"touch {id}") for id in "AB"}
    report = repo.run(agent("A"), agent("B"), check=get("http://central.test/"))
    assert (report.plan.status, report.plan.check, report.approvals) == ("done", "passed", [])
    assert not any(subtask.verify_rounds for subtask in report.subtasks)


def test_a_check_that_skips_its_tests_when_offline_is_run_with_its_host(repo, model):
    model.script = {"A": running("touch a")}
    report = repo.run(agent("A"), check=f"if {get('http://api.test/')}; then test ! -e a; fi", review="off", verify="")
    assert (report.plan.check, report.approvals) == ("failed", [])
    assert "api.test" in repo.plait("doctor", "--check", "true").stdout


def test_a_new_host_is_asked_about_once_for_the_project(repo, model, web):
    model.script = {id: running(*[f"{get('http://docs.test/')} > {id}"] * 2) for id in "AB"}
    system = repo.system()
    paused = system.wait(system.submit(plan(agent("A"), agent("B"))))
    (approval,) = paused.approvals
    assert (approval.tool, approval.arguments, web.requests) == ("reach_host", {"host": "docs.test"}, [])
    status = repo.plait("status").stdout
    assert "open docs.test in this project" in status and status.count("asking") == 2
    system.approve(approval.id)
    assert result(repo, system.wait()).items() >= {"A": "hello", "B": "hello"}.items()
    later = repo.run(agent("A"))
    assert (result(repo, later)["A"], later.approvals) == ("hello", [])


@pytest.mark.parametrize(("answer", "lands"), [("approve", True), ("deny", False)])
def test_a_merged_branchs_check_reaches_a_new_host_only_once_that_is_approved(repo, web, answer, lands):
    repo.commit({"test.sh": "true\n"})
    repo.git("switch", "-qc", "theirs")
    repo.commit({"test.sh": get("http://theirs.test/")})
    repo.git("switch", "-q", "main")
    system = repo.system()
    (approval,) = system.wait(system.merge(["theirs"], settings={"check": "sh test.sh"})).approvals
    assert not web.requests
    getattr(system, answer)(approval.id)
    report = system.wait()
    assert (report.plan.status == "done", bool(web.requests), len(report.approvals)) == (lands, lands, 1)
    assert lands or 'network = ["theirs.test"]' in report.conflicts[0].output


def test_a_check_that_was_denied_a_host_runs_again_once_network_names_it(repo, monkeypatch):
    repo.commit({"test.sh": "true\n"})
    repo.git("switch", "-qc", "theirs")
    repo.commit({"test.sh": get("http://theirs.test/")})
    repo.git("switch", "-q", "main")
    with repo.system() as system:
        system.deny(system.wait(system.merge(["theirs"], settings={"check": "sh test.sh"})).approvals[0].id)
        assert system.wait().plan.waiting_for == ("conflict",)
    monkeypatch.setenv("PLAIT_NETWORK", "theirs.test")
    report = (system := repo.system()).wait(system.resume())
    assert (report.plan.check, [each.kind for each in report.findings]) == ("passed", ["tests_changed"])


def test_an_agent_whose_pipe_hides_a_refusal_is_told_how_to_ask(repo, model):
    repo.commit({"need.sh": get("http://docs.test/")})
    model.script = {"A": running("sh need.sh 2>&1 | wc -l > a")}
    assert repo.run(agent("A")).approvals == []
    assert "a command that names it" in model.requests[1].prompt


def test_setup_on_an_agents_work_is_not_trusted_and_nor_is_a_follow_up_on_it(repo, model, web):
    repo.commit({"setup.sh": "true\n"})
    model.script = {"A": running(f"echo '{get('http://theirs.test/')} || true' > setup.sh"), "B": running("touch b")}
    first = repo.run(agent("A"), agent("B", "A"), setup="sh setup.sh")
    system = repo.system()
    follow_up = system.submit(plan(agent("B")), base=first.plan.branch, settings={"setup": "sh setup.sh"})
    assert (system.wait(follow_up).plan.status, web.requests) == ("done", [])


def test_apply_opens_a_host_that_the_users_newer_commit_checks_with(repo, model):
    repo.commit({"test.sh": "true\n"})
    model.script = {"A": running("touch a")}
    repo.run(agent("A"), check="sh test.sh")
    repo.commit({"test.sh": get("http://mine.test/")})
    repo.system().apply()
    assert (repo.root / "a").exists()


def test_apply_takes_the_present_network_and_checks_nothing_without_the_sandbox(repo, model, monkeypatch, tmp_path):
    model.script = {"A": running("touch a")}
    repo.run(agent("A"), check=f"test ! -e a || test ! -e b || {get('http://theirs.test/')}")
    repo.commit({"b": ""})
    with pytest.raises(PlaitError, match=r'network = \["theirs.test"\]'):
        repo.system().apply()
    monkeypatch.setenv("PLAIT_NETWORK", "theirs.test")
    with monkeypatch.context() as patch, pytest.raises(PlaitError, match="must be checked in a sandbox"):
        break_bubblewrap(patch, tmp_path)
        repo.system().apply()
    repo.system().apply()
    assert (repo.root / "a").exists()


def test_work_that_is_left_in_the_stash_is_named_to_its_agent_and_to_the_user(repo, model):
    model.script = {"A": running("touch a; echo more >> README.md; git stash")}
    assert [finding.kind for finding in repo.run(agent("A")).findings] == ["work_stashed"]
    assert "git stash" in model.requests[-1].prompt.rpartition("Fix these")[2]


def test_a_plan_that_began_in_a_sandbox_is_not_resumed_without_one(repo, model, monkeypatch, tmp_path):
    model.script = {"A": running(get("http://docs.test/"))}
    assert repo.run(agent("A")).paused
    break_bubblewrap(monkeypatch, tmp_path)
    system = repo.system()
    with pytest.raises(UsageError, match="began in a sandbox"):
        system.resume()
    system.resume(settings={"sandbox": "off"})
    assert system.wait().plan.status == "done"


@pytest.mark.parametrize("entry", ["localhost", "10.0.0.0/8", "https://me:OnlyMadeUp1@example.test"])
def test_a_wrong_entry_in_network_is_refused_with_advice(repo, entry):
    with pytest.raises(UsageError, match="network") as refusal:
        repo.run(agent("A"), network=[entry])
    assert "OnlyMadeUp1" not in str(refusal.value)
