"""Files that conflict: who is named, the Merger's candidates, vetting the Reviewer, and the user's decision."""

import re

import pytest
from msgspec.structs import replace

from plait import PlaitError, SubtaskSpec
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.messages import ResolveConflict
from plait_protocol import events as e
from plait_protocol.settings import ModelProfile, Persona
from plait_protocol.values import Delta, Recommendation
from support.merging import CHECK, FAILED, PASSED, REVIEWER, Merging, built, conflicted, file_conflict, step

DRAFT = fx.BuildCandidates("base+a", step("b"))
BY_HAND = fx.OpenWorktree(Address.case(1), "marked", usable=False)
RELEASE = fx.ReleaseWorktree(Address.case(1))
HELD = e.SubtaskHeld(1, subtask_id="b")
CLOSED = e.ReviewClosed(agent=REVIEWER)


def settle(**picks):
    return fx.BuildResolution("base+a", step("b"), tuple(picks.items()))


def closed(commit):
    return e.CaseClosed(1, Delta(commit, "base+a"), subtask_id="b")


def in_review(*paths, **settings):
    merger = conflicted(*paths or ["f"], **settings)
    merger.answer(DRAFT, built())
    return merger


def recommended(resolution="merged", *paths, **settings):
    merger = in_review(*paths, **settings)
    merger.propose(resolution)
    merger.finish(fx.BuildResolution, built("settled"))
    merger.work()
    merger.hear(e.ReviewEnded(agent=REVIEWER))
    return merger


def escalated(*paths):
    (merger := conflicted(*paths, review="off")).work()
    return merger


class TestWhoIsNamed:
    def other_side(self, written, about, incoming="d"):
        merger = Merging(*written, incoming)
        for id, paths in written.items():
            merger.request(id)
            merger.merge(*paths)
        merger.collide(getattr(incoming, "id", incoming), about)
        return merger.last(e.AiConflictDetected).subtask_a

    def test_each_file_of_a_merge_is_a_conflict_of_one_case(self):
        (merger := Merging("a", "b", check=CHECK)).land("a")
        assert merger.collide("b", file_conflict("f"), file_conflict("g")) == [
            e.CaseOpened(1, "subtask/b", "base+a", "marked"),
            e.AiConflictDetected("p-c1", 1, "f", "file", "a", "b", "landed in f", "incoming in f", "contents", "b"),
            e.AiConflictDetected("p-c2", 1, "g", "file", "a", "b", "landed in g", "incoming in g", "contents", "b"),
        ]

    def test_side_a_is_the_earlier_in_the_plan_even_if_it_lands_later(self):
        (merger := Merging("a", "b")).land("b")
        assert merger.collide("a", file_conflict("f"))[1] == e.AiConflictDetected(
            "p-c1", 1, "f", "file", "a", "b", "incoming in f", "landed in f", "contents", "a"
        )

    @pytest.mark.parametrize(
        ("about", "named"),
        [
            (file_conflict("shared"), "b"),
            (file_conflict("shared", written_by="base+a"), "a"),
            (file_conflict("new name", aliases=("old",)), "a"),
            (file_conflict("folder"), "a"),
            (file_conflict("old/inner"), "a"),
            (file_conflict("fold"), "c"),
            (file_conflict("older"), "c"),
        ],
        ids=[
            "the last writer of the file",
            "the writer of the lines where git knows it",
            "the writer of a renamed file",
            "the writer inside a folder that meets a file",
            "the writer of a file that meets a folder",
            "else the last to land",
            "and not the writer of a like name",
        ],
    )
    def test_the_other_side_is(self, about, named):
        assert (
            self.other_side({"a": ["shared", "old", "folder/inner"], "b": ["shared"], "c": ["other"]}, about) == named
        )

    def test_an_existing_branch_may_conflict_with_the_base_itself(self):
        branch = SubtaskSpec("d", commit="d")
        assert (
            self.other_side({"a": ["other"]}, file_conflict("f"), branch)
            == self.other_side({}, file_conflict("f"))
            == "(base)"
        )


class TestCandidates:
    def test_the_first_that_passes_the_check_lands_with_nobody_asked(self):
        merger = conflicted("f", "g", check=CHECK)
        merger.answer(DRAFT, built("first", "second", "third"))
        merger.answer(fx.Check("first", CHECK), FAILED)
        assert merger.answer(fx.Check("second", CHECK), PASSED) == [
            e.CheckFinished("second", CHECK, True, "fine"),
            e.AiConflictResolved("p-c1", "merged", "merger", "second", "independent"),
            e.AiConflictResolved("p-c2", "merged", "merger", "second", "independent"),
            closed("second"),
        ]
        merger.answer(fx.Merge("base+a", step("b", Delta("second", "base+a"))), fx.Merged("tip", ()))
        assert merger.owed(fx.Merge) is None

    def test_if_all_fail_the_subtask_is_held_and_goes_to_the_reviewer(self):
        (merger := conflicted(check=CHECK)).answer(DRAFT, built("first"))
        _, held, asked = merger.answer(fx.Check("first", CHECK), FAILED)
        assert (held, asked) == (HELD, e.ReviewRequested(1, "marked", asked.task, files=("a.py",), agent=REVIEWER))
        assert merger.effects == []

    def test_a_restart_builds_and_checks_none_of_them_again(self):
        (merger := conflicted(check=CHECK)).answer(DRAFT, built("first", "second"))
        merger.answer(fx.Check("first", CHECK), FAILED)
        merger.restart()
        assert merger.effects == [fx.Check("second", CHECK)]

    def test_with_no_check_the_first_is_only_a_hint_for_the_reviewer(self):
        (merger := conflicted()).answer(DRAFT, built("first", "second"))
        [asked] = merger.answer(fx.DiffCommits((("marked", "first"),)), fx.Built(diffs=("+the hint",)))
        assert "+the hint" in asked.task

    def test_none_overrules_a_file_that_the_user_has_decided(self):
        (merger := escalated("f", "g")).decide(1, "a")
        merger.resume(check=CHECK, review="confirm", model="")
        assert merger.effects == []

    def test_a_resume_that_brings_a_check_gives_them_a_try(self):
        (merger := conflicted(model="")).answer(DRAFT, built("first"))
        merger.work()
        merger.resume(check=CHECK)
        merger.answer(fx.Check("first", CHECK), PASSED)
        keeping = replace(RELEASE, keep=fx.KeepEdits("marked", "subtask/p/edits-p-c1", resolution="first"))
        kept = e.WorktreeReleased("subtask/p/edits-p-c1", agent="case/1")
        assert merger.answer(keeping, fx.EditsKept(False)) == [kept, closed("first")]


class TestTheReviewersTask:
    def test_it_holds_the_request_both_intents_both_answers_and_each_files_diffs(self):
        task = in_review("one.py", "two.py").last(e.ReviewRequested).task
        facts = ["Do the work", "Work on a", "Work on b", "Did a", "Did b", "one.py (contents)", "two.py (contents)"]
        facts += [f"{side} in {path}" for side in ("landed", "incoming") for path in ("one.py", "two.py")]
        assert [fact for fact in facts if task.count(fact) != 1] == []
        assert "Work on c" not in task

    @pytest.mark.parametrize(("landed", "incoming", "order"), [("a", "b", ["A", "B"]), ("b", "a", ["B", "A"])])
    def test_it_says_that_the_markers_show_the_side_that_landed_first(self, landed, incoming, order):
        (merger := Merging("a", "b")).land(landed)
        merger.collide(incoming, file_conflict("f"))
        task = merger.answer(fx.BuildCandidates(f"base+{landed}", step(incoming)), built())[-1].task
        [about_markers] = [line for line in task.splitlines() if "markers" in line]
        assert re.findall(r"side (\w+)", about_markers) == order

    def test_it_is_cut_to_fit_the_reviewers_own_model(self):
        merger = Merging("a", "b", context_window=10**6)
        small = ModelProfile(name="small", context_window=6000, timeout=60)
        merger.restart(replace(merger.context, models={"reviewer": small}))
        merger.land("a")
        merger.collide("b", fx.FileConflict("f", "contents", "α" * 30_000, ""))
        assert merger.answer(DRAFT, built())[-1].task.count("α") == 1500

    def test_a_long_answer_gets_a_quarter_of_a_diffs_share(self):
        (merger := Merging("a", "b", context_window=6400)).land("a")
        merger.hear(e.MergeRequested(Delta("b", "base"), "Do b", "α" * 9000, subtask_id="b"))
        merger.finish(fx.Merge, fx.Conflicted("marked", (file_conflict("f"),)))
        assert merger.answer(DRAFT, built())[-1].task.count("α") == 400

    @pytest.mark.parametrize(("window", "files", "share"), [(6000, 1, 1500), (6000, 2, 1000), (10**6, 1, 20_000)])
    def test_each_long_diff_gets_its_share_of_the_context_window(self, window, files, share):
        (merger := Merging("a", "b", context_window=window)).land("a")
        merger.collide("b", *(fx.FileConflict(f"f{n}", "contents", "α" * 30_000, "β" * 30_000) for n in range(files)))
        asked = merger.answer(DRAFT, built())[-1]
        assert asked.task.count("α") == asked.task.count("β") == files * share


class TestVetting:
    VET = fx.VetProposal("settled", "base+a", step("b"), "base")

    def proposed(self, **settings):
        (merger := in_review(**settings)).propose()
        merger.answer(settle(f="proposal"), built("settled"))
        return merger

    def test_a_proposal_that_passes_is_recommended_for_each_file_with_its_diff(self):
        (merger := in_review("f", "g", check=CHECK)).propose()
        merger.answer(settle(f="proposal", g="proposal"), built("settled"))
        merger.answer(self.VET, built())
        merger.answer(fx.Check("settled", CHECK), PASSED)
        advice = Recommendation("merged", "It suits both.", "+both")
        assert merger.answer(fx.DiffCommits((("base+a", "settled"),)), fx.Built(diffs=("+both",))) == [
            e.AiConflictRecommended("p-c1", advice, "settled"),
            e.AiConflictRecommended("p-c2", advice, "settled"),
            CLOSED,
        ]
        assert merger.effects == []

    @pytest.mark.parametrize(("side", "source"), [("a", "ours"), ("b", "theirs")])
    def test_a_kept_side_is_built_from_that_side_and_vetted_as_such(self, side, source):
        (merger := in_review()).propose(side)
        merger.answer(settle(f=source), built("settled"))
        merger.answer(fx.VetProposal("settled", "base+a", step("b"), "base", side_kept=True), built())
        merger.work()
        assert merger.last(e.AiConflictRecommended).recommendation.resolution == side

    def test_one_that_cannot_be_built_is_rejected_unvetted(self):
        (merger := in_review()).propose()
        rejected = merger.answer(settle(f="proposal"), fx.Built(("settled",), faults=("a stale lock file",)))
        assert (rejected, merger.effects) == ([e.ReviewRejected(("a stale lock file",), agent=REVIEWER)], [])

    def test_one_with_faults_is_rejected_unchecked(self):
        merger = self.proposed(check=CHECK)
        rejected = merger.answer(self.VET, fx.Built(faults=("markers",)))
        assert (rejected, merger.effects) == ([e.ReviewRejected(("markers",), agent=REVIEWER)], [])

    def test_one_that_fails_the_check_is_rejected_with_the_output_if_both_sides_pass(self):
        (merger := self.proposed(check=CHECK)).answer(self.VET, built())
        merger.answer(fx.Check("settled", CHECK), fx.Checked(False, "α" * 9000))
        merger.answer(fx.Check("base+a", CHECK), PASSED)
        _, rejected = merger.answer(fx.Check("b", CHECK), PASSED)
        assert [fault.count("α") for fault in rejected.faults] == [6000]

    @pytest.mark.parametrize("red_side", ["a", "b"])
    def test_one_may_fail_the_check_if_a_side_was_red_already(self, red_side):
        merger = self.proposed(check=CHECK)
        merger.work(red=lambda held: bool({"settled", red_side} & held))
        assert (len(merger.all(e.AiConflictRecommended)), merger.all(e.ReviewRejected)) == (1, [])

    def test_after_three_rejections_the_user_is_asked_and_told_the_last_faults(self):
        merger, endings = in_review(), []
        for commit in ("first", "second", "third"):
            merger.propose(commit=commit)
            endings.append(merger.answer(settle(f=commit), fx.Built((commit,), (f"{commit} fault", "and more"))))
        assert [CLOSED in events for events in endings] == [False, False, True]
        merger.hear(e.ReviewEnded(agent=REVIEWER))
        asked = merger.answer(BY_HAND, fx.Opened("/worktree"))[0]
        assert "third fault and more" in asked.why


class TestAfterTheReview:
    def test_under_confirm_a_recommendation_waits_for_the_user(self):
        merger = recommended()
        asked = merger.answer(BY_HAND, fx.Opened("/worktree"))[0]
        assert asked == e.CaseEscalated(1, "/worktree", asked.why)
        assert merger.all(e.AiConflictResolved) == []

    def test_under_auto_the_very_commit_that_was_vetted_lands(self):
        merger = recommended(review="auto")
        assert merger.latest(e.AiConflictResolved) == e.AiConflictResolved("p-c1", "merged", "reviewer", "settled")
        assert merger.answer(RELEASE, fx.Finished()) == [e.WorktreeReleased(agent="case/1"), closed("settled")]
        assert merger.effects == [fx.Merge("base+a", step("b", Delta("settled", "base+a")))]

    @pytest.mark.parametrize("resolution", ["merged", "a", "b"])
    def test_accepting_a_recommendation_takes_its_resolution_and_its_commit(self, resolution):
        merger = recommended(resolution)
        assert merger.decide(1, "merged") == [e.AiConflictResolved("p-c1", resolution, "user", "settled")]
        assert closed("settled") in merger.answer(RELEASE, fx.Finished())

    def test_the_user_is_told_why_a_reviewer_failed(self):
        (merger := in_review()).hear(e.ReviewEnded("max_rounds", "it rambled", agent=REVIEWER))
        why = merger.answer(BY_HAND, fx.Opened("/worktree"))[0].why
        assert "max_rounds" in why and "it rambled" in why

    def test_a_reviewer_that_gives_up_sends_the_case_to_the_user_with_its_reason(self):
        (merger := in_review()).hear(e.ReviewEnded("gave_up", "Only you can choose.", agent=REVIEWER))
        assert merger.answer(BY_HAND, fx.Opened("/worktree"))[0].why == "The Reviewer gave up: Only you can choose."

    def test_each_way_to_the_user_has_its_own_explanation(self):
        (silent := in_review()).hear(e.ReviewEnded(agent=REVIEWER))
        mergers = silent, recommended(), conflicted(review="off"), in_review(model="")
        whys = [merger.answer(BY_HAND, fx.Opened("/worktree"))[0].why for merger in mergers]
        assert all(whys) and len(set(whys)) == 4
        assert ["model" in why.lower() for why in whys] == [False, False, False, True]

    def test_a_bad_key_stops_the_plan_and_reopening_brings_a_new_reviewer(self):
        merger = in_review()
        for failed, fresh in (("reviewer/1", "reviewer/2"), ("reviewer/2", "reviewer/3")):
            assert merger.hear(e.ReviewEnded("bad_key", "401", agent=failed))[0] == e.MergeFailed("bad_key", "401")
            assert [asked.agent for asked in merger.hear(e.PlanReopened("merging"))] == [fresh]

    def test_reopening_keeps_a_recommendation_and_a_review_under_way(self):
        for merger in (recommended(), in_review()):
            merger.hear(e.PlanReopened("merging"))
            assert len(merger.all(e.ReviewRequested)) == 1

    def test_the_reviewers_own_model_is_enough_for_a_review(self):
        assert in_review(model="", personas={"reviewer": Persona(model="wise")}).all(e.ReviewRequested)


class TestTheUsersDecision:
    def test_with_review_off_nothing_is_tried_first(self):
        merger = conflicted(review="off", check=CHECK)
        assert (merger.latest(e.SubtaskHeld), merger.effects) == (HELD, [BY_HAND])

    def test_the_user_is_asked_even_where_no_worktree_can_be_had(self):
        asked = conflicted(review="off").answer(BY_HAND, fx.Failed("workspace_error", "disk full"))[0]
        assert asked == e.CaseEscalated(1, None, asked.why)

    def test_each_file_is_taken_from_where_it_was_decided_once_all_are(self):
        merger = escalated("f", "g", "h")
        assert merger.decide(1, "manual", "edited")[0] == e.AiConflictResolved("p-c1", "manual", "user", "edited")
        merger.decide(2, "a")
        assert merger.effects == []
        merger.decide(3, "b")
        merger.answer(settle(g="ours", h="theirs", f="edited"), built("settled"))
        keep = fx.KeepEdits("marked", "subtask/p/edits-p-c1", taken="edited", resolution="settled")
        assert merger.answer(replace(RELEASE, keep=keep), fx.Finished())[-1] == closed("settled")

    def test_a_is_the_incoming_side_where_that_is_earlier_in_the_plan(self):
        (merger := Merging("a", "b", review="off")).land("b")
        merger.collide("a", file_conflict("f"))
        merger.decide(1, "a")
        assert merger.effects == [fx.BuildResolution("base+b", step("a"), (("f", "theirs"),))]

    def test_all_files_done_by_hand_are_taken_as_they_were_last_left(self):
        (merger := escalated("f", "g", "h")).decide(1, "manual", "first")
        merger.decide(2, "manual", "second")
        merger.decide(3, "a")
        assert merger.effects == [settle(h="ours", f="second", g="second")]

    def test_a_recommendation_may_be_accepted_for_one_file_only(self):
        (merger := recommended("merged", "f", "g")).decide(1, "merged")
        merger.decide(2, "manual", "edited")
        assert merger.effects == [settle(f="settled", g="edited")]

    def test_an_existing_branch_stays_the_second_parent_of_its_resolution(self):
        (merger := Merging("a", "b", review="off")).land("a")
        merger.hear(e.MergeRequested(Delta("b", None, "b"), "Merge b", subtask_id="b"))
        merger.finish(fx.Merge, fx.Conflicted("marked", (file_conflict("f"),)))
        merger.decide(1, "b")
        merger.finish(fx.BuildResolution, built("settled"))
        assert merger.answer(RELEASE, fx.Finished())[-1].delta == Delta("settled", "base+a", "b")

    def test_a_decision_during_the_review_sends_the_reviewer_away_first(self):
        merger = in_review()
        assert (merger.decide(1, "a")[1:], merger.effects) == ([CLOSED], [])
        merger.hear(e.ReviewEnded(agent=REVIEWER))
        assert merger.effects == [settle(f="ours")]

    def test_markers_are_refused_except_in_files_that_are_not_done_by_hand(self):
        merger = escalated("one.py", "two.py", "three.py", "four.py")
        merger.decide(1, "a")
        merger.decide(2, "manual", "edited", marked=("one.py", "three.py"))
        with pytest.raises(PlaitError, match=r" two\.py, three\.py, new\.py\b"):
            merger.decide(3, "manual", "edited", marked=("one.py", "two.py", "three.py", "four.py", "new.py"))

    @pytest.mark.parametrize(("landed", "incoming"), ["ab", "ba"])
    @pytest.mark.parametrize("path", ["logo.png", "old.png"])
    def test_a_file_with_no_markers_is_done_by_hand_only_once_it_is_edited_under_one_of_its_names(
        self, landed, incoming, path
    ):
        (merger := Merging("a", "b", review="off")).land(landed)
        merger.collide(incoming, fx.FileConflict("logo.png", "binary", "", "", aliases=("old.png",)))
        with pytest.raises(PlaitError, match=r"not edited logo\.png"):
            merger.decide(1, "manual", "edited", edited=("other.py",))
        decided = merger.decide(1, "manual", "edited", edited=(path,))[0]
        assert decided == e.AiConflictResolved("p-c1", "manual", "user", "edited")

    def test_a_decision_does_not_wait_for_an_older_conflict_that_is_still_open(self):
        (merger := escalated("f")).collide("c", file_conflict("g"))
        merger.work()
        merger.decide(2, "b")
        assert merger.effects == [fx.BuildResolution("base+a", step("c"), (("g", "theirs"),))]

    def test_resolutions_land_in_the_order_that_they_were_decided(self):
        (merger := escalated("f")).collide("c", file_conflict("g"))
        merger.work()
        merger.decide(2, "b")
        merger.decide(1, "b")
        merger.answer(fx.BuildResolution("base+a", step("c"), (("g", "theirs"),)), built("settled"))
        assert merger.finish(fx.ReleaseWorktree, fx.Finished()).holder == Address.case(2)
        assert merger.effects == [fx.Merge("base+a", step("c", Delta("settled", "base+a"))), settle(f="theirs")]

    @pytest.mark.parametrize(("number", "resolution"), [(1, "b"), (2, "merged"), (3, "a")])
    def test_a_second_decision_a_missing_recommendation_and_an_unknown_id_are_refused(self, number, resolution):
        (merger := escalated("f", "g")).decide(1, "a")
        with pytest.raises(PlaitError, match=f"p-c{number}"):
            merger.decide(number, resolution)


class TestEditsByHand:
    @pytest.mark.parametrize("choice", ["a", "b"])
    def test_they_go_to_a_branch_whatever_is_chosen(self, choice):
        (merger := escalated("f")).decide(1, choice)
        merger.finish(fx.BuildResolution, built("settled"))
        assert merger.finish(fx.ReleaseWorktree, fx.EditsKept(False)).keep.branch == "subtask/p/edits-p-c1"
        assert merger.latest(e.WorktreeReleased) == e.WorktreeReleased("subtask/p/edits-p-c1", False, agent="case/1")

    def test_if_they_cannot_be_kept_the_plan_stops_and_the_worktree_stays(self):
        (merger := escalated("f")).decide(1, "a")
        merger.finish(fx.BuildResolution, built("settled"))
        merger.finish(fx.ReleaseWorktree, fx.Failed("workspace_error", "disk full"))
        assert (merger.last(e.MergeFailed).detail, merger.all(e.WorktreeReleased)) == ("disk full", [])


class TestWhatTheUserIsTold:
    def test_the_reason_follows_a_reviewer_that_a_resume_has_brought(self):
        (merger := in_review(model="")).work()
        merger.resume(model="m")
        merger.hear(e.ReviewEnded("gave_up", "Too hard.", agent=REVIEWER))
        assert [(each.worktree, each.why) for each in merger.all(e.CaseEscalated)] == [
            ("/worktree", "There is no model to review it."),
            ("/worktree", "The Reviewer is at work on it."),
            ("/worktree", "The Reviewer gave up: Too hard."),
        ]


class TestManyOpenConflicts:
    def six_open(self):
        merger = Merging("first", *"abcdef", review="off")
        merger.land("first")
        for id in "abcdef":
            merger.collide(id, file_conflict(id))
            merger.work()
        return merger

    def with_worktrees(self, merger):
        return [event.case for event in merger.events if isinstance(event, e.CaseEscalated) and event.worktree]

    def test_only_the_oldest_have_a_worktree_and_all_wait_for_the_user(self):
        merger = self.six_open()
        assert self.with_worktrees(merger) == [1, 2, 3, 4]
        assert (merger.last(e.CaseEscalated).case, merger.last(e.MergerWaiting).waiting_for) == (6, ("conflict",))

    def test_the_next_gets_one_as_soon_as_an_older_one_is_decided(self):
        (merger := self.six_open()).decide(2, "a")
        assert merger.owed(fx.OpenWorktree).holder == Address.case(5)

    def test_one_that_was_made_on_request_decides_nothing_and_is_never_filled_again(self):
        merger = self.six_open()
        made = merger.receive(ResolveConflict("p-c5", "manual", worktree="/made"))
        assert made == [e.CaseEscalated(5, "/made", "Review is off.")]
        merger.decide(2, "a")
        assert not merger.owed(fx.OpenWorktree)
