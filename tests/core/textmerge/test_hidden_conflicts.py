"""What git merges cleanly, and wrongly."""

import subprocess

import pytest

from plait.core.textmerge import has_markers, hidden_conflict

GAP = "".join(f"line{n}: {n}\n" for n in range(5))
PYTHON = "".join(f"def f{n}():\n    return {n}\n\n\n" for n in range(3))


@pytest.fixture
def merge(tmp_path):
    def inspected(path, base, ours, theirs):
        for name, text in (("ours", ours), ("base", base), ("theirs", theirs)):
            (tmp_path / name).write_bytes(text.encode())
        merged = subprocess.check_output(["git", "merge-file", "-p", "ours", "base", "theirs"], cwd=tmp_path)
        return hidden_conflict(path, base.encode(), ours.encode(), theirs.encode(), merged)

    return inspected


@pytest.mark.parametrize(
    ("path", "frame", "first", "last", "name"),
    [
        ("app.yaml", f"{{}}{GAP}{{}}", "limits:\n  a: 1\n", "limits:\n  b: 2\n", "limits"),
        ("app.toml", "{}" + GAP.replace(":", " =") + "{}", "port = 1\n", "port = 2\n", "port"),
        ("app.json", '{{\n{}"a": 1,\n"b": 2,\n"c": 3,\n{}"z": 0\n}}\n', '"port": 1,\n', '"port": 2,\n', "port"),
        ("app.py", f"{{}}{PYTHON}{{}}", "def run():\n    return 1\n\n\n", "def run():\n    return 2\n", "run"),
        (".env.sample", "{}" + GAP.replace(": ", "=") + "{}", "PORT=1\n", "PORT=2\n", "PORT"),
        ("requirements.txt", "{}a\nb\nc\nd\n{}", "flask==2\n", "Flask==3\n", "flask"),
        ("run.sh", "{}a\nb\nc\nd\n{}", "build() { a; }\n", "build() { c; }\n", "build"),
        ("app.go", "package a\n\n{}var b = 1\n\nvar c = 2\n\n{}", "func Run() {}\n\n", "func Run() { b++ }\n", "Run"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_what_two_sides_each_define_is_a_conflict_that_either_side_settles(
    merge, path, frame, first, last, name, newline
):
    texts = (frame.format(*parts) for parts in (("", ""), (first, ""), ("", last)))
    base, ours, theirs = (text.replace("\n", newline) for text in texts)
    hidden = merge(path, base, ours, theirs)
    assert [kind.replace('"', "") for kind in hidden.kinds] == [f"doubled: {name}"]
    assert (hidden.favouring(ours=True).decode(), hidden.favouring(ours=False).decode()) == (ours, theirs)
    assert has_markers(hidden.marked("one", "two"))


def test_the_other_changes_of_the_file_stay_merged(merge):
    base = f"{GAP}middle: 1\n{GAP.replace('line', 'key')}"
    hidden = merge("a.yaml", base, f"port: 1\n{base}", base.replace("middle: 1", "middle: 2") + "port: 2\n")
    assert hidden.favouring(ours=True).decode() == f"port: 1\n{base}".replace("middle: 1", "middle: 2")


@pytest.mark.parametrize(
    ("path", "base", "ours", "theirs"),
    [
        (
            "a.yaml",
            f"a:\n  x: 1\n{GAP}b:\n  x: 1\n",
            f"a:\n  y: 1\n  x: 1\n{GAP}b:\n  x: 1\n",
            f"a:\n  x: 1\n{GAP}b:\n  x: 1\n  y: 1\n",
        ),
        ("a.py", PYTHON, f"import os\n{PYTHON}", f"{PYTHON}def f2():\n    return 3\n"),
        ("a.md", f"# Old\n\n{GAP}", f"# New\n\n{GAP}", f"# Old\n\n{GAP}- More\n"),
    ],
    ids=["one key in two scopes", "a double that its author made", "a reworded heading"],
)
def test_a_sound_merge_is_left_alone(merge, path, base, ours, theirs):
    assert merge(path, base, ours, theirs) is None


@pytest.mark.parametrize(
    ("path", "title", "release"),
    [
        ("CHANGELOG.md", "## Unreleased\n\n", "## 1.2.0\n\n"),
        ("CHANGES.rst", "Unreleased\n----------\n\n", "1.2.0\n-----\n\n"),
    ],
)
def test_an_entry_that_ends_under_a_release_made_meanwhile_is_a_conflict(merge, path, title, release):
    entries = "- One\n- Two\n- Three\n"
    hidden = merge(path, title + entries, title + release + entries, f"{title}{entries}- Four\n")
    assert hidden.kinds == ["moved under another heading: 1.2.0"]
