"""A result fits a model's context, and nothing is out of reach."""

from plait.mcp_server import limits


def test_a_huge_record_is_shortened_and_can_be_read_whole():
    subtasks = [{"id": str(number), "output": "word " * 20_000} for number in range(300)]
    record = {"next": "plait approve 1\n" * 100, "subtasks": subtasks}

    short = limits.shortened(record)

    assert len(limits.encoded(short)) <= limits.MAX_CHARACTERS and short["next"] == record["next"]
    assert short["cut"][:2] == ["subtasks", "subtasks/0/output"]
    text, offset = "", 0
    while offset is not None:
        page = limits.page("text", limits.part(record, "subtasks/299/output"), offset)
        text, offset = text + page["text"], page["next_offset"]
    assert text == subtasks[299]["output"]
