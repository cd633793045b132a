"""Which program an agent's `command` names."""

import pytest

from plait.adapters.agents.programs import AgentMissing, command_of
from plait.core.presets import Preset


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """`my-agent` is on PATH, and the current project has programs of that name too."""
    for folder in ("bin", "project", "project/bin"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "my-agent").touch(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "project")
    return str(tmp_path / "bin" / "my-agent")


def test_a_name_or_a_full_path_gives_the_installed_program(installed):
    for program in ("my-agent", "~/bin/my-agent", installed):
        assert command_of("mine", Preset(command=(program, "--acp"))) == [installed, "--acp"]


@pytest.mark.parametrize("program", ["./my-agent", "bin/my-agent", "../project/my-agent"])
def test_a_relative_path_starts_neither_the_projects_program_nor_one_on_path(installed, program):
    with pytest.raises(AgentMissing, match=r"relative path .* full path in `command` under \[agents.mine\]"):
        command_of("mine", Preset(command=(program,)))
