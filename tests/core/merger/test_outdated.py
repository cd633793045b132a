"""A conflict, and a resolution, hold only while the tip's side of them stays as it was."""

import pytest

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.values import Delta
from support.merging import Merging, built, file_conflict, step

TIP = "base+a+c"


def overtaken(*paths, conflict=None):
    """`b` conflicts with `a` in `f`, and then `c` lands with these paths."""
    (merger := Merging("a", "b", "c", review="off")).land("a")
    merger.collide("b", conflict or file_conflict("f", aliases=("old",)))
    merger.work()
    merger.request("c")
    merger.merge(*paths)
    return merger


def trial(commit):
    return fx.ReplaySteps(TIP, (fx.Step((Delta(commit, "base+a"),), "Trial\n"),))


def assert_merged_again(merger):
    assert merger.latest(e.AiConflictResolved) == e.AiConflictResolved("p-c1", "manual", "merger")
    merger.finish(fx.ReleaseWorktree, fx.Finished())
    assert (merger.latest(e.CaseClosed), merger.effects) == (
        e.CaseClosed(1, subtask_id="b"),
        [fx.Merge(TIP, step("b"))],
    )


def test_work_in_other_files_leaves_a_conflict_alone():
    merger = overtaken("g")
    assert (merger.effects, merger.all(e.AiConflictResolved)) == ([], [])


@pytest.mark.parametrize("path", ["f", "old"])
def test_a_conflict_whose_lines_have_changed_is_withdrawn(path):
    (merger := overtaken(path)).answer(trial("marked"), built())
    assert_merged_again(merger)


@pytest.mark.parametrize("applies", [True, False])
def test_work_elsewhere_in_the_file_leaves_it_alone_if_the_incoming_side_still_applies(applies):
    (merger := overtaken("f")).answer(trial("marked"), built("trial"))
    merger.answer(fx.BuildResolution("base+a", step("b"), (("f", "theirs"),)), built("incoming"))
    merger.answer(trial("incoming"), built("trial") if applies else built())
    assert bool(merger.all(e.AiConflictResolved)) != applies


def test_any_change_to_its_file_withdraws_a_conflict_that_has_no_markers():
    assert_merged_again(overtaken("f", conflict=fx.FileConflict("f", "binary, contents", "", "")))


def test_a_resolution_that_was_overtaken_in_the_queue_is_discarded():
    merger = overtaken("g")
    merger.decide(1, "a")
    merger.finish(fx.BuildResolution, built("settled"))
    merger.hear(e.MergeRequested(Delta("c", "base"), "Do c", subtask_id="c"))
    merger.finish(fx.ReleaseWorktree, fx.Finished())
    merger.merge("f")
    merger.finish(fx.ReplaySteps, built())
    opened, *_ = merger.answer(fx.Merge(f"{TIP}+c", step("b")), fx.Conflicted("anew", (file_conflict("f"),)))
    assert opened.outdated == 1
    merger.resume()
    merger.decide(2, "a")
    assert merger.effects == [fx.BuildResolution(f"{TIP}+c", step("b"), (("f", "theirs"),))]


def test_a_conflict_of_several_kinds_that_all_have_markers_is_left_to_git_to_judge():
    merger = overtaken("f", conflict=fx.FileConflict("f", "add/add, contents", "", ""))
    assert (merger.effects, merger.all(e.AiConflictResolved)) == ([trial("marked")], [])


def test_only_the_conflict_whose_file_has_changed_is_withdrawn():
    (merger := Merging(*"abcd", review="off")).land("a")
    merger.collide("b", file_conflict("f"))
    merger.collide("c", fx.FileConflict("d.py", "binary", "", ""))
    merger.work()
    merger.land("d")
    assert [resolved.conflict_id for resolved in merger.all(e.AiConflictResolved)] == ["p-c2"]


class TestADecisionThatWasOvertaken:
    def decided(self, *decisions):
        """`b` conflicts in `f1`, then in `f2` and so on, and the user makes these decisions in turn."""
        (merger := Merging("a", "b", "c", review="off")).land("a")
        merger.request("b")
        for number, decision in enumerate(decisions, 1):
            conflict = fx.FileConflict(f"f{number}", "binary", "", "")
            merger.finish(fx.Merge, fx.Conflicted("marked", (conflict,)))
            merger.work()
            merger.decide(number, *decision)
            merger.finish(fx.BuildResolution, built(f"settled {number}"))
            if number < len(decisions):
                merger.finish(fx.ReleaseWorktree, fx.Finished())
        return merger

    def overtake(self, merger, path):
        """`c` lands first, with this path. Gives the step that then conflicts, and what the user is told of it."""
        merger.request("c")
        merger.merge(path)
        merger.finish(fx.ReleaseWorktree, fx.Finished())
        merge = merger.finish(fx.Merge, fx.Conflicted("anew", (file_conflict(path),)))
        merger.work()
        return merge.step, merger.last(e.CaseEscalated).why

    def test_the_user_is_told_that_it_was_not_used(self):
        _, why = self.overtake(self.decided(("a",)), "f1")
        assert "p-c1" in why and "not used" in why and "commit" not in why

    def test_the_user_is_told_which_decision_was_not_used(self):
        _, why = self.overtake(self.decided(("a",), ("b",), ("manual", "my-edits")), "f1")
        assert "p-c3" in why

    def test_it_goes_with_the_later_decisions_that_build_on_it_and_the_earlier_ones_stay(self):
        merger, kept = self.decided(*[("a",)] * 4), step("b", Delta("settled 1", "base+a"))
        assert self.overtake(merger, "f2")[0] == kept
        merger.decide(5, "a")
        assert merger.effects == [fx.BuildResolution(TIP, kept, (("f2", "theirs"),))]

    def test_one_that_still_holds_is_kept_and_not_mentioned(self):
        merged, why = self.overtake(self.decided(("a",)), "other")
        assert merged == step("b", Delta("settled 1", "base+a")) and "p-c1" not in why
