"""How many checks blame takes, which it tries first, and which run at once."""

import random
from typing import NamedTuple

import pytest

from plait.core import effects as fx
from plait.core.messages import Done
from plait_protocol import events as e
from support.merging import CHECK, FAILED, PASSED, Merging, built, conflicted, step, together
from support.sample import agent


class Search(NamedTuple):
    named: list
    rounds: list  # the checks that ran at once, each time
    finished: e.MergerFinished | None


def breaks(*sets):
    return lambda check: any({f"t{n}" for n in each} <= set(check.commit.split("+")) for each in sets)


def search(subtasks, fails, output="it broke", **settings):
    """Every check takes the same time. As in the real runner, one that has passed is not run again."""
    specs = [agent(f"t{n}") for n in range(subtasks)] if isinstance(subtasks, int) else subtasks
    merger, rounds, passed = Merging(*specs, check=CHECK, review="off", **settings), [], set()
    merger.land(*(spec.id for spec in specs))
    merger.hear(e.CheckRequested())
    while checks := merger.work_until_checks():
        rounds += [fresh] if (fresh := [check for check in checks if check.commit not in passed]) else []
        for check in checks:
            passed |= set() if fails(check) else {check.commit}
            merger.receive(Done(check, fx.Checked(not fails(check), output)))
    named = [(c.subtask_a, c.subtask_b) for c in merger.events if isinstance(c, e.AiConflictDetected)]
    return Search(named, rounds, merger.last(e.MergerFinished))


@pytest.mark.parametrize("broken", [(1, 2, 3), (17, 52, 88), (0, 97, 98)])
def test_three_breaks_among_a_hundred_take_under_forty_checks(broken):
    found = search(100, breaks(*zip(broken)), unattended=True)
    assert sorted(found.named) == sorted((f"t{n}", None) for n in broken)
    assert (found.finished.check, len(found.rounds) < 40) == ("passed", True)


@pytest.mark.parametrize("output", ['File "t21.py", line 3', "FAILED tests/test_t21.py::test_sum"])
def test_whoever_wrote_a_file_that_the_failure_points_at_is_tried_first(output):
    found = search(32, breaks([21]), output)
    assert (found.named, len(found.rounds)) == ([("t21", None)], 6)


@pytest.mark.parametrize("culprits", [(9,), (9, 21), (9, 30)])
def test_a_failure_that_points_at_a_bystander_costs_checks_and_convicts_nobody_else(culprits):
    [named] = search(32, breaks(culprits), "t21.py:3: error").named
    assert tuple(filter(None, named)) == tuple(f"t{n}" for n in culprits)


class TestSideBySide:
    def test_a_pair_among_thirty_two_takes_seven_rounds_of_eight_in_place_of_sixteen(self):
        serial, parallel = (search(32, breaks([9, 22]), check_parallel=n) for n in (1, 8))
        assert serial.named == parallel.named == [("t9", "t22")]
        assert (len(serial.rounds), len(parallel.rounds), max(map(len, parallel.rounds))) == (16, 7, 8)

    def test_the_verdict_is_the_serial_one_and_its_proof_runs_alone(self):
        for seed in range(40):
            draw = random.Random(seed)
            count, at_once = draw.randint(2, 12), draw.randint(2, 6)
            specs = [agent(f"t{n}", *(f"t{m}" for m in range(n) if draw.random() < 0.15)) for n in range(count)]
            fails = breaks(*(draw.sample(range(count), draw.choice((1, 2))) for _ in range(draw.randint(1, 2))))
            found = search(specs, fails, check_parallel=at_once)
            assert found.named == search(specs, fails).named != [], seed
            assert max(map(len, found.rounds)) <= at_once, seed
            [proof] = found.rounds[-1]
            assert not proof.parallel, seed

    def test_checks_that_cannot_bear_company_blame_neither_the_base_nor_a_bystander(self):
        found = search(8, lambda check: check.parallel or breaks([5])(check), check_parallel=4)
        assert found.named == [("t5", None)]

    def test_a_red_base_is_still_reported_as_that(self):
        assert search(8, lambda check: True, check_parallel=4).finished.reason == "check_failed_on_base"

    def test_a_later_candidate_that_passes_sooner_waits_for_the_likelier_one(self):
        merger = conflicted("f", check=CHECK, check_parallel=2)
        merger.answer(fx.BuildCandidates("base+a", step("b")), built("one", "two", "three"))
        one, two = (fx.Check(commit, CHECK, parallel=True) for commit in ("one", "two"))
        assert merger.effects == [one, two]
        merger.receive(Done(two, PASSED))
        merger.answer(one, PASSED)
        assert merger.last(e.AiConflictResolved).commit == "one"

    def test_a_check_that_is_no_longer_needed_runs_on_until_the_plan_stops_or_its_process_ends(self):
        def with_a_spare_check():
            merger = conflicted("f", check=CHECK, check_parallel=2)
            merger.answer(fx.BuildCandidates("base+a", step("b")), built("one", "two"))
            merger.receive(Done(fx.Check("one", CHECK, parallel=True), PASSED))
            assert merger.last(e.AiConflictResolved).commit == "one"
            return merger

        (merger := with_a_spare_check()).hear(e.CheckRequested())
        spare = fx.Check("two", CHECK, parallel=True)
        for check in set(merger.work_until_checks()) - {spare}:
            merger.receive(Done(check, PASSED))
        assert merger.work_until_checks() == [spare] and not merger.last(e.MergerFinished)
        merger.answer(spare, FAILED)
        assert merger.last(e.MergerFinished).check == "passed"

        (merger := with_a_spare_check()).hear(e.PlanStopping("cancelled"))
        assert spare not in merger.effects
        (merger := with_a_spare_check()).resume()
        assert spare not in merger.effects

    def test_no_trial_is_stopped_and_none_joins_a_round_that_has_begun(self):
        (merger := Merging(*"abcdefgh", check=CHECK, review="off", check_parallel=4)).land(*"abcdefgh")
        merger.hear(e.CheckRequested())
        while checks := merger.work_until_checks():
            merger.receive(Done(checks[0], FAILED if together("c", "g")(set(checks[0].commit.split("+"))) else PASSED))
            if rest := [check for check in checks[1:] if check.parallel]:
                assert [check for check in merger.work_until_checks() if check.parallel] == rest
        assert len(merger.all(e.CheckRoundStarted)) > 1 and merger.last(e.AiConflictDetected).subtask_b == "g"

    def test_no_check_is_stopped_in_whatever_order_they_end(self):
        for seed in range(30):
            draw = random.Random(seed)
            ids = [f"t{n}" for n in range(draw.randint(2, 8))]
            fails = breaks(*(draw.sample(range(len(ids)), draw.choice((1, 2))) for _ in range(draw.randint(1, 2))))
            (merger := Merging(*ids, check=CHECK, review="off", check_parallel=draw.randint(2, 6))).land(*ids)
            merger.hear(e.CheckRequested())
            while checks := merger.work_until_checks():
                ended = checks.pop(draw.randrange(len(checks)))
                merger.receive(Done(ended, FAILED if fails(ended) else PASSED))
                assert {*checks} <= {*merger.effects}, seed
            assert merger.last(e.AiConflictDetected), seed

    def test_a_stop_ends_a_spare_check_although_a_review_is_still_closing(self):
        merger = conflicted("f", check=CHECK, check_parallel=2)
        merger.answer(fx.BuildCandidates("base+a", step("b")), built("one", "two"))
        merger.receive(Done(fx.Check("one", CHECK, parallel=True), PASSED))
        merger.work_until_checks()
        merger.collide("c")
        merger.receive(Done(merger.owed(fx.BuildCandidates), built()))
        assert merger.last(e.ReviewRequested) and merger.owed(fx.Check).commit == "two"
        merger.hear(e.PlanStopping("cancelled"))
        assert not (merger.last(e.MergerFinished) or merger.owed(fx.Check))

    def test_candidates_that_all_fail_side_by_side_get_a_run_alone(self):
        merger = conflicted("f", check=CHECK, check_parallel=2)
        merger.answer(fx.BuildCandidates("base+a", step("b")), built("one", "two"))
        for check in merger.effects:
            merger.receive(Done(check, FAILED))
        merger.answer(fx.Check("one", CHECK, run=2), PASSED)
        assert merger.last(e.AiConflictResolved).commit == "one"

    def test_a_serial_resume_believes_no_failure_that_had_company(self):
        (merger := Merging(*"abcd", check=CHECK, review="off", check_parallel=4)).land(*"abcd")
        merger.hear(e.CheckRequested())
        while not any(event.commit == "base" for event in merger.all(e.CheckFinished)):
            merger.receive(Done(merger.work_until_checks()[0], FAILED))
        merger.resume(check_parallel=1)
        merger.work(together("c"))
        assert merger.last(e.AiConflictDetected).subtask_a == "c"
