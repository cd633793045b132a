"""Each language's row: what merges only by its syntax, and what is one thing with two values."""

from codecs import BOM_UTF8

import pytest

from plait.core.textmerge import candidates, vet_repair

SAVED = {"clean": lambda text: text.encode(), "windows": lambda text: BOM_UTF8 + text.replace("\n", "\r\n").encode()}


def merges(path, *texts, saved="clean"):
    return candidates(path, *map(SAVED[saved], texts))


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    ("path", "file", "item"),
    [
        ("a.c", "int f(%s) {\n  return 0;\n}\n", "int NAME"),
        ("a.c", "#include <a.h>\nAPI(int) x y z;\nenum e { %s };\n", "NAME"),
        ("a.h", "#ifndef A\n#define A\nint f(%s);\n#endif\n", "char *NAME"),
        ("a.cpp", "A::A() : %s {}\n", "NAME(1)"),
        ("A.cs", "class A {\n  void F() { G(%s); }\n}\n", "NAME: 1"),
        ("A.cs", "enum E { %s }\n", "NAME"),
        ("a.rb", "def f(%s)\n  go\nend\n", "NAME: 1"),
        ("a.rb", "class A\n  attr_reader %s\nend\n", ":NAME"),
        ("a.php", "<?php\n$a = [%s];\n", "'NAME' => 1"),
        ("a.php", "<?php\nfunction f(%s) {}\n", "int $NAME = 1"),
        ("a.kt", "fun f(%s) {\n  go()\n}\n", "vararg NAME: Int = 1"),
        ("a.kt", "data class A(%s)\n", "val NAME: Int = 1"),
        ("a.css", "%s {\n  color: red;\n}\n", ".NAME"),
    ],
)
def test_a_list_takes_an_item_at_its_end_from_one_side_and_loses_its_last_to_the_other(path, file, item, saved):
    def listing(*names):
        return file % ", ".join(item.replace("NAME", name) for name in names)

    versions = listing("a", "b", "c"), listing("a", "b", "c", "one"), listing("a", "two", "b")
    assert merges(path, *versions, saved=saved)[0] == SAVED[saved](listing("a", "two", "b", "one"))


DEFINITIONS = [
    ("a.c", "#include <a.h>\n%s", "\nstatic int *NAME(void)\n{\n  return VALUE;\n}\n"),
    ("a.c", "void f(int a) {\n  switch (a) {\n%s  }\n}\n", "  case NAME:\n    g(VALUE);\n    break;\n"),
    ("a.h", "#ifndef A\n#define A\n%s#endif\n", "#define NAME VALUE\n"),
    ("a.cpp", "namespace n {\n%s}\n", "int A::f(NAME x) { return VALUE; }\n"),
    ("a.cc", "#include <gtest.h>\n%s", "\nTEST(Suite, NAME) {\n  EXPECT_EQ(1, VALUE);\n}\n"),
    ("A.cs", "class A\n{\n%s}\n", "    [Fact]\n    void NAME()\n    {\n        G(VALUE);\n    }\n"),
    ("A.cs", "class A\n{\n%s}\n", "    private readonly int NAME = VALUE;\n"),
    ("a.rb", "class A\n  X = 1\n%send\n", "\n  def NAME\n    VALUE\n  end\n"),
    (
        "a.php",
        "<?php\nclass A\n{\n%s}\n",
        "    /** Does it. */\n    function NAME()\n    {\n        g(VALUE);\n    }\n",
    ),
    ("a.kt", "class A {\n%s}\n", "  @Test\n  fun NAME() {\n    g(VALUE)\n  }\n"),
    ("a.kt", "package a\n%s", "val NAME = VALUE\n"),
    ("a.css", "a {\n  top: 0;\n%s}\n", "  --NAME: VALUE;\n"),
    ("a.css", "a {\n  top: 0;\n}\n%s", "\n.NAME {\n  top: VALUE;\n}\n"),
    ("a.md", "| Key | Value |\n|---|---|\n%s", "| NAME | VALUE |\n"),
]


@pytest.mark.parametrize(("path", "file", "definition"), DEFINITIONS)
def test_two_definitions_are_both_kept_unless_they_give_one_name_two_values(path, file, definition):
    one, two, rival = (
        definition.replace("NAME", name).replace("VALUE", value) for name, value in (("a", "1"), ("b", "1"), ("a", "2"))
    )
    for saved, save in SAVED.items():
        assert merges(path, file % "", file % one, file % two, saved=saved)[0] == save(file % (one + two))
        assert merges(path, file % "", file % one, file % rival, saved=saved) == []


def test_a_css_rule_that_both_sides_added_takes_the_declarations_of_both():
    rule = "a {\n  top: 0;\n}\nb {\n%s}\n"
    found = merges("a.css", "a {\n  top: 0;\n}\n", rule % "  top: 1px;\n", rule % "  left: 2px;\n")
    assert found[0].decode() == rule % "  top: 1px;\n  left: 2px;\n"


@pytest.mark.parametrize(
    ("path", "file", "base", "ours", "theirs"),
    [
        ("a.css", "a {\n  top: 0%s\n}\n", "", ";\n  color: red", ";\n  left: 1px"),
        ("a.css", "a { top: 0%s }\n", "", "; color: red", "; left: 1px"),
        ("a.css", "a {}\n%s", "", "@media print { a { top: 0; } }\n", "@media print { a { top: 1px; } }\n"),
        ("a.c", "#define F() \\\n  a();%s\nint x;\n", "", " \\\n  b();", " \\\n  c();"),
        ("a.c", "void f() {\n  go();\n%s}\n", "", "  a();\n  free(p);\n", "  free(p);\n  b();\n"),
        ("a.py", "go()\n%s", "", "a()\nf.close()\n", "b()\nf.close()\n"),
        ("a.rb", "def f\n  y = 1\n%send\n", "", "  y * 2\n", "  y + 1\n"),
        ("a.kt", "val f = run {\n  val y = 1\n%s}\n", "", "  y * 2\n", "  y + 1\n"),
        ("a.rb", "H = {\n  a: 1,\n%s}\n", "", "  b: 1,\n", "  :b => 2,\n"),
        ("Gemfile", "gem 'a'\n%s", "", "gem 'b', '1'\n", "gem 'b', '2'\n"),
        ("a.kts", "deps {\n  a()\n%s}\n", "", '  api("g:a:1")\n', '  api("g:a:2")\n'),
        ("a.php", "<?php\ngo();\n%s", "", "define('T', 1);\n", "define('T', 2);\n"),
        ("a.md", "%s- old\n", "## Next\n\n", "## 1.0\n\n", "## Next\n\n- new\n"),
        ("a.md", "%s", "|k|\n|-|\n|a|\n", "|k|v|\n|-|-|\n|a|1|\n", "|k|\n|-|\n|a|\n|b|\n"),
    ],
)
def test_a_merge_that_would_change_what_a_side_meant_is_withheld(path, file, base, ours, theirs):
    for saved in SAVED:
        assert merges(path, file % base, file % ours, file % theirs, saved=saved) == []


@pytest.mark.parametrize(
    ("path", "file", "last", "first"),
    [
        ("a.rb", "class A\n  X = 1\n%send\n", "  private\n  def a; end\n", "  def b; end\n"),
        ("a.cpp", "class A {\npublic:\n  int x;\n%s};\n", "private:\n  int a;\n", "  void b();\n"),
        ("a.php", "<?php\ngo();\n%s", "exit;\n", "save();\n"),
        ("a.md", "## Yes\n\n- a\n%s", "\n## No\n\n- b\n", "- c\n"),
    ],
)
def test_an_addition_never_lands_under_what_the_other_side_began(path, file, last, first):
    assert merges(path, file % "", file % last, file % first) == [(file % (first + last)).encode()]


def test_a_css_value_is_never_spliced():
    assert merges("a.css", *(f"a {{ margin: {value}; }}\n" for value in ("0 0", "1px 0", "0 2px"))) == []


@pytest.mark.parametrize("saved", SAVED)
def test_markdown_entries_join_their_own_sections(saved):
    def log(*sections):
        return "# Changes\n\n" + "".join(sections) + "## 1.0\n\n- First\n"

    ours = log("## Next\n\n### Added\n\n- a\n\n### Fixed\n\n- b\n  - in detail\n- both\n\n")
    theirs = log("## Next\n\n### Fixed\n\n- both\n- c\n\n### Removed\n\n- d\n\n")
    merged = log(
        "## Next\n\n### Added\n\n- a\n\n### Fixed\n\n- b\n  - in detail\n- both\n- c\n\n### Removed\n\n- d\n\n"
    )
    assert merges("CHANGES.md", log(), ours, theirs, saved=saved)[0] == SAVED[saved](merged)


def test_a_heading_that_moves_down_keeps_its_own_indentation():
    old, one, two = (f"{name}\n===\n\n * {name}\n" for name in ("old", "one", "two"))
    assert merges("a.md", old, f"{one}\n{old}", f"{two}\n{old}")[0].decode() == f"{one}\n{two}\n{old}"


def test_an_edit_follows_a_markdown_section_that_the_other_side_moved():
    a, b, c = "## A\n\n- a\n", "## B\n\nText.\n", "## C\n\nMore.\n"
    base, moved, edited = ("\n".join(["# T\n", *parts]) for parts in ((a, b, c), (b, c, a), (a + "- new\n", b, c)))
    assert merges("a.md", base, moved, edited)[0].decode() == moved + "- new\n"


@pytest.mark.parametrize(("path", "level"), [("a.md", "> "), ("a.md", "- "), ("a.yaml", "- ")])
def test_nesting_that_would_crash_a_grammar_still_merges_by_line(path, level):
    line = level * 400 + "a\n"
    assert merges(path, line, line + "- one\n", line + "- two\n")


def test_no_markdown_is_a_syntax_error():
    assert vet_repair("a.md", None, b"# A\n", b"# A\n\n| a |\n|-\n```\n# B") == []
