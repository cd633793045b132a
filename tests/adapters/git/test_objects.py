"""libgit2 and the git program give the same answers about a repository's objects."""

import os
import posixpath

import pytest

from plait.adapters.git.objects import LibraryObjects, ProgramObjects
from plait.adapters.git.repository import Repository

LATIN = os.fsdecode(b"caf\xe9")
FILES = {"top": "1", "src/a": "22", "src/deep/b": "333", f"{LATIN}/{LATIN}": "", "[s]rc/c": "", "other/d": ""}


@pytest.fixture(params=["library", "program"])
def objects(request, repo):
    repo.commit(FILES)
    repository = Repository.find(repo.root)
    return LibraryObjects(str(repository.git_dir)) if request.param == "library" else ProgramObjects(repository.git)


@pytest.mark.parametrize(
    ("folder", "names"),
    [
        ("src", {"a", "deep"}),
        ("src/deep", {"b"}),
        (LATIN, {LATIN}),
        ("[s]rc", {"c"}),
        ("no/such", set()),
        ("top", set()),
    ],
    ids=["plain", "nested", "not UTF-8", "like a glob", "missing", "a file"],
)
def test_a_folder_is_listed_by_its_literal_name(objects, repo, folder, names):
    listed = objects.list_folders(repo.git("rev-parse", "HEAD"), [folder])
    assert {posixpath.basename(path) for path in listed if posixpath.dirname(path) == folder} == names
    assert "other/d" not in listed


def test_the_root_is_listed_beside_other_folders(objects, repo):
    assert {"top", "src", "src/a"} <= set(objects.list_folders(repo.git("rev-parse", "HEAD"), ["", "src"]))


def test_sizes_leave_out_what_the_repository_lacks(objects, repo):
    loose = repo.git("rev-parse", "HEAD:src/a")
    assert objects.sizes([loose, "1" * 40]) == {loose: 2}
    repo.git("gc", "--quiet")
    packed = repo.git("rev-parse", "HEAD:src/deep/b")
    assert objects.sizes([packed]) == {packed: 3}
