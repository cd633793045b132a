"""A click does only what was read."""

import threading

from playwright.sync_api import expect

from support.model_server import answer, together, use
from support.sample import agent, command
from web.browsing import button, card, centre, confirm, heading, start

# Clicks in the very moment at which the page changes, whatever the load of this machine.
CLICK_WHEN = """([text, label]) => new Promise((done) => new MutationObserver((_, observer) => {
    const target = [...document.querySelectorAll("button")].find((each) => each.textContent === label);
    if (!(target && document.body.textContent.includes(text))) return;
    observer.disconnect();
    done(target.click());
}).observe(document.body, { subtree: true, childList: true, characterData: true }))"""


def click_as_soon_as(page, text, label):
    page.evaluate(f"(given) => void (window.clicked = ({CLICK_WHEN})(given))", [text, label])


def test_a_second_click_approves_nothing_that_has_only_just_appeared(page, server, repo, model, sent):
    calls = (use("run_command", command=line) for line in ("touch a.txt", "rm -rf README.md"))
    model.script = {"a": [together(*calls), answer("Done.")]}
    plan_id = start(page, server, agent("a"))
    place = centre(button(page, "Approve"))
    click_as_soon_as(page, "rm -rf", "Approve")
    page.mouse.click(*place)
    page.evaluate("clicked")

    page.get_by_label("Reason for denying").fill("Keep it")
    page.keyboard.press("Enter")
    expect(heading(page, "Done")).to_be_visible()
    assert sent == ["Approve", "Deny"]
    assert set(repo.files(f"plan/{plan_id}")) == {"README.md", "a.txt"}
    assert "Keep it" in model.asked("a")[1].tool_results[1]


def test_a_control_that_slides_into_the_place_of_another_takes_no_click(page, server):
    page.goto(server.url)
    was_held = page.evaluate("""async () => {
        const { guarding } = await import("./guard.js");
        const box = document.body.insertBefore(document.createElement("form"), document.body.firstChild);
        const add = (meaning) => Object.assign(box.appendChild(document.createElement("button")).dataset, { meaning });
        guarding(() => ["first", "second"].forEach(add));
        const second = box.lastChild;
        while (second.ariaDisabled === "true") await new Promise(requestAnimationFrame);
        guarding(() => (box.style.marginTop = "2px"));
        const afterANudge = second.ariaDisabled;
        guarding(() => box.firstChild.remove());
        return [afterANudge, second.ariaDisabled];
    }""")
    assert was_held == ["false", "true"]


def test_a_stop_stays_a_stop_and_the_reader_chooses_what_runs_again(page, server, repo, model, sent):
    gate = threading.Event()
    model.script = {id: [use("write_file", path=id, content="x").but(gate=gate), answer("Done.")] for id in "abc"}
    plan_id = start(page, server, agent("a"), agent("b"), agent("c"), agent("next", "a"))
    card(page, "a").get_by_role("button").click()
    button(page, "Stop a").click()
    confirm(page, "Stop it", "Can then no longer run: next.")
    expect(card(page, "next")).to_contain_text("Not run")
    click_as_soon_as(page, "Stopped", "Resume…")
    button(page, "Stop all").dblclick()
    page.evaluate("clicked")

    expect(heading(page, "Stopped")).to_be_visible()
    gate.set()
    button(page, "Resume…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Runs again: b, c.")
    page.get_by_role("checkbox", name="c Stopped").uncheck()
    confirm(page, "Run", "Runs again: b.")
    expect(page.get_by_text("1 of 4 done, 2 stopped, 1 not run")).to_be_visible()
    expect(heading(page, "Done in part")).to_be_visible()
    assert sent == ["Cancel", "Cancel", "Resume"]
    assert set(repo.files(f"plan/{plan_id}")) == {"README.md", "b"}


def test_a_request_whose_reply_was_lost_makes_one_plan(page, server, system, model):
    model.script = {"planner": [use("answer", text="It is a *sample*.")]}
    page.goto(server.url)
    page.evaluate("""() => {
        const real = fetch;
        window.fetch = (...request) => real(...request).then(() => Promise.reject(new TypeError("lost")));
    }""")
    page.get_by_label("Request").fill("What is this?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("safe to send this again")
    page.reload()
    button(page, "Send").click()
    expect(page.locator("#thread > *")).to_have_text(["What is this?", "It is a sample."])
    assert len(system.plans()) == 1


def test_each_side_of_a_failed_check_names_all_that_it_drops_and_asks(page, server, repo):
    work = [command(id, f"touch {id}", *deps) for id, *deps in (["rename"], ["caller"], ["docs", "caller"])]
    plan_id = start(page, server, *work, check="test ! -e rename || test ! -e caller", review="off")
    expect(button(page, "The check fails")).to_be_visible()
    page.keyboard.press("n")
    expect(page.locator(".choices")).to_contain_text("drop caller and what builds on it (docs)")
    button(page, "Accept A…").click()
    confirm(page, "Drop 2 subtasks", "stays on its own branch: caller, docs.")
    expect(page.get_by_text("1 of 3 done, 2 dropped")).to_be_visible()
    expect(page.get_by_label("Result")).to_contain_text("Check passed")
    assert set(repo.files(f"plan/{plan_id}")) == {"README.md", "rename"}


def test_a_fix_is_judged_by_the_check_that_failed_and_only_the_newest_plan_offers_one(page, server, system, model):
    model.script = {"planner": [answer("Never.", gate=threading.Event())]}
    start(page, server, command("a", "touch a"), check="test -e b")
    button(page, "Ask for a fix…").click()
    page.keyboard.press("End")
    page.keyboard.type("!")
    expect(button(page, "Ask")).to_be_enabled()  # it is busy with the click until the next frame
    page.keyboard.press("Enter")
    expect(page.locator(".plan")).to_have_count(2)
    expect(button(page, "Ask for a fix…")).to_have_count(0)
    follow_up = system.status().plan
    assert (follow_up.request, follow_up.check_command) == ("Make this check pass: test -e b!", "test -e b")
