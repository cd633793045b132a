"""When a check runs, what it runs beside, and what it leaves behind."""

import asyncio
import subprocess
import sys

import pytest

from plait.adapters.checks.lock import check_lock
from plait.core import effects as fx
from plait.core.addresses import Address
from plait_protocol import events as e
from plait_protocol.settings import Settings
from support.sandboxes import needs_sandbox

A, B = Address.subtask("a"), Address.subtask("b")


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


def test_checks_with_no_holder_take_turns_each_on_its_own_commit(repo, effects, log):
    check = f"cat name >> '{log}'; git status; cat name >> '{log}'"
    results = effects().together(*(fx.Check(repo.commit({"name": name}), check) for name in "abc"))
    assert all(checked.passed for checked in results)
    assert sorted(log.read_text()[n : n + 2] for n in (0, 2, 4)) == ["aa", "bb", "cc"]


def test_parallel_checks_meet_each_in_its_own_worktree_and_slot_and_a_failure_is_not_run_again(repo, effects, log):
    check = f"echo $PLAIT_SLOT $PWD >> '{log}'; until [ $(wc -l < '{log}') = 3 ]; do sleep 0.01; done; cat name; false"
    trials = (fx.Check(repo.commit({"name": name}), check, parallel=True) for name in "abc")
    assert [checked.output for checked in effects(check_parallel=3).together(*trials)] == ["a", "b", "c"]
    slots, folders = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert (sorted(slots), len(set(folders))) == (["0", "1", "2"], 3)


@pytest.mark.parametrize(
    ("status", "again", "runs"),
    [(0, {}, 1), (0, {"run": 2}, 2), (1, {}, 2), (1, {"reuse_failure": True}, 1)],
)
def test_a_tree_is_checked_again_only_with_reason(repo, effects, log, status, again, runs):
    plan, check = effects(), f"echo >> '{log}'; echo edited > README.md; exit {status}"
    first = plan.do(fx.Check(repo.commit(), check))
    assert (first.tree, first.changed) == (repo.git("rev-parse", "HEAD^{tree}"), ("README.md",))
    assert plan.do(fx.Check(repo.commit(message="The same tree"), check, **again)) == first
    assert len(log.read_text()) == runs


def test_requests_for_one_tree_share_a_run_even_if_it_fails(repo, effects, log):
    results = effects().together(*[fx.Check(repo.commit(), f"echo >> '{log}'; false")] * 3)
    assert not any(checked.passed for checked in results) and len(log.read_text()) == 1


@pytest.mark.parametrize(
    ("later", "remembered"),
    [
        (lambda tree: e.PlanTakenUp(Settings(budget=5)), True),
        (lambda tree: e.PlanTakenUp(Settings(setup="true")), False),
        (lambda tree: e.PlanTakenUp(Settings(copy=(".env",))), False),
        (lambda tree: e.VerifyFinished("c", "false", False, "", tree), False),
    ],
)
def test_a_pass_outlives_a_resume_unless_something_has_changed(repo, effects, later, remembered):
    commit, tree = repo.commit(), repo.git("rev-parse", "HEAD^{tree}")
    history = [e.PlanTakenUp(Settings()), e.CheckFinished("c", "false", True, "", (), tree, ("x",)), later(tree)]
    checked = effects(history=history).do(fx.Check(commit, "false"))
    assert (checked.passed, checked.changed) == ((True, ("x",)) if remembered else (False, ()))


def test_verifies_run_side_by_side_and_one_that_fails_is_run_again_alone(repo, effects, tmp_path):
    port, refused = tmp_path / "port", tmp_path / "refused"
    check = f"mkdir '{port}' || {{ touch '{refused}'; exit 1; }}; "
    check += f"until [ -e '{refused}' ]; do sleep 0.01; done; rmdir '{port}'"
    plan, commits = effects(), {holder: repo.commit({"name": holder.id}) for holder in (A, B)}
    for holder, commit in commits.items():
        plan.open(holder, commit)
    results = plan.together(*(fx.Check(commit, check, holder=holder) for holder, commit in commits.items()))
    assert all(checked.passed for checked in results)


def test_a_check_that_waits_to_run_alone_keeps_new_ones_out_until_it_is_cancelled(tmp_path):
    async def enter(alone):
        async with check_lock(tmp_path, alone=alone) as (_, has_overlapped):
            return has_overlapped()

    async def scenario():
        async with check_lock(tmp_path, alone=False) as (_, has_overlapped):
            lone, late = asyncio.create_task(enter(True)), asyncio.create_task(enter(False))
            await asyncio.sleep(0)
            assert not (lone.done() or late.done() or has_overlapped())
            lone.cancel()
            assert await late and has_overlapped()
        assert not await enter(False)

    asyncio.run(scenario())


def test_another_process_counts_as_company_and_holds_nothing_once_killed(tmp_path):
    program = """
import asyncio, pathlib, sys
from plait.adapters.checks.lock import check_lock
async def main():
    async with check_lock(pathlib.Path(sys.argv[1]), alone=False):
        print(flush=True)
        input()
asyncio.run(main())
"""

    async def enter(alone):
        async with check_lock(tmp_path, alone=alone) as (_, has_overlapped):
            return has_overlapped()

    with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdin=-1, stdout=-1) as other:
        assert other.stdout.readline() and asyncio.run(enter(False))
        other.kill()
        assert not asyncio.run(enter(True))


def test_a_verify_takes_back_what_it_did_but_not_the_work_of_the_agent_or_of_setup(repo, effects):
    base = repo.commit({".gitignore": "cache\n", "gone": "g", "stamp": "old"})
    plan = effects(setup="printf set > stamp; touch made")
    path = plan.open(A, base)
    (path / "new").write_text("mine")
    check = "printf x | tee new stamp junk cache; rm gone; git add junk"
    checked = plan.do(fx.Check(base, check, holder=A))
    assert (checked.passed, checked.tree, checked.changed) == (True, "", ("gone", "new", "stamp"))
    left = {file.name: file.read_text() for file in path.iterdir() if file.name[0].islower()}
    assert left == {"new": "mine", "gone": "g", "stamp": "set", "made": "", "cache": "x"}
    assert set(repo.files(plan.do(fx.CommitWorktree(A, base, "Work")).commit)) - set(repo.files(base)) == {"new"}


@pytest.mark.parametrize(
    ("settings", "extra", "counts"),
    [
        ({}, "true", True),
        ({"copy": (".env",)}, "true", True),
        ({"copy": (".env",)}, "sleep 0.02; echo mine > .env", False),
        ({}, "touch cache", False),
        ({}, "mkdir empty", False),
        ({"setup": "cp README.md cache"}, "true", False),
    ],
)
def test_a_verify_speaks_for_its_tree_only_if_a_fresh_worktree_would_be_the_same(
    repo, effects, log, settings, extra, counts
):
    base, check = repo.commit({".gitignore": "cache\n.env\n", ".env": "user's"}), f"echo >> '{log}'"
    plan = effects(**settings)
    subprocess.run(f"echo work > README.md; {extra}", shell=True, cwd=plan.open(A, base), check=True)
    work = plan.do(fx.CommitWorktree(A, base, "Work"))
    assert plan.do(fx.Check(work.commit, check, holder=A)).tree == (work.tree if counts else "")
    assert plan.do(fx.Check(work.commit, check)).tree == work.tree
    assert len(log.read_text()) == (1 if counts else 2)


@needs_sandbox
@pytest.mark.parametrize(
    ("command", "counts"), [("true", True), ("echo 1 > /tmp/left", False), ("mkdir /tmp/plait-left", False)]
)
def test_a_verify_does_not_speak_for_its_tree_if_the_sandbox_kept_something(repo, effects, command, counts):
    plan, base = effects(confined=True), repo.commit()
    plan.open(A, base)
    plan.do(fx.RunCommand(A, "1", f"echo work > README.md; {command}", 1000, 30))
    work = plan.do(fx.CommitWorktree(A, base, "Work"))
    assert plan.do(fx.Check(work.commit, "true", holder=A)).tree == (work.tree if counts else "")


def test_a_pass_does_not_answer_for_a_worktree_that_has_been_edited(repo, effects):
    plan, base = effects(), repo.commit()
    assert plan.do(fx.Check(base, "test ! -e bad")).passed
    (plan.open(A, base) / "bad").touch()
    assert not plan.do(fx.Check(base, "test ! -e bad", holder=A)).passed


def test_what_a_verify_wrote_before_plait_was_killed_is_taken_back_on_resume(repo, effects):
    program = f"""
import asyncio, pathlib, runpy, sys
sys.path[:] = {sys.path!r}
from plait.core import addresses, effects
plan = runpy.run_path({__file__.replace("test_checks", "conftest")!r})["Effects"](pathlib.Path.cwd(), asyncio.Runner())
plan.do(effects.Check({(base := repo.commit())!r}, "touch junk; sleep 300", holder=addresses.Address.subtask("a")))
"""
    path = effects().open(A, base)
    with subprocess.Popen([sys.executable, "-c", program], cwd=repo.root) as host:
        while not (path / "junk").exists():
            assert host.poll() is None
        host.kill()
    assert effects().do(fx.Check(base, "test ! -e junk", holder=A)).passed


def test_a_commit_outlives_its_branch_and_gits_collector(repo, effects):
    plan, base = effects(), repo.commit()
    (plan.open(A, base) / "work").write_text("kept")
    work = plan.do(fx.CommitWorktree(A, base, "Work", "subtask/p/a"))
    repo.git("branch", "-D", "subtask/p/a")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--quiet", "--prune=now")
    assert repo.git("rev-parse", f"{work.commit}^{{tree}}") == work.tree


@pytest.mark.parametrize(
    ("command", "setup", "error"),
    [("false", "", False), ("no-such-program", "", True), ("kill -9 $$", "", True), ("true", "false", True)],
)
def test_a_check_that_gave_no_verdict_says_so(repo, effects, command, setup, error):
    checked = effects(setup=setup).do(fx.Check(repo.commit({"a": "a"}), command))
    assert (checked.passed, checked.error) == (False, error)
