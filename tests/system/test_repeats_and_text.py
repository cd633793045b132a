"""A submission that is sent twice, and streamed text that crosses from one process to another."""

import pytest

from plait_protocol import Client
from support.model_server import answer
from support.sample import agent, command, plan


@pytest.mark.parametrize("conversation_id", [None, "talk"])
def test_a_submission_sent_twice_makes_one_plan_unless_that_failed(repo, conversation_id):
    system = repo.system()

    def submit(run, message_id):
        work = plan(command("a", run))
        return system.wait(system.submit(work, conversation_id=conversation_id, user_message_id=message_id)).plan.id

    assert submit("true", "m1") == submit("true", "m1") != submit("true # other", "m1")
    assert submit("false", "m2") != submit("false", "m2")


def test_a_subscriber_gets_the_text_of_another_process_and_a_killed_follower_is_forgotten(repo, model, tmp_path):
    model.script = {"a": [answer("Streamed from afar.")]}
    with Client(repo.system(serve=True).connection).subscribe() as feed:
        [followers] = (tmp_path / "home").glob("projects/*/followers")
        (followers / "text-of-a-killed-process").touch()
        repo.start("run", "--plan", repo.plan_file(agent("a")))
        heard = ""
        while heard != "Streamed from afar.":
            event = feed.get(60)
            heard += event.text if event.type == "AiTextDelta" else ""
    assert not (followers / "text-of-a-killed-process").exists()
