"""Commits made from, and read back as, dicts: each path to its text, or to one of the other things that git stores."""

import os
from dataclasses import dataclass

import pygit2


@dataclass(frozen=True)
class Executable:
    text: str


@dataclass(frozen=True)
class Link:
    text: str


@dataclass(frozen=True)
class Submodule:
    commit: str


_MODES = {str: 0o100644, Executable: 0o100755, Link: 0o120000, Submodule: 0o160000}
_KINDS = {mode: kind for kind, mode in _MODES.items()}


def commit_of(repo, files, *parents):
    """A commit of just these files, on no branch."""
    library, index = pygit2.Repository(repo.root), pygit2.Index()
    for path, file in files.items():
        if isinstance(file, Submodule):
            id = pygit2.Oid(hex=file.commit)
        else:
            id = library.create_blob(getattr(file, "text", file).encode())
        index.add(pygit2.IndexEntry(path, id, _MODES[type(file)]))
    tester = pygit2.Signature("Tester", "tester@example.com")
    return str(library.create_commit(None, tester, tester, "Change files\n", index.write_tree(library), list(parents)))


def contents(repo, revision):
    return dict(_walk(pygit2.Repository(repo.root).revparse_single(revision).peel(pygit2.Tree), ""))


def _walk(tree, prefix):
    for entry in tree:
        path = prefix + os.fsdecode(entry.raw_name)
        if entry.type_str == "tree":
            yield from _walk(entry, f"{path}/")
        else:
            yield path, _KINDS[entry.filemode](str(entry.id) if entry.type_str == "commit" else entry.data.decode())
