"""Steering a plan from the page: before, while and after it runs."""

import threading

import pytest
from playwright.sync_api import expect

from support.model_server import use
from support.sample import agent, command, wait_for
from web.browsing import MARKUP, button, confirm, decisions_sent, start, visit


@pytest.fixture
def system(repo):
    return repo.system(attended=True)


def ask(page, server, request, **settings):
    plan_id = server.system.submit(request, conversation_id="talk", settings=settings)
    visit(page, server, "talk")
    return plan_id


def draft(*ids, **fields):
    return use("submit_plan", subtasks=[{"id": id, "intent": f"Look at {id}"} for id in ids], **fields)


def lanes(page):
    return page.locator(".lane > .fold-head")


def test_a_plan_is_asked_about_revised_edited_and_accepted(page, server, model):
    first = [{"id": "old", "intent": MARKUP, "files": [MARKUP]}, {"id": "kept", "intent": "Look", "deps": ["old"]}]
    revised = threading.Event()
    model.script = {
        "planner": [
            use("ask_user", question=f"Which format? {MARKUP}"),
            use("submit_plan", subtasks=first, notes=f"Use commas. {MARKUP}"),
            use("answer", text=f"It comes first. {MARKUP}"),
            draft("kept", "new").but(gate=revised),
        ]
    }
    sent = decisions_sent(page)
    ask(page, server, "Export it")
    expect(page.get_by_role("group", name="Question")).to_contain_text(f"Which format? {MARKUP}")
    page.get_by_label("Your answer").fill("CSV")
    page.keyboard.press("Enter")

    proposal = page.get_by_label("Proposed plan")
    expect(proposal).to_contain_text(f"Files{MARKUP}")
    expect(proposal).to_contain_text(f"Use commas. {MARKUP}")
    assert "CSV" in model.asked("planner")[1].tool_results[0]
    page.get_by_label("What to change").fill("Why old?")
    button(page, "Revise").click()
    expect(proposal).to_contain_text(f"It comes first. {MARKUP}")
    expect(page.locator("main img, main b")).to_have_count(0)

    page.locator(".node", has_text="old").click()
    page.get_by_label("What to change").fill("Leave old out")
    button(page, "Revise").click()
    expect(page.get_by_role("heading", name="Revising")).to_be_visible()
    expect(button(page, "Accept")).to_have_count(0)
    revised.set()
    expect(page.locator(".node strong")).to_have_text(["kept", "new"])
    expect(page.locator(".node[tabindex='0']")).to_have_count(1)

    button(page, "Edit the plan").click()
    button(page, "Add a subtask").click()
    page.get_by_label("Id", exact=True).fill("last")
    page.get_by_label("Or a shell command").fill("touch last")
    page.get_by_role("checkbox", name="new").check()
    button(page, "Save the plan").click()
    expect(proposal).to_contain_text("AfternewRunstouch last")
    button(page, "Accept").dblclick()

    expect(page.get_by_text("3 of 3 done")).to_be_visible()
    assert sent == ["Answer", "Revise", "Revise", "Edit", "Accept"]
    button(page, "Timeline").click()
    expect(lanes(page)).to_have_text(["planner", "kept", "new", "last", "merger", "summary"])
    for kind in ("question", "plan"):
        expect(lanes(page).first.locator(f"[data-kind={kind}]").first).to_be_visible()


def test_a_replaced_subtask_is_no_failure_and_the_charts_follow_the_new_plan(page, server, model):
    gate = threading.Event()
    model.script = {"replanner": [draft("other").but(gate=gate)]}
    start(page, server, command("bad", "false"), agent("next", "bad"), replans=1)
    expect(page.get_by_role("heading", name="Replanning")).to_be_visible()
    button(page, "Timeline").click()
    expect(lanes(page)).to_have_text(["replanner", "bad", "next"])
    gate.set()

    expect(page.get_by_role("heading", name="Done", exact=True)).to_be_visible()
    expect(page.get_by_text("1 of 1 done")).to_be_visible()
    expect(lanes(page)).to_have_text(["replanner", "bad", "other", "merger"])
    button(page, "Graph").click()
    expect(page.locator(".node small")).to_have_text(["Replaced", "Merged"])
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_a_drop_names_the_dependents_and_asks_and_a_redo_brings_them_back(page, server, repo):
    work = [command(id, f"touch {id}", *deps) for id, *deps in ("a", "ba", "cb", "d")]
    plan_id = start(page, server, *work)
    expect(page.get_by_label("Result")).to_be_visible()
    page.locator(".node").first.click()
    button(page, "Drop a").click()
    confirm(page, "Drop 3 subtasks", "a, b, c.")

    expect(page.get_by_role("heading", name="Done in part")).to_be_visible()
    expect(page.get_by_text("1 of 4 done, 3 dropped")).to_be_visible()
    expect(page.locator(".node", has_text="Dropped")).to_have_count(3)
    assert set(repo.files(f"plan/{plan_id}")) == {"README.md", "d"}
    button(page, "Redo a").click()
    confirm(page, "Run again", "Runs again: a, b, c.")
    expect(page.get_by_text("4 of 4 done")).to_be_visible()


def test_blame_is_shown_as_a_search(page, server, tmp_path):
    gate = tmp_path / "gate"
    check = f"if test -e a && test ! -e c; then until test -e '{gate}'; do sleep 0.05; done; fi; test ! -e b"
    plan_id = start(page, server, *(command(id, f"touch {id}") for id in "abc"), check=check, review="off")
    expect(page.locator(".progress")).to_contain_text("of 3 subtasks")
    gate.touch()
    wait_for(server.system, plan_id, "CaseEscalated")
    expect(button(page, "The check fails")).to_be_visible()
    expect(page.locator(".progress")).to_have_count(0)
    button(page, "Timeline").click()
    button(page, "merger").click()
    expect(page.locator(".steps")).to_contain_text("trying 1 of 3 subtasks (failed)")
