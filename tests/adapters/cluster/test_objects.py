"""What comes back from a worker is checked before it is stored, and a worker keeps only so much."""

import hashlib
import os
import subprocess

import pytest
from msgspec.structs import replace

from plait.adapters.cluster import files, objects
from plait.adapters.cluster.cache import Cache
from plait.adapters.cluster.messages import File
from plait.adapters.cluster.source import Source
from plait.adapters.git.repository import Repository
from plait.adapters.project import Project, default_home
from plait_protocol.settings import Settings


@pytest.fixture
def pair(repo, tmp_path):
    """Home's repository, a worker's, and the tree that both have."""
    repo.git("clone", "--quiet", "--no-hardlinks", ".", str(tmp_path / "worker"))
    return Repository.find(repo.root), Repository.find(tmp_path / "worker"), repo.git("rev-parse", "HEAD^{tree}")


def changes_with(worker, old, name, content=b"text"):
    entry = b"100644 " + name + b"\0" + bytes.fromhex(worker.objects.write_blob(content))
    tree = worker.git.line("hash-object", "-w", "-t", "tree", "--literally", "--stdin", input=entry)
    return objects.export_changes(worker, old, tree, lfs=False)


@pytest.mark.parametrize("name", [b".git", b".GIT", b"..", b"a/../../b"])
def test_a_tree_with_a_name_that_leaves_the_worktree_is_refused_and_not_stored(pair, name):
    home, worker, old = pair
    with pytest.raises(objects.ChangesRefused):
        objects.import_changes(home, old, changes := changes_with(worker, old, name))
    assert home.git.maybe("cat-file", "-e", changes.tree) is None


def test_damaged_incomplete_and_oversized_changes_are_refused_and_sound_ones_are_stored(pair, monkeypatch):
    home, worker, old = pair
    sound = changes_with(worker, old, b"new", bytes(5000))
    only_the_tree = subprocess.check_output(
        ["git", "pack-objects", "-q", "--stdout"], cwd=worker.root, input=f"{sound.tree}\n".encode()
    )
    for broken in (
        replace(sound, pack=only_the_tree),
        replace(sound, pack=sound.pack[:-1] + bytes([sound.pack[-1] ^ 1])),
        replace(sound, tree="f" * 40),
        replace(sound, tree="--output=x"),
        replace(sound, lfs={hashlib.sha256(b"one").hexdigest(): b"other"}),
    ):
        with pytest.raises(objects.ChangesRefused):
            objects.import_changes(home, old, broken)
    objects.import_changes(home, old, sound)
    assert home.read(sound.tree, "new") == bytes(5000)
    monkeypatch.setattr(objects, "MAX_CHANGE_BYTES", 4000)  # the pack is smaller than that, and the file is not
    with pytest.raises(objects.ChangesRefused, match="the limit is"):
        objects.import_changes(home, old, sound)


def test_an_ignored_file_is_not_written_through_a_link(tmp_path):
    for name in ("worktree", "outside"):
        (tmp_path / name).mkdir()
    (tmp_path / "worktree/build").symlink_to(tmp_path / "outside")
    files.write(tmp_path / "worktree", {name: File(0o100755, b"x") for name in (b"build/a", b"out/a")})
    assert not any((tmp_path / "outside").iterdir()) and os.access(tmp_path / "worktree/out/a", os.X_OK)


def test_a_cache_drops_the_least_recently_used_projects_but_none_in_use(project, tmp_path):
    cache = Cache(tmp_path / "workers", limit=250_000)
    projects = {name: cache.enter(name, 40) for name in ("busy", "old", "new")}
    for age, (name, cached) in enumerate(projects.items()):
        (cached.folder / "build").write_bytes(bytes(100_000))
        os.utime(cached.folder, (age, age))
        if name != "busy":
            cache.leave(cached)
    cache.trim()
    cache.close()
    assert [name for name, cached in projects.items() if cached.folder.exists()] == ["busy", "new"]


def test_a_worker_is_told_which_files_the_setup_reads(repo):
    settings = Settings(setup="npm ci", setup_inputs=("schema/*",))
    source = Source(Project.find(repo.root, default_home()), settings, ())
    assert source.terms(repo.git("rev-parse", "HEAD")).settings.setup_inputs == ("schema/*",)
