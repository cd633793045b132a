"""Taking a change of `setup` back out of a file that was edited after it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.core.without_setup import without_setup


@pytest.mark.parametrize(
    ("before", "after", "now", "lands"),
    [
        ("a\n", "a\nsetup\n", "a\nsetup\nmine\n", "a\nmine\n"),
        ("a\n", "a\nsetup\n", "a\nmine\nsetup\n", "a\nmine\n"),
        ("a\nb\nc\n", "a\nc\n", "a\nmine\nc\n", "a\nb\nmine\nc\n"),
        ("v = 1\n", "v = 1+local\n", "v = 2+local\n", "v = 2\n"),
        ("a\n", "a\nby setup\n", "a\nmy own\n", "a\nmy own\n"),
        ("v = 1\n", "v = 5\n", "v = 2\n", "v = 2\n"),
        ("a\nb\n", "a\nB\n", "a\nb\nmine\n", "a\nb\nmine\n"),
        ("a\r\nb\r\n", "a\nb\n", "a\nc\n", "a\r\nc\r\n"),
        ("a\n", "a\nhost = my mirror\n", "a\nhost = our mirror\n", None),
        ("\0a", "\0b", "\0b c", None),
    ],
)
def test_only_the_edit_is_left(before, after, now, lands):
    assert without_setup(before.encode(), after.encode(), now.encode()) == (lands and lands.encode())


texts = st.text("ab \n", max_size=30).map(str.encode)


@given(texts, texts)
def test_with_only_one_of_the_two_changes_nothing_is_guessed(one, other):
    assert without_setup(one, one, other) == other
    assert without_setup(one, other, other) == without_setup(one, other, one) == one
