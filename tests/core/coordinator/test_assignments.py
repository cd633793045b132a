"""When a subtask starts, and what it is given to start from."""

import pytest

from plait.core import effects as fx
from plait.core.messages import Reopen
from plait_protocol import events as e
from plait_protocol.commands import Edit, Redo
from plait_protocol.settings import Persona
from plait_protocol.values import Delta, SubtaskSpec
from support.coordinating import OPENED, Running, status
from support.sample import agent, command, plan

A, B, C = agent("a"), agent("b"), agent("c")


def assignment(run, id):
    return [each for each in run.stored(e.SubtaskAssigned) if each.subtask_id == id][-1]


def test_a_subtask_is_given_the_plan_and_what_its_dependencies_said_and_changed():
    docs = agent("docs", "a", "b", files=("README.md", "docs/a.md"))
    run = Running(A, B, docs, notes="f(x) -> int")
    run.ends("a")
    run.ends("b")
    run.hear(e.WorkLanded("subtask/a", "after a", ("a.py",), subtask_id="a"))
    run.lands("b")
    assert assignment(run, "docs") == e.SubtaskAssigned(
        spec=docs,
        number=3,
        fork="after b",
        branch="subtask/p/docs",
        notes="f(x) -> int",
        answers=(("a", "a answers"), ("b", "b answers")),
        outline="- a: Work on a\n- b: Work on b\n- docs (after a, b): Work on docs [writes README.md, docs/a.md]",
        changed=(("a", ("a.py",)),),
        expects_change=True,
        attempt=1,
        is_last=True,
        subtask_id="docs",
    )


def test_a_subtask_is_running_only_once_it_has_its_slot():
    run = Running(agent("a", persona="tester"))
    assert run.statuses == {}
    run.hear(e.AiSubFlowStarted("", subtask_id="a"))
    assert run.stored(e.AiSubTaskStatusChanged) == [e.AiSubTaskStatusChanged("running", "tester", subtask_id="a")]


def test_a_failure_is_announced_with_the_subtasks_last_words():
    (run := Running(A, B)).ends("a", "gave_up")
    assert run.stored(e.AiSubTaskStatusChanged)[-1] == status("a", "error", "gave_up", "a answers")


def test_ids_that_differ_only_in_case_get_branches_that_differ_on_any_file_system():
    branches = {each.branch.casefold() for each in Running(agent("api"), agent("API")).all(e.SubtaskAssigned)}
    assert len(branches) == 2


class TestRoom:
    def test_a_subtask_that_waits_for_a_host_gives_its_place_to_the_next(self):
        run = Running(A, B, parallel=1, confined=True)
        run.hear(e.HostsRefused(("a.test",), "npm ci", subtask_id="a"))
        run.suspends("a", "hosts")
        run.finish(fx.TryHosts, fx.HostsOpen(()))
        assert list(run.forks) == ["a", "b"]

    def test_no_more_than_parallel_subtasks_are_under_way(self):
        run = Running(A, B, C, agent("d"), parallel=2)
        assert list(run.forks) == ["a", "b"]
        run.ends("b")
        assert list(run.forks) == ["a", "b", "c"]

    @pytest.mark.parametrize("why", ["approval", "question", "limit"])
    def test_a_subtask_that_waits_gives_its_place_to_the_next(self, why):
        (run := Running(A, B, C, parallel=1)).suspends("a", why)
        assert list(run.forks) == ["a", "b"]

    def test_once_the_budget_is_short_only_commands_start(self):
        (run := Running(A, B, command("fmt", "make fmt"), parallel=1)).suspends("a", "budget")
        assert list(run.forks) == ["a", "fmt"]

    def test_the_head_of_the_longest_chain_goes_first_however_many_wait_for_the_other(self):
        wide = [agent("wide"), *(agent(f"w{n}", "wide") for n in range(3))]
        deep = [agent("deep"), agent("d1", "deep"), agent("d2", "d1"), agent("leaf", "deep")]
        assert list(Running(*wide, *deep, parallel=1).forks) == ["deep"]

    def test_a_failure_does_not_hold_up_the_next_layer(self):
        (run := Running(A, B, agent("c", "b"))).ends("a", "gave_up")
        run.ends("b")
        run.lands("b")
        assert run.forks["c"] == "after b"


class TestInTheProjectFolder:
    def test_subtasks_take_turns_in_plan_order_with_no_branch_and_no_merge(self):
        run = Running(A, B, agent("c", "b"), base=None)
        for turn, id in enumerate("abc", 1):
            assert "".join(run.forks) == "abc"[:turn]
            run.ends(id)
        assert {(each.fork, each.branch) for each in run.all(e.SubtaskAssigned)} == {(None, None)}
        assert run.merge_requested == [] and run.all(e.CheckRequested)

    def test_a_subtask_keeps_the_folder_while_it_waits(self):
        (run := Running(A, B, base=None)).suspends("a", "approval")
        assert list(run.forks) == ["a"]


class TestTheFork:
    def test_under_eager_has_the_dependencies_and_nothing_that_landed_later(self):
        run = Running(A, B, agent("c", "a"), schedule="eager", parallel=2)
        run.ends("a")
        run.ends("b")
        run.hear(*(e.WorkLanded(f"subtask/{id}", f"after {id}", subtask_id=id) for id in "ab"))
        assert run.forks["c"] == "after a"

    def test_under_layers_does_not_depend_on_when_a_conflict_was_settled(self):
        run = Running(A, B, agent("c", "a"), agent("d", "a"), parallel=1)
        run.ends("a")
        run.lands("a")
        run.ends("b")
        run.hear(e.SubtaskHeld(1, subtask_id="b"))
        run.hear(OPENED, e.CaseClosed(1, subtask_id="b"))
        run.lands("b")
        run.ends("c")
        assert (run.forks["c"], run.forks["d"]) == ("after a", "after a")

    def test_of_a_subtask_that_an_edit_left_alone_stays_where_it_was(self):
        (run := Running(A, B, C, parallel=1)).ends("a")
        run.lands("a")
        run.amend(Edit(plan(A, B, C, agent("d"))))
        run.ends("b")
        assert run.forks["c"] == "base"


class TestTheOutline:
    @pytest.mark.parametrize("subtasks", [(A,), (command("a", "make"), B)], ids=["alone", "command"])
    def test_is_left_out_where_it_would_tell_nobody_anything(self, subtasks):
        assert assignment(Running(*subtasks), "a").outline == ""

    def test_of_a_large_plan_has_the_subtasks_neighbours(self):
        run = Running(*(agent(f"s{n}") for n in range(32)), parallel=32)
        assert assignment(run, "s29").outline.splitlines()[29:] == ["- s29: Work on s29", "… and 2 more."]
        assert assignment(run, "s31").outline == "- s30: Work on s30\n- s31: Work on s31\n… and 30 more."

    def test_cuts_long_intents_and_lists_short(self):
        deps, files = tuple("abcdefghijk"), tuple(f"{n}.py" for n in range(12))
        run = Running(*map(agent, deps), agent("z", *deps, intent="Two\nlines " + "x" * 500, files=files))
        assert assignment(run, "a").outline.splitlines()[-1] == (
            f"- z (after a, b, c, d, e, f, g, h, i, j, and 1 more): Two lines {'x' * 389}… "
            f"[writes {', '.join(files[:10])}, and 2 more]"
        )


@pytest.mark.parametrize(("count", "last"), [(60, "59.py"), (65, "and 5 more")])
def test_a_subtask_is_told_of_at_most_sixty_files_that_a_dependency_changed(count, last):
    (run := Running(A, agent("b", "a"))).ends("a")
    run.hear(e.WorkLanded("subtask/a", "after a", tuple(f"{n}.py" for n in range(count)), subtask_id="a"))
    assert dict(assignment(run, "b").changed)["a"][-1] == last


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (agent("a", intent="Add a flag"), True),
        (agent("a", intent="Explain the flag"), False),
        (agent("a", intent="Explain the flag", files=("NOTES.md",)), True),
        (agent("a", intent="Add a flag", persona="reviewer"), False),
        (agent("a", intent="Add a flag", persona="reader"), False),
        (agent("a", intent="Add a flag", tools=("read_file",)), False),
        (agent("a", intent="Add a flag", persona="reviewer", tools=("patch_file",)), True),
        (command("a", "make"), False),
        (SubtaskSpec("a", run="make", files=("out.txt",)), True),
    ],
)
def test_a_change_is_expected_of_a_subtask_that_names_files_or_is_asked_and_able_to_edit(spec, expected):
    run = Running(spec, personas={"reader": Persona(tools=("read_file",))})
    assert assignment(run, "a").expects_change is expected


class TestAttempts:
    @staticmethod
    def last(run):
        assigned = assignment(run, "a")
        return assigned.attempt, assigned.carry_on, assigned.fork, assigned.branch

    def test_an_agent_that_the_plans_stop_cut_short_carries_on_where_it_was(self):
        (run := Running(B, A)).ends("b")
        run.lands("b")
        run.cancel("a")
        run.receive(Reopen(retry=False))
        assert self.last(run) == (1, True, "base", "subtask/p/a")
        run.ends("a")
        assert run.last(e.MergeRequested).delta == Delta("work of a", "base")

    def test_a_command_that_was_cut_short_starts_afresh(self):
        (run := Running(command("a", "make"))).cancel("a")
        run.receive(Reopen(retry=False))
        assert self.last(run) == (2, False, "base", "subtask/p/a.2")

    def test_work_that_only_lacks_its_commit_is_taken_up_again_without_a_retry(self):
        (run := Running(command("a", "make"), B)).ends("a", "commit_failed")
        run.receive(Reopen(retry=False))
        assert self.last(run) == (1, True, "base", "subtask/p/a")

    def test_to_carry_on_is_no_new_attempt_and_a_retry_after_that_is(self):
        (run := Running(A, B)).cancel("a", "b")
        run.receive(Reopen(retry=False))
        for attempt in (2, 3):
            run.ends("a", "gave_up")
            run.amend(Redo("a"))
            assert self.last(run) == (attempt, False, "base", f"subtask/p/a.{attempt}")

    def test_a_result_counts_for_the_attempt_that_it_names(self):
        (run := Running(A, B)).ends("a", "gave_up")
        run.amend(Redo("a"))
        run.hear(e.AiSubFlowStarted("", subtask_id="a"), e.AiSubFlowCompleted("", 0, "x", attempt=2, subtask_id="a"))
        assert run.last(e.MergeRequested).delta.commit == "x"

    def test_a_subtask_does_not_carry_on_over_work_that_has_been_redone(self):
        (run := Running(B, agent("a", "b"))).ends("b")
        run.lands("b")
        run.cancel("a")
        run.resume_after(Redo("b"))
        run.ends("b")
        run.hear(e.WorkLanded("subtask/b", "after the new b", subtask_id="b"))
        assert self.last(run) == (2, False, "after the new b", "subtask/p/a.2")


@pytest.mark.parametrize(
    ("mine", "theirs", "starts"),
    [
        (("c.py",), ("b.py",), True),
        (("src/c.py",), ("src/c.pyi", "src2"), True),
        (("b.py",), ("./B.py",), False),
        (("src/c.py",), ("src/",), False),
        (("src/*.py",), ("src/b.py",), False),
        (("c.py",), (), False),
        ((), ("b.py",), False),
    ],
)
def test_by_default_a_subtask_overtakes_its_layer_only_if_all_declare_other_files(mine, theirs, starts):
    run = Running(agent("a", files=("a.py",)), agent("b", files=theirs), agent("c", "a", files=mine))
    run.ends("a")
    run.lands("a")
    assert run.forks.get("c") == ("after a" if starts else None)
    run.ends("b")
    run.lands("b")
    assert run.forks["c"] == ("after a" if starts else "after b")


def test_by_default_work_lands_in_plan_order_unless_a_dependent_waits_for_it():
    run = Running(*(agent(id, *deps, files=(id,)) for id, *deps in ("a", "b", "c", "dab", "ec")))
    run.ends("b")
    run.ends("c")
    assert run.merge_requested == ["c"]
