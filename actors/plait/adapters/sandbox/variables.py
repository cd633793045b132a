"""A confined command's variables, which lead to its private home and not to the user's."""

import os
import re
import shlex
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from plait.adapters.credentials import without_password
from plait.adapters.network.route import Route
from plait.adapters.sandbox.package_caches import MOVED_ELSEWHERE
from plait.adapters.sandbox.user_home import MOVED_BY
from plait.core.permissions import hosts
from plait.core.permissions.hosts import Host

# After each `pip install`, pyenv would fail at rewriting its shims, which are read-only.
HOME_FILES = {".pyenv-hooks/exec/no-rehash.bash": "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"}

_NOT_PASSED_ON = {
    *(*MOVED_BY, *MOVED_ELSEWHERE, "GIT_CONFIG_GLOBAL", "XDG_RUNTIME_DIR"),
    *("DIRENV_DIFF", "__MISE_DIFF", "__MISE_SESSION"),  # they hold other variables, encoded, and secrets among them
}
_INSTALLED_TO = (".local/bin", ".cargo/bin", "go/bin", ".cache/gems/bin")  # by `go install` and the like
_OTHER_PROXY = re.compile(r"(?i)(npm_config|pip|cargo_http)_\w*proxy")
_URL = re.compile(r"\w+://\S+")


def at_home(env: Mapping[str, str], home: Path, route: Route | None, caches: Collection[str]) -> dict[str, str]:
    """`env` with a private `home`. It loses the `caches` variables, the user's proxy, and logins to unnamed hosts."""
    dropped, own = _NOT_PASSED_ON | {name.upper() for name in caches}, {}
    for name, value in env.items():
        if name.upper() in dropped:
            continue
        if route is None:
            own[name] = value
        elif not _OTHER_PROXY.fullmatch(name):
            own[name] = value if _names_any(route.named, value) else without_password(value)
    return own | {
        "HOME": str(home),
        "PATH": os.pathsep.join([env.get("PATH", os.defpath), *(str(home / folder) for folder in _INSTALLED_TO)]),
        # Java takes the home from the list of users.
        "JAVA_TOOL_OPTIONS": f"{env.get('JAVA_TOOL_OPTIONS', '')} {shlex.quote(f'-Duser.home={home}')}".lstrip(),
        # In the cache, what one agent installs would still be there for a later check.
        "POETRY_VIRTUALENVS_PATH": str(home / ".virtualenvs"),
        "PYENV_HOOK_PATH": str(home / ".pyenv-hooks"),
        "MISE_TRUSTED_CONFIG_PATHS": "/",  # mise trusts the checkout's settings, but not a worktree's copy
        "UV_LINK_MODE": "copy",  # no hard link can cross from the cache's mount, and uv would warn of it each time
        # In each new home, .NET would greet the user and make a certificate. Its reports would count as a host in use.
        **{"DOTNET_NOLOGO": "1", "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"},
    }


def node_options(env: Mapping[str, str]) -> dict[str, str]:
    """Node 22 would warn of its proxy support in every process. Node 18 would refuse the option that stops that."""
    with suppress(OSError, subprocess.SubprocessError):
        if subprocess.check_output(["node", "--version"], cwd="/", timeout=5, stderr=subprocess.STDOUT)[:4] == b"v22.":
            return {"NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} --disable-warning=UNDICI-EHPA".lstrip()}
    return {}


def _names_any(named: list[Host], value: str) -> bool:
    for url in _URL.findall(value) if named else ():
        with suppress(ValueError):
            host = hosts.parse(url)
            if any(each.covers(Host(host.name, host.port or each.port)) for each in named):
                return True
    return False
