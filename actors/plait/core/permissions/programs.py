"""What is known of common programs: which only read, and which can do lasting harm."""

import posixpath

from plait.core.permissions import git_commands
from plait.core.permissions.arguments import (
    Glob,
    Words,
    flag_value,
    has_flag,
    is_literal,
    may_lead_outside,
    operands,
    split_options,
)
from plait.core.permissions.wrappers import SHELLS

# Programs that only read, each with the flags that would make it write, run something or read files named elsewhere.
_READERS = {
    **dict.fromkeys(("basename", "cat", "cmp", "cut", "dirname", "echo", "false", "head", "nl", "pwd"), ""),
    **dict.fromkeys(("diff", "ls", "stat", "tail", "tr", "true", "uname", "which"), ""),
    "find": "-delete -exec -execdir -ok -okdir -fls -fprint -fprint0 -fprintf -files0-from -follow",
    "grep": "-R --dereference-recursive",
    "printf": "-v",
    "rg": "--pre --hostname-bin -z --search-zip -L --follow",
    "sort": "-o --output -T --temporary-directory --compress-program --files0-from",
    "test": "-v -R -eq -ne -lt -le -gt -ge",  # Arithmetic can run a substitution.
    "wc": "--files0-from",
}
_TAKE_NO_PATHS = frozenset({"echo", "printf", "tr", "basename", "dirname"})

# Package managers, with the flags that name the folder they work in.
_PACKAGE_MANAGERS = {
    "npm": "--prefix -C",
    "pnpm": "--dir -C",
    "yarn": "--cwd",
    "cargo": "-C",
    "pip": "",
    "uv": "--directory --project",
    "go": "-C",
}

_WITH_SUBCOMMANDS = frozenset(
    {"apt", "apt-get", "brew", "bun", "bundle", "cargo", "composer", "conda", "docker", "dotnet", "gem", "git", "go"}
    | {"just", "make", "npm", "pip", "pipx", "pnpm", "poetry", "rustup", "uv", "yarn"}
)

_VALUED_OPTIONS = {
    **_PACKAGE_MANAGERS,
    "git": git_commands.VALUED_OPTIONS,
    "make": "-C -f",
    "npm": "--prefix -C -w --workspace",
    "pnpm": "--dir -C -F --filter",
}

_DANGERS = {
    **dict.fromkeys(("sudo", "doas", "su"), "acts as another user"),
    **dict.fromkeys(("dd", "mkfs", "shred", "mount", "umount"), "can destroy data"),
    **dict.fromkeys(("kill", "pkill", "killall"), "can end other processes"),
    **dict.fromkeys(("shutdown", "reboot", "systemctl", "launchctl", "crontab"), "changes the machine"),
    **dict.fromkeys(("ssh", "scp", "sftp", "nc", "ncat", "telnet"), "acts on another machine"),
    "let": "or another expansion evaluates text, which can hide a command",
}
_CHANGE_THEIR_OPERANDS = frozenset(
    {"rm", "rmdir", "mv", "cp", "ln", "tee", "touch", "mkdir", "truncate", "chmod", "chown", "install", "rsync"}
)
_INTERPRETERS = SHELLS | {"python", "node", "perl", "ruby"}


def canonical(program: str, arguments: Words) -> tuple[str, Words]:
    """Normalizes how a program is started: `pip3.11` and `python3 -m pip` both become `pip`."""
    family = program.rstrip("0123456789.")
    options, rest = split_options(arguments, ("-W", "-X"))
    if family == "python" and options[-1:] == ("-m",) and rest:
        return rest[0], rest[1:]
    return (family if family in ("python", "pip") else program), arguments


def from_subcommand(program: str, arguments: Words) -> Words:
    """The arguments without the options that come before the subcommand."""
    return split_options(arguments, _VALUED_OPTIONS.get(program, "").split())[1]


def kind(words: Words) -> Words:
    """The words that say what sort of command this is: `npm test`, `python -m pytest`, `touch`."""
    program, arguments = canonical(posixpath.basename(words[0]), words[1:])
    launcher = words[: len(words) - len(arguments)]
    if program in _INTERPRETERS:
        return (*launcher, *arguments[:1])
    if program not in _WITH_SUBCOMMANDS and program not in ("npx", "uvx", "gh"):
        return launcher
    rest = from_subcommand(program, arguments)
    names_another = rest[:1] in (("run",), ("exec",), ("pip",), ("mod",)) and operands(rest[1:2])
    return (*launcher, *rest[: 2 if names_another else 1])


def only_reads(program: str, arguments: Words) -> bool:
    """Whether the command only reads, and only below the current folder."""
    if program in _TAKE_NO_PATHS:
        return not has_flag(arguments, _READERS[program]) and all(map(is_literal, arguments))
    if any(map(may_lead_outside, arguments)):
        return False
    if program == "cd":
        return len(arguments) == 1 and arguments != ("-",)
    # A glob could match a file that is named like a flag.
    may_hide_flags = any(isinstance(word, Glob) and not word[0].isalnum() for word in arguments)
    if may_hide_flags and (program == "git" or _READERS.get(program)):
        return False
    if program == "git":
        return git_commands.only_reads(arguments)
    return program in _READERS and not has_flag(arguments, _READERS[program])


def danger(program: str, arguments: Words) -> str | None:
    """What lasting harm the command can do, as a phrase that follows the program's name. None if none is known."""
    program, arguments = canonical(program, arguments)
    if program == "rm" and has_flag(arguments, "-r -R --recursive"):
        return "deletes whole folders"
    if program == "find" and "-delete" in arguments:
        return "deletes whatever it finds"
    if program in _CHANGE_THEIR_OPERANDS and any(map(may_lead_outside, arguments)):
        return "may change files outside the worktree"
    if program in _INTERPRETERS and not operands(arguments) and not has_flag(arguments, "-V --version --help --test"):
        return "runs whatever it is fed"
    if program == "git" and git_commands.hides_its_effect(arguments):
        return "is told what to run in a way that cannot be judged"
    if program == "git" and any(map(may_lead_outside, git_commands.split(arguments)[0])):
        return "may act on another worktree"
    if program in _WITH_SUBCOMMANDS and from_subcommand(program, arguments)[:1] in (("publish",), ("push",)):
        return "publishes"
    return _DANGERS.get(program.partition(".")[0])


def package_folder(program: str, arguments: Words) -> str | None:
    """Where a package manager works, relative to the current folder. None for any other program."""
    program, arguments = canonical(program, arguments)
    if program not in _PACKAGE_MANAGERS:
        return None
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if program == "cargo" and (manifest := flag_value(own, ("--manifest-path",))):
        return type(manifest)(posixpath.dirname(manifest) or ".")
    return flag_value(own, _PACKAGE_MANAGERS[program].split()) or "."
