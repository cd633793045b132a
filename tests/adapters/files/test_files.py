"""The file tools, on real files."""

import os
import re
import struct
import subprocess
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.adapters import files
from plait.adapters.files.access import MAX_FILE_BYTES
from plait.adapters.files.search import MAX_FILES, MAX_MATCHES
from plait.adapters.files.text import TextFile
from plait.core.effects import ToolAnswered
from plait_protocol.values import Excerpt, Image

BOM = b"\xef\xbb\xbf"
EVERY_TOOL: dict[str, dict[str, str]] = {
    "read_file": {},
    "list_directory": {},
    "find_files": {"pattern": "*"},
    "search": {"pattern": "private"},
    "write_file": {"content": "changed"},
    "patch_file": {"old": "private", "new": "changed"},
    "delete_file": {},
}


class Tree:
    def __init__(self, root: Path) -> None:
        self.root, self.files = root, files.Root(root)

    def put(self, path: str, data: bytes) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return file

    def use(
        self, tool: str, max_chars: int = 20_000, digest: str = "", seen: set[str] | None = None, **arguments: Any
    ) -> ToolAnswered:
        answer = files.use(self.files, tool, arguments, max_chars=max_chars, digest=digest, seen=seen)
        assert len(answer.text) <= max_chars
        assert str(self.root).encode() not in answer.text.encode()
        return answer

    def do(self, tool: str, **arguments: Any) -> str:
        answer = self.use(tool, **arguments)
        assert not answer.error, answer.text
        return answer.text

    def refusal(self, tool: str, **arguments: Any) -> str:
        answer = self.use(tool, **arguments)
        assert answer.error, answer.text
        return answer.text


@pytest.fixture
def tree(tmp_path: Path) -> Tree:
    (tmp_path / "project").mkdir()
    return Tree(tmp_path / "project")


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()


def png(width: int, height: int) -> bytes:
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)


def test_a_file_is_read_as_numbered_plain_text_by_line_range(tree: Tree) -> None:
    tree.put("a", BOM + b"one\r\ntwo\x0c\r\nthr\xe9e")
    assert tree.do("read_file", path="a") == "1\tone\n2\ttwo\x0c\n3\tthr\ufffde"
    assert tree.do("read_file", path="a", start_line=2, end_line=2) == "2\ttwo\x0c\n"
    assert tree.do("read_file", path="a", start_line=3, end_line=99) == "3\tthr\ufffde"
    assert "3 lines" in tree.refusal("read_file", path="a", start_line=4)
    assert "before" in tree.refusal("read_file", path="a", start_line=3, end_line=1)


def test_following_the_notes_reads_all_of_a_long_file(tree: Tree) -> None:
    content = "".join(f"line {n}\n" for n in range(500))
    tree.put("a", content.encode())
    text = tree.do("read_file", path="a", max_chars=600)
    while note := re.search(r"\[….*start_line=(\d+), end_line=(\d+) …\]\n", text):
        rest = tree.do("read_file", path="a", start_line=int(note[1]), end_line=int(note[2]), max_chars=600)
        text = text.replace(note[0], rest)
    assert text == "".join(f"{n + 1}\tline {n}\n" for n in range(500))


@pytest.mark.parametrize("max_chars", [10, 100, 150, 200, 600, 5000, 20_000])
@pytest.mark.parametrize("start_line", [1, 3, 40, 41, 81])
def test_the_excerpt_is_exactly_the_whole_lines_shown(tree: Tree, max_chars: int, start_line: int) -> None:
    content = [f"<{'x' * (3000 if n in (40, 81) else n)}>\n" for n in range(1, 82)]
    tree.put("a", data := "".join(content).encode())
    answer = tree.use("read_file", path="a", start_line=start_line, max_chars=max_chars)
    assert answer.excerpt and (answer.excerpt.digest, answer.excerpt.lines) == (digest_of(data), 81)
    claimed = {n for first, last in answer.excerpt.ranges for n in range(first, last + 1)}
    shown = {n for n, line in enumerate(content, 1) if f"{n}\t{line}" in answer.text}
    # With no room even for the note, a line may be there by luck.
    assert claimed == shown if max_chars > 150 else claimed <= shown


def test_an_empty_file_has_an_excerpt_of_no_lines(tree: Tree) -> None:
    nothing = Excerpt(digest_of(b""), 0, ())
    assert tree.use("write_file", path="a", content="").excerpt == tree.use("read_file", path="a").excerpt == nothing


@pytest.mark.parametrize(
    ("kind", "data"),
    [("png", png(9, 9)), ("jpeg", b"\xff\xd8\xff\xe0\0"), ("gif", b"GIF89a\1\0\1\0"), ("webp", b"RIFF\n\0\0\0WEBP")],
)
def test_an_image_is_told_by_its_bytes(tree: Tree, kind: str, data: bytes) -> None:
    tree.put("a", data)
    answer = tree.use("read_file", path="a")
    assert (answer.images, answer.excerpt) == ((Image(f"image/{kind}", b64encode(data).decode()),), None)


def test_an_image_that_a_provider_would_refuse_is_not_sent(tree: Tree) -> None:
    for data, why in {png(9, 9) + bytes(3_500_000): "3.5 MB", png(9, 9000): "9x9000", png(9, 9)[:14]: "binary"}.items():
        tree.put("a.png", data)
        assert why in tree.refusal("read_file", path="a.png")
    tree.put("a.gif", b"GIF89a is a format")
    assert tree.do("read_file", path="a.gif") == "1\tGIF89a is a format"


def test_a_file_is_replaced_only_by_an_agent_that_has_seen_it_as_it_is(tree: Tree) -> None:
    file = tree.put("a", b"changed\r\n")
    assert "patch_file" in tree.refusal("write_file", path="a", content="x\n", seen={digest_of(b"first\r\n")})
    assert file.read_bytes() == b"changed\r\n"
    for _ in ("once", "again after a kill"):
        answer = tree.use("write_file", path="a", content="x\ny\n", seen={digest_of(b"changed\r\n")})
        assert answer.excerpt == Excerpt(digest_of(b"x\r\ny\r\n"), 2, ((1, 2),))
    tree.put("empty", b"")
    for path in ("empty", "new"):
        tree.do("write_file", path=path, content="x", seen=set())


def test_a_patched_file_is_known_whole_only_if_it_was_before(tree: Tree) -> None:
    tree.put("a", b"1")
    known = tree.use("patch_file", path="a", old="1", new="2", seen={digest_of(b"1")})
    assert known.excerpt == Excerpt(digest_of(b"2"), 1, ((1, 1),))
    assert tree.use("patch_file", path="a", old="2", new="3", seen={digest_of(b"1")}) == ToolAnswered("Patched a.")


def test_an_edit_says_when_git_will_not_commit_it(tree: Tree) -> None:
    tree.put(".gitignore", b"*.log\nbuilt/\n")
    tree.put("tracked.log", b"")
    subprocess.run("git init -q && git add -f tracked.log", shell=True, cwd=tree.root, check=True)
    for path, ignored in {"a.log": True, "built/deep/a": True, "tracked.log": False, "a.txt": False}.items():
        assert ("not be committed" in tree.do("write_file", path=path, content="x")) == ignored


def test_an_edit_goes_by_the_ignore_rules_as_they_are_now(tree: Tree) -> None:
    subprocess.run(["git", "init", "-q", tree.root], check=True)

    def is_left_out(path: str) -> bool:
        return "not be committed" in tree.do("write_file", path=path, content="x")

    assert not is_left_out("src/a.log")
    for rules in (".gitignore", "src/.gitignore", ".git/info/exclude"):
        tree.put(rules, b"*.log\n")
        assert is_left_out("src/a.log"), rules
        tree.put(rules, b"*.cache\n")
        assert (is_left_out("src/a.log"), is_left_out("src/a.cache")) == (False, True), rules
        (tree.root / rules).unlink()
        assert not is_left_out("src/a.cache"), rules


def test_a_root_that_is_reached_through_a_link_works_and_is_not_named(tree: Tree) -> None:
    (link := tree.root.with_name("link")).symlink_to(tree.root)
    for spelling in (link, tree.root):
        assert Tree(link).do("write_file", path=f"{spelling}/src/a", content="x") == "Wrote ./src/a."
    assert (tree.root / "src/a").read_bytes() == b"x"


@pytest.mark.parametrize("name", ["a\0b", "\ud800"], ids=["NUL", "half a character"])
@pytest.mark.parametrize("tool", EVERY_TOOL)
def test_a_name_that_no_file_can_have_is_called_that(tree: Tree, tool: str, name: str) -> None:
    assert "cannot be in a path" in tree.refusal(tool, path=f"new/{name}", **EVERY_TOOL[tool])


def test_one_long_line_is_cut_in_the_middle(tree: Tree) -> None:
    tree.put("a", b"start" + b"x" * 5000 + b"end")
    assert re.fullmatch(
        r"1\tstartx+\n\[… \d+ characters left out …\]\nx+end", tree.do("read_file", path="a", max_chars=200)
    )


def test_a_listing_marks_folders_and_links_and_hides_git(tree: Tree) -> None:
    for path in ("src/a", ".git/config", ".env", os.fsdecode(b"caf\xe9")):
        tree.put(path, b"")
    (tree.root / "link").symlink_to("src")
    assert tree.do("list_directory", path=".").splitlines() == [".env", "caf\ufffd", "link (link)", "src/"]


@pytest.mark.parametrize("tool", EVERY_TOOL)
def test_no_tool_leaves_the_root_or_enters_git(tree: Tree, tool: str) -> None:
    hidden = [tree.put(path, b"private") for path in ("../project-2/a", ".git/config", "sub/.GIT/config", "mod/.git")]
    for name, target in {"out": "../project-2", "meta": ".git", "loop": "loop"}.items():
        (tree.root / name).symlink_to(target)
    outside = [
        str(hidden[0]),
        "../project-2/a",
        "../project-2",
        "out/a",
        "out/new",
        "loop/../out/a",
        "no/../out/a",
        "..",
    ]
    for path in (*outside, ".git", ".git/config", "meta/config", "sub/.GIT/config", "mod/.git", "new/.Git/x"):
        answer = files.use(tree.files, tool, {"path": path, **EVERY_TOOL[tool]}, max_chars=1000)
        assert answer.error and "private" not in answer.text, path
    assert {file.read_bytes() for file in hidden} == {b"private"}
    assert list(hidden[0].parent.iterdir()) == [hidden[0]]


def test_an_absolute_path_works_inside_the_root_and_is_explained_outside(tree: Tree) -> None:
    assert tree.do("write_file", path=str(tree.root / "a"), content="x") == "Wrote ./a."
    assert "relative" in tree.refusal("read_file", path=str(tree.root.parent / "invented.py"))


@pytest.mark.parametrize("tool", ["read_file", "list_directory", "write_file", "patch_file", "delete_file"])
def test_a_folder_that_becomes_a_link_during_a_call_is_not_followed(
    tree: Tree, tool: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    outside = tree.put("../outside/a", b"private")
    (tree.root / "folder").symlink_to(outside.parent)
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: str(path))  # as when it was still a folder
    tree.refusal(tool, path="folder" if tool == "list_directory" else "folder/a", **EVERY_TOOL[tool])
    assert outside.read_bytes() == b"private"


def test_editing_a_link_edits_its_target_and_deleting_it_does_not(tree: Tree) -> None:
    inside, outside = tree.put("real", b"a"), tree.put("../outside", b"b")
    (tree.root / "near").symlink_to(inside)
    (tree.root / "far").symlink_to(outside)
    tree.do("write_file", path="near", content="changed")
    tree.refusal("write_file", path="far", content="changed")
    tree.do("delete_file", path="near")
    tree.do("delete_file", path="far")
    assert (list(tree.root.iterdir()), inside.read_bytes(), outside.read_bytes()) == ([inside], b"changed", b"b")


@pytest.mark.parametrize("tool", ["read_file", "write_file", "patch_file"])
def test_what_is_no_text_file_is_refused(tree: Tree, tool: str) -> None:
    os.mkfifo(tree.root / "pipe")
    tree.put("folder/binary", b"private\0")
    os.truncate(tree.put("huge", b""), MAX_FILE_BYTES + 1)
    for path, why in {"pipe": "regular", "folder": "folder", "folder/binary": "binary", "huge": "10 MiB"}.items():
        assert why in tree.refusal(tool, path=path, **EVERY_TOOL[tool])


@pytest.mark.parametrize("tool", [*EVERY_TOOL, "no_such_tool"])
@pytest.mark.parametrize(
    "path", ["a\0b", "\ud800", "x" * 5000, "file/below"], ids=["nul", "surrogate", "long", "below"]
)
def test_a_bad_call_is_answered_not_raised(tree: Tree, tool: str, path: str) -> None:
    tree.put("file", b"")
    arguments = {"path": path, **EVERY_TOOL.get(tool, {})}
    assert tree.refusal(tool, **arguments)
    assert files.predict(tree.files, tool, arguments) == ""


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"one\r\ntwo\r\n", "one\ntwo", "one\n2\n3", b"one\r\n2\r\n3\r\n"),
        (b"one\r\ntwo\r\n", "\r\ntwo", "", b"one\r\n"),
        (b"one\rtwo\r", "one\ntwo", "1\n2", b"1\r2\r"),
        (b"a\nb\r\nc\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\nb\r\nc\nD\n"),
        (BOM + b"one", "one", "é", BOM + "é".encode()),
        (b"caf\xe9 = 1\n\xff\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n\xff\n"),
    ],
)
def test_a_patch_keeps_every_byte_that_it_does_not_change(
    tree: Tree, before: bytes, old: str, new: str, after: bytes
) -> None:
    file = tree.put("a", before)
    file.chmod(0o751)
    tree.do("patch_file", path="a", old=old, new=new)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o751)


def test_rewriting_a_file_keeps_its_conventions(tree: Tree) -> None:
    file = tree.put("a", BOM + b"one\r\ncaf\xe9\r\n")
    tree.do("write_file", path="a", content="zero\none\ncaf\ufffd\n")
    assert file.read_bytes() == BOM + b"zero\r\none\r\ncaf\xe9\r\n"


CONTENTS = st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r\n", b"\xff", "中".encode()])).map(b"".join)


@given(CONTENTS)
def test_writing_back_what_was_read_changes_no_byte(data: bytes) -> None:
    assert TextFile(data).rewritten(TextFile(data).view) == data


@given(CONTENTS, st.integers(0, 9), st.integers(0, 9), st.text("ab\n"))
def test_a_splice_reads_back_as_that_splice(data: bytes, start: int, length: int, new: str) -> None:
    view = TextFile(data).view
    spliced = TextFile(data).spliced([min(start, len(view))], view[start : start + length], new)
    assert TextFile(spliced).view == view[:start] + new + view[start + length :]


@given(CONTENTS, st.text("ab\n", min_size=1, max_size=2), st.text("ab\n"))
def test_several_splices_read_back_as_a_replacement(data: bytes, old: str, new: str) -> None:
    view = TextFile(data).view
    starts = [found.start() for found in re.finditer(old, view)]
    assert TextFile(TextFile(data).spliced(starts, old, new)).view == view.replace(old, new)


def test_replace_all_keeps_conventions_counts_and_copes_with_many_places(tree: Tree) -> None:
    file = tree.put("a", BOM + b"old\r\n" * 100_000)
    assert "100000 occurrences" in tree.do("patch_file", path="a", old="old", new="a\nb", replace_all=True)
    assert file.read_bytes() == BOM + b"a\r\nb\r\n" * 100_000
    assert "too large" in tree.refusal("patch_file", path="a", old="a", new="x" * 10**6, replace_all=True)
    assert "not found" in tree.refusal("patch_file", path="a", old="old", new="", replace_all=True)


def test_a_patch_with_pasted_line_numbers_is_told_so(tree: Tree) -> None:
    tree.put("a", b"one\ntwo\n")
    for old in ("1\tone\n2\ttwo\n", "one\n2\ttwo", "2\ttwo"):
        assert "line numbers" in tree.refusal("patch_file", path="a", old=old, new="")


def test_a_patch_that_misses_shows_the_nearest_match(tree: Tree) -> None:
    tree.put("a.py", b"def one():\n    return total\n\ndef two():\n    return total * 2\n")
    refusal = tree.refusal("patch_file", path="a.py", old="def two():\n  return total*2", new="")
    assert "lines 4-5" in refusal and refusal.endswith("def two():\n    return total * 2\n")
    assert "lines 2-2" in tree.refusal("patch_file", path="a.py", old="retrun totl", new="")
    assert "read_file" in tree.refusal("patch_file", path="a.py", old="@@@", new="")


def test_a_patch_that_matches_twice_shows_both_and_changes_nothing(tree: Tree) -> None:
    file = tree.put("a", b"x = 1\ny\nx = 12\naaa")
    assert tree.refusal("patch_file", path="a", old="x = 1", new="z").endswith("line 1: x = 1\nline 3: x = 12")
    assert "2 places" in tree.refusal("patch_file", path="a", old="aa", new="z")
    assert "empty" in tree.refusal("patch_file", path="a", old="", new="z")
    assert file.read_bytes() == b"x = 1\ny\nx = 12\naaa"


@pytest.mark.parametrize(
    ("tool", "arguments", "left"),
    [
        ("patch_file", {"old": "x", "new": "xy"}, [b"xy"]),
        ("patch_file", {"old": "x", "new": "xx", "replace_all": True}, [b"xx"]),
        ("delete_file", {}, []),
    ],
)
def test_a_foreseen_edit_is_made_once_however_often_it_is_asked(
    tree: Tree, tool: str, arguments: dict[str, str], left: list[bytes]
) -> None:
    file = tree.put("a", b"x")
    digest = files.predict(tree.files, tool, {"path": "a", **arguments})
    assert digest and file.read_bytes() == b"x"
    first = tree.do(tool, path="a", digest=digest, **arguments)
    assert first.startswith(tree.do(tool, path="a", digest=digest, **arguments))
    assert [file.read_bytes() for file in tree.root.iterdir()] == left


def test_a_redo_after_a_kill_leaves_no_stray_file(tree: Tree, monkeypatch: pytest.MonkeyPatch) -> None:
    def die(descriptor: int) -> None:
        raise SystemExit

    file = tree.put("a", b"old")
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(os, "fsync", die)
        tree.do("write_file", path="a", content="new")
    assert (file.read_bytes(), len(list(tree.root.iterdir()))) == (b"old", 2)
    tree.do("write_file", path="a", content="new")
    assert (file.read_bytes(), list(tree.root.iterdir())) == (b"new", [file])


@pytest.mark.parametrize("is_repository", [True, False])
def test_search_honours_ignore_rules_and_stays_in_the_root(
    tree: Tree, is_repository: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    if is_repository:
        subprocess.run(["git", "init", "-q", tree.root], check=True)
    tree.put(".gitignore", b"built/\n")
    for path in ("src/中 [1].py", "built/a", "sub/.GIT/a", "../outside/a"):
        tree.put(path, b"\n-needle 42\r\n")
    tree.put("binary", b"\0-needle 42")
    (tree.root / "folder").symlink_to("../outside")
    (tree.root / "file").symlink_to("../outside/a")
    os.mkfifo(tree.root / "pipe")
    monkeypatch.setenv("GIT_DIR", str(tree.root / "nowhere"))
    assert tree.do("search", pattern=r"-needle \d+$") == "src/中 [1].py:2:-needle 42"
    assert tree.do("search", pattern="needle", path="src/中 [1].py") == "src/中 [1].py:2:-needle 42"
    assert tree.do("search", pattern="needle", path="built/a") == "built/a:2:-needle 42"
    assert tree.do("search", pattern="thread") == "[No matches.]"


def test_search_honours_the_repositorys_own_excludes_and_enters_submodules(tree: Tree) -> None:
    for folder in (tree.root, tree.root / "module"):
        subprocess.run(["git", "init", "-q", folder], check=True)
    tree.put(".git/info/exclude", b"notes\n")
    for path in ("notes", "module/a", "module/.git/a"):
        tree.put(path, b"needle\n")
    assert tree.do("search", pattern="needle") == "module/a:1:needle"


def test_search_takes_a_glob_context_and_any_case(tree: Tree) -> None:
    for path in ("src/a.py", "src/a.txt"):
        tree.put(path, b"1\nNeedle\n3\n4\n5\nneedle\n7\n")
    assert tree.do("search", pattern="needle", glob="*.txt") == "src/a.txt:6:needle"
    assert tree.do("search", pattern="needle", glob="*.py", context=1, ignore_case=True).split() == [
        *("src/a.py-1-1", "src/a.py:2:Needle", "src/a.py-3-3", "--"),
        *("src/a.py-5-5", "src/a.py:6:needle", "src/a.py-7-7"),
    ]


@pytest.mark.parametrize("is_repository", [True, False])
def test_files_are_found_by_glob(tree: Tree, is_repository: bool) -> None:
    if is_repository:
        subprocess.run(["git", "init", "-q", tree.root], check=True)
    tree.put(".gitignore", b"built/\n")
    tree.put("src/logo.png", png(1, 1))
    for path in ("z.py", "src/中.py", "src/[id]/a.ts", "src/[id]/b.tsx", "built/a.py", "x/.GIT/a.py", "../out/a.py"):
        tree.put(path, b"")
    (tree.root / "link").symlink_to("../out")
    for (pattern, path), found in {
        ("*.py", "."): "src/中.py z.py",
        ("**/*.py", "."): "src/中.py z.py",
        ("./*.py", "."): "z.py",
        ("src/*", "."): "src/logo.png src/中.py",
        ("src/**/*.{ts,{png,gif}}", "."): "src/[id]/a.ts src/logo.png",
        ("*.ts?", "src/[id]"): "src/[id]/b.tsx",
        ("link/*", "."): "[No matches.]",
        ("link/a.py", "."): "[No matches.]",
        (".git/*", "."): "[No matches.]",
    }.items():
        assert tree.do("find_files", pattern=pattern, path=path).replace("\n", " ") == found
    for pattern in ("../out/*", "{.,x}./out/*", "/*", "", "{a,b}" * 30):
        tree.refusal("find_files", pattern=pattern)


def test_a_long_list_of_files_says_that_it_is_cut(tree: Tree) -> None:
    names = [tree.put(f"{n:03}", b"").name for n in range(MAX_FILES + 1)]
    *found, note = tree.do("find_files", pattern="*").splitlines()
    assert found == names[:-1] and "Narrow" in note


def test_search_bounds_its_output_and_explains_a_bad_pattern(tree: Tree) -> None:
    tree.put("a", b"x" * 100_000 + b"\n" + b"x\n" * 50_000)
    *matches, note = tree.do("search", pattern="x").splitlines()
    assert (len(matches), matches[1]) == (MAX_MATCHES, "a:2:x")
    assert "Narrow" in note
    assert "regex" in tree.refusal("search", pattern="f(")


def test_a_search_that_takes_too_long_is_stopped(tree: Tree, monkeypatch: pytest.MonkeyPatch) -> None:
    tree.put("../bin/git", b"#!/bin/sh\nexec sleep 600\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tree.root.parent / "bin"), prepend=os.pathsep)
    monkeypatch.setattr("plait.adapters.files.search.MAX_SECONDS", 0.05)
    assert "stopped" in tree.refusal("search", pattern="x")
