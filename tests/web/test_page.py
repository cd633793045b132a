"""The page, in a real browser."""

import re
import socket
import threading
import time
from pathlib import Path

from playwright.sync_api import expect

from plait import System
from plait.web import WebServer
from plait_protocol.events import AiTextDelta
from support.model_server import answer, rewrite, use
from support.sample import agent, command, plan, wait_for
from support.sandboxes import needs_sandbox
from support.tokens import LEAK, TOKEN
from support.web_hosts import Web, get
from web.browsing import MARKUP, button, card, confirm, heading, start, visit

DEEP = "a/very/long/way/down/through/many/folders/of/the/project/big.py"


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
    hidden = use("run_command", command="echo \u202eolleh > no\u200bte\u00a0\U000e0041")
    model.script = {MARKUP: [hidden.but(text=MARKUP), answer(MARKUP)]}
    start(page, server, agent(MARKUP, intent=MARKUP))
    expect(page.get_by_role("group", name="Approval")).to_contain_text(r"echo \u202eolleh > no\u200bte\u00a0\u{e0041}")
    expect(page.locator(".trace")).to_contain_text(MARKUP)
    button(page, "Deny").click()
    expect(page.get_by_label("Result")).to_be_visible()
    expect(page.locator(".call")).to_contain_text("denied")
    expect(page.locator("main img, main b")).to_have_count(0)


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


def test_applying_asks_about_what_blocks_it_and_again_about_what_was_not_shown(page, server, repo):
    start(page, server, command("a", LEAK))
    expect(heading(page, "Done")).to_be_visible()
    expect(button(page, "Apply to my checkout")).to_have_count(0)
    expect(page.locator(".finding.blocking")).to_contain_text("Blocks Apply and a pull request")
    expect(page.get_by_label("Result")).to_contain_text("into main · 1 finding, 1 blocking")
    repo.git("switch", "--quiet", repo.status()["plan"]["branch"])
    repo.commit({"mine.py": TOKEN})
    repo.git("switch", "--quiet", "main")
    button(page, "Apply anyway…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Line 1 of conf.py")
    button(page, "Apply it").click()
    expect(page.get_by_role("alert")).to_contain_text("Line 1 of mine.py")
    assert not (repo.root / "conf.py").exists()
    button(page, "Apply anyway…").click()
    button(page, "Apply it").click()
    expect(page.get_by_label("Result")).to_contain_text("Applied plan")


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
    button(page, "Edit the plan").click()
    try:
        button(page, "Apply to my checkout").click()
        expect(page.locator(".applying")).to_contain_text("the check runs again")
        page.reload()
        expect(page.locator(".applying")).to_contain_text("the check runs again")
        expect(button(page, "Apply to my checkout")).to_have_count(0)
        page.get_by_role("link", name="Review the change").click()
        expect(page.locator(".review-bar .applying")).to_be_in_viewport()
        page.get_by_role("link", name="Back").click()
    finally:
        gate.touch()
    expect(page.get_by_label("Result")).to_contain_text("Applied plan")
    expect(page.locator(".editor")).to_have_count(0)


def test_work_that_is_applied_though_its_check_failed_says_so_and_can_only_be_fixed(page, server):
    start(page, server, command("a", "touch a"), check="false")
    button(page, "Apply unchecked…").click()
    confirm(page, "Apply it", "will fail in your checkout")
    expect(heading(page, "Applied unchecked")).to_be_visible()
    expect(page.locator(".verdict.error")).to_have_text("Check failed; applied UNCHECKED")
    expect(page.get_by_label("Result").get_by_role("button")).to_have_text(["Ask for a fix…"])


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


def test_a_change_can_be_read_on_a_phone_and_comments_become_guidance(page, server, repo, model):
    repo.commit({"old name.txt": "same\n", "shared.py": "top = 1\n\n\n\n\nend = 1\n"})

    def edit(name):
        return [use("patch_file", path="shared.py", old=f"{name} = 1", new=f"{name} = 'two'"), answer("Edited.")]

    model.script = {"top": edit("top"), "end": edit("end")}
    long_file = f"mkdir -p $(dirname {DEEP}); seq -f 'x = %g' 250 > {DEEP}; printf '%0400d' 0 >> {DEEP}"
    others = r"mv 'old name.txt' 'new name.txt'; printf '\0' > logo.png; ln -s /etc/passwd link"
    page.set_viewport_size({"width": 360, "height": 740})
    start(page, server, agent("top"), agent("end"), command("bulk", f"{long_file}; {others}"))
    expect(heading(page, "Done")).to_be_visible()
    page.get_by_role("link", name="Review the change").click()

    def file(path):
        return page.locator(f'.file[aria-label="{path}"]')

    expect(page.locator(".review-summary")).to_contain_text("5 files+254−2")
    expect(file("new name.txt")).to_contain_text("renamed from old name.txt, with the same content")
    expect(file("logo.png")).to_contain_text("new binary file")
    expect(file("link").locator(".finding")).to_contain_text("Outside link")
    expect(file(DEEP).locator(".row.added")).to_have_count(251)
    page.locator(".file-entry", has_text="shared.py").click()
    expect(file("shared.py").locator("header")).to_be_in_viewport()
    expect(file("shared.py").locator(".row.added .green")).to_have_text(["'two'", "'two'"])
    assert page.locator("#thread").evaluate("review => review.scrollWidth") <= 360

    for line, words in ((1, "Say one"), (6, "Say three")):
        file("shared.py").locator(f'[aria-label="Comment on line {line}"]').click()
        page.keyboard.insert_text(words)
    page.locator(".comments-bar button").click()
    confirm(page, "Run again", "Runs again: top, end.")
    expect(page.locator(".plan")).to_be_visible()
    server.system.wait()
    assert "About shared.py, line 1 of your earlier work (top = 'two'): Say one" in model.asked("top")[-1].prompt
    assert "Say three" in model.asked("end")[-1].prompt and "Say one" not in model.asked("end")[-1].prompt


def test_every_comment_that_would_be_sent_is_in_sight_and_says_truly_who_wrote_its_line(page, server, repo, model):
    repo.commit({"list": "one\n"})
    model.script = {"a": [rewrite("list", "one\ntwo\n"), answer("Added.")]}
    plan_id = start(page, server, agent("a"), command("head", "printf 'x\\ny\\none\\ntwo\\n' > list", "a"))
    expect(heading(page, "Done")).to_be_visible()
    page.get_by_role("link", name="Review the change").click()
    page.get_by_label("Comment on line 2", exact=True).click()
    page.keyboard.insert_text("Why y?")

    page.get_by_label("Whose change").select_option("a")  # here line 2 is another line
    expect(page.get_by_label("Comments on lines that are not shown")).to_contain_text("list, line 2: y")
    expect(page.get_by_label("Comment on list, line 2")).to_have_value("Why y?")
    page.locator(".comments-bar button").click()
    confirm(page, "Run again", "Runs again: a, head.")
    expect(page.locator(".plan")).to_be_visible()
    server.system.wait()
    assert "line 2 of the plan's result, which you did not write (y): Why y?" in model.asked("a")[-1].prompt

    page.get_by_role("link", name="Review the change").click()
    page.get_by_label("Comment on line 2", exact=True).click()
    page.keyboard.insert_text("Too late")
    expect(page.locator(".comments-bar")).to_be_visible()
    server.system.apply(plan_id)
    expect(page.get_by_text("Applied as")).to_be_visible()
    expect(page.locator(".comments-bar")).to_have_count(0)


def test_a_phone_shows_that_another_conversation_waits_and_one_key_goes_to_its_need(page, server):
    server.system.submit(plan(command("a", "true")), settings={"confirm-plan": "on"})
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(server.url)
    expect(button(page, "Conversations, 1 waiting for you")).to_have_text("☰ 1")
    page.keyboard.press("N")
    expect(page.get_by_label("Proposed plan")).to_be_focused()


def test_a_plan_is_asked_about_revised_edited_and_accepted(page, server, model, sent):
    first = [{"id": "old", "intent": MARKUP, "files": [MARKUP]}, {"id": "kept", "intent": "Look", "deps": ["old"]}]
    revised = threading.Event()
    model.script = {
        "planner": [
            use("ask_user", question=f"Which format? {MARKUP}"),
            use("submit_plan", subtasks=first, notes=f"Use commas. {MARKUP}"),
            use("answer", text=f"It comes first. {MARKUP}"),
            use("submit_plan", subtasks=[{"id": id, "intent": "Look"} for id in ("kept", "new")]).but(gate=revised),
        ]
    }
    server.system.submit("Export it", conversation_id="talk", settings={"confirm-plan": "on", "questions": "on"})
    visit(page, server, "talk")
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

    said = ["Export it", "Which format?", "CSV", "Why old?", "It comes first.", "Leave old out"]
    expect(page.locator(".message")).to_contain_text(said)

    button(page, "Edit the plan").click()
    button(page, "Add a subtask").click()
    button(page, "Save the plan").click()
    expect(page.locator(".fault")).to_have_text(
        ["An id is one line of 1 to 80 characters.", "Give it an intent, or a command to run."]
    )
    expect(page.locator("[aria-invalid=true]").first).to_be_focused()
    expect(page.get_by_role("alert")).to_have_text("The plan is not saved. Fix the fields that are marked.")
    page.get_by_label("Id", exact=True).fill("last")
    page.get_by_label("Or a shell command").fill("touch last")
    expect(page.locator(".fault, .notice")).to_have_count(0)
    page.get_by_role("checkbox", name="new").check()
    button(page, "Save the plan").click()
    expect(proposal).to_contain_text("AfternewRunstouch last")
    button(page, "Accept").dblclick()

    expect(page.get_by_text("3 of 3 done")).to_be_visible()
    assert sent == ["Answer", "Revise", "Revise", "Edit", "Accept"]
    button(page, "Timeline").click()
    lanes = page.locator(".lane > .fold-head")
    expect(lanes).to_have_text(["planner", "kept", "new", "last", "merger", "summary"])
    for kind in ("question", "plan"):
        expect(lanes.first.locator(f"[data-kind={kind}]").first).to_be_visible()


def test_a_plan_that_is_paused_for_a_limit_says_so_and_resumes(page, server, model):
    model.script = {"a": [answer("Done.", faults=(429,), retry_after=400_000)]}
    start(page, server, agent("a", persona="reviewer"))
    notice = page.get_by_text(f"Waiting for a limit of {model.url}, until")
    expect(notice).to_have_text(re.compile(r": a\. HTTP 429: the script calls for a 429\.$"))
    expect(card(page, "a")).to_contain_text("Waiting for a limit")
    button(page, "Resume").click()
    expect(heading(page, "Done")).to_be_visible()


def test_the_cost_limit_is_raised_while_the_plan_runs(page, server, model):
    model.script = {"a": [answer("Done.", gate=threading.Event())]}
    start(page, server, agent("a"), max_cost=1, prices={"scripted": {"prompt": 1, "completion": 1}})
    button(page, "Raise the cost limit…").click()
    page.get_by_label("New max-cost").fill("7.5")
    button(page, "Carry on").click()
    expect(page.get_by_text("of $7.50")).to_be_visible()
    assert len(model.asked("a")) == 1


def test_a_spent_budget_is_refused_and_a_refusal_offers_its_buttons_until_it_is_untrue(page, server, model):
    model.script = {"a": [use("list_directory", path="."), answer("Done.", gate=(gate := threading.Event()))]}
    start(page, server, agent("a"))
    model.wait_for("a", 2)
    button(page, "Raise the budget…").click()
    page.get_by_label("New budget").fill("5")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The plan has spent")

    page.get_by_label("Request").fill("And more")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("has not ended")
    expect(page.locator(".notice .buttons button")).to_have_text(["Stop it", "Work beside it"])
    gate.set()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_what_waited_for_a_subtask_that_is_taken_out_still_waits_for_those_before_it(page, server):
    work = command("api", "true"), command("cli", "true", "api"), command("docs", "true", "cli")
    start(page, server, *work, confirm_plan="on")
    button(page, "Edit the plan").click()
    page.locator(".editor").get_by_role("button", name="api true").click()
    page.get_by_role("checkbox", name="docs").check()
    button(page, "Save the plan").click()
    expect(page.locator(".fault")).to_have_count(3)
    page.get_by_role("checkbox", name="docs").first.uncheck()
    expect(page.locator(".fault, .notice")).to_have_count(0)
    button(page, "Take it out of the plan").nth(1).click()
    button(page, "Save the plan").click()
    confirm(page, "Change it", "Leaves the plan: cli.")
    expect(page.get_by_label("Proposed plan")).to_contain_text("docscommandAfterapi")


def test_a_verify_and_an_interrupted_command_are_each_shown_as_that(page, server, repo, model, tmp_path):
    waiting = f"until test -e '{tmp_path}/gate'; do sleep 0.05; done"
    model.script = {"a": [use("write_file", path="a", content="a"), answer("Done.")]}
    model.script["b"] = [use("run_command", command=waiting)]
    start(page, server, agent("a", verify=waiting), agent("b"), yes=True)
    try:
        expect(card(page, "a").locator(".doing")).to_have_text("Verifying")
        card(page, "b").get_by_role("button").click()
        expect(card(page, "b").locator(".call .icon.running")).to_be_visible()
        button(page, "Stop b").click()
        expect(card(page, "b").locator(".call:has(.icon.stopped)")).to_contain_text("interrupted")
    finally:
        (tmp_path / "gate").touch()
    expect(heading(page, "Done in part")).to_be_visible()
    card(page, "a").get_by_role("button").click()
    expect(card(page, "a").locator(".call", has_text="verify")).to_contain_text("passed")
    button(page, "Timeline").click()
    expect(page.locator(".track [data-kind=verify]")).to_have_attribute("title", re.compile(r"done \(passed\)"))


def test_a_command_whose_process_has_gone_is_not_shown_as_running(page, server, repo):
    with System(repo.root) as other:
        wait_for(other, other.submit(plan(command("a", "sleep 600")), conversation_id="talk"), "AiToolCallStarted")
    visit(page, server, "talk")
    card(page, "a").get_by_role("button").click()
    expect(page.locator(".call:has(.icon.stopped)")).to_contain_text("interrupted")


@needs_sandbox
def test_a_host_is_allowed_for_the_command_that_waits_for_it(page, server, repo, model, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda name, *a, **k: [] if ".test" in name else resolve(name, *a, **k))
    model.script = {"a": [use("run_command", command=f"{get('http://docs.test/')} > page")] * 2}
    with Web() as web:
        web.as_proxy(monkeypatch.setenv)
        plan_id = start(page, server, agent("a"), sandbox="auto")
        expect(card(page, "a")).to_contain_text("Waiting to reach: docs.test")
        expect(page.get_by_role("group", name="Approval")).to_contain_text("the subtask a wants it for `curl")
        button(page, "Allow docs.test").click()
        expect(heading(page, "Done")).to_be_visible()
    assert repo.files(f"plan/{plan_id}")["page"] == "hello"
