"""What each detected `setup` reads and what it leaves in a worktree, so that its output can be kept and used again."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import translate
from pathlib import Path
from typing import NamedTuple

from plait.adapters.detect import node
from plait.adapters.detect.manifests import from_json, has, table
from plait.core.permissions.shell_words import parse


class Install(NamedTuple):
    """`inputs` and `outputs` are regular expressions for the end of a path, from a slash on."""

    command: str
    inputs: str
    outputs: str = ""  # none, if the tool fills only a package cache
    interpreter: str = ""
    copy_sign: bytes = b""  # in an input, shows that a folder of the project is installed as a copy
    builds_with: str = ""  # the files of the project that the install may run
    own_steps: Callable[[Path, str], str] = lambda folder, program: ""  # a command for what it builds from the source


class Recipe(NamedTuple):
    """What a whole `setup` reads and writes. `own_steps` must run in each worktree, on top of the cached output."""

    inputs: re.Pattern[str]
    outputs: re.Pattern[str]
    programs: tuple[str, ...]
    installs: tuple[Install, ...] = ()
    own_steps: str = ""
    folders: tuple[Path, ...] = ()  # whose packages are installed

    def copies_sources(self, inputs: Mapping[str, bytes]) -> bool:
        """Whether a folder of the project is installed as a copy. Only the installed packages' manifests count."""
        read = [text for name, text in inputs.items() if any(x.is_relative_to(Path(name).parent) for x in self.folders)]
        return any(re.search(each.copy_sign, text) for each in self.installs if each.copy_sign for text in read)


def _lifecycle_scripts(folder: Path, program: str) -> str:
    def steps(package: Path) -> Iterator[str]:
        scripts = table(from_json(package / "package.json"), "scripts")
        names = ["install"] if "install" in scripts else ["preinstall", "postinstall"]  # `run install` runs all three
        yield from (f"{program} run {name}" for name in (*names, "prepublish", "prepare") if name in scripts)
        if has(package, "binding.gyp") and "install" not in scripts:
            yield "npm rebuild"

    packages = ((shlex.quote(f"./{each.relative_to(folder)}"), each) for each in (*node.members(folder), folder))
    return " && ".join(f"(cd {name} && {step})" for name, package in packages for step in steps(package))


_VERSIONS = r"\.(tool-versions|nvmrc|[a-z]+-version)|\.?mise\.toml"
_NATIVE_SOURCES = r"[^/]*\.(c|cc|cpp|h|hpp|pyx|pxd|rs|f90|cu)|CMakeLists\.txt|meson\.build|Cargo\.(toml|lock)"
_BUILD_SCRIPTS = r"(setup|build|(hatch|pdm)_build)\.py"
_INSTALLS = (
    Install(
        r"npm ci|(pnpm|yarn|bun) install --(frozen-lockfile|immutable)",
        r"package(-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-(lock|workspace)\.yaml|bun\.lockb?|bunfig\.toml"
        r"|\.(npmrc|yarnrc(\.yml)?|pnpmfile\.cjs)|\.yarn/.*|patches/.*|[^/]*\.prisma",
        r"node_modules|\.pnp\.[^/]*|\.yarn(/[^/]*)?",
        "node",
        rb"""["'@ ]file:|injected""",
        own_steps=_lifecycle_scripts,
    ),
    Install(
        r"uv sync --frozen( --(group|extra) \S+)?( --compile-bytecode)?|poetry install --no-interaction",
        rf"(pyproject|uv|poetry)\.toml|(uv|poetry)\.lock|setup\.cfg|[^/]*\.whl|{_BUILD_SCRIPTS}|{_NATIVE_SOURCES}",
        r"\.venv|[^/]*\.egg-info",
        "python3",
        rb'source = \{ (directory|path) =|type = "(directory|file)"',
        _BUILD_SCRIPTS,
    ),
    Install(r"cargo fetch --locked", r"Cargo\.(toml|lock)|\.cargo/config(\.toml)?|rust-toolchain(\.toml)?"),
    Install(r"go mod download", r"go\.(mod|sum|work|work\.sum)"),
    Install(r"bundle install", r"Gemfile(\.lock)?|[^/]*\.gemspec|\.bundle/config", interpreter="ruby"),
    Install(
        r"composer install --no-interaction",
        r"composer\.(json|lock)|patches/.*",
        r"vendor",
        "php",
        rb'"type": *"path"|"(pre|post)-install-cmd"',
        own_steps=lambda folder, program: "composer dump-autoload --no-interaction",
    ),
)


def recipe(setup: str, named_inputs: Sequence[str], root: Path) -> Recipe | None:
    """None if nothing says what `setup` reads. `named_inputs` are the user's globs, and take precedence."""
    parts = [part for part in parse(setup).commands if part.program not in ("cd", "exit")]
    programs = tuple(part.program for part in parts)
    if named_inputs:
        globs = (name.removeprefix("./").rstrip("/").replace("**/", "*") for name in named_inputs)
        inputs = "|".join(f"^{translate(each)}" for glob in globs for each in (glob, f"{glob}/*"))
        return Recipe(re.compile(inputs), re.compile(""), programs)
    installs, steps, folders = [], [], list[Path]()
    for part in parts:
        install = next((each for each in _INSTALLS if re.fullmatch(each.command, " ".join(part.words))), None)
        if not install or part.folder is None or part.variables or part.writes:
            return None
        installs.append(install)
        folders += (Path(part.folder), *(each.relative_to(root) for each in node.members(root / part.folder)))
        if own := install.own_steps(root / part.folder, part.program):
            steps.append(f"(cd {shlex.quote(f'./{part.folder}')} && {own})")
    reads, writes = ending(_VERSIONS, *(each.inputs for each in installs)), ending(*(x.outputs for x in installs))
    return Recipe(reads, writes, programs, tuple(installs), " && ".join(steps), tuple(folders))


def ending(*patterns: str) -> re.Pattern[str]:
    """Matches a path that ends as one of the patterns does."""
    return re.compile(f"(^|/)({'|'.join(filter(None, patterns)) or '(?!)'})$")
