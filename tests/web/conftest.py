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
    if (program := shutil.which(name)) is None:
        pytest.skip(f"{name} is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        if name == "firefox":
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=program, firefox_user_prefs=FIREFOX_OFFLINE
            )
        else:
            yield playwright.chromium.launch(executable_path=program, chromium_sandbox=os.geteuid() != 0, args=OFFLINE)


@pytest.fixture
def page(browser, server):
    """Fails its test if a script raises, or breaks the content security policy."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
    assert not faults
