"""Every test of the whole product gets its own home, git settings and model server on loopback."""

import asyncio
import gc
import os
import shutil
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from support import sandboxes
from support.launching import forked
from support.model_server import ModelServer
from support.sample import Sample

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# A background job inherits an ignored Ctrl-C, and would pass that on to the processes under test.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--update-pages", action="store_true", help="Write the present output into the docs that show it.")


def pytest_collection_finish():
    """Keeps the garbage collector from walking thousands of collected tests again and again."""
    gc.freeze()
    gc.set_threshold(30_000)


def pytest_runtest_setup(item):
    wanted = [program for mark in item.iter_markers("needs") for program in mark.args]
    if missing := [program for program in wanted if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a time limit or another process."""
    return (yield) + 1


@pytest.fixture
def model():
    """Set its `script`."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def project(tmp_path, monkeypatch, model):
    """An empty folder, with no git."""
    for name in os.environ:
        if name.startswith(("PLAIT_", "OPENAI_", "ANTHROPIC_", "GIT_")):
            monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.com\n")
    for name, value in {
        "GIT_CONFIG_GLOBAL": tmp_path / "gitconfig",
        "GIT_CONFIG_NOSYSTEM": 1,
        "XDG_CONFIG_HOME": tmp_path / "config",
        "PLAIT_HOME": tmp_path / "home",
        "PLAIT_MODEL": "scripted",
        "PLAIT_SANDBOX": "off",
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "sk-only-for-these-tests",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, str(value))
    with ExitStack() as cleanup:
        yield Sample(tmp_path / "a project", cleanup, launch=forked)


@pytest.fixture
def repo(project):
    """A repository with one commit."""
    project.commit({"README.md": "# Sample\n"})
    return project


@pytest.fixture(params=sandboxes.EACH)
def machine(request, tmp_path_factory, monkeypatch):
    """With each back end of the sandbox."""
    with asyncio.Runner() as runner:
        yield (machine := sandboxes.Machine(tmp_path_factory.mktemp("m"), request.param, monkeypatch, runner))
        machine.close()
