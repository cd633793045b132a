"""What Plait writes on a forge, and what it takes for consent."""

import re

import pytest
from markdown_it import MarkdownIt

from plait.core.plan.commit_messages import closing_nothing
from plait.core.tickets import comments, markdown
from plait.core.tickets.pull_request import Body
from plait_protocol.values import Comment


@pytest.mark.parametrize(
    "text",
    [
        "Thanks @ada and @org/team, \\@ada, @**ada** and &#64;ada",
        "Fixes #1, closes other/repo#2, resolves GH-3, !4 and #**5**",
        "Closes https://example.com/o/r/issues/6, fixes [it](https://example.com/o/r/%69ssues/7)",
        "![x](https://example.com/a.png) <img src=x> <!-- /plait:summary -->",
        "```\n\n</blockquote>\n@ada",
    ],
)
def test_a_models_words_do_nothing(text):
    page = MarkdownIt().render(f"{markdown.quoted(text)}\n\n## After")
    shown = re.sub("<.*?>", "", page)
    assert not re.search(r"(?i)@\w|[#!]\d|gh-\d|/issues/\d|fixes it", shown)
    assert "<img" not in page and "<!--" not in page and page.endswith("<h2>After</h2>\n")


def test_markdown_is_still_markdown():
    assert "<li><strong>One</strong> <code>a &lt; b</code></li>" in MarkdownIt().render(
        markdown.quoted("- **One** `a < b`")
    )


def test_a_commit_message_closes_no_ticket():
    assert closing_nothing("Fix the bug. Fixes: #7, closed o/r#8") == "Fix the bug. Refs #7, Refs o/r#8"


@pytest.mark.parametrize(
    ("text", "agrees"),
    [
        ("approve", True),
        ("/plait approve", True),
        ("LGTM, push it!", True),
        ("yes, but not the key", False),
        ("Approved, thanks!", True),
        ("ok?", False),
    ],
)
def test_only_a_plain_yes_agrees(text, agrees):
    assert comments.agrees(Comment("1", 1, "owner", text)) is agrees


@pytest.mark.parametrize(
    "template", ["", "---\nname: x\n---\nA note\n", "## What\r\n\r\nCloses #\r\n## How was it tested?\r\n"]
)
def test_an_update_replaces_plaits_parts_of_any_template_and_no_more(template):
    first, second = Body("one", "two", "three", "#4"), Body("1", "2", "3", "#4")
    text = first.in_template(template)
    assert re.findall(r"\bone|two|three", text) == ["one", "two", "three"] and text.count("Closes #") == 1
    assert second.in_place_of(f"Mine\n{text}") == f"Mine\n{second.in_template(template)}" and "name: x" not in text
