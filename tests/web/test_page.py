"""The page, in a real browser."""

import threading
import time
from pathlib import Path

from playwright.sync_api import expect

from plait.web import WebServer
from plait_protocol.events import AiTextDelta
from support.model_server import answer, rewrite, use
from support.sample import agent, command
from web.browsing import MARKUP, button, card, heading, start, visit


def test_a_request_runs_through_an_approval_and_a_conflict_into_the_checkout(page, server, repo, model):
    subtasks = [{"id": "left", "intent": "Retitle"}, {"id": "right", "intent": "Retitle", "persona": "tester"}]
    model.script = {
        "planner": [use("submit_plan", subtasks=subtasks)],
        "left": [use("run_command", command="echo '# Left' > README.md"), answer("Retitled.")],
        "right": [rewrite("README.md", "# Right\n"), answer("Retitled.")],
        "reviewer": [rewrite("README.md", "# Left\n# Right\n"), answer("Both titles fit.")],
        "summary": [answer("The title is **new**.")],
    }
    page.goto(server.url)
    page.get_by_label("Request").fill("Retitle the README")
    page.keyboard.press("Enter")

    expect(card(page, "left").get_by_role("group", name="Approval")).to_contain_text("echo '# Left' > README.md")
    expect(card(page, "right")).to_contain_text("tester")
    page.keyboard.press("Alt+n")
    expect(page.get_by_role("group", name="Approval")).to_be_focused()
    button(page, "Approve").click()

    button(page, "Conflict in README.md").click()
    expect(page.get_by_label("The change of left")).to_contain_text("# Left")
    expect(page.get_by_label("The change of right")).to_contain_text("# Right")
    expect(page.get_by_text("Both titles fit.")).to_be_visible()
    button(page, "Accept recommendation").click()

    expect(page.get_by_label("Result").locator("strong")).to_have_text("new")
    expect(page.get_by_label("Result")).to_contain_text("UNCHECKED")
    expect(page.get_by_text("2 of 2 done")).to_be_visible()
    button(page, "Timeline").click()
    for kind in ("model", "tool", "approval", "conflict", "merge"):
        expect(page.locator(f".track [data-kind={kind}]").first).to_be_visible()
    button(page, "Apply to my checkout").click()
    expect(page.get_by_text("Applied as")).to_be_visible()
    assert (repo.root / "README.md").read_text() == "# Left\n# Right\n"


def test_a_conflict_resolved_by_hand_carries_on_a_plan_whose_owner_has_left(page, server, repo):
    report = repo.run(command("a", "echo A > README.md"), command("b", "echo B > README.md"), review="off")
    visit(page, server, report.plan.conversation_id)
    button(page, "Conflict in README.md").click()
    expect(button(page, "Accept recommendation")).to_have_count(0)
    button(page, "Resolve by hand").click()

    button(page, "Use my edits").click()
    expect(page.get_by_role("alert")).to_contain_text("marker")
    (Path(page.get_by_label("The conflict's worktree").inner_text()) / "README.md").write_text("A and B\n")
    button(page, "Use my edits").click()

    expect(page.get_by_role("heading", name="Done")).to_be_visible()
    assert repo.files(report.plan.branch)["README.md"] == "A and B\n"


def test_updates_a_reload_and_a_switch_of_conversation_lose_nothing(page, server, model):
    gate = threading.Event()
    model.script = {"slow": [answer("At last.", gate=threading.Event())], "quick": [answer("Done.", gate=gate)]}
    plan_id = start(page, server, agent("slow"), agent("quick"))
    card(page, "slow").get_by_role("button").click()
    expect(card(page, "slow")).to_contain_text("Calling the model")
    about = {"conversation_id": "talk", "plan_id": plan_id, "subtask_id": "slow", "agent": "subtask/slow"}
    server.shared.streaming.hear(AiTextDelta(at=time.time(), text="Half a thou", **about))
    page.get_by_label("Request").fill("And then")
    guidance = page.get_by_label("Guidance for slow")
    guidance.fill("Take your")

    gate.set()
    expect(page.get_by_text("1 of 2 done")).to_be_visible()
    page.keyboard.type(" time")
    page.reload()
    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_label("Request")).to_have_value("")
    page.get_by_role("link", name="Running").click()

    expect(guidance).to_have_value("Take your time")
    expect(page.get_by_label("Request")).to_have_value("And then")
    expect(card(page, "slow")).to_contain_text("Half a thou")
    expect(page.get_by_role("heading", name="Running")).to_be_visible()


def test_markup_and_hidden_characters_from_a_model_are_shown_as_text(page, server, model):
    model.script = {MARKUP: [use("run_command", command="echo \u202eolleh > note").but(text=MARKUP), answer(MARKUP)]}
    start(page, server, agent(MARKUP, intent=MARKUP))
    expect(page.get_by_role("group", name="Approval")).to_contain_text("echo \\u202eolleh")
    expect(page.locator(".trace")).to_contain_text(MARKUP)
    button(page, "Deny").click()
    expect(page.get_by_label("Result")).to_be_visible()
    expect(page.locator(".call")).to_contain_text("denied")
    expect(page.locator("main img, main b")).to_have_count(0)


def test_more_budget_lets_a_plan_go_on_and_its_trace_can_be_read(page, server, model):
    model.script = {"a": [use("read_file", path="README.md"), answer("I have read it.")]}
    start(page, server, agent("a"), budget=0)
    page.get_by_label("New budget").fill("50000")
    button(page, "Carry on").click()
    expect(heading(page, "Done")).to_be_visible()
    button(page, "1 subtask").click()
    expect(page.get_by_text("of 50k tokens")).to_be_visible()

    card(page, "a").get_by_role("button").click()
    page.get_by_role("button", name="read_file").click()
    expect(card(page, "a")).to_contain_text("# Sample")


def test_an_error_opens_its_card_and_the_keyboard_can_stop_the_rest_on_a_phone(page, server, model):
    model.script = {id: [answer("Never.", gate=threading.Event())] for id in ("one", "two")}
    page.set_viewport_size({"width": 360, "height": 740})
    start(
        page,
        server,
        command("bad", r"printf '\033[31mno luck\033[0m'; false"),
        agent("one"),
        agent("two"),
        agent("next-" * 15, "two"),
    )
    expect(page.get_by_label("Why it ended").locator(".red")).to_have_text("no luck")
    assert page.locator(".node strong").evaluate_all(
        "ids => ids.every((id) => id.offsetHeight < id.closest('.node').offsetHeight - 24)"
    )
    assert page.locator("#thread").evaluate("thread => thread.scrollWidth") <= 360

    page.locator(".node").first.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(button(page, "Stop one")).to_be_enabled()
    button(page, "Stop one").press("Enter")
    expect(card(page, "one")).to_contain_text("Stopped")
    expect(page.get_by_label("Subtask one")).to_be_focused()
    expect(card(page, "two")).to_contain_text("Calling the model")
    expect(button(page, "Stop all")).to_be_enabled()
    button(page, "Stop all").press("Enter")
    expect(page.get_by_role("heading", name="Stopped")).to_be_visible()


def test_a_check_that_failed_on_the_base_has_ways_on_and_apply_shows_its_progress(page, server, repo, tmp_path):
    gate = tmp_path / "gate"
    start(page, server, command("a", "touch a"), check="false")
    expect(page.get_by_label("Result")).to_contain_text("it failed before the plan too")
    assert "check_failed" not in page.locator("body").inner_text()
    expect(button(page, "Apply unchecked…")).to_be_visible()
    button(page, "Use another check…").click()
    page.get_by_label("New check").fill(f"test ! -e mine || until test -e '{gate}'; do sleep 0.05; done")
    page.keyboard.press("Enter")

    expect(heading(page, "Done")).to_be_visible()
    repo.commit({"mine": ""})
    try:
        button(page, "Apply to my checkout").click()
        expect(page.locator(".applying")).to_contain_text("the check runs again")
        page.reload()
        expect(page.locator(".applying")).to_contain_text("the check runs again")
        expect(button(page, "Apply to my checkout")).to_have_count(0)
    finally:
        gate.touch()
    expect(page.get_by_label("Result")).to_contain_text("Applied plan")


def test_guidance_is_acknowledged_a_refusal_stays_behind_and_silence_is_not_running(page, system, model):
    model.script = {"a": [answer("Never.", gate=threading.Event())]}
    with WebServer(system) as server:
        start(page, server, agent("a"))
        card(page, "a").get_by_role("button").click()
        page.get_by_label("Guidance for a").fill("Be brief")
        page.keyboard.press("Enter")
        expect(card(page, "a")).to_contain_text("will be told at its next turn: Be brief")
        button(page, "Tell a").click()
        expect(page.get_by_role("alert")).to_contain_text("The guidance is empty")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="New conversation").click()
        expect(heading(page, "What should change?")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
        page.get_by_role("link", name="Running").click()
        expect(heading(page, "Running")).to_be_visible()
    expect(heading(page, "Not connected")).to_be_visible()
    assert "Running" not in page.locator("body").inner_text()
