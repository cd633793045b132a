import os
import re
import subprocess
from pathlib import Path

import pytest

from plait import UsageError
from plait.adapters import snapshots
from plait.adapters.project import Project, default_home
from support.sample import command, plan, wait_for


def restoring(report):
    return re.search(r"`(cp .*)`", "\n".join(report.plan.warnings))[1]


def state(project):
    return Project.find(project.root, default_home()).state


def test_the_printed_command_brings_back_what_was_deleted_and_keeps_the_work(project):
    project.write({"data/it's.csv": "1", ".env": "2", "edited": "old", "node_modules/a": "", "env/pyvenv.cfg": ""})
    (project.root / "link").symlink_to("data")
    (project.root / ".env").chmod(0o600)
    os.mkfifo(project.root / "pipe")
    report = project.run(command("A", "rm -r data .env link node_modules env pipe; echo new > edited"))
    assert "the snapshot of plan" in project.plait("clean").stdout
    subprocess.run(restoring(report), shell=True, cwd="/")
    assert sorted(path.name for path in project.root.iterdir()) == [".env", "data", "edited", "link"]
    assert [(project.root / name).read_text() for name in ("link/it's.csv", "edited")] == ["1", "new\n"]
    assert (project.root / ".env").stat().st_mode & 0o777 == 0o600 and (project.root / "link").is_symlink()
    assert (state(project) / "snapshots" / report.plan.id / "edited").read_text() == "old"
    project.plait("clean", "--force")
    assert not list(state(project).glob("snapshots/*"))


def test_a_second_snapshot_shares_the_files_that_have_not_changed(project):
    project.write({"same": "1", "edited": "1"})
    first, second = (state(project) / "snapshots" / project.run(command("A", "echo 2 >> edited")).plan.id for _ in "12")
    assert (first / "same").samefile(second / "same") and not (first / "same").samefile(project.root / "same")
    assert [(each / "edited").read_text() for each in (first, second)] == ["1", "12\n"]


def test_what_the_user_adds_before_a_resume_is_kept_too(project):
    report = project.run(command("A", "rm later"), confirm_plan="on")
    project.write({"later": "mine"})
    project.plait("resume", "--confirm-plan", "off")
    assert not (project.root / "later").exists()
    subprocess.run(restoring(report), shell=True)
    assert (project.root / "later").read_text() == "mine"


def test_untracked_files_are_kept_where_git_can_make_no_worktree(repo):
    repo.write({".git/worktrees": "", "notes": "mine"})
    subprocess.run(restoring(repo.run(command("A", "rm notes"), yes=True)), shell=True)
    assert (repo.root / "notes").read_text() == "mine"


def test_a_folder_past_the_limit_is_refused_before_anything_is_copied(project):
    with (project.root / "huge").open("wb") as file:
        file.truncate(snapshots.MAX_BYTES + 1)
    with pytest.raises(UsageError, match=r"too large for a snapshot.*git init"):
        project.run(command("A", "rm huge"))
    assert not list(state(project).glob("snapshots/*"))


def test_clean_removes_the_package_caches_unless_a_plan_is_running(repo, tmp_path):
    os.mkfifo(tmp_path / "go")
    system = repo.system()
    plan_id = system.submit(plan(command("A", f"cat {tmp_path}/go")))
    wait_for(system, plan_id, "AiSubFlowStarted")
    (module := state(repo) / "cache" / "go" / "module").mkdir(parents=True)
    (module / "link").symlink_to(repo.root)
    module.chmod(0o555)
    assert "since a plan is running" in repo.plait("clean").stdout and module.exists()
    Path(tmp_path / "go").write_text("")
    system.wait(plan_id)
    assert "Removed the caches" in repo.plait("clean").stdout
    assert not list(state(repo).rglob("module")) and (repo.root / "README.md").exists()
