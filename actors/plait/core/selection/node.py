"""Narrows Jest and Vitest, which each follow imports by themselves."""

import json
import re
import shlex
from collections.abc import Sequence

from plait.core.permissions.shell_words import parse
from plait.core.selection.runner import Change, Runner, Snapshot
from plait_protocol.values import Test

_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_STARTERS = ("npx", "bunx", "exec", "run", "node", "cross-env", "c8", "nyc", *_MANAGERS)
_MAX_SCRIPTS = 5  # that lead from the check to the runner


class _NodeRunner(Runner):
    sources = re.compile(r"^(?!.*(?:\.config|\.d|[Ss]etup\w*)\.\w+$).*\.(?:[cm]?[jt]sx?|vue|svelte)$")
    separator = ""  # a `--` for each npm that must pass the arguments on to its script

    def _with(self, *arguments: str) -> str:
        return f"{self.text}{self.separator} {shlex.join(arguments)}"


class Jest(_NodeRunner):
    failure = re.compile(r"(?m)^ ?FAIL +(?:\S+ +)?(?P<path>\S+\.[cm]?[jt]sx?)\b")
    nothing_ran = re.compile(r"(?m)^No tests found")

    def to_change(self, change: Change) -> str | None:
        return self._with("--findRelatedTests", *(f"./{self.relative(path)}" for path in change.paths))

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        return self._with("--runTestsByPath", *dict.fromkeys(f"./{self.relative(path)}" for path, _ in tests))


class Vitest(_NodeRunner):
    failure = Jest.failure
    nothing_ran = re.compile(r"(?m)^No test files found")

    def to_change(self, change: Change) -> str | None:
        return self._with(f"--changed={change.fork}")

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        return self._with(*dict.fromkeys(f"./{self.relative(path)}" for path, _ in tests))


def node_runner(words: Sequence[str], text: str, folder: str, snapshot: Snapshot) -> Runner | None:
    """The runner that gets any further arguments of this command: its own program, or the last one of its script."""
    separator, package = "", Runner(text, folder, snapshot).manifest(folder, "package.json")
    for _ in range(_MAX_SCRIPTS):
        program = next((word for word in words if word not in _STARTERS and not re.match(r"-|\w+=", word)), "")
        if (script := _script(words, package)) is not None:
            if words[0] == "npm" and "--" not in words:
                separator += " --"
            commands = parse(script).commands
            words = commands[-1].words if commands and commands[-1].folder == "." else ()
        elif kind := {"jest": Jest, "vitest": Vitest}.get(program.rpartition("/")[2].removesuffix(".js")):
            runner = kind(text, folder, snapshot)
            runner.separator = separator
            return runner
    return None


def _script(words: Sequence[str], package: str) -> str | None:
    """The script that a package manager's command runs, unless an option may lead it to another package."""
    own = [word for word in words[: words.index("--") if "--" in words else None] if word not in ("-s", "--silent")]
    match own:
        case [manager, "run", name] | [manager, name] if manager in _MANAGERS and own != ["bun", "test"]:
            try:
                return str(json.loads(package.removeprefix("\ufeff"))["scripts"][name])
            except (ValueError, LookupError, TypeError, RecursionError):
                return None
    return None
