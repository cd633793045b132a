"""Rewrites the variables through which a worktree's commands would see another worktree's build, or the checkout."""

import os
from collections.abc import Mapping
from pathlib import Path

from plait.adapters.detect.manifests import from_toml, strings

# Their tools judge freshness by a file's time, so that one worktree's build would pass for another's.
_BUILD_FOLDERS = (
    *("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "MIX_BUILD_PATH", "MIX_BUILD_ROOT"),
    *("PYTHONPYCACHEPREFIX", "MYPY_CACHE_DIR", "NUMBA_CACHE_DIR", "UV_PROJECT_ENVIRONMENT", "TOX_WORK_DIR"),
    *("KBUILD_OUTPUT", "MAKEOBJDIR", "ZIG_LOCAL_CACHE_DIR", "DUNE_BUILD_DIR"),
)
# These lead to the project's own code. They follow the worktree even where it lacks the file, or has yet to build it.
_CODE_PATHS = (
    *("PYTHONPATH", "MYPYPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "CPATH", "LIBRARY_PATH"),
    *("LD_LIBRARY_PATH", "GOWORK", "BUNDLE_GEMFILE", "UV_PROJECT", "PATH"),
)
# A build server would take on other worktrees' builds, and be ended in the middle of them with its own command.
_NO_BUILD_SERVERS = {
    "MSBUILDDISABLENODEREUSE": "1",
    "DOTNET_CLI_USE_MSBUILD_SERVER": "0",
    "UseSharedCompilation": "false",
}
_INSTALLED = {"node_modules", "site-packages"}


def isolated(env: Mapping[str, str], checkout: Path, worktree: Path, build_state: Path) -> dict[str, str]:
    """`env` for a command in `worktree`. `build_state` is a folder of its own, which is emptied with it."""
    own = dict(env)
    if not Path(env.get("HOME") or "/").resolve().is_relative_to(checkout):  # or every setting would lead into it
        for name, value in env.items():
            if "/" in value and not name.startswith("PLAIT_"):
                entries = value.split(os.pathsep)
                own[name] = os.pathsep.join(new for entry in entries for new in _moved(name, entry, checkout, worktree))
        # An installer would write this worktree's code into the user's virtualenv.
        if own.get("VIRTUAL_ENV") == env.get("VIRTUAL_ENV") and _inside(env.get("VIRTUAL_ENV", ""), checkout):
            del own["VIRTUAL_ENV"]
    own |= _NO_BUILD_SERVERS | {"GRADLE_OPTS": f"{own.get('GRADLE_OPTS', '')} -Dorg.gradle.daemon=false".lstrip()}
    folders = _cargo_folders(env, worktree) | {name: env[name] for name in _BUILD_FOLDERS if env.get(name)}
    for name, folder in folders.items():
        if "{workspace-path-hash}" not in folder and not (worktree / folder).resolve().is_relative_to(worktree):
            build_state.mkdir(parents=True, exist_ok=True)
            own[name] = str(build_state / name.lower())
    return own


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
    """`entry` from the checkout's root, if it is an absolute path inside it."""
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
