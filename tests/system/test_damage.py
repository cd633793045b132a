"""Things deleted, moved, locked, corrupted or full: a recovery or a clear error, and nothing destroyed."""

import os
import shutil
import subprocess
import threading
from pathlib import Path

import lmdb
import pytest

from plait import PlaitError
from support.model_server import answer, use
from support.sample import agent, command, plan
from support.steps import decide, result, resume

CLASHING = command("A", "echo A > f"), command("B", "echo B > f")


@pytest.fixture
def waiting(repo):
    """A plan paused on a conflict, which has been edited by hand."""
    report = repo.run(*CLASHING, review="off")
    Path(report.conflicts[0].worktree, "f").write_text("both\n")
    return report


@pytest.fixture
def interrupted(repo, model, tmp_path):
    """The worktree of an agent that was stopped after its first edit."""
    gate = threading.Event()
    later = use("run_command", command="git status --short > status").but(gate=gate)
    model.script = {"A": [use("write_file", path="a", content="a\n"), later, answer("Done.")]}
    system = repo.system()
    system.submit(plan(agent("A")), settings={"yes": True})
    model.wait_for("A", 2)
    system.close()
    gate.set()
    [file] = tmp_path.glob("home/projects/*/worktrees/*/a")
    return file.parent


@pytest.fixture
def journal(repo, waiting, tmp_path):
    [folder] = tmp_path.glob("home/projects/*/journal")
    return folder


def move_the_project(repo, monkeypatch):
    repo.root = repo.root.rename(repo.root.with_name("moved"))


def move_the_project_and_clone_it_back(repo, monkeypatch):
    old = repo.root
    move_the_project(repo, monkeypatch)
    repo.git("clone", "--quiet", ".", str(old))
    moved, repo.root = repo.root, old
    assert repo.system().plans() == []
    result(repo, repo.run(command("other", "touch other")))
    repo.root = moved


def move_plaits_home(repo, monkeypatch):
    monkeypatch.setenv("PLAIT_HOME", str(Path(os.environ["PLAIT_HOME"]).rename(repo.root.with_name("new home"))))


def lose_gits_record_of_the_worktrees(repo, monkeypatch):
    shutil.rmtree(repo.root / ".git/worktrees")


def leave_stale_locks(repo, monkeypatch):
    plan_id = repo.system().status().plan.id
    locks = [folder / name for folder in repo.root.glob(".git/worktrees/*") for name in ("index.lock", "HEAD.lock")]
    for lock in (*locks, repo.root / f".git/refs/heads/plan/{plan_id}.lock"):
        lock.touch()


def delete_the_plan_branch(repo, monkeypatch):
    repo.git("branch", "--delete", "--force", repo.system().status().plan.branch)


@pytest.mark.parametrize(
    "mishap",
    [
        move_the_project,
        move_the_project_and_clone_it_back,
        move_plaits_home,
        lose_gits_record_of_the_worktrees,
        leave_stale_locks,
        delete_the_plan_branch,
    ],
)
def test_an_interrupted_agent_goes_on_with_its_edits(repo, interrupted, monkeypatch, mishap):
    mishap(repo, monkeypatch)
    assert result(repo, resume(repo)) == {"README.md": "# Sample\n", "a": "a\n", "status": "?? a\n?? status\n"}


def test_edits_by_hand_outlive_gits_record_of_their_worktree(repo, waiting, monkeypatch):
    lose_gits_record_of_the_worktrees(repo, monkeypatch)
    assert result(repo, decide(repo, waiting, "manual")) == {"README.md": "# Sample\n", "f": "both\n"}


def test_a_deleted_worktree_fails_its_subtask_and_a_retry_does_the_work_again(repo, interrupted):
    shutil.rmtree(interrupted)
    [subtask] = resume(repo).subtasks
    assert subtask.status == "error"
    assert "plait resume --retry" in subtask.detail
    assert result(repo, resume(repo, retry=True)).keys() == {"README.md", "a", "status"}


def test_a_conflicts_deleted_worktree_is_made_anew(repo, waiting):
    shutil.rmtree(waiting.conflicts[0].worktree)
    with pytest.raises(PlaitError, match="has one now") as refusal:
        decide(repo, waiting, "manual")
    Path(str(refusal.value).split("Edit ")[1].split(", and")[0], "f").write_text("again\n")
    assert result(repo, decide(repo, waiting, "manual"))["f"] == "again\n"


def test_deleted_branches_cost_a_waiting_plan_nothing_even_after_a_collection(repo):
    report = repo.run(command("first", "touch first"), *CLASHING, command("last", "touch last"), review="off")
    repo.git("branch", "--delete", "--force", report.plan.branch)
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--quiet", "--prune=now")
    assert result(repo, decide(repo, report, "b")).keys() == {"README.md", "first", "f", "last"}


def test_a_done_plan_is_applied_though_its_branch_was_deleted(repo, monkeypatch):
    repo.run(command("A", "touch a"))
    delete_the_plan_branch(repo, monkeypatch)
    repo.system().apply()
    assert (repo.root / "a").exists()


def test_commits_that_the_user_made_on_a_waiting_plans_branch_are_not_overwritten(repo, waiting):
    repo.git("switch", "--quiet", waiting.plan.branch)
    mine = repo.commit({"mine": ""})
    report = decide(repo, waiting, "manual")
    assert (report.plan.reason, repo.git("rev-parse", waiting.plan.branch)) == ("branch_taken", mine)
    repo.git("branch", "--move", waiting.plan.branch, "mine")
    assert result(repo, resume(repo))["f"] == "both\n"


def test_a_copy_of_the_project_starts_afresh_and_leaves_the_originals_plan_alone(repo, waiting):
    original, repo.root = repo.root, shutil.copytree(repo.root, repo.root.with_name("copy"))
    assert repo.system().plans() == []
    result(repo, repo.run(command("other", "touch other")))
    repo.system().clean(force=True)
    repo.root = original
    assert result(repo, decide(repo, waiting, "manual"))["f"] == "both\n"


def test_an_unreadable_claim_keeps_its_worktree_and_stops_no_other_plan(repo, waiting, tmp_path):
    [lease] = tmp_path.glob("home/projects/*/claims/*")
    lease.write_bytes(b"")
    result(repo, repo.run(command("other", "touch other")))
    repo.system().clean()
    assert Path(waiting.conflicts[0].worktree, "f").read_text() == "both\n"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[: len(data) // 4],
        lambda data: data[: len(data) * 3 // 4],
        lambda data: bytes(len(data)),
        lambda data: data[:8192] + bytes(len(data) - 8192),
        lambda data: data.replace(b'"type"', b'"tyqe"'),
    ],
    ids=["cut short", "cut a little", "blank", "blank after its header", "garbled events"],
)
def test_a_damaged_journal_is_named_and_left_as_it_is(repo, waiting, journal, spoil):
    data = journal / "data.mdb"
    data.write_bytes(spoilt := spoil(data.read_bytes()))
    assert f"{journal} is damaged" in repo.plait("resume", status=1).stderr
    assert data.read_bytes() == spoilt
    journal.rename(journal.with_name("aside"))
    result(repo, repo.run(command("other", "touch other")))
    repo.system().clean()
    assert Path(waiting.conflicts[0].worktree, "f").read_text() == "both\n"
    assert [repo.files(subtask.branch)["f"] for subtask in waiting.subtasks] == ["A\n", "B\n"]


def test_a_journal_of_a_newer_format_asks_for_an_upgrade(repo, journal):
    with lmdb.open(str(journal), max_dbs=3, lib_version=0) as env, env.begin(write=True) as txn:
        txn.put(b"format", b"99")
    with pytest.raises(PlaitError, match=r"format 99.*Upgrade"):
        repo.system().resume()


@pytest.fixture
def small_disk(tmp_path):
    """Mounts one, and gives a way to resize it."""
    mounted = []

    def mount(folder, size):
        folder.mkdir(exist_ok=True)
        options = f"remount,size={size}" if folder in mounted else f"size={size}"
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], capture_output=True).returncode:
            pytest.skip("cannot mount a tmpfs")
        mounted.append(folder)

    yield mount
    for folder in set(mounted):
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_plan_that_fills_plaits_disk_says_so_and_resumes_once_there_is_room(repo, tmp_path, small_disk):
    small_disk(tmp_path / "home", "2m")
    try:
        said = repo.run(command("A", "head -c 3000000 /dev/zero > big"), command("B", "touch b")).shortfall[0].detail
    except PlaitError as error:  # the journal had no spare page left either
        said = str(error)
    assert "space" in said
    small_disk(tmp_path / "home", "50m")
    resume(repo)  # which finishes what was under way, and that may be a failure
    files = result(repo, resume(repo, retry=True))
    assert (len(files["big"]), files["b"]) == (3_000_000, "")


def test_on_a_full_disk_a_plan_is_refused_and_cleaning_makes_room(repo, tmp_path, small_disk):
    small_disk(tmp_path / "home", "4m")
    repo.run(command("A", "head -c 1000000 /dev/zero > big"))
    subprocess.run(f"cat /dev/zero > {tmp_path}/home/filler", shell=True, capture_output=True)
    assert "space" in repo.plait("run", "--plan", repo.plan_file(command("B", "touch b")), status=1).stderr
    repo.system().clean()
    assert "b" in result(repo, repo.run(command("B", "touch b")))


def test_work_that_the_repositorys_disk_has_no_room_for_is_kept_until_it_has(project, small_disk):
    small_disk(project.root, "1m")
    project.commit({"README.md": ""})
    [subtask] = project.run(command("A", "head -c 2000000 /dev/urandom > big")).subtasks
    assert "No space left" in subtask.detail
    assert "the worktree of" in project.system().clean()
    small_disk(project.root, "50m")
    assert "big" in result(project, resume(project, retry=True))
