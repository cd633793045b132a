"""What `diff` and `apply` say that they bring, and whether a plan counts as applied."""

import json
import subprocess

import pytest

from plait import PlaitError
from plait_protocol.commands import Apply, Diff
from support.sample import command, plan


def follow_up(system, run, **options):
    return system.wait(system.submit(plan(command("A", run)), conversation_id="chat", **options)).plan


def applied(system):
    listed = [bool(each.applied) for each in system.plans()]
    assert listed == [bool(system.status(each.id).plan.applied) for each in system.plans()]
    return listed


@pytest.fixture
def system(repo):
    return repo.system()


@pytest.mark.parametrize("squash", [False, True])
def test_the_diff_is_what_lands(repo, system, squash):
    follow_up(system, "echo 1 > first")
    second = follow_up(system, "echo 2 > second")
    repo.git("switch", "--quiet", second.branch)
    repo.commit({"by hand": "3\n"})
    repo.git("switch", "--quiet", "main")
    before, shown = repo.commit({"first": "1\n", "mine": ""}), system.diff()
    reply = system.send(Apply(squash=squash))
    assert shown.strip() == repo.git("diff-tree", "-p", before, "HEAD")
    assert (reply.branch, reply.changed_files, reply.findings) == ("main", ("by hand", "second"), ())
    assert "applied already" in system.send(Diff()).note


def test_a_plan_whose_work_is_all_dropped_is_not_said_to_be_in_the_checkout(repo):
    repo.run(command("A", "touch a"))
    repo.plait("drop", "A")
    repo.plait("resume", status=4)
    assert "has no work" in repo.plait("apply").stdout


def test_the_diff_of_a_conflicting_plan_says_so(repo, system):
    follow_up(system, "echo theirs > README.md")
    repo.commit({"README.md": "mine\n"})
    reply = system.send(Diff())
    assert "+theirs" in reply.text and "<<<" not in reply.text and "your branch in README.md" in reply.note


def test_diff_takes_stat_and_paths_from_where_it_is_run(repo, system):
    repo.commit({"sub/old": ""})
    done = follow_up(system, "echo 1 | tee top sub/inner")
    assert "2 files changed" in repo.plait("diff", "--stat").stdout
    for arguments in (["sub"], [done.id, "--", "sub/inner"], ["-C", "sub", "inner"], ["-C", "sub", "."]):
        shown = repo.plait("diff", *arguments).stdout
        assert "sub/inner" in shown and "top" not in shown
    assert "no plan" in repo.plait("diff", "nonsense", status=1).stderr


def test_apply_names_another_branchs_commits_and_the_signing_that_it_skips(repo, system):
    repo.git("switch", "--quiet", "--create", "experiment")
    repo.commit({"unfinished": ""}, "Try something")
    follow_up(system, "touch a")
    repo.git("switch", "--quiet", "main")
    repo.git("config", "commit.gpgSign", "true")
    assert "experiment" in system.send(Diff()).note
    said = json.loads(repo.plait("apply", "--json").stdout)
    assert [found["kind"] for found in said["findings"]] == ["other_commits", "unsigned_commits"]
    assert "Try something" in said["findings"][0]["detail"]
    assert (said["branch"], said["changed_files"]) == ("main", ["a", "unfinished"])


@pytest.mark.parametrize("way", ["apply", "squash", "git merge", "git merge --squash"])
def test_applied_follows_git_for_a_plan_and_those_that_it_carried(repo, system, way):
    follow_up(system, "echo 1 > f")
    second, before = follow_up(system, "echo 2 > f"), repo.commit({"mine": ""})
    assert applied(system) == [False, False]
    if way.startswith("git"):
        repo.git(*way.split()[1:], "--quiet", second.branch)
        repo.commit()
    else:
        system.apply(squash=way == "squash")
    repo.commit({"f": "edited since\n"})
    assert applied(system) == [True, True]
    repo.git("reset", "--quiet", "--hard", before)
    assert applied(system) == [False, False]
    system.apply()
    assert repo.files("HEAD")["f"] == "2\n"


def test_being_on_a_plans_branch_applies_nothing(repo, system):
    first = follow_up(system, "touch a")
    repo.git("switch", "--quiet", follow_up(system, "touch b").branch)
    assert applied(system) == [False, False]
    for plan_id in (None, first.id):
        with pytest.raises(PlaitError, match="Plait's own branch"):
            system.apply(plan_id)


def test_a_follow_up_applies_after_the_plan_beneath_it_was_squashed(repo, system):
    first = follow_up(system, "echo 1 > f")
    follow_up(system, "echo 2 > f")
    system.apply(first.id, squash=True)
    assert applied(system) == [False, True]
    system.apply(squash=True)
    assert repo.files("HEAD")["f"] == "2\n"


def test_a_follow_up_during_a_run_is_refused_unless_it_has_a_base(system):
    running = system.submit(plan(command("A", "sleep 100")), conversation_id="chat")
    with pytest.raises(PlaitError, match=f"plait cancel {running}"):
        follow_up(system, "touch b")
    assert follow_up(system, "touch b", base="HEAD").status == "done"


def test_a_follow_up_builds_on_a_plan_whose_check_failed(repo, system):
    failed = follow_up(system, "touch a", settings={"check": "false"})
    after = follow_up(system, "touch b")
    assert failed.status == "error" and {"a", "b"} <= repo.files(after.branch).keys()
    assert any(f"builds on plan {failed.id}" in warning for warning in after.warnings)


def test_a_follow_up_after_a_late_retry_is_refused_until_both_plans_are_applied(repo, system, tmp_path):
    specs = command("A", "touch a"), command("B", f"test -e {tmp_path}/go && touch b")
    first = system.wait(system.submit(plan(*specs), conversation_id="chat")).plan
    second = follow_up(system, "touch c")
    assert any("lacks the work of B" in warning for warning in second.warnings)
    (tmp_path / "go").touch()
    system.wait(system.resume(first.id, retry=True))
    for waiting in (first, second):
        with pytest.raises(PlaitError, match=f"plait apply {waiting.id}"):
            follow_up(system, "touch d")
        system.apply(waiting.id)
    assert set("abcd") <= repo.files(follow_up(system, "test -e b && touch d").branch).keys()


@pytest.mark.parametrize("way", ["fast-forward", "merge", "squash", "by hand"])
def test_a_reverted_plan_is_not_applied_and_apply_says_how_to_bring_it_back(repo, system, way):
    done = system.wait(system.submit(plan(command("A", "echo 1 > a"), command("B", "echo 2 > b")))).plan
    if way == "merge":
        repo.commit({"mine": ""})
    system.apply(squash=way == "squash")
    if way == "by hand":
        repo.git("rm", "--quiet", "a", "b")
    else:
        repo.git("revert", "--no-edit", *(["-m1"] if way == "merge" else []), "HEAD")
    repo.commit({"later": ""})
    system.clean()
    assert applied(system) == [False] and repo.git("branch", "--list", done.branch)
    with pytest.raises(PlaitError, match="reverted") as refused:
        system.apply()
    subprocess.run(str(refused.value).split("`")[1], shell=True, cwd=repo.root, check=True)
    repo.commit({"later": "still"})
    assert applied(system) == [True] and {"a", "b"} <= repo.files("HEAD").keys()


def test_a_plan_whose_file_has_moved_is_still_applied(repo, system):
    follow_up(system, "echo 1 > a")
    system.apply()
    repo.git("mv", "a", "b")
    repo.commit()
    assert applied(system) == [True]


def test_apply_reports_a_check_that_edits_the_merged_files(repo, system):
    follow_up(system, "touch a", settings={"check": "test ! -e mine || echo edited > mine"})
    repo.commit({"mine": ""})
    assert [(found.kind, found.path) for found in system.send(Apply()).findings] == [("check_changed_files", "mine")]


@pytest.mark.parametrize(("squash", "paths"), [(False, ["big", "mine"]), (True, ["mine"])])
def test_apply_reports_large_files_in_just_the_commits_that_it_brings(repo, system, squash, paths):
    follow_up(system, "head -c 2000000 /dev/zero > big")
    repo.git("switch", "--quiet", follow_up(system, "rm big").branch)
    repo.commit({"mine": bytes(3_000_000)})
    repo.git("switch", "--quiet", "main")
    assert [found.path for found in system.send(Apply(squash=squash)).findings] == paths


def test_apply_lists_a_name_with_line_breaks_on_one_line(repo, system):
    follow_up(system, "touch 'x\nNo findings.'")
    assert "  x\\nNo findings." in repo.plait("apply").stdout.splitlines()


@pytest.mark.parametrize("squash", [False, True])
@pytest.mark.parametrize("script", ["echo 2 > second", "sed -i s/9/second/ f", "true"])
def test_a_plan_that_was_reset_away_is_not_applied_with_its_follow_up(repo, system, script, squash):
    repo.commit({"f": "".join(f"{n}\n" for n in range(10))})
    first = follow_up(system, "sed -i s/0/first/ f")
    system.apply()
    follow_up(system, script)
    repo.git("reset", "--keep", "ORIG_HEAD")
    system.apply(squash=squash)
    assert applied(system) == [True, False]
    repo.plait("clean")
    assert repo.files(first.branch)["f"].startswith("first")
    system.apply(first.id)
    assert (repo.root / "f").read_text().startswith("first")


@pytest.mark.parametrize("squash", [False, True])
def test_nor_is_one_whose_lines_the_user_has_since_written_in_their_own_way(repo, system, squash):
    follow_up(system, "echo first > README.md")
    idle = follow_up(system, "true")
    system.apply(idle.id)
    follow_up(system, "touch second")
    repo.git("reset", "--keep", "ORIG_HEAD")
    repo.commit({"README.md": "mine\n"})
    system.apply(squash=squash)
    assert applied(system) == [True, False, False]


def test_a_follow_up_that_changed_nothing_is_reverted_with_the_work_beneath_it(repo, system):
    follow_up(system, "touch a")
    follow_up(system, "true")
    system.apply(squash=True)
    repo.git("revert", "--no-edit", "HEAD")
    assert applied(system) == [False, False]


@pytest.mark.parametrize("way", ["itself", "the earlier plan", "a squash"])
def test_a_follow_up_that_changes_nothing_offers_the_work_beneath_it(repo, system, way):
    first = follow_up(system, "touch a")
    idle = follow_up(system, "true", settings={"check": "test -e a"})
    assert f"plait apply {idle.id}" in repo.plait("status").stdout
    assert f"Ready: 1\n  {idle.id}" in repo.plait("status", "--all").stdout
    system.apply(first.id if way == "the earlier plan" else idle.id, squash=way == "a squash")
    assert applied(system) == [True, True]
    assert "Ready" not in repo.plait("status", "--all").stdout
