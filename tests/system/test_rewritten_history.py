"""What the user has squashed or rewritten away does not come back with a plan or a branch that was built on it."""

import subprocess

import pytest

from plait import PlaitError
from plait.system.moved_branch import Unsettled
from plait_protocol.commands import Apply, Diff
from support.remotes import add_origin
from support.sample import command, plan
from support.steps import branch, decide, result

REWRITES = {
    "squash": "git rm -q private && git reset --soft HEAD~2 && git commit -qm Squashed",
    "amend": "git rm -q private && git commit -q --amend --allow-empty -m Amended",
    "rebase": "git commit -q --allow-empty -m Later && git rebase -q --onto HEAD~2 HEAD~1",
    "reset": "git reset -q --hard HEAD~1",
    "reset, with a backup": "git branch backup && git reset -q --hard HEAD~1",
    "reset, with no reflog": "git reset -q --hard HEAD~1 && git reflog expire --expire=now --all",
    "a new root": "git checkout -q --orphan fresh && git rm -qf private && git commit -qm Root",
}


@pytest.fixture
def system(repo):
    return repo.system(settings={"review": "off"})


@pytest.fixture
def private(repo):
    repo.commit({"feature": "feature\n"})
    return repo.commit({"private": "not to be pushed\n"}, "Add a private file")


def shell(repo, script):
    subprocess.run(script, shell=True, cwd=repo.root, check=True)


def run(system, *scripts, **options):
    subtasks = (command(name, script) for name, script in zip("ABC", scripts, strict=False))
    return system.wait(system.submit(plan(*subtasks), conversation_id="chat", **options)).plan


def history(repo, revision="HEAD", **where):
    return repo.git("log", "--patch", "--format=%s", revision, **where)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_only_the_plans_work_is_shown_and_applied(repo, system, private, rewrite):
    run(system, "touch a", "touch b")
    shell(repo, REWRITES[rewrite])
    before, shown = repo.git("rev-parse", "HEAD"), system.send(Diff())
    reply = system.send(Apply())
    assert shown.text.strip() == repo.git("diff-tree", "-p", before, "HEAD")
    assert (reply.changed_files, reply.findings) == (("a", "b"), ())
    assert private[:7] in shown.note and private[:7] in reply.note
    assert repo.git("log", "--format=%s", f"{before}..").splitlines() == ["Run touch b", "Run touch a"]
    assert "not to be pushed" not in history(repo)
    assert system.status().plan.applied == system.apply() == reply.commit


def test_a_squash_brings_no_private_file_either(repo, system, private):
    run(system, "touch a")
    shell(repo, REWRITES["amend"])
    assert system.send(Apply(squash=True)).changed_files == ("a",)


def test_the_rebased_result_is_checked(repo, system, private):
    run(system, "touch a", settings={"check": "test -e private"})
    shell(repo, REWRITES["reset"])
    with pytest.raises(PlaitError, match="the check fails"):
        system.apply()


def test_unapplied_plans_and_the_users_commits_on_them_still_come(repo, system, private):
    first = run(system, "echo 1 > f")
    repo.git("switch", "--quiet", first.branch)
    repo.write({"by hand": ""})
    shell(repo, "git add . && git commit -qm 'By hand' --author 'Other <other@example.com>' && git switch -q main")
    run(system, "echo 2 > f")
    shell(repo, REWRITES["amend"])
    assert system.send(Apply()).changed_files == ("by hand", "f")
    assert repo.git("log", "-1", "--format=%an: %s", "HEAD^") == "Other: By hand"
    assert "not to be pushed" not in history(repo)
    assert all(each.applied for each in system.plans())


@pytest.mark.parametrize("way", ["apply --squash", "amend"])
def test_what_was_taken_out_of_an_applied_plan_does_not_come_with_its_follow_up(repo, system, way):
    first = run(system, "touch a; echo not to be pushed | tr a-z A-Z > private")
    if way == "amend":
        run(system, "touch b")
        system.apply(first.id)
        shell(repo, REWRITES["amend"])
    else:
        second = run(system, "rm private")
        run(system, "touch b")
        system.apply(second.id, squash=True)
    assert system.send(Apply()).changed_files == ("b",)
    assert "NOT TO BE PUSHED" not in history(repo)


def test_a_conflict_is_settled_by_merge_without_the_old_commits(repo, system, private):
    done = run(system, "echo plan > feature; touch a")
    shell(repo, REWRITES["amend"])
    repo.commit({"feature": "mine\n"})
    with pytest.raises(Unsettled) as refusal:
        system.apply()
    system.close()
    decide(repo, refusal.value.report, "b")
    repo.system().apply(done.id)
    assert repo.files("HEAD") == {"README.md": "# Sample\n", "feature": "plan\n", "a": ""}
    assert "not to be pushed" not in history(repo)


def test_a_pull_request_does_not_publish_them(repo, system, monkeypatch):
    origin = add_origin(repo, monkeypatch)
    repo.commit({"private": "not to be pushed\n"})
    done = run(system, "touch a")
    shell(repo, REWRITES["reset"])
    repo.git("switch", "--quiet", done.branch)
    with pytest.raises(PlaitError, match="Switch to the branch"):
        system.pull_request()
    repo.git("switch", "--quiet", "main")
    for _ in range(2):  # the second push is of the same commit
        system.pull_request()
    assert "not to be pushed" not in history(repo, "--all", cwd=origin)
    assert repo.git("diff", "--name-only", "main", done.branch, cwd=origin) == "a"


class TestMergingAChild:
    @pytest.fixture(autouse=True)
    def stack(self, repo):
        repo.commit({"shared": "".join(f"{n}\n" for n in range(9))})
        branch(repo, "parent", {"scaffold": "temporary\n", "shared": "debug\n" + repo.files("HEAD")["shared"]})
        shell(repo, "git switch -q parent && touch kept && git add . && git commit -qm Kept && git switch -qc child")
        shell(repo, "git rm -q scaffold && sed -i 1d shared && touch new && git add . && git commit -qm Child")
        repo.git("switch", "--quiet", "main")

    @pytest.mark.parametrize(
        "landing",
        [
            "git merge -q --squash parent && git commit -qm Squashed",
            "echo 9 >> shared && git commit -qam Moved && git merge -q --squash parent && git commit -qm Squashed",
            "git commit -q --allow-empty -m Moved && git cherry-pick main..parent",
            "git switch -q parent && echo reviewed > kept && git commit -qam Review && git switch -q main && "
            "git merge -q --squash parent && git commit -qm Squashed",
        ],
        ids=["squashed", "squashed onto newer commits", "rebased", "squashed after a review"],
    )
    def test_what_it_deleted_stays_deleted(self, repo, system, landing):
        old = repo.git("rev-parse", "parent")
        shell(repo, f"{landing} && git branch -qD parent")
        report = system.wait(system.merge(["child"]))
        files = result(repo, report)
        assert files.keys() == {"README.md", "shared", "kept", "new"} and "debug" not in files["shared"]
        assert "child were squashed" in report.plan.warnings[0]
        assert system.send(Apply()).findings == ()
        assert repo.files("HEAD") == files and old not in repo.git("rev-list", "HEAD")
        assert "Child" in history(repo).splitlines()

    def test_a_branch_whose_squash_was_reverted_comes_back(self, repo, system):
        shell(repo, "git merge -q --squash parent && git commit -qm Squashed && git revert --no-edit HEAD")
        assert "scaffold" in result(repo, system.wait(system.merge(["parent"])))

    def test_commits_that_were_moved_from_the_base_to_a_branch_are_merged(self, repo, system):
        shell(repo, "git merge -q parent && git reset -q --hard HEAD~2 && echo 9 >> shared && git commit -qam Moved")
        report = system.wait(system.merge(["child"]))
        assert {"kept", "new"} <= result(repo, report).keys() and not report.plan.warnings
