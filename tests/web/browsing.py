"""Opening the page, and finding things on it."""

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
