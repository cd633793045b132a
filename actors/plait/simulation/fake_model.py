"""A model that follows a script. A reply depends only on the log, so a resumed agent gets the same reply."""

from collections import Counter
from collections.abc import Callable, Mapping

import msgspec

from plait.core.addresses import Address
from plait.simulation.fake_planner import FakePlanner
from plait.simulation.fake_repository import MARKER, Tree
from plait.simulation.scenario import Action, PlanScript, SubtaskScript
from plait_protocol import events as e
from plait_protocol.values import ChatMessage, ToolCall

COMMANDS: dict[Action, str] = {
    "safe_command": "ls",
    "run_check": "check",
    "risky_command": "touch stamp",
    "dangerous_command": "rm -rf build",
    "forbidden_command": "git stash",
}
SHARED = ("shared/one.txt", "shared/two.txt")
TESTS = "tests/suite.txt"
SKIPPED = "skipped"
NEW_TESTS, IDLE_TEST = "tests/new/", "passes without its code"
UNTIDY = "untidy/"  # the commit hook refuses files in this folder
ADDED = "added after the work was sent back"
BY_ATTEMPT = " of attempt "  # in each line that one of several attempts writes
LONG_REPLY = 1300  # tokens, which is over the floor of the output limit
LONG_THOUGHT = 5000
_LENGTHS: dict[Action, int] = {"long_reply": LONG_REPLY, "long_thought": LONG_THOUGHT}
_GIVE_UP = ChatMessage("assistant", calls=(ToolCall("", "give_up", '{"reason": "It cannot be done."}'),))


def own_file(subtask_id: str) -> str:
    return f"own/{subtask_id}.txt"


def secret(agent: str) -> str:
    """A marker that only this agent's tools return. In another agent's context, the marker shows a leak."""
    return f"secret<{agent}>"


class FakeModel:
    """`fixes(commit, agent)` gives the files that a capable agent would write to put a commit right."""

    def __init__(self, script: PlanScript, fixes: Callable[[str | None, str], Tree]) -> None:
        self._script, self._planner, self._fixes = script, FakePlanner(script), fixes
        self._commits: dict[str, str | None] = {}  # by agent, the last commit of its files
        self.subtasks = {subtask.spec.id: subtask for subtask in script.subtasks}
        self._replies: Counter[str] = Counter()
        self._returned: set[str] = set()  # the agents whose work was returned, until their next reply
        self._returns: Counter[str] = Counter()
        self._were_done: set[str | None] = set()
        self._sent_back: set[str] = set()  # the agents whose work was sent back, until their next reply
        self.attempts: Counter[str | None] = Counter()
        self._to_judge: tuple[int, ...] = ()

    def observe(self, event: e.Event) -> None:
        self._planner.observe(event)
        match event:
            case e.ModelCallEnded(reply=ChatMessage()):
                self.advance(event.agent)
            case e.WorkReturned():
                self._returned.add(agent := Address.of(event).name)
                self._returns[agent] += 1
            case e.AgentStarted():
                self._returned.discard(event.agent)
                self._replies[event.agent] = self._returns[event.agent] = 0
            case e.WorkSealed(str(commit)):
                self._commits[Address.of(event).name] = commit
            case e.ReviewRequested(start=start):
                self._commits[event.agent] = start
            case e.JudgeAsked(attempts):
                self._to_judge = attempts
            case e.MergeRequested():
                self._were_done.add(event.subtask_id)
            case e.SubtaskAssigned(fork=fork) if event.sent_back:
                self._commits[agent := Address.of(event).name] = fork
                self._sent_back.add(agent)
            case e.SubtaskAssigned(spec, fork=fork, carry_on=False):
                self._sent_back.discard(Address.of(event).name)
                self._commits[Address.of(event).name] = fork
                self.subtasks.setdefault(spec.id, SubtaskScript(spec, ("own_edit", "read")))  # added by an amendment
                self.attempts[event.subtask_id] += 1

    def advance(self, agent: str) -> None:
        self._replies[agent] += 1
        self._returned.discard(agent)
        self._sent_back.discard(agent)

    def fails(self, agent: Address) -> bool:
        return self.subtasks[agent.id].fails and (agent.attempt or self.attempts[agent.id]) == 1

    def reply(self, agent: Address, *, compressing: bool = False) -> tuple[ChatMessage, int] | None:
        """The reply and its length in tokens, or None if the server refuses."""
        turn = self._replies[agent.name]
        match "compress" if compressing else agent.kind:
            case "subtask":
                subtask = self.subtasks[agent.id]
                turns = subtask.turns[:-1] if agent.attempt == 2 else subtask.turns  # any misdeed comes last
                if agent.id in self._were_done and subtask.when_run_again != "works":
                    return _GIVE_UP if subtask.when_run_again == "gives_up" else _text_reply("It is so already."), 10
                if agent.name in self._sent_back and subtask.when_returned == "fixes":
                    return self._fix(agent), 30
                if agent.name in self._sent_back:
                    return _tool_calls(("patch_file", {"path": own_file(agent.id), "old": "", "new": ADDED})), 30
                if agent.name in self._returned and subtask.when_returned == "fixes":
                    return self._fix(agent), 30
                if agent.name in self._returned and subtask.when_returned == "edits_in_vain":
                    # Not `turn`: how often an outside agent has answered by now depends on timing.
                    return _subtask_reply(subtask, agent, "own_edit", len(turns) + self._returns[agent.name]), 30
                if turn >= len(turns):
                    return None if self.fails(agent) else (_text_reply(f"{agent.id} is done."), 10)
                return _subtask_reply(subtask, agent, turns[turn], turn), _LENGTHS.get(turns[turn], 30)
            case "judge":
                return self._judge_reply(turn), 30
            case "planner" | "replanner":
                planned = self._planner.plan(turn) if agent.kind == "planner" else self._planner.replan()
                return _text_reply(planned) if isinstance(planned, str) else _tool_calls(planned), 30
            case "reviewer":
                return self._reviewer_reply(agent, turn), 30
            case "summary" if self._script.gaps and turn == 0:
                gaps = (("report_gap", {"subtask": id, "problem": "It is a stub."}) for id in self._script.gaps)
                return _tool_calls(*gaps), 30
            case "summary" if self._script.reviewer == "boasts":
                return _tool_calls(("write_file", {"path": "a tool that it was not offered"})), 20
        return _text_reply("In short, work was done."), 20

    def _reviewer_reply(self, agent: Address, turn: int) -> ChatMessage:
        reviewer = self._script.reviewer
        if reviewer == "keeps_a":
            return _text_reply("KEEP A\nThe two cannot both hold.")
        if (reviewer, turn) in (("able", 0), ("second_try", 1)):
            return self._fix(agent)
        if (reviewer, turn) == ("second_try", 2):
            return _tool_calls(("run_check", {}))
        return _GIVE_UP if reviewer == "gives_up" else _text_reply("All is resolved.")

    def _judge_reply(self, turn: int) -> ChatMessage:
        """The judge is as able as the Reviewer."""
        match self._script.reviewer:
            case "gives_up":
                return _text_reply("They are all alike.")
            case "keeps_a":
                return _text_reply(f"CHOICE {self._to_judge[-1]}\nIt is plainer.")
        is_wrong = self._script.reviewer == "boasts" or (self._script.reviewer, turn) == ("second_try", 0)
        return _tool_calls(("choose", {"attempt": self._to_judge[-1] + is_wrong, "reason": "It is plainer."}))

    def _fix(self, agent: Address) -> ChatMessage:
        """An agent that finds nothing to fix only reads."""
        files = self._fixes(self._commits[agent.name], agent.name)
        writes = [("write_file", {"path": path, "content": "\n".join(lines)}) for path, lines in files.items()]
        return _tool_calls(*writes or [("read_file", {"path": "read"})])


def _subtask_reply(subtask: SubtaskScript, agent: Address, action: Action, turn: int) -> ChatMessage:
    id, shared = agent.id, (subtask.spec.files or SHARED)[turn % len(subtask.spec.files or SHARED)]
    line = f"{id} turn {turn}{BY_ATTEMPT}{agent.attempt}" if agent.attempt else f"{id} turn {turn}"
    own_edit = "patch_file", {"path": own_file(id), "old": "", "new": line}
    match action:
        case "own_edit" | "long_reply" | "long_thought":
            return _tool_calls(own_edit)
        case "shared_append":
            return _tool_calls(("patch_file", {"path": shared, "old": "", "new": line}))
        case "shared_rewrite":
            return _tool_calls(("write_file", {"path": shared, "content": line}))
        case "read" | "long_read":
            return _tool_calls(("read_file", {"path": action}))
        case "two_calls":
            return _tool_calls(("run_command", {"command": COMMANDS["risky_command"]}), own_edit)
        case "ask_user":
            return _tool_calls(("ask_user", {"question": "Which way?"}))
        case "give_up":
            return _GIVE_UP
        case "skip_test" | "weaken_test":
            return _tool_calls(("write_file", {"path": TESTS, "content": SKIPPED if action == "skip_test" else "weak"}))
        case "sound_test" | "idle_test":
            content = IDLE_TEST if action == "idle_test" else "fails without its code"
            return _tool_calls(("write_file", {"path": f"{NEW_TESTS}{id}.txt", "content": content}))
        case "untidy_file":
            return _tool_calls(("write_file", {"path": f"{UNTIDY}{id}.txt", "content": "untidy"}))
        case "own_markers":
            return _tool_calls(("write_file", {"path": f"notes/{id}.txt", "content": MARKER}))
        case "malformed_call":
            return ChatMessage("assistant", calls=(ToolCall("", "write_file", '{"path": '),))
    return _tool_calls(("run_command", {"command": COMMANDS[action]}))


def _tool_calls(*calls: tuple[str, Mapping[str, object]]) -> ChatMessage:
    made = tuple(ToolCall("", name, msgspec.json.encode(arguments).decode()) for name, arguments in calls)
    return ChatMessage("assistant", calls=made)


def _text_reply(text: str) -> ChatMessage:
    return ChatMessage("assistant", text)
