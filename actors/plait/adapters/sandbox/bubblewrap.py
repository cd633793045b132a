"""Confining a command with bubblewrap."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from plait.adapters.sandbox import user_folders
from plait.adapters.sandbox.loopback import Loopback
from plait.adapters.sandbox.mounts import Mount, bwrap_options, layered
from plait.adapters.sandbox.private_git import git_mounts

_TMP, _RUN = Path("/tmp"), Path("/run")
_ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session"),
    *("--cap-drop", "ALL"),  # or root could undo the mounts
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)


@dataclass(frozen=True, slots=True)
class Confinement:
    """What a command may touch beside its own folder. Where two paths nest, the inner one decides."""

    writable: tuple[Path, ...]
    hidden: tuple[Path, ...]
    readable: tuple[Path, ...]
    network: bool
    scratch: Path  # keeps /tmp and git's state from one command to the next
    scratch_in_use: bool = False  # by a background command
    loopback: Loopback | None = None  # to use in place of a network of its own
    read_only: bool = False  # its own folder too


def available() -> bool:
    return problem() is None


@cache
def problem() -> str | None:
    """Why bubblewrap does not work here. Containers and some distributions have it, but forbid its namespaces."""
    try:
        trial = subprocess.run(["bwrap", *_ISOLATION, "true"], stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        return "bubblewrap (bwrap) is not installed" if sys.platform == "linux" else "bubblewrap needs Linux"
    except OSError as error:
        return f"bwrap cannot be started: {error.strerror}"
    if trial.returncode == 0:
        return None
    return trial.stderr.decode(errors="replace").strip() or f"bwrap exited with status {trial.returncode}"


@cache
def nests() -> bool:
    """Whether a confined program can start a sandbox of its own. Root's cannot, nor can any under some policies."""
    inner = ("bwrap", "--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "true")
    return not subprocess.run(["bwrap", *_ISOLATION, *inner], stdin=subprocess.DEVNULL, capture_output=True).returncode


def confine(argv: Sequence[str], confinement: Confinement, *, cwd: Path, env: Mapping[str, str]) -> list[str]:
    """Prepare the scratch folder, and return the command line that runs `argv` confined to `cwd`."""
    cwd, scratch = cwd.resolve(strict=True), confinement.scratch.resolve()
    (scratch / "tmp").mkdir(parents=True, exist_ok=True)
    mounts = _mounts(confinement, cwd, scratch, env)
    variables = {"TMPDIR": str(_TMP), **user_folders.cache_variables(env)}
    for name, folder in ({} if confinement.network else user_folders.unshared_offline(env)).items():
        (own := scratch / name.lower()).mkdir(exist_ok=True)
        shared = Path("/dev", name.lower())  # the one place where a mount point can be made, and leaves no trace
        mounts = layered([*mounts, Mount(folder, own, writable=True), Mount(shared, folder)])
        variables[name] = str(shared)
    _clear_mount_points(mounts, scratch / "tmp")
    loopback = None if confinement.network else confinement.loopback
    return [
        *(loopback.prefix if loopback else ()),
        shutil.which("bwrap") or "bwrap",
        *_ISOLATION,
        *(["--share-net"] if confinement.network or loopback else []),
        *bwrap_options(mounts),
        *(word for name, value in variables.items() for word in ("--setenv", name, value)),
        *("--chdir", str(cwd), "--"),
        *argv,
    ]


def has_leftovers(scratch: Path) -> bool:
    """Whether a command has left anything for the next one to see, in /tmp or in its private git."""

    def is_mount_point(path: Path) -> bool:
        if path.is_symlink() or not os.path.lexists(_TMP / path.name) or not os.access(path, os.R_OK):
            return False
        return not any(path.iterdir()) if path.is_dir() else (_TMP / path.name).is_file() and not path.stat().st_size

    return any(scratch.glob("objects/??")) or not all(map(is_mount_point, scratch.glob("tmp/*")))


def _mounts(confinement: Confinement, cwd: Path, scratch: Path, env: Mapping[str, str]) -> list[Mount]:
    # A read-only socket can still be connected to, so what must not be used is covered, not just made read-only.
    hidden = _existing([_RUN, Path("/var/run"), *confinement.hidden, *user_folders.keys(env)])
    writable = _existing([*user_folders.package_caches(env), *confinement.writable, cwd])
    worktree = next((path for path in (cwd, *cwd.parents) if path in writable and (path / ".git").exists()), cwd)
    mounts = [
        *_state_mounts(env, hidden),
        *(Mount(path, None if path.is_dir() else _blank_file(path, scratch)) for path in hidden),
        Mount(_TMP.resolve(), scratch / "tmp", writable=True),
        *(Mount(path, path) for path in _existing(confinement.readable) if path != _TMP),
        *(Mount(path, path, writable=True) for path in writable),
        *([Mount(cwd, cwd)] if confinement.read_only else []),
        *git_mounts(worktree, scratch, in_use=confinement.scratch_in_use),
    ]
    for path in _essentials(env):
        for target in dict.fromkeys((path.resolve(), path)):
            if _is_hidden_by_parent(target, mounts):
                mounts.append(Mount(target, path))
    return layered([*_tmp_covers(mounts), *mounts])


def _state_mounts(env: Mapping[str, str], hidden: list[Path]) -> Iterator[Mount]:
    for folder, kept in user_folders.state_folders(env).items():
        yield Mount(folder, writable=True)
        # A mount follows a link, and so would bring a hidden file back.
        yield from (Mount(path, path) for path in kept if not any(map(path.resolve().is_relative_to, hidden)))


def _blank_file(hidden: Path, scratch: Path) -> Path:
    content = user_folders.blank(hidden)
    if not (file := scratch / (f"blank-{hidden.name}" if content else "empty")).exists():
        file.write_text(content)
    return file


def _tmp_covers(mounts: list[Mount]) -> list[Mount]:
    """Empty folders to hold the mount points under /tmp.

    Were those made in the lasting /tmp, a background command could swap a folder above them for a link while
    bubblewrap starts. It cannot swap these, since they are mount points in its own sandbox too.
    """
    below = (mount.target.relative_to(_TMP) for mount in mounts if _TMP in mount.target.parents)
    return [Mount(_TMP / path.parts[0], writable=True) for path in below]


def _essentials(env: Mapping[str, str]) -> list[Path]:
    """What commands need wherever it is kept, under /tmp and /run too."""
    paths = [user_folders.home(env), *user_folders.programs(env), Path("/etc/resolv.conf")]
    paths += [Path(env[name]) for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM") if env.get(name)]
    return [path for path in paths if path.is_absolute() and os.access(path, os.F_OK)]


def _is_hidden_by_parent(path: Path, mounts: list[Mount]) -> bool:
    """Whether `path` is out of sight only because a folder above it is."""
    above = layered(mount for mount in mounts if path.is_relative_to(mount.target))
    return bool(above) and above[-1].target not in (path, above[-1].source)


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path.resolve() for path in paths if os.access(path, os.F_OK)]


def _clear_mount_points(mounts: list[Mount], private_tmp: Path) -> None:
    """Remove links that an earlier command left where bubblewrap makes mount points, lest it follow them."""
    for mount in mounts:
        if mount.target.parent == _TMP and (path := private_tmp / mount.target.name).is_symlink():
            path.unlink()
