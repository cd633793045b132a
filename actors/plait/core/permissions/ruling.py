"""Decides whether a shell command may run, must wait for a person, or is denied.

`shell_words.parse` breaks the command into *parts*: every simple command that it would run, also inside substitutions
and wrappers such as `sudo`. One part is enough to deny the whole command, by matching a deny rule or by changing git
state that all worktrees share. Otherwise the command runs if every part only reads, if a sandbox confines it, or if
allow rules cover each part that does more than read. In all other cases a person is asked.

Doubt must lead to asking, never to running unconfined. So deny rules match loosely and allow rules strictly, and a
command that the parser did not fully understand runs unasked only in a sandbox, and only if there is no deny rule.
"""

import posixpath
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from plait.core.permissions import git_commands, programs, wrappers
from plait.core.permissions.arguments import Words, is_literal, may_lead_outside
from plait.core.permissions.shell_words import SimpleCommand, parse
from plait_protocol.values import AllowedBy, Risk

MAX_COMMAND = 100_000  # characters, in an agent's command

_HARMLESS_VARIABLES = frozenset({"LANG", "LC_ALL", "TZ", "NO_COLOR", "CI"})
_UNSAFE_VARIABLES = frozenset({"PATH", "CDPATH", "HOME", "IFS", "ENV", "BASH_ENV", "SHELLOPTS", "PS4"})
_UNSAFE_PREFIXES = ("LD_", "DYLD_", "GIT_CONFIG", "GIT_DIR", "GIT_WORK_TREE", "GIT_EXTERNAL", "GIT_SSH")
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")
_PRIVATE_WHEN_CONFINED = (SimpleCommand(("git", "stash")),)


class Ruling(NamedTuple):
    verdict: Literal["allow", "ask", "deny"]
    risk: Risk
    allowed_by: AllowedBy | None = None
    why: str = ""
    kinds: tuple[str, ...] = ()  # the allow rules that `--always` would add; empty if none is safe to add

    @property
    def denial(self) -> str:
        """The tool result that tells the agent why its call was denied."""
        return f"denied: {self.why}. Find another way."


def rule_on(command: str, *, confined: bool, allow: Sequence[str] = (), deny: Sequence[str] = ()) -> Ruling:
    """Rules on every part of `command`. A rule is the words that a part starts with, such as `npm test`."""
    if len(command) > MAX_COMMAND:
        why = f"it is over the limit of {MAX_COMMAND:,} characters; write the long part to a file"
        return Ruling("deny", "high", None, why)
    script = parse(command)
    allowed = _rules(allow)
    if refusal := _refusal(script.commands, [*allowed, *_PRIVATE_WHEN_CONFINED] if confined else allowed, _rules(deny)):
        return Ruling("deny", "high", None, refusal)
    if not script.understood and (deny or not confined):  # the command could hide something that a rule forbids
        return Ruling("ask", "high", None, "what it would run cannot be told from its text")

    acting = [part for part in script.commands if not _only_reads(part)]
    if script.understood and not acting:
        return Ruling("allow", "low", "read_only", "it only reads inside the worktree")

    risk: Risk = "high" if any(map(_danger, acting)) or not script.understood else "medium"
    if confined:
        return Ruling("allow", risk, "sandbox", "the sandbox confines it")

    uncovered = [part for part in acting if not any(_covers(rule, part) for rule in allowed)]
    if not uncovered:
        return Ruling("allow", risk, "rule", "an allow rule covers it")

    why = next(filter(None, map(_danger, uncovered)), "it would run outside a sandbox")
    return Ruling("ask", risk, None, why, _kinds(uncovered) if risk == "medium" else ())


def _rules(texts: Sequence[str]) -> list[SimpleCommand]:
    return [SimpleCommand(words) for words in map(_rule_words, texts) if words]


def _rule_words(text: str) -> Words:
    try:
        return tuple(shlex.split(text))
    except ValueError:  # An unclosed quote must not switch a deny rule off.
        return tuple(text.split())


def _refusal(parts: Sequence[SimpleCommand], allow: list[SimpleCommand], deny: list[SimpleCommand]) -> str | None:
    for part in parts:
        for rule in deny:
            if _forbids(rule, part):
                return f"the deny rule `{shlex.join(rule.words)}` forbids it"
        # Only an allow rule that names the shared change lifts this refusal: `git push` does, `git` does not.
        if (why := _why_shared(part)) and not any(_why_shared(rule) and _starts(rule, part) for rule in allow):
            return why
    return None


def _why_shared(part: SimpleCommand) -> str | None:
    return git_commands.why_shared(part.arguments) if part.program == "git" else None


def _forbids(rule: SimpleCommand, part: SimpleCommand) -> bool:
    """Whether a deny rule matches `part`, whatever path or launcher starts the program."""
    ruled, prefix = programs.canonical(rule.program, rule.arguments)
    program, arguments = programs.canonical(part.program, part.arguments)
    as_written = rule.program == part.program and part.arguments[: len(rule.arguments)] == rule.arguments
    return as_written or (ruled == program and _begins_with(prefix, program, arguments))


def _starts(rule: SimpleCommand, part: SimpleCommand) -> bool:
    """Whether `part` starts with an allow rule. The program must be spelled the same: `./npm` is not `npm`."""
    return rule.words[:1] == part.words[:1] and _begins_with(rule.arguments, part.program, part.arguments)


def _begins_with(prefix: Words, program: str, arguments: Words) -> bool:
    return prefix in (arguments[: len(prefix)], programs.from_subcommand(program, arguments)[: len(prefix)])


def _covers(rule: SimpleCommand, part: SimpleCommand) -> bool:
    """Whether an allow rule permits `part`. The rule must name any danger: trusting `rm` is not trusting `rm -rf`."""
    return _starts(rule, part) and _danger(part) in (None, _danger(rule))


def _kinds(parts: Sequence[SimpleCommand]) -> tuple[str, ...]:
    """The allow rules that would cover `parts`. Empty if any such rule would allow more than it seems to."""
    rules = [SimpleCommand(programs.kind(part.words) if part.words else ()) for part in parts]
    for rule, part in zip(rules, parts, strict=True):
        if not rule.words or not all(map(is_literal, rule.words)) or _danger(rule) or not _starts(rule, part):
            return ()
    return tuple(dict.fromkeys(shlex.join(rule.words) for rule in rules))


def _only_reads(part: SimpleCommand) -> bool:
    if part.writes or _is_outside(part.folder) or any(map(may_lead_outside, part.reads)):
        return False
    if not all(name in _HARMLESS_VARIABLES or (name.isidentifier() and name.islower()) for name in part.variables):
        return False
    if not part.words:
        return True
    if posixpath.dirname(part.words[0]) not in _SYSTEM_FOLDERS:
        return False
    is_harmless = wrappers.only_wraps if part.wraps else programs.only_reads
    return is_harmless(part.program, part.arguments)


def _danger(part: SimpleCommand) -> str | None:
    for name in part.variables:
        if name in _UNSAFE_VARIABLES or name.startswith(_UNSAFE_PREFIXES):
            return f"setting {name} changes what other commands do"
    for path in part.writes:
        if may_lead_outside(path) or _is_outside(part.folder) or ".git" in path.split("/"):
            return f"writing to {path} may reach outside the worktree's files"
    danger = programs.danger(part.program, part.arguments)
    return f"`{part.program}` {danger}" if danger else _why_shared(part)


def _is_outside(folder: str | None) -> bool:
    return folder is None or may_lead_outside(folder)
