import re
import threading
import tomllib

from plait.system import config
from support.model_server import answer, rewrite, use
from support.sample import agent, command

CLASH = command("one", "echo one > README.md"), command("two", "echo two > README.md")


def approval(repo, number):
    return f"Approval {repo.system().status().plan.id}-a{number}"


def test_the_board_is_live_and_stays_whole_while_a_question_is_open(repo, model, window):
    gate = threading.Event()
    model.script = {
        "asker": [use("run_command", command="touch made # \x1b[2K\r[bold]hidden")],
        "界面": [use("write_file", path="ui.txt", content="ui").but(gate=gate)],
    }
    repo.write({"README.md": "not committed"})
    subtasks = agent("asker"), agent("界面", persona="tester", intent="[red]画\x1b[2J"), agent("last", "asker", "界面")
    screen = window("run", "--plan", repo.plan_file(*subtasks))

    screen.shows(r"│ touch made # \x1b[2K\r[bold]hidden")
    screen.asks(approval(repo, 1.1))
    assert "uncommitted changes" in screen.visible
    assert re.search(r"界面 +tester +running +1/60 +\[red\]画", screen.visible)
    assert re.search(r"layer 2 +○ last +coder +pending", screen.visible)

    screen.type("y")
    gate.set()
    screen.shows("1/3 done")
    assert screen.visible.endswith("? y")
    assert screen.everything.count("/2M tokens") == 1

    screen.type("\r")
    screen.exits(0)
    assert screen.everything.count("/2M tokens") == 1
    assert all(text in screen.visible for text in ("3/3 done", "UNCHECKED", "plait apply"))
    assert {"made", "ui.txt"} <= repo.files(repo.system().status().plan.branch).keys()


def test_each_answer_to_an_approval_does_what_it_says(repo, model, window):
    commands = ["touch a", "touch b", "mkdir c", "cp a d", "mv a e", "ln -s a f"]
    model.script = {"A": [use("run_command", command=text) for text in commands]}
    screen = window("run", "--plan", repo.plan_file(agent("A")))
    screen.shows("touch a")
    screen.asks(approval(repo, 1.1))
    screen.type("maybe\r")
    screen.shows("'maybe' is none of these")

    for number, keys in ((1.1, "always"), (1.2, "s"), (1.3, "x"), (1.4, "y\x7fn")):
        screen.asks(approval(repo, number))
        screen.type(f"{keys}\r")
    screen.asks(approval(repo, 1.5))
    system = repo.system()
    system.approve(system.status().approvals[-1].id)  # from another process
    screen.exits(0)

    assert repo.files(system.status().plan.branch).keys() == {"README.md", "a", "b", "f"}
    rules = tomllib.loads(config.user_file().read_text())
    assert (rules["allow"], rules["deny"]) == (["mkdir"], ["cp"])


def test_a_conflict_shows_one_diff_and_the_recommendation(repo, model, window):
    model.script = {"reviewer": [rewrite("README.md", "both\n"), answer("Both are wanted.")]}
    screen = window("run", "--plan", repo.plan_file(*CLASH))
    screen.shows("accept the recommendation")
    assert "-one\n+both" in screen.visible
    assert "The Reviewer recommends merged: Both are wanted." in screen.visible

    screen.type("d\r")
    screen.shows("What two (b) changed")
    screen.type("e\r")
    screen.shows("Conflict markers are left")
    screen.type("m\r")
    screen.exits(0)
    assert repo.files(repo.system().status().plan.branch)["README.md"] == "both\n"


def test_a_semantic_conflict_says_what_keeping_a_side_drops(repo, window):
    subtasks = command("one", "touch 1"), command("two", "touch 2"), command("three", "touch 3", "two")
    screen = window("run", "--plan", repo.plan_file(*subtasks), "--review", "off", "--check", "! ls 1 2")
    screen.shows("keep one: drop two and what builds on it (three)")
    screen.type("a\r")
    screen.exits(4)
    assert repo.files(repo.system().status().plan.branch).keys() == {"README.md", "1"}


def test_a_question_can_be_left_or_ended_or_interrupted_and_comes_back(repo, window):
    screen = window("run", "--plan", repo.plan_file(*CLASH), "--review", "off")
    screen.shows("decide later")
    screen.type("l\r")
    screen.exits(3)
    assert "plait resolve" in screen.visible

    for key, status in (("\x04", 3), ("\x03", 130)):
        screen = window("resume")
        screen.shows("decide later")
        screen.type(key)
        screen.exits(status)
        assert "plait resume" in screen.visible
        assert "decide later" not in screen.visible


def test_a_budget_pause_takes_a_new_total(repo, window):
    screen = window("run", "--plan", repo.plan_file(agent("A")), "--budget", "10")
    screen.asks("The budget")
    screen.type("5\r")
    screen.shows("must be above 10")
    screen.type("50,000\r")
    screen.exits(0)
    assert repo.system().status().tokens.budget == 50_000


def test_a_long_plan_fits_a_small_window_without_colour(repo, model, window):
    model.script = {"宽宽宽宽宽宽宽宽宽宽": [answer("never", gate=threading.Event())]}
    subtasks = [agent("宽宽宽宽宽宽宽宽宽宽"), *(agent(f"later-{n}", "宽宽宽宽宽宽宽宽宽宽") for n in range(30))]
    screen = window("run", "--plan", repo.plan_file(*subtasks), columns=44, rows=10, NO_COLOR="1")
    screen.shows("running")
    assert "0/31 done" in screen.visible
    assert re.search(r"… and \d+ pending", screen.visible)
    assert screen.everything.count("0/31 done") == 1
    assert not re.search(rb"\x1b\[(\d+;)*[349]\d(;\d+)*m", screen.raw)

    screen.type("\x03")
    screen.exits(130)
