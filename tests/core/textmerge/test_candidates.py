"""What merges with no model, and what must be left to one."""

import subprocess
import sys
from codecs import BOM_UTF8

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait.core.textmerge import candidates
from plait.core.textmerge.languages import MAX_BYTES


def merges(path: str, base: str, ours: str, theirs: str) -> list[str]:
    return [text.decode() for text in candidates(path, base.encode(), ours.encode(), theirs.encode())]


@pytest.mark.parametrize(
    ("path", "file", "addition"),
    [
        ("a.py", "def zero():\n    return 0\n%s", "\n\ndef NAME():\n    log()\n    return 1\n"),
        ("a.py", "import os\n%s\nos.sync()\n", "import NAME\n"),
        ("a.py", "from x import zero%s\n", ", NAME"),
        ("a.py", "def f(zero%s, **rest): ...\n", ", NAME=1"),
        ("a.py", "f(\n    zero,  # why\n%s)\n", "    NAME=1,  # because\n"),
        ("a.py", "def f():\n    start()\n%s    stop()\n", "    NAME()\n    flush()\n"),
        ("a.py", "def f(x):\n%s    return x\n", "    x = NAME(x)\n"),
        ("a.py", 'def f():\n    """Does it.\n\n%s    """\n', "    :param NAME: a thing.\n"),
        ("a.js", "module.exports = { zero%s };\n", ", NAME"),
        ("a.ts", "interface A {\n  zero: string;\n%s}\n", "  NAME: number;\n"),
        ("a.tsx", "const a = <A zero={0}%s />;\n", " NAME={1}"),
        ("a.rs", "%s#[test]\nfn zero() {}\n", "#[test]\nfn NAME() {}\n"),
        ("a.rs", "#[test]\nfn zero() {}\n%s", "\n/// A test.\n#[test]\nfn NAME() {}\n"),
        ("a.rs", "struct A {\n    zero: u8,\n%s}\n", "    NAME: u8,\n"),
        ("a.go", "package a\n\nfunc zero() {}\n%s", "\nfunc (r NAME) String() {\n\treturn\n}\n"),
        ("A.java", "class A {\n  void f() {}\n%s}\n", "  void f(NAME x) {}\n"),
        ("a.json", '{\n  "zero": 0%s\n}\n', ',\n  "NAME": 1'),
        ("a.toml", "[a]\nzero = 0\n%s\n[b]\n", "NAME = 1\n"),
        ("a.yaml", "steps:\n  - run: zero\n%s", "  - run: NAME\n    shell: sh\n"),
        ("a.ini", "[zero]\non = 1\n%s", "\n[NAME]\non = 1\n"),
        ("a.c", "int zero;\n%s", "\nint NAME(void) {\n  int i = 0;\n}\n"),
        ("a.rb", "run(zero%s)\n", ", NAME: 1"),
        ("CHANGES.md", "# Changes\n\n%s- Zero\n", "- Add NAME\n"),
        ("no-last-newline.txt", "zero%s", "\nNAME"),
    ],
)
def test_two_additions_in_one_place_are_kept_in_either_order(path: str, file: str, addition: str) -> None:
    one, two = addition.replace("NAME", "one"), addition.replace("NAME", "two")
    assert merges(path, file % "", file % one, file % two)[:2] == [file % (one + two), file % (two + one)]


@pytest.mark.parametrize(
    ("path", "file", "base", "ours", "theirs"),
    [
        ("a.txt", "colour = %s\n", "red", "green", "blue"),
        ("a.txt", "colour = %s\n", "dark red", "light red", "dark blue"),
        ("a.txt", "colour =%s\n", "", " green", " blue"),
        ("a.txt", "size = 1\n%s", "", "colour = green\n", "colour = blue\n"),
        ("a.txt", "%s", "", "flask==1.0\n", "flask>=2.0\n"),
        ("VERSION", "%s\n", "1.2.3", "1.3.3", "1.2.4"),
        ("a.py", "x = %s\n", "0", "1", "2"),
        ("a.py", "x = %s\n", '"a, b"', '"c, b"', '"a, d"'),
        ("a.py", "x = %s\n", "60 * 5", "30 * 5", "60 * 10"),
        ("a.py", "y = 0\n%s", "", "def f():\n    one()\n", "def f():\n    one()\n    two()\n"),
        ("a.py", "y = 0\n%s", "", "x = 1\n", "x = 2\n"),
        ("a.py", "f(a%s)\n", "", ", x=1", ", x=2"),
        ("a.py", "f(%s)\n", "0", "1", "2"),
        ("a.py", "d = {'a': 0%s}\n", "", ", 'x': 1", ', "x": 2'),
        ("a.py", "%s", "", "def f():\n    one()\n", "def f():\n    two()\n"),
        ("a.py", "def f():\n    %s\n", "pass", "one()", "two()"),
        ("a.py", "def f():\n    go()\n%s", "", "    return 1\n", "    return 2\n"),
        ("a.py", "import os\n%s", "", "from a import x\n", "from b import x\n"),
        ("a.py", "x = 0\n%s", "def f():\n    return 0\n", "", "def f():\n    return 1\n"),
        ("a.js", "go();\n%s", "", "export const x = 1;\n", "export const x = 2;\n"),
        ("a.rs", "fn a() {}\n%s", "", "fn f() { one() }\n", "fn f() { two() }\n"),
        ("a.go", "package a\n%s", "", "const x = 1\n", "const x = 2\n"),
        ("A.java", "class A {\n%s}\n", "", "  int x = 1;\n", "  int x = 2;\n"),
        ("a.json", '{"a": 0%s}\n', "", ', "x": 1', ', "x": 2'),
        ("a.toml", "a = 0\n%s", "", "x = 1\n", "x = 2\n"),
        ("a.yaml", "a: 0\n%s", "", "x: 1\n", "x: 2\n"),
        ("a.sh", "set -e\n%s", "", "f() {\n  one\n}\n", "f() {\n  two\n}\n"),
        ("a.go", "//go:build %s\n\npackage a\n", "a", "b", "c"),
        ("a.py", 'x = (\n    """%s"""\n)\n', "a", "b", "c"),
        ("a.php", "<?php\n/**\n * @version %s\n */\n", "1", "2", "3"),
        ("a.bin", "\0\n%s", "", "one\n", "two\n"),
    ],
)
def test_one_thing_with_two_values_has_no_candidate(path: str, file: str, base: str, ours: str, theirs: str) -> None:
    assert merges(path, file % base, file % ours, file % theirs) == []


def test_a_call_that_one_side_broke_into_lines_takes_the_other_sides_argument_on_a_line() -> None:
    assert merges("a.py", "f(a)\n", "f(a, b=1)\n", "f(\n  a,\n  c=2,\n)\n")[0] == "f(\n  a,\n  b=1,\n  c=2,\n)\n"


def test_an_edit_follows_its_block_into_the_other_sides_wrapper() -> None:
    base = "def f():\n    a()\n    b()\n"
    wrapped = "def f():\n    with lock:\n        a()\n        b()\n"
    edited = "def f():\n    a(1)\n    c()\n    b()\n"
    assert merges("a.py", base, wrapped, edited) == [
        "def f():\n    with lock:\n        a(1)\n        c()\n        b()\n"
    ]


def test_what_both_sides_added_is_written_once() -> None:
    ours, theirs = "import os\nfrom t import A, B\none()\n", "import os\nfrom t import A, C\ntwo()\n"
    assert merges("a.py", "", ours, theirs)[0] == "import os\nfrom t import A, B, C\none()\ntwo()\n"


def test_a_name_that_both_sides_imported_in_different_places_is_imported_once() -> None:
    base, ours, theirs = "from t import b\n", "from t import a, b\n", "from t import b, a, c\n"
    assert merges("a.py", base, ours, theirs) == ["from t import a, b, c\n"]


def test_a_line_added_beside_a_deleted_paragraph_is_kept() -> None:
    assert merges("a.txt", "old\n\nend\n", "end\n", "old\nnew\n\nend\n") == ["new\n\nend\n"]


@pytest.mark.parametrize("edited", ["def b():\n    x()\n    y()\n", "@cache\ndef b():\n    x()\n"])
def test_a_line_added_to_a_deleted_function_is_not_handed_to_its_neighbour(edited: str) -> None:
    file = "def a():\n    go()\n%sdef c(): ...\n"
    assert merges("a.py", file % "def b():\n    x()\n", file % "", file % edited) == []


def test_a_table_that_both_sides_added_takes_the_keys_of_both() -> None:
    assert merges("a.json", "{}", '{"s": {"a": 1}}', '{"s": {"b": 2}}')[0] == '{"s": {"a": 1, "b": 2}}'
    assert merges("a.yaml", "", "s:\n  a: 1\n", "s:\n  b: 2\n")[0] == "s:\n  a: 1\n  b: 2\n"


def test_two_changelog_entries_share_their_new_heading() -> None:
    base, ours, theirs = "## 1\n", "## Next\n- a\n\n## 1\n", "## Next\n- b\n\n## 1\n"
    assert merges("CHANGES.md", base, ours, theirs)[0] == "## Next\n- a\n- b\n\n## 1\n"


def test_an_order_that_the_language_forbids_is_not_offered() -> None:
    assert merges("a.py", "def f(a): ...\n", "def f(a, b=1): ...\n", "def f(a, c): ...\n") == [
        "def f(a, c, b=1): ...\n"
    ]


def test_an_import_that_one_side_removed_and_the_other_began_to_use_has_no_candidate() -> None:
    assert merges("a.py", "import os\na()\n", "a()\n", "import os\nos.sync()\na()\n") == []


def test_a_parameter_that_one_side_renamed_and_the_other_began_to_use_has_no_candidate() -> None:
    file = "def other(name): ...\ndef f(%s):\n%s    go(%s)\n"
    assert merges("a.py", file % ("name", "", "name"), file % ("x", "", "x"), file % ("name", "    log()\n", "name"))
    used = file % ("name", "    log(name)\n", "name")
    assert merges("a.py", file % ("name", "", "name"), file % ("x", "", "x"), used) == []


@pytest.mark.parametrize(
    ("path", "file", "parameter"),
    [
        ("a.js", "function f(a%s) {}\n", ", NAME = 0"),
        ("a.ts", "const f: F = (a%s) => {};\n", ", NAME"),
        ("a.ts", "type F = (a: A%s) => void;\n", ", NAME?: A"),
        ("a.cpp", "void f(int a%s);\n", ", int NAME = 0"),
    ],
)
def test_two_optional_parameters_that_callers_pass_in_one_position_have_no_candidate(
    path: str, file: str, parameter: str
) -> None:
    assert merges(path, file % "", *(file % parameter.replace("NAME", name) for name in ("one", "two"))) == []


def test_an_options_parameter_that_both_sides_added_takes_the_options_of_both() -> None:
    file = "function f(a: A, options?: { %s }) {}\n"
    assert merges("a.ts", "function f(a: A) {}\n", file % "x: A;", file % "y: B;")[0] == file % "x: A; y: B;"


def test_an_early_return_goes_after_the_other_sides_work() -> None:
    file, leaves, works = "def f(x):\n%s    return go(x)\n", "    if x in seen:\n        return 0\n", "    log(x)\n"
    for ours, theirs in ((leaves, works), (works, leaves)):
        assert merges("a.py", file % "", file % ours, file % theirs)[0] == file % (works + leaves)


def test_a_side_that_returns_a_value_as_it_is_hands_it_to_the_side_that_builds_on_it() -> None:
    file = "def f():\n    if a:\n        %s go()\n    else:\n        %s run()\n%s"
    base, checks, sorts = file % ("return", "return", ""), "    check(x)\n", "    return sorted(x)\n"
    sides = file % ("x =", "x =", checks + "    return x\n"), file % ("x =", "x =", sorts)
    assert merges("a.py", base, *sides) == merges("a.py", base, *sides[::-1]) == [file % ("x =", "x =", checks + sorts)]
    assert merges("a.py", base, file % ("x =", "x =", checks + "    return x[0]\n"), sides[1]) == []


@pytest.mark.parametrize(
    ("path", "file", "between"),
    [
        ("a.py", 'def f():\n    """%s"""\n', "\n    "),
        ("a.py", 'def f():\r\n    """Does it.\r\n\r\n    %s\r\n    """\r\n', "\r\n    "),
        ("a.go", "package a\n\n// %s\nfunc f() {}\n", "\n// "),
        ("a.js", "/**\n * %s\n */\nfunction f() {}\n", "\n * "),
    ],
)
def test_documentation_that_both_sides_reworded_keeps_both_wordings(path: str, file: str, between: str) -> None:
    found = merges(path, file % "It reads.", file % "It reads twice.", file % "It reads fast.")
    assert found[0] == file % f"It reads twice.{between}It reads fast."


def test_a_statement_that_both_sides_moved_to_one_place_stands_there_once() -> None:
    base, ours, theirs = "a()\nb()\nc()\nx = 0\n", "x = 0\na()\nb()\nc()\none()\n", "x = 0\ntwo()\na()\nb()\nc()\n"
    assert merges("a.py", base, ours, theirs)[0] == "x = 0\ntwo()\na()\nb()\nc()\none()\n"


def test_a_new_option_that_both_sides_act_on_in_their_own_way_has_no_candidate() -> None:
    file, acts = "def f(a%s):\n    start()\n%s    go()\n", "    if %s:\n        hook(%s)\n"
    assert merges("a.py", file % ("", ""), *(file % (", hook", acts % ("hook", value)) for value in "12")) == []
    assert merges("a.py", file % ("", ""), *(file % (", hook", acts % ("a", value)) for value in "12"))


def test_what_one_side_closes_is_closed_after_the_other_sides_use() -> None:
    assert merges("a.py", "a()\n", "a()\nf.close()\n", "a()\nlog(f)\n")[0] == "a()\nlog(f)\nf.close()\n"


def test_a_tuple_left_with_one_item_is_still_a_tuple() -> None:
    assert merges("a.py", "t = (a, b, c)\n", "t = (a, c)\n", "t = (a, b)\n")[0] == "t = (a,)\n"


@pytest.mark.parametrize("path", ["a.py", "a.txt"])
def test_line_endings_the_byte_order_mark_and_bytes_that_are_not_utf8_are_kept(path: str) -> None:
    base = BOM_UTF8 + b"zero()  # \xe9\r\n"
    assert candidates(path, base, base + b"one()\r\n", base + b"two()\r\n")[0] == base + b"one()\r\ntwo()\r\n"


def test_a_file_past_the_limit_has_no_candidate() -> None:
    base = "x\n" * (MAX_BYTES // 2)
    assert merges("a.txt", base, base + "one\n", base + "two\n") == []


def test_a_merge_that_takes_too_many_steps_is_given_up(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("plait.core.textmerge.proposals.MAX_STEPS", 10)
    assert merges("a.py", "a()\n", "a()\nb()\n", "a()\nc()\n") == []


def test_nesting_too_deep_for_the_tree_still_merges_by_line() -> None:
    file = "[\n" * 600 + "0,\n%s" + "]\n" * 600
    assert merges("a.js", file % "", file % "1,\n", file % "2,\n")[0] == file % "1,\n2,\n"


def test_importing_the_package_loads_no_parser() -> None:
    subprocess.run(
        [sys.executable, "-c", "import sys, plait.core.textmerge; assert 'tree_sitter' not in sys.modules"], check=True
    )


EDITS = st.lists(st.sampled_from(["keep", "keep", "delete", "insert", "rewrite"]), min_size=5, max_size=5)


def edited(side: str, edits: list[str]) -> list[str]:
    lines = []
    for n, edit in enumerate(edits):
        old, new = f"key{n} = 0", f"{side}{n} = 1"
        lines += {"keep": [old], "delete": [], "insert": [new, old], "rewrite": [f"key{n} = '{side}'"]}[edit]
    return lines


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.sampled_from(["a.py", "a.toml", "a.txt"]), EDITS, EDITS)
def test_a_candidate_holds_exactly_what_the_sides_wrote_and_what_both_kept(
    path: str, our_edits: list[str], their_edits: list[str]
) -> None:
    base, ours, theirs = edited("", ["keep"] * 5), edited("ours", our_edits), edited("theirs", their_edits)
    found = merges(path, *("".join(f"{line}\n" for line in lines) for lines in (base, ours, theirs)))
    expected = {*ours, *theirs} - {*base} | {*ours} & {*theirs}
    assert len(set(found)) == len(found) <= 6
    assert all(sorted(filter(None, text.splitlines())) == sorted(expected) for text in found)
    if ("rewrite", "rewrite") in zip(our_edits, their_edits, strict=True):
        assert not found
    elif {*our_edits, *their_edits} <= {"keep", "insert"}:
        assert found
