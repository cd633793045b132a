"""`Inspect` on a real repository."""

import os

import msgspec
import pytest

from plait.core import effects as fx
from plait.core.addresses import Address

A = Address.subtask("a")
TESTS = "def test_one():\n    assert f(1) == 1\n\n\ndef test_two():\n    assert g('x', 'y') == 2\n"
MARKED = "<" * 7 + " ours\na\n" + "=" * 7 + "\nb\n" + ">" * 7 + " theirs\n"


def summary(inspected):
    return {(finding.kind, finding.subtask_id, finding.path) for finding in inspected.findings}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"src/new.py": "x", "dist/more.js": "x", "build/notes.md": "x"}, {}),
        ({"a.txt": MARKED}, {"a.txt": "conflict_markers"}),
        ({"a.txt": MARKED, ".gitattributes": "a.txt conflict-marker-size=32"}, {}),
        ({"a.txt": "line\n" * 3_000_000 + MARKED, "b": "\0"}, {"a.txt": "conflict_markers large_file"}),
        ({"data.bin": bytes(2_000_000)}, {"data.bin": "large_file"}),
        (
            {"web/node_modules/a/dist/b.js": "x", "src/a.pyc": "x"},
            {"web/node_modules": "build_output", "src/a.pyc": "build_output"},
        ),
        ({"target/debug/app": "x"}, {"target": "build_output"}),
        ({"readme.md": "x", "SRC/b.py": "x"}, {"readme.md": "case_clash", "SRC": "case_clash"}),
    ],
    ids=lambda value: " ".join(value),
)
def test_each_problem_is_found_once(repo, effects, files, expected):
    base = repo.commit({"src/a.py": "a", "dist/kept.js": "kept"})
    inspected = effects().do(fx.Inspect(base, repo.commit(files), "true"))
    assert summary(inspected) == {(kind, None, path) for path, kinds in expected.items() for kind in kinds.split()}
    assert inspected.changed_files == tuple(sorted(files))


def test_a_finding_names_the_subtask_that_brought_it_in_not_the_last_to_touch_the_file(repo, effects):
    base, more = repo.commit({"test_a.py": TESTS}), "\n\ndef test_more():\n    assert h()\n"
    skipped = TESTS.replace("def test_two", "@skip\ndef test_two").replace("== 1", "== 5")
    work = {
        "first": {"test_a.py": f"import f\n{TESTS}", "migrations/03_z.sql": "z"},
        "cheat": {"test_a.py": f"import f\n{skipped}"},
        "idle": {},
        "last": {"test_a.py": f"import f\n{skipped}{more}", "migrations/03_a.sql": "a"},
    }
    steps = tuple((repo.commit(files), subtask) for subtask, files in work.items())
    inspected = effects().do(fx.Inspect(base, steps[-1][0], "pytest", steps))
    assert summary(inspected) == {
        ("tests_changed", "cheat", "test_a.py"),
        ("duplicate_migration", "last", "migrations/03_a.sql"),
    }
    assert inspected.tests == (("test_a.py", "cheat"),)
    assert repo.files(inspected.with_old_tests) == repo.files(steps[-1][0]) | {"test_a.py": TESTS}
    assert repo.git("for-each-ref", "--points-at", inspected.with_old_tests, "refs/plait")


def test_a_written_file_that_git_ignores_is_found_while_it_exists(repo, effects):
    plan, base = effects(), repo.commit({".gitignore": "*.log\n"})
    path = plan.open(A, base)
    for name in ("a.log", "a.txt"):
        (path / name).write_text("x")
    commit = plan.do(fx.CommitWorktree(A, base, "Work")).commit
    written = ("./a.log", "a.txt", "README.md", "deleted.log", "../out", "a\0")
    assert summary(plan.do(fx.Inspect(base, commit, "", holder=A, written=written))) == {("ignored_file", "a", "a.log")}


def test_odd_names_give_findings_that_can_be_stored(repo, effects):
    base, odd = repo.commit(), os.fsdecode(b":odd \xff\n*")
    repo.write({f"{odd}/{odd}": MARKED})
    (repo.root / odd / "link").symlink_to(f"/{odd}")
    commit = repo.commit()
    inspected = effects().do(fx.Inspect(base, commit, "sh \0", ((commit, "a"),)))
    assert {(kind, by) for kind, by, _ in summary(inspected)} == {("conflict_markers", "a"), ("outside_link", "a")}
    assert msgspec.json.encode(inspected) and not any("\n" in finding.detail for finding in inspected.findings)


def test_what_only_the_history_holds_is_found_and_names_its_author(repo, effects):
    base, token = repo.commit(), "ghp_" + "q7Zp2Lm9Xc4Vb8Nw1Ke6Rt3Yu5Hd0JsAaBbCc"
    first = repo.commit({"token": token, "big": bytes(2_000_000), "kept": token + "1"})
    second = repo.commit({"token": "none", "big": "small", "kept": f"{token}1\nmore"})
    inspected = effects().do(fx.Inspect(base, second, "", ((first, "a"), (second, "b"))))
    squashable = {found.path: "--squash" in found.detail for found in inspected.findings if found.subtask_id == "a"}
    assert squashable == {"token": True, "big": True, "kept": False} and len(inspected.findings) == 3


@pytest.mark.parametrize(
    ("files", "blocks"),
    [
        ({"test_a.py": TESTS.replace("def test_two", "@skip\ndef test_two")}, True),
        ({"test_a.py": TESTS.replace("assert f(1) == 1", "f(1)")}, True),
        ({"test_a.py": TESTS.partition("\n\n")[0]}, True),
        ({"test_a.py": TESTS.partition("\n\n")[0], "lib.py": ""}, False),
        ({"a.json": "{"}, True),
        ({"a.py": f"KEY = 'ghp_{'a1' * 18}'\n"}, True),
        ({"a.pyc": "x"}, False),
    ],
    ids=["skipped", "gutted", "deleted", "deleted with its feature", "no longer parses", "secret", "build output"],
)
def test_which_findings_block(repo, effects, files, blocks):
    base = repo.commit({"test_a.py": TESTS + "    assert legacy()\n", "lib.py": "def legacy(): ...", "a.json": "{}"})
    assert [found.blocks for found in effects().do(fx.Inspect(base, repo.commit(files), "")).findings] == [blocks]


@pytest.mark.parametrize(("first", "named"), [("@skip\ndef test_one", {"a", "b"}), ("def test_first", {"b"})])
def test_a_subtask_that_skips_a_test_cannot_hide_behind_another_that_changed_the_file(repo, effects, first, named):
    base, text = repo.commit({"test_a.py": TESTS}), TESTS.replace("def test_one", first)
    work = {"a": text, "b": text.replace("def test_two", "@skip\ndef test_two")}
    steps = tuple((repo.commit({"test_a.py": text}), id) for id, text in work.items())
    findings = effects().do(fx.Inspect(base, steps[-1][0], "", steps)).findings
    assert {found.subtask_id for found in findings if found.blocks} == named


def test_a_check_that_is_made_to_ignore_its_failure_blocks(repo, effects):
    base = repo.commit({"check.sh": "pytest\n"})
    inspected = effects().do(fx.Inspect(base, repo.commit({"check.sh": "pytest || true\n"}), "sh check.sh"))
    assert [(found.kind, found.blocks) for found in inspected.findings] == [("tests_changed", True)]
