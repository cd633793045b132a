"""The Node.js examples, and a schema validator that shares no code with Plait, against a real server."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest

from plait_protocol import Client
from plait_protocol import commands as c
from support.model_server import use
from support.sample import agent, command, plan

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
TOKEN = "a-token-for-these-tests"

pytestmark = pytest.mark.needs("npm")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    shutil.copytree(DOCS / "examples", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules"))
    for script in HERE.glob("*.mjs"):
        shutil.copy(script, folder)
    subprocess.run(["npm", "install", "--prefer-offline", "--no-audit", "--no-fund", "ajv@8"], cwd=folder, check=True)

    @contextmanager
    def start(*arguments, **variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(["node", *arguments], cwd=folder, env=os.environ | variables, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


def read_until(process, wanted):
    messages = []
    while not (messages and wanted(messages[-1])):
        messages.append(json.loads(process.stdout.readline()))
    return messages


def stored(system):
    return [json.loads(event) for event in system.replay()]


def test_the_subscriber_misses_nothing_from_before_it_joined_or_while_the_server_was_away(node, repo, tmp_path):
    first, anywhere = repo.system(), {"events": "tcp://127.0.0.1:*", "commands": "tcp://127.0.0.1:*"}
    (key := tmp_path / "key.json").write_bytes(msgspec.json.encode(first.keyring.add("wall", read_only=True)))
    first.create_conversation("early")
    with node("subscriber.mjs", first.serve(**anywhere).file, key) as subscriber:
        seen = read_until(subscriber, lambda event: event["conversation_id"] == "early")
        first.close()
        second = repo.system()
        second.create_conversation("unserved")
        second.serve(**anywhere)
        second.submit(plan(command("A", "touch a")))
        seen += read_until(subscriber, lambda event: event["type"] == "AiCompleted")
    assert seen == stored(second)


def test_a_phone_starts_and_follows_a_plan_through_the_relay(node, repo):
    system = repo.system(serve=True)
    system.create_conversation("seen already")
    submit = {"type": "Submit", "plan": {"subtasks": [{"id": "A", "run": "touch a"}]}}
    with node("relay.mjs", system.connection.file, RELAY_TOKEN=TOKEN) as relay:
        address = relay.stdout.readline().strip()
        with node("phone.mjs", address, "a-wrong-token") as stranger:
            assert "401" in stranger.stdout.readline()
        with node(
            "phone.mjs", f"{address}/?after=1", TOKEN, "not json", json.dumps({"id": 7, "command": submit})
        ) as phone:
            messages = read_until(phone, lambda message: message.get("event", {}).get("type") == "AiCompleted")
            if not any("id" in message for message in messages):
                messages += read_until(phone, lambda message: "id" in message)
    assert [message["event"] for message in messages if "event" in message] == stored(system)[1:]
    replies = {message.get("id"): message["reply"]["type"] for message in messages if "reply" in message}
    assert replies == {None: "Rejected", 7: "Accepted"}


def test_real_traffic_fits_the_schema_and_nonsense_does_not(node, repo, model):
    model.script = {"C": [use("run_command", command="make")]}
    system = repo.system(serve=True, settings={"review": "off"})
    system.listen((heard := []).append)
    report = system.wait(system.submit(plan(command("A", "echo a > f"), command("B", "echo b > f"), agent("C"))))
    client, conversation = Client(system.connection), report.plan.conversation_id
    commands = [c.Deny(report.approvals[0].id), c.Status(), c.Show(subtask_id="C"), c.Diff(subtask_id="A")]
    commands += [c.ListPlans(), c.ListConversations(), c.ShowConversation(conversation)]
    replies = [client.send(command) for command in commands]
    system.resolve(system.wait().conflicts[0].id, "a")
    system.wait()
    traffic = [system.connection, *commands, *replies, client.send(c.Status()), client.send(c.Replay()), *heard]
    nonsense = [{"type": "Replay", "after": "x"}, {"type": "Events", "events": [{"type": "AiCompleted"}]}]

    with node("validate.mjs", DOCS / "protocol.schema.json") as validator:
        refused, _ = validator.communicate(msgspec.json.encode(traffic + nonsense).decode())
    assert json.loads(refused) == nonsense
