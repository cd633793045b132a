import base64
import json
import signal
import subprocess
import zlib

import psutil
import pytest

from bench.mutants import MUTANTS, mutated
from plait import UsageError
from plait.simulation import replay, simulate
from plait_protocol.settings import Settings
from support.sample import agent, command, plan


@pytest.mark.timeout(600)
def test_a_seeded_share_of_plans_shows_no_violation_and_meets_every_fault():
    findings = simulate(600, seed=1, workers=1)
    assert findings.failure is None, findings.failure
    assert [name for name, count in findings.faults.items() if not count] == []


def test_the_same_seed_gives_the_same_runs():
    assert simulate(15, seed=7, workers=1) == simulate(15, seed=7, workers=1)


def nobody_asks(event, report):
    assert event.type != "AiApprovalRequired", "nobody may ask"


def test_a_users_invariant_fails_shrinks_and_replays():
    failure = simulate(50, plan=plan(agent("only")), invariants=[nobody_asks]).failure
    assert failure.violation.startswith("nobody may ask")
    assert "FAULT" not in failure.timeline
    assert "AiApprovalRequired" in failure.timeline.splitlines()[-1]
    assert replay(failure.token, [nobody_asks]) == (failure.timeline, failure.violation)
    assert replay(failure.token)[1] is None


def test_a_token_of_another_version_is_refused_as_that():
    token = base64.urlsafe_b64encode(zlib.compress(b'{"jobs": [], "whims": 5}')).decode()
    with pytest.raises(UsageError, match=r"another version of Plait .*`plans`"):
        replay(token)


def test_a_users_own_plan_and_settings_are_what_is_simulated():
    seen = set()
    own = plan(agent("写", files=("a.py",)), agent("b", files=("a.py",)), command("c", "fmt", "b"))
    findings = simulate(
        20, plan=own, settings=Settings(budget=77_000), invariants=[lambda e, r: seen.add(e.subtask_id)]
    )
    assert (findings.failure, seen >= {"写", "b", "c"}) == (None, True)
    with pytest.raises(UsageError, match="CycleDetected"):
        simulate(1, plan=plan(agent("a", "a")))


def test_the_command_reports_its_counts_and_refuses_a_bad_token(project):
    report = json.loads(
        project.plait("simulate", "--runs", "5", "--plan", project.plan_file(agent("a")), "--json").stdout
    )
    assert report["plans"] >= 5 and report["events"]["AiPlanCreated"] and report["failure"] is None
    assert "replay token" in project.plait("simulate", "--replay", "nonsense", status=2).stderr


def test_a_terminated_simulation_leaves_no_worker(project):
    plan_file = project.plan_file(agent("a"))
    process = project.start("simulate", "--plan", plan_file, "--workers", "2", stderr=subprocess.PIPE)
    assert "of 1,000 plans" in process.stderr.readline()
    children = psutil.Process(process.pid).children()
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    assert children and psutil.wait_procs(children, timeout=60)[1] == []


@pytest.mark.parametrize("mutant", MUTANTS.values(), ids=MUTANTS)
def test_each_planted_bug_of_the_benchmark_still_fits_the_code(mutant):
    compile(mutated(*mutant), mutant[0], "exec")
    assert mutant[2] in mutated(*mutant)
