"""Validates a request, and builds the events that open its plan. A refused request creates nothing."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from plait.adapters import detect
from plait.adapters.agents import programs
from plait.adapters.cluster.scheduler import Unreachable
from plait.adapters.files import Root
from plait.adapters.git.applied import History
from plait.adapters.git.branches import Branches
from plait.adapters.git.program import readable
from plait.adapters.project import Project
from plait.adapters.redaction import Redactor
from plait.adapters.sandbox import backends, limits
from plait.adapters.snapshots import Snapshot
from plait.adapters.tools.mcp_servers import Listing
from plait.adapters.worktrees.pool import WorktreeLease, WorktreePool
from plait.core import cluster, presets
from plait.core.addresses import CHECK
from plait.core.agent.personas import personas
from plait.core.configuration import Configuration
from plait.core.mcp_names import idle_rules, server_of
from plait.core.plan import validation
from plait.core.plan.follow_up import checking_both, inherited
from plait.core.plan.lifecycle import has_lost_its_sandbox
from plait.core.plan.resume_settings import agents_needed, agents_work, personas_needed
from plait.core.text import clip, one_line
from plait.system import clusters, config
from plait.system.base_commit import find_base, find_changed_earlier, find_earlier_work, with_uncommitted
from plait.system.clusters import Survey
from plait.system.existing_branches import is_dirty, plan_for_merge
from plait.system.models import Models
from plait.system.record_store import RecordStore, new_id
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import PlanFold, refusal
from plait_protocol.records import Conversation
from plait_protocol.settings import Settings
from plait_protocol.values import ChatMessage, Plan, ToolSpec

UNCOMMITTED = "Your uncommitted changes are not in the fork, so the agents will not see them."
NO_GIT = "This folder is not a git repository, so subtasks run one by one, once each, and edit it in place."


class Purpose(NamedTuple):
    """What Plait itself knows about a plan that it starts, beyond the command."""

    target: str = "HEAD"  # the branch that the work is meant for
    ticket: str = ""
    merges: Mapping[str, str] = {}  # the revisions that are the plan's subtasks, by their names
    base_name: str = ""
    continues: bool = False  # each agent gets the history that its subtask's id has in the conversation


@dataclass
class Intake:
    project: Project
    store: RecordStore
    tools: tuple[ToolSpec, ...]  # beside the built-in ones
    models: Models
    list_mcp_tools: Callable[[Settings], Listing] = lambda settings: Listing()
    survey_cluster: Callable[[Settings], Survey] = lambda settings: Survey()

    def open(
        self,
        submit: c.Submit,
        purpose: Purpose,
        configuration: Configuration,
        prepare: Callable[[e.PlanTakenUp], None],
        *,
        dry_run: bool,
    ) -> tuple[list[e.Event], e.PlanTakenUp]:
        """Returns the plan's first events and its `PlanTakenUp`, which `prepare` gets before the slow steps."""
        submit = submit if purpose.merges else _validated(submit)
        conversation = self.store.conversation(submit.conversation_id) if submit.conversation_id else None
        earlier_ids = conversation.plan_ids if conversation else []
        repository = self.project.repository
        base, warnings, fork_warnings = find_base(self.project, self.store, submit.base, conversation)
        if submit.uncommitted and repository and base:
            base = with_uncommitted(repository, base)
        if earlier_work := find_earlier_work(self.project, self.store, base, purpose.target):
            configuration = self._on_earlier_work(configuration, base or "")
        elif earlier_ids and not submit.base:
            configuration = inherited(configuration, self.store.fold(earlier_ids[-1]), is_beneath=False)
        plan, settings = submit.plan, configuration.settings
        if purpose.merges:
            if repository is None or base is None:
                raise UsageError(f"{self.project.root} is not a git repository, so it has no branches to merge.")
            onto = submit.base or "HEAD"
            plan, base, noted = plan_for_merge(repository, self.store, purpose.merges, onto, base)
            warnings += noted
        if repository and purpose.target == "HEAD" and not submit.uncommitted and is_dirty(repository.git):
            warnings.append(UNCOMMITTED)
        warnings += configuration.warnings
        opened = e.PlanOpened(
            request=submit.request.strip() or _request_of(plan),
            user_message_id=submit.user_message_id or new_id(),
            base=base,
            plan=plan,
            warnings=tuple(warnings),
            fork_warnings=fork_warnings,
            dry_run=dry_run,
            earlier_work=earlier_work,
            ticket=purpose.ticket or (self.store.outline(earlier_ids[-1]).ticket if earlier_ids else ""),
            histories=self.store.histories(earlier_ids, plan) if purpose.continues and plan else {},
            base_name=purpose.base_name,
            at=time.time(),
            conversation_id=submit.conversation_id or new_id(),
            plan_id=self._unused_plan_id(),
        )
        listing = self._mcp_tools(fold := PlanFold(opened), settings)
        if plan:
            self._validate(plan, settings, listing)
        agents = _required_agents(fold, settings, self.project.root)
        taken_up = self._taken_up(fold, configuration, listing)
        if agents_work(fold) != []:
            prepare(taken_up)
            warnings += idle_rules(settings, taken_up.host_tools, listing.failures)
        warnings += (f"{why}\nAgents go without its tools." for why in listing.failures.values())
        opened = replace(opened, warnings=(*warnings, *listing.warnings, *_agent_warnings(agents, fold, taken_up)))
        events = self._opening(opened, conversation, taken_up)
        if repository and base:
            commits = [spec.commit for spec in plan.subtasks if spec.commit] if plan else []
            if commits:
                repository.sync_objects(commits, base)
            if submit.uncommitted and not dry_run:
                commits.append(base)
            Branches(repository, opened.plan_id or "").pin(*commits)
        ids = {"at": opened.at, "conversation_id": opened.conversation_id, "plan_id": opened.plan_id}
        return [replace(event, **ids) for event in events], replace(taken_up, **ids)

    def taken_up_event(self, fold: PlanFold, configuration: Configuration) -> e.PlanTakenUp:
        """Builds the event that records a run's settings, detected commands, models and tools."""
        _required_agents(fold, settings := configuration.settings, self.project.root)
        if fold.opened.base is None:
            with suppress(UsageError):  # what the agents have built since must not stop their plan
                Snapshot(self.project, fold.report.plan.id).take()
        return self._taken_up(fold, configuration, self._mcp_tools(fold, settings))

    def _on_earlier_work(self, own: Configuration, base: str) -> Configuration:
        assert self.project.repository
        earlier = self.store.fold(
            next(filter(self.store.has_plan, History(self.project.repository).plans_beneath(base)))
        )
        if earlier.opened.folder != self.project.folder and "check" not in own.flags:
            return replace(own, settings=checking_both(self.with_detected(own.settings, base), earlier.settings))
        return inherited(own, earlier, is_beneath=True)

    def _mcp_tools(self, fold: PlanFold, settings: Settings) -> Listing:
        """No server is started for a plan in which no agent could call it."""
        return self.list_mcp_tools(settings) if agents_work(fold) != [] or fold.taken_up.host_tools else Listing()

    def _taken_up(self, fold: PlanFold, configuration: Configuration, listing: Listing) -> e.PlanTakenUp:
        validation.require_known_workers(settings := configuration.settings)
        models = self.models.profiles(settings, personas_needed(fold, settings), configuration.chosen)
        confined = _is_confined(fold, settings)
        # A server that is down now keeps the tools that its agents know, and each call tries it again.
        known = (tool for tool in fold.taken_up.host_tools if server_of(tool.name) in listing.failures)
        tools = (*self.tools, *listing.specs, *known)
        settings = cluster.with_capacity(settings, self._cluster_threads(fold.opened, settings))
        settings = self.with_detected(settings, fold.opened.base)
        return replace(configuration.taken_up(), settings=settings, confined=confined, host_tools=tools, models=models)

    def _cluster_threads(self, opened: e.PlanOpened, settings: Settings) -> int:
        """How many commands the cluster can run at once. One with no worker is accepted: it may be scaling up."""
        if not settings.cluster:
            return 0
        clusters.require_sendable(self.project, opened.base, settings, self.models.secrets(settings))
        try:
            survey = self.survey_cluster(settings)
        except Unreachable as error:
            raise PlaitError(f'{error} Start it, or work without a cluster: --cluster "".') from None
        if survey.refused and not survey.accepted:
            raise UsageError("\n".join(refusal(worker.name, why) for worker, why in survey.refused))
        return survey.threads

    def with_detected(self, settings: Settings, base: str | None = None) -> Settings:
        check, setup = settings.check, settings.setup
        if check is None:
            check = self._detected(base, detect.check_command)
        if setup is None:
            setup = self._detected(base, detect.setup_command)
        return replace(settings, check=check.strip(), setup=setup.strip())

    def _in_package(self, detector: Callable[[Path], str], root: Path) -> str:
        """Detects a command in the package that Plait was started in, or else in the repository's root."""
        package = self.project.package
        return (package and config.in_folder(package, detector(root / package))) or detector(root)

    def _detected(self, base: str | None, detector: Callable[[Path], str]) -> str:
        """A base other than the checkout may have the tests, or the lock file, that the checkout lacks."""
        repository, found = self.project.repository, self._in_package(detector, self.project.root)
        if found or repository is None or base in (None, repository.resolve("HEAD")):
            return found
        pool, lease = WorktreePool(repository, self.project.prepare_state()), WorktreeLease(new_id(), CHECK.name)
        try:
            (worktree := pool.acquire(lease)).fill(base or "")
            return self._in_package(detector, worktree.path)
        finally:
            pool.release(lease)

    def _validate(self, plan: Plan, settings: Settings, listing: Listing) -> None:
        try:
            validation.require_valid(plan, settings, (*self.tools, *listing.specs))
        except UsageError as error:  # a tool may be unknown only because its server is down
            raise UsageError("\n".join([str(error), *listing.failures.values()])) from None

    def _opening(
        self, opened: e.PlanOpened, conversation: Conversation | None, taken_up: e.PlanTakenUp
    ) -> list[e.Event]:
        """Completes `opened`, and returns it with the events that go around it."""
        project, warnings, base, obstacle = self.project, list(opened.warnings), opened.base, ""
        state, settings = project.prepare_state(), taken_up.settings
        if project.folder:
            warnings.append(
                f"Started in {project.folder}, so the settings, check and instructions of that folder apply. "
                "Paths are from the repository's root, and agents can edit all of it."
            )
        if project.repository is None:
            warnings.append(NO_GIT)
        else:
            try:
                WorktreePool(project.repository, state).probe()
            except (PlaitError, OSError) as error:
                if opened.plan and opened.plan.is_merge:
                    raise PlaitError(f"No worktree can be made, and a merge needs one: {error}") from error
                if settings.cluster:
                    raise PlaitError(f"{clusters.NEEDS_WORKTREES} None can be made: {error}") from error
                base, obstacle = None, f"No worktree can be made ({readable(str(error))})."
                warnings = [each for each in warnings if each != UNCOMMITTED]
        if base is None and opened.dry_run:
            Snapshot(project, opened.plan_id or "").entries()
        elif base is None:
            (snapshot := Snapshot(project, opened.plan_id or "")).take()
            warnings.append(snapshot.advice)
        for name, persona in settings.personas.items():
            meant = get_close_matches(name, (*personas({}), "planner"), n=1, cutoff=0.8)
            if meant and meant != [name] and not persona.prompt:
                warnings.append(f"Nothing uses [personas.{name}] unless a plan names it. Did you mean {meant[0]!r}?")
        if settings.sandbox == "auto" and not taken_up.confined:
            warnings.append(f"Commands run unconfined, since {backends.why_unconfined(settings)}")
        if uncopied := clusters.copy_warning(settings):
            warnings.append(uncopied)
        window = min(model.context_window for model in taken_up.models.values())
        if guide := self._guide():
            guide = Redactor(self.models.secrets(settings), project, settings.copy).redacted(guide)
        opened = replace(opened, history=_recent_messages(conversation, window), guide=clip(guide, window // 2))
        if opened.plan is None or any(spec.needs_model for spec in opened.plan.subtasks):
            opened = replace(opened, skills=clip(detect.skills(project.root, self._has_file(base)), window // 8))
        if opened.plan is None and settings.planning:
            file_map = detect.file_map(self._paths(base), min(12_000, window // 4), project.folder, opened.request)
            changed = find_changed_earlier(project, self.store, conversation, base)
            opened = replace(opened, file_map=file_map, changed_earlier=changed)
        events: list[e.Event] = [] if conversation else [e.ConversationCreated(one_line(opened.request, 80))]
        events.append(replace(opened, base=base, obstacle=obstacle, warnings=tuple(warnings), folder=project.folder))
        if not (conversation and any(message.id == opened.user_message_id for message in conversation.messages)):
            events.append(e.MessageAdded(opened.user_message_id, "user", opened.request))
        return events

    def _unused_plan_id(self) -> str:
        while self.store.has_plan(plan_id := new_id()):
            continue
        return plan_id

    def _guide(self) -> str:
        root = self.project.root
        inner = (f"From {path}:\n{text}" for path, text in detect.guides(Root(root), self.project.folder))
        return "\n\n".join(filter(None, (detect.guide(root), *inner)))

    def _has_file(self, base: str | None) -> Callable[[str], bool]:
        repository = self.project.repository
        return lambda path: not (repository and base) or repository.entry(base, path) is not None

    def _paths(self, base: str | None) -> list[str]:
        if (repository := self.project.repository) is None:
            return list(map(readable, detect.files_in(self.project.root)))
        return list(map(readable, repository.files(base or "HEAD")))


def _is_confined(fold: PlanFold, settings: Settings) -> bool:
    confined = backends.required(settings) is not None
    if has_lost_its_sandbox(fold, settings, confined=confined):  # a check may be the very next step
        why = backends.why_unconfined(settings)
        raise UsageError(f"This plan began in a sandbox, but {why}\nTo go on without one, give --sandbox off.")
    return confined


def _required_agents(fold: PlanFold, settings: Settings, root: Path) -> list[str]:
    """The outside agents that the plan needs. Raises an error if one is unknown or not installed."""
    known = presets.names(settings)
    for name in filter(None, (settings.agent, *(persona.agent for persona in settings.personas.values()))):
        if name not in known:
            raise UsageError(
                f"There is no agent {name!r}. Choose from {', '.join(known)}, or define it in {config.user_file()}."
            )
    for name in (needed := sorted(agents_needed(fold, settings))):
        programs.command_of(name, presets.configured(name, settings), root)
    return needed


def _agent_warnings(names: list[str], fold: PlanFold, taken_up: e.PlanTakenUp) -> Iterator[str]:
    settings = taken_up.settings
    for name in names:
        agent = presets.configured(name, settings)
        if warning := programs.never_asks(name, agent, backends.working(settings)):
            yield warning
        if settings.max_cost is not None and not agent.addresses:
            yield f"The agent {name} has no `api`, so it is counted by its reports, and may overshoot max-cost."
    at_once = settings.parallel if settings.planning else 1
    if (specs := agents_work(fold)) is not None:
        at_once = min(settings.parallel, sum(bool(presets.of_persona(settings, s.persona, s.agent)) for s in specs))
    if names and (warning := limits.too_many_agents(at_once)):
        yield warning


def _validated(submit: c.Submit) -> c.Submit:
    _refuse_long({"The request": submit.request})
    if submit.plan is None:
        if not submit.request.strip():
            raise UsageError('Say what to do, as in: plait run "Add CSV export", or give a plan file with --plan.')
        return submit
    refuse_unusable(submit.plan)
    return replace(submit, plan=replace(submit.plan, request=submit.request or submit.plan.request))


def refuse_unusable(plan: Plan) -> None:
    """Refuses what no plan from outside may hold, whatever its graph."""
    _refuse_long({"The plan's request": plan.request, "The plan's `notes`": plan.notes})
    _refuse_long({f"Subtask {one_line(spec.id, 80)}": max(spec.intent, spec.run, key=len) for spec in plan.subtasks})
    if plan.is_merge:
        raise UsageError("A plan cannot name commits. Merge existing work with `plait merge`.")


def _refuse_long(texts: dict[str, str]) -> None:
    for name, text in texts.items():
        if len(text) > c.MAX_TEXT:
            raise UsageError(
                f"{name} has {len(text)} characters, and the limit is {c.MAX_TEXT}. "
                "Commit the long part as a file, and name that."
            )


def _request_of(plan: Plan | None) -> str:
    return (plan.request or "; ".join(spec.goal for spec in plan.subtasks)[:2000]) if plan else ""


def _recent_messages(conversation: Conversation | None, window: int) -> tuple[ChatMessage, ...]:
    """The conversation's latest messages, within a small share of the window."""
    room = min(24_000, window // 3)
    kept: list[ChatMessage] = []
    for message in reversed(conversation.messages if conversation else ()):
        if room < 200:
            break
        kept.append(ChatMessage(message.role, clip(message.content, room // 2)))
        room -= len(kept[-1].content) + 20
    return tuple(reversed(kept))
