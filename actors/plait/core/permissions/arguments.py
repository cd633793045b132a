"""Reads a program's arguments: flags, operands, and words whose value only the shell knows."""

from collections.abc import Collection

Words = tuple[str, ...]


class Computed(str):
    """A word whose value is known only at run time, such as `$name` or `$(date)`. The string is its source text."""


class Glob(str):
    """A word that the shell replaces with the names of matching files."""


def is_literal(word: str) -> bool:
    return not isinstance(word, Computed | Glob)


def has_flag(arguments: Words, flags: str) -> bool:
    """Whether one of the space-separated `flags` is given, also bundled (`-rf`), with a value, or abbreviated."""
    return any(_spells(word, flag) for flag in flags.split() for word in arguments)


def _spells(word: str, flag: str) -> bool:
    if word.startswith("--"):
        name = word.partition("=")[0]
        return len(name) > 2 and flag.startswith(name)
    is_letter = len(flag) == 2
    return word == flag or (is_letter and word.startswith("-") and flag[1] in word)


def flag_value(arguments: Words, flags: Collection[str]) -> str | None:
    """The value given to one of `flags`, as `--flag value` or `--flag=value`."""
    for word, following in zip(arguments, (*arguments[1:], None), strict=False):
        name, equals, value = word.partition("=")
        if name in flags:
            return type(word)(value) if equals else following
    return None


def operands(arguments: Words) -> Words:
    return tuple(word for word in arguments if not word.startswith("-"))


def split_options(arguments: Words, valued: Collection[str] = ()) -> tuple[Words, Words]:
    """The leading options, and the arguments from the first operand on. An option in `valued` takes the next word."""
    index = 0
    while index < len(arguments) and arguments[index].startswith(("-", "+")):
        if arguments[index] == "--":
            return arguments[: index + 1], arguments[index + 1 :]
        index += 2 if arguments[index] in valued else 1
    return arguments[:index], arguments[index:]


def may_lead_outside(word: str) -> bool:
    """Whether a word, taken as a path or as a flag that holds one, could name something outside the current folder."""
    if isinstance(word, Computed):
        return True
    if word.startswith("-"):
        _, equals, value = word.partition("=")
        return may_lead_outside(value) if equals else "/" in word or word.endswith("..")
    steps = word.split("/")
    may_match_parent = isinstance(word, Glob) and any(step.startswith((".*", ".?", ".[", "..")) for step in steps)
    return word.startswith("/") or ".." in steps or may_match_parent
