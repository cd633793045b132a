"""The sandbox on macOS: `@anthropic-ai/sandbox-runtime`, which uses Seatbelt there, and bubblewrap on Linux.

Seatbelt has no mounts and no private network. So a file is replaced on the disk itself, for as long as the command
runs, and the proxy listens on the machine's own loopback.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from plait.adapters.atomic_write import write_atomically
from plait.adapters.detect.manifests import text
from plait.adapters.network.route import Route, proxy_variables
from plait.adapters.sandbox.mounts import Layers
from plait.adapters.sandbox.policy import Launch, Policy, split_environment

_SCRIPT = Path(__file__).with_name("srt.mjs")
_HAS_PRIVATE_LOOPBACK = sys.platform == "linux"
_RELAY_PORT = 3128  # where srt passes connections on to the proxy, inside a private loopback
_OLDEST = (0, 0, 84)  # on an old Node, npm installs an older one and says nothing
_INSTALL = "npm install -g @anthropic-ai/sandbox-runtime@latest"
_NEEDS = "It needs Node 22, and on Linux also bubblewrap, socat and ripgrep."


class Srt:
    name = "srt"

    def __init__(self) -> None:
        self._problems: dict[Path | None, str] = {None: f"Install it: {_INSTALL}"}
        self._users: Counter[Path] = Counter()  # of each replaced file
        self._originals: dict[Path, bytes] = {}

    def problem(self) -> str:
        if (library := _library()) not in self._problems:
            self._problems[library] = _too_old(library) or self._try()
        return self._problems[library]

    def nests(self) -> bool:
        return False

    def loopback(self) -> None:
        if _HAS_PRIVATE_LOOPBACK:
            raise OSError("on Linux, srt gives each command a network of its own")

    @contextmanager
    def confine(self, argv: Sequence[str], env: Mapping[str, str], policy: Policy) -> Iterator[Launch]:
        private_tmp, empty = policy.scratch.resolve() / "tmp", policy.scratch / "srt"
        for folder in (private_tmp, empty):
            folder.mkdir(parents=True, exist_ok=True)
        outside, inside = split_environment(env)
        inside["TMPDIR"] = str(private_tmp)
        network: dict[str, Any] = {"deniedDomains": [], "allowLocalBinding": True}
        if _HAS_PRIVATE_LOOPBACK:  # there, srt allows all unix sockets or none. The mounts hide other programs'.
            network["allowAllUnixSockets"] = True
        else:
            network["allowUnixSockets"] = [str(private_tmp), str(policy.folder)]
        if policy.network != "whole":
            network["allowedDomains"] = []
        steps = [f"cd {shlex.quote(str(policy.folder))} || exit"]
        with ExitStack() as held:
            if isinstance(route := policy.network, Route):
                listener = socket.create_server(("127.0.0.1", 0))
                route.listen(listener)
                network["httpProxyPort"] = network["socksProxyPort"] = port = listener.getsockname()[1]
                inside |= proxy_variables(env, _RELAY_PORT if _HAS_PRIVATE_LOOPBACK else port)
                if _HAS_PRIVATE_LOOPBACK:
                    steps += _relays(route)
                outside["TMPDIR"] = relay = held.enter_context(tempfile.TemporaryDirectory(prefix="plait-"))
                policy = replace(policy, readable=(*policy.readable, Path(relay)))  # for srt's socket to the proxy
            for file, substitute in policy.replaced.items():
                held.enter_context(self._replacing(file, substitute))
            steps.append(shlex.join(["exec", "env", *(f"{name}={value}" for name, value in inside.items())]))
            settings = {"network": network, "filesystem": _file_rules(policy, private_tmp), "allowPty": True}
            # srt guards some names in the folder that it starts in, and on Linux leaves empty files for them there.
            elsewhere = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(empty)]
            script = [shutil.which("node") or "node", str(_SCRIPT), str(_library()), json.dumps(settings)]
            yield Launch([*elsewhere, *script, "\n".join(steps), *argv], outside)

    @contextmanager
    def _replacing(self, file: Path, substitute: Path) -> Iterator[None]:
        if not self._users[file]:
            self._originals[file] = file.read_bytes()
            write_atomically(file, substitute.read_bytes())
        self._users[file] += 1
        try:
            yield
        finally:
            self._users -= Counter([file])
            if not self._users[file]:
                with suppress(OSError):  # its folder has been deleted
                    write_atomically(file, self._originals.pop(file))

    def _try(self) -> str:
        with (
            tempfile.TemporaryDirectory(prefix="plait-") as folder,
            self.confine(["true"], os.environ, Policy(Path(folder), Path(folder))) as launch,
        ):
            try:
                trial = subprocess.run(launch.argv, env=launch.env, stdin=subprocess.DEVNULL, capture_output=True)
            except OSError as error:
                return f"It cannot be started: {error.strerror}."
        lines = trial.stderr.decode(errors="replace").strip().splitlines() or [f"It exited with {trial.returncode}"]
        said = next((line for line in lines if "Error: " in line), lines[-1])
        return f"{said.strip().rstrip('.')}. {_NEEDS}" if trial.returncode else ""


def _library() -> Path | None:
    program = shutil.which("srt")
    return Path(program).resolve().with_name("index.js") if program else None


def _too_old(library: Path | None) -> str:
    found = library and re.search(r'"version": *"(\d+)\.(\d+)\.(\d+)', text(library.parent.parent / "package.json"))
    if found and tuple(map(int, found.groups())) < _OLDEST:
        return f"Version {'.'.join(found.groups())} is too old. On Node 22, type: {_INSTALL}"
    return ""


def _file_rules(policy: Policy, private_tmp: Path) -> dict[str, Any]:
    def literally(*paths: Path) -> list[dict[str, Any]]:
        return [{"path": str(path), "literal": True} for path in paths]

    mounts = list(Layers(policy))
    writable = [private_tmp, *(mount.target for mount in mounts if mount.writable)]
    readable = [mount.target for mount in mounts if mount.source and not mount.writable]
    guarded = [path for path in (*readable, *policy.replaced) if any(map(path.is_relative_to, writable))]
    return {
        "denyRead": literally(*(mount.target for mount in mounts if not mount.source)),
        "allowRead": literally(*readable, *writable),
        "allowWrite": literally(*writable),
        "denyWrite": literally(*guarded),
    }


def _relays(route: Route) -> Iterator[str]:
    """Shell commands that wait for srt's relay to the proxy, and bring each port that the user named on loopback in."""
    # srt itself waits only 0.3 s, which a busy machine outlasts. This waits for at least 30 s.
    yield _until_listening(_RELAY_PORT, unless='[ "$((tries += 1))" -gt 3000 ]')
    for port in {host.port for host in route.forwarded if host.is_loopback}:
        listen, through = f"TCP4-LISTEN:{port},fork,reuseaddr", f"PROXY:127.0.0.1:localhost:{port}"
        yield f"socat {listen} {through},proxyport={_RELAY_PORT} </dev/null >/dev/null 2>&1 &"
        yield _until_listening(port or 0, unless="! kill -0 $!")


def _until_listening(port: int, *, unless: str) -> str:
    listens = f"grep -qs ':{port:04X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6"
    return f"until {listens} || {unless}; do sleep 0.01; done"
