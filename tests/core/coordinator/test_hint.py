"""The facts that a request gives the planner."""

import pytest

from plait.adapters.detect import file_map
from plait.core.coordinator.hint import Hint, hint

FILES = ["README.md", "Makefile", "bin/test", "shop/orders.py", "shop/api/orders.py", "shop/users.py", "my notes.md"]
MAP = file_map([*FILES, "文档/说明.md"], 12_000)


@pytest.mark.parametrize(
    ("request_text", "items"),
    [
        ("Add export, and then test it", []),
        ("Do these:\r\n1. login\r\n   - with a cookie\r\n2) logout\r\n", ["1. login", "2) logout"]),
        ("  * a\n  • b\n* * *\n**Bold**\n-v is a flag\n1.5 is a number", ["* a", "• b"]),
        ("1、登录\n2.退出\n（3）测试", ["1、登录", "2.退出", "（3）测试"]),
        ("````\n```\n- code\n````\n- a\n~~~\n- never closed", ["- a"]),
        ("```inline``` code\n- a", ["- a"]),
    ],
)
def test_the_outermost_list_items_are_given_as_written(request_text, items):
    assert list(hint(request_text, MAP).items) == items


@pytest.mark.parametrize(
    ("request_text", "files", "unmapped"),
    [
        ("Change users.py and ./README.md.", ["shop/users.py", "README.md"], []),
        ("Change orders.py", ["shop/orders.py", "shop/api/orders.py"], []),
        ("Change api/orders.py, and add shop/größe.py", ["shop/api/orders.py"], ["shop/größe.py"]),
        ("Add docs/README.md", [], ["docs/README.md"]),
        ("Test the shop, e.g. on Node.js 3.11: test https://a.test/users.py", [], []),
        ("See the Makefile, shop/api and my notes.md", ["Makefile", "shop/api/", "my notes.md"], []),
        ("修改users.py和说明.md，新建export.py", ["shop/users.py", "文档/说明.md"], ["export.py"]),
        ('```\nFile "/home/me/app/shop/orders.py"\nFile "/usr/lib/json/users.py"\n```', ["shop/orders.py"], []),
    ],
)
def test_files_are_found_in_the_map(request_text, files, unmapped):
    found = hint(request_text, MAP)
    assert (list(found.files), list(found.unmapped_files)) == (files, unmapped)


@pytest.mark.parametrize(
    ("request_text", "definitions"),
    [
        ("Rename getUser to fetch_user in new_users.py", ["getUser", "fetch_user"]),
        ("Have `Cart` call os.path.join() on its file(s)", ["Cart", "os.path.join"]),
        ("给parse_date补测试\n```\nquoted_code()\n```", ["parse_date"]),
    ],
)
def test_definitions_are_the_names_that_are_spelled_as_code(request_text, definitions):
    assert list(hint(request_text, MAP).definitions) == definitions


def test_a_pasted_diff_or_traceback_gives_only_the_projects_files():
    diff = "diff --git a/shop/users.py b/shop/users.py\n--- a/shop/users.py\n+++ b/shop/users.py\n@@ -1 +1 @@\n"
    found = hint(f"{diff}- return old(x)\n+ return new(x)\n\nin /usr/lib/json/tool.py\n- Undo it", MAP)
    assert found == Hint(("- Undo it",), ("shop/users.py",), (), ())


def test_the_advice_has_a_line_for_each_kind_of_fact():
    assert hint("- Fix `total` in users.py\n- Add cart.py", MAP).advice().splitlines() == [
        "The first line of each of its list items:",
        "- Fix `total` in users.py",
        "- Add cart.py",
        "It names these of the project's files: shop/users.py",
        "These names look like files too, but are not shown above: cart.py",
        "It spells these names as code: total",
    ]
    assert hint("Add export and test it", MAP).advice() == "No list, file or definition was found in it."


@pytest.mark.parametrize("piece", ["a_", " ", "`", "/a", "- item {}\n", "f{}.py ", "f{}() "])
def test_a_huge_request_gets_short_advice(piece):
    assert len(hint("".join(piece.format(number) for number in range(20_000)), MAP).advice()) < 1000
