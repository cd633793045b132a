"""The hint as the planner reads it, where a request has many facts or only seems to have one."""

import pytest

from plait.core.coordinator.hint import hint

MAP = "./: a.py, b.py, … 7 more"


def test_several_facts_of_a_kind_share_a_line():
    assert hint("Have `f` and `g` use a.py and b.py in c.py and d.test.py.", MAP).advice().splitlines() == [
        "It names these of the project's files: a.py, b.py",
        "These names look like files too, but are not shown above: c.py, d.test.py",
        "It spells these names as code: f, g",
    ]


@pytest.mark.parametrize(("count", "last"), [(24, "- item 23"), (30, "… 6 more")])
def test_a_list_that_is_cut_short_says_how_much_is_missing(count, last):
    assert hint("\n".join(f"- item {n}" for n in range(count)), MAP).advice().splitlines()[-1] == last


def test_an_indent_of_two_nests_an_item_and_an_indent_of_one_only_aligns_it():
    assert hint(" 9. a\n10. b\n  - c", MAP).items == ("9. a", "10. b")


@pytest.mark.parametrize("request_text", ["Add new_file.py.", "Close the `quote"])
def test_neither_a_file_at_the_end_of_a_sentence_nor_a_stray_backtick_makes_a_definition(request_text):
    assert hint(request_text, MAP).definitions == ()
