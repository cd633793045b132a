"""A web server over the scratch project, and the system's Chromium to look at it with.

With TEST_BROWSER=firefox it is the system's Firefox, over WebDriver BiDi. Firefox 153 needs Playwright 1.58 for that,
since 1.66 sends it a command that it does not know.
"""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from plait.web import WebServer

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
LEAN = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--renderer-process-limit=1",
    "--disable-site-isolation-trials",
]
FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@pytest.fixture
def system(repo):
    return repo.system()


@pytest.fixture
def server(system):
    with WebServer(system) as server:
        yield server


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which other modules' tests must not meet
def browser():
    name = "firefox" if os.environ.get("TEST_BROWSER") == "firefox" else "chromium"
    if (program := shutil.which(f"{name}-headless-shell") or shutil.which(name)) is None:  # the first is much lighter
        pytest.skip(f"{name} is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        if name == "firefox":
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=program, firefox_user_prefs=FIREFOX_OFFLINE
            )
        else:
            yield playwright.chromium.launch(
                executable_path=program, chromium_sandbox=os.geteuid() != 0, args=[*OFFLINE, *LEAN]
            )


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests of a module, since a new one is costly. So is drawing a spinner with no GPU."""
    tab = browser.new_page(reduced_motion="reduce")
    tab.faults = []
    tab.on("pageerror", lambda error: tab.faults.append(error))
    tab.on("console", lambda message: "Content Security Policy" in message.text and tab.faults.append(message.text))
    return tab


@pytest.fixture
def page(tab, server):
    """Fails its test if a script raises, or breaks the content security policy."""
    tab.faults.clear()
    tab.set_viewport_size({"width": 1000, "height": 700})
    yield tab
    tab.goto("about:blank")
    assert not tab.faults


@pytest.fixture
def sent(server, monkeypatch):
    """The types of the commands that the page has had carried out."""
    kinds, decide = [], server.shared.decisions.decide

    def noting(plan_id, commands, *rest):
        kinds.extend(type(command).__name__ for command in commands)
        decide(plan_id, commands, *rest)

    monkeypatch.setattr(server.shared.decisions, "decide", noting)
    return kinds
