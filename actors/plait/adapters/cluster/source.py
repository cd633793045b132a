"""The project as home describes it to a worker."""

import hashlib
import os
import re
import socket
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from plait.adapters.cluster import files
from plait.adapters.cluster import messages as m
from plait.adapters.cluster.placement import ClusterLost
from plait.adapters.credentials import SHORTEST_KEY
from plait.adapters.git.program import readable
from plait.adapters.git.repository import Entry, Repository
from plait.adapters.git.user_programs import UserPrograms
from plait.adapters.network.open_hosts import open_hosts
from plait.adapters.project import Project
from plait.adapters.sandbox.private_git import PrivateGit
from plait.adapters.worktrees import updating
from plait.adapters.worktrees.worktree import Worktree
from plait_protocol.settings import Settings

# Only these leave home. The others may hold secrets, and no command needs them.
_SENT_SETTINGS = (
    "sandbox",
    "setup",
    "setup_inputs",
    "check_timeout",
    "command_memory",
    "command_processes",
    "share",
    "pass_env",
    "check",
    "verify",
    "network",
    "yes",
)
_SENT_CONFIG = {"core.autocrlf": "false", "core.eol": "native"}  # with git's defaults
_FILTER = re.compile(rb"^[^#\n].*\sfilter=(\S+)", re.MULTILINE)


class Source:
    """Every method blocks."""

    def __init__(
        self,
        project: Project,
        settings: Settings,
        secrets: Collection[str],
        folder: str = "",
        trusted: str | None = None,
    ) -> None:
        assert project.repository
        self._project, self._repository, self._settings = project, project.repository, settings
        self._folder, self._trusted = folder, trusted
        self.open_hosts = open_hosts(project.state)
        self._secrets = [secret for secret in secrets if len(secret) >= SHORTEST_KEY]
        self._lfs: dict[str, bool] = {}  # by commit
        self._modules: dict[str, list[m.Wanted]] = {}

    def terms(self, commit: str) -> m.SessionConfig:
        """Raises `ClusterLost` if a `copy` file holds a key, or the project needs a filter that workers lack."""
        settings, copies = self._settings, self._copies()
        sent = Settings(copy=("*",) if copies else (), **{name: getattr(settings, name) for name in _SENT_SETTINGS})
        variables = tuple(provider.key_env for provider in settings.providers.values() if provider.key_env)
        layout = replace(self._layout, lfs=self.uses_lfs(commit))
        return m.SessionConfig(layout, sent, self._folder, self._trusted, variables, copies)

    def wanted(self, commits: Collection[str], *trees: str) -> tuple[m.Wanted, ...]:
        """The objects that a step needs: first the project's, then those of the first commit's submodules."""
        first = next(iter(commits))
        if first not in self._modules:
            self._modules[first] = list(_modules(self._repository, Path(), first))
        all_trees = dict.fromkeys((*map(self._repository.tree, commits), *trees))
        return m.Wanted(b"", tuple(dict.fromkeys(commits)), tuple(all_trees)), *self._modules[first]

    def repository_of(self, module: bytes) -> Repository:
        found = Repository.find(self._repository.root / os.fsdecode(module)) if module else self._repository
        assert found
        return found

    def ignored_files(self, worktree: Worktree) -> m.Files:
        """The ignored files that were written at home, without the `copy` files and any file that holds a key."""
        copied = {path for pattern in self._settings.copy for path in worktree.path.glob(pattern)}
        paths = (worktree.path / name for name in updating.ignored_files(worktree))
        found = files.read(worktree.path, (p for p in paths if copied.isdisjoint((p, *p.parents))), follow=False)
        withheld = files.holding(found, self._secrets)
        return {name: file for name, file in found.items() if name not in withheld}

    def uses_lfs(self, commit: str) -> bool:
        """Raises for any other git filter, which is a program on this machine and may need a key."""
        if commit not in self._lfs:
            used = self._filters_in(commit) & self._filters if self._filters else set()
            if others := sorted(used - {"lfs"}):
                raise ClusterLost(
                    f"The project's .gitattributes use the git filter {', '.join(others)}, which a cluster's workers "
                    'cannot run. Work without a cluster, with --cluster "".'
                )
            self._lfs[commit] = bool(used)
        return self._lfs[commit]

    def _copies(self) -> m.Files:
        root, patterns = self._project.root, self._settings.copy if self._settings.cluster_copy else ()
        copies = files.read(root, (path for pattern in patterns for path in root.glob(pattern)), follow=True)
        if names := files.holding(copies, self._secrets):
            raise ClusterLost(
                f"{readable(os.fsdecode(names[0]))} holds an API key, which never leaves this machine. "
                "Take the key out of it, or leave out cluster-copy."
            )
        return copies

    def _filters_in(self, commit: str) -> set[str]:
        search = ("grep", "-h", "--no-color", "--no-line-number", "-e", "filter=", commit, "--", "*.gitattributes")
        attributes = self._repository.git.run(*search, ok=(0, 1)) + self._layout.attributes
        return set(map(os.fsdecode, _FILTER.findall(attributes)))

    @cached_property
    def _filters(self) -> set[str]:
        """The filters that git's settings define. Git ignores any other that .gitattributes names."""
        return UserPrograms(self._repository.git).filter_names

    @cached_property
    def _layout(self) -> m.Layout:
        git = self._repository.git
        key = hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{self._project.state}")).hexdigest()[:12]
        config = {name: git.maybe("config", name) or default for name, default in _SENT_CONFIG.items()}
        rules = PrivateGit(self._repository).rules
        return m.Layout(key, config, rules("exclude"), rules("attributes"), lfs=False)


def _modules(repository: Repository, path: Path, commit: str) -> Iterator[m.Wanted]:
    """As at home, a worktree gets the submodules that the user has checked out."""
    if ".gitmodules" not in repository.objects.read_tree(commit):
        return
    for row in repository.git.fields("ls-tree", "-r", "-z", commit):
        info, _, name = row.partition("\t")
        mode, _, id = info.split()
        is_there = Entry(mode, id).is_submodule and (repository.root / name / ".git").exists()
        if is_there and (module := Repository.find(repository.root / name)) and module.resolve(id):
            yield m.Wanted(bytes(path / name), (id,), (module.tree(id),))
            yield from _modules(module, path / name, id)
