import stat
import threading

from support.model_server import answer, use

ANSWER = [use("answer", text="It is a sample.")]


def writes(name):
    return [use("write_file", path=name, content=name), answer(f"wrote {name}")]


def say(screen, line, then):
    """Types a line at the prompt, and waits for what comes of it."""
    screen.until(lambda: screen.visible.endswith("plait>"))
    before = screen.everything.count(then)
    screen.type(f"{line}\r")
    screen.until(lambda: screen.everything.count(then) > before)


def test_a_conversation_goes_from_a_request_to_the_checkout(repo, model, window):
    subtasks = [{"id": name, "intent": f"Write {name}"} for name in "ab"]
    model.script = {"planner": [use("submit_plan", subtasks=subtasks)], "a": writes("a"), "b": writes("b")}
    screen = window("--check", "test -f a")
    say(screen, "Write a\\\rand\x1b\r\x1b[200~b\rplease\x1b[201~", "accept the plan")
    screen.asks("The plan")
    screen.type("y")
    screen.shows("/apply")
    assert repo.system().status().plan.request == "Write a\nand\nb\nplease"

    say(screen, "/drop b", "not in full")
    say(screen, "/redo a Don't hurry", "/redo b TEXT")
    assert "Don't hurry" in model.asked("a")[-1].prompt
    model.script["planner"] = ANSWER
    say(screen, "/etc/hosts: what is it?", "│ It is a sample.")
    say(screen, "/diff a", "+++ b/a")
    say(screen, "/dif", "There is no command /dif")
    say(screen, "plait apply   # merge it", "Changed files")
    asked = len(model.requests)
    say(screen, "plait clean", "idle worktree")
    say(screen, "git branch -D nowhere", "not found")
    say(screen, "plait merge nowhere", "There is no branch")
    assert len(model.requests) == asked
    say(screen, "plait run --continue And now?", "│ It is a sample.")
    say(screen, "/help", "/redo ID")
    screen.until(lambda: screen.visible.endswith("plait>"))
    screen.type("\x04")
    screen.exits(0)
    assert repo.files("HEAD").keys() == {"README.md", "a"}
    assert len({plan.conversation_id for plan in repo.system().plans()}) == 1
    assert repo.system().plans()[2].check_command == "test -f a"


def test_a_conversation_outlives_interrupts_and_refusals_and_keeps_a_private_history(repo, model, window, tmp_path):
    gate = threading.Event()
    model.script = {"main": [writes("a")[0].but(gate=gate), answer("wrote a")]}
    screen = window("--no-planning")
    say(screen, "Write a", "running")
    screen.type("typed ahead\r")
    screen.type("\x03")
    screen.shows("Interrupted")
    say(screen, "Write b", "has not ended")
    say(screen, "half\x03", "Ctrl-D or /quit")
    gate.set()
    say(screen, "/resume", "/apply")
    screen.until(lambda: screen.visible.endswith("plait>"))
    screen.type("/quit\r")
    screen.exits(0)
    assert [plan.request for plan in repo.system().plans()] == ["Write a"]
    assert stat.S_IMODE(next(tmp_path.glob("home/projects/*/history")).stat().st_mode) == 0o600

    screen = window("--continue")
    screen.until(lambda: screen.visible.endswith("plait>"))
    screen.type("\x12Write")
    screen.shows("Write b")
    screen.process.terminate()
    screen.exits(130)


def test_with_no_terminal_there_is_only_the_help(repo):
    assert "Run a plan:" in repo.plait(status=2).stderr
    assert "belongs after the command" in repo.plait("--model", "m", "run", "Do it", status=2).stderr
