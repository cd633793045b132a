"""Which written paths can be staged by their names alone."""

import subprocess

import pytest

from plait.adapters.worktrees.staging import are_own_names


@pytest.mark.parametrize(
    "path", ["link", "linked/a", "src", "src/A", "src/a/b", "src/../top", "gone", "gone/a", ".", "é", "{root}/top"]
)
def test_one_path_that_git_would_list_otherwise_is_enough_to_need_a_full_look(tmp_path, path):
    (tmp_path / "src").mkdir()
    for name in ("top", "src/a", "é"):
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("top")
    (tmp_path / "linked").symlink_to("src")
    assert are_own_names(tmp_path, ["top", "src/a", "./src/a"])
    assert not are_own_names(tmp_path, ["top", "src/a", path.format(root=tmp_path)])


def test_a_path_may_be_deeper_than_python_can_recurse(tmp_path):
    folders = "q/" * 1100
    subprocess.run(f"mkdir -p {folders} && touch {folders}x", shell=True, cwd=tmp_path, check=True)
    try:
        assert are_own_names(tmp_path, [f"{folders}x"])
    finally:
        subprocess.run(["rm", "-r", tmp_path / "q"], check=True)  # pytest's own tidying recurses
