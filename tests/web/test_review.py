"""Reviewing a change, applying it, and settling what stands in the way."""

from playwright.sync_api import expect

from support.model_server import answer, use
from support.sample import agent, command, plan
from web.browsing import button, card, confirm, heading, start


def shell(line):
    return [use("run_command", command=line), answer("Done.")]


def review(page):
    expect(heading(page, "Done").last).to_be_visible()
    page.get_by_role("link", name="Review the change").last.click()


def comment(page, path, line, text):
    page.locator(f'.file[aria-label="{path}"] [aria-label="Comment on {line}"]').click()
    page.keyboard.insert_text(text)


def test_a_comment_goes_to_who_wrote_the_line_and_never_brings_a_dropped_subtask_back(page, server, repo, model):
    repo.commit({"old.py": "".join(f"step({number})\n" for number in range(1, 21))})
    model.script = {
        "edit": shell("sed -i '2s/.*/same()/' old.py"),
        "move": shell("mv old.py new.py; sed -i '19s/.*/same()/' new.py"),
        "extra": shell("echo more > extra"),
    }
    plan_id = start(page, server, agent("edit"), agent("move", "edit"), agent("extra"), yes=True)
    expect(heading(page, "Done")).to_be_visible()
    repo.commit({"old.py": "mine\n" + (repo.root / "old.py").read_text()})  # every line has moved down
    review(page)
    expect(page.locator('.file[aria-label="new.py"] header')).to_contain_text("by edit, move")
    for line, author in (
        ("line 3", "edit"),
        ("line 20", "move"),
        ("removed line 3", "edit"),
        ("removed line 20", "move"),
    ):
        comment(page, "new.py", line, "" if "removed" in line else f"For {author}")
        expect(page.locator(".comment-form:focus-within select")).to_have_value(author)
    comment(page, "extra", "line 1", "For extra")

    server.system.drop("extra", plan_id=plan_id)
    server.system.wait(server.system.resume(plan_id))
    expect(page.locator(".files")).to_contain_text("Not in the result extra (dropped)")
    expect(page.locator(".comments-bar")).to_contain_text("1 comment for nobody2 comments for edit, move")
    page.get_by_label("Whose change").select_option(label="extra (dropped)")
    expect(page.locator('.file[aria-label="extra"] .row.added')).to_be_visible()
    expect(page.locator("button.gutter")).to_have_count(0)
    button(page, "Redo with these comments…").click()
    confirm(page, "Run again", "Runs again: edit, move.")
    expect(page.locator(".plan")).to_be_visible()
    assert [subtask.id for subtask in server.system.wait().shortfall] == ["extra"]


def test_far_down_a_review_the_place_is_kept_and_apply_answers_in_view(page, server, repo, model):
    model.script = {"a": shell("echo '# New' > README.md; seq -f '%0200g' 300 > long")}
    start(page, server, agent("a"), yes=True, check="test ! -e mine")
    review(page)
    bar, line = page.locator(".review-bar"), page.get_by_label("Comment on line 280", exact=True)
    expect(bar).to_contain_text("Check passed")
    expect(bar).to_contain_text("into main · no findings")
    comment(page, "long", "line 280", "Why so long?")
    line.evaluate("""(line) => new Promise((done) => {
        document.getElementById("thread").addEventListener("scrollend", done);
        line.scrollIntoView();
    })""")
    page.reload()
    expect(line).to_be_in_viewport()

    def apply(label, yes):
        button(page, label).click()
        confirm(page, yes, "You have written 1 comment")

    repo.write({"README.md": "# Mine\n"})
    apply("Apply to my checkout", "Apply it")
    refusal = page.get_by_role("alert")
    expect(refusal).to_contain_text("Commit or stash them, and press “Apply” again.")
    expect(refusal).to_be_in_viewport(ratio=1)
    expect(line).to_be_in_viewport()

    repo.git("checkout", "README.md")
    expect(refusal).to_have_count(0)
    repo.commit({"mine": ""})
    apply("Apply to my checkout", "Apply it")
    expect(bar).to_contain_text("Check failed with your newer changes")
    for label in ("Merge and fix it", "Apply unchecked…"):
        expect(button(page, label)).to_be_in_viewport()
    assert "plait " not in bar.inner_text()
    apply("Apply unchecked…", "Apply it")
    expect(bar).to_contain_text("Applied as")
    expect(bar.locator(".verdict.waiting")).to_contain_text("applied UNCHECKED")


def test_a_conflict_in_a_long_change_shows_the_lines_in_dispute_and_true_counts(page, server, repo):
    repo.commit({"data": "".join(f"{number} is a line of some length\n" for number in range(1, 2801))})
    work = command("all", "sed -i 's/some/great/; 5d' data"), command("one", "sed -i '1400s/.*/changed/' data")
    start(page, server, *work, review="off")
    button(page, "Conflict in data").click()
    side = page.get_by_label("The change of all")
    expect(side.locator("header")).to_contain_text("+2799−2800")
    expect(side.locator(".added.disputed")).to_have_text([f"{n} is a line of great length" for n in (1399, 1400, 1401)])
    expect(side.locator(".row.hunk").first).to_have_text("1,395 changed lines not in dispute")
    expect(page.get_by_label("The change of one").locator(".added.disputed")).to_have_text("changed")
    button(page, "Show the whole change").click()
    expect(side.locator(".row.added")).to_have_count(2799)


def test_a_conflict_with_the_users_newer_commit_is_one_click_from_the_refusal(page, server, repo):
    server.system.wait(start(page, server, command("a", "echo A > README.md"), review="off"))
    repo.commit({"README.md": "Mine\n"})
    button(page, "Apply to my checkout").click()
    button(page, "Decide the conflict").click()
    expect(page.get_by_label("The change of main").locator(".added.disputed")).to_have_text("Mine")


def test_a_refusal_about_a_lock_goes_with_the_lock(page, server, repo):
    server.system.wait(start(page, server, command("a", "touch a")))
    (lock := repo.root / ".git/index.lock").touch()
    button(page, "Apply to my checkout").click()
    expect(page.get_by_role("alert")).to_contain_text("index.lock")
    lock.unlink()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_two_plans_are_brought_together_and_the_review_shows_all_that_came(page, server, system, repo, model, tmp_path):
    model.script = {"planner": [use("submit_plan", subtasks=[{"id": "c", "intent": "Write c"}])]}
    model.script["c"] = [use("write_file", path="c", content="c\n"), answer("Done.")]
    first = start(page, server, command("a", "touch a"), command("b", f"test -e '{tmp_path}/ready' && touch b"))
    system.wait(first)
    system.wait(system.submit(plan(command("s", "touch s")), conversation_id="talk"))
    lacking = page.get_by_text(f"This lacks the work of b, which plan {first} did not merge.")
    expect(lacking).to_be_visible()
    (tmp_path / "ready").touch()
    system.wait(system.resume(first, retry=True))
    expect(lacking).to_have_count(0)

    page.get_by_label("Request").fill("Add c")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no commit has both to build on.")
    assert "`" not in page.get_by_role("alert").inner_text()
    button(page, "Bring them together").click()
    expect(heading(page, "Done")).to_have_count(3)
    button(page, "Send").click()
    expect(heading(page, "Done")).to_have_count(4)
    expect(page.get_by_text("which is not applied yet").last).to_be_visible()
    button(page, "Apply to my checkout").last.click()
    expect(heading(page, "Applied")).to_have_count(4)
    expect(page.get_by_text("which is not applied yet")).to_have_count(0)
    page.get_by_role("link", name="Review the change").last.click()
    expect(page.locator(".file-entry .path")).to_have_text(list("abcs"))
    expect(page.locator('.file[aria-label="s"] .authors')).to_contain_text("by s of plan")


def test_a_follow_up_still_brings_an_earlier_plan_that_ran_again_to_no_effect(page, server, repo, system):
    first = system.wait(start(page, server, command("a", "touch a"), command("b", "false"))).plan
    system.wait(system.submit(plan(command("c", "touch c")), conversation_id="talk"))
    repo.plait("resume", first.id, "--retry", status=4)
    page.reload()
    expect(page.get_by_text("Applying this plan brings that work too")).to_be_visible()


def test_a_follow_up_is_not_said_to_lack_a_subtask_that_it_has_done_again(page, server, system):
    again = command("a", "test -e c && touch a")
    system.wait(start(page, server, again, command("b", "false"), command("c", "touch c")))
    system.wait(system.submit(plan(again, command("b", "touch other")), conversation_id="talk"))
    expect(page.get_by_text("This lacks the work of")).to_contain_text("the work of b, which")


def test_a_warning_about_an_earlier_plan_goes_though_that_plan_has_ended_anew(page, server, system):
    first = start(page, server, command("a", "touch a"), check="false")
    system.wait(first)
    system.wait(system.submit(plan(command("s", "touch s")), conversation_id="talk", settings={"check": "true"}))
    warning = page.get_by_text(f"This builds on plan {first}, which is not done")
    expect(warning).to_be_visible()
    system.wait(system.resume(first, settings={"check": "true"}))
    system.apply(first)
    expect(warning).to_have_count(0)


def test_attempts_are_followed_compared_and_another_is_picked(page, server, repo, model):
    def attempt(request):
        number = request.headers["X-Plait-Attempt"]
        writing = use("write_file", path="answer", content=f"way {number}\n").but(text=f"Trying way {number}.")
        steps = [writing, *[use("run_command", command="touch more")] * (number == "3"), answer("Done.")]
        return steps[request.turn]

    model.script = {"hard": attempt, "judge": [use("choose", attempt=2, reason="It is the <b>plainest</b>.")]}
    work = agent("hard", best_of=4), command("next", "cp answer copy", "hard")
    plan_id = start(page, server, *work, confirm_plan="on")
    button(page, "Edit the plan").click()
    page.get_by_label("Notes for all subtasks").fill("Be brief")
    button(page, "Save the plan").click()
    expect(page.get_by_label("Proposed plan")).to_contain_text("Best of4")
    button(page, "Accept").click()
    expect(page.get_by_role("group", name="Approval")).to_contain_text("Allow run_command in attempt 3?")
    expect(card(page, "hard").locator(".doing")).to_have_text("Needs approval")
    button(page, "Approve").click()

    expect(heading(page, "Done")).to_be_visible()
    expect(card(page, "hard")).to_contain_text("The judge says: It is the <b>plainest</b>.")
    expect(page.locator(".trace .markdown")).to_have_text(["Trying way 2.", "Done."])
    page.get_by_role("button", name="Attempt 1").click()
    expect(page.locator(".trace .markdown")).to_have_text(["Trying way 1.", "Done."])
    button(page, "Timeline").click()
    attempts = [f"hard #{number}" for number in (1, 2, 3, 4)]
    lanes = ["planner", "hard", *attempts, "next", "judge", "merger"]
    expect(page.locator(".lane > .fold-head")).to_have_text(lanes)
    expect(page.locator(".lane", has_text="#").locator("[data-kind=landing]")).to_have_count(0)

    page.set_viewport_size({"width": 360, "height": 640})
    page.get_by_role("link", name="Compare their changes").click()
    expect(page.locator(".whole").get_by_text("The judge says")).to_be_in_viewport(ratio=1)
    for number in (1, 2, 3):
        page.locator(".attempt").nth(number - 1).click()
        expect(page.locator(".row.added")).to_have_text([f"way {number}"])
    asked = len(model.asked("hard"))
    button(page, "Pick attempt 3…").click()
    confirm(page, "Pick it", "Take attempt 3 of hard?", "Runs again: next.")
    expect(page.get_by_role("button", name="Attempt 3 Chosen")).to_be_visible()
    assert repo.files(server.system.wait(plan_id).plan.branch)["copy"] == "way 3\n"
    assert len(model.asked("hard")) == asked


def test_a_picked_attempt_that_fails_the_check_can_be_swapped_back(page, server, repo, model):
    def attempt(request):
        path = f"way{request.headers['X-Plait-Attempt']}"
        return answer("Done.") if request.turn else use("write_file", path=path, content="")

    model.script = {"hard": attempt, "judge": [use("choose", attempt=1, reason="Plain.")]}
    plan = repo.run(agent("hard", best_of=2), check="test ! -e way2", verify="", review="off").plan
    repo.plait("pick", "hard", "2")
    repo.plait("resume", status=3)
    page.goto(f"{server.url}#conversation={plan.conversation_id}&review={plan.id}&subtask=hard&attempt=1")
    button(page, "Pick attempt 1…").click()
    confirm(page, "Pick it")
    expect(page.get_by_role("button", name="Attempt 1 Chosen")).to_be_visible()
    assert server.system.wait(plan.id).plan.check == "passed"
