"""A project's own package caches. They outlast a plan, and the user's own builds never read them."""

# ruff: noqa: PTH102, PTH108, PTH113, PTH116, PTH211

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from plait.adapters.sandbox.user_home import UserHome


class Cache(NamedTuple):
    """A cache starts with its `seeds`: parts of the user's own cache, which may have the only copy of a package."""

    place: str  # in the home
    variables: tuple[str, ...] = ()  # that point a tool at the cache, overriding the user's settings
    manifests: tuple[str, ...] = ()  # only a project with one of these gets the variables and the seeds
    seeds: tuple[str, ...] = ()


_CARGO, _GRADLE = ("Cargo.toml",), ("*.gradle", "*.gradle.kts")
_CACHES = (
    Cache(".cache", ("XDG_CACHE_HOME",)),
    Cache("Library/Caches"),
    Cache(".cache/pip", ("PIP_CACHE_DIR",)),
    Cache(".cache/uv", ("UV_CACHE_DIR",)),
    Cache(".cache/pypoetry", ("POETRY_CACHE_DIR",)),
    Cache(".local/share/uv/python"),
    Cache(".npm", ("npm_config_cache",)),
    Cache(".local/share/pnpm/store", ("npm_config_store_dir", "pnpm_config_store_dir"), ("pnpm-lock.yaml",)),
    Cache(".yarn/berry"),
    Cache(".bun/install/cache"),
    Cache(".cargo/registry", (), _CARGO, ("index", "cache")),
    Cache(".cargo/git", (), _CARGO, ("db",)),
    Cache(".cache/go-build", ("GOCACHE",)),
    Cache("go/pkg/mod", ("GOMODCACHE",), ("go.mod", "go.work"), ("cache/download",)),
    Cache("go/pkg/sumdb"),
    Cache(".m2/repository", (), ("pom.xml", *_GRADLE), ("",)),
    Cache(".m2/wrapper", (), ("mvnw",), ("",)),
    Cache(".gradle/wrapper", (), ("gradlew",), ("",)),
    Cache(".nuget/packages"),
    Cache(".cache/nuget-scratch", ("NUGET_SCRATCH",)),  # has the locks on those packages, and is otherwise in /tmp
    Cache(".cache/composer", (), ("composer.json",), ("files",)),
    Cache(".bundle/cache"),
    Cache(".cache/gems", ("GEM_HOME",), ("Gemfile",)),
)
# Cargo locks its registry with these files, so commands that share the registry must share them too.
_LOCKS = (".cargo/.package-cache", ".cargo/.package-cache-mutate")
# Gradle asks another build for its cache's lock over 127.0.0.1, which commands do not share.
_OF_ONE_WORKTREE = (".gradle/caches",)
# These tools can use the user's own cache as a read-only fallback.
_READ_BENEATH = (
    ("GRADLE_RO_DEP_CACHE", ".gradle/caches", _GRADLE),
    ("NUGET_FALLBACK_PACKAGES", ".nuget/packages", ("*.sln", "*.slnx", "*.??proj")),
)
# Other caches follow XDG_CACHE_HOME, unless one of these leads to the user's.
MOVED_ELSEWHERE = (
    *("PRE_COMMIT_HOME", "COREPACK_HOME", "YARN_CACHE_FOLDER", "BUN_INSTALL_CACHE_DIR", "BUNDLE_USER_CACHE"),
    *("CCACHE_DIR", "SCCACHE_DIR", "HF_HOME", "DENO_DIR", "GOBIN", "BUNDLE_PATH", "DOTNET_CLI_HOME"),
    "NUGET_HTTP_CACHE_PATH",
)
# These tools clean the user's cache by themselves, and would then fail at a link to what is gone.
_CLEANED = (".cargo/registry/cache/*/*.crate", ".cache/composer/files/*/*/*.zip")
_NEVER_REWRITTEN = (".jar", ".pom", ".crate", ".zip", ".mod", ".module", ".aar")
_NEVER_READ = (".sha1", ".md5")  # Maven checks these only as it downloads


class PackageCaches:
    """The constructor blocks. `has` says whether the project has a file that matches any of the given patterns."""

    def __init__(self, folder: Path, home: UserHome, has: Callable[..., bool]) -> None:
        self.folder = folder
        self.readable: list[Path] = []  # parts of the user's own caches
        self.variables: dict[str, str] = {}
        for cache in _CACHES:
            make_folder(folder, cache.place)
            if not cache.manifests or has(*cache.manifests):
                self.variables |= dict.fromkeys(cache.variables, str(folder / cache.place))
                for part in cache.seeds:
                    for place, seed in home.find(f"{cache.place}/{part}"):
                        self.readable.append(seed)
                        self._seed(place, seed)
        for package in (found for pattern in _CLEANED for found in folder.glob(pattern)):
            if not package.exists():
                package.unlink(missing_ok=True)
        for variable, place, manifests in _READ_BENEATH:
            if has(*manifests):
                for _, users in home.find(place):
                    self.readable.append(users)
                    self.variables[variable] = str(users)

    def links(self, worktree: str) -> Iterator[tuple[str, Path]]:
        """Each place in a private home, and the cache that it leads to."""
        for place in (*(cache.place for cache in _CACHES if not cache.place.startswith(".cache/")), *_LOCKS):
            yield place, self.folder / place
        for place in _OF_ONE_WORKTREE:
            if own := make_folder(self.folder, f"worktrees/{worktree}/{place}"):
                yield place, own

    def _seed(self, place: str, users: Path) -> None:
        """Copies or links what is new in the user's cache. A link costs no space, and its target is read-only."""
        stamp = self.folder.with_name("seeded") / place.replace("/", "-")
        stamp.parent.mkdir(exist_ok=True)
        with filelock.FileLock(f"{stamp}.lock"):
            since = stamp.stat().st_mtime if stamp.exists() else 0
            (started := stamp.with_name(f"{stamp.name}.new")).touch()
            if own := make_folder(self.folder, place):
                _bring_folder(str(users), str(own), since)
            started.replace(stamp)


def make_folder(root: Path, place: str | Path) -> Path | None:
    """Makes a folder inside `root`, or returns None: a command may have left a link to anywhere on the way."""
    folder = root / place
    with suppress(OSError, RuntimeError):
        if folder.resolve().is_relative_to(root):
            folder.mkdir(parents=True, exist_ok=True)
            return folder
    return None


def _bring_folder(source: str, target: str, since: float) -> None:
    """Paths are strings here for speed, since a user's cache may have some 100,000 files."""
    with suppress(OSError):
        try:
            if not stat.S_ISDIR(os.lstat(target).st_mode):  # a command may have left a link to anywhere
                return
        except FileNotFoundError:
            os.mkdir(target)
            since = 0
        is_new = os.stat(source).st_mtime >= since
        for entry in list(os.scandir(source)):
            if entry.name == "objects" and os.path.isfile(f"{source}/HEAD"):
                _borrow_objects(entry.path, Path(target, entry.name))
            elif entry.is_dir(follow_symlinks=False):
                _bring_folder(entry.path, f"{target}/{entry.name}", since)
            elif is_new and not entry.name.endswith(_NEVER_READ):
                _bring(entry, f"{target}/{entry.name}")


def _borrow_objects(source: str, target: Path) -> None:
    """Cargo clones its git dependencies from the cache, and would leave out a pack that is a link."""
    with suppress(FileExistsError):
        for folder in (target, target / "info", target / "pack"):
            folder.mkdir()
        (target / "info/alternates").write_bytes(os.fsencode(source) + b"\n")


def _bring(source: os.DirEntry[str], target: str) -> None:
    with suppress(OSError):
        os.unlink(target)
    with suppress(OSError):
        if source.is_dir() or (source.name.endswith(_NEVER_REWRITTEN) and "SNAPSHOT" not in source.name):
            os.symlink(source, target)
        else:
            shutil.copy2(source, target)
