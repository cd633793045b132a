"""A subtask that ran no command is committed from the paths that its tools named, and must lose nothing by that."""

import pytest

from support.model_server import answer, use
from support.sample import agent


def write(path, content="new\n"):
    return use("write_file", path=path, content=content)


PATCH_THROUGH_LINK = use("patch_file", path="link", old="old", new="new")


@pytest.mark.parametrize(
    ("turns", "changed"),
    [
        ([write("./src/*.py"), write("debug.log"), write("made-by-setup"), write("../outside")], {"src/*.py"}),
        ([write("a.log"), write(".gitignore", "")], {"a.log", ".gitignore"}),
        ([use("patch_file", path="./src/real", old="old", new="new"), write("src/../top")], {"src/real", "top"}),
        ([use("patch_file", path="src/real", old="old", new="new"), write("debug.log")], {"src/real"}),
        ([PATCH_THROUGH_LINK], {"src/real"}),
        ([PATCH_THROUGH_LINK, use("delete_file", path="link")], {"src/real", "link"}),
        ([write("a"), use("run_command", command="touch b")], {"a", "b"}),
    ],
)
def test_the_commit_has_every_edit_and_nothing_of_the_setups(repo, model, turns, changed):
    (repo.root / "link").symlink_to("src/real")
    repo.commit({"src/real": "old\n", "src/other.py": "", ".gitignore": "*.log\n"})
    model.script = {"a": [use("read_file", path=".gitignore"), *turns, answer("done")]}
    report = repo.run(agent("a"), yes=True, check="", setup="touch made-by-setup; echo setup > src/other.py")
    assert set(repo.git("diff", "--name-only", "main", report.plan.branch).split()) == changed
