"""The plans that the Plait of commit 660cc5f was made to leave unfinished, and how each of them must go on.

`tests/runtime/journals/record.py` stores a story by typing its `past` into that release. A test unpacks the project,
types the story's `then` into today's Plait, and compares all the work that follows with the story's `After`.

Shell commands and checks begin with `note WORD`, a program on PATH by which the test counts their runs.
"""

import json
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from support.model_server import answer, rewrite, together, use


class At(NamedTuple):
    """A moment in a run: `before` or `after` the `nth` effect of this type whose JSON has `text`.

    The effect's result is never reported. Plait `gets` a signal, or a command from another process.
    """

    when: str
    effect: str
    text: str = ""
    nth: int = 1
    gets: str = "SIGKILL"


@dataclass
class After:
    """All that today's Plait does with a stored plan, and where the plan ends."""

    files: dict[str, str]  # on the plan branch, where they differ from the base
    asked: str = ""  # the model calls, each as speaker:turn
    tools: str = ""  # the tool calls that start
    noted: str = ""  # the shell commands and checks that run
    landed: str = ""
    failed: dict[str, str] = field(default_factory=dict)  # the reason, by subtask
    end: str = "done"  # or why the plan failed, or what it waits for


@dataclass
class Story:
    past: list[str | At]  # command lines, each followed by the moments at which it is disturbed
    after: After
    subtasks: list[dict] = field(default_factory=list)  # PLAN in a command line is the file that has these
    script: dict = field(default_factory=dict)
    waits: str = ""  # what a resume alone still waits for
    then: str = ""  # the command line that comes before the resume. ID is whatever waits
    resume: dict = field(default_factory=dict)  # the arguments of that resume
    config: str = ""  # the user's own settings
    outside: dict = field(default_factory=dict)  # the turns of `support.acp_agent`

    @property
    def script_after_faults(self):
        return {speaker: [turn.but(faults=()) for turn in turns] for speaker, turns in self.script.items()}


def configure(story, folder):
    """Writes the user's settings, and the outside agent's script."""
    for name in ("agent", "config/plait"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    program = json.dumps([sys.executable, str(Path(__file__).with_name("acp_agent.py")), str(folder / "agent")])
    (folder / "config/plait/config.toml").write_text(f"{story.config}[agents.mine]\ncommand = {program}\n")
    habits = {"loads": True, "logged_in": True, "cancelled_at": 0, "version": "1", "thinks_first": False, "offers": {}}
    (folder / "agent/script.json").write_text(json.dumps({"turns": story.outside, **habits}))


def command_line(line, report):
    """Its words, with the last approval, question or conflict of a report's JSON in place of ID."""
    asked = [each["id"] for kind in ("approvals", "questions", "conflicts") for each in report.get(kind, ())]
    return [asked[-1] if word == "ID" else word for word in shlex.split(line)]


BASE = {"app.py": "LIMIT = 1\n", "names.py": "import os\n", "s.txt": "colour = red\n\nsize = 1\n\nshape = round\n"}
RUN = "run --plan PLAN"
CHECKED = f"{RUN} --check 'note check'"
DONE = answer("Done.")


def agent(id, *deps, **fields):
    return {"id": id, "intent": f"Work on {id}", "deps": deps, **fields}


def command(id, run=None, *deps):
    return {"id": id, "run": f"note {id}; {run or f'echo {id} > {id}'}", "deps": deps}


def write(name):
    return use("write_file", path=name, content=f"{name}\n")


def patch(path, old, new):
    return use("patch_file", path=path, old=old, new=new)


def shell(line, **options):
    return use("run_command", command=line, **options)


def written(names):
    return {name: f"{name}\n" for name in names}


def planning(past, after, **rest):
    """The planner reads a file, and then plans one agent."""
    turns = [use("read_file", path="app.py"), use("submit_plan", subtasks=[{"id": "a", "intent": "Write a"}])]
    script = {"planner": turns + turns[1:], "a": [write("a"), DONE]}
    return Story(past, after, script=script | rest.pop("script", {}), **rest)


def one_agent(past, turns, after, **rest):
    return Story(past, after, [agent("a")], {"a": [*turns, DONE]}, **rest)


def three_commands(past, after, **rest):
    """`c` depends on `b`."""
    return Story(past, after, [command("a"), command("b"), command("c", None, "b")], **rest)


def file_conflict(flags, moments, after, **rest):
    """`a` and `b` each add an import to names.py, and `c` copies that file. Only the Reviewer's merge passes."""
    subtasks = [command(id, f"echo 'import {id}' >> names.py") for id in "ab"] + [command("c", "cp names.py c", "b")]
    script = {"reviewer": [rewrite("names.py", BOTH), answer("Both on one line.")]}
    check = """--check 'note check; test "$(wc -l < names.py)" -lt 3'"""
    return Story([f"{RUN} {check} {flags}", *moments], after, subtasks, script, **rest)


def failed_check(flags, moments, after, **rest):
    """Six subtasks each add a file, and the check fails where `b` meets `e`. The Reviewer's repair adds `fix`."""
    check = "--check 'note check; test -e fix -o ! -e b -o ! -e e'"
    subtasks, script = [command(id) for id in "abcdef"], {"reviewer": [write("fix"), answer("Fixed.")]}
    return Story([f"{RUN} {check} {flags}", *moments], after, subtasks, script, **rest)


def imports(text):
    return {"names.py": text, "c": text}


def before_turn(number, speaker="subtask/a", **options):
    return At("before", "CallModel", f'"agent":"{speaker}"', number + 1, **options)


BOTH = "import os\nimport a, b\n"
RAISE = patch("app.py", "1", "1 + 1")  # which would apply a second time
RAISED = {"app.py": "LIMIT = 1 + 1\n"}
BUILD = shell("note build; echo built >> out")
BUILT = {"out": "built\n"}
ASK = use("ask_user", question="Which name?")
MISSING = use("read_file", path="missing")
SERVE = shell("note serve; sleep 60", background=True, timeout=1)
PRICED = "[prices.scripted]\nprompt = 0\ncompletion = 1000\n"
TOKEN = "ghp_" + "a1B2c3" * 6  # made up
PLANNED = {"files": written("a"), "tools": "write_file", "landed": "a"}
OUTSIDE = [["edit", "first", "first\n"], ["run", "note build; echo built >> out"], ["say", "Done."]]

STORIES = {
    # Paused, or stopped with an error
    "paused-for-acceptance": planning(
        ["run 'Write a' --confirm-plan on"], After(**PLANNED, asked="a:0 a:1 summary:0"), waits="plan", then="accept"
    ),
    "paused-with-a-revision": planning(
        ["run 'Write a' --confirm-plan on", "revise 'Keep it short'"],
        After(written("a"), "a:0 a:1 planner:2 summary:0", "submit_plan write_file", landed="a"),
        resume={"settings": {"confirm-plan": "off"}},
    ),
    "paused-for-the-planners-question": planning(
        ["run 'Write a' --questions on"],
        After(written("a"), "a:0 a:1 planner:1 summary:0", "ask_user submit_plan write_file", landed="a"),
        script={"planner": [ASK, use("submit_plan", subtasks=[{"id": "a", "intent": "Write a"}])]},
        waits="question",
        then="answer ID a",
    ),
    "paused-for-a-question": one_agent(
        [f"{RUN} --questions on"],
        [RAISE, ASK, write("a")],
        After(RAISED | written("a"), "a:2 a:3", "ask_user write_file", landed="a"),
        waits="question",
        then="answer ID a",
    ),
    "paused-for-an-approval": one_agent(
        [RUN],
        [RAISE, BUILD],
        After(RAISED | BUILT, "a:2", "run_command", "build", "a"),
        waits="approval",
        then="approve ID",
    ),
    "paused-with-an-approval-given": one_agent(
        [RUN, "approve ID"], [RAISE, BUILD], After(RAISED | BUILT, "a:2", "run_command", "build", "a")
    ),
    "paused-with-an-approval-denied": one_agent(
        [RUN, "deny ID --reason 'Not now'"], [RAISE, BUILD], After(RAISED, "a:2", "run_command", landed="a")
    ),
    "paused-for-the-budget": one_agent(
        [f"{RUN} --budget 14000"],
        [RAISE.but(tokens=8000), write("a").but(tokens=2000)],
        After(RAISED | written("a"), "a:2", landed="a"),
        waits="budget",
        resume={"settings": {"budget": 100_000}},
    ),
    "paused-for-max-cost": one_agent(
        [f"{RUN} --max-cost 2"],
        [RAISE.but(tokens=1500), write("a")],
        After(RAISED | written("a"), "a:1 a:2", "write_file", landed="a"),
        waits="budget",
        resume={"settings": {"max-cost": 100}},
        config=PRICED,
    ),
    "paused-in-a-file-conflict": file_conflict(
        "--review off",
        [],
        After(imports("import os\nimport b\n"), "", "run_command", "c check", "b c"),
        waits="conflict",
        then="resolve ID b",
    ),
    "paused-with-a-recommendation": file_conflict(
        "", [], After(imports(BOTH), "", "run_command", "c check", "b c"), waits="conflict", then="resolve ID merged"
    ),
    "paused-with-a-side-chosen": file_conflict(
        "--review off", ["resolve ID a"], After(imports("import os\nimport a\n"), "", "run_command", "c check", "b c")
    ),
    "paused-after-blame": failed_check(
        "--review off",
        [],
        After(written("abcdf"), noted="check", landed="f", failed={"e": "dropped"}),
        waits="conflict",
        then="resolve ID a",
    ),
    "paused-with-a-repair": failed_check(
        "", [], After(written([*"abcdef", "fix"]), landed="1"), waits="conflict", then="resolve ID merged"
    ),
    "ended-on-a-failing-base": three_commands(
        [f"{RUN} --check 'note check; false'"],
        After(written("abc"), noted="other"),
        resume={"settings": {"check": "note other"}},
    ),
    "ended-with-a-failed-subtask": Story(
        [RUN],
        After(written("abc"), "", "run_command run_command", "b broken c", "b c"),
        [command("a"), command("b", "note broken && echo b > b"), command("c", None, "b")],
        resume={"retry": True},
    ),
    "ended-on-a-bad-key": one_agent(
        [RUN], [RAISE, write("a").but(faults=(401,))], After(RAISED | written("a"), "a:1 a:2", "write_file", landed="a")
    ),
    "cancelled": one_agent([RUN, before_turn(1, gets="cancel")], [RAISE], After(RAISED, "a:1", landed="a")),
    "interrupted": one_agent([RUN, before_turn(1, gets="SIGINT")], [RAISE], After(RAISED, "a:1", landed="a")),
    "dropped": three_commands(
        [CHECKED, "drop a"], After(written("bc"), noted="check", landed="b c", failed={"a": "dropped"})
    ),
    "to-be-redone": three_commands(
        [CHECKED, "redo b"], After(written("abc"), "", "run_command run_command", "b c", "b c")
    ),
    # Killed
    "killed-while-planning": planning(
        ["run 'Write a'", before_turn(1, "planner")],
        After(written("a"), "a:0 a:1 planner:1 summary:0", "submit_plan write_file", landed="a"),
    ),
    "killed-while-replanning": planning(
        ["run 'Write a'", before_turn(0, "replanner")],
        After(written("b"), "b:0 b:1 replanner:0 summary:0", "submit_plan write_file", "", "b"),
        script={
            "planner": [use("submit_plan", subtasks=[{"id": "a", "intent": "Write it"}])],
            "replanner": [use("submit_plan", subtasks=[{"id": "b", "intent": "Write it"}])],
            "a": [use("give_up", reason="No way.")],
            "b": [write("b"), DONE],
        },
    ),
    "killed-in-setup": one_agent(
        [f"{RUN} --setup 'note setup'", At("after", "OpenWorktree")],
        [write("a")],
        After(**PLANNED, asked="a:1", noted="setup"),
    ),
    "killed-in-a-model-call": one_agent(
        [RUN, before_turn(1)], [RAISE, write("a")], After(RAISED | written("a"), "a:1 a:2", "write_file", landed="a")
    ),
    "killed-in-a-backoff": one_agent(
        [RUN, At("before", "Sleep")], [RAISE, DONE.but(faults=(429,), retry_after=5)], After(RAISED, "a:1", landed="a")
    ),
    "killed-before-an-edit": one_agent([RUN, At("before", "UseTool")], [RAISE], After(RAISED, "a:1", landed="a")),
    "killed-after-an-edit": one_agent([RUN, At("after", "UseTool")], [RAISE], After(RAISED, "a:1", landed="a")),
    "killed-in-a-shell-command": one_agent(
        [f"{RUN} --yes", At("after", "RunCommand")],
        [together(BUILD, write("a"))],
        After(BUILT | written("a"), "a:1", "write_file", landed="a"),
    ),
    "killed-in-a-run-subtask": Story(
        [RUN, At("after", "RunCommand", "note b")],
        After(written("ab"), "", "run_command", "b", "b"),
        [command("a"), command("b", "echo b >> b", "a")],
    ),
    "killed-in-a-commit": one_agent([RUN, At("after", "CommitWorktree")], [RAISE], After(RAISED, landed="a")),
    "killed-in-verify": one_agent(
        [f"{CHECKED} --verify 'note verify'", At("before", "Check")],
        [RAISE],
        After(RAISED, noted="check verify", landed="a"),
    ),
    "killed-with-its-work-returned": one_agent(
        [f"{RUN} --verify 'note verify; test -e a || ! grep + app.py'", before_turn(2)],
        [RAISE, DONE, write("a")],
        After(RAISED | written("a"), "a:2 a:3", "write_file", "verify", "a"),
    ),
    "killed-in-a-merge": three_commands(
        [RUN, At("after", "Merge", nth=2)], After(written("abc"), "", "run_command", "c", "b c")
    ),
    "killed-before-the-branch-moved": Story(
        [RUN, At("before", "MoveBranch", nth=2)], After(written("a")), [command("a")]
    ),
    "killed-after-the-branch-moved": Story(
        [RUN, At("after", "MoveBranch", nth=2)], After(written("a")), [command("a")]
    ),
    "killed-in-the-check": three_commands([CHECKED, At("before", "Check")], After(written("abc"), noted="check")),
    "killed-in-a-candidates-check": file_conflict(
        "--review auto",
        [At("before", "Check", nth=2)],
        After(imports(BOTH), "reviewer:0 reviewer:1", "read_file run_command write_file", "c" + " check" * 3, "b c"),
    ),
    "killed-in-a-review": file_conflict(
        "--review auto",
        [before_turn(1, "reviewer/1")],
        After(imports(BOTH), "reviewer:1", "run_command", "c check check", "b c"),
    ),
    "killed-in-vetting": file_conflict(
        "--review auto",
        [At("after", "VetProposal", '"side_kept"')],
        After(imports(BOTH), "", "run_command", "c check check", "b c"),
    ),
    "killed-in-blame": failed_check(
        "--review auto",
        [At("before", "Check", nth=7)],
        After(written([*"abcdef", "fix"]), "reviewer:0 reviewer:1", "write_file", " ".join(["check"] * 6), "1"),
    ),
    "killed-in-blame-side-by-side": failed_check(
        "--review auto --check-parallel 3",
        [At("before", "Check", nth=6)],
        After(written([*"abcdef", "fix"]), "reviewer:0 reviewer:1", "write_file", " ".join(["check"] * 8), "1"),
    ),
    "killed-in-the-summary": planning(["run 'Write a'", before_turn(0, "summary")], After(written("a"), "summary:0")),
    "killed-while-stopping": one_agent(
        [RUN, before_turn(1, gets="cancel"), At("before", "CommitWorktree")], [RAISE], After(RAISED, "a:1", landed="a")
    ),
    "killed-while-a-subtask-stops": Story(
        [RUN, before_turn(1, gets="cancel --subtask a"), At("before", "CommitWorktree", "Work on a")],
        After(written("b"), failed={"a": "cancelled"}),
        [command("b"), agent("a", "b")],
        {"a": [RAISE, DONE]},
    ),
    "killed-after-a-drop": three_commands(
        [CHECKED, "drop a", "resume", At("after", "Merge", nth=2)],
        After(written("bc"), noted="check", landed="c", failed={"a": "dropped"}),
    ),
    "killed-in-a-redo": one_agent(
        [RUN, "redo a 'Once more'", "resume", before_turn(1)], [RAISE], After(RAISED, "a:1", landed="a")
    ),
    "killed-in-a-follow-up": Story(
        [RUN, "run --continue --no-planning 'Write b'", before_turn(0, "subtask/main")],
        After(RAISED | written("b"), "main:0 main:1", "write_file", landed="main"),
        [agent("a")],
        {"a": [RAISE, DONE], "main": [write("b"), DONE]},
    ),
    "killed-in-an-outside-agents-turn": Story(
        [f"{RUN} --yes", At("before", "FollowTurn", nth=5)],
        After(written(["first", "second"]) | BUILT, "", "patch_file", landed="a"),
        [agent("a", agent="mine")],
        outside={"Work on a": [[*OUTSIDE[:2], ["stall"]], [["edit", "second", "second\n"], ["say", "Done."]]]},
    ),
    "paused-for-an-outside-agents-approval": Story(
        [RUN],
        After(written(["first"]) | BUILT, "", "run_command", "build", "a"),
        [agent("a", agent="mine")],
        then="approve ID",
        outside={"Work on a": [OUTSIDE, OUTSIDE[1:]]},
    ),
    # With facts that the release kept only in the words of an event
    "told-of-an-overlap": Story(
        [f"{RUN} --parallel 1 --review off", before_turn(1, "subtask/b")],
        After(
            {"s.txt": "colour = green\n\nsize = 1\n\nshape = square\n"},
            "b:1 b:2",
            "patch_file patch_file",
            end="conflict",
        ),
        [command("a", "sed -i 's/red/green/; s/round/square/' s.txt"), agent("b")],
        {
            "b": [
                patch("s.txt", "red", "blue"),
                together(patch("s.txt", "blue", "teal"), patch("s.txt", "round", "flat")),
                DONE,
            ]
        },
    ),
    "told-of-circling": one_agent(
        [RUN, before_turn(7)],
        [RAISE, *[MISSING] * 12],
        After({}, "a:7 a:8 a:9", "read_file read_file read_file", failed={"a": "stuck"}, end="all_subtasks_failed"),
    ),
    "with-a-background-command": one_agent(
        [f"{RUN} --yes", before_turn(2)], [RAISE, SERVE], After(RAISED, "a:2", landed="a")
    ),
    "told-of-a-lost-background-command": one_agent(
        [f"{RUN} --yes", before_turn(2), "resume", before_turn(0)], [RAISE, SERVE], After(RAISED, "a:2", landed="a")
    ),
    "with-each-end-of-a-call": one_agent(
        [f"{RUN} --deny 'git push'", "deny ID", "resume --yes", At("after", "RunCommand", "note build", gets="cancel")],
        [together(RAISE, MISSING, shell("git push"), shell("note asked"), shell("exit 3"), BUILD, RAISE)],
        After(RAISED | BUILT, "a:1", landed="a"),
    ),
    "with-a-secret-in-history": Story(
        [RUN],
        After({"key": "gone\n", "kept": f"{TOKEN}kept\n"}),
        [
            command("a", f"for f in key kept; do echo {TOKEN[:9]}''{TOKEN[9:]}$f > $f; done; truncate -s 2M big"),
            command("b", "echo gone > key; rm big", "a"),
        ],
    ),
}
