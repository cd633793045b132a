"""A finding that blocks stops `apply` and a pull request, until the user overrules just what they were shown."""

import re
import shlex

import pytest

from plait import Blocked, PlaitError, UsageError
from plait_protocol import Client
from plait_protocol.commands import Apply
from support.remotes import add_origin
from support.sample import command, plan
from support.steps import checkout_state
from support.tokens import LEAK, TOKEN


@pytest.fixture
def system(repo):
    return repo.system()


@pytest.fixture
def origin(repo, monkeypatch):
    return add_origin(repo, monkeypatch)


def run(system, script, **fields):
    return system.wait(system.submit(plan(command("A", script), **fields), conversation_id="chat")).plan


def refusal(deliver, **options):
    with pytest.raises(Blocked) as refused:
        deliver(**options)
    return refused.value


def everything(repo, revision="HEAD", **where):
    return repo.git("log", "--patch", revision, **where)


def test_an_unattended_run_exits_5_and_its_report_says_how_to_go_on(repo):
    file = repo.plan_file(command("A", LEAK), command("B", "false"))
    said = repo.plait("run", "--unattended", "--plan", file, status=5).stdout
    [advice] = re.findall(r"(?m)^ +plait (apply .*)", said)
    assert "Likely secret (A, conf.py) [blocks]" in said
    before = checkout_state(repo)
    assert "conf.py" in repo.plait("apply", "--unchecked", status=1).stderr
    assert checkout_state(repo) == before
    repo.plait(*shlex.split(advice, comments=True))
    assert (repo.root / "conf.py").exists()


def test_a_code_allows_nothing_that_came_after_it_was_shown(repo, system):
    done = run(system, LEAK)
    first = refusal(system.apply)
    repo.git("switch", "--quiet", done.branch)
    repo.commit({"mine.py": TOKEN})
    repo.git("switch", "--quiet", "main")
    second = refusal(system.apply, despite=first.code)
    assert [[found.path for found in each.findings] for each in (first, second)] == [
        ["conf.py"],
        ["conf.py", "mine.py"],
    ]
    system.apply(despite=second.code)
    assert (repo.root / "mine.py").exists()


def test_a_client_of_the_socket_gets_the_findings_and_their_code(repo, system):
    run(system, LEAK)
    client = Client(system.serve())
    blocked = refusal(client.send, command=Apply())
    assert client.send(Apply(despite=blocked.code)).findings == blocked.findings


def test_nothing_is_pushed_until_it_is_allowed(repo, system, origin):
    done = run(system, LEAK)
    blocked = refusal(system.pull_request, draft=True)
    assert f"plait pr {done.id} --draft --despite {blocked.code}" in str(blocked)
    assert TOKEN not in everything(repo, "--all", cwd=origin)
    system.pull_request(despite=blocked.code)
    assert "conf.py (overruled)" in (origin.parent / "heard").read_text()


@pytest.mark.parametrize("where", ["an earlier plan", "a commit message", "the user's commits"])
def test_a_squash_leaves_out_a_secret_that_is_only_in_history(repo, system, origin, where):
    repo.git("switch", "--quiet", "--create", "topic")
    if where == "an earlier plan":
        run(system, LEAK)
    elif where == "the user's commits":
        repo.commit({"conf.py": TOKEN})
    run(system, "rm -f conf.py; touch a" + f" # {TOKEN}" * (where == "a commit message"))
    assert "--squash` leaves" in str(refusal(system.pull_request))
    system.pull_request(squash=True)
    repo.git("switch", "--quiet", "main")
    assert "--squash` leaves" in str(refusal(system.apply))
    system.apply(squash=True)
    assert (repo.root / "a").exists()
    published = everything(repo) + everything(repo, "--all", cwd=origin) + (origin.parent / "heard").read_text()
    assert TOKEN not in published


def test_commits_that_are_pushed_are_not_said_to_be_squashed(repo, system, origin):
    run(system, "touch a")
    system.pull_request()
    with pytest.raises(PlaitError, match="never rewrites a pushed branch"):
        system.pull_request(squash=True)


def test_a_drop_after_a_push_goes_up_as_one_commit_with_the_users_message(repo, origin):
    done = repo.run(command("A", "touch a"), command("B", "touch b", "A")).plan
    repo.plait("pr")
    repo.plait("drop", "B")
    repo.plait("resume", status=4)
    repo.plait("pr", "--squash", "--message", "Leave b out")
    assert repo.git("log", "-1", "--format=%s", "--name-status", done.branch, cwd=origin) == "Leave b out\n\nD\tb"


@pytest.mark.parametrize("each", [False, True])
def test_a_plan_with_no_change_is_not_pushed(repo, system, origin, each):
    run(system, "true")
    with pytest.raises(PlaitError, match="change to push"):
        system.pull_request(each=each)


@pytest.mark.parametrize("remote", ["known", "never fetched", "empty"])
def test_the_users_unpushed_commits_count_and_the_pushed_ones_do_not(repo, system, monkeypatch, remote):
    repo.commit({"old.py": TOKEN})
    origin = add_origin(repo, monkeypatch)
    if remote != "known":
        repo.git("update-ref", "-d", "refs/remotes/origin/main")
    if remote == "empty":
        repo.git("update-ref", "-d", "refs/heads/main", cwd=origin)
    repo.commit({"new.py": TOKEN + "0"})
    run(system, "touch a")
    assert [found.path for found in refusal(system.pull_request).findings] == ["new.py"] + ["old.py"] * (
        remote == "empty"
    )


def test_a_squash_takes_the_users_message(repo, system):
    run(system, "touch a")
    with pytest.raises(UsageError, match="--squash"):
        system.apply(message="feat: add a")
    system.apply(squash=True, message="feat: add a")
    assert repo.git("log", "-1", "--format=%s") == "feat: add a"
