"""What a subtask's agent is told at its start, and which tools it gets."""

import pytest
from msgspec.structs import replace

from plait.core import cluster
from plait.core.agent.personas import BUILT_IN
from plait.core.agent.tools import ALL
from plait.core.subtask.briefing import CHECKED_FOR_YOU, CONDUCT, SKILLS
from plait_protocol import events as e
from plait_protocol.settings import Persona
from plait_protocol.values import ChatMessage, ToolSpec
from support.sample import agent, plan
from support.subtasks import Working
from support.table import Table, context


def briefing(spec=None, plan_context=None, **assigned):
    table = Table("subtask/a", plan_context or context())
    table.hear(e.SubtaskAssigned(spec or agent("a"), 1, "fork", "branch", **assigned))
    return table.last(e.AgentStarted)


def test_a_briefing_gives_the_plan_first_and_then_the_subtask():
    started = briefing(
        agent("a", verify="make own", files=("a.py", "test_a.py")),
        context(history=(ChatMessage("user", "Hello"),)),
        notes="Use tabs.",
        outline="- a: Work on a",
        answers=(("schema", "Add the table"), ("survey", "Nothing is missing"), ("codegen", "")),
        changed=(("schema", ("db.py", "db.sql")), ("codegen", ("api.py",))),
    )
    assert started.task.split("\n\n## ") == [
        "## The conversation so far\nuser: Hello",
        "The user's request\nDo the work",
        "What all subtasks have agreed on\nUse tabs.",
        "The whole plan, of which other agents do all but your subtask\n- a: Work on a",
        "What schema, whose work you build on, reported\nAdd the table\n\nIt changed: db.py, db.sql",
        "What survey, whose work you build on, reported\nNothing is missing",
        "What codegen, whose work you build on, reported\nIt changed: api.py",
        "Your subtask: a\nWork on a",
        "What is run on your work when you answer\nmake own",
        "Files that you are expected to write\na.py\ntest_a.py",
    ]


def test_an_agent_that_does_the_whole_request_is_told_it_once_and_nothing_else():
    assert briefing(agent("a", intent="Do the work")).task == "## Your subtask\nDo the work"


@pytest.mark.parametrize("request_in_file", ["", "Do the work"])
def test_a_plan_file_with_no_request_of_its_own_gives_the_agent_none(request_in_file):
    started = briefing(plan_context=context(plan(agent("a"), request=request_in_file)))
    assert ("Do the work" in started.task) == bool(request_in_file)


def test_what_siblings_share_comes_first_and_is_marked_for_the_providers_cache():
    coder = briefing(notes="Use tabs.")
    tester = briefing(agent("a", intent="Test it", persona="tester"), notes="Use tabs.")
    system, task = coder.shared_chars
    assert tester.shared_chars == coder.shared_chars
    assert (tester.system[:system], tester.task[:task]) == (coder.system[:system], coder.task[:task])
    assert tester.system[system:] == "\n\n" + BUILT_IN["tester"].prompt
    assert tester.task[task:] == "\n\n## Your subtask\nTest it"


@pytest.mark.parametrize(
    ("address", "outside_agent", "is_warned"),
    [("", "", False), ("tls://scheduler.test:8786", "", True), ("tls://scheduler.test:8786", "claude", False)],
)
def test_only_an_agent_whose_commands_run_on_a_cluster_is_told_so(address, outside_agent, is_warned):
    system = briefing(agent("a", agent=outside_agent), context(cluster=address)).system
    assert system.startswith(CONDUCT) and (cluster.BRIEFING in system) == is_warned


def test_a_persona_can_hand_its_subtasks_to_an_outside_agent():
    plan_context = context(personas={"tester": Persona(agent="qwen")})
    chosen = [briefing(agent("a", persona=name), plan_context).outside_agent for name in ("coder", "tester")]
    assert chosen == ["", "qwen"]


def test_a_persona_that_has_left_the_settings_gives_way_to_the_coder():
    assert briefing(agent("a", persona="poet")).system == briefing().system


# A briefing must leave room for the work. "§" stands for a character of the text that is too long.


@pytest.mark.parametrize("dependencies", [1, 4])
def test_the_reports_of_all_dependencies_get_half_as_many_characters_as_the_personas_window_has_tokens(dependencies):
    small = replace(context().model(""), context_window=8000)
    answers = tuple((f"dep{number}", "§" * 9000) for number in range(dependencies))
    assert briefing(plan_context=replace(context(), models={"coder": small}), answers=answers).task.count("§") == 4000


def test_the_outline_gets_a_quarter():
    assert briefing(plan_context=context(context_window=8000), outline="§" * 9000).task.count("§") == 2000


def test_what_the_user_said_to_earlier_attempts_gets_a_quarter():
    run = Working(context_window=8000)
    run.tell("§" * 3000)
    run.stop()
    run.ends()
    run.retry()
    assert run.last(e.AgentStarted).task.count("§") == 2000


# Tools


@pytest.mark.parametrize(
    ("spec", "tools"),
    [
        (agent("a"), (*ALL, "deploy", "give_up")),
        (agent("a", persona="reviewer"), (*BUILT_IN["reviewer"].tools, "give_up")),
        (agent("a", tools=("search", "give_up")), ("search", "give_up")),
    ],
    ids=["a persona with all tools", "a persona with some", "a subtask with its own"],
)
def test_the_hosts_tools_go_only_to_an_agent_whose_tools_nobody_has_limited(spec, tools):
    assert briefing(spec, replace(context(), host_tools=(ToolSpec("deploy", "", "{}"),))).tools == tools


@pytest.mark.parametrize(("questions", "offered"), [("on", True), ("off", False)])
def test_an_agent_gets_ask_user_only_if_it_may_ask(questions, offered):
    assert ("ask_user" in briefing(plan_context=context(questions=questions)).tools) == offered


@pytest.mark.parametrize(
    ("given", "told"), [({}, True), ({"check": ""}, False), ({"verify": "make quick"}, False), ({"base": None}, False)]
)
def test_an_agent_hears_that_the_check_is_run_for_it_only_if_that_is_so(given, told):
    assert (CHECKED_FOR_YOU in briefing(plan_context=context(**{"check": "make"} | given)).system) is told


@pytest.mark.parametrize(
    ("fields", "reads"), [({}, True), ({"tools": ("search",)}, False), ({"agent": "claude"}, False)]
)
def test_only_an_agent_that_reads_files_through_plait_gets_files_and_skills(fields, reads):
    spec = agent("a", intent="Fix c.py", files=("a.py",), **fields)
    started = briefing(spec, replace(context(), skills="- deploy"), planners_files=("x/y/b.py", "x/y/c.py", "a.py"))
    assert started.files == ("a.py", "x/y/c.py", "x/y/b.py") * reads
    assert (f"\n\n{SKILLS}\n- deploy" in started.system) is reads and SKILLS not in briefing().system


@pytest.mark.parametrize(
    ("worker", "role"), [("large", "tester"), ("coder", "coder"), ("plain", "tester"), ("bold", None)]
)
def test_a_worker_that_is_only_a_model_keeps_the_subtasks_role(worker, role):
    personas = {"plain": Persona(model="large"), "bold": Persona("Be bold.")}
    started = briefing(agent("a", persona="tester"), context(personas=personas), worker=worker)
    assert started.system.endswith(BUILT_IN[role].prompt if role else "Be bold.") and worker in started.persona
