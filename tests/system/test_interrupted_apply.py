"""`apply` is all or nothing, whatever stops it."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from plait import PlaitError
from support.launching import PLAIT
from support.sample import command
from support.steps import KILLED_AT_A_RENAME

BEFORE = {"a": "old\n", "gone": "old\n", "to-folder": "old\n", "to-file/inner": "old\n", "z": "old\n", "mine": "old\n"}
WORK = (
    "echo new | tee a z; chmod +x a; rm -r gone to-folder to-file; mkdir to-folder; "
    "echo new | tee to-folder/inner to-file; ln -s a link"
)


@pytest.fixture
def done(repo):
    repo.commit(BEFORE | {".gitattributes": "z filter=gate\n"})
    plan = repo.run(command("A", WORK)).plan
    repo.write({"mine": "uncommitted\n", "untracked": "mine\n"})
    return plan


def state(repo):
    paths = (path for path in repo.root.rglob("*") if ".git" not in path.parts)
    files = {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}
    left = [
        path.name for path in (repo.root / ".git").rglob("*") if path.suffix == ".lock" or "plait-apply" in path.name
    ]
    return files, repo.git("rev-parse", "HEAD"), repo.git("ls-files", "--stage"), left


def assert_applied(repo, done):
    assert repo.git("rev-parse", "HEAD") == done.commit
    assert repo.git("diff-files", "--name-only") == "mine"
    assert repo.git("status", "--porcelain").split() == ["M", "mine", "??", "untracked"]
    assert state(repo)[3] == []


def gate(tmp_path):
    """A shell command that tells its git's process id, and then waits until `go` is opened."""
    for name in ("reached", "go"):
        os.mkfifo(tmp_path / name)
    return f"echo $PPID > {tmp_path}/reached; cat {tmp_path}/go"


def killed_at(repo, rename):
    return subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, str(rename), "apply"], cwd=repo.root).returncode


@pytest.mark.parametrize(
    ("sent", "victims"),
    [("SIGINT", "plait"), ("SIGTERM", "plait"), ("SIGKILL", "plait"), ("SIGKILL", "git"), ("SIGKILL", "git plait")],
)
def test_a_signal_while_git_writes_leaves_the_checkout_as_it_was(repo, done, tmp_path, sent, victims):
    repo.git("config", "filter.gate.smudge", f"{gate(tmp_path)}; cat")
    before, process = state(repo), repo.start("apply", stderr=subprocess.PIPE)
    pids = {"git": int((tmp_path / "reached").read_text()), "plait": process.pid}
    for victim in victims.split():
        os.kill(pids[victim], getattr(signal, sent))
    assert state(repo)[:3] == before[:3]
    if "plait" in victims:
        process.wait()
    said = repo.plait("status").stderr if sent == "SIGKILL" and "plait" in victims else ""
    (tmp_path / "go").write_text("")
    assert "Nothing was applied" in said + process.communicate()[1]
    repo.git("config", "--unset", "filter.gate.smudge")
    assert state(repo)[:3] == before[:3]
    repo.plait("apply")
    assert_applied(repo, done)


@pytest.mark.parametrize("stage", ["prepared", "committed"])
def test_a_kill_of_both_while_the_branch_moves_is_settled_by_the_next_command(repo, done, tmp_path, stage, monkeypatch):
    hook = repo.root / ".git/hooks/reference-transaction"
    hook.write_text(f"#!/bin/sh\nif [ $1 = {stage} ]; then {gate(tmp_path)}; fi\n")
    hook.chmod(0o755)
    # Plait runs no hook, so this git lets the one above stop it in the middle of its transaction.
    (shim := tmp_path / "bin" / "git").parent.mkdir()
    unhooked = 'case "$*" in *"plait apply"*) while [ $1 = -c ]; do shift 2; done; esac'
    shim.write_text(f'#!/bin/sh\n{unhooked}\nexec {shutil.which("git")} "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", str(shim.parent), prepend=":")
    before, process = state(repo), repo.start("apply", "--unchecked")
    git = int((tmp_path / "reached").read_text())
    process.kill()
    process.wait()
    os.killpg(git, signal.SIGKILL)
    hook.unlink()
    said = repo.plait("list").stderr
    if stage == "prepared":
        assert "Nothing was applied" in said and state(repo) == before
    else:
        assert "applied in full" in said and repo.status()["plan"]["applied"]
        assert_applied(repo, done)


def test_a_kill_at_any_rename_is_undone(repo, done):
    before, system = state(repo), repo.system()
    for rename in count(1):
        if killed_at(repo, rename) == 0:
            break
        assert "Nothing was applied" in system.recover()
        assert state(repo) == before
    assert rename > 8
    assert_applied(repo, done)


def test_edits_made_after_the_kill_are_kept_and_named(repo, done):
    killed_at(repo, 8)
    assert (repo.root / "a").read_text() == "new\n" and not (repo.root / "z").exists()
    repo.write({"a": "new\nand mine\n", "gone": "mine\n"})
    said = repo.plait("status").stderr
    assert "a, gone." in said and "Nothing was applied" not in said
    assert repo.git("status", "--porcelain").split() == ["M", "a", "M", "gone", "M", "mine", "??", "untracked"]
    assert [(repo.root / name).read_text() for name in ("a", "gone")] == ["new\nand mine\n", "mine\n"]


@pytest.mark.parametrize("rename", [4, 8])
def test_files_that_the_user_restored_after_the_kill_are_not_named(repo, done, rename):
    killed_at(repo, rename)
    (repo.root / ".git/index.lock").unlink()
    repo.git("reset", "--hard")
    assert "Nothing was applied" in repo.plait("status").stderr
    assert repo.git("status", "--porcelain") == "?? untracked"


# Sends the signal at each rename from the eighth on, so also in the middle of the rollback.
_SIGNALLED = """
import itertools, os, pathlib, signal, sys
from plait.cli import main

sent, renames, rename = getattr(signal, sys.argv.pop(1)), itertools.count(1), pathlib.Path.rename
signal.signal(sent, getattr(signal, sys.argv.pop(1)))

def signalled(*paths):
    if next(renames) >= 8:
        signal.raise_signal(sent)
    return rename(*paths)

pathlib.Path.rename = signalled
main()
"""


@pytest.mark.parametrize(
    ("sent", "inherited"),
    [("SIGHUP", "SIG_DFL"), ("SIGQUIT", "SIG_DFL"), ("SIGTERM", "SIG_DFL"), ("SIGHUP", "SIG_IGN")],
)
def test_signals_from_a_closed_terminal_roll_back_except_under_nohup(repo, done, sent, inherited):
    window, terminal = os.openpty()
    os.close(window)  # each write now fails
    before, script = state(repo), [sys.executable, "-c", _SIGNALLED, sent, inherited, "apply"]
    status = subprocess.run(script, cwd=repo.root, stdout=terminal, stderr=terminal).returncode
    os.close(terminal)
    if inherited == "SIG_IGN":
        assert status == 0
        assert_applied(repo, done)
    else:
        assert (status, state(repo)) == (130, before)


def test_an_edit_made_while_a_filter_runs_is_not_overwritten(repo, done):
    repo.git("config", "filter.gate.smudge", "echo mine > a; cat")
    with pytest.raises(PlaitError, match="Nothing was applied"):
        repo.system().apply()
    assert (repo.root / "a").read_text() == "mine\n"


def test_a_filter_that_fails_midway_changes_nothing(repo, done):
    for key, value in {"clean": "cat", "smudge": "echo half; false", "required": "true"}.items():
        repo.git("config", f"filter.gate.{key}", value)
    before = state(repo)
    with pytest.raises(PlaitError, match=r"(?s)Nothing was applied.*smudge"):
        repo.system().apply()
    assert state(repo) == before


def test_a_full_disk_changes_nothing(repo, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("no tmpfs can be mounted here")
    repo.commit({f"f{n}": "old\n" for n in range(20)})
    repo.run(command("A", "for f in f*; do yes $f | head -c 100000 > $f; done"))
    (small := tmp_path / "small").mkdir()
    script = """
        mount -t tmpfs -o size=1m none "$0" && mv .git * "$0" && cd "$0" || exit
        "$@" apply; echo "exit $? $(git status --porcelain)$(cat f* | uniq)"
        mount -o remount,size=8m "$0" && "$@" apply > /dev/null; echo "exit $? $(git status --porcelain)"
    """
    ran = subprocess.run(["unshare", "-Urm", "sh", "-c", script, small, *PLAIT], cwd=repo.root, capture_output=True)
    assert ran.stdout.split() == b"exit 1 old exit 0".split(), ran.stderr
    assert b"Nothing was applied" in ran.stderr


def test_a_sparse_checkout_gets_only_its_own_files(repo):
    repo.commit({"in/a": "old\n", "out/a": "old\n"})
    repo.run(command("A", "echo new | tee in/a in/b out/a out/b"))
    repo.git("sparse-checkout", "set", "in")
    repo.system().apply()
    assert (repo.root / "in/b").exists() and not (repo.root / "out").exists()
    assert repo.git("status", "--porcelain") == ""
