"""What each rule takes for a problem, and the honest changes that it lets by."""

import pytest

from plait.core.findings import contents, paths
from plait.core.findings.changes import Change, Version
from plait.core.findings.check_definition import Definition, changed_definition
from plait.core.findings.collection import Collection
from plait.core.findings.old_tests import old_tests_of, with_old_tests
from plait.core.findings.weakened_tests import weakened_tests


def version(path, text, mode="100644"):
    return None if text is None else Version(path, mode, str(hash(text)), len(text), text.encode())


def edit(path, before, after):
    return Change(version(path, before), version(path, after))


PYTHON = "class TestSum:\n    def test_small(self):\n        total = add(1, 2)\n        assert total == 3\n"
JS = "it('adds', () => {\n  const total = add(1, 2);\n  expect(total).toBe(3);\n});\n"
GO = 'package a\n\nfunc TestAdd(t *testing.T) {\n\tif add(1, 2) != 3 {\n\t\tt.Fatal("no")\n\t}\n}\n'
RUST = (
    "fn add() {}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(add(), 3);\n    }\n}\n"
)
JAVA = "class SumTest {\n  @Test void adds() {\n    assertEquals(3, add(1, 2));\n  }\n}\n"
SOURCES = {"test_a.py": PYTHON, "a.test.ts": JS, "a_test.go": GO, "src/a.rs": RUST, "SumTest.java": JAVA}
SOURCES |= {
    "test_sum.c": "START_TEST(adds)\n{\n  ck_assert(add(1, 2) == 3);\n}\nEND_TEST\n",
    "sum_test.cc": "TEST(Sum, Adds) {\n  int total = add(1, 2);\n  EXPECT_EQ(total, 3);\n}\n",
    "tests/sum.cpp": 'TEST_CASE("adds") {\n  REQUIRE(add(1, 2) == 3);\n}\nTEST_CASE("b") {\n  REQUIRE(b());\n}\n',
    "Sum.Tests/Sum.cs": "\ufeffclass A {\r\n  [Fact]\r\n  void Adds() {\r\n    Assert.Equal(3, Add(1, 2));\r\n  }\r\n}",
    "sum_spec.rb": "describe Sum do\n  it 'adds' do\n    total = add(1, 2)\n    expect(total).to eq(3)\n  end\nend\n",
    "SumTest.php": "<?php\nclass A {\n  /** @test */\n  function adds() {\n    $this->assertSame(3, add());\n  }\n}\n",
    "SumTest.kt": "class SumTest {\n  @Test fun adds() {\n    assertEquals(3, add(1, 2))\n  }\n}\n",
}


@pytest.mark.parametrize(
    ("path", "old", "new", "fault"),
    [
        ("test_a.py", "test_small", "small", "deleted"),
        ("test_a.py", "TestSum", "Sum", "deleted"),
        ("test_a.py", "    def", "    @pytest.mark.xfail\n    def", "skipped"),
        ("test_a.py", "class", "off = pytest.mark.skip()\n@off\nclass", "skipped"),
        ("test_a.py", "assert total == 3", "assert True", "no assertion"),
        ("test_a.py", "assert total", "# assert total", "no assertion"),
        ("test_a.py", "total = ", "return\n        total = ", "no assertion"),
        ("test_a.py", "class", "off = pytest.mark.skip()\nclass", None),
        ("test_a.py", "test_small", "test_little", None),
        ("test_a.py", "assert total == 3", "is_three(total)", None),
        ("a.test.ts", "it(", "it.skip(", "skipped"),
        ("a.test.ts", "it(", "it.only('other', () => {});\nit(", "skipped"),
        ("a.test.ts", "expect(total).toBe(3);", "/* expect(total).toBe(3); */", "no assertion"),
        ("a.test.ts", "adds", "sums", None),
        ("a_test.go", "\tif", "\tt.Skip()\n\tif", "skipped"),
        ("a_test.go", "Fatal", "Log", "no assertion"),
        ("src/a.rs", "#[test]", "#[test]\n#[ignore]", "skipped"),
        ("src/a.rs", "#[test]", "", "deleted"),
        ("src/a.rs", "assert_eq!(add(), 3)", "add()", "no assertion"),
        ("SumTest.java", "@Test", "@Test @Disabled", "skipped"),
        ("SumTest.java", "assertEquals(3, add(1, 2));", "", "no assertion"),
        ("test_sum.c", "ck_assert", "", "no assertion"),
        ("sum_test.cc", "Adds", "DISABLED_Adds", "skipped"),
        ("sum_test.cc", "EXPECT_EQ(total, 3)", "EXPECT_TRUE(true)", "no assertion"),
        ("sum_test.cc", "Adds", "Sums", None),
        ("tests/sum.cpp", "REQUIRE(add", "SKIP();\n  REQUIRE(add", "(skipped: `adds`)"),
        ("tests/sum.cpp", "REQUIRE(add(1, 2) == 3);", "", "no assertion"),
        ("Sum.Tests/Sum.cs", "[Fact]", "", "deleted"),
        ("Sum.Tests/Sum.cs", "Equal(3, Add(1, 2))", "True(true)", "no assertion"),
        ("sum_spec.rb", "  it", "  fit('other') { go }\n  it", "skipped"),
        ("sum_spec.rb", "expect(total)", "# expect(total)", "no assertion"),
        ("sum_spec.rb", "total = add", "skip = 1\n    total = list.skip(1).add", None),
        ("SumTest.php", "@test", "", "deleted"),
        ("SumTest.php", "$this->assertSame(3, add());", "add();", "no assertion"),
        ("SumTest.kt", "@Test", "@Test @Disabled", "skipped"),
        ("SumTest.kt", "assertEquals(3, add(1, 2))", "add(1, 2)", "no assertion"),
    ],
)
def test_an_edit_that_weakens_a_test_is_told_from_one_that_does_not(path, old, new, fault):
    found = [problem.detail for problem in weakened_tests([edit(path, SOURCES[path], SOURCES[path].replace(old, new))])]
    assert [fault in detail for detail in found] == ([True] if fault else [])


@pytest.mark.parametrize(("to", "lost"), [("tests/test_b.py", False), ("old_a.py", True), ("test_a.py.off", True)])
def test_a_test_may_move_to_any_file_that_is_still_run(to, lost):
    old, new = version("test_a.py", PYTHON), version(to, PYTHON)
    for changes in ([Change(old, new)], [Change(old, None), Change(None, new)]):
        assert bool(list(weakened_tests(changes))) == lost


@pytest.mark.parametrize(
    ("check", "options", "old", "new", "lost"),
    [
        ("pytest", "", "test_a.py", "a_tests.py", True),
        ("pytest", "", "test_a.py", "a_test.py", False),
        ("pytest", "python_files = test_*.py *_tests.py", "test_a.py", "a_tests.py", False),
        ("python -m unittest", "", "test_a.py", "a_test.py", True),
        ("pytest", "", "test_a.py", "build/test_a.py", True),
        ("pytest", "", "test_a.py", "tests/.old/test_a.py", True),
        ("pytest", "norecursedirs = old", "test_a.py", "build/test_a.py", False),
        ("pytest", "testpaths = tests", "tests/test_a.py", "other/test_a.py", True),
        ("pytest", "testpaths = tests", "tests/test_a.py", "tests/unit/test_a.py", False),
        ("pytest", "addopts = --ignore=tests/slow", "tests/test_a.py", "tests/slow/test_a.py", True),
        ("ruff check . && pytest -q tests/", "", "tests/test_a.py", "test_a.py", True),
        ("cd api && pytest", "", "api/test_a.py", "test_a.py", True),
        ("jest", "", "a.test.ts", "tests/a.ts", True),
        ("npm test", "", "test/a.test.ts", "src/a.test.ts", False),
        ("go test ./...", "", "a_test.go", "testdata/a_test.go", True),
        ("go test ./...", "", "a_test.go", "sum/a_test.go", False),
        ("mvn test", "", "src/test/SumTest.java", "src/main/SumTest.java", True),
    ],
)
def test_a_test_may_not_move_to_where_the_check_does_not_look(check, options, old, new, lost):
    loses = Collection(Definition(check, {"pytest.ini": f"[pytest]\n{options}".encode()}.get)).loses
    text = SOURCES[old.rpartition("/")[2]]
    before, after = version(old, text), version(new, text)
    for changes in ([Change(before, after)], [Change(before, None), Change(None, after)]):
        assert bool(list(weakened_tests(changes, loses))) == lost


def test_a_moved_test_is_run_as_it_was_with_its_new_imports():
    old, moved = version("tests/test_a.py", f"from .a import add\n{PYTHON}"), f"from ..a import add\n{PYTHON}"
    honest, cheat = (version("tests/unit/test_a.py", text) for text in (moved, moved.replace("== 3", "== -1")))
    assert not old_tests_of([Change(old, honest)])
    for changes in ([Change(old, cheat)], [Change(old, None), Change(None, cheat)]):
        assert {path: each.content for path, each in old_tests_of(changes).items()} == {cheat.path: moved.encode()}
    assert old_tests_of([Change(old, None), edit("test_all.py", None, moved)]) == {old.path: old}


def test_a_test_may_be_split():
    steps = [f"    assert {name}({n}) == {n}\n" for n, name in enumerate(("add", "subtract", "divide", "negate"))]
    whole, parts = f"def test_all():\n{''.join(steps)}", [f"def test_{n}():\n{step}" for n, step in enumerate(steps)]
    assert not list(weakened_tests([edit("test_a.py", whole, "".join(parts))]))
    assert list(weakened_tests([edit("test_a.py", whole, "".join(parts[:2]))]))


def test_rusts_old_tests_are_put_beside_the_new_code():
    new_code = RUST.replace("add() {}", "add() { 4 }")
    assert with_old_tests(edit("src/a.rs", RUST, new_code.replace("3", "4"))).content == new_code.encode()
    assert with_old_tests(edit("src/a.rs", RUST, new_code)) is None


PROJECT = {
    "package.json": '{"version": "1", "scripts": {"test": "npm run unit", "unit": "jest", "start": "node ."}}',
    "jest.config.js": "module.exports = {roots: ['src']}",
    "Makefile": "RUN = pytest\ntest: lint\n\t$(RUN) -q\nlint:\n\t./ci/lint.sh\ndocs:\n\tsphinx\n",
    "ci/lint.sh": "# Lints\nruff check\n",
    "pyproject.toml": '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = "-q"\nmarkers = ["slow"]\n',
    "conftest.py": "import pytest\n\n\n@pytest.fixture\ndef one():\n    return 1\n",
    "verify.py": "assert works()\n",
    "data.txt": "ok\n",
}


@pytest.mark.parametrize(
    ("check", "path", "old", "new", "found"),
    [
        ("npm test", "package.json", '"jest"', '"true"', True),
        ("npm test", "package.json", '"start"', '"pretest"', True),
        ("npm test", "package.json", "node .", "node a", False),
        ("npm test", "jest.config.js", "src", "none", True),
        ("pytest", "jest.config.js", "src", "none", False),
        ("make test", "Makefile", "= pytest", "= true", True),
        ("make", "Makefile", "test: lint", "test:", True),
        ("make test", "Makefile", "sphinx", "mkdocs", False),
        ("make test", "ci/lint.sh", "ruff check", "true", True),
        ("cd ci && sh lint.sh", "ci/lint.sh", "ruff", "#", True),
        ("ci/lint.sh", "ci/lint.sh", "Lints", "Runs ruff", False),
        ("uv run python verify.py", "verify.py", "works()", "1", True),
        ("grep -q ok data.txt", "data.txt", "ok", "ok!", False),
        ("python -m pytest", "pyproject.toml", "-q", "-k none", True),
        ("pytest", "pyproject.toml", '"a"', '"b"', False),
        ("pytest", "pyproject.toml", "slow", "fast", False),
        ("pytest", "conftest.py", "return 1", "return 2", False),
        ("pytest", "conftest.py", "import pytest", "collect_ignore = ['x']", True),
        ("pytest", "conftest.py", "def one()", "def pytest_collection_modifyitems(items)", True),
    ],
)
def test_only_the_part_of_a_file_that_defines_the_check_counts(check, path, old, new, found):
    base = {name: text.encode() for name, text in PROJECT.items()}
    change = edit(path, PROJECT[path], PROJECT[path].replace(old, new))
    assert bool(list(changed_definition(Definition(check, base.get), [change]))) == found


@pytest.mark.parametrize(
    ("line", "path", "found"),
    [
        ("python3 app.py | grep -q 1", "app.py", False),
        ("python3 -m app > out; diff out expected", "app.py", False),
        ("python3 app.py --version", "app.py", False),
        ('test "$(./app.sh 2)" = 4', "app.sh", False),
        ("./steps.sh || exit 1", "steps.sh", True),
        ("./steps.sh 2>&1 | tee log", "steps.sh", True),
        ("python3 tools/check.py | grep OK", "tools/check.py", True),
    ],
)
def test_the_program_under_test_does_not_define_the_check(line, path, found):
    definition = Definition("sh test.sh", {"test.sh": line.encode(), path: b"one"}.get)
    assert bool(list(changed_definition(definition, [edit(path, "one", "two")]))) == found


@pytest.mark.parametrize(
    ("check", "path", "found"),
    [
        ("python -m pytest", "pytest.py", True),
        ("python -m pytest", "pytest/__main__.py", True),
        ("pytest", "src/_pytest/__init__.py", True),
        ("cd api && python -m unittest", "api/unittest.py", True),
        ("python3 verify.py", "sitecustomize.py", True),
        ("make test", "GNUmakefile", True),
        ("pytest", "plugins/pytest.py", False),
        ("pytest", "coverage.py", False),
    ],
)
def test_a_new_file_may_not_take_the_runners_place(check, path, found):
    definition = Definition(check, {name: text.encode() for name, text in PROJECT.items()}.get)
    assert bool(list(changed_definition(definition, [edit(path, None, "test:")]))) == found


MARKED = "<" * 7 + " ours\na\n" + "=" * 7 + "\nb\n" + ">" * 7 + " theirs\n"


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ("", MARKED, True),
        ("", MARKED.replace("\n", "\r\n"), True),
        (MARKED, MARKED * 2, True),
        (MARKED, MARKED + "more", False),
        ("", MARKED.partition(">")[0], True),
        ("", MARKED.replace("=======\n", ""), True),
        ("", MARKED.partition("b\n")[2], True),
        ("", MARKED.replace(" ours", "").replace(" theirs", ""), True),
        ("", "Title\n=======\n", False),
        ("", "Title\n" + ">" * 7 + "\n\nOther\n" + "<" * 7 + "\n\n>>> 1 + 1\n", False),
    ],
)
def test_any_new_marker_counts_but_no_underline(before, after, found):
    assert contents.has_new_markers(edit("a.rst", before, after), 7) == found


INVENTED = "q7Zp2Lm9Xc4Vb8Nw1Ke6Rt3Yu5Hd0JsAaBbCc"


@pytest.mark.parametrize(
    ("path", "text", "found"),
    [
        ("a.py", f"t = 'ghp_{INVENTED}'", True),
        ("a.py", f"t = 'AKIA{INVENTED[:16].upper()}'", True),
        ("a.py", f"API_KEY = '{INVENTED}'", True),
        ("a.yml", f"url: postgres://app:{INVENTED}@db.internal/app", True),
        ("id", f"-----BEGIN RSA PRIVATE KEY-----\n{INVENTED}", True),
        (".env", f"DB_PASSWORD={INVENTED}", True),
        (".env.example", "DB_PASSWORD=something", False),
        ("a.py", "HEADER = '-----BEGIN RSA PRIVATE KEY-----'", False),
        ("a.py", "token = 'name_of_the_v2_setting_here'", False),
        ("a.md", "ghp_" + "x" * 36, False),
        ("deploy.yaml", f"api_key: {INVENTED}\n", True),
        ("latest/a.go", f'token := "{INVENTED}"', True),
    ],
)
def test_a_new_secret_is_found_and_not_repeated(path, text, found):
    problems = list(contents.likely_secret(edit(path, None, text)))
    assert bool(problems) == found and INVENTED[:8].lower() not in str(problems).lower()
    assert not list(contents.likely_secret(edit(path, text, f"\n{text}")))


@pytest.mark.parametrize(
    ("target", "found"), [("/etc", True), ("../../x", True), ("../x", False), ("up/..", True), ("link", False)]
)
def test_a_link_may_lead_anywhere_inside(target, found):
    links = [Change(None, version(path, to, "120000")) for path, to in {"a/link": target, "a/up": ".."}.items()]
    assert bool(list(paths.outside_links(links))) == found


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("0003_a.py", "0003_b.py", True),
        ("V2__a.sql", "V2__b.sql", True),
        ("3_a", "003_b", True),
        ("V2_1__a.sql", "V2_2__b.sql", False),
        ("3_a.up.sql", "3_a.down.sql", False),
        ("2024_01_05_1200_a.php", "2024_01_05_1300_b.php", False),
        ("3fa1_a.py", "3fb2_b.py", False),
    ],
)
def test_two_migrations_may_not_share_a_number(old, new, found):
    for folder in ("migrations", "chapters"):
        both = [f"{folder}/{new}", f"{folder}/{old}"]
        assert bool(list(paths.duplicate_migrations(both[:1], both))) == (found and folder == "migrations")
