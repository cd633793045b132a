"""Every kind of file conflict, on real git: what is reported, and what each resolution leaves."""

import os
from dataclasses import dataclass, field

import pytest

from plait.adapters.git.merging import Merges
from plait.adapters.git.repository import Repository
from plait.core import effects as fx
from plait_protocol.values import Delta
from support.trees import Executable, Link, Submodule, commit_of, contents


def poem(**changes):
    """Twelve lines, of which `n3="x"` replaces the third."""
    return "".join(f"{changes.get(f'n{n}', f'line {n} of the poem')}\n" for n in range(1, 13))


def crlf(text):
    return text.replace("\n", "\r\n")


@dataclass
class Kind:
    """Whole trees. `a` and `b` are what picking a side gives, where that is not simply that side's tree."""

    base: dict
    ours: dict
    theirs: dict
    a: dict | None = None
    b: dict | None = None
    path: str = "f"
    by_hand: dict = field(default_factory=lambda: {"f": "by hand\n"})


def edits(name, wrap=str):
    """Both sides change the sixth line, and each another line of its own."""
    return Kind(
        base={name: wrap(poem())},
        ours={name: wrap(poem(n1="A", n6="A"))},
        theirs={name: wrap(poem(n6="B", n12="B"))},
        a={name: wrap(poem(n1="A", n6="A", n12="B"))},
        b={name: wrap(poem(n1="A", n6="B", n12="B"))},
        path=name,
        by_hand={name: wrap("by hand\n")},
    )


KINDS = {
    "content": edits("f"),
    "windows line ends": edits("f", crlf),
    "a name of spaces, Chinese and quotes": edits('新 文件/-a "b"\t[c]*\n.txt'),
    "a name like a pathspec": edits(":(glob)f"),
    "a name that is no UTF-8": edits(os.fsdecode(b"caf\xe9")),
    "both added": Kind({}, {"f": "same\nA\n"}, {"f": "same\nB\n"}),
    "both added, in different modes": Kind({}, {"f": Executable("same\n")}, {"f": "same\n"}),
    "a mode beside a clash": Kind({"f": "0\n"}, {"f": Executable("A\n")}, {"f": "B\n"}, b={"f": Executable("B\n")}),
    "deleted against edited": Kind({"f": poem()}, {}, {"f": poem(n6="B")}),
    "edited against deleted": Kind({"f": poem()}, {"f": poem(n6="A")}, {}, by_hand={}),
    "renamed against deleted": Kind({"old": poem()}, {"f": poem()}, {}),
    "deleted against renamed and edited": Kind({"old": poem()}, {}, {"f": poem(n6="B")}),
    "renamed twice": Kind(
        {"old": poem()},
        {"f": poem(n1="A")},
        {"g": poem(n12="B")},
        a={"f": poem(n1="A", n12="B")},
        b={"g": poem(n1="A", n12="B")},
    ),
    "renamed twice, with a clash": Kind(
        {"old": poem()},
        {"f": poem(n1="A", n6="A")},
        {"g": poem(n6="B", n12="B")},
        a={"f": poem(n1="A", n6="A", n12="B")},
        b={"g": poem(n1="A", n6="B", n12="B")},
    ),
    "edited against renamed and edited": Kind(
        {"old": poem()}, {"old": poem(n6="A")}, {"f": poem(n6="B")}, a={"f": poem(n6="A")}
    ),
    "renamed onto an added file": Kind({"old": poem()}, {"f": poem()}, {"old": poem(), "f": "B\n"}, b={"f": "B\n"}),
    "binaries": Kind({"f": "\0" + poem()}, {"f": "\0" + poem(n1="A")}, {"f": "\0" + poem(n12="B")}),
    "links": Kind({"f": Link("0")}, {"f": Link("a")}, {"f": Link("b")}, by_hand={"f": Link("c")}),
    "a link against a file": Kind({}, {"f": Link("a")}, {"f": "B\n"}),
    "an edit against a link": Kind({"f": "0\n"}, {"f": "A\n"}, {"f": Link("b")}),
    "a file against a folder": Kind({}, {"f": "A\n"}, {"f/inner": "B\n"}, by_hand={"f/inner": "B\n", "g": "A\n"}),
    "a folder against a file": Kind({}, {"f/inner": "A\n"}, {"f": "B\n"}),
    "an edit against a folder": Kind({"f": poem()}, {"f": poem(n1="A")}, {"f/inner": "B\n"}),
    "submodules": Kind(
        {"f": Submodule("1" * 40)},
        {"f": Submodule("a" * 40)},
        {"f": Submodule("b" * 40)},
        by_hand={"f": Submodule("c" * 40)},
    ),
    "a submodule against a file": Kind({}, {"f": Submodule("a" * 40)}, {"f": "B\n"}),
}


class Clashing:
    def __init__(self, repo, base, ours, theirs):
        self.repo, self.merges = repo, Merges(Repository.find(repo.root))
        self.base = commit_of(repo, base)
        self.onto = commit_of(repo, ours, self.base)
        self.step = fx.Step((Delta(commit_of(repo, theirs, self.base), self.base),), "Their work\n")
        self.result = self.merges.merge(self.onto, self.step)

    def settled(self, source):
        picks = {clash.path: source for clash in self.result.conflicts}
        return contents(self.repo, self.merges.settle(self.onto, self.step, picks)[0])


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_conflict_shows_both_sides_and_is_settled_by_either_or_by_hand(repo, kind):
    mine, yours = {"mine": "no clash\n"}, {"yours": "none here\n"}
    clashing = Clashing(repo, kind.base, kind.ours | mine, kind.theirs | yours)
    [clash] = clashing.result.conflicts
    assert clash.path == os.fsencode(kind.path).decode(errors="backslashreplace")
    assert clash.kind and clash.ours and clash.theirs

    assert clashing.settled("ours") == (kind.a or kind.ours) | mine | yours
    assert clashing.settled("theirs") == (kind.b or kind.theirs) | mine | yours
    by_hand = kind.by_hand | mine | yours
    assert clashing.settled(commit_of(repo, by_hand, clashing.result.marked)) == by_hand


def test_a_file_added_to_a_folder_follows_its_rename(repo):
    clashing = Clashing(repo, {"old/f": poem()}, {"new/f": poem()}, {"old/f": poem(), "old/g": "B\n"})
    assert contents(repo, clashing.result.commit) == {"new/f": poem(), "new/g": "B\n"}


def test_a_folder_moved_two_ways_is_a_conflict_that_loses_no_file(repo):
    other = poem().upper()
    base = {"old/f": poem(), "old/g": other}
    clashing = Clashing(repo, base, {"x/f": poem(), "y/g": other}, base | {"old/h": "B\n"})
    for side in ("ours", "theirs"):
        assert clashing.settled(side).items() >= {"x/f": poem(), "y/g": other}.items()
    assert clashing.settled("theirs")["old/h"] == "B\n"


def test_the_projects_merge_drivers_decide_and_leave_nothing_in_the_checkout(repo):
    rules = {".gitattributes": "news merge=union\nset merge=sorted\nwhole -merge\n"}
    repo.commit(rules)
    repo.git("config", "merge.sorted.driver", "sort -u -o %A %A %B")
    clashing = Clashing(
        repo,
        rules | {"news": "0\n", "set": "m\n", "whole": poem()},
        rules | {"news": "0\nA\n", "set": "m\nz\n", "whole": poem(n1="A")},
        rules | {"news": "0\nB\n", "set": "m\nn\n", "whole": poem(n12="B")},
    )
    assert [clash.path for clash in clashing.result.conflicts] == ["whole"]
    assert clashing.settled("theirs") == rules | {"news": "0\nA\nB\n", "set": "m\nn\nz\n", "whole": poem(n12="B")}
    assert clashing.merges.candidates(clashing.onto, clashing.step) == ([], [], [])
    assert not repo.git("status", "--porcelain")


def test_a_candidate_keeps_windows_line_ends_and_the_mode(repo):
    base, a, b = "import os\n", "import os\nimport re\n", "import os\nimport sys\n"
    clashing = Clashing(repo, *({"f.py": Executable(crlf(text))} for text in (base, a, b)))
    commits, _, _ = clashing.merges.candidates(clashing.onto, clashing.step)
    assert contents(repo, commits[0]) == {"f.py": Executable(crlf("import os\nimport re\nimport sys\n"))}


def test_a_dependent_file_is_named_and_either_side_can_be_taken_out_of_it(repo):
    def tree(step, module):
        return {"price.py": f"x = 1\n{step}", "uses.py": f"import os\n{module}"}

    ours, theirs = tree("x += 5\n", "import re\n"), tree("x *= 2\n", "import sys\n")
    clashing = Clashing(repo, tree("", ""), ours, theirs)
    commits, _, dependent = clashing.merges.candidates(clashing.onto, clashing.step)
    assert dependent == ["price.py"]
    without = clashing.merges.without_each_side(clashing.onto, clashing.step, commits[0], "price.py")
    assert [contents(repo, commit) for commit in without] == [
        tree(step, "import re\nimport sys\n") for step in ("x *= 2\n", "x += 5\n")
    ]
