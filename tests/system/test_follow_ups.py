"""A conversation's plans build on one another, also past one that came to nothing or was changed afterwards."""

import pytest

from plait import PlaitError, System
from support.model_server import use
from support.sample import command, plan
from support.steps import decide, result, resume


@pytest.fixture
def first(repo):
    return repo.run(command("A", "touch a"), command("B", "touch b")).plan


def follow(repo, first, work, base=None, **settings):
    with System(repo.root) as system:
        return system.wait(system.submit(work, conversation_id=first.conversation_id, base=base, settings=settings))


def turned_down(repo, first):
    report = follow(repo, first, plan(command("S", "touch s")), confirm_plan="on")
    repo.plait("cancel")
    return report.plan


def asked(repo, first):
    return follow(repo, first, "Where is it?").plan


def idle(repo, first):
    return follow(repo, first, plan(command("S", "true"))).plan


@pytest.mark.parametrize("between", [turned_down, asked, idle])
def test_a_plan_that_merged_nothing_does_not_cut_the_conversation(repo, model, first, between):
    model.script = {"planner": [use("answer", text="There.")]}
    between(repo, first)
    assert "b/a" in repo.plait("diff").stdout
    third = follow(repo, first, plan(command("T", "touch t")))
    assert result(repo, third).keys() == {"README.md", *"abt"}
    assert [warning for warning in third.plan.warnings if "leaves out" in warning or "lacks" in warning] == []


def test_drop_and_apply_mean_the_last_plan_that_ran(repo, first):
    turned_down(repo, first)
    repo.plait("drop", "A")
    resume(repo, plan_id=first.id)
    repo.plait("apply")
    assert repo.files("HEAD").keys() == {"README.md", "b"}


def test_the_planner_is_not_told_of_changes_that_its_files_lack(repo, model, first):
    model.script = {"planner": [use("answer", text="There.")]}
    follow(repo, first, "Where is it?", base="HEAD")
    assert "earlier plans changed" not in model.requests[0].prompt


@pytest.mark.parametrize("verb", ["drop", "redo"])
def test_work_stays_while_a_follow_up_builds_on_it(repo, first, verb):
    second = follow(repo, first, plan(command("S", "touch s"))).plan
    refusal = repo.plait(verb, "A", "--plan", first.id, status=1).stderr
    assert f"Plan {second.id} builds on the work of A" in refusal and f"git branch -D {second.branch}" in refusal
    repo.git("branch", "-D", second.branch)
    repo.plait(verb, "A", "--plan", first.id)
    resume(repo, plan_id=first.id)
    assert "s" not in result(repo, follow(repo, first, plan(command("T", "touch t"))))


def test_a_follow_up_that_holds_dropped_work_is_not_delivered_unasked(repo, first):
    second, system = turned_down(repo, first), repo.system()
    system.drop("A", plan_id=first.id)
    assert "a" in result(repo, resume(repo, plan_id=second.id, settings={"confirm-plan": "off"}))
    assert "work of A that you have since taken out" in repo.plait("diff").stderr
    for verb in ("apply", "pr"):
        assert "work of A that you have since taken out" in repo.plait(verb, status=1).stderr
    repo.plait("apply", "--unchecked")
    assert repo.files("HEAD").keys() == {"README.md", *"abs"}


def test_work_that_is_dropped_to_settle_a_conflict_does_not_come_back_beneath_a_follow_up(repo):
    settings = {"review": "off", "check": "test ! -e bad -o -e more"}
    first = repo.run(command("A", "touch good"), command("B", "touch bad"), **settings).plan
    repo.plait("cancel")
    second = follow(repo, first, plan(command("C", "touch more")), **settings).plan
    assert repo.files(decide(repo, resume(repo, plan_id=first.id), "b").plan.branch).keys() == {"README.md", "good"}
    assert "work of B that you have since taken out" in repo.plait("apply", second.id, status=1).stderr
    assert "bad" not in result(repo, follow(repo, first, plan(command("T", "touch t"))))


def test_a_follow_up_does_not_leave_out_work_that_a_drop_displaced(repo, first):
    repo.system().drop("A")
    repo.plait("cancel")
    with pytest.raises(PlaitError, match="stopped before it merged B"):
        follow(repo, first, plan(command("S", "touch s")))


@pytest.mark.parametrize("way", ["merge", "--base"])
def test_dropped_work_beneath_a_branch_is_named_at_the_start_and_at_apply(repo, way):
    system = repo.system()
    first = system.wait(system.submit(plan(command("A", "touch a"), command("B", "touch b", "A")))).plan
    repo.git("branch", "kept", repo.git("commit-tree", "-p", first.branch, "-m", "On top", f"{first.branch}^{{tree}}"))
    system.drop("B")
    if way == "merge":
        second = system.merge(["kept"])
    else:
        second = system.submit(plan(command("C", "touch c")), base=f"subtask/{first.id}/B")
    assert f"work of B that you have taken out of plan {first.id}" in system.wait(second).plan.warnings[0]
    with pytest.raises(PlaitError, match="work of B that you have since taken out"):
        system.apply()


def test_withdrawn_work_is_named_before_the_advice_to_apply_unchecked(repo, first):
    second, system = turned_down(repo, first), repo.system()
    system.drop("A", plan_id=first.id)
    failed = resume(repo, plan_id=second.id, settings={"confirm-plan": "off", "check": "false"})
    assert failed.plan.check == "failed"
    assert "work of A that you have since taken out" in repo.plait("apply", status=1).stderr


def test_a_plan_is_not_amended_while_its_branch_is_the_users(repo, first):
    repo.git("switch", "--quiet", first.branch)
    with pytest.raises(PlaitError, match="is checked out"):
        repo.system().drop("A")
    mine = repo.commit({"mine": ""})
    repo.git("switch", "--quiet", "main")
    with pytest.raises(PlaitError, match="git branch -m"):
        repo.system().redo("A")
    assert (repo.system().status().plan.status, repo.git("rev-parse", first.branch)) == ("done", mine)


def test_a_branch_that_is_taken_after_a_drop_comes_with_the_way_out(repo, first):
    repo.system().drop("A")
    repo.git("switch", "--quiet", first.branch)
    assert f"Next:\n  git branch -m {first.branch} NAME" in repo.plait("resume", status=1).stderr
    repo.git("branch", "-m", first.branch, "mine")
    assert repo.files(resume(repo).plan.branch).keys() == {"README.md", "b"}


def test_a_flags_check_goes_on_until_another_flag_replaces_it(repo):
    repo.commit({"plait.toml": 'check = "true"\n'})
    first = repo.run(command("A", "touch a"), check="test -e a -a -e made", setup="touch made").plan
    second = follow(repo, first, plan(command("B", "touch b"))).plan
    assert second.check == "passed" and any("keeps the `check` of plan" in warning for warning in second.warnings)
    repo.plait("apply")
    assert follow(repo, first, plan(command("C", "touch c"))).plan.check_command == first.check_command
    assert follow(repo, first, plan(command("D", "touch d")), check="ls").plan.check_command == "ls"
    assert repo.run(command("E", "touch e")).plan.check_command == "true"


def test_work_that_changes_what_is_detected_does_not_change_its_follow_ups_check(repo):
    first = repo.run(command("A", "printf 'test:\\n\\ttest ! -e broken\\n' > Makefile")).plan
    assert follow(repo, first, plan(command("B", "mv Makefile gone"))).plan.check == "failed"
    with System(repo.root) as system:
        third = system.wait(system.submit(plan(command("C", "touch c")), base=system.status().plan.branch))
    assert third.plan.check_command == "make test"


def test_a_follow_up_in_another_package_has_both_checks(repo):
    repo.commit({"one/plait.toml": 'check = "test -e a"\n', "two/plait.toml": 'check = "true"\n'})
    with System(repo.root / "one") as system:
        first = system.wait(system.submit(plan(command("A", "touch one/a")))).plan
    with System(repo.root / "two") as system:
        second = system.submit(plan(command("B", "rm one/a")), conversation_id=first.conversation_id)
        assert system.wait(second).plan.check == "failed"


@pytest.mark.parametrize("is_applied", [False, True])
def test_an_earlier_plan_that_ran_again_can_be_brought_together_with_its_follow_up(repo, tmp_path, is_applied):
    first = repo.run(command("A", "touch a"), command("B", f"test -e '{tmp_path}/ready' && touch b")).plan
    second, system = follow(repo, first, plan(command("S", "touch s"))).plan, repo.system()
    if is_applied:
        system.apply(second.id)
    (tmp_path / "ready").touch()
    resume(repo, plan_id=first.id, retry=True)
    with pytest.raises(PlaitError, match="no commit has both") as refused:
        follow(repo, first, plan(command("T", "touch t")))
    system.wait(system.send(refused.value.remedies["Bring them together"]).plan_id)
    assert result(repo, follow(repo, first, plan(command("T", "touch t")))).keys() == {"README.md", *"abst"}
    earlier = system.service.store.fold(None).opened.earlier_work
    assert earlier.base == repo.git("rev-parse", "HEAD")


def test_the_diff_of_an_applied_follow_up_has_all_that_came_with_it(repo, first):
    follow(repo, first, plan(command("S", "touch s")))
    before = repo.plait("diff").stdout
    repo.plait("apply")
    assert repo.plait("diff").stdout == before and "b/a" in before
