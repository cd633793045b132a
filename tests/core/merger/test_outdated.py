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
