"""The programs and installed packages that show through the sandbox, wherever the user keeps them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from plait.adapters.detect.manifests import text
from plait.adapters.sandbox.mounts import links_on_the_way
from plait.adapters.sandbox.system_folders import is_system
from plait.adapters.sandbox.user_home import has_login
from plait.core.permissions.shell_words import parse

# Tools look for these in the home. With `*`, each entry is linked, so a command can still add entries.
IN_HOME = (
    *(".pyenv", ".nvm", ".rustup", ".cargo/bin/*", ".asdf", ".rbenv", ".rvm", ".volta", ".fnm", ".jenv", ".jdks"),
    *(".sdkman/candidates", ".goenv", ".nodenv", ".ghcup", ".opam", ".bun/bin", ".deno/bin", ".conda/envs", "go/bin/*"),
    *("sdk/go1*", ".local/share/mise", ".local/share/fnm", ".local/share/uv/python/*"),
    *(".tool-versions", ".python-version", ".nvmrc", ".node-version", ".ruby-version", ".gradle/jdks/*", ".gem/ruby"),
    *(".local/share/gem/ruby", ".local/lib/python*/site-packages/*", "Library/Python/*/lib", ".dotnet/tools"),
    *(".cache/ms-playwright/*", ".cache/puppeteer/*/*", ".cache/Cypress/*", ".cache/node/corepack/v1/*/*"),
    *("Library/Caches/ms-playwright/*", "Library/Java/JavaVirtualMachines", ".local/bin/*"),
    *(".gradle/wrapper/dists/*/*/*/bin", ".dotnet/dotnet"),
)
_IN_CHECKOUT = ("node_modules", "vendor/bundle", "*.egg-info", "src/*.egg-info")
# Each names a toolchain's folder, a folder of installed code, or certificates.
_VARIABLES = re.compile(
    r"(JAVA|JDK|MAVEN|M2|GRADLE|KOTLIN|RUSTUP|VOLTA|GEM|CUDA|ANDROID|PYTHON)_?HOME|GOROOT|VIRTUAL_ENV|CONDA_PREFIX"
    r"|(PYENV|RBENV|DOTNET|ANDROID_SDK|ANDROID_NDK)_ROOT|(NVM|FNM|ASDF|ASDF_DATA|MISE_DATA|UV_PYTHON_INSTALL)_DIR"
    r"|(PYTHON|MYPY|NODE_|GEM_|CLASS|C|LIBRARY_|LD_LIBRARY_|PKG_CONFIG_|CMAKE_PREFIX_|PLAYWRIGHT_BROWSERS_)PATH"
    r"|(RUBY|PERL5)LIB|PYTHONUSERBASE|PIP_CERT|SSL_CERT_(FILE|DIR)|\w+_(CA_BUNDLE|CA_CERTS|CAINFO)"
)
# A folder on PATH may be another project's, and an environment may set variables of its own.
_PRIVATE = (".git", "conda-meta/state", "etc/conda/activate.d/env_vars.sh", "bin/postactivate")
_SETTINGS = ("pip.conf", "etc/npmrc", ".condarc")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include")
_MARKS_INSTALLATION = ("pyvenv.cfg", "conda-meta", "shims")
_EDITABLE_PATH = re.compile(r"""^/.*$|(?<=: ['"])/[^'"\n]+""", re.MULTILINE)  # in a .pth file, or setuptools' finder


def of_environment(env: Mapping[str, str]) -> Iterator[Path]:
    """The folders and programs that PATH, JAVA_HOME and similar variables lead to."""
    for folder in _paths(env.get("PATH", "")):
        installation = list(_installation(folder))
        yield from installation
        own = tuple(f"{path}/" for path in installation)
        with suppress(OSError), os.scandir(folder) as entries:
            links = [Path(entry) for entry in entries if entry.is_symlink() and _may_lead_elsewhere(entry, folder, own)]
            yield from (path for link in links for path in of_program(link))
    for name in filter(_VARIABLES.fullmatch, env):
        yield from _paths(env[name])


def of_checkout(folder: Path) -> Iterator[Path]:
    """The packages that are installed in a project's own folder."""
    yield from (path for pattern in _IN_CHECKOUT for path in folder.glob(pattern))
    for marker in folder.glob("*/pyvenv.cfg"):
        yield from of_program(marker.parent / "bin/python")


def of_commands(commands: Iterable[str]) -> Iterator[Path]:
    """The programs that shell commands name by their path."""
    for word in (word for command in commands for part in parse(command).commands for word in part.words[:1]):
        if word.startswith("/") and os.access(word, os.X_OK):
            yield from of_program(Path(word))


def of_program(file: Path) -> Iterator[Path]:
    """A program, the links that lead to it, and the installation that each of these belongs to."""
    for step in (file, *(link for link in links_on_the_way(file) if link.is_file()), Path(os.path.realpath(file))):
        packages = next((folder for folder in reversed(step.parents) if folder.name == "node_modules"), None)
        if packages:
            yield packages
        elif step.parent.name == "bin":
            yield from _installation(step.parent)
        yield step


def installed_for_editing(shown: Iterable[Path]) -> Iterator[Path]:
    """The source folders that the virtualenvs among `shown` import from."""
    for packages in (found for folder in shown for found in folder.glob("lib/python*/site-packages")):
        for file in (*packages.glob("*.pth"), *packages.glob("__editable__*_finder.py")):
            yield from map(Path, _EDITABLE_PATH.findall(text(file)))


def private_in(folder: Path) -> Iterator[Path]:
    """What must stay hidden in a folder that shows through."""
    if not is_system(folder):
        yield from filter(Path.is_file, folder.glob(".env*"))
        yield from (folder / name for name in _PRIVATE if os.path.exists(folder / name))  # noqa: PTH110 (never raises)
        yield from (folder / name for name in _SETTINGS if has_login(folder / name))


def outermost(paths: Iterable[Path]) -> list[Path]:
    """The paths that lie inside no other, since each mount costs time at every command."""
    real = {path: path.resolve() for path in paths}
    return [
        path
        for path in real
        if not any(real[path].is_relative_to(real[parent]) for parent in path.parents if parent in real)
    ]


def _installation(programs: Path) -> Iterator[Path]:
    """A folder of programs, and what they need beside it."""
    yield programs
    prefix = programs.parent
    if programs.name in ("bin", "shims", "condabin") and not is_system(prefix):
        beside = [prefix / name for name in _BESIDE_PROGRAMS if os.path.lexists(prefix / name)]
        yield from beside
        # A project may have `bin` and `lib` too, and so may ~/.local, which holds much else.
        is_plain = prefix.name != ".local" and not any(os.path.lexists(prefix / name) for name in (".git", ".env"))
        if (beside and is_plain) or any(os.path.lexists(prefix / name) for name in _MARKS_INSTALLATION):
            yield prefix


def _may_lead_elsewhere(link: os.DirEntry[str], folder: Path, installation: tuple[str, ...]) -> bool:
    """Whether a link may lead out of its installation. The test must be quick, since PATH has thousands of links."""
    if not is_system(folder):
        return not os.path.realpath(link).startswith(installation)
    target = os.readlink(link)  # noqa: PTH115
    return target.startswith("/") and not target.startswith(("/usr/", "/etc/", "/bin/"))


def _paths(value: str) -> list[Path]:
    return [Path(entry) for entry in dict.fromkeys(value.split(os.pathsep)) if entry.startswith("/")]
