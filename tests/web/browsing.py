"""Opening the page, and finding things on it."""

from playwright.sync_api import expect

from support.sample import plan

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page, id):
    return page.locator(".card", has=page.locator(".name").get_by_text(id, exact=True))


def visit(page, server, conversation_id):
    page.goto(f"{server.url}#conversation={conversation_id}")


def start(page, server, *subtasks, **settings):
    plan_id = server.system.submit(plan(*subtasks), conversation_id="talk", settings=settings)
    visit(page, server, "talk")
    return plan_id


def heading(page, name):
    return page.get_by_role("heading", name=name, exact=True)


def confirm(page, label, *named):
    """Says yes in the dialog, which must name all these."""
    for words in named:
        expect(page.locator("dialog")).to_contain_text(words)
    page.locator("dialog").get_by_text(label, exact=True).click()


def centre(target):
    """Where the pointer goes to click `target`, once that takes clicks."""
    expect(target).to_be_enabled()
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
