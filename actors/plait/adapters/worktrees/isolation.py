"""Writes the policy for each of one plan's confined commands, and gives it the variables that go with that."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from plait.adapters.network import indexes
from plait.adapters.network.access import NetworkAccess
from plait.adapters.network.route import Route
from plait.adapters.project import Project
from plait.adapters.sandbox import private_home, process, system_folders, toolchains, variables
from plait.adapters.sandbox.package_caches import PackageCaches
from plait.adapters.sandbox.policy import Confinement, Policy, Sandbox
from plait.adapters.sandbox.private_git import GitAccess, PrivateGit
from plait.adapters.sandbox.user_home import UserHome
from plait.adapters.sandbox.virtualenv_layer import VirtualenvLayer
from plait.adapters.worktrees.worktree import Worktree
from plait.core.permissions import hosts
from plait_protocol.settings import Settings

_PROBE_SECONDS = 60
_CANNOT_CONNECT = re.compile(
    r"(?i)connection ?refused|ECONNREFUSED|network is unreachable|failure in name resolution|EAI_AGAIN"
)
_UNAUTHORIZED = re.compile(r"(?i)\bE401\b|FETCH_401|401\W+(unauthorized|error)|unauthorized\W+401|status code: 401")


class Needs(NamedTuple):
    """What a command needs beyond what any gets."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    home: Path | None = None
    read_only: bool = False  # its own folder too


class Isolation:
    """`package` is the folder of the project that the plan was started in. No command sees what is `hidden`."""

    def __init__(
        self, sandbox: Sandbox, project: Project, settings: Settings, package: str, hidden: Iterable[Path]
    ) -> None:
        self.sandbox, self._project, self._settings = sandbox, project, settings
        self._home, self._packages = UserHome(os.environ), list(dict.fromkeys([project.root, project.root / package]))
        self._git = PrivateGit(project.repository) if project.repository else None
        self._shared = [Path(name).expanduser() for name in settings.share]
        private = (self._home.path, Path.home(), project.root, project.home, *hidden)
        self._private = [path.resolve() for path in private if system_folders.can_be_hidden(path)]

    @cached_property
    def network(self) -> NetworkAccess:
        mirrors, project = indexes.mirrors(self._package_settings), self._project
        return NetworkAccess(self._settings, project.root, project.state, mirrors, self._run_probe)

    async def close(self) -> None:
        if "network" in vars(self):
            await self.network.close()

    def policy(
        self, folder: Path, worktree: Worktree | None, scratch: Path, needs: Needs, *, in_use: bool = False
    ) -> Policy:
        """With no network. It blocks, and prepares `scratch`, which a background command may have `in_use`."""
        scratch.mkdir(parents=True, exist_ok=True)
        home, caches = (needs.home or scratch / "home").resolve(), self._caches
        git = self._git_access(worktree, scratch, in_use)
        # A login is for the user's own commands, which get all that is shared as `writable`.
        shared = [path for path in self._shared if not any(map(path.is_relative_to, self._logins))]
        self._furnish(home, folder, [*shared, *needs.writable])
        # In place, the project's own folder is not to be made read-only or hidden in parts.
        tools = (path for path in self._toolchains if not path.is_relative_to(folder))
        secrets = (path for path in self._private_in_toolchains if not path.is_relative_to(folder))
        own = [*([] if needs.read_only else [folder]), *([worktree.build_state] if worktree else [])]
        return Policy(
            folder,
            scratch,
            writable=(*own, home, caches.folder, *git.writable, *needs.writable),
            readable=(*tools, *caches.readable, *shared, *git.readable, *self._fit(needs.readable)),
            hidden=(*self._private, *self._logins, *secrets, *needs.hidden),
            replaced=git.replaced,
        )

    def needs_of_user(self, command: str) -> Needs:
        return Needs(tuple(self._shared), tuple(toolchains.of_commands([command])))

    def advice(self, output: str) -> Iterator[str]:
        """For a command that failed: what the sandbox may have to do with that."""
        if _CANNOT_CONNECT.search(output):
            yield hosts.NO_DIRECT_CONNECTION
        for file in self._home.settings_with_logins() if _UNAUTHORIZED.search(output) else ():
            if not any(map(file.is_relative_to, self._shared)):
                cure = f'put share = ["{file}"] in your own Plait settings'
                yield f"Plait left the login out of {file.name}. To give it to `setup` and the check, {cure}."

    def environment(
        self, env: Mapping[str, str], home: Path, route: Route | None, kept: Collection[str]
    ) -> dict[str, str]:
        """`env`, for a command with that home and route. The variables in `kept` stay as they are."""
        caches = self._caches.variables
        own = variables.at_home(env, home, route, caches) | caches | self._node_options
        if "GEM_HOME" in caches:
            own["GEM_PATH"] = f"{env.get('GEM_HOME', caches['GEM_HOME'])}:{env.get('GEM_PATH', '')}"
        if self._virtualenv:
            own = self._virtualenv.activated(own, home)
        return own | {name: env[name] for name in kept if name in env}

    def _furnish(self, home: Path, folder: Path, asked: list[Path]) -> None:
        # The user's commands and an agent's take turns in one home, and only the former get these with their logins.
        for place, _ in self._in_home(self._shared):
            if place in self._home_files:
                private_home.remove(home, place)
        links = sorted([*self._in_home(asked), *self._caches.links(folder.name)], key=lambda link: link[0].count("/"))
        private_home.furnish(home, self._caches.folder, [*links, *self._toolchain_links], self._home_files)
        if layer := self._virtualenv:
            private_home.furnish(home, home, layer.links, layer.files)

    def _git_access(self, worktree: Worktree | None, scratch: Path, in_use: bool) -> GitAccess:
        if self._git and worktree:
            return self._git.of(worktree.path, worktree.git_dir, worktree.modules, scratch, in_use=in_use)
        return self._git.in_place() if self._git else GitAccess()

    async def _run_probe(self, command: str, route: Route) -> None:
        scratch = Path(tempfile.mkdtemp(prefix="plait-")).resolve()
        try:
            home, folder = scratch / "home", scratch / "probe"
            folder.mkdir()
            private_home.furnish(home, home, self._toolchain_links, self._home_files)
            shown, hidden = tuple(self._toolchains), (*self._private, *self._logins, *self._private_in_toolchains)
            confinement = Confinement(self.sandbox, Policy(folder, scratch, (folder, home), shown, hidden, {}, route))
            base = process.environment(os.environ, secrets=(), passed=())
            env = variables.at_home(base, home, route, self._caches.variables) | {"GOFLAGS": "-modcacherw"}
            await process.execute(command, folder, env, _PROBE_SECONDS, confinement, process.HeadAndTail(0))
        finally:
            route.close()
            shutil.rmtree(scratch, ignore_errors=True)

    # The same for every command

    @cached_property
    def _caches(self) -> PackageCaches:
        def has(*manifests: str) -> bool:
            patterns = (pattern for name in manifests for pattern in (name, f"*/{name}"))
            return any(any(package.glob(pattern)) for pattern in patterns for package in self._packages)

        return PackageCaches(self._project.state.resolve() / "cache" / "packages", self._home, has)

    @cached_property
    def _node_options(self) -> dict[str, str]:
        is_node = any((package / "package.json").exists() for package in self._packages)
        return variables.node_options(os.environ) if is_node else {}

    @cached_property
    def _logins(self) -> list[Path]:
        return self._home.logins()

    @cached_property
    def _virtualenv(self) -> VirtualenvLayer | None:
        return VirtualenvLayer.over_activated(os.environ)

    @cached_property
    def _home_files(self) -> dict[str, str]:
        git = {".gitconfig": self._git.users_settings} if self._git else {}
        return self._home.settings() | git | variables.HOME_FILES

    @cached_property
    def _package_settings(self) -> str:
        return indexes.users_settings(os.environ, self._home.settings().values())

    @cached_property
    def _installed(self) -> list[Path]:
        settings = self._settings
        commands = [settings.setup, settings.check, settings.verify, *(self._git.filter_commands if self._git else ())]
        found = self._fit(
            [
                *(path for pattern in toolchains.IN_HOME for _, path in self._home.find(pattern.partition("/*")[0])),
                *toolchains.of_environment(os.environ),
                *(path for package in self._packages for path in toolchains.of_checkout(package)),
                *toolchains.of_commands(filter(None, commands)),
                *indexes.local_paths(self._package_settings),
            ]
        )
        return [path for path in found if not self._is_tracked_folder(path)]

    @cached_property
    def _sources(self) -> list[Path]:
        """Of other projects, which are installed for editing. This one's are in the worktree."""
        found = toolchains.installed_for_editing([*self._installed, self._home.path / ".local"])
        return self._fit(path for path in found if not path.is_relative_to(self._project.root))

    @cached_property
    def _toolchains(self) -> list[Path]:
        return toolchains.outermost([*self._installed, *self._sources])

    @cached_property
    def _private_in_toolchains(self) -> list[Path]:
        folders = filter(Path.is_dir, (*self._installed, *self._sources))
        return [path for folder in folders for path in toolchains.private_in(folder)]

    @cached_property
    def _toolchain_links(self) -> list[tuple[str, Path]]:
        known = (found for pattern in toolchains.IN_HOME for found in self._home.find(pattern))
        return [*known, *sorted(self._in_home(self._toolchains))]

    def _is_tracked_folder(self, path: Path) -> bool:
        """A worktree has its own of such a folder, and the checkout's may hold ignored files."""
        real, repository = path.resolve(), self._project.repository
        if not (repository and real.is_relative_to(repository.root) and real.is_dir()):
            return False
        return bool(repository.git.run("ls-files", "--", f":(literal){real.relative_to(repository.root)}"))

    def _fit(self, paths: Iterable[Path]) -> list[Path]:
        """Those that exist, and would not bring along all of something that is private."""
        kept = []
        for path in filter(os.path.exists, dict.fromkeys(paths)):
            real = path.resolve()
            if len(real.parts) > 2 or not any(each.is_relative_to(real) for each in (Path("/tmp"), Path("/home"))):
                kept += [] if any(private.is_relative_to(real) for private in self._private) else [path]
        return kept

    def _in_home(self, paths: Iterable[Path]) -> Iterator[tuple[str, Path]]:
        home = self._home.path
        return ((str(path.relative_to(home)), path) for path in paths if home in path.parents)
