"""Decides what each confined command of a plan may read, write and reach.

A command may write to its own folder, a private home, the project's package caches and a private git. The user's home,
the checkout and Plait's state are hidden. Toolchains often live in those places, so each toolchain that is found is
shown again read-only, without the logins inside it. Most of this is the same for every command, and is worked out on
first use. The result is a `Policy`, which a back end in `adapters/sandbox/` turns into a command line.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from plait.adapters.network import indexes
from plait.adapters.network.access import NetworkAccess
from plait.adapters.network.route import Route
from plait.adapters.sandbox import private_home, process, system_folders, toolchains, variables
from plait.adapters.sandbox.package_caches import PackageCaches
from plait.adapters.sandbox.policy import Confinement, Policy, Sandbox
from plait.adapters.sandbox.private_git import GitAccess, PrivateGit
from plait.adapters.sandbox.user_home import UserHome
from plait.adapters.sandbox.virtualenv_layer import VirtualenvLayer
from plait.adapters.worktrees.workspace import WorkFolder, Workspace
from plait.adapters.worktrees.worktree import Worktree
from plait.core.permissions import hosts

_PROBE_SECONDS = 60
_NEVER_SHOWN = (Path("/"), Path("/tmp"), Path("/home"))  # they hold other people's files
_CANNOT_CONNECT = re.compile(
    r"(?i)connection ?refused|ECONNREFUSED|network is unreachable|failure in name resolution|EAI_AGAIN"
)
_UNAUTHORIZED = re.compile(r"(?i)\bE401\b|FETCH_401|401\W+(unauthorized|error)|unauthorized\W+401|status code: 401")


class Needs(NamedTuple):
    """What one command needs beyond what every command gets."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    home: Path | None = None
    read_only: bool = False  # the command may not write to its own folder


NO_NEEDS = Needs()


class Isolation:
    def __init__(self, sandbox: Sandbox, workspace: Workspace) -> None:
        project, settings = workspace.project, workspace.settings
        self._sandbox, self._workspace, self._project, self._settings = sandbox, workspace, project, settings
        self._home = UserHome(os.environ)
        self._packages = list(dict.fromkeys([project.root, project.root / workspace.start_folder]))
        self._git = PrivateGit(project.repository) if project.repository else None
        self._shared = [Path(name).expanduser() for name in settings.share]
        private = (self._home.path, Path.home(), project.root, project.home, *workspace.hidden)
        self._private = [path.resolve() for path in private if system_folders.can_be_hidden(path)]

    @cached_property
    def network(self) -> NetworkAccess:
        mirrors, project = indexes.mirrors(self._package_settings), self._project
        return NetworkAccess(self._settings, project.root, project.state, mirrors, self._run_probe)

    async def close(self) -> None:
        if "network" in vars(self):
            await self.network.close()

    def confine(
        self,
        folder: WorkFolder,
        env: Mapping[str, str],
        kept: Collection[str],
        route: Route | None,
        needs: Needs,
        *,
        in_use: bool,
    ) -> tuple[dict[str, str], Confinement]:
        """A command's variables inside the sandbox, and its confinement. With no `route` it has the whole network.

        The variables in `kept` stay as they are. This blocks while it prepares the folder's scratch folder, which
        a background command may have `in_use`.
        """
        policy = replace(self._policy(folder, needs, in_use), network=route or "whole")
        inside = self._environment(env, needs.home or policy.scratch / "home", route)
        return inside | {name: env[name] for name in kept if name in env}, Confinement(self._sandbox, policy)

    def prefix(self, folder: WorkFolder) -> list[str]:
        """The start of a command line that confines a program with no network, beside background commands."""
        with self._sandbox.confine(["env"], {}, self._policy(folder, NO_NEEDS, in_use=True)) as launch:
            return launch.argv

    def needs_of_user(self, command: str, readable: Iterable[Path] = ()) -> Needs:
        return Needs(tuple(self._shared), (*toolchains.of_commands([command]), *readable))

    def advice(self, output: str) -> Iterator[str]:
        """Notes on how the sandbox may have caused the failure that `output` shows."""
        if _CANNOT_CONNECT.search(output):
            yield hosts.NO_DIRECT_CONNECTION
        for file in self._home.settings_with_logins() if _UNAUTHORIZED.search(output) else ():
            if not any(map(file.is_relative_to, self._shared)):
                fix = f'put share = ["{file}"] in your own Plait settings'
                yield f"Plait left the login out of {file.name}. To give it to `setup` and the check, {fix}."

    def _policy(self, work: WorkFolder, needs: Needs, in_use: bool) -> Policy:
        folder, worktree, scratch = work.path, work.worktree, self._workspace.scratch(work)
        scratch.mkdir(parents=True, exist_ok=True)
        home, caches = (needs.home or scratch / "home").resolve(), self._caches
        git = self._git_access(worktree, scratch, in_use)
        # Shared logins are left out here. Only the user's own commands get them, through `needs.writable`.
        shared = [path for path in self._shared if not any(map(path.is_relative_to, self._logins))]
        self._populate_home(home, folder, [*shared, *needs.writable])
        # When commands run in the project folder, no part of that folder may become read-only or hidden.
        tools = (path for path in self._toolchains if not path.is_relative_to(folder))
        secrets = (path for path in self._private_in_toolchains if not path.is_relative_to(folder))
        own = [] if needs.read_only else [folder]
        if worktree:
            own.append(worktree.build_state)
        return Policy(
            folder,
            scratch,
            writable=(*own, home, caches.folder, *git.writable, *needs.writable),
            readable=(*tools, *caches.readable, *shared, *git.readable, *self._safe_to_show(needs.readable)),
            hidden=(*self._private, *self._logins, *secrets, *needs.hidden),
            replaced=git.replaced,
        )

    def _environment(self, env: Mapping[str, str], home: Path, route: Route | None) -> dict[str, str]:
        caches = self._caches.variables
        own = variables.at_home(env, home, route, caches) | caches | self._node_options
        if "GEM_HOME" in caches:
            own["GEM_PATH"] = f"{env.get('GEM_HOME', caches['GEM_HOME'])}:{env.get('GEM_PATH', '')}"
        return self._virtualenv.activated(own, home) if self._virtualenv else own

    def _populate_home(self, home: Path, folder: Path, asked: list[Path]) -> None:
        # The user's commands and an agent's share one home. Only the user's get a shared file with its login, so
        # remove what the last command had.
        for place, _ in self._in_home(self._shared):
            if place in self._home_files:
                private_home.remove(home, place)
        links = sorted([*self._in_home(asked), *self._caches.links(folder.name)], key=lambda link: link[0].count("/"))
        private_home.populate(home, self._caches.folder, [*links, *self._toolchain_links], self._home_files)
        if layer := self._virtualenv:
            private_home.populate(home, home, layer.links, layer.files)

    def _git_access(self, worktree: Worktree | None, scratch: Path, in_use: bool) -> GitAccess:
        if self._git and worktree:
            return self._git.of(worktree.path, worktree.git_dir, worktree.modules, scratch, in_use=in_use)
        return self._git.in_place() if self._git else GitAccess()

    async def _run_probe(self, command: str, route: Route) -> None:
        scratch = Path(tempfile.mkdtemp(prefix="plait-")).resolve()
        try:
            home, folder = scratch / "home", scratch / "probe"
            folder.mkdir()
            private_home.populate(home, home, self._toolchain_links, self._home_files)
            shown, hidden = tuple(self._toolchains), (*self._private, *self._logins, *self._private_in_toolchains)
            confinement = Confinement(self._sandbox, Policy(folder, scratch, (folder, home), shown, hidden, {}, route))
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
        found = self._safe_to_show(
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
        """The source folders of other projects that have an editable install."""
        found = toolchains.installed_for_editing([*self._installed, self._home.path / ".local"])
        return self._safe_to_show(path for path in found if not path.is_relative_to(self._project.root))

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
        """A worktree has its own copy of a tracked folder, and the checkout's copy may hold ignored secrets."""
        real, repository = path.resolve(), self._project.repository
        if not (repository and real.is_relative_to(repository.root) and real.is_dir()):
            return False
        return bool(repository.git.run("ls-files", "--", f":(literal){real.relative_to(repository.root)}"))

    def _safe_to_show(self, paths: Iterable[Path]) -> list[Path]:
        """The paths that are safe to show: each exists, and contains no private folder."""

        def is_safe(real: Path) -> bool:
            return real not in _NEVER_SHOWN and not any(private.is_relative_to(real) for private in self._private)

        return [path for path in filter(os.path.exists, dict.fromkeys(paths)) if is_safe(path.resolve())]

    def _in_home(self, paths: Iterable[Path]) -> Iterator[tuple[str, Path]]:
        home = self._home.path
        return ((str(path.relative_to(home)), path) for path in paths if home in path.parents)
