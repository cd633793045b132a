"""Finds a file that parsed before a change, and no longer does.

The finding blocks, so a parser's word is taken only where the parser is known to be right. Plait's own Python may be
older than the project's. A grammar may lag its language, and knows no macros. Many JSON files are really JSONC. And a
template or a fixture need not parse at all.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from posixpath import splitext
from typing import TYPE_CHECKING
from xml.parsers import expat

from plait.core.findings.changes import FILE, MAX_PARSED_FILE, MAX_PARSED_IN_ALL, Change, Problem
from plait.core.permissions.shell_grammar import syntax_tree
from plait.core.textmerge.grammars import first_error, is_binary, parse
from plait.core.textmerge.languages import language_of
from plait_protocol.codes import FindingKind

if TYPE_CHECKING:
    from tree_sitter import Node

_NEED_NOT_PARSE = re.compile(
    r"(?i)(^|/)(_*(fixtures?|snapshots?|templates?)_*|test[-_]?data|\{\{[^/]*)/|[._-](template|tmpl|tpl)\."
    r"|(^|/)(tests?|specs?)/(.*/)?((cases|data|resources|ui)/|([^/]*[._-])?(bad|broken|invalid|malformed)[._/-])"
)
_TEMPLATE = re.compile(rb"\{%[- ]|<%[-= ]")
_IN_DATA_TEMPLATE = re.compile(rb"(?<!\$)\{\{.*\}\}|(?:[:=] *)(?:\$\{?\w|@\w+@)")
_JSONC = re.compile(
    r"(?i)\.jsonc$|(^|/)(\.(vscode|devcontainer|zed)/|(\.[^/]*|[tj]sconfig[^/]*|appsettings[^/]*)\.json$"
    r"|(devcontainer|deno|turbo|biome|nx|rush|renovate|tslint|typedoc|pyrightconfig|launchSettings)\.json$)"
)
_JSONC_EXTRAS = re.compile(rb'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*(?s:.*?)\*/')
_COMPLETE_GRAMMARS = (".js", ".mjs", ".cjs", ".go", ".rb", ".php", ".yaml", ".yml")  # they know the whole language
_JSX = re.compile(rb"</[\w>]|/>")  # whose text the grammar misreads
_ALTERNATIVES = re.compile(rb"(?m)^\s*#\s*el(?:se|if)\b")  # each of which may open the same bracket
_XML = (".xml", ".svg", ".csproj", ".plist")
_SHELL_PAIRS = (("if", "fi"), ("do", "done"), ("case", "esac"))
# What Python says of syntax that a later version may have added. Its other complaints hold for every version.
_MAY_BE_NEWER = re.compile(r"invalid syntax|f-string|expected '\('|must be parenthesized|unterminated|unpacking")


def syntax_errors(changes: Sequence[Change]) -> Iterator[Problem]:
    budget = MAX_PARSED_IN_ALL
    for change in changes:
        if not (change.old and change.old.mode.startswith(FILE) and change.becomes(FILE) and change.was_read):
            continue
        old, path, size = change.old.path, change.path, len(change.after)
        if not (_is_known(old) and _is_known(path)) or _NEED_NOT_PARSE.search(path):
            continue
        if change.before == change.after or size > min(budget, MAX_PARSED_FILE) or is_binary(change.after):
            continue
        budget -= size
        if (error := _error(path, change.after)) and not (_is_template(change) or _error(old, change.before)):
            detail = f"{path} parsed before, and no longer does ({error}): fix its syntax."
            yield Problem(FindingKind.SYNTAX_ERROR, (path,), detail, blocking=frozenset([path]))


def _is_known(path: str) -> bool:
    return bool(language_of(path)) or path.endswith((*_XML, ".sh"))


def _is_template(change: Change) -> bool:
    is_data = splitext(change.path)[1] in (".json", ".toml", ".yaml", ".yml")
    patterns = (_TEMPLATE, _IN_DATA_TEMPLATE) if is_data else (_TEMPLATE,)
    return any(len(each.findall(change.after)) > len(each.findall(change.before)) for each in patterns)


def _error(path: str, text: bytes) -> str | None:
    if (language := language_of(path)) is None:
        return _xml_error(text) if path.endswith(_XML) else _shell_error(text)
    if language.is_always_valid or (path.endswith((".c", ".h", ".cpp", ".cc", ".cs")) and _ALTERNATIVES.search(text)):
        return None
    if language.own_parser is None:
        has_jsx = path.endswith("js") and _JSX.search(text)
        return _grammar_error(path, text, is_trusted=path.endswith(_COMPLETE_GRAMMARS) and not has_jsx)
    try:
        language.own_parser(_plain_json(text) if _JSONC.search(path) else text)
    except SyntaxError as error:
        is_sure = not _MAY_BE_NEWER.search(error.msg) or _grammar_error(path, text, is_trusted=True)
        return f"{error.msg} at line {error.lineno}" if is_sure else None
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):
        pass
    return None


def _xml_error(text: bytes) -> str | None:
    try:
        expat.ParserCreate().Parse(text, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        return str(error)
    return None


def _shell_error(text: bytes) -> str | None:
    """The grammar misreads some sound scripts, so only a block that is never closed counts."""
    if not syntax_tree(text).has_error:
        return None
    words = Counter(re.findall(r"(?m)(?:^|[;&|)])\s*(\w+)", text.decode(errors="replace")))
    return next((f"`{a}` has no `{b}`" for a, b in _SHELL_PAIRS if words[a] > words[b]), None)


def _plain_json(text: bytes) -> bytes:
    """JSONC without its comments and trailing commas. Its lines keep their numbers."""
    bare = _JSONC_EXTRAS.sub(lambda found: found[1] or b"\n" * found[0].count(b"\n"), text)
    return re.sub(rb",(?=\s*[\]}])", b"", bare) if bare.strip() else b"{}"


def _grammar_error(path: str, text: bytes, *, is_trusted: bool) -> str | None:
    """Unless the grammar `is_trusted`, only unpaired brackets count: no new syntax has those."""
    node = parse(path, text)
    if node is None or not node.has_error or not (is_trusted or _has_unpaired_brackets(node, text)):
        return None
    return first_error(node, text)


def _has_unpaired_brackets(root: "Node", text: bytes) -> bool:
    """Both counts must agree: the text's includes strings and comments, and a confused grammar misreads tokens."""
    tokens, stack = Counter[int](), [root]
    while stack:
        node = stack.pop()
        stack += node.children
        if not (node.child_count or node.is_named or node.is_missing):
            tokens.update(node.type.encode())
    pairs = (b"()", b"[]", b"{}")
    return any(0 != tokens[a] - tokens[b] == text.count(a) - text.count(b) for a, b in pairs)
