"""Markdown, coloured output and diffs, as the page is sent them."""

import difflib

import msgspec
import pytest

from plait.core.text import clip
from plait.web import diffs, disputes, markup, review
from plait.web.refusals import in_page_words
from plait.web.syntax import coloured
from plait_protocol.commands import Diff
from support.sample import command, plan


def tree(nodes):
    return msgspec.json.decode(msgspec.json.encode(nodes))


def elements(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from elements(node.children)


def text(nodes):
    return "".join(node if isinstance(node, str) else text(node.children) for node in nodes)


def test_markdown_becomes_elements():
    found = elements(markup.markdown("# A\n\n3. **b** `c`\n\n|d|\n|-|\n\n```python\nif\n```\n[e](https://e.test)"))
    assert " ".join(each.tag for each in found) == "h4 ol li strong code table thead tr th pre span p a"


@pytest.mark.parametrize(
    "source",
    [
        "<script>alert(1)</script>",
        '<img src=x onerror="alert(1)">',
        "![alert](http://images.test/a.png)",
        "[alert](javascript:alert(1))",
        "[alert](JaVaScRiPt&colon;alert(1))",
        "[alert](data:image/png;base64,AA)",
        "[alert](commands)",
        "[alert](//elsewhere.test)",
        "*" * 3000 + "alert" + "*" * 3000,
    ],
    ids=lambda source: source[:30],
)
def test_markdown_loads_nothing_and_runs_nothing(source):
    nodes = markup.markdown(source)
    assert {(each.tag, *each.attributes) for each in elements(nodes)} <= {("p",), ("strong",)}
    assert "alert" in text(nodes)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("a \x1b[1;31mfailed\x1b[0m\r\nb", ["a ", ["span", {"class": "red bold"}, ["failed"]], "\nb"]),
        ("\x1b[38;2;0;200;0mok", [["span", {"class": "green"}, ["ok"]]]),
        ("\x1b]0;title\x07\x1b]8;;http://a.test\x07link\x1b]8;;\x07", ["link"]),
        ("10%\r100%\x1b[K", ["100%"]),
        ("\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x1b\\", ["link"]),
    ],
)
def test_output_has_no_raw_codes(output, expected):
    assert tree(markup.output(output)) == expected


@pytest.mark.parametrize("path", ["a.py", "a.md", "Makefile", "a.unknown"])
def test_colour_never_changes_a_line(path):
    lines = ["\ufeff", "\tx = 'a\r", "", "# b \x0c c", "y" * 5000, '"""open']
    assert ["".join(piece for _, piece in line) for line in coloured(lines, path=path)] == lines


def test_a_real_diff_says_in_words_what_happened_to_each_file(repo):
    before = {"gone": "x\n", "a b/c.sh": "", "möved": "1\n2\n3\n4\n", "pic": b"\0a", "ends": "a\n", "sql": "-- a\nb\n"}
    base = repo.commit(before)
    repo.git("rm", "gone", "möved")
    (repo.root / "a b/c.sh").chmod(0o755)
    after = {'t"o\n': "1\n2\n3\n4\n5", "pic": b"\0b", "ends": "a\r\n", "sql": "b\n++ diff --git a\n", "é mpty": ""}
    files = {file.path: file for file in diffs.parse(repo.git("diff", "-M", base, repo.commit(after)) + "\n")}
    assert {path: (file.note, file.added, file.removed) for path, file in files.items()} == {
        "a b/c.sh": ("made executable", 0, 0),
        "ends": ("line ends changed", 1, 1),
        "gone": ("deleted file", 0, 1),
        "pic": ("binary file changed", 0, 0),
        "sql": ("", 1, 1),
        't"o\n': ("renamed from möved", 1, 0),
        "é mpty": ("new empty file", 0, 0),
    }
    assert [(row.old, row.new) for row in files["sql"].rows[1:]] == [(1, 0), (2, 1), (0, 2)]


def test_a_diff_that_was_cut_in_the_middle_keeps_both_ends(repo):
    base = repo.commit({"a": ""})
    diff = repo.git("diff", base, repo.commit({"a": "".join(f"line {n}\n" for n in range(500)), "z": "last\n"}))
    first, last = diffs.parse(clip(diff, 600))
    assert (first.rows[1].text, first.rows[-1].text, last.rows[-1].text) == ("line 0", "line 499", "last")
    assert ["characters cut" in row.text for row in first.rows].count(True) == 1


def test_a_very_long_change_comes_in_parts_with_the_short_files_whole(repo, system, monkeypatch):
    monkeypatch.setattr(review, "FIRST_ROWS", 10)
    plan_id = system.wait(system.submit(plan(command("a", "seq 50 > long; seq 3 > short")))).plan.id
    long, short = review.first_rows(review.of_plan(system, Diff(plan_id))).files
    assert (len(long.diff.rows), long.length, len(short.diff.rows), short.authors) == (6, 51, 4, ["a"])
    assert [row.new for row in review.more_rows(review.of_plan(system, Diff(plan_id)), 0, 6)] == list(range(6, 51))


@pytest.mark.parametrize(
    ("ours", "theirs", "disputed"),
    [
        ("aXcdefgY", "aZcdefgh", "bX"),
        ("aXcdefgh", "abZdefgh", "bX"),  # edits that touch
        ("aXcdefgY", "aXcdefgZ", "hY"),  # the same edit on both sides
        ("abcXdefghY", "abcZdefgh", "X"),
        ("XYabcdefgh", "Zbcdefgh", "XY"),
        ("ah", "abcdZfgh", "bcdefg"),
    ],
)
def test_the_lines_in_dispute_are_those_that_git_cannot_merge(ours, theirs, disputed):
    def rows(letters):
        lines = difflib.unified_diff("abcdefgh", letters, lineterm="")
        return diffs.parse("\n".join(["diff --git a/f b/f", *lines]))[0].rows

    disputes.mark(own := rows(ours), rows(theirs))
    assert "".join(row.text for row in own if row.disputed) == disputed


@pytest.mark.parametrize(
    ("advice", "shown"),
    [
        ("Move it, and run `plait apply` again.", "Move it, and press “Apply” again."),
        ("Take it with `plait apply 1a --unchecked`.", "Take it with “Apply unchecked”."),
        ("It is not done; see `plait status 1a`.", "It is not done."),
        ("`plait apply --squash` signs it.", "`plait apply --squash` signs it."),
    ],
)
def test_advice_names_the_pages_control_where_there_is_one(advice, shown):
    assert in_page_words(advice) == shown
