"""What tests of the git side do again and again: write files from a subtask, decide conflicts, fake a program."""

import os
import shlex
from pathlib import Path

from plait import System


def writing(files):
    """A shell command that writes these files."""
    return " && ".join(
        f"mkdir -p {shlex.quote(str(Path(name).parent))} && printf %s {shlex.quote(text)} > {shlex.quote(name)}"
        for name, text in files.items()
    )


def pending(report):
    return [conflict for conflict in report.conflicts if conflict.resolution == "pending"]


def decide(repo, report, resolution):
    """Resolves each pending conflict so, resumes the plan, and returns its next report."""
    with System(repo.root) as system:
        for conflict in pending(report):
            system.resolve(conflict.id, resolution)
        return system.wait(system.resume(report.plan.id), timeout=120)


def resume(repo, **options):
    with System(repo.root) as system:
        return system.wait(system.resume(**options), timeout=120)


def result(repo, report):
    """The files of a plan that must be done, with nothing left out."""
    failures = [(subtask.id, subtask.reason, subtask.detail) for subtask in report.shortfall]
    assert (report.plan.status, report.plan.detail, failures) == ("done", "", []), (report.plan.detail, failures)
    return repo.files(report.plan.branch)


def install(monkeypatch, folder, name, script):
    """Puts a shell script first on PATH."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def checkout_state(repo):
    """All that is the user's: files, index, HEAD, stash, config and branches."""
    files = [
        file for file in repo.root.rglob("*") if file.is_file() and ".git" not in file.relative_to(repo.root).parts
    ]
    own = repo.git("rev-parse", "--git-dir", "--git-common-dir").splitlines()
    files += [repo.root / own[0] / "index", repo.root / own[0] / "HEAD", repo.root / own[1] / "config"]
    refs = repo.git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
    plaits = ("refs/plait/", "refs/heads/plan/", "refs/heads/subtask/")
    return {file: file.read_bytes() for file in files}, [ref for ref in refs if not ref.startswith(plaits)]


def branch(repo, name, files, start="main"):
    """Commits on a new branch, and comes back."""
    repo.git("switch", "--quiet", "--create", name, start)
    commit = repo.commit(files, f"Work on {name}")
    repo.git("switch", "--quiet", "main")
    return commit


# A program that runs `plait`, and is killed just before its Nth rename of a file to or from apply's scratch folder.
KILLED_AT_A_RENAME = """
import os, runpy, signal, sys
left = int(sys.argv.pop(1))

def count(event, arguments):
    global left
    if event == "os.rename" and ".plait-apply-" in f"{arguments}" and not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
runpy.run_module("plait", run_name="__main__")
"""
