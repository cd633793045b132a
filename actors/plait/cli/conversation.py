"""`plait` with no command: requests and commands, one after another, in one conversation.

Each line runs as a command of its own would, with its own `System`. So no plan is held while the prompt waits, and
Ctrl-C leaves a plan exactly as it does in `plait run`.
"""

import re
import shlex
import signal
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import click

from plait.adapters.project import Project, default_home
from plait.cli import delivering, reading, steering
from plait.cli.default_plan import plan_to_continue, plan_with_work
from plait.cli.endings import ExitStatus, status_of
from plait.cli.following import follow_to_the_end
from plait.cli.layout import columns, indented, one_line
from plait.cli.options import Invocation
from plait.cli.output import say
from plait.cli.request_prompt import RequestPrompt
from plait.core.wording import states
from plait_protocol.errors import UsageError

_USUAL = {
    "diff": ("[PATH...]", "see the change"),
    "apply": ("", "merge it into your checkout"),
    "drop": ("ID", "take a subtask out, and check the rest"),
    "redo": ("ID [TEXT]", "have a subtask done again, with guidance"),
    "resume": ("[--retry]", "carry on with a plan that has stopped"),
    "cancel": ("", "end a plan that is unfinished"),
    "status": ("", "see where the plan stands"),
    "new": ("", "begin another conversation, from your checkout"),
    "quit": ("", "leave; so does Ctrl-D"),
}
_OWN = ("new", "quit", "exit", "help")
# By default, these mean the last plan that ran.
_ABOUT_WORK = (reading.diff, steering.redo, steering.pick, steering.drop, delivering.apply, delivering.pr)
_ADVISED_GIT = re.compile(  # the git commands that Plait's own messages advise, which can be pasted at the prompt
    r"git (branch -[mD] |revert [0-9a-f]{7}|switch -$|fetch --unshallow|init$|add -A|diff --binary |hook run )"
)


class Conversation:
    def __init__(self, program: click.Group, invoked: Invocation, continued: bool) -> None:
        self._program, self._invoked, self._continued = program, invoked, continued
        self._id: str | None = None  # None until the conversation's first request
        self._plan_id: str | None = None  # the default plan: the newest that was not just a question
        self._work_id: str | None = None  # the default plan for commands about finished work
        self._subtask_ids: set[str] = set()

    def hold(self) -> None:
        with self._turn():
            system = self._invoked.system()
            system.settings()  # report a faulty settings file before a request is typed
            if self._continued:
                newest = plan_to_continue(system)
                self._id = newest.conversation_id
                say(f"This follows plan {newest.id}: {one_line(newest.request)}")
        prompt = RequestPrompt(Project.find(self._invoked.folder, default_home()).prepare_state() / "history")
        say("Say what you want done, or ask about the project. /help lists the commands, and Ctrl-D leaves.")
        while True:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # the last command may have changed both handlers
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(ExitStatus.INTERRUPTED))
            try:
                status_of(self._find_plan)
                say("")
                if not self._take(prompt.read(self._completions())):
                    return
            except KeyboardInterrupt:
                say("Ctrl-D or /quit leaves.")
            except EOFError:
                return

    def _take(self, line: str) -> bool:
        """Acts on one line. Returns False if the user wants to leave."""
        names = "|".join(map(re.escape, self._program.commands))
        command = re.fullmatch(rf"(?s)(?:/([\w-]+)|plait +({names})|(exit|quit|help)\Z)(?:\s+(.*))?", line)
        name = command and (command[1] or command[2] or command[3])
        if name in ("quit", "exit"):
            return False
        if name == "help":
            say(_help(self._program))
        elif name == "new":
            self._id = None
            say("The next request begins another conversation.")
        elif command and name:
            status_of(partial(self._run, name, command[4] or "", as_in_a_shell=bool(command[2])))
        elif line.startswith("!") or _ADVISED_GIT.match(line):
            subprocess.run(["sh", "-c", line.removeprefix("!")], cwd=self._invoked.folder)
        elif line:
            status_of(partial(self._request, line))
        return True

    def _request(self, text: str) -> int:
        with self._turn():
            invoked = replace(self._invoked, conversation=self._invoked)
            system = invoked.system()
            plan_id = system.submit(text, conversation_id=self._id)
            self._id = system.status(plan_id).plan.conversation_id
            return follow_to_the_end(invoked, system, plan_id)

    def _run(self, name: str, rest: str, *, as_in_a_shell: bool) -> int | None:
        if name not in self._program.commands:
            raise UsageError(f"There is no command /{name}. /help lists them.")
        command = self._program.commands[name]
        arguments = _split(rest) if as_in_a_shell else _arguments(command, rest)
        plan_id = self._work_id if command in _ABOUT_WORK else self._plan_id
        defaults = {"plan": plan_id} if plan_id else {}
        parent = click.get_current_context()
        with command.make_context(name, arguments, parent, obj=self._invoked, default_map=defaults) as context:
            if name == "resume" and self._id is None:  # a follow-up is to build on what is resumed
                self._id = self._invoked.system().status(context.params["plan"]).plan.conversation_id
            if name == "run" and self._id and context.params["continued"]:
                context.meta["conversation"] = self._id
            with self._joining_a_new_plan() if name in ("run", "merge") else nullcontext():
                status: int | None = command.invoke(context)
            return status

    @contextmanager
    def _joining_a_new_plan(self) -> Iterator[None]:
        """If the block starts a plan, later requests go to that plan's conversation, even after Ctrl-C."""
        before = [plan.id for plan in self._invoked.system().plans(1)]
        try:
            yield
        finally:
            for newest in self._invoked.system().plans(1):
                if newest.id not in before:
                    self._id = newest.conversation_id

    def _find_plan(self) -> None:
        self._plan_id, self._work_id, self._subtask_ids = None, None, set()
        if self._id is None:
            return
        with self._turn():
            system = self._invoked.system()
            reports = map(system.status, reversed(system.conversation(self._id).plan_ids))
            if report := next((report for report in reports if not states.is_answered(report.plan)), None):
                self._plan_id, self._work_id = report.plan.id, plan_with_work(system, report.plan.id)
                self._subtask_ids = {one_line(s.id) for s in system.status(self._work_id).subtasks}

    def _completions(self) -> dict[str, set[str]]:
        names = (*_OWN, *self._program.commands)
        of_subtasks = [command.name for command in steering.CHANGES if "id" in _argument_names(command)]
        return {f"/{name}": self._subtask_ids if name in of_subtasks else set() for name in names}

    def _turn(self) -> click.Context:
        """A context for one line. A `System` that is opened inside the context closes with it."""
        return click.Context(self._program, parent=click.get_current_context())


def _argument_names(command: click.Command) -> list[str | None]:
    return [parameter.name for parameter in command.params if isinstance(parameter, click.Argument)]


def _arguments(command: click.Command, rest: str) -> list[str]:
    """An argument named `text` is prose, and needs no quoting."""
    if "text" not in (names := _argument_names(command)) or rest.startswith(("-", "'", '"')):
        return _split(rest)
    return ["--", *rest.split(maxsplit=names.index("text"))]


def _split(words: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"\s\s# .*", "", "  " + words))  # a line of advice is pasted with its comment
    except ValueError as error:
        raise UsageError(f"{error}. Quote arguments as in a shell.") from None


def _help(program: click.Group) -> str:
    return "\n".join(
        [
            "A request builds on the work so far. Alt-Enter, or \\ and Enter, starts a new line in it.",
            "Ctrl-C interrupts a plan, and comes back here. These act on the conversation's last plan:",
            indented(columns((f"/{name} {shape}", meaning) for name, (shape, meaning) in _USUAL.items())),
            "Each takes what it takes in a shell, such as --help. So do these:",
            indented(textwrap.fill(" ".join(f"/{name}" for name in program.commands if name not in _USUAL), 78)),
            "A line that starts with ! runs in a shell.",
        ]
    )
