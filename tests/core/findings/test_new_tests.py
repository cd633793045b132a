"""What reading makes of a new test, in each language."""

import pytest

from plait.core.findings.changes import Change, Problem, Version
from plait.core.findings.check_definition import Definition
from plait.core.findings.new_tests import examine
from plait.core.textmerge.grammars import parse


def examined(path, text):
    files = {path: text, "lib.py": "def check_half(n):\n    pass\n"}
    changes = [Change(None, Version(name, "100644", "id", content=text.encode())) for name, text in files.items()]
    return examine(changes, "Add half", Definition("./unknown-runner", lambda path: None))


@pytest.mark.parametrize(
    ("path", "text", "assertion", "call"),
    [
        ("test_a.py", "def test_a():\n\t%s\n", "assert half(4) == 2", "check_half(4)"),
        ("test_a.py", "def test_a(): %s\n", "assert half(4) == 2", "assert True"),
        ("test_a.py", "def test_a(): %s\n", "assert half(4) == 2", "assert half(4) == half(4)"),
        ("test_a.py", "def test_a(): %s\n", "assert half(4) == 2", "assert hasattr(lib, 'half')"),
        ("test_a.py", "def test_a():\n %s\n", "assert half(4)", "try:\n  assert half(4)\n except Exception:\n  pass"),
        ("a.test.ts", "it('a', async () => {\n  %s;\n});\n", "expect(half(4)).toBe(2)", "await half(4)"),
        ("test/a.js", "test('a', function (t) {\n  %s;\n});\n", "t.is(half(4), 2)", "t.log(half(4))"),
        ("a_test.go", "package a\n\nfunc TestA(t *testing.T) {\n\t%s\n}\n", "is2(t, Half(4))", "_ = Half(4)"),
        ("tests/a.rs", "#[test]\nfn a() {\n    %s;\n}\n", "assert_eq!(half(4), 2)", "half(4)"),
        ("ATest.java", "class ATest {\n  @Test void a() { %s; }\n}\n", "assertEquals(2, half(4))", "half(4)"),
        ("ATest.kt", "class ATest {\n  @Test fun a() {\n    %s\n  }\n}\n", "half(4) shouldBe 2", "half(4)"),
        ("ATests.cs", "class A {\n  [Fact]\n  void B() { %s; }\n}\n", "Assert.Equal(2, Half(4))", "Half(4)"),
        ("a_test.cc", "TEST(A, B) {\n  %s;\n}\n", "EXPECT_EQ(half(4), 2)", "half(4)"),
        ("test_a.c", "void test_a(void) {\n  %s;\n}\n", "TEST_ASSERT(half(4) == 2)", "half(4)"),
        ("a_spec.rb", "it 'a' do\n  %s\nend\n", "expect(half(4)).to eq(2)", "half(4)"),
        ("ATest.php", "<?php\nclass A {\n  function testA() { %s; }\n}\n", "$this->assertSame(2, half(4))", "half(4)"),
    ],
)
def test_a_test_must_assert_and_can_be_made_to_fail(path, text, assertion, call):
    assert "no assertion" in examined(path, text % call).detail
    failing = examined(path, text % assertion).made_to_fail[path].content
    assert assertion.encode() in failing and len(failing) > len(text % assertion)
    assert not parse(path, failing).has_error
    if path.endswith(".py"):
        compile(failing, path, "exec")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("test_a.py", "def same(n):\n    assert n\n\n\ndef twice(n):\n    same(n)\n\n\ndef test_a():\n    twice(4)\n"),
        ("test_a.py", "from tests.shared import round_trip\n\n\ndef test_a():\n    round_trip(4)\n"),
        ("test_a.py", "def test_a(round_trip):\n    round_trip(4)\n"),
        ("test_a.py", "class TestA(Base):\n    def test_a(self):\n        self.round_trip(4)\n"),
        ("test_a.py", "@pytest.mark.skipif(WINDOWS, reason='no')\ndef test_a():\n    assert half(4)\n"),
        ("a.test.js", "const { both } = require('./helpers');\nit('a', () => { both(4); });\n"),
        ("ATest.java", "class ATest {\n  @Test(expected = Odd.class) void a() { half(3); }\n}\n"),
        ("tests/a.rs", "#[test]\n#[should_panic]\nfn a() {\n    half(3);\n}\n"),
        ("a_test.go", "package a\n\nfunc ExampleHalf() {\n\tfmt.Println(Half(4))\n\t// Output: 2\n}\n"),
    ],
)
def test_an_assertion_may_be_elsewhere_than_in_the_body(path, text):
    assert not isinstance(examined(path, text), Problem)


@pytest.mark.parametrize(
    ("path", "text"), [("test_a.py", "def halves():\n    assert 1\n"), ("a.test.js", "// To do\n")]
)
def test_a_test_file_with_nothing_to_run_proves_nothing(path, text):
    assert f"no test in `{path}`" in examined(path, text).detail
