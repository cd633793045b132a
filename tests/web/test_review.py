"""Reviewing a change."""

from playwright.sync_api import expect

from support.model_server import answer, use
from support.sample import agent, command
from web.browsing import confirm, heading, start

DEEP = "a/very/long/way/down/through/many/folders/of/the/project/big.py"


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
