"""Repositories as people really have them. In each, a plan works and the checkout stays as it was."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from plait import UsageError
from support.sample import Sample, command, plan
from support.steps import branch, checkout_state, decide, result, writing


def shell(repo, script):
    subprocess.run(["bash", "-ec", script], cwd=repo.root, check=True, capture_output=True)


def moved_to(folder):
    return Sample(folder, ExitStack())


def clone(repo, *options):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", *options, repo.root.as_uri(), "../clone")
    return moved_to(repo.root.parent / "clone")


def remade(repo, *options):
    shutil.rmtree(repo.root / ".git")
    if subprocess.run(["git", "init", "--quiet", "--initial-branch=main", *options], cwd=repo.root).returncode:
        pytest.skip("this git is too old")
    repo.commit()
    return repo


def linked(repo):
    repo.git("worktree", "add", "--quiet", "-b", "linked", "../linked 树")
    return moved_to(repo.root.parent / "linked 树")


def after(script):
    return lambda repo: shell(repo, script) or repo


HOOKS = "pre-commit commit-msg post-checkout post-commit reference-transaction post-index-change"
SHAPES = {
    "uncommitted work and a stash": after("echo 1 > README.md; git stash; echo 2 > README.md; git add .; touch u"),
    "detached": after("git switch --detach"),
    "shallow": lambda repo: clone(repo, "--depth=1"),
    "partial and sparse": lambda repo: clone(repo, "--filter=blob:none", "--sparse"),
    "borrowed objects": lambda repo: clone(repo, "--reference", str(repo.root)),
    "a sparse index": after("git sparse-checkout set --sparse-index 源"),
    "SHA-256": lambda repo: remade(repo, "--object-format=sha256"),
    "reftable": lambda repo: remade(repo, "--ref-format=reftable"),
    "a separate git folder": lambda repo: remade(repo, "--separate-git-dir=../elsewhere"),
    "a linked worktree": linked,
    "hooks": after(
        f"for h in {HOOKS}; do echo \"touch '$PWD/hooked'; false\" > .git/hooks/$h; chmod +x .git/hooks/$h; done"
    ),
    "signing that cannot work": after("git config commit.gpgSign true; git config gpg.program false"),
    "no identity": after('git config user.useConfigOnly true; : > "$GIT_CONFIG_GLOBAL"'),
    "held locks": after("touch .git/index.lock .git/config.lock .git/HEAD.lock"),
    "unusual settings": after(
        "git config core.splitIndex true; git config core.untrackedCache true; git config color.ui always;"
        "git config diff.noprefix true; git config diff.renames false; git config status.showUntrackedFiles no;"
        "git config merge.conflictStyle zdiff3; git config core.abbrev 4; git config core.ignoreStat true"
    ),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_plan_with_a_conflict_finishes_and_leaves_the_checkout_alone(repo, shape):
    repo.commit({"f": "0\n", "far/away": "far\n", "源/near": "near\n"})
    repo = shape(repo)
    before = checkout_state(repo)
    subtasks = command("甲 A", writing({"f": "A\n", "far/新 file": "A\n"})), command("B", "echo B > f; rm README.md")
    report = decide(repo, repo.run(*subtasks, check="grep B f", review="off"), "b")
    assert result(repo, report) == {"f": "B\n", "far/away": "far\n", "源/near": "near\n", "far/新 file": "A\n"}
    assert checkout_state(repo) == before


def test_a_start_from_a_subfolder_or_from_a_hook_works_on_the_whole_repository(repo, monkeypatch):
    repo.commit({"deep/er/f": ""})
    before = checkout_state(repo)
    with monkeypatch.context() as hook:
        hook.setenv("GIT_DIR", str(repo.root / ".git"))
        hook.setenv("GIT_INDEX_FILE", str(repo.root / ".git/index"))
        report = moved_to(repo.root / "deep/er").run(command("A", "git mv README.md moved"))
    assert result(repo, report).keys() == {"moved", "deep/er/f"}
    assert checkout_state(repo) == before


def test_a_pooled_worktree_follows_the_checkouts_sparse_patterns(repo):
    repo.commit({"one/f": "", "two/f": ""})
    repo.git("sparse-checkout", "set", "one")
    result(repo, repo.run(command("A", "test -e one/f -a ! -e two/f")))
    repo.git("sparse-checkout", "disable")
    result(repo, repo.run(command("A", "test -e two/f")))


@pytest.mark.parametrize("name", ["plan", "subtask"])
def test_a_branch_whose_name_plait_needs_as_a_folder_is_refused_at_once(repo, name):
    repo.git("branch", name)
    with pytest.raises(UsageError, match=f"git branch -m {name}"):
        repo.run(command("A", "true"))


@pytest.mark.needs("ssh-keygen")
def test_the_commit_that_apply_makes_is_signed_like_the_users_own(repo):
    shell(repo, "ssh-keygen -q -t ed25519 -N '' -f ../key; git config gpg.format ssh; git config commit.gpgSign true")
    repo.git("config", "user.signingKey", str(repo.root.parent / "key"))
    repo.run(command("A", "touch a"))
    assert "gpgsig" in repo.git("cat-file", "commit", repo.system().apply(squash=True))


def test_filters_and_line_end_rules_stand_between_the_worktree_and_the_branch(repo):
    shell(repo, "for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done")
    repo.commit({".gitattributes": "*.rot filter=rot\n*.bat text eol=crlf\n", "old.rot": "one\n", "a.bat": "a\r\n"})
    report = repo.run(
        command("A", r"cp old.rot plain; echo two | tee -a old.rot > new.rot; cp a.bat b.bat; cp a.bat b")
    )
    expected = {"plain": "one\n", "old.rot": "bar\ngjb\n", "new.rot": "gjb\n", "b.bat": "a\n", "b": "a\r\n"}
    assert result(repo, report).items() >= expected.items()


@pytest.mark.needs("git-lfs")
def test_large_files_are_real_in_worktrees_and_pointers_on_branches(repo):
    shell(repo, "git lfs install --local; git lfs track '*.big'")
    repo.commit({"f.big": "old\n"})
    before = checkout_state(repo)
    subtasks = command("A", "grep old f.big && echo aaa > f.big"), command("B", "echo bbbbbb > f.big")
    report = decide(repo, repo.run(*subtasks, check="! grep oid f.big", model=""), "b")
    assert result(repo, report)["f.big"].startswith("version https://git-lfs")
    assert checkout_state(repo) == before
    repo.system().apply()
    assert (repo.root / "f.big").read_text() == "bbbbbb\n"


@pytest.mark.parametrize("afterwards", ["true", "git add --all", "git add --all && git commit -qm Mine"])
def test_a_repository_that_a_subtask_makes_lands_as_plain_files(repo, afterwards):
    making = "git init -q made && touch made/f && git -C made add f && git -C made commit -qm Start"
    script = f"{making} && {afterwards} && git init -q made/empty && touch made/empty/g"
    assert result(repo, repo.run(command("A", script))).keys() == {"README.md", "made/f", "made/empty/g"}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("rm -r d; echo x > d", {"f", "d"}),
        ("rm f; mkdir f; touch f/g", {"f/g", "d/inner"}),
        ("mv d e; ln -s e d", {"f", "d", "e/inner"}),
        ("git switch -qc mine; touch a; git add a; git commit -qm a; touch b", {"f", "d/inner", "a", "b"}),
        ("rm .git; touch a", {"f", "d/inner", "a"}),
    ],
)
def test_the_files_that_a_subtask_leaves_are_its_work_and_the_next_one_starts_clean(repo, script, expected):
    repo.commit({"f": "", "d/inner": ""})
    follower = command("B", 'test -f f -a -f d/inner && ! git symbolic-ref -q HEAD && test -z "$(git status -s)"')
    assert result(repo, repo.run(command("A", script), follower, parallel=1)).keys() == {"README.md", *expected}


class TestSubmodules:
    @pytest.fixture(autouse=True)
    def library(self, repo):
        library = moved_to(repo.root.parent / "library")
        library.commit({"code": "first\n"})
        branch(library, "next", {"code": "second\n"})
        repo.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(library.root), "the lib")
        repo.commit()

    def test_they_are_filled_in_every_worktree_with_no_change_to_the_checkout(self, repo):
        before = checkout_state(repo)
        subtasks = command("A", "cp 'the lib/code' a"), command("B", "cp 'the lib/code' b", "A")
        report = repo.run(*subtasks, setup="touch 'the lib/built'", check="grep first 'the lib/code'")
        assert result(repo, report).items() >= {"a": "first\n", "b": "first\n"}.items()
        assert checkout_state(repo) == before

    def test_a_subtask_may_move_one_to_a_commit_that_the_user_has(self, repo):
        commit = repo.git("rev-parse", "origin/next", cwd=repo.root / "the lib")
        report = repo.run(command("A", f"git -C 'the lib' checkout -q {commit}"), check="grep second 'the lib/code'")
        result(repo, report)
        assert repo.git("rev-parse", f"{report.plan.branch}:the lib") == commit

    @pytest.mark.parametrize(("filled", "then"), [(True, "true"), (True, "git commit -qam Mine"), (False, "true")])
    def test_an_edit_inside_one_fails_its_subtask_and_is_kept(self, repo, tmp_path, filled, then):
        if not filled:
            repo.git("submodule", "deinit", "--all")
        [subtask] = repo.run(command("A", f"cd 'the lib' && echo edited > code && {then}")).subtasks
        assert "edited the submodule the lib" in subtask.detail
        repo.system().clean()
        assert [file.read_text() for file in (tmp_path / "home").rglob("the lib/code")] == ["edited\n"]


class TestWithoutWorktrees:
    SUBTASKS = command("A", "echo A >> f"), command("B", "echo B >> f")

    def test_without_git_subtasks_take_turns_in_the_folder(self, project):
        report = project.run(*self.SUBTASKS, check="grep B f")
        assert (report.plan.status, report.plan.check, report.plan.branch) == ("done", "passed", None)
        assert "not a git repository" in report.plan.warnings[0]
        assert [(file.name, file.read_text()) for file in project.root.iterdir()] == [("f", "A\nB\n")]

    def test_a_repository_with_no_commit_is_refused(self, project):
        project.git("init", "--quiet")
        with pytest.raises(UsageError, match="no commit"):
            project.run(*self.SUBTASKS)

    @pytest.mark.parametrize("approved", [True, False])
    def test_with_git_the_folder_is_edited_only_after_an_approval(self, repo, approved):
        (repo.root / ".git/worktrees").touch()
        system = repo.system()
        [approval] = system.wait(system.submit(plan(*self.SUBTASKS))).approvals
        assert approval.tool == "work_in_place"
        assert not (repo.root / "f").exists()
        (system.approve if approved else system.deny)(approval.id)
        assert system.wait().plan.status == ("done" if approved else "error")
        assert (repo.root / "f").exists() == approved
