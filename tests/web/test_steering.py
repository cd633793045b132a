"""Steering a plan from the page: before, while and after it runs."""

import threading

import pytest
from playwright.sync_api import expect

from support.model_server import answer, use
from support.sample import agent, command, plan, wait_for
from web.browsing import MARKUP, button, card, start, visit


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


def second_click(page, target):
    """The second half of a double click, whose first half has put `target` under the pointer."""
    expect(target).to_be_enabled()
    target.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def commands_sent(page):
    """The types of those that change something, from now on."""
    sent = []

    def hear(request):
        if request.method == "POST" and request.post_data_json["type"] not in ("Status", "Show"):
            sent.append(request.post_data_json["type"])

    page.on("request", hear)
    return sent


def test_a_plan_is_asked_about_revised_and_accepted(page, server, model):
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
    sent = commands_sent(page)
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
    second_click(page, button(page, "Accept"))
    button(page, "Accept").dblclick()

    expect(page.get_by_text("2 of 2 done")).to_be_visible()
    assert sent == ["Answer", "Revise", "Revise", "Accept"]
    button(page, "Timeline").click()
    expect(lanes(page)).to_have_text(["planner", "kept", "new", "merger", "summary"])
    for kind in ("question", "plan"):
        expect(lanes(page).first.locator(f"[data-kind={kind}]").first).to_be_visible()


def test_only_the_plan_that_was_shown_is_accepted_and_then_it_resumes(page, server, repo):
    plan_id = repo.run(command("a", "touch a"), **{"confirm-plan": "on"}).plan.id
    visit(page, server, server.system.status(plan_id).plan.conversation_id)

    def edit_first(route):
        server.system.edit(plan(command("b", "touch b")), plan_id=plan_id)
        route.continue_()

    page.route("**/commands", edit_first, times=1)
    button(page, "Accept").click()
    expect(page.get_by_role("alert")).to_contain_text("The plan has changed")
    expect(page.get_by_label("Proposed plan")).to_contain_text("touch b")
    button(page, "Accept").click()
    expect(page.get_by_role("heading", name="Done")).to_be_visible()
    assert "b" in repo.files(f"plan/{plan_id}")


def test_a_click_decides_only_the_question_or_approval_that_was_read(page, server, model):
    questions = [use("ask_user", question=text) for text in ("Tabs?", "How wide?")]
    model.script = {"a": [*questions, *(use("run_command", command=f"touch {name}") for name in ("one", "two"))]}
    sent = commands_sent(page)
    start(page, server, agent("a"))
    expect(card(page, "a")).to_contain_text("Needs an answer")
    page.get_by_label("Your answer").fill("No")
    button(page, "Answer").dblclick()
    expect(page.get_by_role("group", name="Question")).to_contain_text("How wide?")
    button(page, "Answer").click()
    page.get_by_label("Your answer").fill("Four")
    button(page, "Answer").click()

    expect(button(page, "Approve")).to_be_enabled()
    page.get_by_label("Reason for denying").fill("Call it two")
    page.clock.install(time=0)
    page.clock.pause_at(60)  # so that the next approval stays new
    page.keyboard.press("Enter")
    approval = page.get_by_role("group", name="Approval").filter(has_text="touch two")
    while not approval.count():
        page.clock.run_for(20)
    button(page, "Approve").click(force=True)
    page.clock.resume()
    second_click(page, button(page, "Approve"))
    second_click(page, button(page, "Deny"))
    button(page, "Deny").click()

    expect(page.get_by_label("Result")).to_be_visible()
    assert sent == ["Answer", "Answer", "Deny", "Deny"]
    _, width, first, second = model.asked("a")[4].tool_results
    assert "Four" in width
    assert "Call it two" in first
    assert "Call it two" not in second


def test_a_request_that_was_only_a_question_gets_only_its_reply(page, server, model):
    model.script = {"planner": [use("answer", text=f"It is a sample. {MARKUP}")]}
    ask(page, server, "What is this?")
    expect(page.locator("#thread > *")).to_have_text(["What is this?", f"It is a sample. {MARKUP}"])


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


def test_a_failure_is_retried_alone_with_guidance_or_without_what_was_stopped(page, server, model):
    model.script = {"slow": [answer("Never.", gate=threading.Event())], "shy": [use("give_up", reason="No idea.")]}
    plan_id = start(page, server, agent("shy"), agent("slow"), command("fine", "touch fine"))
    expect(page.get_by_label("Why it ended")).to_contain_text("No idea.")
    page.get_by_label("Guidance for shy").fill("Try the README")
    button(page, "Retry shy").click()
    expect(card(page, "shy").locator(".call")).to_have_count(2)
    assert "Try the README" in model.asked("shy")[1].prompt

    server.system.cancel(plan_id, subtask_id="slow")
    expect(button(page, "Retry failed and stopped")).to_be_visible()
    model.script["shy"] = [answer("Done.")]
    button(page, "Retry failed").click()
    expect(button(page, "Retry stopped")).to_be_visible()
    expect(page.get_by_text("2 of 3 done")).to_be_visible()
    expect(card(page, "slow")).to_contain_text("Stopped")
    assert len(model.asked("slow")) == 1


def test_a_drop_names_the_dependents_and_asks_and_a_redo_brings_them_back(page, server, repo):
    work = [command(id, f"touch {id}", *deps) for id, *deps in ("a", "ba", "cb", "d")]
    plan_id = start(page, server, *work)
    expect(page.get_by_label("Result")).to_be_visible()
    page.locator(".node").first.click()
    button(page, "Drop a…").click()
    expect(page.get_by_label("Confirm the drop")).to_contain_text("goes too: b, c.")
    button(page, "Drop 3 subtasks").click()

    expect(page.get_by_role("heading", name="Done in part")).to_be_visible()
    expect(page.get_by_text("1 of 4 done")).to_be_visible()
    expect(page.locator(".node", has_text="Dropped")).to_have_count(3)
    assert set(repo.files(f"plan/{plan_id}")) == {"README.md", "d"}
    expect(card(page, "a")).to_contain_text("also runs what builds on it: b, c.")
    button(page, "Redo a").click()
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
