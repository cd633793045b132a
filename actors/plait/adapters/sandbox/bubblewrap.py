"""The sandbox on Linux."""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from plait.adapters.atomic_write import write_atomically
from plait.adapters.network.route import Route, proxy_variables
from plait.adapters.sandbox import listeners
from plait.adapters.sandbox.loopback import Loopback
from plait.adapters.sandbox.mounts import Layers, Mount, links_on_the_way
from plait.adapters.sandbox.policy import Launch, Policy, split_environment

_TMP, _VAR_TMP, _HOSTS, _RESOLVER = map(Path, ("/tmp", "/var/tmp", "/etc/hosts", "/etc/resolv.conf"))
_ISOLATION = (
    *("--unshare-all", "--die-with-parent", "--new-session"),
    *("--cap-drop", "ALL"),  # or root could undo the mounts
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FIX = (
    "AppArmor stops it until it has a profile: sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)


class Bubblewrap:
    name = "bubblewrap"

    def problem(self) -> str:
        return problem(shutil.which("bwrap"))

    @staticmethod
    @cache
    def nests() -> bool:
        """Whether bubblewrap starts inside bubblewrap. It does not for root, nor under some security policies."""
        inner = ("bwrap", "--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/", "true")
        trial = subprocess.run(["bwrap", *_ISOLATION, *inner], stdin=subprocess.DEVNULL, capture_output=True)
        return trial.returncode == 0

    def loopback(self) -> Loopback:
        return Loopback()

    @contextmanager
    def confine(self, argv: Sequence[str], env: Mapping[str, str], policy: Policy) -> Iterator[Launch]:
        outside, inside = split_environment(env)
        loopback = policy.loopback if policy.network != "whole" else None
        with ExitStack() as held:
            starter, descriptors = list[str](), tuple[int, ...]()
            if isinstance(policy.network, Route):
                starter, descriptor = held.enter_context(listeners.handed_to(policy.network))
                inside, descriptors = inside | proxy_variables(env, listeners.PROXY_PORT), (descriptor,)
            variables = inside | {"TMPDIR": str(_TMP)}
            command = [
                *(loopback.prefix if loopback else ()),
                *(shutil.which("bwrap") or "bwrap", *_ISOLATION),
                *(["--share-net"] if policy.network == "whole" or loopback else []),
                *_file_system(policy),
                *(word for name, value in variables.items() for word in ("--setenv", name, value)),
                *("--chdir", str(policy.folder.resolve(strict=True)), "--", *starter, *argv),
            ]
            yield Launch(command, outside, descriptors)


@cache
def problem(program: str | None) -> str:
    """Containers and some distributions have the program, but forbid its namespaces."""
    if program is None:
        return "Install bubblewrap (bwrap)." if sys.platform == "linux" else "It needs Linux."
    try:
        trial = subprocess.run([program, *_ISOLATION, "true"], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        return f"{program} cannot be started: {error.strerror}."
    if trial.returncode == 0:
        return ""
    said = trial.stderr.decode(errors="replace").strip() or f"bwrap exited with status {trial.returncode}"
    is_apparmor = "uid map: Permission denied" in said or "RTM_NEWADDR" in said
    with suppress(OSError):
        is_apparmor |= _APPARMOR_SWITCH.read_text().strip() == "1"
    return f"{said.rstrip('.')}. {_APPARMOR_FIX}" if is_apparmor else said


def _file_system(policy: Policy) -> list[str]:
    (private_tmp := policy.scratch.resolve() / "tmp").mkdir(parents=True, exist_ok=True)
    (empty := private_tmp.with_name("empty")).touch()
    layers, needed = Layers(policy), [Path(sys.base_prefix), listeners.PYTHON, _RESOLVER]
    layers.add(*(Mount(path.resolve(), path.resolve()) for path in needed if layers.hides(path.resolve())))
    layers.add(*(Mount(target.resolve(), source) for target, source in _replaced(policy).items()))
    layers.add(Mount(_TMP, private_tmp, writable=True))
    shown = (policy.folder, *policy.readable, *policy.writable, *needed)
    links = {link for path in shown for link in links_on_the_way(path) if layers.hides(link.parent)}
    layers.add(*_tmp_covers([*(mount.target for mount in layers), *links], private_tmp))
    options, remounts = [], []
    for mount in layers:
        if source := mount.source or (None if mount.target.is_dir() else empty):
            options += ["--bind-try" if mount.writable else "--ro-bind-try", str(source), str(mount.target)]
        else:
            options += ["--tmpfs", str(mount.target)]
            # Read-only comes last, once the mount points inside it are made.
            if mount.target != _VAR_TMP:
                remounts += ["--remount-ro", str(mount.target)]
    options += (word for link in sorted(links) for word in ("--symlink", str(link.readlink()), str(link)))
    return options + remounts


def _replaced(policy: Policy) -> Mapping[Path, Path]:
    """The policy's replaced files, and an /etc/hosts that sends each forwarded host to the command's own loopback."""
    local = listeners.local_addresses(policy.network) if isinstance(policy.network, Route) else {}
    if not (lines := [f"{address} {name}\n" for name, address in local.items() if name not in (address, "localhost")]):
        return policy.replaced
    own = policy.scratch / "hosts"
    write_atomically(own, "".join(lines).encode() + _HOSTS.read_bytes())
    return {**policy.replaced, _HOSTS: own}


def _tmp_covers(targets: list[Path], private_tmp: Path) -> Iterator[Mount]:
    """Empty folders to hold the mount points under /tmp.

    If the mount points were made in the worktree's own /tmp, a background command could swap a folder above them for
    a link while bubblewrap starts. The command cannot swap these covers, which are mount points in its sandbox too.
    """
    for name in {target.parts[2] for target in targets if _TMP in target.parents}:
        if (left := private_tmp / name).is_symlink():  # by an earlier command, and bubblewrap would follow it
            left.unlink()
        if _TMP / name not in targets:
            yield Mount(_TMP / name)
