import pytest

from plait.core.addresses import COORDINATOR
from plait.core.configuration import Configuration
from plait.core.messages import Amend, Reopen, SetBudget
from plait.core.plan.lifecycle import (
    FinishStop,
    Release,
    SendToActor,
    TakeUp,
    Tidy,
    command_steps,
    has_lost_its_sandbox,
    resume_step,
    resumes_after,
)
from plait.core.plan.resume_settings import reloaded_settings
from plait_protocol import events as e
from plait_protocol.commands import Cancel, Deny, Drop, Resume
from plait_protocol.errors import PlaitError
from plait_protocol.fold import fold_plan
from plait_protocol.settings import Settings
from plait_protocol.values import Usage
from support.sample import agent, plan

SETTINGS = Settings(check="test", allow=("touch",))
TAKEN_UP = e.PlanTakenUp(SETTINGS, confined=True, standing_rules=("touch",))
STOPPING, PAUSED = e.PlanStopping("cancelled"), e.AiPlanPaused(("budget",))


def fold(*events):
    return fold_plan([e.PlanOpened("Do it", "m", "base", plan_id="p"), TAKEN_UP, *events])


def resume(*events, settings=SETTINGS, retry=False, flags=(), running=False):
    return resume_step(fold(*events), Configuration(settings), Resume("p", retry, dict(flags)), running=running)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (resume(), TakeUp(Configuration(SETTINGS), Reopen(False))),
        (resume(PAUSED, running=True), Release()),
        (resume(running=True, flags={"budget": 5}), SendToActor(COORDINATOR, SetBudget(SETTINGS.budget))),
        (resume(STOPPING, retry=True), FinishStop(TAKEN_UP, Reopen(False))),
        (resume(STOPPING, e.AiCompleted("error", "crashed")), FinishStop(TAKEN_UP, Reopen(False))),
        (
            resume(STOPPING, e.AiCompleted("error", "cancelled"), retry=True),
            TakeUp(Configuration(SETTINGS), Reopen(True)),
        ),
        (resume(e.AiCompleted("done"), retry=True), Tidy()),
        (
            resume(settings=Settings(check="other")),
            TakeUp(Configuration(Settings(check="other")), Reopen(False, recheck=True)),
        ),
    ],
)
def test_what_a_resume_does_next(step, expected):
    assert step == expected


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("limit", [{"budget": 9}, {"max_cost": 0.25}])
def test_a_limit_below_what_is_spent_is_refused(limit, running):
    spent = e.ModelCallEnded("planner", "m", Usage(5, 5), cost=0.5, agent="planner")
    with pytest.raises(PlaitError, match="Give a total"):
        resume(spent, settings=Settings(**limit), flags=limit, running=running)
    assert isinstance(resume(spent, settings=Settings(**limit)), TakeUp)


def test_a_plan_at_work_is_not_resumed():
    with pytest.raises(PlaitError, match="already running"):
        resume(running=True)


def test_only_cancelling_a_whole_plan_at_rest_runs_it_and_under_the_terms_that_it_had():
    assert command_steps(fold(), Cancel(), running=False) == [SendToActor(COORDINATOR, Cancel()), FinishStop(TAKEN_UP)]
    assert len(command_steps(fold(), Cancel(), running=True)) == 1
    assert len(command_steps(fold(), Cancel(subtask_id="a"), running=False)) == 1


def test_a_plan_that_has_just_ended_is_released_before_it_is_amended():
    ended = fold(e.AiCompleted("done"))
    assert command_steps(ended, Drop("a"), running=True) == [Release()]
    assert command_steps(ended, Drop("a"), running=False) == [SendToActor(COORDINATOR, Amend(Drop("a"), False))]


@pytest.mark.parametrize(("tool", "arguments", "steps"), [("run_unconfined", {}, 2), ("reach_host", {"host": "a"}, 1)])
def test_denying_what_a_plan_cannot_do_without_ends_it_at_rest_too(tool, arguments, steps):
    asked = e.AiApprovalRequired("id", tool, arguments, "high", "", "", agent=COORDINATOR.name)
    assert len(command_steps(fold(asked), Deny("id"), running=False)) == steps


STORED = Settings(model="m", base_url="http://wrong/v1")
ANSWERED = e.ModelCallEnded("planner", "m", Usage(5, 5), agent="planner")
PLANNED = e.AiPlanCreated((), plan(agent("a")), "given")
UNREACHABLE = e.AiSubTaskStatusChanged("error", "coder", "model_error", subtask_id="a")
CORRECTED = Settings(model="other", base_url="http://right/v1")


@pytest.mark.parametrize(
    ("events", "current", "expected"),
    [
        ([UNREACHABLE], CORRECTED, ("other", "http://right/v1")),
        ([ANSWERED, UNREACHABLE], CORRECTED, ("m", "http://right/v1")),
        ([ANSWERED], CORRECTED, ("m", "http://wrong/v1")),
        ([UNREACHABLE], Settings(model="other", provider="cloud"), ("m", "http://wrong/v1")),
    ],
)
def test_a_corrected_address_replaces_one_that_failed(events, current, expected):
    settings = reloaded_settings(fold(e.PlanTakenUp(STORED), PLANNED, *events), Configuration(current)).settings
    assert (settings.model, settings.base_url, settings.provider) == (*expected, "")


@pytest.mark.parametrize(
    ("decision", "running", "ended", "expected"),
    [
        (Deny("id"), False, False, True),
        (Drop("a"), False, False, True),
        (Drop("a"), True, False, False),
        (Drop("a"), False, True, False),
        (Cancel(subtask_id="a"), False, False, False),
    ],
)
def test_a_decision_resumes_only_an_unfinished_plan_at_rest_and_a_stop_never_does(decision, running, ended, expected):
    assert resumes_after([decision], running=running, ended=ended) == expected


@pytest.mark.parametrize(
    ("began_confined", "confined", "sandbox", "lost"),
    [
        (True, False, "auto", True),
        (True, False, "off", False),
        (True, True, "auto", False),
        (False, False, "auto", False),
    ],
)
def test_a_plan_that_began_in_a_sandbox_needs_one_until_it_is_turned_off(began_confined, confined, sandbox, lost):
    began = fold(e.PlanTakenUp(SETTINGS, confined=began_confined))
    assert has_lost_its_sandbox(began, Settings(sandbox=sandbox), confined=confined) == lost
