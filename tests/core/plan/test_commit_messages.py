import pytest

from plait.core.plan.commit_messages import subtask_message
from support.sample import agent, command
from support.table import context

SPEC = agent("a", intent="Write export() in report/csv.py. It takes rows and a path, and quotes what needs quoting.")


def lines(answer, spec=SPEC):
    return subtask_message(context(), spec, answer).splitlines()


@pytest.mark.parametrize(
    "answer",
    [
        "Add CSV export\n\nIt quotes fields.",
        "**Add CSV export.**\nIt quotes fields.",
        "## Subject: Add CSV export\n\nIt quotes fields.",
        "```text\nAdd CSV export\n\nIt quotes fields.\n```",
    ],
)
def test_an_agents_answer_is_its_commit_message(answer):
    assert lines(answer)[:4] == ["Add CSV export", "", "It quotes fields.", ""]


@pytest.mark.parametrize("answer", ["", "done", "I added the export.", "Here is what changed:\n- x", "word " * 30])
def test_without_a_subject_the_intents_first_sentence_is_one_and_the_answer_is_kept(answer):
    message = lines(answer)
    assert message[0] == "Write export() in report/csv.py"
    assert " ".join(answer.split()) in " ".join(" ".join(message).split())


def test_a_commands_output_is_no_commit_message():
    assert lines("Reformatted 3 files", command("a", "ruff format"))[:3] == ["Run ruff format", "", "Plait-Plan: p"]


def test_a_body_keeps_its_lists_and_forges_no_trailer():
    body = lines("Add it now\n\n- " + "word " * 20 + "\n- \x1b[2Jtwo\n\nSigned-off-by: Someone\nPlait-Plan: other")[2:]
    assert [line[:6] for line in body[:3]] == ["- word", "  word", "-  [2J"]
    assert [line for line in body if line.startswith(("Signed", "Plait-Plan"))] == ["Plait-Plan: p"]


def test_a_preamble_does_not_hide_the_subject():
    assert lines("All tests pass. Here is a summary:\n\nAdd CSV export\n\nIt quotes.")[:3:2] == [
        "Add CSV export",
        "It quotes.",
    ]


@pytest.mark.parametrize(
    ("intent", "subject"),
    [
        ("Add Duration to types.py, export it, and test it " + "well " * 20, "Add Duration to types.py, export it"),
        ("word " * 30, "Complete the subtask a"),
    ],
)
def test_an_intent_is_never_cut_off_in_a_subject(intent, subject):
    assert lines("done", agent("a", intent=intent))[0] == subject
