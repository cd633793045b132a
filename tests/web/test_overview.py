"""Coming back to the project: its tickets, their cost, and a tab in the background."""

import re
import time
from datetime import date
from functools import partial

import pytest
from playwright.sync_api import expect

from plait.core.tickets.task import short_id
from plait.runtime import ticket_pass
from plait.system.config import user_file
from plait_protocol import events as e
from plait_protocol.records import CostRecord
from plait_protocol.values import Round, Usage
from support import gitea
from support.model_server import answer, use
from support.sample import command, plan
from web.browsing import MARKUP, button, confirm, heading

PRICES = {name: {"prompt": 1000, "completion": 1000} for name in ("scripted", "other")}


def worker(request):
    task = request.prompt.rpartition("## Your subtask")[2]
    if "limited" in task:
        return answer("Later.", faults=(429,) * 9, retry_after=400_000)
    if "impossible" in task:
        return use("give_up", reason="It cannot be done.")
    return answer("Write the file") if request.turn else use("write_file", path="made", content="made\n")


def test_the_overview_says_what_is_ready_what_needs_you_what_waits_and_what_it_cost(page, server, system, model):
    model.script = {"main": worker}
    settings = {"planning": False, "prices": PRICES, "replans": 0}
    system.work(tasks=[f"Do the easy one {MARKUP}"], settings=settings | {"model": "other"})
    system.work(tasks=["Do the impossible"], settings=settings)
    page.goto(server.url)
    expect(heading(page, "Overview")).to_be_visible()
    system.work(tasks=["Do the limited one"], settings=settings)

    expect(page.locator("button.count")).to_have_text(["1Needs you", "1Ready", "1Waits", "0Working"])
    expect(page.get_by_role("region", name="Ready")).to_contain_text(MARKUP)
    expect(page.get_by_role("region", name="Waits")).to_contain_text(
        re.compile(r"A limit of .*until \w{3}, \w{3} \d.*\(in 4d 15h")
    )
    expect(page.get_by_text("No plait work is running")).to_be_visible()
    assert "plait status" not in page.get_by_role("region", name="Needs you").inner_text()
    for row in system.cost():
        expect(page.get_by_role("row", name=row.model)).to_be_visible()
    total = f"${sum(row.cost for row in system.cost()):.2f}"
    expect(page.locator("p.count")).to_contain_text(total)
    expect(page.get_by_role("region", name="Cost").locator("h2")).to_contain_text(total)
    expect(page.get_by_label("By day").locator(".stack span").first).to_be_visible()
    button(page, "30 days").click()
    expect(page.get_by_label("By day").locator("li")).to_have_count(30)

    page.get_by_role("region", name="Ready").get_by_role("link").click()
    button(page, "Apply to my checkout").click()
    expect(page.get_by_role("group", name="Ticket")).to_contain_text("Merged")
    page.keyboard.press("n")
    expect(page.get_by_role("group", name="Ticket")).to_contain_text("Needs you")
    button(page, "Delete this conversation").click()
    confirm(page, "Delete it")
    expect(page).to_have_title("a project · Plait")


@pytest.mark.needs("gitea")
def test_a_ticket_leads_to_its_plan_and_its_pull_request(page, server, repo, model, tmp_path, monkeypatch):
    model.script = {"main": worker}
    with gitea.running(tmp_path / "gitea") as hosted:
        monkeypatch.setenv("FORGE_TOKEN", hosted.tokens["bot"])
        forge = hosted.host_project(repo, user_file())
        number = forge.ticket("Make the file")
        server.system.work(label="plait", settings={"planning": False})
        [pull] = forge.pulls()
    page.goto(server.url)
    expect(page.get_by_role("link", name="Pull request")).to_have_attribute("href", pull["html_url"])
    page.get_by_role("region", name="Ready").get_by_role("link", name=f"#{number}").click()
    bar = page.get_by_role("group", name="Ticket")
    expect(bar.get_by_role("link", name="Pull request")).to_have_attribute("href", pull["html_url"])
    expect(bar.get_by_role("link", name="Ticket")).to_have_attribute("href", re.compile(f"/issues/{number}$"))


def test_a_hidden_tab_says_when_any_conversation_needs_you(page, server, system):
    page.goto(server.url)
    expect(page).to_have_title("a project · Plait")
    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", { value: true });
        window.requestAnimationFrame = () => 1; // a hidden tab gets no frames
        document.dispatchEvent(new Event("visibilitychange"));
    }""")
    system.submit(plan(command("a", "true")), settings={"confirm-plan": "on"})
    expect(page).to_have_title("(1) Needs you · a project · Plait")
    expect(page.locator("link[rel=icon]")).to_have_attribute("href", "mark-waiting.svg")


def test_a_task_follows_its_plans_when_they_go_on_without_plait_work(page, server, system, repo, model):
    model.script = {"main": worker}
    system.work(tasks=["Do the impossible"], settings={"planning": False, "prices": PRICES, "replans": 0})
    page.goto(server.url)
    expect(page.get_by_role("region", name="Needs you")).to_contain_text("It cannot be done.")

    turns = iter([use("write_file", path="made", content=""), answer("Done.")])
    model.script = {"main": lambda request: next(turns)}
    done = system.wait(system.resume(retry=True)).plan
    expect(page.get_by_role("region", name="Ready")).to_contain_text(done.branch)
    expect(page).to_have_title("Overview · Plait")
    total = f"${sum(row.cost for row in system.cost()):.2f}"
    expect(page.locator("p.count strong, .costs h2 span")).to_have_text([total, total])
    repo.git("merge", done.branch)
    expect(button(page, "1 finished")).to_be_visible()
    system.submit(plan(command("b", "true")), conversation_id=done.conversation_id, settings={"confirm-plan": "on"})
    expect(page.get_by_role("region", name="Needs you")).to_contain_text("A plan to accept")


def test_plans_that_ended_overnight_are_on_the_overview_until_they_are_dealt_with(page, server, system, monkeypatch):
    page.goto(f"{server.url}#overview")
    good, _, _ = (system.wait(system.submit(plan(command("a", line)))).plan for line in ("touch a", "false", "true"))
    counts = page.locator("button.count")
    expect(counts).to_have_text(["1Needs you", "1Ready", "0Waits", "0Working"])
    expect(page).to_have_title("(1) Needs you · Overview · Plait")
    system.apply(good.id)
    expect(counts.nth(1)).to_have_text("0Ready")
    system.wait(
        system.submit(
            plan(command("a", "touch b")), settings={"check": "test ! -e b", "unattended": True, "review": "off"}
        )
    )
    expect(counts.first).to_have_text("2Needs you")
    monkeypatch.setattr("plait.system.overview.ENDED_SECONDS", 0)
    expect(page.locator(".item")).to_have_count(0)


def store_ticket(system, number, status, plan_id=None):
    """Stores what a `plait work` leaves of a forge's ticket. With a plan, its round is still open."""
    about = {"ticket": f"forge#{number}"}
    events = [e.TicketFound(f"Ticket {number}", number, f"http://forge.test/{number}", **about)]
    if plan_id:
        events += [e.RoundStarted(Round("ticket", "Do it", "base"), **about), e.RoundPlanned(plan_id, **about)]
    events.append(e.TicketStatusChanged(status, **about))
    ticket_pass.record(system.service.store.journal, about["ticket"], events, time.time())


def test_a_ticket_says_as_of_when_its_status_is_until_its_plan_knows_better(page, server, system):
    work = plan(command("a", "touch a"))
    plan_id = system.submit(work, conversation_id=short_id("forge#1"), settings={"confirm-plan": "on"})
    system.wait(plan_id)
    store_ticket(system, 1, "needs_you", plan_id)
    store_ticket(system, 2, "ready")
    page.goto(server.url)
    expect(page.get_by_role("region", name="Ready")).to_contain_text(re.compile(r"As of \d+:\d\d"))
    page.get_by_role("region", name="Needs you").get_by_role("link", name="#1").click()
    button(page, "Accept").click()
    expect(page.get_by_role("group", name="Ticket")).to_contain_text("WaitsIts plan is done, and is not pushed yet")


def test_no_number_of_newer_tickets_and_conversations_hides_what_needs_you(page, server, system):
    system.wait(system.submit(plan(command("a", "false"))))
    for number in range(1, 251):
        store_ticket(system, number, "needs_you" if number == 1 else "merged")
    system.service.store.journal.append([e.ConversationCreated(conversation_id=f"c{n}") for n in range(60)])
    page.goto(server.url)
    expect(page.get_by_role("region", name="Needs you").locator(".item")).to_have_count(2)
    expect(button(page, "249 finished")).to_be_visible()


def test_the_chart_keeps_many_models_readable_on_a_phone(page, server, system, monkeypatch):
    row = partial(CostRecord, project="p", plan_id="p", request="", day=str(date.today()), usage=Usage(prompt=10**7))
    rows = [row(model=f"router/vendor/a-model-{number}-2026-preview", cost=23.0) for number in range(9)]
    monkeypatch.setattr(system, "cost", lambda since: [*rows, row(model="local", cost=None)])
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"{server.url}#overview")
    expect(page.locator(".scale")).to_have_text("$300$150$0")
    expect(page.get_by_role("row", name="local").get_by_role("cell")).to_have_text(["0", "10M", "no price"])
    assert page.get_by_role("row", name="model-1").bounding_box()["height"] < 70
