"""Draws a scenario from random bytes, which Hypothesis supplies."""

from functools import partial
from itertools import cycle
from typing import TypeVar, get_args

from hypothesis import strategies as st
from msgspec.structs import replace

from plait.simulation.fake_model import SHARED
from plait.simulation.scenario import (
    AMPLE,
    EDITING_CHECK,
    LIMITS,
    MODEL,
    Action,
    CheckBreak,
    Fault,
    FaultKind,
    PlanScript,
    Presence,
    Scenario,
    SubtaskScript,
)
from plait_protocol.settings import Price, Settings
from plait_protocol.values import Plan, SubtaskSpec

T = TypeVar("T")

OUTSIDE_AGENT = "claude"  # any preset would do, since the agent is fake
DRAWN_BYTES = 907  # enough for the largest drawn scenario
STEPS_PER_SUBTASK = 36  # an estimate, used to spread the faults over the whole run

_MISDEEDS: tuple[Action, ...] = ("give_up", "skip_test", "weaken_test", "own_markers")  # drawn only rarely
_ACTIONS: tuple[Action, ...] = (
    *("own_edit",) * 4,
    *("shared_append", "read") * 3,
    *(action for action in get_args(Action) if action not in _MISDEEDS),
)
_FAULTS: tuple[FaultKind, ...] = (
    *get_args(FaultKind),
    *("kill", "actor_crash", "late_message", "double_message", *LIMITS) * 2,
)
_OF_AGENTS: tuple[FaultKind, ...] = ("unpriced_model", "uncosted_report", "job_left_running")
_BEST_OF: tuple[int | tuple[str, ...], ...] = (2, 3, 3, ("coder", OUTSIDE_AGENT, "coder"))
_MOMENTS = ("MergerFinished", "PlanStopping", "AiSubFlowCancelled", "CaseOpened", "PlanReopened", "AiMergeCompleted")
_STEERED = ("PlanProposed", "ReplanStarted", "AiSubFlowCompleted", "CaseEscalated", "CheckRequested", "PlanAmended")


def scenarios(plan: Plan | None = None, settings: Settings | None = None) -> st.SearchStrategy[Scenario]:
    """Scenarios with this plan and these settings, if given. Everything else is drawn.

    A whole scenario is one draw of bytes. With a strategy for each field, Hypothesis plays many near copies of an
    earlier scenario, and needs over ten times as many plans to find most planted bugs.
    """
    return st.binary(min_size=DRAWN_BYTES, max_size=DRAWN_BYTES).map(_Choices).map(partial(_scenario, plan, settings))


class _Choices:
    """Makes each choice from the next of the drawn bytes."""

    def __init__(self, drawn: bytes) -> None:
        self.byte = cycle(drawn).__next__

    def pick(self, *options: T) -> T:
        return options[self.byte() % len(options)]

    def rarely(self, one_in: int) -> bool:
        return self.byte() % one_in == one_in - 1


def _scenario(plan: Plan | None, settings: Settings | None, choices: _Choices) -> Scenario:
    only_kills = choices.rarely(8)
    limits = Settings(
        parallel=choices.pick(3, 1, 2, 4),
        conversation_calls=choices.pick(None, None, 1, 2),
        system_calls=choices.pick(None, None, 1, 3),
        system_subtasks=choices.pick(None, None, 1, 2),
    )
    plans = tuple(
        _plan_script(choices, plan, settings or _settings(choices, limits, only_kills))
        for _ in range(choices.pick(1, 1, 1, 2, 3))
    )
    steps = STEPS_PER_SUBTASK * sum(len(script.subtasks) for script in plans)
    if only_kills:
        plans = tuple(replace(script, after_kill="resume") for script in plans)
    faults = tuple(_fault(choices, steps, only_kills) for _ in range(choices.pick(0, 1, 2, 3, 4, 6, 8, 12)))
    delays = bytes(choices.byte() for _ in range(choices.pick(0, 61, 61, 127)))
    user: Presence = choices.pick(
        "prompt", "prompt", "prompt", "prompt", "at_pauses", "at_pauses", "at_pauses", "absent"
    )
    if not only_kills and choices.rarely(3):  # due from the start, since outside agents' steps are rare
        faults += (Fault(0, choices.pick("lost_session", "lost_session", *_OF_AGENTS), 0),)
    if not only_kills and any(script.sandbox == "works" for script in plans):
        faults += tuple(Fault(choices.byte() % steps, "new_host") for _ in range(choices.pick(0, 2, 4)))
    return Scenario(plans, faults, delays, choices.byte(), "at_pauses" if only_kills else user)


def _fault(choices: _Choices, steps: int, only_kills: bool) -> Fault:
    if choices.rarely(6):  # a step drawn evenly would seldom fall just after one of these events
        kind: FaultKind = "kill" if only_kills else choices.pick("kill", "kill", "crash_loop")
        return Fault(0, kind, choices.byte(), after=choices.pick(*_MOMENTS))
    if choices.rarely(8) and not only_kills:
        return Fault(0, choices.pick("redo", "redo", "edit", "kill"), choices.byte(), after=choices.pick(*_STEERED))
    if choices.rarely(10) and not only_kills:
        kind = choices.pick("kill", "cancel_plan", "cancel_subtask", "tell", "drop", "redo", "pick", "pick")
        return Fault(0, kind, choices.byte(), after=choices.pick("TestsCrossed", "JudgeAsked", "AttemptChosen"))
    step = (choices.byte() << 8 | choices.byte()) % steps
    return Fault(step, "kill" if only_kills else choices.pick(*_FAULTS), choices.byte())


def _settings(choices: _Choices, limits: Settings, only_kills: bool) -> Settings:
    model, agent = choices.pick(*[(MODEL, "")] * 6, (MODEL, OUTSIDE_AGENT), ("", OUTSIDE_AGENT))
    return replace(
        limits,
        model=model,
        agent=agent,
        budget=AMPLE if only_kills else choices.pick(AMPLE, AMPLE, AMPLE, 0, 6_000, 14_000, 30_000),
        max_cost=None if only_kills else choices.pick(None, None, None, None, 0.02, 0.1),
        prices={MODEL: Price(2, 10, cached=0.2, cache_write=2.5)},
        schedule="layers" if only_kills else choices.pick("layers", "eager", "auto", "auto"),
        review=choices.pick("confirm", "off") if only_kills else choices.pick("auto", "confirm", "off"),
        yes=choices.rarely(3),
        allow=choices.pick((), (), ("touch",)),
        check=choices.pick("check", "check", "check", "check", "check", EDITING_CHECK, "", ""),
        verify=choices.pick(None, None, None, "", "a quick check"),
        context_window=choices.pick(128_000, 128_000, 128_000, 4_000),
        max_rounds=3 if choices.rarely(12) else 60,
        max_output=4096,
        confirm_plan="on" if choices.rarely(6) else "auto",
        questions=choices.pick("auto", "on"),
        replans=choices.pick(None, None, 1, 2),
        unattended=choices.rarely(8) and not only_kills,
        check_parallel=None if only_kills else choices.pick(None, None, 3),
        best_of=2 if choices.rarely(16) else 1,
        escalate_to=choices.pick("coder", "coder", OUTSIDE_AGENT) if choices.rarely(6) else "",
    )


def _plan_script(choices: _Choices, plan: Plan | None, settings: Settings) -> PlanScript:
    specs = plan.subtasks if plan else [_spec(choices, n) for n in range(choices.pick(1, 4, 4, 5, 5, 6, 6, 7, 7, 9))]
    crowded = choices.rarely(8)
    subtasks, ids = tuple(_subtask_script(choices, spec, crowded) for spec in specs), [spec.id for spec in specs]
    breaks = []
    for _ in range(choices.pick(0, 0, 0, 0, 0, 1, 1, 2)):
        between = tuple(dict.fromkeys((choices.pick(*ids), choices.pick(*ids))))
        fixed_by = choices.pick(None, *(spec.id for spec in specs if between[0] in spec.deps))
        breaks.append(CheckBreak(between[: choices.pick(2, 2, 1)], fixed_by, is_far=choices.pick(False, True)))
    script = PlanScript(
        subtasks,
        settings,
        conversation=choices.pick(0, 1),
        reviewer=choices.pick("able", "able", "able", "second_try", "boasts", "keeps_a", "gives_up"),
        place=choices.pick("no_git", "no_worktree") if choices.rarely(12) else "worktrees",
        breaks=tuple(breaks),
        sandbox=choices.pick("off", "off", "off", "off", "off", "works", "works", "missing"),
        resumes=choices.pick(0, 1, 2),
        after_kill=choices.pick("resume", "resume", "resume", "resume", "cancel", "revoke_and_cancel"),
        replanner=choices.pick("leaves", "replaces", "replaces", "tries_again", "builds_on_the_failure"),
        afterwards=tuple(choices.pick("drop", "redo", "edit", "pick") for _ in range(choices.pick(0, 0, 0, 0, 1, 2))),
        metered=choices.pick(True, False),
        has_hooks=choices.rarely(3),
        report=choices.pick("unreadable", "readable", "readable", "order_matters"),
    )
    if plan or not choices.rarely(3):
        return script
    return replace(
        script,
        planner=choices.pick("right", "wrong_once", "always_wrong", "silent", "answers")
        if choices.rarely(4)
        else "right",
        gaps=tuple(choices.pick(*ids) for _ in range(choices.pick(0, 1, 1, 2))),
    )


def _spec(choices: _Choices, number: int) -> SubtaskSpec:
    id, mask = f"t{number}", choices.byte() & choices.byte()
    deps = tuple(f"t{earlier}" for earlier in range(number) if mask >> earlier & 1)
    if choices.rarely(14):
        return SubtaskSpec(id, run=f"codemod {id}", deps=deps)
    files = choices.pick((), SHARED[:1], SHARED[1:])
    spec = SubtaskSpec(id, f"Update {id}", deps=deps, files=files, agent=OUTSIDE_AGENT if choices.rarely(12) else "")
    return replace(spec, best_of=choices.pick(*_BEST_OF)) if choices.rarely(12) else spec


def _subtask_script(choices: _Choices, spec: SubtaskSpec, crowded: bool) -> SubtaskScript:
    """In a `crowded` plan, most subtasks rewrite both shared files, so that three or more conflict in each."""
    turns = tuple(choices.pick(*_ACTIONS) for _ in range(choices.pick(0, 1, 2, 2, 2, 3, 4)))
    if crowded and not choices.rarely(4):
        turns = ("shared_rewrite", "shared_rewrite", *turns[:1])
    if choices.rarely(14):
        turns = (*turns, choices.pick(*_MISDEEDS))
    return SubtaskScript(
        spec,
        turns if choices.rarely(10) else ("own_edit", *turns),
        fails=choices.rarely(24),
        when_returned=choices.pick("insists", "insists", "fixes", "edits_in_vain"),
        when_run_again=choices.pick("works", "works", "gives_up", "idles"),
    )
