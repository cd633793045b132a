"""An agent hears when its edit overlaps a sibling's work."""

import threading

import pytest

from plait.adapters.git.program import Git
from plait.adapters.overlap import finder
from plait.core.overlap.notice import HEADING
from support.model_server import answer, together, use
from support.sample import agent, command, plan, wait_for

KEY = "sk-only-for-these-tests"
TEXT = "colour = red\n\nsize = 1\n\nshape = round\n"
SETTINGS = {"yes": True, "review": "off", "schedule": "eager"}


def patch(old, new, path="s.txt", **options):
    return use("patch_file", path=path, old=old, new=new, **options)


def shell(line):
    return use("run_command", command=line)


def heard(model, count=2):
    """For each of B's calls, what its result says after the heading."""
    return [result.partition(f"{HEADING}\n\n")[2] for result in model.wait_for("B", count).tool_results]


@pytest.fixture
def after_a(repo, model):
    """Has B make its calls once A has made its own, and while A still runs."""

    def run(a, *b, meanwhile=lambda: None, **settings):
        gate = threading.Event()
        model.script = {"A": [a, answer("Done.", gate=threading.Event())], "B": [together(*b).but(gate=gate)]}
        model.script["B"].append(answer("Done.", gate=threading.Event()))
        repo.system().submit(plan(agent("A"), agent("B")), settings=SETTINGS | settings)
        model.wait_for("A", 2)
        model.wait_for("B")
        meanwhile()
        gate.set()
        return heard(model)

    return run


@pytest.mark.parametrize("form", ["lf", "crlf", "converted", "sha256"])
def test_only_the_overlapping_hunk_is_shown_and_only_once(repo, after_a, form):
    if form == "sha256":  # which pygit2 cannot open
        repo.root = repo.root / "inner"
        repo.git("init", "--quiet", "--object-format=sha256", "inner", cwd=repo.root.parent)
    files = {"s.txt": TEXT.replace("\n", "\r\n") if form == "crlf" else TEXT}
    repo.commit(files | ({".gitattributes": "*.txt text eol=crlf"} if form == "converted" else {}))
    a = together(patch("red", "green"), patch("round", "square"))
    edits = ("size = 1", "size = 2"), ("red", "blue"), ("size = 2", "size = 3"), ("blue", "teal"), ("round", "square")
    hunk = "Subtask A changed s.txt at line 1:\n-colour = red\n+colour = green"
    assert after_a(a, *(patch(*edit) for edit in edits)) == ["", hunk, "", "", ""]


def test_every_editing_tool_hears_of_a_siblings_shell_command(repo, after_a):
    repo.commit({"all": "x\n\nx\n", "d/gone": "x\n", "kept": "x\n", "touched": b"\0"})
    assert after_a(
        shell("printf 'x\\n\\ny\\n' > all; rm -r d; echo y > kept; echo y > new; touch touched"),
        patch("x", "z", "all", replace_all=True),
        patch("x", "z", "d/gone"),
        use("delete_file", path="kept"),
        use("write_file", path="./new", content="z\n"),
        use("delete_file", path="touched"),
    ) == [
        "Subtask A changed all at line 3:\n-x\n+y",
        "Subtask A deleted or moved d/gone.",
        "Subtask A changed kept at line 1:\n-x\n+y",
        "Subtask A created new too:\n+y",
        "",
    ]


def test_links_binaries_keys_and_ignored_files_are_not_shown(repo, after_a, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "f").write_text("private\n")
    names = "link", "binary", "huge", "pipe", "folder/f", "key", "ignored", "by-setup"
    repo.commit({".gitignore": "ignored\n"})
    a = f"ln -s {outside}/f link; printf '\\0' > binary; seq 1000000 > huge; mkfifo pipe; ln -s {outside} folder"
    a += f"; echo {KEY} > key; echo private > ignored"
    b = [use("write_file", path=name, content="b\n") for name in names]
    *opaque, folder, key, ignored, _, by_setup = after_a(
        shell(a), *b[:-1], use("read_file", path="by-setup"), b[-1], setup="pwd > by-setup"
    )
    assert [text.endswith("no lines are compared.") for text in opaque] == [True] * 4
    assert (folder, key, ignored, by_setup) == ("", "Subtask A created key too:\n+[the API key]", "", "")


def test_a_sparse_checkout_has_deleted_nothing(repo, after_a):
    repo.commit({"in/f": "x\n", "out/f": "x\n"})
    repo.git("sparse-checkout", "set", "in")
    assert after_a(shell("true"), use("write_file", path="out/f", content="b\n")) == [""]


def test_a_finished_sibling_counts_but_not_a_dependency_or_a_failure(repo, model):
    repo.commit({"s.txt": TEXT})
    gate, system = threading.Event(), repo.system()
    edits = patch("green", "blue"), patch("size = 1", "size = 2"), patch("round", "flat")
    model.script = {"B": [together(*edits).but(gate=gate)]}
    subtasks = (
        command("dep", "sed -i -e s/red/green/ -e '1i # Settings' s.txt"),
        command("done", "sed -i s/1/5/ s.txt"),
        command("failed", "sed -i s/round/square/ s.txt; false"),
        agent("B", "dep"),
    )
    # With one at a time, in plan order, `dep` lands first and so B's fork has nothing else.
    id = system.submit(plan(*subtasks), settings=SETTINGS | {"parallel": 1})
    wait_for(system, id, "WorkLanded", subtask_id="done")
    wait_for(system, id, "AiSubFlowCompleted", subtask_id="failed")
    gate.set()
    assert heard(model) == ["", "Subtask done changed s.txt at line 3:\n-size = 1\n+size = 5", ""]


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_resume_keeps_the_siblings_work_and_what_was_told(repo, model, cancelled):
    repo.commit({"s.txt": TEXT})
    first, second, system = threading.Event(), threading.Event(), repo.system()
    model.script = {
        "A": [together(patch("red", "green"), patch("round", "square")), answer("Done.", gate=threading.Event())],
        "B": [
            patch("red", "blue").but(gate=first),
            together(patch("blue", "teal"), patch("round", "flat")).but(gate=second),
        ],
    }
    id = system.submit(plan(agent("A"), agent("B")), settings=SETTINGS)
    model.wait_for("A", 2)
    first.set()
    model.wait_for("B", 2)
    if cancelled:
        system.cancel(id)
        system.wait(id, timeout=60)
    system.close()
    repo.system().resume(id)
    model.wait_for("A", 3)
    second.set()
    assert [text.rpartition("\n")[2] for text in heard(model, 4)] == ["+colour = green", "", "+shape = square"]


def test_an_edit_of_a_file_that_no_sibling_touched_starts_no_git(repo, after_a, monkeypatch):
    repo.commit({"s.txt": TEXT})
    started, attempt = [], Git.attempt

    def count():
        monkeypatch.setattr(Git, "attempt", lambda git, *args, **kw: started.append(args) or attempt(git, *args, **kw))

    edits = patch("red", "blue"), use("write_file", path="d/new", content="b"), use("delete_file", path="s.txt")
    assert after_a(shell("echo a > README.md"), *edits, meanwhile=count) == ["", "", ""]
    assert [args[0] for args in started] in ([], ["config"])  # once, to open the object store


def test_a_failure_to_look_does_not_fail_the_edit(repo, model, after_a, monkeypatch):
    repo.commit({"s.txt": TEXT})
    monkeypatch.setattr(finder, "overlaps", lambda *_: 1 / 0)
    after_a(patch("red", "green"), patch("red", "blue"))
    assert model.asked("B")[1].tool_results == ["Patched s.txt."]


def test_without_git_there_is_nothing_to_hear(project, model):
    project.write({"s.txt": TEXT})
    model.script = {"A": [patch("red", "green")], "B": [patch("green", "blue")]}
    project.run(agent("A"), agent("B"), yes=True)
    assert model.asked("B")[1].tool_results == ["Patched s.txt."]
