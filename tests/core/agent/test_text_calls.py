import pytest

from plait.core.agent.text_calls import parse


@pytest.mark.parametrize(
    ("text", "call", "rest"),
    [
        ('Sorry.\n```give_up\n{"reason": "no"}\n```', "give_up", "Sorry."),
        ('```give_up\r\n{"reason": "use ``` here"}\r\n```\r\nThat is all.', "give_up", "That is all."),
        ('```py\nx = 1\n```\n```json\n{"subtasks": []}\n```', "submit_plan", "```py\nx = 1\n```"),
        ('```json\n{"reason": "only an example"}\n```', None, '```json\n{"reason": "only an example"}\n```'),
        ("Sorry.```give_up\nThere is no such module.\n```", "give_up", "Sorry."),
        ("```run_check\n```", None, "```run_check\n```"),
    ],
)
def test_only_a_block_that_names_an_offered_tool_is_a_call(text, call, rest):
    reply = parse(text, ["give_up", "submit_plan"])
    assert ([made.name for made in reply.calls], reply.content) == ([call] if call else [], rest)
