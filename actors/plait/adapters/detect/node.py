"""How a Node or TypeScript project is set up and checked."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from plait.adapters.detect.manifests import from_json, has, strings, table, text


class _Manager(NamedTuple):
    locks: tuple[str, ...]
    install: str
    test: str
    execute: str
    test_all: str  # runs the `test` script of each member of a workspace that has one


_MANAGERS = {
    "pnpm": _Manager(
        ("pnpm-lock.yaml",), "pnpm install --frozen-lockfile", "pnpm test", "pnpm exec", "pnpm --recursive test"
    ),
    "yarn": _Manager(
        ("yarn.lock",),
        "yarn install --frozen-lockfile",
        "yarn test",
        "yarn run",
        "yarn workspaces foreach --all --exclude . run test",
    ),
    "bun": _Manager(
        ("bun.lock", "bun.lockb"),
        "bun install --frozen-lockfile",
        "bun run test",
        "bun run",
        "bun run --filter '*' test",
    ),
    "npm": _Manager(
        ("package-lock.json", "npm-shrinkwrap.json"),
        "npm ci",
        "npm test",
        "npx --no-install",
        "npm test --workspaces --if-present",
    ),
}
_PLACEHOLDER = "no test specified"
_PNPM_PACKAGES = re.compile(r"^packages:(.*(?:\n(?:[-#\s].*)?)*)", re.MULTILINE)
_RUNS_MEMBERS = re.compile(
    r"\b(turbo|lerna|nx|wsrun|moon|lage|rush|workspaces)\b|\s(-ws|--ws)\b|\bpnpm\s.*?(?<=\s)(-r|--recursive)\b"
    r"|--filter[ =]\W*\*"
)


def setup(root: Path) -> str:
    name = _manager(root)
    if not (has(root, "package.json") and has(root, *_MANAGERS[name].locks)):
        return ""
    if name == "yarn" and _yarn_version(root) > 1:
        return "yarn install --immutable"
    return _MANAGERS[name].install


def check(root: Path) -> str:
    package, name = from_json(root / "package.json"), _manager(root)
    scripts = table(package, "scripts")
    dependencies = table(package, "devDependencies") | table(package, "dependencies")
    steps = []
    if strings(scripts, "typecheck"):
        steps.append(f"{name} run typecheck")
    elif has(root, "tsconfig.json") and "typescript" in dependencies:
        steps.append(f"{_MANAGERS[name].execute} tsc --noEmit")
    if (test := _script(package, "test")) and _PLACEHOLDER not in test:
        steps.append(_MANAGERS[name].test)
    if not _runs_members(package):
        steps.append(_members_check(root, name))
    return " && ".join(filter(None, steps))


def _manager(root: Path) -> str:
    declared = "".join(strings(from_json(root / "package.json"), "packageManager")).partition("@")[0]
    if declared in _MANAGERS:
        return declared
    unlocked = "pnpm" if has(root, "pnpm-workspace.yaml") else "npm"
    return next((name for name, manager in _MANAGERS.items() if has(root, *manager.locks)), unlocked)


def members(root: Path) -> list[Path]:
    """The folders of a workspace's packages."""
    package = from_json(root / "package.json")
    patterns = strings(package, "workspaces") + strings(package, "workspaces", "packages")
    if listed := _PNPM_PACKAGES.search(text(root / "pnpm-workspace.yaml")):
        patterns = re.findall(r"(?!-)[^\s,\[\]'\"]+", re.sub(r"#.*|^\s*- ", "", listed[1], flags=re.MULTILINE))
    found: dict[Path, None] = {}
    for pattern in patterns:
        folders = dict.fromkeys(_packages(root, PurePosixPath(pattern.removeprefix("!")).parts))
        if pattern.startswith("!"):
            found = {each: None for each in found if each not in folders}
        else:
            found |= folders
    return [folder for folder in found if folder != root]


def _packages(folder: Path, pattern: Sequence[str]) -> Iterator[Path]:
    """Like a glob, but with `{a,b}`, and without a walk through every installed package."""
    if not pattern:
        if has(folder, "package.json"):
            yield folder
        return
    part, *rest = pattern
    if choice := re.search(r"\{([^{}]*)\}", part):
        for option in choice[1].split(","):
            yield from _packages(folder, [part[: choice.start()] + option + part[choice.end() :], *rest])
        return
    if part == "**":
        yield from _packages(folder, rest)
    for name in sorted(next(os.walk(folder), ("", [], []))[1]):
        is_plain = name != "node_modules" and not name.startswith(".") and not (folder / name).is_symlink()
        if name == part or (is_plain and fnmatchcase(name, part)):
            yield from _packages(folder / name, pattern if part == "**" else rest)


def _members_check(root: Path, name: str) -> str:
    """One command for all members where that works, since it also covers a package that the plan adds."""
    scripts = {folder: _script(from_json(folder / "package.json"), "test") for folder in members(root)}
    if not (tested := [folder for folder, script in scripts.items() if script and _PLACEHOLDER not in script]):
        return ""
    test_all = _MANAGERS[name].test_all
    if name == "yarn" and (version := _yarn_version(root)) < 4:
        # Yarn 1 fails on a member with no tests, and before 4 `foreach` needs a plugin.
        test_all = _MANAGERS["npm"].test_all if version == 1 and shutil.which("npm") else ""
    if test_all and not any(_PLACEHOLDER in script for script in scripts.values()):
        return test_all
    folders = (shlex.quote(f"./{folder.relative_to(root)}") for folder in tested)
    return " && ".join(f"(cd {folder} && {_MANAGERS[name].test})" for folder in folders)


def _script(package: dict[str, Any], name: str) -> str:
    return "".join(strings(package, "scripts", name)).strip()


def _runs_members(package: dict[str, Any]) -> bool:
    """Whether the root's `test` script, or one that it calls, hands the tests to the members."""
    test = _script(package, "test")
    called = (_script(package, word) for word in test.split() if word.startswith("test"))
    return any(_RUNS_MEMBERS.search(script) for script in (test, *called))


def _yarn_version(root: Path) -> int:
    if declared := re.match(r"yarn@(\d+)", "".join(strings(from_json(root / "package.json"), "packageManager"))):
        return int(declared[1])
    lock = re.search(r"\n__metadata:(?:\s+version: (\d+))?", text(root / "yarn.lock", limit=1000))
    if lock is None:
        return 1
    return 4 if int(lock[1] or 0) >= 8 else 2
