"""The planner as an agent: what it is told, its worktree, and how its submitted plan is read."""

import pytest

from plait.core import effects as fx
from plait.core.addresses import PLANNER
from plait_protocol import events as e
from plait_protocol.commands import Edit, Revise
from plait_protocol.settings import Persona
from plait_protocol.values import ChatMessage, SubtaskSpec, ToolSpec
from support.coordinating import Running, planned
from support.sample import agent, command, plan
from support.table import calls

DEPLOY = ToolSpec("deploy", "Deploys\nthe site.", "{}")


def results(run):
    return [(ended.result, ended.error) for ended in run.all(e.AiToolCallCompleted)]


class TestWhatItIsTold:
    def test_is_the_project_who_can_work_on_it_and_the_request(self):
        run = Running(
            request="Fix cart.py",
            file_map="shop/: cart.py",
            history=(ChatMessage("user", "Hello"),),
            changed_earlier=("a.py", "b.py"),
            host_tools=(DEPLOY, ToolSpec("undo", "Undoes that.", "{}")),
            personas={"poet": Persona("You rhyme. Always. Really.", ()), "planner": Persona("Plan small.")},
        )
        reading = "read_file, list_directory, find_files, search"
        assert run.last(e.AgentStarted).task.split("\n\n") == [
            "## The project's files\nshop/: cart.py",
            "## Personas\n"
            "coder: You are a careful software engineer (all tools)\n"
            f"architect: You are a software architect ({reading}, write_file, patch_file)\n"
            "tester: You are a test engineer (all tools)\n"
            f"reviewer: You are a code reviewer, and change nothing ({reading}, run_command)\n"
            "poet: You rhyme ()",
            "## Further tools, which every persona with all tools has\ndeploy: Deploys the site.\nundo: Undoes that.",
            "## The conversation so far\nuser: Hello",
            "## Files that this conversation's earlier plans changed\na.py\nb.py",
            "## A hint from the request's wording\nIt names these of the project's files: shop/cart.py",
            "## The request to plan\nFix cart.py",
        ]

    def test_has_no_hint_if_that_is_turned_off(self):
        assert "hint" not in Running(plan_hint=False).last(e.AgentStarted).task

    def test_includes_the_users_own_prompt_for_the_planner(self):
        started = Running(personas={"planner": Persona("Plan small.")}).last(e.AgentStarted)
        assert started.system.startswith("You plan work") and "\n\nPlan small.\n\n" in started.system

    def test_offers_no_tool_that_changes_anything(self):
        reading = ("read_file", "list_directory", "find_files", "search")
        assert Running().last(e.AgentStarted).tools == (*reading, "submit_plan", "answer", "give_up")

    def test_goes_to_the_planners_own_model_and_is_charged_as_planning(self):
        asked = Running(personas={"planner": Persona(model="wise")}).submit({"id": "a"})
        assert (asked.model, asked.role) == ("wise", "planner")

    def test_about_a_revision_is_the_draft_without_the_users_commands_and_agents(self):
        run = planned({"id": "a"}, confirm_plan="on")
        run.amend(Edit(plan(agent("a", verify="make test", agent="claude"), command("fmt", "make fmt"), notes="Tabs")))
        run.receive(Revise("Add docs"))
        told = run.last(e.AgentTold)
        assert told.source == "user"
        assert told.text.split("\n\n") == [
            '## The plan that the user was shown\n{"id":"a","intent":"Work on a"}\n{"id":"fmt","intent":"make fmt"}',
            "## Its notes\nTabs",
            "## What the user says about it\nAdd docs",
            "Call submit_plan with the whole revised plan. If they only ask something, call answer.",
        ]


def test_a_call_that_meets_an_outage_is_tried_again_when_the_provider_says():
    run = Running()
    run.now = 1000.0
    run.reply(fx.ModelFailed("unavailable", retry_after=20))
    assert run.owed(fx.Sleep) == fx.Sleep(1020.0)


def test_the_planner_may_have_an_outside_agent_of_its_own_and_then_the_plan_needs_no_model():
    run = Running(command("a", "make"), model="", confirm_plan="on", personas={"planner": Persona(agent="claude")})
    run.receive(Revise("Add docs"))
    assert run.last(e.AgentStarted).outside_agent == "claude"


class TestItsWorktree:
    def test_is_at_the_base_with_no_setup_and_is_opened_once(self):
        run = Running()
        assert run.finish(fx.OpenWorktree, fx.Opened("/tree")) == fx.OpenWorktree(PLANNER, "base", usable=False)
        assert run.stored(e.WorktreeOpened) == [e.WorktreeOpened("/tree", agent="planner")]
        assert not run.owed(fx.OpenWorktree | fx.ReleaseWorktree)

    def test_is_given_up_before_any_subtask_starts(self):
        (run := Running()).submit({"id": "a"})
        assert not run.forks
        assert run.finish(fx.ReleaseWorktree, fx.Finished()) == fx.ReleaseWorktree(PLANNER)
        assert run.forks and not run.owed(fx.OpenWorktree | fx.ReleaseWorktree)

    def test_is_given_up_before_the_plan_pauses_for_acceptance(self):
        (run := Running(confirm_plan="on")).submit({"id": "a"})
        assert run.paused_for == ()

    def test_that_cannot_be_made_ends_the_planner_with_the_cause(self):
        (run := Running()).finish(fx.OpenWorktree, fx.Failed("workspace_error", "The disk is full."))
        assert run.stored(e.AgentFinished) == [e.AgentFinished("The disk is full.", "workspace_error", agent="planner")]


class TestItsPlan:
    def test_is_stored_with_every_field_that_a_model_may_set_and_in_layers(self):
        tests = {"id": 2, "intent": "Test it", "deps": [1], "persona": "tester", "files": ["t.py"], "tools": ["deploy"]}
        run = Running(host_tools=(DEPLOY,))
        run.reply(calls(("submit_plan", {"subtasks": [tests, {"id": 1, "intent": "Write it"}], "notes": "Tabs"})))
        specs = SubtaskSpec("2", "Test it", "", ("1",), "tester", ("t.py",), ("deploy",)), SubtaskSpec("1", "Write it")
        layers = (e.LayerItem("1", "coder", "Write it"),), (e.LayerItem("2", "tester", "Test it"),)
        stored = plan(*specs, request="Do the work", notes="Tabs")
        assert run.stored(e.AiPlanCreated) == [e.AiPlanCreated(layers, stored, "planner")]
        assert results(run) == [("Accepted.", False)]
        assert run.stored(e.AgentFinished) == [e.AgentFinished("", agent="planner")]

    def test_with_faults_goes_back_with_all_of_them(self):
        (run := Running()).submit({"id": "a", "deps": ["x"]}, {"id": "b", "deps": ["y"]})
        faults = run.last(e.PlanRejected).faults
        assert [fault.partition(":")[0] for fault in faults] == ["UnknownDep(a, x)", "UnknownDep(b, y)"]
        feedback = "\n".join(["The plan has these faults. Fix them, and call submit_plan again.", *faults])
        assert results(run) == [(feedback, True)]

    @pytest.mark.parametrize(
        ("revised", "kept"),
        [
            ({"intent": "make fmt", "deps": ["a"]}, SubtaskSpec("own", run="make fmt", deps=("a",), verify="true")),
            ({"intent": "rm -r ."}, SubtaskSpec("own", "rm -r .", verify="true")),
        ],
        ids=["the same words", "other words"],
    )
    def test_can_move_the_users_command_but_never_rewrite_it(self, revised, kept):
        run = planned({"id": "a"}, confirm_plan="on")
        run.amend(Edit(plan(agent("a", agent="claude"), SubtaskSpec("own", run="make fmt", verify="true"))))
        run.receive(Revise("Reorder it"))
        run.submit({"id": "a", "intent": "Work on a", "files": ["a.py"]}, {"id": "own", **revised})
        assert run.last(e.PlanAmended).plan.subtasks == (agent("a", agent="claude", files=("a.py",)), kept)
