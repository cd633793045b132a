"""Odd input is taken, and input past a limit is refused before it costs anything."""

import resource
import subprocess

import pytest

from plait import UsageError, load_plan
from plait.core.permissions.ruling import rule_on
from plait.server.command_socket import answer
from plait_protocol.commands import Accepted, Submit
from support.launching import PLAIT
from support.sample import agent, command, plan

DEEP = ".".join(["a"] * 30_000)


@pytest.mark.parametrize(
    "toml",
    [
        f"{DEEP} = 1",
        f"[{DEEP}]",
        f"x = {{y = 1, {DEEP} = 1}}",
        DEEP,
        " . ".join(['"a.b"', "'c'"] * 9000) + " = 1",
        "\n".join(f"k{n}{'.a' * 20} = 1" for n in range(5000)),
    ],
    ids=["key", "table", "inline", "unfinished", "quoted", "many"],
)
def test_toml_keys_have_a_limit(tmp_path, toml):
    (file := tmp_path / "plan.toml").write_text(toml)
    with pytest.raises(UsageError, match="32 parts"):
        load_plan(file)


def test_null_leaves_a_key_out_and_a_subtask_may_have_its_own_verify(tmp_path):
    nulls = '"intent": null, "deps": null, "persona": null, "files": null, "tools": null'
    (file := tmp_path / "plan.json").write_text(
        f'{{"request": null, "notes": null, "subtasks": [{{"id": "A", "run": "true", "verify": "", {nulls}}}]}}'
    )
    assert load_plan(file) == plan(agent("A", intent="", run="true", verify=""))


def test_a_submitted_plan_may_have_nulls_too():
    heard = []
    frame = b'{"type": "Submit", "plan": {"notes": null, "subtasks": [{"id": "A", "run": "true", "deps": null}]}}'
    answer(frame, lambda command: heard.append(command) or Accepted())
    assert heard == [Submit(plan=plan(command("A", "true")))]


def test_a_plans_own_texts_have_the_requests_limit(repo):
    long, system = "x" * 200_001, repo.system()
    for given in (plan(agent("A"), request=long), plan(agent("A"), notes=long), plan(agent("A", intent=long))):
        with pytest.raises(UsageError, match="limit is 200000"):
            system.submit(given)


def test_a_huge_command_is_denied_unread():
    found = rule_on("true; " * 400_000, confined=True)
    assert found.verdict == "deny" and "limit" in found.why


def test_a_plan_runs_in_a_limited_address_space(repo):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    arguments = [*PLAIT, "run", "--plan", repo.plan_file(command("A", "touch a"))]
    subprocess.run(arguments, cwd=repo.root, preexec_fn=limit, check=True)
