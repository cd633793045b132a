"""The environment variables of a command.

A command inherits Plait's own variables, without the credentials. In a worktree that is not enough: a variable may lead
to the user's checkout or to a shared build folder, and the check would then pass on code that the worktree does not
hold. So each such variable is pointed at the worktree. `isolation.py` adds the variables that the sandbox needs.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from plait.adapters import detect
from plait.adapters.detect.manifests import from_toml, strings
from plait.adapters.sandbox import process
from plait.adapters.worktrees.workspace import WorkFolder, Workspace

# The tools that read these judge freshness by a file's time, so one worktree's build would pass for another's.
_BUILD_FOLDERS = (
    *("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "MIX_BUILD_PATH", "MIX_BUILD_ROOT"),
    *("PYTHONPYCACHEPREFIX", "MYPY_CACHE_DIR", "NUMBA_CACHE_DIR", "UV_PROJECT_ENVIRONMENT", "TOX_WORK_DIR"),
    *("KBUILD_OUTPUT", "MAKEOBJDIR", "ZIG_LOCAL_CACHE_DIR", "DUNE_BUILD_DIR"),
)
# These lead to the project's own code, so they point into the worktree even if the path does not exist there yet.
_CODE_PATHS = (
    *("PYTHONPATH", "MYPYPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "CPATH", "LIBRARY_PATH"),
    *("LD_LIBRARY_PATH", "GOWORK", "BUNDLE_GEMFILE", "UV_PROJECT", "PATH"),
)
# A build server would take other worktrees' builds, and die in the middle of them when its own command ends.
_NO_BUILD_SERVERS = {
    "MSBUILDDISABLENODEREUSE": "1",
    "DOTNET_CLI_USE_MSBUILD_SERVER": "0",
    "UseSharedCompilation": "false",
}
_INSTALLED = {"node_modules", "site-packages"}


def environment(workspace: Workspace, folder: WorkFolder, passed: Collection[str]) -> dict[str, str]:
    """The variables for a command in `folder`. The ones named in `passed` are neither withheld nor redirected."""
    env = process.environment(os.environ, secrets=workspace.secrets, passed=passed)
    if worktree := folder.worktree:
        own = isolated(env, workspace.project.root, worktree.path, worktree.build_state)
        env = own | {name: env[name] for name in passed if name in env}
        # An editable install would import the checkout's code, and so pass the check on work that it never saw.
        if roots := _source_roots(worktree.path, worktree.path / workspace.start_folder):
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*map(str, roots), env.get("PYTHONPATH")]))
    return env


def isolated(env: Mapping[str, str], checkout: Path, worktree: Path, build_state: Path) -> dict[str, str]:
    """`env` for a command in `worktree`. Build folders go under `build_state`, which is emptied with the worktree."""
    own = dict(env)
    # If the home is inside the checkout, nearly every path leads into the checkout, so none is moved.
    if not Path(env.get("HOME") or "/").resolve().is_relative_to(checkout):
        for name, value in env.items():
            if "/" in value and not name.startswith("PLAIT_"):
                entries = value.split(os.pathsep)
                own[name] = os.pathsep.join(new for entry in entries for new in _moved(name, entry, checkout, worktree))
        # An installer would write this worktree's code into the user's virtualenv.
        if own.get("VIRTUAL_ENV") == env.get("VIRTUAL_ENV") and _inside(env.get("VIRTUAL_ENV", ""), checkout):
            del own["VIRTUAL_ENV"]
    own |= _NO_BUILD_SERVERS | {"GRADLE_OPTS": f"{own.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false".lstrip()}
    own["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"  # so that it is a part of what `setup` leaves in the worktree
    folders = _cargo_folders(env, worktree) | {name: env[name] for name in _BUILD_FOLDERS if env.get(name)}
    for name, folder in folders.items():
        if "{workspace-path-hash}" not in folder and not (worktree / folder).resolve().is_relative_to(worktree):
            build_state.mkdir(parents=True, exist_ok=True)
            own[name] = str(build_state / name.lower())
    return own


def _source_roots(worktree: Path, start: Path) -> list[Path]:
    """The Python source roots of the folder `start`, and of each folder above it in the worktree."""
    packages = (package for package in (start, *start.parents) if package.is_relative_to(worktree))
    return list(dict.fromkeys(root for package in packages for root in detect.source_roots(package)))


def _moved(name: str, entry: str, checkout: Path, worktree: Path) -> list[str]:
    """What replaces one entry of a variable."""
    if (relative := _inside(entry, checkout)) is None:
        return [entry]
    if os.path.lexists(moved := worktree / relative):
        return [str(moved)]
    if name not in _CODE_PATHS:
        return [entry]
    # The user's programs and installed packages stay in reach, behind any that the worktree comes to have.
    return [str(moved), entry] if name == "PATH" or _INSTALLED & set(relative.parts) else [str(moved)]


def _inside(entry: str, checkout: Path) -> Path | None:
    """`entry` relative to the checkout, if `entry` is an absolute path inside the checkout."""
    if not entry.startswith("/"):
        return None
    for path in (Path(os.path.normpath(entry)), Path(os.path.realpath(entry))):
        if path.is_relative_to(checkout) and ".git" not in path.parts[len(checkout.parts) :]:
            return path.relative_to(checkout)
    return None


def _cargo_folders(env: Mapping[str, str], worktree: Path) -> dict[str, str]:
    """The build folders that Cargo's configuration names, by the variable that overrides each."""
    home = Path(env.get("CARGO_HOME") or Path(env.get("HOME", "/"), ".cargo"))
    found: dict[str, str] = {}
    for folder in (home, worktree / ".cargo"):
        config = from_toml(folder / "config.toml") or from_toml(folder / "config")
        for key, variable in (("target-dir", "CARGO_BUILD_TARGET_DIR"), ("build-dir", "CARGO_BUILD_BUILD_DIR")):
            for value in strings(config, "build", key):
                found[variable] = str(folder.parent / value)
    return found
