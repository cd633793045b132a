"""A command that cannot be obeyed is refused with its cause, and with what to type instead."""

import re

import pytest

from plait.core.messages import Amend, Reopen, SetBudget
from plait_protocol import events as e
from plait_protocol.commands import Accept, Approve, Cancel, Drop, Edit, Redo, Revise, Tell
from plait_protocol.errors import UsageError
from plait_protocol.values import SubtaskSpec
from support.coordinating import Running
from support.sample import agent, command, plan
from support.table import calls

A, B, C, FMT = agent("a"), agent("b"), agent("c", "b"), command("fmt", "make fmt")
TOPIC = SubtaskSpec("topic", "Its work", commit="abc")


def under_way():
    """`a` is done, `b` and `fmt` are running, and `c` is yet to run."""
    (run := Running(A, B, C, FMT)).ends("a")
    return run


def done(*subtasks, **options):
    (run := Running(*subtasks, **options)).completes(*(spec.id for spec in subtasks))
    return run


def with_failures():
    """`b` and `fmt` have failed, and so `c` did not run."""
    (run := under_way()).ends("b", "gave_up")
    run.ends("fmt", "command_failed")
    return run


def with_a_drop():
    (run := done(A, B)).amend(Drop("b"), running=False)
    return run


def replanned():
    (run := Running(A, B, replans=1)).ends("b", "gave_up")
    run.submit({"id": "b2"})
    run.release_planner()
    return run


def live(change):
    return Amend(change, running=True)


def at_rest(change):
    return Amend(change, running=False)


class TestAboutThePlan:
    def test_an_unknown_subtask_gets_the_list_of_those_there_are(self):
        unknown = Cancel(subtask_id="x")
        assert Running(A, B).refusal(unknown, UsageError) == "Plan p has no subtask 'x'. Its subtasks: a, b."
        assert Running().refusal(unknown, UsageError) == "Plan p has no subtask 'x'. Its subtasks: none yet."

    def test_only_a_plan_that_ended_in_error_is_offered_a_resume(self):
        (stopped := Running(A)).cancel("a")
        assert stopped.refusal(SetBudget(5)) == "Plan p has already ended (error). `plait resume` takes it up again."
        assert done(A).refusal(Cancel()) == "Plan p has already ended (done)."

    @pytest.mark.parametrize("order", [Accept(), Revise("Shorter"), live(Edit(plan(A, B)))])
    def test_a_plan_that_is_stopping_takes_no_change(self, order):
        (run := Running(A, confirm_plan="on")).receive(Cancel())
        assert run.refusal(order) == "Plan p is stopping. Try again once it has ended."

    def test_a_crashed_plan_must_be_resumed_before_it_is_changed(self):
        (run := Running(A)).hear(e.AiCompleted("error", "crashed"))
        assert run.refusal(at_rest(Redo("a"))) == "Plan p has crashed. Carry on with `plait resume p` first."

    def test_a_question_has_no_subtasks(self):
        (run := Running()).reply(calls(("answer", {"text": "Yes."})))
        assert run.refusal(live(Drop("a"))) == "Plan p was only a question, so it has no subtasks to change."

    @pytest.mark.parametrize(
        ("running", "way_on"), [(True, "Try again"), (False, "Carry on with `plait resume p`, and try again")]
    )
    def test_a_plan_is_not_changed_under_its_planner(self, running, way_on):
        refusal = Running().refusal(Amend(Edit(plan(A)), running))
        assert refusal == f"Plan p is with its planner. {way_on} once its subtasks are shown."

    def test_a_draft_has_nothing_to_take_back(self):
        assert Running(A, confirm_plan="on").refusal(live(Drop("a"))) == (
            "Plan p is not accepted yet, so nothing of it has run. Change it with `plait revise` or `plait edit`."
        )

    def test_an_approval_is_answered_only_while_it_is_pending(self):
        run = Running(A, sandbox="auto", check="make test")
        assert run.refusal(Approve("p-a0.7")) == "That approval is no longer pending, so nothing was run."


class TestTell:
    @pytest.mark.parametrize("id", ["b", "c"])
    def test_reaches_a_subtask_that_runs_or_is_yet_to(self, id):
        assert under_way().decides(Tell(id, "Use tabs")) == [e.SubtaskTold("Use tabs", subtask_id=id)]

    def test_needs_an_agent(self):
        assert under_way().refusal(Tell("fmt", "Faster")) == "Subtask fmt has no agent, so nobody would hear it."

    def test_comes_too_late_for_finished_work(self):
        refusal = under_way().refusal(Tell("a", "Use tabs"))
        assert (
            refusal
            == "Subtask a is done. Once the plan has ended, have it done again with `plait redo --plan p a TEXT`."
        )


def test_a_subtask_that_has_ended_cannot_be_stopped():
    assert under_way().refusal(Cancel(subtask_id="a")) == "Subtask a has already ended."


def test_a_replaced_subtask_cannot_be_chosen_to_run_again():
    refusal = replanned().refusal(Reopen(retry=False, only=("b",)))
    assert refusal == "Subtask b has not failed or been stopped, so it cannot be chosen to run again."


class TestEdit:
    def test_says_what_to_do_instead_with_each_kind_of_subtask_that_has_started(self):
        assert under_way().refusal(live(Edit(plan(agent("x"))))) == (
            "What has started cannot be changed or removed: a, b, fmt. "
            "Keep one that is done as it was, and use `plait redo` or `plait drop`. "
            "Guide one that is running with `plait tell`, or stop it with `plait cancel --subtask` and edit again."
        )

    def test_keeps_what_failed_in_the_plan(self):
        assert with_failures().refusal(live(Edit(plan(A, FMT)))) == (
            "What has started cannot be changed or removed: b. "
            "One that failed or was stopped can be changed, but must stay in the plan."
        )

    @pytest.mark.parametrize(("run", "fate"), [(with_a_drop, "dropped"), (replanned, "replaced")])
    def test_keeps_what_is_out_of_the_result_as_it_was(self, run, fate):
        others = (run := run()).last(e.PlanAmended).plan or plan(A)
        edit = Edit(plan(*(spec for spec in others.subtasks if spec.id != "b"), agent("b", intent="Anew")))
        assert run.refusal(at_rest(edit)) == (
            "What has started cannot be changed or removed: b. "
            f"One that was {fate} is out of the result already, and must stay as it was."
        )

    def test_offers_to_bring_back_a_dropped_dependency(self):
        assert with_a_drop().refusal(at_rest(Edit(plan(A, B, C)))) == (
            "c cannot build on b, which was dropped. "
            "Take it out of its deps, or bring it back first with `plait redo b`."
        )

    def test_builds_on_nothing_that_was_replaced(self):
        refusal = replanned().refusal(live(Edit(plan(A, agent("b2", intent="Write it"), C))))
        assert refusal == "c cannot build on b, which was replaced. Take it out of its deps."

    def test_adds_no_agent_to_a_running_plan_that_has_no_model(self):
        refusal = Running(FMT, model="").refusal(live(Edit(plan(FMT, A))))
        assert refusal == "a needs a model, and this plan has none. Stop it, and resume with --model."

    def test_leaves_a_merge_of_branches_alone(self):
        refusal = Running(TOPIC).refusal(live(Edit(plan(TOPIC, A))))
        assert refusal == "A merge of existing branches has no plan to edit. Take a branch out with `plait drop`."

    def test_cannot_empty_a_plan(self):
        assert "EmptyPlan" in replanned().refusal(live(Edit(plan())), UsageError)


class TestDrop:
    @pytest.mark.parametrize("run", [under_way, with_failures, with_a_drop])
    def test_needs_work_that_is_in_the_result(self, run):
        refusal = run().refusal(at_rest(Drop("b")))
        assert refusal == "Subtask b has no work in the result, so there is nothing to drop."

    @pytest.mark.parametrize("change", [Drop("a"), Redo("a")])
    @pytest.mark.parametrize(("run", "running"), [(under_way, False), (with_failures, True)])
    def test_like_a_redo_needs_a_plan_at_rest_with_nothing_under_way(self, run, running, change):
        assert run().refusal(Amend(change, running)) == (
            "Finished work can be taken out only when the plan is at rest, with no subtask under way. "
            "Let it end, or stop it with `plait cancel`."
        )

    def test_needs_a_plan_branch(self):
        (run := Running(A, base=None)).ends("a")
        refusal = run.refusal(at_rest(Drop("a")))
        assert refusal == "This plan worked in the project folder itself, so Plait cannot take work out of it."


class TestRedo:
    def test_comes_too_early_for_a_subtask_that_is_yet_to_run(self):
        assert under_way().refusal(live(Redo("c"))) == (
            "Subtask c is yet to run. Guide it with `plait tell c TEXT`, change it with `plait edit`, "
            "or leave it out with `plait cancel --subtask c`."
        )

    def test_comes_too_early_for_a_running_subtask(self):
        refusal = under_way().refusal(live(Redo("b")))
        assert refusal == "Subtask b has not ended. Guide it with `plait tell`, or stop it first."

    def test_points_from_a_replaced_subtask_to_its_replacement(self):
        refusal = replanned().refusal(live(Redo("b")))
        assert refusal == "The planner has replaced b. Redo what took its place: `plait status` lists it."

    def test_with_guidance_for_a_command_offers_an_edit_only_if_the_command_failed(self):
        redo, refusal = at_rest(Redo("fmt", "Faster")), "Subtask fmt has no agent, so nobody would hear that."
        assert done(FMT).refusal(redo) == f"{refusal} Leave the text out."
        offer = rf"{refusal} Leave the text out, or \w+ its command with `plait edit`\."
        assert re.fullmatch(offer, with_failures().refusal(redo))

    def test_has_nothing_to_do_for_an_existing_branch(self):
        refusal = Running(TOPIC).refusal(at_rest(Redo("topic")))
        assert refusal == "topic is an existing branch, so there is nothing to do again."

    def test_starts_with_the_missing_dependency(self):
        refusal = with_failures().refusal(live(Redo("c")))
        assert refusal == "c builds on b, which is not in the result. Redo that one first."
