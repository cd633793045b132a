"""`command-memory` and `command-processes`, from the settings to what an agent and the user are told."""

import math

import pytest

from plait import UsageError
from plait.adapters.sandbox import limits
from plait.adapters.sandbox.limits import CommandLimits
from plait.core.configuration import Configuration
from plait.system import config
from support.model_server import use
from support.sample import agent, command

HOG = "perl -e 'vec($held, 60 << 20, 8) = 1; sleep 60'"
CROWD = "for n in $(seq 30); do sleep 60 & done; wait"


def limits_of(values):
    return CommandLimits.of(config.overlay(Configuration(), values, "A file").settings)


@pytest.mark.parametrize(
    ("written", "megabytes"),
    [("512M", 512), ("4g", 4096), ("2GiB", 2048), ("1.5 GB", 1536), (300, 300), ("off", math.inf), (False, math.inf)],
)
def test_a_size_is_read_as_people_write_it(written, megabytes):
    assert limits_of({"command-memory": written}).memory == megabytes * 2**20


@pytest.mark.parametrize("name", ["command-memory", "command-processes"])
@pytest.mark.parametrize("written", [0, -1, "", "lots", "4X", "inf", True, 4 * 2**30, ["4G"]])
def test_what_is_no_limit_is_refused_with_advice(name, written):
    with pytest.raises(UsageError, match=f"A file: {name} cannot be .*or off"):
        limits_of({name: written})


def test_a_project_can_lower_the_limits_but_not_raise_them(project):
    def of_project(text):
        project.write({"plait.toml": text})
        return CommandLimits.of(config.load(project.root, {}).settings)

    assert of_project('command-memory = "99%"').memory == limits.machine_memory() * 0.75
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text('command-memory = "1G"\ncommand-processes = 100')
    assert of_project('command-memory = "900M"\ncommand-processes = 20') == (900 << 20, 20)
    assert of_project('command-memory = "off"\ncommand-processes = 900') == (1 << 30, 100)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000"}),
        ("4:memory:/elsewhere", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_a_containers_limit_is_the_machines_memory(tmp_path, line, files):
    for name, text in {"proc/self/cgroup": line, **{f"sys/fs/cgroup/{n}": text for n, text in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert limits.machine_memory(tmp_path) == 5000


def test_an_agent_a_run_subtask_and_the_check_each_name_the_limit(repo, model):
    model.script = {"A": [use("run_command", command=HOG), use("run_command", command=CROWD, background=True)]}
    settings = {"command_memory": "40M", "command_processes": 20, "yes": True, "verify": ""}
    report = repo.run(agent("A"), command("B", HOG), check=CROWD, **settings)
    told = [message["content"] for message in model.requests[-1].body["messages"] if message["role"] == "tool"]
    assert "command-memory" in told[0] and "command-processes" in told[1]
    failed = report.subtasks[1]
    assert failed.reason == "command_failed" and "command-memory" in failed.detail
    assert report.plan.check == "failed" and "command-processes" in report.plan.detail
