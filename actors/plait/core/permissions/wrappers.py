"""Programs that run another command, and how to find that command among their arguments."""

from itertools import takewhile

from plait.core.permissions.arguments import Computed, Words, has_flag, is_literal, split_options

SHELLS = frozenset({"sh", "bash", "dash", "ksh", "zsh"})

# Each wrapper, with its options that take a value.
_WRAPPERS = {
    "builtin": "",
    "command": "",
    "doas": "-u -C",
    "env": "-u --unset -C --chdir",
    "exec": "-a",
    "nice": "-n --adjustment",
    "nohup": "",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group",
    "time": "-f -o --format --output",
    "timeout": "-k -s --kill-after --signal",
    "xargs": "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs",
}

# The options with which a wrapper only runs its command. Any other option may write a file or change what runs.
_PLAIN_OPTIONS = {
    "builtin": "",
    "command": "",
    "env": "-u",
    "eval": "",
    "exec": "",
    "nice": "-n",
    "stdbuf": "-oL -eL -o0 -e0",
    "time": "-p",
    "timeout": "-k -s",
    "xargs": "-0 -r -n -n1 -I -I{}",
    "sh": "-c -e -u -x -ec -euc",
    "bash": "-c -e -u -x -ec -euc",
}

_FIND_ACTIONS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})


def wrapped_commands(program: str, arguments: Words) -> list[Words]:
    """The commands that `program` runs. Under `env` and `sudo`, a command may start with `NAME=value` words."""
    if program == "find":
        starts = [index + 1 for index, word in enumerate(arguments) if word in _FIND_ACTIONS]
        actions = [takewhile(lambda word: word not in (";", "+"), arguments[start:]) for start in starts]
        return [tuple(Computed(word) if "{}" in word else word for word in action) for action in actions]
    if program not in _WRAPPERS or (program == "command" and arguments[:1] in (("-v",), ("-V",))):
        return []
    options, inner = split_options(arguments, _WRAPPERS[program].split())
    if program == "env" and has_flag(options, "-S --split-string"):
        return [(Computed(" ".join(arguments)),)]
    if program == "timeout":
        inner = inner[1:]
    if program == "xargs" and inner:
        inner = (*_with_placeholders(inner, options), Computed("<input>"))
    return [inner] if inner else []


def _with_placeholders(command: Words, options: Words) -> Words:
    """Marks as `Computed` the words in which `xargs -I` puts its input."""
    for option, following in zip(options, (*options[1:], ""), strict=False):
        if option.startswith(("-I", "-i")):
            placeholder = option[2:] or (following if option == "-I" else "{}")
            return tuple(Computed(word) if placeholder in word else word for word in command)
    return command


def wrapped_script(program: str, arguments: Words) -> str | None:
    """The shell text that `sh -c`, `eval` or `trap` runs."""
    if program == "eval":
        return " ".join(arguments) if all(map(is_literal, arguments)) else Computed(" ".join(arguments))
    options, rest = split_options(arguments, ("-o", "-O", "-eo", "-euo", "-euxo"))
    if rest and (program == "trap" or (program in SHELLS and has_flag(options, "-c"))):
        return rest[0]
    return None


def only_wraps(program: str, arguments: Words) -> bool:
    """Whether a program that runs another command does nothing else, so that only that command needs judging."""
    if program not in _PLAIN_OPTIONS:
        return False
    options, rest = split_options(arguments, _WRAPPERS.get(program, "").split())
    own = (*options, *rest[:1]) if program == "timeout" else options
    plain = _PLAIN_OPTIONS[program].split()
    return all(is_literal(word) and (word in plain or not word.startswith("-")) for word in own)
