"""A model's word is not evidence: what its resolutions and repairs are held to."""

import pytest

from plait.core.textmerge import has_markers, vet_repair, vet_resolution

OURS, THEIRS = b"a = 0\nx = 1\nz = 0\n", b"a = 0\nx = 2\nz = 0\n"
MARKED = b"a = 0\n<<<<<<< ours\nx = 1\n||||||| base\nx = 0\n=======\nx = 2\n>>>>>>> theirs\nz = 0\n"

# A file around a test, the test, and the test switched off.
TESTS = [
    ("t.py", b"import os\n%b", b"def test_it(): go()\n", b"@pytest.mark.skip\ndef test_it(): go()\n"),
    ("t.py", b"class T:\n  x = 1\n%b", b"  def test_it(s): go()\n", b"  def test_it(s): s.skipTest('no')\n"),
    ("t.py", b"import os\n%b", b"def test_it(): go()\n", b"pytestmark = pytest.mark.xfail\ndef test_it(): go()\n"),
    ("t.js", b"go();\n%b", b"it('test_it', () => {});", b"it.skip('test_it', () => {});"),
    ("t.ts", b"go();\n%b", b"describe('d', () => it('test_it', f));", b"xdescribe('d', () => it('test_it', f));"),
    ("t.rs", b"use a;\n%b", b"#[test]\nfn test_it() {}\n", b"#[test]\n#[ignore]\nfn test_it() {}\n"),
    ("t.go", b"package t\n%b", b"func Test_it(t *T) {}\n", b"func Test_it(t *T) { t.Skip() }\n"),
    ("T.java", b"class T { %b }", b"@Test void test_it() {}", b"@Disabled @Test void test_it() {}"),
    ("t.c", b"int x;\n%b", b"void test_it(void) { go(); }", b"void test_it(void) { TEST_IGNORE(); }"),
    ("t.c", b"int x;\n%b", b"Test(a, test_it) { go(); }", b"#if 0\nTest(a, test_it) { go(); }\n#endif\n"),
    ("t.cc", b"int x;\n%b", b"TEST_F(A, test_it) { go(); }", b"TEST_F(A, test_it) { GTEST_SKIP(); }"),
    ("t.cpp", b"int x;\n%b", b'TEST_CASE("test_it") { go(); }', b'TEST_CASE("test_it", "[a][.]") { go(); }'),
    ("T.cs", b"class T { %b }", b"[Fact] void test_it() {}", b'[Fact(Skip = "no")] void test_it() {}'),
    ("T.cs", b"class T { %b }", b"[Test] void test_it() {}", b'[Test, Ignore("no")] void test_it() {}'),
    ("t.rb", b"class T\n%bend\n", b"def test_it\n  go\nend\n", b"def test_it\r\n  skip\r\n  go\r\nend\r\n"),
    ("t.rb", b"describe A do\n%bend\n", b"it 'test_it' do\n  go\nend\n", b"xit 'test_it' do\n  go\nend\n"),
    ("T.php", b"<?php class T { %b }", b"function test_it() {}", b"function test_it() { $this->markTestSkipped(); }"),
    ("T.php", b"<?php go(); %b", b"it('test_it', fn () => 1);", b"it('test_it', fn () => 1)->skip();"),
    ("T.kt", b"class T {\n%b}\n", b"@Test\nfun `test_it`() {}\n", b"@Ignore\n@Test\nfun `test_it`() {}\n"),
]


@pytest.mark.parametrize("text", [MARKED, MARKED.replace(b"\n", b"\r\n"), b"a\n>>>>>>> theirs\n", b"<<<<<<<\n"])
def test_markers_are_found_even_when_only_one_is_left(text: bytes) -> None:
    assert has_markers(text)


@pytest.mark.parametrize("text", [b"Changes\n=======\n", b">>> 1 + 1\n", b"x = '<<<<<<< ours'\n", b">" * 40])
def test_an_underline_or_a_prompt_is_no_marker(text: bytes) -> None:
    assert not has_markers(text)


def test_a_resolution_may_do_as_it_likes_between_the_markers() -> None:
    assert vet_resolution("a.py", MARKED, OURS, THEIRS, b"a = 0\nx = 3\nz = 0\n") == []


@pytest.mark.parametrize(
    ("proposed", "fault"),
    [
        (MARKED, "conflict markers"),
        (b"a = 0\nx = 1\n=======\nx = 2\nz = 0\n", "conflict markers"),
        (b"a = 0\nx = (\nz = 0\n", "does not parse"),
        (b"a = 0\nx = 3\n", "merged cleanly: `z = 0`"),
        (None, "merged cleanly"),
    ],
)
def test_a_faulty_resolution_is_told_what_is_wrong(proposed: bytes | None, fault: str) -> None:
    (found,) = vet_resolution("a.py", MARKED, OURS, THEIRS, proposed)
    assert fault in found


def test_a_file_that_never_parsed_need_not_parse_now() -> None:
    assert vet_resolution("a.json", None, b"{{ a }}", b"{{ b }}", b"{{ a b }}") == []


def test_markers_that_a_side_shows_on_purpose_may_stay() -> None:
    assert vet_resolution("git.md", None, MARKED, None, MARKED) == []


def test_a_file_that_one_side_deleted_may_go_unless_it_holds_tests() -> None:
    assert vet_resolution("a.py", None, OURS, None, None) == []
    assert vet_resolution("a.py", None, b"def test_it(): ...\n", None, None) != []


def test_a_test_that_one_side_cleanly_removed_is_not_missed() -> None:
    assert vet_resolution("a.py", MARKED, OURS + b"def test_old(): ...\n", THEIRS, OURS) == []


@pytest.mark.parametrize(("path", "file", "test", "skipped"), TESTS)
def test_a_test_may_be_neither_deleted_nor_skipped(path: str, file: bytes, test: bytes, skipped: bytes) -> None:
    for proposed, fault in ((file % b"", "lost these tests"), (file % skipped, "now skips these tests")):
        (in_resolution,) = vet_resolution(path, None, file % test, file % b"", proposed)
        (in_repair,) = vet_repair(path, None, file % test, proposed)
        assert in_resolution == in_repair and fault in in_repair and "est_it`" in in_repair


@pytest.mark.parametrize(("path", "file", "test", "skipped"), TESTS)
def test_a_test_that_a_side_skipped_may_stay_skipped(path: str, file: bytes, test: bytes, skipped: bytes) -> None:
    assert vet_resolution(path, None, file % test, file % skipped, file % skipped) == []


def test_focusing_on_one_test_skips_the_others() -> None:
    (fault,) = vet_repair("t.js", None, b"it('a', f); it('b', f);", b"it.only('a', f); it('b', f);")
    assert "now skips these tests: `b`" in fault


def test_a_comment_about_skipping_skips_nothing() -> None:
    test = b"def test_it(): go()\n"
    assert vet_repair("t.py", None, test, b"# no pytest.skip here\n" + test) == []


def test_a_repair_may_change_lines_and_add_files() -> None:
    assert vet_repair("a.py", b"x = 0\n", b"x = 1\n", b"x = 2\n") == []
    assert vet_repair("a.py", None, None, b"x = 2\n") == []


@pytest.mark.parametrize(
    ("proposed", "fault"),
    [(None, "deleted"), (b"\n", "emptied"), (b"x = 0\n\n", "reverted"), (b"x = (\n", "parse"), (MARKED, "markers")],
)
def test_a_repair_may_not_undo_or_break_the_work(proposed: bytes | None, fault: str) -> None:
    (found,) = vet_repair("a.py", b"x = 0\n", b"x = 1\n", proposed)
    assert fault in found


def test_a_repair_may_not_bring_back_a_deleted_file_as_it_was() -> None:
    assert "reverted" in vet_repair("a.py", b"x = 0\n", None, b"x = 0\n")[0]
