"""How Hypothesis draws a scenario."""

from functools import partial
from itertools import cycle
from typing import TypeVar, get_args

from hypothesis import strategies as st
from msgspec.structs import replace

from plait.simulation.scenario import AMPLE, Action, Break, Fault, FaultKind, Job, Presence, Scenario, Work
from plait_protocol.settings import Price, Settings
from plait_protocol.values import Plan, SubtaskSpec

T = TypeVar("T")

DRAWN_BYTES = 509  # enough for the largest drawn scenario
STEPS_PER_SUBTASK = 36  # about, so that faults are spread over the whole run

_ACTIONS: tuple[Action, ...] = (*("own_edit",) * 4, *("shared_append", "read") * 3, *get_args(Action))
_FAULTS: tuple[FaultKind, ...] = (*get_args(FaultKind), *("kill", "actor_crash", "late_message", "double_message") * 2)


def scenarios(plan: Plan | None = None, settings: Settings | None = None) -> st.SearchStrategy[Scenario]:
    """What is given is fixed, and the rest is drawn.

    It is all one draw. Given many, Hypothesis spends three runs in four on near copies of an earlier one.
    """
    return st.binary(min_size=DRAWN_BYTES, max_size=DRAWN_BYTES).map(_Dice).map(partial(_scenario, plan, settings))


class _Dice:
    def __init__(self, drawn: bytes) -> None:
        self.byte = cycle(drawn).__next__

    def pick(self, *options: T) -> T:
        return options[self.byte() % len(options)]

    def rarely(self, one_in: int) -> bool:
        return self.byte() % one_in == one_in - 1


def _scenario(plan: Plan | None, settings: Settings | None, dice: _Dice) -> Scenario:
    only_kills = dice.rarely(8)
    limits = Settings(
        parallel=dice.pick(3, 1, 2, 4),
        conversation_calls=dice.pick(None, None, 1, 2),
        system_calls=dice.pick(None, None, 1, 3),
        system_subtasks=dice.pick(None, None, 1, 2),
    )
    jobs = tuple(
        _job(dice, plan, settings or _settings(dice, limits, only_kills)) for _ in range(dice.pick(1, 1, 1, 2, 3))
    )
    steps = STEPS_PER_SUBTASK * sum(len(job.works) for job in jobs)
    faults = tuple(
        Fault((dice.byte() << 8 | dice.byte()) % steps, "kill" if only_kills else dice.pick(*_FAULTS), dice.byte())
        for _ in range(dice.pick(0, 1, 2, 3, 4, 6, 8, 12))
    )
    delays = bytes(dice.byte() for _ in range(dice.pick(0, 61, 61, 127)))
    user: Presence = dice.pick("prompt", "prompt", "prompt", "prompt", "at_pauses", "at_pauses", "at_pauses", "absent")
    return Scenario(jobs, faults, delays, dice.byte(), "at_pauses" if only_kills else user)


def _settings(dice: _Dice, limits: Settings, only_kills: bool) -> Settings:
    return replace(
        limits,
        model="simulated",
        budget=AMPLE if only_kills else dice.pick(AMPLE, AMPLE, AMPLE, 0, 6_000, 14_000, 30_000),
        max_cost=None if only_kills else dice.pick(None, None, None, None, 0.02, 0.1),
        prices={"simulated": Price(2, 10, cached=0.2, cache_write=2.5)},
        schedule="layers" if only_kills else dice.pick("layers", "eager"),
        review=dice.pick("confirm", "off") if only_kills else dice.pick("auto", "confirm", "off"),
        yes=dice.rarely(3),
        allow=dice.pick((), (), ("touch",)),
        check=dice.pick("check", "check", "check", ""),
        context_window=dice.pick(128_000, 128_000, 128_000, 4_000),
        max_rounds=3 if dice.rarely(12) else 60,
        max_output=4096,
    )


def _job(dice: _Dice, plan: Plan | None, settings: Settings) -> Job:
    specs = plan.subtasks if plan else [_spec(dice, n) for n in range(dice.pick(1, 4, 4, 5, 5, 6, 6, 7, 7, 9))]
    works, ids = tuple(_work(dice, spec) for spec in specs), [spec.id for spec in specs]
    breaks = []
    for _ in range(dice.pick(0, 0, 0, 0, 0, 1, 1, 2)):
        between = tuple(dict.fromkeys((dice.pick(*ids), dice.pick(*ids))))
        breaks.append(Break(between, dice.pick(None, *(spec.id for spec in specs if between[0] in spec.deps))))
    job = Job(
        works,
        settings,
        conversation=dice.pick(0, 1),
        reviewer=dice.pick("able", "able", "second_try", "boasts", "keeps_a"),
        place=dice.pick("no_git", "no_worktree") if dice.rarely(12) else "worktrees",
        breaks=tuple(breaks),
        resumes=dice.pick(0, 1, 2),
    )
    if plan or not dice.rarely(3):
        return job
    return replace(
        job, planner=dice.pick("right", "wrong_once", "always_wrong", "silent") if dice.rarely(4) else "right"
    )


def _spec(dice: _Dice, number: int) -> SubtaskSpec:
    id, mask = f"t{number}", dice.byte() & dice.byte()
    deps = tuple(f"t{earlier}" for earlier in range(number) if mask >> earlier & 1)
    if dice.rarely(14):
        return SubtaskSpec(id, run=f"codemod {id}", deps=deps)
    return SubtaskSpec(id, f"Work on {id}", deps=deps)


def _work(dice: _Dice, spec: SubtaskSpec) -> Work:
    turns = tuple(dice.pick(*_ACTIONS) for _ in range(dice.pick(0, 1, 2, 2, 2, 3, 4)))
    return Work(spec, turns if dice.rarely(10) else ("own_edit", *turns), fails=dice.rarely(24))
