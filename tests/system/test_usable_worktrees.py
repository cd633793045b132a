"""`copy` and `setup` make a worktree usable and reach no branch, and the check tests that worktree's own code."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.model_server import use
from support.sample import agent, command
from support.sandboxes import needs_sandbox
from support.steps import result, writing

SANDBOXES = [
    "off",
    pytest.param("require", marks=needs_sandbox),
]
IGNORED = ".env\ndeps\nmade\ncloned\n"
SETUP = "mkdir deps made && touch deps/{1..600} made/by-setup && git init -q cloned && echo set up >> tracked"


@pytest.mark.parametrize(
    ("ignored", "mischief"),
    [("", "true"), (IGNORED, "rm .gitignore"), (IGNORED, "git add --force .env conf deps made tracked")],
    ids=["unignored", "no longer ignored", "added by force"],
)
def test_what_copy_and_setup_leave_reaches_no_branch(repo, ignored, mischief):
    repo.commit({".gitignore": ignored, "tracked": "as it was\n"})
    repo.write({".env": "secret\n", "conf/.env": "secret\n"})
    work = f"grep secret .env conf/.env && echo more >> .env && touch conf/work deps/601 && {mischief}"
    files = result(repo, repo.run(command("A", work), copy=["**/.env"], setup=SETUP, check="cat .env deps/1"))
    assert files.keys() - {".gitignore"} == {"README.md", "tracked", "conf/work"}
    assert files["tracked"] == "as it was\n"


def test_a_copied_folder_leaves_what_is_tracked_as_its_commit_has_it(repo):
    repo.write({"conf/tracked": "committed\n"})
    (repo.root / "conf/link").symlink_to("tracked")
    repo.commit()
    repo.write({"conf/tracked": "edited\n", "conf/local": "local\n"})
    files = result(repo, repo.run(command("A", "cat conf/* > seen"), copy=["conf", "missing"]))
    assert files["seen"] == "committed\nlocal\ncommitted\n"


def test_a_failed_setup_fails_the_subtask_with_its_output(repo):
    [subtask] = repo.run(command("A", "true"), setup="echo no such package; false").subtasks
    assert subtask.reason == "setup_failed"
    assert "no such package" in subtask.detail


@pytest.mark.parametrize("confinement", SANDBOXES)
def test_the_check_imports_the_worktrees_code_despite_an_editable_install(repo, confinement):
    test = "import unittest, lib\nclass Test(unittest.TestCase):\n    def test(self): self.assertEqual(lib.ONE, 1)\n"
    repo.commit(
        {".gitignore": ".venv", "pyproject.toml": "", "src/lib/__init__.py": "ONE = 1\n", "tests/test_it.py": test}
    )
    venv = repo.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    Path(sysconfig.get_path("purelib", "venv", {"base": venv}), "__editable__.lib.pth").write_text(f"{repo.root}/src\n")
    report = repo.run(command("A", "echo ONE = 2 > src/lib/__init__.py"), sandbox=confinement, review="off")
    assert "2 != 1" in report.conflicts[0].output


@pytest.mark.needs("pnpm")
def test_the_check_of_a_pnpm_workspace_links_the_worktrees_packages(repo):
    app = {"name": "app", "dependencies": {"lib": "workspace:*"}, "scripts": {"test": "node test.js"}}
    repo.write(
        {
            ".gitignore": "node_modules\n",
            "package.json": '{"private": true}',
            "pnpm-workspace.yaml": "packages: [app, lib]\noffline: true\nupdateNotifier: false\n",
            "lib/package.json": '{"name": "lib", "version": "1.0.0"}',
            "lib/index.js": "exports.one = 1\n",
            "app/package.json": json.dumps(app),
            "app/test.js": 'require("assert").equal(require("lib").one, 1)\n',
        }
    )
    subprocess.run(["pnpm", "install"], cwd=repo.root, check=True, capture_output=True)
    repo.commit()
    report = repo.run(command("A", writing({"lib/index.js": "exports.one = 2\n"})), sandbox="auto", review="off")
    assert "2 == 1" in report.conflicts[0].output


@pytest.mark.needs("cmake", "make")
def test_a_cmake_project_is_really_checked_and_its_build_reaches_no_branch(repo):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\nenable_testing()\n"
    repo.commit({"CMakeLists.txt": lists + "add_test(NAME exists COMMAND test -e ../work)\n"})
    report = repo.run(command("A", "cmake -S . -B build && touch work"))
    assert (report.plan.check, report.plan.changed_files) == ("passed", ("work",))
    assert "ctest" in report.plan.check_command


LOCK = "".join(f"package{n} 1.0\n" for n in range(5))
REWRITES = "sed -i 's/package2 1.0/package2 1.0 mirror/' lock; echo local >> lock; chmod +x lock; rm gone; touch new"


@pytest.mark.parametrize("stages", ["", "; git add --all", "; git add --all; git commit -qm Setup"])
@pytest.mark.parametrize("by", ["command", "tool"])
def test_of_a_file_that_setup_changed_only_the_edit_lands(repo, model, by, stages):
    repo.commit({"lock": LOCK, "gone": "kept\n"})
    model.script = {"A": [use("patch_file", path="lock", old="package3 1.0", new="package3 2.0")]}
    subtask = agent("A") if by == "tool" else command("A", "sed -i 's/package3 1.0/package3 2.0/' lock")
    report = repo.run(subtask, setup=REWRITES + stages, check="grep 2.0 lock", sandbox="off", yes=True)
    files = result(repo, report)
    assert (files["lock"], files["gone"], "new" in files) == (LOCK.replace("3 1.0", "3 2.0"), "kept\n", False)
    assert not report.findings and repo.git("ls-tree", report.plan.branch, "lock").startswith("100644")
