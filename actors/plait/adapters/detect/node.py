"""How a Node or TypeScript project is set up and checked."""

from pathlib import Path
from typing import NamedTuple

from plait.adapters.detect.manifests import from_json, has, strings, table, text


class _Manager(NamedTuple):
    locks: tuple[str, ...]
    install: str
    test: str
    execute: str


_MANAGERS = {
    "pnpm": _Manager(("pnpm-lock.yaml",), "pnpm install --frozen-lockfile", "pnpm test", "pnpm exec"),
    "yarn": _Manager(("yarn.lock",), "yarn install --frozen-lockfile", "yarn test", "yarn run"),
    "bun": _Manager(("bun.lock", "bun.lockb"), "bun install --frozen-lockfile", "bun run test", "bun run"),
    "npm": _Manager(("package-lock.json", "npm-shrinkwrap.json"), "npm ci", "npm test", "npx --no-install"),
}
_PLACEHOLDER = "no test specified"


def setup(root: Path) -> str:
    name = _manager(root)
    if not (has(root, "package.json") and has(root, *_MANAGERS[name].locks)):
        return ""
    if name == "yarn" and "\n__metadata:" in text(root / "yarn.lock", limit=1000):  # Yarn 2 or later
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
    if any(script.strip() and _PLACEHOLDER not in script for script in strings(scripts, "test")):
        steps.append(_MANAGERS[name].test)
    elif name == "pnpm" and _members_have_tests(root):
        steps.append("pnpm --recursive test")
    return " && ".join(steps)


def _manager(root: Path) -> str:
    declared = "".join(strings(from_json(root / "package.json"), "packageManager")).partition("@")[0]
    if declared in _MANAGERS:
        return declared
    return next((name for name, manager in _MANAGERS.items() if has(root, *manager.locks)), "npm")


def _members_have_tests(root: Path) -> bool:
    if not has(root, "pnpm-workspace.yaml"):
        return False
    members = (file for pattern in ("*", "*/*") for file in root.glob(f"{pattern}/package.json"))
    own = (file for file in members if "node_modules" not in file.relative_to(root).parts)
    scripts = [script for file in own for script in strings(from_json(file), "scripts", "test")]
    return bool(scripts) and not any(_PLACEHOLDER in script for script in scripts)
