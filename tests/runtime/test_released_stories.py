"""A plan that the Plait of commit 660cc5f left paused, stopped or killed goes on to the right end, and repeats nothing.

`support.released` tells each plan's story. Each archive in journals/format-2/ is written once, and never again.
"""

import json

import msgspec
import pytest

from plait.core.agent.failures import BACKGROUND_LOST, CIRCLING
from plait.core.wording.states import call_state
from support.released import BASE, STORIES, After, command_line, configure
from support.steps import install, resume
from support.stored_projects import JOURNALS, StoredProject, keeps


@pytest.fixture
def stored(project, model, tmp_path, monkeypatch):
    def unpack(name):
        plan, story = StoredProject(f"format-2/{name}", project, tmp_path), STORIES[name]
        configure(story, tmp_path)
        install(monkeypatch, tmp_path / "bin", "note", f"echo $1 >> '{tmp_path}/noted'")
        (tmp_path / "noted").touch()
        model.script = story.script_after_faults
        return plan

    return unpack


def words(found):
    return " ".join(sorted(found))


def test_every_archive_has_its_story():
    assert {file.name for file in (JOURNALS / "format-2").iterdir()} == {f"{name}.tar.xz" for name in STORIES}


@pytest.mark.parametrize("name", STORIES)
def test_a_plan_does_just_the_work_that_was_left(name, stored, model, tmp_path):
    plan, story = stored(name), STORIES[name]
    then = json.loads((tmp_path / "report.json").read_text())
    assert keeps(json.loads(msgspec.json.encode(plan.report)), then)
    if story.waits:
        assert resume(plan.repo).plan.waiting_for == (story.waits,)
        assert (model.requests, (tmp_path / "noted").read_text()) == ([], "")
    if story.then:
        plan.repo.plait(*command_line(story.then, then))
    report = resume(plan.repo, **story.resume)
    assert story.after == After(
        files=dict(plan.repo.files(report.plan.branch).items() - BASE.items()),
        asked=words(f"{request.speaker}:{request.turn}" for request in model.requests),
        tools=words(event["tool"] for event in plan.events("AiToolCallStarted")),
        noted=words((tmp_path / "noted").read_text().split()),
        landed=words(event["step"].partition("/")[2] for event in plan.events("WorkLanded")),
        failed={subtask.id: subtask.reason for subtask in report.shortfall},
        end=report.plan.reason or words(report.plan.waiting_for) or report.plan.status,
    )
    assert report.tokens.spent == plan.report.tokens.spent + plan.report.tokens.reserved + model.billed


def told(model):
    """What Plait has said to the agent, after its task."""
    return [message["content"] for message in model.requests[-1].body["messages"] if message["role"] == "user"][1:]


def test_an_agent_hears_only_of_the_overlap_that_it_has_not_heard_of(stored, model):
    resume(stored("told-of-an-overlap").repo)
    assert [result.partition("Subtask a ")[2] for result in model.requests[-1].tool_results] == [
        "changed s.txt at line 1:\n-colour = red\n+colour = green",
        "",
        "changed s.txt at line 5:\n-shape = round\n+shape = square",
    ]


def test_the_warnings_about_circling_still_count(stored, model):
    resume(stored("told-of-circling").repo)
    assert told(model) == [CIRCLING] * 2


@pytest.mark.parametrize("name", ["with-a-background-command", "told-of-a-lost-background-command"])
def test_an_agent_is_told_once_that_its_background_command_has_ended(name, stored, model):
    resume(stored(name).repo)
    assert told(model) == [BACKGROUND_LOST]


def test_each_tool_call_shows_how_it_ended(stored):
    calls = stored("with-each-end-of-a-call").repo.system().show(subtask_id="a").tool_executions
    del calls[5]  # the command that the cancel cut short
    assert [(state.tone, state.text) for state in map(call_state, calls)] == [
        ("done", "done"),
        ("error", "failed"),
        ("stopped", "denied"),  # by a rule
        ("stopped", "denied"),  # by the user
        ("error", "exit status 3"),
        ("stopped", "interrupted"),  # before it began
    ]


@pytest.mark.parametrize("squash", [False, True])
def test_a_squash_leaves_out_the_findings_that_only_the_history_has(stored, squash):
    plan = stored("with-a-secret-in-history")
    applied = plan.repo.plait("apply", *["--squash"] * squash, status=1)
    shown = [text in applied.stdout + applied.stderr for text in ("of kept looks like", "key holds")]
    assert shown == [True, not squash]
