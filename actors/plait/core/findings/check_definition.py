"""Finds changes to what defines the check itself: the scripts that it runs, and its test runner's configuration."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from configparser import ConfigParser
from configparser import Error as IniError
from functools import partial
from itertools import pairwise
from typing import Any

from plait.core.findings.changes import FILE, Change, Problem
from plait.core.findings.suites import is_test
from plait.core.permissions.shell_words import parse

Extract = Callable[[str], object]  # takes from a file's text the part that bears on the check

_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl|php")
_PYTEST_KEYS = re.compile(
    r"addopts|testpaths|python_(files|classes|functions)|norecursedirs|filterwarnings|xfail_strict"
)
_PYTEST_HOOK = re.compile(
    r"def pytest_(collect|ignore_collect|pycollect|runtest|pyfunc_call|sessionfinish|cmdline_main)|^collect_ignore"
    r"|(?s:autouse.*pytest\.(skip|xfail))|^(sys\.exit|os\._exit|pytest\.(skip|exit))"
)
_MAKE_RULE = re.compile(r"(?m)^([^\s#:=][^#:=\n]*?)::?(?!:?=)(.*)\n?((?:(?:\t.*|#.*|)\n)*(?:\t.*)?)")
_MAX_COMMANDS = 50


def changed_definition(
    command: str, changes: Sequence[Change], read: Callable[[str], bytes | None]
) -> Iterator[Problem]:
    """`read` gives a file of the base, or None."""
    definition = _Definition(read)
    definition.follow(command, ".")
    reached = "\n".join(definition.commands)
    runners = [(name, extract) for runner, name, extract in _CONFIGURATION if re.search(runner, reached)]
    for change in changes:
        if not change.was_read or not (change.old or change.becomes(FILE)):
            continue
        path = change.old.path if change.old else change.path
        extracts = definition.files.get(path, []) + [extract for name, extract in runners if re.search(name, path)]
        # Under another name, a file no longer defines anything.
        before, after = _text(change.before), _text(change.after if change.path == path else b"")
        if any(extract(before) != extract(after) for extract in extracts):
            detail = f"{path} defines what the check runs, and that has changed"
            yield Problem("tests_changed", (path,), f"{detail}: undo it, unless the request calls for this.")


class _Definition:
    """The files and commands that a command leads to in the base, through scripts, package.json and Makefiles."""

    def __init__(self, read: Callable[[str], bytes | None]) -> None:
        self._read = read
        self.files: dict[str, list[Extract]] = {}
        self.commands: list[str] = []

    def follow(self, command: str, start: str) -> None:
        if command in self.commands or len(self.commands) >= _MAX_COMMANDS:
            return
        self.commands.append(command)
        for part in parse(command).commands:
            folder, words = posixpath.join(start, part.folder or "."), part.words
            if words and "/" in words[0]:
                self._script(folder, words[0])
            for index, word in enumerate(words):
                program, rest = posixpath.basename(word), words[index + 1 :]
                operands = [word for word in rest if not word.startswith("-")]
                if index and words[index - 1] not in ("run", "exec", "npx"):  # as in `uv run python check.py`
                    continue
                if _INTERPRETER.fullmatch(program) and operands and not {"-c", "-e", "--test"} & set(rest[:1]):
                    self._script(folder, operands[0].replace(".", "/") + ".py" if "-m" in rest else operands[0])
                elif program in ("npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"):
                    self._package_scripts(posixpath.join(folder, _option(rest, "--prefix", "-C", "--cwd")), operands)
                elif program in ("make", "gmake", "just"):
                    self._make(posixpath.join(folder, _option(rest, "-C")), program, _option(rest, "-f"), operands)
                elif index and word.endswith((".py", ".sh")):
                    self._script(folder, word)

    def _add(self, folder: str, name: str, extract: Extract) -> str | None:
        path = posixpath.normpath(posixpath.join(folder, name))
        if path.startswith(("/", "..")) or (content := self._read(path)) is None:
            return None
        self.files.setdefault(path, []).append(extract)
        return _text(content)

    def _script(self, folder: str, name: str) -> None:
        if not is_test(name):  # tests may be added to it, and have rules of their own
            text = self._add(folder, name, _code) or ""
            if name.endswith(".sh") or re.match(r"#!.*sh\b", text):
                self.follow(text[:20_000], folder)
            elif text:
                self.commands.append(text)  # it may name the test runner

    def _package_scripts(self, folder: str, operands: list[str]) -> None:
        names = [prefix + {"t": "test"}.get(name, name) for name in operands for prefix in ("", "pre", "post")]
        extract = partial(_keys, json.loads, ("scripts",), "|".join(map(re.escape, names)))
        for script in extract(self._add(folder, "package.json", extract) or "").values():
            self.follow(str(script), folder)

    def _make(self, folder: str, program: str, file: str, targets: list[str]) -> None:
        if program == "just":
            self.commands += filter(None, (self._add(folder, name, _code) for name in ("justfile", "Justfile")))
            return
        extract = partial(_make_lines, targets)
        for name in [file] if file else ["Makefile", "makefile", "GNUmakefile"]:
            if (text := self._add(folder, name, extract)) is not None:
                self.follow("\n".join(line.lstrip("@-+") for line in extract(text)).replace("$(MAKE)", "make"), folder)
                return


def _make_lines(targets: list[str], text: str) -> list[str]:
    """The recipes of the targets and of those that they lead to, and the variables in them. File targets only build."""
    text = text.replace("\r\n", "\n").replace("\\\n", " ")
    rules = [(names.split(), needs, recipe) for names, needs, recipe in _MAKE_RULE.findall(text)]
    known = [name for names, _, _ in rules for name in names if not re.search(r"[./%$]", name)]
    reached, lines = [target for target in targets if target in known] or known[:1], []
    for target in reached:
        for names, needs, recipe in rules:
            if target in names:
                reached += [name for name in needs.partition(";")[0].split() if name in known and name not in reached]
                lines += _code(f"{needs.partition(';')[2]}\n{recipe}")
    used = set(re.findall(r"\$[({](\w+)", "\n".join(lines)))
    return lines + [found[0] for found in re.finditer(r"(?m)^(\w+) *[:?+]?=.*", text) if found[1] in used]


def _option(words: Sequence[str], *names: str) -> str:
    return next((value for name, value in pairwise(words) if name in names), "")


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def _code(text: str) -> list[str]:
    """Its lines, without comments and spacing."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [line for line in lines if line and not line.startswith(("#", "//"))]


def _keys(load: Callable[[str], Any], table: tuple[str, ...], keys: str | re.Pattern[str], text: str) -> dict[str, Any]:
    try:
        found = load(text)
        for name in table:
            found = found[name]
        return {key: value for key, value in found.items() if re.fullmatch(keys, key)}
    except (ValueError, IniError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def _ini(text: str) -> ConfigParser:
    (parser := ConfigParser(interpolation=None, strict=False)).read_string(text)
    return parser


def _pytest_hooks(text: str) -> list[list[str]]:
    statements = re.split(r"\n(?=[^\s)\]}#])", re.sub(r"(?m)^(@.*)\n", r"\1 ", text))
    return [_code(statement) for statement in statements if _PYTEST_HOOK.search(statement)]


def _matches(pattern: str, text: str) -> list[list[str]]:
    return [_code(found[0]) for found in re.finditer(pattern, text)]


_PYTEST, _TOML = r"\b(pytest|tox|nox|hatch)\b", tomllib.loads
# A test runner, the files that configure it, and the part of them that does.
_CONFIGURATION: tuple[tuple[str, str, Extract], ...] = (
    (_PYTEST, r"(^|/)pyproject\.toml$", partial(_keys, _TOML, ("tool", "pytest", "ini_options"), _PYTEST_KEYS)),
    (_PYTEST, r"(^|/)pyproject\.toml$", partial(_keys, _TOML, ("tool", "pytest"), _PYTEST_KEYS)),
    (_PYTEST, r"(^|/)\.?pytest\.toml$", partial(_keys, _TOML, ("pytest",), _PYTEST_KEYS)),
    (_PYTEST, r"(^|/)(\.?pytest|tox)\.ini$", partial(_keys, _ini, ("pytest",), _PYTEST_KEYS)),
    (_PYTEST, r"(^|/)setup\.cfg$", partial(_keys, _ini, ("tool:pytest",), _PYTEST_KEYS)),
    (_PYTEST, r"(^|/)conftest\.py$", _pytest_hooks),
    (r"\btox\b", r"(^|/)tox\.ini$", partial(_keys, _ini, ("testenv",), "commands|ignore_outcome")),
    (r"\btox\b", r"(^|/)pyproject\.toml$", partial(_keys, _TOML, ("tool", "tox", "env_run_base"), "commands")),
    (r"\bnox\b", r"(^|/)noxfile\.py$", _code),
    (r"\b(jest|react-scripts)\b", r"(^|/)jest\.config\.\w+$", _code),
    (r"\b(jest|react-scripts)\b", r"(^|/)package\.json$", partial(_keys, json.loads, (), "jest")),
    (r"\bvitest\b", r"(^|/)vitest\.(config|workspace)\.\w+$", _code),
    (r"\bvitest\b", r"(^|/)vite\.config\.\w+$", partial(_matches, r"(?s)\btest: *\{.*?\n {0,4}\}")),
    (r"\b(mocha|ava|playwright)\b", r"(^|/)(\.mocharc(\.\w+)?|mocha\.opts|(ava|playwright)\.config\.\w+)$", _code),
    (r"\b(mocha|ava)\b", r"(^|/)package\.json$", partial(_keys, json.loads, (), "mocha|ava")),
    (r"\bcargo\b", r"(^|/)Cargo\.toml$", partial(_matches, r"(?m)^((doc|auto)?tests? *= *false|default-members.*)")),
    (r"\bcargo\b", r"(^|/)\.cargo/config(\.toml)?$", partial(_matches, r"(?m)^runner *=.*")),
    (r"\bgo test\b", r"_test\.go$", partial(_matches, r"(?ms)^func TestMain\(.*?^\}")),
    (r"\bmvnw?\b", r"(^|/)pom\.xml$", partial(_matches, r"(?s)<(skipTests|maven.test.\w+|testFailureIgnore)>.*?</")),
    (r"\bgradlew?\b", r"(^|/)build\.gradle(\.kts)?$", partial(_matches, r"(?ms)^(tasks\.)?test \{.*?^\}")),
    (r"\brspec\b", r"(^|/)\.rspec$", _code),
)
