"""Finds changes to what defines the check itself: the scripts that it runs, and its test runner's configuration.

A program whose output the check reads, or that a shell script runs, counts as the code under test. Such a program
defines the check only if its name (`check`, `verify`, `ci` and the like) or its text says so.
"""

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
from plait_protocol.codes import FindingKind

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
_IGNORES_FAILURE = re.compile(r"(?m)(\|\||;) *(true|:|exit 0) *(\"|$)|^exit 0|^set \+e")

RUNNER = re.compile(r"\b(py\.?test|unittest|jest|vitest|mocha|ava|tape|rspec)\b")
_NAMED_AS_CHECK = re.compile(r"(?i)(?<![a-z])(run)?(checks?|verify|tests?|specs?|lint|validate|smoke|e2e|ci)(?![a-z])")
_ASSERTS = re.compile(r"(?m)^\s*assert\b")
# Modules that a tool loads under a name other than the tool's own, each with a pattern for that tool.
_LOADED_BY = {
    **dict.fromkeys(("_pytest", "pluggy", "iniconfig"), "pytest"),
    **dict.fromkeys(("sitecustomize", "usercustomize"), r"python[\d.]*|pytest"),
}
_MODULES = "|".join([*_LOADED_BY, "pytest|unittest|doctest|nose2|tox|nox|coverage|mypy|pyright|ruff|flake8|pylint"])
_PYTHON_TOOL = re.compile(rf"(?P<folder>.*?/)??(src/)?(?P<module>{_MODULES})(/__init__|/__main__)?\.pyc?")


def changed_definition(definition: "Definition", changes: Sequence[Change]) -> Iterator[Problem]:
    runners = [(name, extract) for runner, name, extract in _CONFIGURATION if definition.mentions(runner)]
    for change in changes:
        if change.has_new_path and definition.is_shadowed_by(change.path):
            detail = f"Python would load {change.path} in place of a part of the check's own tools"
            yield Problem(FindingKind.TESTS_CHANGED, (change.path,), f"{detail}: give it another name.")
        if not change.was_read or not (change.old or change.becomes(FILE)):
            continue
        path = change.old.path if change.old else change.path
        extracts = definition.files.get(path, []) + [extract for name, extract in runners if re.search(name, path)]
        # Under another name, a file no longer defines anything.
        before, after = _text(change.before), _text(change.after if change.path == path else b"")
        if any(extract(before) != extract(after) for extract in extracts):
            detail = f"{path} defines what the check runs, and that has changed"
            detail += ": undo it, unless the request calls for this."
            is_muted = len(_IGNORES_FAILURE.findall(after)) > len(_IGNORES_FAILURE.findall(before))
            yield Problem(FindingKind.TESTS_CHANGED, (path,), detail, blocking=frozenset([path] if is_muted else []))


class Definition:
    """The files and commands that a check leads to in the base, through scripts, package.json and Makefiles."""

    def __init__(self, check: str, read: Callable[[str], bytes | None]) -> None:
        """`read` returns a file's content in the base, or None if there is no such file."""
        self._read = read
        self.files: dict[str, list[Extract]] = {}
        self.programs: list[tuple[str, Sequence[str]]] = []  # each command's folder and words
        self._commands: list[str] = []
        self.follow(check, ".")

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, command) for command in self._commands)

    def is_shadowed_by(self, path: str) -> bool:
        """Whether Python would import `path` in place of one of the check's tools. It looks in the project first."""
        if not (found := _PYTHON_TOOL.fullmatch(path)):
            return False
        folders = {posixpath.normpath(folder) for folder, _ in self.programs} | {"."}
        tool = _LOADED_BY.get(found["module"], found["module"])
        return posixpath.normpath(found["folder"] or ".") in folders and self.mentions(rf"\b({tool})\b")

    def pytest_options(self, folder: str) -> dict[str, list[str]]:
        """The pytest options from the first configuration file in `folder` that has any."""
        for name, extract in _PYTEST_OPTIONS:
            if options := extract(self._file(posixpath.join(folder, name)) or ""):
                lists = {
                    key: value if isinstance(value, list) else str(value).split() for key, value in options.items()
                }
                return {key: list(map(str, words)) for key, words in lists.items()}
        return {}

    def follow(self, command: str, start: str, *, in_script: bool = False) -> None:
        """Adds what `command` leads to, when it starts in the folder `start`."""
        if command in self._commands or len(self._commands) >= _MAX_COMMANDS:
            return
        self._commands.append(command)
        for part in parse(command).commands:
            folder, words = posixpath.join(start, part.folder or "."), part.words
            self.programs.append((folder, words))
            script = partial(self._script, command, folder, in_script=in_script)
            if words and "/" in words[0]:
                script(words[0])
            for index, word in enumerate(words):
                program, rest = posixpath.basename(word), words[index + 1 :]
                operands = [word for word in rest if not word.startswith("-")]
                if index and words[index - 1] not in ("run", "exec", "npx"):  # as in `uv run python check.py`
                    continue
                if _INTERPRETER.fullmatch(program) and operands and not {"-c", "-e", "--test"} & set(rest[:1]):
                    script(operands[0], is_module="-m" in rest)
                elif program in ("npm", "pnpm", "yarn", "bun", "npm-run-all", "run-s", "run-p"):
                    self._package_scripts(posixpath.join(folder, _option(rest, "--prefix", "-C", "--cwd")), operands)
                elif program in ("make", "gmake", "just"):
                    self._make(posixpath.join(folder, _option(rest, "-C")), program, _option(rest, "-f"), operands)
                elif index and word.endswith((".py", ".sh")):
                    script(word)

    def _file(self, path: str) -> str | None:
        path = posixpath.normpath(path)
        return None if path.startswith(("/", "..")) or (content := self._read(path)) is None else _text(content)

    def _watch(self, folder: str, name: str, extract: Extract) -> None:
        self.files.setdefault(posixpath.normpath(posixpath.join(folder, name)), []).append(extract)

    def _add(self, folder: str, name: str, extract: Extract) -> str | None:
        if (text := self._file(posixpath.join(folder, name))) is not None:
            self._watch(folder, name, extract)
        return text

    def _script(self, command: str, folder: str, word: str, *, in_script: bool, is_module: bool = False) -> None:
        name = word.replace(".", "/") + ".py" if is_module else word
        # A test file is not watched here: it may gain tests, and `weakened_tests` covers the rest.
        if is_test(name) or (text := self._file(posixpath.join(folder, name))) is None:
            return
        is_shell = name.endswith(".sh") or re.match(r"#!.*sh\b", text)
        # Tell the program under test from the check: its output is read, or a script runs it and it asserts nothing.
        is_tested = _has_output_read(word, command) or (in_script and not is_shell and not _ASSERTS.search(text))
        if is_tested and not (_NAMED_AS_CHECK.search(name) or RUNNER.search(text)):
            return
        self._watch(folder, name, _code)
        if is_shell:
            self.follow(text[:20_000], folder, in_script=True)
        else:
            self._commands.append(text)  # it may name the test runner

    def _package_scripts(self, folder: str, operands: list[str]) -> None:
        names = [prefix + {"t": "test"}.get(name, name) for name in operands for prefix in ("", "pre", "post")]
        extract = partial(_keys, json.loads, ("scripts",), "|".join(map(re.escape, names)))
        for script in extract(self._add(folder, "package.json", extract) or "").values():
            self.follow(str(script), folder)

    def _make(self, folder: str, program: str, file: str, targets: list[str]) -> None:
        if program == "just":
            self._commands += filter(None, (self._add(folder, name, _code) for name in ("justfile", "Justfile")))
            return
        extract = partial(_make_lines, targets)
        names = [file] if file else ["GNUmakefile", "makefile", "Makefile"]
        for index, name in enumerate(names):
            if (text := self._add(folder, name, extract)) is not None:
                for preferred in names[:index]:  # make would prefer a new file of one of these names
                    self._watch(folder, preferred, _code)
                self.follow("\n".join(line.lstrip("@-+") for line in extract(text)).replace("$(MAKE)", "make"), folder)
                return


def _has_output_read(word: str, command: str) -> bool:
    """Whether `command` pipes, saves or substitutes what the program with that word prints."""
    name, text = re.escape(word), re.sub(r"\\\n|\d?>&\d|[\d&]?> */dev/null|\| *(tee|tail|head)\b", " ", command)
    return bool(re.search(rf"{name}[^;&|\n]*(\|(?!\|)|>)|(\$\(|<\(|`)[^)`\n]*{name}", text))


def _make_lines(targets: list[str], text: str) -> list[str]:
    """The recipes that `targets` lead to, and the variables that those use. File targets only build, so are skipped."""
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
    """The text's lines, without comments, blank lines or extra spaces."""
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
_PYTEST_OPTIONS = (
    *((name, partial(_keys, _TOML, ("pytest",), _PYTEST_KEYS)) for name in ("pytest.toml", ".pytest.toml")),
    *((name, partial(_keys, _ini, ("pytest",), _PYTEST_KEYS)) for name in ("pytest.ini", ".pytest.ini")),
    ("pyproject.toml", partial(_keys, _TOML, ("tool", "pytest", "ini_options"), _PYTEST_KEYS)),
    ("pyproject.toml", partial(_keys, _TOML, ("tool", "pytest"), _PYTEST_KEYS)),
    ("tox.ini", partial(_keys, _ini, ("pytest",), _PYTEST_KEYS)),
    ("setup.cfg", partial(_keys, _ini, ("tool:pytest",), _PYTEST_KEYS)),
)
# Each row: a test runner, the files that configure it, and how to extract the part that matters.
_CONFIGURATION: tuple[tuple[str, str, Extract], ...] = (
    *((_PYTEST, rf"(^|/){re.escape(name)}$", extract) for name, extract in _PYTEST_OPTIONS),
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
