"""Parses a shell command into every simple command that it would run.

A ruling covers only the commands that were found. So the reader flattens pipelines, substitutions, wrappers such
as `xargs`, and scripts given to `sh -c` into one list. Shell syntax that acts by itself, such as an assignment or
arithmetic, is listed as a command too. Wherever the list might be incomplete, `Script.understood` must be False.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING

from plait.core.permissions import programs, wrappers
from plait.core.permissions.arguments import Computed, Words, flag_value, is_literal, operands
from plait.core.permissions.shell_grammar import evaluates_text, is_faithful, syntax_tree, text, word_value
from plait_protocol.commands import MAX_TEXT

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_PARSED = 2 * MAX_TEXT  # characters: the longest command, with room for what Plait puts around it

_OWN_PROCESS = frozenset({"subshell", "command_substitution", "process_substitution"})
_HARMLESS_TARGETS = frozenset({"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"})


@dataclass(frozen=True, slots=True)
class SimpleCommand:
    """One program and its arguments. A bare assignment or redirection has no words."""

    words: Words = ()
    folder: str | None = "."  # absolute, or relative to where the script starts; None if unknown
    variables: Words = ()  # the names that it sets
    reads: Words = ()  # files, by redirection
    writes: Words = ()
    wraps: bool = False  # it runs other commands, which are listed after it

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""

    @property
    def arguments(self) -> Words:
        return self.words[1:]


@dataclass(frozen=True, slots=True)
class Script:
    commands: tuple[SimpleCommand, ...]
    understood: bool  # if False, the script may run more than `commands`


@lru_cache(maxsize=1024)
def parse(command: str) -> Script:
    if len(command) > _MAX_PARSED:
        return Script((), understood=False)
    reader = _Reader()
    try:
        reader.read(command)
    except RecursionError:
        reader.understood = False
    return Script(tuple(reader.commands), reader.understood)


def package_manager_folders(command: str, cwd: str) -> list[str]:
    """The absolute folders in which `command`, started in `cwd`, would run a package manager."""
    folders = []
    for part in parse(command).commands:
        folder = programs.package_folder(part.program, part.arguments)
        if folder is not None:
            # An unknown folder is most likely the one that the command starts in.
            folders.append(posixpath.normpath(posixpath.join(cwd, _folder_after_cd(part.folder, folder) or ".")))
    return list(dict.fromkeys(folders))


def _folder_after_cd(folder: str | None, target: str) -> str | None:
    if not is_literal(target) or (folder is None and not target.startswith("/")):
        return None
    return posixpath.normpath(posixpath.join(folder or "/", target))


class _Reader:
    """Walks a syntax tree in the order that bash runs it, keeping track of the current folder."""

    def __init__(self) -> None:
        self.commands: list[SimpleCommand] = []
        self.understood = True
        self.folder: str | None = "."

    def read(self, script: str) -> None:
        source = script.encode(errors="replace")
        root = syntax_tree(source)
        self.understood &= is_literal(script) and is_faithful(root, source)
        self._visit(root)

    def _visit(self, node: Node, redirects: tuple[Node, ...] = ()) -> None:
        children = node.named_children
        match node.type:
            case "command":
                self._command(node, redirects)
            case "redirected_statement" if body := node.child_by_field_name("body"):
                self._visit(body, (*(child for child in children if child != body), *redirects))
            case "list" | "negated_command" | "pipeline":
                # The grammar hangs a final redirection on the whole list; bash gives it to the last command.
                visit = self._visit_in_subshell if node.type == "pipeline" else self._visit
                for child in children:
                    visit(child, redirects if child == children[-1] else ())
            case "file_redirect" | "heredoc_redirect":
                self._run(SimpleCommand(), (node,))
            case _:
                if redirects:
                    self._run(SimpleCommand(), redirects)
                self._construct(node)

    def _visit_in_subshell(self, node: Node, redirects: tuple[Node, ...]) -> None:
        folder = self.folder
        self._visit(node, redirects)
        self.folder = folder

    def _visit_all(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._visit(node)

    def _construct(self, node: Node) -> None:
        """Records what the shell's own syntax does in `node`, and then visits the commands inside."""
        folder = self.folder
        match node.type:
            case "variable_assignment" | "for_statement":
                self._run(SimpleCommand(variables=(_assigned_name(node),)))
            case "declaration_command" | "unset_command":
                self._run(SimpleCommand(tuple(map(word_value, node.children))))
            case "test_command":
                self._run(SimpleCommand(("test", *_test_words(node.named_children))))
            case "function_definition":
                self._run(SimpleCommand(("function",)))
            case _ if evaluates_text(node):
                self._run(SimpleCommand(("let",)))
        self._visit_all(node.named_children)
        if node.type in _OWN_PROCESS:
            self.folder = folder

    def _command(self, node: Node, redirects: tuple[Node, ...]) -> None:
        words, variables, own_redirects = [], [], []
        for child in node.children:
            if child.type.endswith("_redirect"):
                own_redirects.append(child)
                continue
            if child.type == "variable_assignment":
                variables.append(_assigned_name(child))
                self._visit_all(child.named_children)
            else:
                words.append(word_value(child))
                self._visit(child)
        self._run(SimpleCommand(tuple(words), variables=tuple(variables)), (*own_redirects, *redirects))

    def _run(self, command: SimpleCommand, redirects: tuple[Node, ...] = ()) -> None:
        nested = []
        for redirect in redirects:
            command = _redirected(command, redirect)
            nested += [child for child in redirect.named_children if child.type != "file_redirect"]
            for inner in (child for child in redirect.children if child.type == "file_redirect"):
                command = _redirected(command, inner)
                nested += inner.named_children
        self._add(replace(command, folder=self.folder))
        self._visit_all(nested)

    def _add(self, command: SimpleCommand) -> None:
        program, arguments = command.program, command.arguments
        inner_commands = wrappers.wrapped_commands(program, arguments)
        script = wrappers.wrapped_script(program, arguments)
        self.commands.append(replace(command, wraps=bool(inner_commands) or script is not None))
        self.understood &= all(map(is_literal, command.words[:1]))

        for words in inner_commands:
            assignments = tuple(takewhile(lambda word: "=" in word, words))
            names = tuple(assignment.partition("=")[0] for assignment in assignments)
            own = arguments[: -len(words)] if program == "env" else ()
            folder = _folder_after_cd(command.folder, flag_value(own, ("-C", "--chdir")) or ".")
            self._add(SimpleCommand(words[len(names) :], folder, (*command.variables, *names)))
        if script is not None:
            before, self.folder = self.folder, command.folder
            self.read(script)
            if program != "eval":
                self.folder = before
        if program in ("cd", "pushd", "popd"):
            self.folder = _folder_after_cd(self.folder, next(iter(operands(arguments)), Computed("~")))


def _assigned_name(node: Node) -> str:
    name = node.child_by_field_name("name") or node.child_by_field_name("variable")
    return text(name) if name else ""


def _test_words(nodes: list[Node]) -> Iterable[str]:
    for node in nodes:
        if node.type in ("unary_expression", "binary_expression", "parenthesized_expression"):
            yield from _test_words(node.named_children)
        else:
            yield word_value(node)


def _redirected(command: SimpleCommand, redirect: Node) -> SimpleCommand:
    """Adds to `command` the file that `redirect` opens, and any arguments that follow the redirection."""
    targets = tuple(map(word_value, redirect.children_by_field_name("destination")))
    later = tuple(map(word_value, redirect.children_by_field_name("argument")))
    operator = next((child.type for child in redirect.children if not child.is_named), "")
    if not targets or operator.endswith("&-"):
        return replace(command, words=(*command.words, *targets, *later))
    target, command = targets[0], replace(command, words=(*command.words, *targets[1:]))
    if target in _HARMLESS_TARGETS or (operator.endswith("&") and target.isdigit()):
        return command
    if ">" in operator:
        return replace(command, writes=(*command.writes, target))
    return replace(command, reads=(*command.reads, target))
