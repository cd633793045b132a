"""A candidate whose changes are not independent lands only if the check needs both, or the Reviewer has read it."""

import pytest

from plait.core import effects as fx
from plait.core.messages import Done
from plait_protocol import events as e
from support.merging import CHECK, FAILED, PASSED, REVIEWER, conflicted

OURS, THEIRS = "f without ours", "f without theirs"


def guessed(*paths, dependent=("f",), **settings):
    merger = conflicted(*paths or ["f"], **{"check": CHECK, "model": "", **settings})
    merger.finish(fx.BuildCandidates, fx.Built(("guess",), dependent=dependent))
    return merger


def play(merger, **results):
    """Answers each check from its list, or else as a check that needs both sides. Returns the commits, in order."""
    ran, left = [], {commit: list(each) for commit, each in results.items()}
    while checks := merger.work_until_checks():
        ran.append(commit := checks[0].commit)
        usual = FAILED if "without" in commit else PASSED
        merger.receive(Done(checks[0], left[commit].pop(0) if left.get(commit) else usual))
    return ran


def decisions(merger):
    return [(each.resolved_by, each.commit, each.evidence) for each in merger.all(e.AiConflictResolved)]


def doubt(merger):
    advice = merger.last(e.AiConflictRecommended).recommendation
    assert (advice.by, advice.diff, decisions(merger)) == ("merger", "base+a..guess", [])
    return advice.reason


def test_it_lands_once_the_check_has_failed_twice_without_each_side_and_then_passed_again():
    merger = guessed("f", "imports")
    assert play(merger) == ["guess", OURS, THEIRS, OURS, THEIRS, "guess"]
    assert decisions(merger) == [("merger", "guess", "tested"), ("merger", "guess", "independent")]


def test_the_last_run_is_a_real_one():
    merger = guessed()
    for result in (PASSED, FAILED, FAILED, FAILED, FAILED):
        merger.receive(Done(merger.work_until_checks()[0], result))
    merger.restart()
    assert merger.effects == [fx.Check("guess", CHECK, run=2)]


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        ({OURS: [PASSED]}, "also passes without the part of a in f"),
        ({THEIRS: [PASSED]}, "also passes without the part of b in f"),
        ({THEIRS: [FAILED, PASSED]}, "both passed and failed"),
        ({"guess": [PASSED, FAILED]}, "both passed and failed"),
        ({OURS: [fx.Checked(False, "", error=True)]}, "did not run to its end without the part of a"),
        ({THEIRS: [FAILED, fx.Checked(False, "", error=True)]}, "did not run to its end without the part of b"),
    ],
)
def test_otherwise_it_is_the_mergers_recommendation_and_says_why(results, reason):
    play(merger := guessed(), **results)
    assert reason in doubt(merger)
    assert merger.last(e.MergerWaiting).waiting_for == ("conflict",)


def test_every_dependent_file_needs_its_own_evidence():
    play(merger := guessed("f", "g", dependent=("f", "g")), **{"g without theirs": [PASSED]})
    assert "the part of b in g" in doubt(merger)


def test_the_checks_are_bounded():
    assert len(play(guessed(*"fghi", dependent=tuple("fghi")))) == 18
    assert play(merger := guessed(*"fghij", dependent=tuple("fghij"))) == ["guess"]
    assert "too many" in doubt(merger)


def test_with_no_check_even_an_independent_one_is_only_recommended():
    assert play(merger := guessed(check="", dependent=())) == []
    assert "no check" in doubt(merger)


def test_a_recommendation_says_so_if_a_new_check_fails_on_it():
    play(merger := guessed(check=""))
    merger.resume(check=CHECK)
    play(merger, guess=[FAILED])
    assert "now fails the check" in doubt(merger)


def unproven(**settings):
    play(merger := guessed(**settings), **{OURS: [PASSED]})
    return merger


def test_the_user_accepts_it_with_one_word():
    (merger := unproven()).decide(1, "merged")
    merger.work()
    assert (decisions(merger), merger.last(e.WorkLanded).commit) == ([("user", "guess", None)], "base+a+guess")


def test_review_auto_does_not_accept_it():
    assert doubt(unproven(review="auto"))


def test_an_unattended_run_sets_the_subtask_aside_even_if_it_was_recommended_before():
    (resumed := unproven()).resume(unattended=True)
    resumed.work()
    for merger in (unproven(unattended=True), resumed):
        assert (decisions(merger), merger.last(e.CaseClosed).dropped) == ([("merger", None, None)], ("b",))


class TestTheReviewer:
    def reviewed(self, commit, **settings):
        (merger := unproven(model="m", **settings)).propose(commit=commit)
        if merger.owed(fx.BuildResolution):
            merger.finish(fx.BuildResolution, fx.Built(("settled",)))
        merger.work()
        merger.hear(e.ReviewEnded(agent=REVIEWER))
        merger.work()
        return merger

    def test_is_shown_the_candidate_and_may_accept_it(self):
        asked = unproven(model="m").last(e.ReviewRequested)
        assert (asked.start, asked.candidate) == ("marked", "guess")
        assert "marked..guess" in asked.task and "ACCEPT" in asked.task

    def test_may_not_accept_one_that_is_too_long_to_show(self):
        merger = guessed(model="m", check="", context_window=4000)
        merger.finish(fx.DiffCommits, fx.Built(diffs=("+" * 1001,)))
        assert merger.last(e.ReviewRequested).candidate == "" and "ACCEPT" not in merger.last(e.ReviewRequested).task

    @pytest.mark.parametrize("settings", [{}, {"unattended": True}])
    def test_lands_it_by_accepting_it(self, settings):
        assert decisions(self.reviewed("guess", **settings)) == [("reviewer", "guess", "reviewed")]

    @pytest.mark.parametrize(
        ("commit", "settings"), [("guess", {"review": "confirm"}), ("guess", {"check": ""}), ("its own", {})]
    )
    def test_only_recommends_under_an_explicit_confirm_or_with_no_check_or_a_merge_of_its_own(self, commit, settings):
        merger = self.reviewed(commit, **settings)
        assert (decisions(merger), merger.last(e.AiConflictRecommended).recommendation.by) == ([], "reviewer")

    def test_that_fails_leaves_the_mergers_recommendation_and_is_tried_again_on_reopening(self):
        (merger := unproven(model="m", review="auto")).hear(e.ReviewEnded("gave_up", "Unsure.", agent=REVIEWER))
        merger.work()
        assert doubt(merger) and "Unsure." in merger.last(e.CaseEscalated).why
        merger.hear(e.PlanReopened("merging"))
        merger.work()
        assert len(merger.all(e.ReviewRequested)) == 2
