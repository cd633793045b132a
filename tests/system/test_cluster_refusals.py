"""What is refused before any cluster is reached. Nothing here connects to anything."""

import subprocess
import sys

import pytest

from plait import UsageError
from plait.adapters.cluster import scheduler
from plait.adapters.cluster.address import require_safe
from plait.system import config
from support.sample import command

ELSEWHERE = "tcp://build.invalid:8786"


@pytest.fixture(autouse=True)
def no_connection(monkeypatch):
    def connect(address):
        raise UsageError("It would have connected.")

    monkeypatch.setattr(scheduler, "_connect", connect)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:1", "localhost:1", "tcp://[::1]:1", "tls://build.invalid:1"])
def test_loopback_and_tls_are_accepted(address):
    require_safe(address, insecure=False)


@pytest.mark.parametrize("address", [ELSEWHERE, "192.0.2.1:1", "tcp://0.0.0.0:1", "tcp://127.0.0.1.invalid:1"])
def test_any_other_machine_needs_the_flag(address):
    require_safe(address, insecure=True)
    with pytest.raises(UsageError, match=r"TLS.*--cluster-insecure"):
        require_safe(address, insecure=False)


@pytest.mark.parametrize(
    "address", ["tcp://localhost", "ws://localhost:1", "tcp://a:1@localhost:1", "localhost:1/a:2", "a:b"]
)
def test_what_is_no_address_is_refused(address):
    with pytest.raises(UsageError, match="must be a Dask scheduler's address"):
        require_safe(address, insecure=True)


def test_a_plan_is_refused_for_the_address_before_it_connects_and_nothing_is_stored(repo):
    with pytest.raises(UsageError, match="not on this machine"):
        repo.run(command("a", "true"), cluster=ELSEWHERE)
    with pytest.raises(UsageError, match="would have connected"):
        repo.run(command("a", "true"), cluster=ELSEWHERE, cluster_insecure=True)
    assert repo.system().plans() == []


@pytest.mark.parametrize(
    "line", ['cluster = "localhost:1"', 'cluster = ""', "cluster-insecure = true", "cluster-copy = true"]
)
def test_a_projects_file_has_no_say(project, line):
    project.write({"plait.toml": line})
    with pytest.raises(UsageError, match="may not set cluster"):
        config.load(project.root, {})


def test_a_folder_without_git_and_a_filter_other_than_lfs_are_refused_by_name(project):
    with pytest.raises(UsageError, match="needs a git repository"):
        project.run(command("a", "true"), cluster="localhost:1")
    project.commit({"secrets/.gitattributes": "# filter=old\r\n*.key filter=crypt\r\n*.x filter=undefined\r\n"})
    for name in ("crypt", "old"):
        project.git("config", f"filter.{name}.clean", "cat")
    with pytest.raises(UsageError, match="the git filter crypt, which"):
        project.run(command("a", "true"), cluster="localhost:1")


def test_without_dask_a_plan_runs_at_home_and_the_flag_says_what_to_install(repo):
    program = """if True:
        import sys
        sys.modules["dask"] = sys.modules["distributed"] = None
        from plait import Plan, SubtaskSpec, System
        with System() as system:
            plan = Plan(subtasks=(SubtaskSpec("a", run="true"),))
            print(system.wait(system.submit(plan)).plan.status)
            system.submit(plan, settings={"cluster": "localhost:1"})
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=repo.root, capture_output=True, text=True)
    assert done.stdout == "done\n" and done.stderr.endswith("pip install 'plait[cluster]'\n")
