"""Which hunks overlap, and how an agent is told. In the tables, each character is a line."""

import pytest

from plait.core.effects import ToolAnswered
from plait.core.overlap import notice, rule
from plait.core.overlap.rule import Change, Opaque, Overlap, overlaps

OPAQUE = Opaque.FILE

# The editor's file before and after, the sibling's at its fork and now, and what the editor hears.
CASES = {
    "one line": ("abc", "aXc", "abc", "aYc", ["2 b>Y"]),
    "only the hunk that overlaps": ("abcde", "Xbcde", "abcde", "YbcdZ", ["1 a>Y"]),
    "several places at once": ("abcde", "XbcdX", "abcde", "YbWdZ", ["1 a>Y", "5 e>Z"]),
    "a part of a hunk": ("abcd", "abXd", "abcd", "aYZd", ["2 bc>YZ"]),
    "other lines": ("abc", "Xbc", "abc", "abY", []),
    "the next line": ("abc", "Xbc", "abc", "aYc", []),
    "an addition beside a changed line": ("abc", "aXbc", "abc", "aYc", []),
    "an addition beside a removed line": ("abc", "abXc", "abc", "ac", ["2 b>"]),
    "an addition inside a hunk": ("abcd", "abXcd", "abcd", "aYd", ["2 bc>Y"]),
    "additions in one place": ("ab", "abX", "ab", "abY", ["3 >Y"]),
    "additions in two places": ("ab", "Xab", "ab", "abY", []),
    "removing a changed line": ("abc", "ac", "abc", "aYc", ["2 b>Y"]),
    "the same change": ("abc", "aXc", "abc", "aXc", []),
    "the same change among others": ("abcde", "Xbcde", "abcde", "XbcdY", []),
    "leaving the same change": ("aXc", "aZc", "abc", "aXc", ["2 b>X"]),
    "taking an edit back": ("aXc", "abc", "abc", "aYc", []),
    "other lines after an overlap": ("Xbcd", "XbcZ", "abcd", "Ybcd", []),
    "lines that earlier edits moved": ("VWabc", "VWabX", "abc", "abY", ["3 c>Y"]),
    "an older fork": ("VWabc", "VWaXc", "abc", "aYc", ["2 b>Y"]),
    "what only the editor's fork has": ("Vbc", "VbX", "abc", "Ybc", []),
    "what only the sibling's fork has": ("abc", "Xbc", "Vbc", "VbY", []),
    "both create": (None, "aX", None, "aY", ["1 >aY"]),
    "both create the same": (None, "a", None, "a", []),
    "the sibling has no such file": (None, "a", None, None, []),
    "the editor deletes": ("abc", None, "abc", "YbcZ", ["1 a>Y", "4 >Z"]),
    "the sibling deleted": ("abc", "aXc", "abc", None, ["deleted"]),
    "both delete": ("abc", None, "abc", None, []),
    "the sibling made it binary": ("a", "X", "a", OPAQUE, ["opaque"]),
    "deleting a changed binary": (OPAQUE, None, OPAQUE, OPAQUE, ["opaque"]),
    "both delete a binary": (OPAQUE, None, OPAQUE, None, []),
}


def text(version):
    return "".join(f"{line}\n" for line in version) if isinstance(version, str) else version


@pytest.mark.parametrize(("before", "after", "base", "theirs", "heard"), CASES.values(), ids=CASES)
def test_what_an_edit_overlaps(before, after, base, theirs, heard):
    found = overlaps(Change(text(before), text(after)), Change(text(base), text(theirs)))
    assert [f"{o.line} {''.join(o.removed)}>{''.join(o.added)}" if o.line else o.kind for o in found] == heard


def test_a_last_line_is_not_changed_by_gaining_its_line_end():
    assert overlaps(Change("a\nb", "a\nX"), Change("a\nb", "a\nb\nc\n")) == []


def test_a_comparison_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(rule, "MAX_STEPS", 10)
    assert overlaps(Change(text("abc"), text("Xbc")), Change(text("abc"), text("abY"))) == [Overlap("opaque")]


@pytest.mark.parametrize("room", [0, 1000, 30_000])
def test_a_notice_keeps_to_its_room(room):
    hunks = [Overlap("changed", 1, ("x" * 10**5,), ("y",) * 10**5), *[Overlap("changed", 2, ("a",), ("b",))] * 500]
    said = notice.with_notice(ToolAnswered(""), [notice.paragraph("A", "f", hunk) for hunk in hunks], room)
    assert len(said.text) <= min(room, notice.MAX_CHARS) and said.text.endswith("left out.]") == bool(room)
    assert len(said.overlaps) == said.text.count("Subtask A changed f")


def test_a_paragraph_is_the_hunk_and_who_wrote_it():
    told = notice.paragraph("A", "f", Overlap("changed", 1, ("a",), ("b", "c")))
    assert told == "Subtask A changed f at line 1:\n-a\n+b\n+c"
