"""Plans, questions and failures, as they are put to a person at a terminal and told to a pipe."""

import json
import re
import shlex
import sys
import threading
import tomllib

from support.model_server import answer, use
from support.sample import agent, command

A = {"id": "A", "intent": "Write a", "files": ["a"]}
B = {"id": "B", "intent": "Write b", "deps": ["A"]}
PASTE = "\x1b[200~{}\x1b[201~".format


def writes(name):
    return [use("write_file", path=name, content=name), answer(f"wrote {name}")]


def editor(folder, *edits):
    """An editor that replaces one text by another each time it is opened, and fails if that text is not there."""
    (script := folder / "editor.py").write_text(
        "import pathlib, sys\n"
        f"file, count = pathlib.Path(sys.argv[1]), pathlib.Path({str(folder / 'opened')!r})\n"
        "count.open('a').write('x')\n"
        f"old, new = {edits!r}[len(count.read_text()) - 1]\n"
        "assert old in file.read_text()\n"
        "file.write_text(file.read_text().replace(old, new))\n"
    )
    return {"VISUAL": shlex.join([sys.executable, str(script)]), "TMPDIR": str(folder)}


def test_a_plan_is_revised_and_edited_and_then_accepted_with_single_keys(repo, model, window, tmp_path):
    gate, forged = threading.Event(), "x " * 27 + "The plan is accepted.\nNext:\x1b[2J"
    model.script = {
        "planner": [
            use("submit_plan", subtasks=[A], notes=forged).but(gate=gate),
            use("answer", text="One is enough."),
            use("submit_plan", subtasks=[A, B]),
        ],
        "A": writes("a"),
        "C": writes("c"),
    }
    edits = ('id = "B"', 'id = "A"  # mine'), ('"A"  # mine', '"C"')
    screen = window("run", "Write a", columns=60, **editor(tmp_path, *edits))
    screen.shows("reading the request")
    screen.type("y\ry")  # ahead of the plan
    gate.set()
    screen.asks("The plan")
    assert re.search(r"A \(coder\)\n +│ Write a\n +files: +│ a\n", screen.visible)
    assert "  │ Next:\\x1b[2J" in screen.visible
    assert not re.search("^(The plan is|accepted|Next)", screen.visible, re.MULTILINE)

    screen.type("r")
    screen.asks("What should change")
    screen.type("\x1b")
    screen.asks("The plan")
    screen.type("r")
    screen.asks("What should change")
    screen.type("Why no 界面?\r")
    screen.shows("│ One is enough.")
    screen.asks("The plan")
    screen.type(PASTE("y\r") + "\x15r")
    screen.asks("What should change")
    screen.type(PASTE("Add B\ry"))
    screen.shows("Add B↵y")
    screen.type("\r")
    screen.shows("after:  │ A")
    screen.asks("The plan")
    assert all(words in model.asked("planner")[-1].prompt for words in ("Why no 界面?", "Add B\ny"))

    screen.type("e")
    screen.shows("Edit your text again?")
    assert "Duplicate" in screen.visible
    screen.type("\r")
    screen.shows("You changed the plan: added C; removed B.")
    screen.asks("The plan")
    assert model.asked("A") == []
    screen.type("y")
    screen.exits(0)
    assert repo.files(repo.system().status().plan.branch).keys() == {"README.md", "a", "c"}
    assert list(tmp_path.glob("*.toml")) == []


def test_a_stopped_proposal_runs_nothing_and_a_refused_edit_is_kept(repo, window, tmp_path):
    screen = window("run", "--confirm-plan", "on", "--plan", repo.plan_file(command("A", "touch a")))
    screen.asks("The plan")
    screen.type("n")
    screen.exits(1)
    assert "nothing has run" in screen.visible

    screen = window("edit", **editor(tmp_path, ("touch a", 'touch "mine')))
    screen.shows("at line 4")
    screen.shows("again?")
    screen.type("n\r")
    screen.exits(1)
    assert 'touch "mine' in next(tmp_path.glob("*.toml")).read_text()
    assert "Your text is kept" in screen.visible


def test_a_pipe_is_shown_the_plan_with_commands_that_work_as_they_stand(repo):
    file = repo.plan_file(command("A", "touch a # \x9b"), command("B", "touch b", "A"))
    output = repo.plait("run", "--confirm-plan", "on", "--plan", file, status=3).stdout
    id = repo.system().status().plan.id
    for text in (output, repo.plait("status").stdout):
        assert all(words in text for words in (r"touch a # \x9b", "after:", f"plait accept {id}", "plait resume"))
    assert tomllib.loads(repo.plait("show", id, "--plan").stdout)["subtasks"][0]["run"] == "touch a # \x9b"
    assert "--plan FILE" in repo.plait("edit", status=2).stderr


def test_questions_are_answered_and_a_denial_has_its_reason(repo, model, window):
    model.script = {"A": [use("ask_user", question="Which?\nplait apply"), use("run_command", command="touch a")]}
    screen = window("run", "--plan", repo.plan_file(agent("A")))
    screen.asks("Your answer")
    assert "A asks:\n  │ Which?\n  │ plait apply" in screen.visible
    screen.type("\x1b")
    screen.exits(3)
    assert f"plait answer {repo.system().status().questions[0].id} TEXT" in repo.plait("status").stdout

    screen = window("resume")
    screen.asks("Your answer")
    screen.type("l, the Léft wrong\x17one\r")
    screen.shows("tell its agent why")
    assert re.search(r"A +coder +asking .*\$ touch a", screen.visible)
    screen.type("r\r")
    screen.asks("Why not")
    screen.type("Use write_file\r")
    screen.shows("is denied: Use write_file")
    screen.exits(0)
    told = model.asked("A")[-1].tool_results
    assert "l, the Léft one" in told[0] and "Use write_file" in told[1]


def test_a_failure_is_guided_while_the_rest_runs_or_has_just_ended(repo, model, window, tmp_path):
    gate = threading.Event()

    def stubborn(request):
        return writes("a")[request.turn] if "Just write a" in request.prompt else use("give_up", reason="Too hard.")

    model.script = {"A": stubborn, "B": [writes("b")[0].but(gate=gate), answer("wrote b")]}
    setup = f"until test -e {tmp_path}/go; do sleep 0.05; done"
    screen = window("run", "--plan", repo.plan_file(agent("A"), agent("B")), "--setup", setup)
    screen.until(lambda: re.search(r"B +coder +setup .*\$ until test", screen.visible))
    (tmp_path / "go").touch()
    screen.asks("Retry A")
    assert "│ Too hard." in screen.visible
    screen.type("g\r")
    screen.asks("Tell A")
    screen.type("Try\r")
    screen.until(lambda: screen.everything.count("│ Too hard.") == 2)
    screen.asks("Retry A")
    screen.type("g\r")
    screen.asks("Tell A")
    gate.set()
    screen.shows("tokens · done")
    screen.type("Just write a\r")
    screen.exits(0)
    assert repo.files(repo.system().status().plan.branch).keys() == {"README.md", "a", "b"}


def test_a_stop_and_a_replan_are_told_in_plain_words(repo, model):
    model.script = {
        "planner": [use("submit_plan", subtasks=[A, {"id": "slow", "intent": "Wait"}])],
        "replanner": [use("submit_plan", subtasks=[{"id": "C", "intent": "Fail"}, {"id": "D", "intent": "Write d"}])],
        "slow": [answer("never", gate=threading.Event())],
        "A": [use("give_up", reason="No.")],
        "C": [use("give_up", reason="No.")],
        "D": writes("d"),
    }
    process = repo.start("run", "Write a")
    model.wait_for("D")
    repo.system().cancel(subtask_id="slow")
    output = process.communicate()[0]
    for words in ("A failed, so the planner looks", "replaced A; added C, D", "A: replaced", "slow: stopped"):
        assert words in output
    assert "leaves the plan as it is" not in output
    assert "--retry --skip-stopped" in output and "plait redo" in output
    assert "cancelled" not in output + repo.plait("status").stdout


def test_an_accepted_plan_no_longer_waits_and_a_stop_is_no_failure(repo):
    file = repo.plan_file(command("A", "true"), command("B", "true", "A"))
    repo.plait("run", "--confirm-plan", "on", "--plan", file, status=3)
    repo.plait("accept")
    status = repo.plait("status").stdout
    assert "paused" not in status and "none yet" in status
    repo.plait("cancel", "--subtask", "A")
    ended = repo.plait("resume", status=1)
    assert "B: not run" in ended.stdout and "you stopped its subtasks" in ended.stderr


def test_blame_is_told_as_a_search_and_what_is_set_aside_is_named(repo):
    file = repo.plan_file(*(command(f"s{n}", f"touch {n}") for n in range(4)))
    output = repo.plait(
        "run", "--plan", file, "--unattended", "--review", "off", "--check", "! ls 1 3", status=4
    ).stdout
    assert output.count("The check failed on the result.") == 1
    assert "trying 2 of 4 subtasks" in output
    assert not re.search(r"The check \w+ on [0-9a-f]{10}", output)
    assert "so s3 is set aside" in output
    assert "s3 was set aside" in repo.plait("status").stdout


def test_a_question_gets_its_answer_and_no_talk_of_branches(repo, model):
    model.script = {"planner": [use("answer", text="It is a sample.")]}
    output = repo.plait("run", "What is this?").stdout + repo.plait("status").stdout
    assert output.count("│ It is a sample.") == 2
    assert not re.search("branch|check|apply", output, re.IGNORECASE)
    assert json.loads(repo.plait("list", "--json").stdout)[0]["answer"] == "It is a sample."
