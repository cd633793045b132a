"""From a request to the events that open its plan. All that can be refused is refused here, before anything exists."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from plait import config
from plait.agent import tools
from plait.agent.commits import one_line
from plait.agent.context import clip
from plait.agent.personas import personas
from plait.coordinator import graph
from plait.system.archive import Archive, new_id
from plait.system.models import PLAN, Models
from plait.workspace import detect, sandbox
from plait.workspace.branches import require_free_names
from plait.workspace.git import Git, readable
from plait.workspace.pool import Claim, Pool
from plait.workspace.project import Project
from plait.workspace.repository import Repository
from plait_protocol import events as e
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import Conversation
from plait_protocol.settings import Settings
from plait_protocol.values import ChatMessage, Plan, SubtaskSpec, ToolSpec

MAX_REQUEST = 200_000  # characters
UNCONFINED = "Commands run unconfined, since bubblewrap is missing or cannot work here."
NO_GIT = "This folder is not a git repository, so subtasks run one by one, and edit it in place."

_SUBJECTS = ("--format=%s", "--max-count=20", "--no-show-signature")


@dataclass
class Intake:
    project: Project
    archive: Archive
    host_tools: tuple[ToolSpec, ...]
    models: Models

    def taking_up(self, settings: Settings, plan: Plan | None, base: str | None = None) -> e.PlanTakenUp:
        """The terms under which `plan` can run, or with none a request that is yet to be planned."""
        if plan:
            needed = {spec.persona for spec in plan.subtasks if spec.needs_model}
        else:
            needed = {"planner", PLAN} if settings.planning else {"coder"}
        models, confined = self.models.profiles(settings, needed), self.confined(settings)
        standing = config.load(self.project.root, {}).allow
        return e.PlanTakenUp(self.with_detected(settings, base), confined, self.host_tools, standing, models)

    def with_detected(self, settings: Settings, base: str | None = None) -> Settings:
        check, setup = settings.check, settings.setup
        if check is None:
            check = self._detected(base, detect.check_command)
        if setup is None:
            setup = self._detected(base, detect.setup_command)
        return replace(settings, check=check.strip(), setup=setup.strip())

    def _in_package(self, detector: Callable[[Path], str], root: Path) -> str:
        """What the package that Plait was started in has of its own, or else the whole repository's."""
        package = self.project.package
        return (package and config.in_folder(package, detector(root / package))) or detector(root)

    def _detected(self, base: str | None, detector: Callable[[Path], str]) -> str:
        """A base other than the checkout may have the tests, or the lock file, that the checkout lacks."""
        repository, found = self.project.repository, self._in_package(detector, self.project.root)
        if found or repository is None or base in (None, repository.resolve("HEAD")):
            return found
        pool, claim = Pool(repository, self.project.settle()), Claim(new_id(), "check")
        try:
            (worktree := pool.acquire(claim)).fill(base or "")
            return self._in_package(detector, worktree.path)
        finally:
            pool.release(claim)

    def confined(self, settings: Settings) -> bool:
        confined = settings.sandbox != "off" and sandbox.available()
        if settings.sandbox == "require" and not confined:
            raise UsageError("sandbox is `require`, but bubblewrap is missing or cannot work here. Install it.")
        return confined

    def validate(self, plan: Plan, settings: Settings) -> None:
        if faults := graph.validate(
            plan, personas(settings.personas), (*tools.ALL, *(tool.name for tool in self.host_tools))
        ):
            raise UsageError("\n  ".join(["The plan is not valid:", *map(str, faults)]))

    def base(self, revision: str | None, conversation: Conversation | None) -> str | None:
        if (repository := self.project.repository) is None:
            if revision:
                raise UsageError(
                    f"{self.project.root} is not a git repository, so it has no {revision!r} to fork from."
                )
            return None
        repository.require_recent_git()
        require_free_names(repository)
        if (commit := repository.resolve(revision or "HEAD")) is None:
            if revision:
                raise UsageError(f"There is no commit {revision!r} to fork from.")
            raise UsageError("This repository has no commit to fork from. Make one: git add -A && git commit -m Start")
        for plan_id in reversed(conversation.plan_ids if conversation and not revision else ()):
            if (last := self.archive.outline(plan_id)).status == "done":
                waiting = last.commit and not last.applied and repository.resolve(last.commit)
                return waiting if waiting and not repository.is_ancestor(waiting, commit) else commit
        return commit

    def branches(self, names: Sequence[str], base: str | None) -> tuple[Plan, list[str]]:
        """A plan of existing branches, each pinned to its commit, and the warnings about them."""
        if (repository := self.project.repository) is None or base is None:
            raise UsageError(f"{self.project.root} is not a git repository, so it has no branches to merge.")
        commits = {name: _commit_of(repository, name, base) for name in names}
        order = list(commits)

        def builds_on(name: str, other: str) -> bool:
            if commits[name] == commits[other]:
                return order.index(other) < order.index(name)
            return repository.is_ancestor(commits[other], commits[name])

        specs = []
        for name, commit in commits.items():
            intent = readable(repository.git.line("log", *_SUBJECTS, f"{base}..{commit}", "--"))
            deps = tuple(other for other in order if builds_on(name, other))
            specs.append(SubtaskSpec(name, intent or "Already merged", deps=deps, commit=commit))
        warnings = [
            f"The worktree of {name} ({readable(str(folder))}) has uncommitted work, which is not merged."
            for ref, folder in repository.checked_out().items()
            if (name := ref.removeprefix("refs/heads/")) in commits and folder.is_dir() and _is_dirty(Git(folder))
        ]
        return Plan(request=f"Merge {', '.join(order)}", subtasks=tuple(specs)), warnings

    def opening(self, draft: e.PlanOpened, conversation: Conversation | None, taken_up: e.PlanTakenUp) -> list[e.Event]:
        """Completes `draft`, and gives the events that go before it too."""
        project, warnings, base, obstacle = self.project, list(draft.warnings), draft.base, ""
        state, settings = project.settle(), taken_up.settings
        if project.folder:
            warnings.append(
                f"Started in {project.folder}, so the settings, check and instructions of that folder apply. "
                "Paths are from the repository's root, and agents can edit all of it."
            )
        if project.repository is None:
            warnings.append(NO_GIT)
        else:
            try:
                Pool(project.repository, state).probe()
            except (PlaitError, OSError) as error:
                if draft.plan and any(spec.commit for spec in draft.plan.subtasks):
                    raise PlaitError(f"No worktree can be made, and a merge needs one: {error}") from error
                base, obstacle = None, f"No worktree can be made ({readable(str(error))})."
            if base and _is_dirty(project.repository.git):
                warnings.append("Your uncommitted changes are not in the fork, so the agents will not see them.")
        if settings.sandbox == "auto" and not taken_up.confined:
            warnings.append(UNCONFINED)
        window = min(model.context_window for model in taken_up.models.values())
        draft = replace(draft, history=_snapshot(conversation, window), guide=clip(self._guide(), window // 2))
        if draft.plan is None and settings.planning:
            draft = replace(
                draft, file_map=detect.file_map(self._paths(base), min(12_000, window // 4), project.folder)
            )
        events: list[e.Event] = [] if conversation else [e.ConversationCreated(one_line(draft.request, 80))]
        events.append(replace(draft, base=base, obstacle=obstacle, warnings=tuple(warnings), folder=project.folder))
        if not (conversation and any(message.id == draft.user_message_id for message in conversation.messages)):
            events.append(e.MessageAdded(draft.user_message_id, "user", draft.request))
        stamp = {"at": time.time(), "conversation_id": draft.conversation_id, "plan_id": draft.plan_id}
        return [replace(event, **stamp) for event in events]

    def _guide(self) -> str:
        root = self.project.root
        inner = (f"From {path}:\n{text}" for path, text in detect.guides(root, self.project.folder))
        return "\n\n".join(filter(None, (detect.guide(root), *inner)))

    def _paths(self, base: str | None) -> list[str]:
        if (repository := self.project.repository) is None:
            return list(map(readable, detect.files_in(self.project.root)))
        return list(map(readable, repository.git.fields("ls-tree", "-r", "-z", "--name-only", base or "HEAD")))


def _commit_of(repository: Repository, name: str, base: str) -> str:
    if (commit := repository.resolve(f"refs/heads/{name}") or repository.resolve(name)) is None:
        raise UsageError(f"There is no branch {name!r}.")
    if repository.merge_base(base, commit) is None:
        raise UsageError(
            f"{name} is unrelated to the base: they share no history. Leave it out, or deepen a shallow clone with "
            "`git fetch --unshallow`."
        )
    return commit


def _is_dirty(git: Git) -> bool:
    return bool(git.maybe("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"))


def _snapshot(conversation: Conversation | None, window: int) -> tuple[ChatMessage, ...]:
    """The conversation's latest messages, within a small share of the window."""
    room = min(24_000, window // 3)
    kept: list[ChatMessage] = []
    for message in reversed(conversation.messages if conversation else ()):
        if room < 200:
            break
        kept.append(ChatMessage(message.role, clip(message.content, room // 2)))
        room -= len(kept[-1].content) + 20
    return tuple(reversed(kept))
