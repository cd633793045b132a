import random
from collections import Counter
from itertools import combinations, permutations

import pytest

from plait.core.merger.blame import Blame


def blame(deps, red):
    """The verdict, and how often each set was run. All the steps together had failed twice before."""
    runs = Counter()

    def run(trial):
        steps, confirm = trial
        runs[frozenset(steps)] = 2 if confirm else max(runs[frozenset(steps)], 1)
        return not red(set(steps))

    return Blame(list(deps), deps).advance(run), runs


def named(deps, red):
    return set(blame(deps, red)[0].culprits)


def breaks(*sets):
    return lambda steps: any(set(broken) <= steps for broken in sets)


def independent(count):
    return dict.fromkeys(range(count), ())


def closure(deps, steps):
    return frozenset(steps).union(*(closure(deps, deps[step]) for step in steps))


def test_any_step_or_pair_among_sixteen_is_proven_within_twelve_runs():
    """With the first failure and its rerun, that makes fourteen checks."""
    for culprits in (*combinations(range(16), 1), *combinations(range(16), 2)):
        verdict, runs = blame(independent(16), breaks(culprits))
        assert (verdict.culprits, runs.total() <= 12) == (culprits, True)


@pytest.mark.parametrize(
    ("count", "broken"),
    [(72, [(66,), (70,)]), (100, [(97, 99)]), (100, [(80, 95), (90, 99)]), (100, [(n,) for n in range(100)])],
)
def test_late_culprits_in_a_long_plan_are_found_by_bisection(count, broken):
    verdict, runs = blame(independent(count), breaks(*broken))
    assert verdict.culprits in broken
    assert runs.total() <= (30 if len(broken) < 3 else 70)


def test_a_subtask_is_blamed_alone_only_if_it_fails_with_just_its_dependencies():
    deps = {"a": (), "b": (), "c": ("a",), "d": ()}
    assert named(deps, breaks("ac")) == {"c"}
    assert named(deps, breaks("bc")) == {"b", "c"}


def test_three_that_fail_only_together_convict_nobody_and_are_the_smallest_failing_set():
    assert blame(independent(12), breaks((2, 5, 9)))[0] == ((), (2, 5, 9))


def test_a_red_base_convicts_nobody_after_one_trial():
    verdict, runs = blame(independent(12), lambda steps: True)
    assert (verdict, runs.total()) == (((), ()), 2)


@pytest.mark.parametrize("fixer_deps", [("r",), ()], ids=["its dependent", "a sibling"])
@pytest.mark.parametrize("culprits", [{"x"}, {"x", "y"}], ids=["one", "a pair"])
def test_a_break_that_a_later_subtask_fixed_is_never_named(fixer_deps, culprits):
    for order in (order for order in permutations("rmxyz") if order.index("r") < order.index("m")):
        deps = {id: fixer_deps if id == "m" else () for id in order}
        assert named(deps, lambda steps: ("r" in steps and "m" not in steps) or culprits <= steps) == culprits, order


def test_a_culprit_that_builds_on_a_fixed_layer_is_named_and_the_layer_is_not():
    deps = {"r": (), "m": ("r",), "x": ("r",), "z": ()}
    assert named(deps, lambda steps: ("r" in steps and "m" not in steps) or "x" in steps) == {"x"}


def test_every_verdict_is_one_that_brute_force_finds_and_was_seen_to_be_so():
    for seed in range(1500):
        draw = random.Random(seed)
        count = draw.randint(1, 12)
        deps = {n: tuple(m for m in range(n) if draw.random() < 0.15) for n in range(count)}
        broken = [draw.sample(range(count), min(count, draw.choice((1, 2, 2, 3)))) for _ in range(draw.randint(1, 3))]
        red = breaks(*broken)
        parts = {(a,): [closure(deps, deps[a])] for a in deps}
        parts |= {pair: [closure(deps, [one]) for one in pair] for pair in combinations(deps, 2)}
        oracle = [ids for ids in parts if red(closure(deps, ids)) and not any(map(red, parts[ids]))]
        verdict, runs = blame(deps, red)
        assert all(closure(deps, steps) == steps for steps in runs), seed
        assert red(set(verdict.failing)) and runs[frozenset(verdict.failing)] == 2, seed
        if verdict.culprits:
            assert verdict.culprits in oracle and set(verdict.failing) == closure(deps, verdict.culprits), seed
            assert all(part in runs for part in parts[verdict.culprits]), seed
        else:
            assert any(len(each) == 3 for each in broken), seed
