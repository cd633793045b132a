"""`apply` and `pull_request`, and the history that they deliver."""

import pytest

from plait import PlaitError
from plait.system.moved_branch import Unsettled
from support.remotes import add_origin
from support.sample import agent, command
from support.steps import checkout_state, decide, install, writing

WORK = {"README.md": "# Changed\n", "new": "new\n", "folder/inner": "inner\n"}


@pytest.fixture
def done(repo):
    """A plan that waits to be applied."""
    return repo.run(command("A", writing(WORK)), check="test ! -e poison -o ! -e new").plan


def test_each_subtask_is_one_commit_named_for_its_intent_with_trailers(repo):
    specs = agent("A", intent="Add a\nand more", run="touch a"), command("B", "touch b"), command("idle", "true")
    plan = repo.run(*specs).plan
    log = repo.git("log", "--reverse", "--format=%an: %s%n%(trailers:unfold)", f"main..{plan.branch}")
    assert log.split("\n\n") == [
        f"Tester: {title}\nPlait-Plan: {plan.id}\nPlait-Subtask: {id}\nPlait-Persona: coder"
        for id, title in (("A", "Add a"), ("B", "Run touch b"))
    ]


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("head", ["as it was", "moved on", "detached"])
def test_applying_keeps_uncommitted_work_and_a_second_time_changes_nothing(repo, done, head, squash):
    if head == "detached":
        repo.git("switch", "--quiet", "--detach")
    before = done.base if head == "as it was" else repo.commit({"mine": ""})
    repo.write({"staged": "", "untracked": ""})
    repo.git("add", "staged")
    system = repo.system()
    applied = system.apply(squash=squash)
    assert repo.git("rev-parse", "HEAD", "HEAD^").split() == [applied, before]
    assert repo.files("HEAD").items() >= WORK.items()
    assert repo.git("status", "--porcelain").splitlines() == ["A  staged", "?? untracked"]
    assert (done.commit in repo.git("rev-list", "HEAD")) != squash
    assert (repo.git("rev-parse", "main") == applied) != (head == "detached")
    later = repo.commit({"new": "edited since\n"})
    assert system.apply(squash=squash) == system.apply() == later


def test_a_result_that_fails_the_check_with_newer_commits_is_applied_only_as_unchecked(repo, done):
    repo.commit({"poison": ""})
    system, before = repo.system(), checkout_state(repo)
    with pytest.raises(PlaitError, match="the check fails"):
        system.apply()
    assert checkout_state(repo) == before
    system.apply(unchecked=True)
    assert (repo.root / "new").exists()


def test_a_clash_with_newer_commits_is_settled_the_way_that_the_refusal_says(repo, done):
    repo.commit({"README.md": "# Mine\n"})
    system = repo.system(settings={"review": "off"})
    with pytest.raises(Unsettled, match=rf"README\.md.*plait apply {done.id}") as refusal:
        system.apply()
    system.close()
    decide(repo, refusal.value.report, "a")
    repo.system().apply(done.id)
    assert repo.files("HEAD") == WORK | {"README.md": "# Mine\n"}


@pytest.mark.parametrize(
    "mischief",
    [
        "echo mine > README.md",
        "echo mine > README.md && git add README.md",
        "rm README.md",
        "echo mine > new",
        "echo mine > folder",
        "mkdir new && echo mine > new/inner",
        "echo new > .git/info/exclude && echo mine > new",
        "echo new > .git/info/exclude && mkdir new && echo mine > new/inner",
        "git config merge.autoStash true && echo mine > README.md",
        "git rev-parse HEAD > .git/MERGE_HEAD",
        "touch .git/index.lock",
        "touch .git/refs/heads/main.lock",
    ],
)
def test_applying_refuses_rather_than_overwrite_or_leave_half_a_merge(repo, done, mischief):
    repo.git("-c", f"alias.mischief=!{mischief}", "mischief")

    def state():
        files, refs = checkout_state(repo)
        return files | {repo.root / ".git/index": repo.git("ls-files", "--stage")}, refs

    system, before = repo.system(), state()
    with pytest.raises(PlaitError):
        system.apply()
    assert state() == before
    assert system.status().plan.applied is None


def test_commits_that_the_user_added_to_the_plan_branch_are_checked_too(repo, done):
    repo.git("switch", "--quiet", done.branch)
    repo.commit({"poison": ""})
    repo.git("switch", "--quiet", "main")
    with pytest.raises(PlaitError, match="the check fails"):
        repo.system().apply()


def test_a_plan_that_waits_is_not_delivered(repo):
    repo.run(command("A", "echo A > f"), command("B", "echo B > f"), review="off")
    system = repo.system()
    for deliver in (lambda: system.apply(unchecked=True), system.pull_request):
        with pytest.raises(PlaitError, match=r"not done \(waits for a decision on a conflict\)"):
            deliver()


class TestPullRequest:
    @pytest.fixture(autouse=True)
    def origin(self, repo, monkeypatch):
        add_origin(repo, monkeypatch)

    def test_the_branch_is_pushed_and_gh_hears_of_the_check_and_the_conflicts(self, repo, tmp_path):
        report = repo.run(command("A", "echo A > f"), command("B", "echo B > f"), review="off", check="test -e f")
        plan, config = decide(repo, report, "b").plan, repo.git("config", "--local", "--list")
        assert repo.system().pull_request(draft=True) == "https://example.test/pull/1"
        assert repo.git("rev-parse", plan.branch, cwd=tmp_path / "origin") == plan.commit
        heard = (tmp_path / "heard").read_text()
        for part in (f"--head {plan.branch}", "--base main", "--draft", "test -e f", "f (A and B): the user left"):
            assert part in heard
        assert "only-for-these-tests" not in heard
        assert repo.git("config", "--local", "--list") == config

    def test_from_a_fork_the_head_has_its_owner_and_file_names_are_no_markup(self, repo, tmp_path):
        plan = repo.run(command("A", "touch @someone '#1\r![x](y)'")).plan
        repo.git("remote", "set-url", "origin", "git@example.test:me/project.git")
        repo.git("config", f"url.{tmp_path}/origin.insteadOf", "git@example.test:me/project.git")
        repo.git("remote", "add", "upstream", "https://example.test/them/project")
        repo.system().pull_request()
        heard = (tmp_path / "heard").read_text()
        assert f"--head me:{plan.branch}" in heard
        assert "## Changed files\n\n    #1\\n![x](y)\n    @someone\n" in heard

    def test_a_refusal_says_how_far_it_got(self, repo, done, tmp_path, monkeypatch):
        install(monkeypatch, tmp_path / "bin", "gh", "echo not logged in >&2; exit 4")
        with pytest.raises(PlaitError, match="no remote 'upstream'"):
            repo.system().pull_request(remote="upstream")
        with pytest.raises(PlaitError, match="is pushed, but gh failed: not logged in"):
            repo.system().pull_request()


@pytest.mark.parametrize("has_moved", [False, True])
def test_the_report_says_when_what_was_applied_is_not_what_passed_the_check(repo, has_moved):
    repo.run(command("a", "touch a"), check="test ! -e mine")
    if has_moved:
        repo.commit({"mine": ""})
    repo.plait("apply", "--unchecked")
    assert ("applied UNCHECKED" in repo.plait("status").stdout) == has_moved
