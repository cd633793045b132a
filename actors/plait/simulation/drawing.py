"""How Hypothesis draws a scenario. The first choice of each list is the plainest, which a failure shrinks to."""

from typing import TypeVar, get_args

from hypothesis import strategies as st
from msgspec.structs import replace

from plait.simulation.scenario import AMPLE, Action, Break, Fault, FaultKind, Job, Presence, Scenario, Work
from plait_protocol.settings import Settings
from plait_protocol.values import Plan, SubtaskSpec

T = TypeVar("T")

STEPS_PER_SUBTASK = 45  # about; faults are spread over a run

_ACTIONS: tuple[Action, ...] = (*("own_edit",) * 6, "shared_append", "read", "risky_command", *get_args(Action))
_FAULTS: tuple[FaultKind, ...] = (*get_args(FaultKind), *("kill", "actor_crash", "late_message", "double_message") * 2)


class _Dice:
    """Many small choices from one draw, since each of Hypothesis's own costs more than a simulated step."""

    def __init__(self, drawn: bytes) -> None:
        self._bytes = iter(drawn)

    def pick(self, *options: T) -> T:
        return options[next(self._bytes) % len(options)]

    def rarely(self, one_in: int) -> bool:
        return next(self._bytes) % one_in == one_in - 1


def _bytes(size: int) -> st.SearchStrategy[bytes]:
    return st.binary(min_size=size, max_size=size)


_WORKS = st.lists(_bytes(11), min_size=1, max_size=6)
_JOB = st.tuples(
    _bytes(24), _WORKS, st.sampled_from((0, 4, 4, 4, 4)).flatmap(lambda n: st.lists(_bytes(11), min_size=n, max_size=n))
)
_DRAWS = st.tuples(
    _bytes(8),
    _JOB,
    st.sampled_from((0, 0, 0, 1, 2)).flatmap(lambda n: st.lists(_JOB, min_size=n, max_size=n)),
    st.lists(_bytes(4), max_size=12),
    st.one_of(st.just(b""), _bytes(61), _bytes(127)),
)

JobDraw = tuple[bytes, list[bytes], list[bytes]]


def scenarios(plan: Plan | None = None, settings: Settings | None = None) -> st.SearchStrategy[Scenario]:
    """What is given is fixed, and the rest is drawn."""

    def build(drawn: tuple[bytes, JobDraw, list[JobDraw], list[bytes], bytes]) -> Scenario:
        world, first, more, faults, delays = drawn
        dice = _Dice(world)
        only_kills = dice.rarely(6)
        limits = Settings(
            parallel=dice.pick(3, 1, 2, 4),
            conversation_calls=dice.pick(None, None, 1, 2),
            system_calls=dice.pick(None, None, 1, 3),
            system_subtasks=dice.pick(None, None, 1, 2),
        )
        jobs = tuple(_job(job, plan, settings, limits, only_kills) for job in (first, *more))
        steps = STEPS_PER_SUBTASK * sum(len(job.works) for job in jobs)
        struck = (
            Fault(int.from_bytes(f[:2]) % steps, "kill" if only_kills else _FAULTS[f[2] % len(_FAULTS)], f[3])
            for f in faults
        )
        user: Presence = dice.pick("prompt", "prompt", "prompt", "at_pauses", "at_pauses", "absent")
        return Scenario(jobs, tuple(struck), delays, dice.pick(*range(256)), "at_pauses" if only_kills else user)

    return _DRAWS.map(build)


def _job(drawn: JobDraw, plan: Plan | None, settings: Settings | None, limits: Settings, only_kills: bool) -> Job:
    dice, rolls = _Dice(drawn[0]), drawn[1] + drawn[2]
    if plan:
        works = [_work(_Dice(rolls[n % len(rolls)]), spec) for n, spec in enumerate(plan.subtasks)]
    else:
        works = [_work(own := _Dice(roll), _spec(own, n)) for n, roll in enumerate(rolls)]
    ids = [work.spec.id for work in works]
    breaks = []
    for _ in range(dice.pick(0, 0, 0, 0, 0, 1, 1, 2)):
        between = tuple(dict.fromkeys((dice.pick(*ids), dice.pick(*ids))))
        menders = [work.spec.id for work in works if between[0] in work.spec.deps]
        breaks.append(Break(between, dice.pick(None, *menders)))
    drawn_settings = replace(
        limits,
        model="simulated",
        budget=AMPLE if only_kills else dice.pick(AMPLE, AMPLE, AMPLE, 0, 6_000, 14_000, 30_000),
        schedule="layers" if only_kills else dice.pick("layers", "eager"),
        review=dice.pick("confirm", "off") if only_kills else dice.pick("auto", "confirm", "off"),
        yes=dice.rarely(3),
        check=dice.pick("check", "check", "check", ""),
        context_window=dice.pick(128_000, 128_000, 128_000, 4_000),
        max_rounds=dice.pick(60, 60, 60, 60, 60, 3),
        max_output=4096,
    )
    return Job(
        works=tuple(works),
        settings=settings or drawn_settings,
        conversation=dice.pick(0, 1),
        planner="none"
        if plan
        else dice.pick(
            "none", "none", "none", "none", *("right",) * 5, "wrong_once", "wrong_once", "always_wrong", "silent"
        ),
        reviewer=dice.pick("able", "able", "second_try", "boasts", "keeps_a"),
        place=dice.pick(*("worktrees",) * 20, "no_git", "no_worktree"),
        breaks=tuple(breaks),
        resumes=dice.pick(0, 1, 2),
    )


def _spec(dice: _Dice, number: int) -> SubtaskSpec:
    mask = dice.pick(*range(256)) & dice.pick(*range(256))
    deps = tuple(f"t{earlier}" for earlier in range(number) if mask >> (earlier % 8) & 1)
    id = f"t{number}"
    return (
        SubtaskSpec(id, run=f"codemod {id}", deps=deps)
        if dice.rarely(12)
        else SubtaskSpec(id, f"Work on {id}", deps=deps)
    )


def _work(dice: _Dice, spec: SubtaskSpec) -> Work:
    turns = tuple(dice.pick(*_ACTIONS) for _ in range(dice.pick(0, 2, 2, 3, 3, 4)))
    return Work(spec, turns if dice.rarely(10) else ("own_edit", *turns), fails=dice.rarely(20))
