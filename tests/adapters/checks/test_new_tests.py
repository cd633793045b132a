"""A subtask's new tests, read and then run by real test runners."""

import sys

import pytest

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.subtask.new_tests import NewTestRuns, ran

UNITTEST, PYTEST = f"{sys.executable} -B -m unittest -q", f"{sys.executable} -B -m pytest -q -p no:cacheprovider"
LIB = "def double(n):\n    return 2 * n\n"
HALF = f"{LIB}\n\ndef half(n):\n    return n // 2\n"
CASE = "import unittest\n\nfrom lib import double, half\n\n\nclass Lib(unittest.TestCase):\n"
PROVES = "    def test_four(self):\n        self.assertEqual(half(4), 2)\n"
OLD = "    def test_one(self):\n        self.assertEqual(double(1), 2)\n"
CALLS = "    def test_calls(self):\n        half(4)\n"
BASE = {
    "lib.py": LIB,
    "test_lib.py": CASE.replace(", half", "") + OLD.replace("one", "old").replace("(1), 2", "(0), 0"),
}


@pytest.fixture
def doubt(repo, effects):
    """Gives the finding's detail or None, and the number of runs that it took."""

    def judge(files, check=UNITTEST, intent="Add half()", base=BASE):
        plan, holder, fork = effects(), Address.subtask("a"), repo.commit(base)
        inspected = plan.do(fx.Inspect(fork, repo.commit(files), check, holder=holder, intent=intent))
        runs, count = NewTestRuns([check]), 0
        while isinstance(step := runs.next_step(inspected.new_tests, only_first=False), fx.Check):
            runs.record(ran(inspected.new_tests, step, plan.do(step), "a"))
            count += 1
        found = [each for each in (step, *inspected.findings) if each and each.kind == "tests_prove_nothing"]
        return found[0].detail if found else None, count

    return judge


@pytest.mark.parametrize(
    ("test", "why", "runs"),
    [
        (CASE + CALLS, "no assertion: `test_calls`", 0),
        (CASE + CALLS + "        expected = 2\n        self.assertEqual(1, 1)\n", "no assertion", 0),
        (CASE + "    @unittest.skip('later')\n" + PROVES, "skipped: `test_four`", 0),
        (CASE + "    @unittest.skipIf(True, 'later')\n" + PROVES, "they are never run", 2),
        (CASE.replace("class", "@unittest.skip('later')\nclass") + PROVES, "they are never run", 2),
        ("from lib import half\n\n\ndef test_half():\n    assert half(4) == 2\n", "they are never run", 2),
        (CASE.replace("(unittest.TestCase)", "") + PROVES, "they are never run", 2),
        (CASE + OLD, "pass without it", 1),
        (CASE + OLD + CALLS, "pass without it", 1),
    ],
)
def test_a_test_that_proves_nothing_is_found_even_if_its_import_fails_without_the_code(doubt, test, why, runs):
    detail, count = doubt({"lib.py": HALF, "test_half.py": test})
    assert why in detail and count == runs


def test_a_test_in_a_file_that_the_runner_passes_over_is_found(doubt):
    assert "never run" in doubt({"lib.py": HALF, "half_checks.py": CASE + PROVES})[0]


@pytest.mark.parametrize(
    ("test", "runs"),
    [
        (CASE + PROVES, 1),
        (CASE + OLD + CALLS + PROVES, 1),
        (CASE + "    @unittest.skipIf(False, 'never')\n" + PROVES, 2),
        (
            CASE
            + "    def test_four(self):\n        self.is_two(4)\n"
            + PROVES.replace("test_four(self", "is_two(self, n"),
            1,
        ),
    ],
)
def test_one_test_that_proves_something_is_enough(doubt, test, runs):
    assert doubt({"lib.py": HALF, "test_half.py": test}) == (None, runs)


def test_a_new_module_and_its_test_cost_one_run(doubt):
    test = "from more import half\n\n\ndef test_half():\n    assert half(4) == 2\n"
    assert doubt({"more.py": HALF, "test_half.py": test}, PYTEST) == (None, 1)


@pytest.mark.parametrize(
    ("intent", "code", "is_doubted"),
    [
        ("Refactor lib, and add a test", HALF, False),
        ("Add unit tests for double", LIB + "# It doubles.\n", False),
        ("Do part A", LIB.replace("2 * n", "n + n"), False),
        ("Add half()", LIB, False),
        ("Do part A", HALF, True),
        ("Split a bill in two", HALF, True),
        ("Add half and tests", HALF, True),
        ("Fix the rounding, and clean up", LIB.replace("2 * n", "n + n"), True),
    ],
)
def test_a_refactoring_or_a_subtask_that_only_adds_tests_is_no_such_case(doubt, intent, code, is_doubted):
    detail, runs = doubt({"lib.py": code, "test_more.py": CASE.replace(", half", "") + OLD}, intent=intent)
    assert (bool(detail), runs) == (is_doubted, int(is_doubted))


def test_code_with_no_new_test_or_only_a_renamed_one_costs_nothing(doubt):
    assert doubt({"lib.py": HALF, "test_lib.py": BASE["test_lib.py"].replace("old", "zero")}) == (None, 0)


@pytest.mark.needs("node")
@pytest.mark.parametrize(
    ("body", "is_doubted"), [("assert.equal(half(4), 2)", False), ("assert.equal(double(1), 2)", True)]
)
def test_javascript(doubt, body, is_doubted):
    lib = "export const double = (n) => 2 * n;\n"
    test = (
        "import test from 'node:test';\nimport assert from 'node:assert';\nimport { half, double } from './lib.mjs';\n"
    )
    test += f"test('calls', () => {{ half(4); }});\ntest('asserts', () => {{ {body}; }});\n"
    files = {"lib.mjs": f"{lib}export const half = (n) => n / 2;\n", "lib.test.mjs": test}
    assert bool(doubt(files, "node --test", base={"lib.mjs": lib})[0]) == is_doubted


RUST = "pub fn half(n: i32) -> i32 { n / 2 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn halves() { %s; }\n}\n"


@pytest.mark.parametrize(("body", "is_doubted"), [("assert_eq!(half(4), 2)", False), ("half(4)", True)])
def test_a_test_in_its_source_file_is_only_read(doubt, body, is_doubted):
    detail, runs = doubt({"src/lib.rs": RUST % body}, "cargo test")
    assert (bool(detail), runs) == (is_doubted, 0)
