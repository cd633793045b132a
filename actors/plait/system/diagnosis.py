"""Finds out whether all that a plan needs works here: git, the sandbox, the check, models, agents and tools."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from plait.adapters.agents import programs
from plait.adapters.agents.runner import OutsideAgents
from plait.adapters.commands.local import LocalCommandRunner
from plait.adapters.network.open_hosts import open_hosts
from plait.adapters.project import Project, default_home
from plait.adapters.sandbox import backends, limits
from plait.adapters.tools.mcp_servers import McpServers
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait.core import mcp_names, presets
from plait.core.addresses import HOST
from plait.core.agent import failures
from plait.core.configuration import Configuration
from plait.core.effects import CallModel, Check, Checked, Failed, ModelFailed, ModelReplied, OpenSession, Result
from plait.core.text import clip
from plait.system import clusters, config
from plait.system.base_commit import find_base
from plait.system.intake import Intake
from plait.system.models import PLAN, Models
from plait.system.record_store import RecordStore
from plait.system.runners import runners_of, workspace_of
from plait_protocol.errors import PlaitError
from plait_protocol.events import CommandPlaced, Event
from plait_protocol.settings import ModelProfile, Settings
from plait_protocol.values import ChatMessage, ToolSpec

_QUESTION = (ChatMessage("user", "Reply with the word OK."),)
# The question comes with a tool, since some models take a plain question on an API where they refuse tools.
_TOOL = ToolSpec("nothing", "Does nothing. Do not call it.", '{"type": "object", "properties": {}}')
_MAX_OUTPUT = 16
_SECONDS = 120.0


class Diagnosis(Struct, frozen=True):
    subject: str
    status: Literal["ok", "warning", "failed", "unused"]
    detail: str


def diagnose(folder: Path, flags: Mapping[str, Any]) -> Iterator[Diagnosis]:
    """Yields each diagnosis as it is made, the slow ones last."""
    project = Project.find(folder, default_home())
    intake = Intake(project, RecordStore(project), (), Models())
    loaded = config.load(project.root, flags, project.folder)
    settings = loaded.settings
    config.withhold_credentials(settings)
    git = _git(intake)
    yield git
    yield _sandbox(project, settings)
    yield from _models(intake.models, loaded)
    yield from asyncio.run(_mcp_servers(project, settings))
    if git.status == "failed":
        return
    yield from _agents(intake, settings)
    if settings.cluster:
        cluster, *workers = asyncio.run(_cluster(intake, settings))
        yield from (cluster, *workers)
        if cluster.status == "failed":
            return
    yield _check(intake, intake.with_detected(settings))


def _git(intake: Intake) -> Diagnosis:
    project = intake.project
    if project.repository is None:
        return Diagnosis(
            "git", "warning", "This is no repository, so subtasks run one by one, in place. See `git init`."
        )
    try:
        find_base(project, intake.store, None, None)
        WorktreePool(project.repository, project.prepare_state()).probe()
    except (PlaitError, OSError) as error:
        return Diagnosis("git", "failed", str(error))
    return Diagnosis("git", "ok", f"{project.repository.git.line('version')}, and worktrees can be made.")


def _sandbox(project: Project, settings: Settings) -> Diagnosis:
    if settings.sandbox == "off":
        return Diagnosis("sandbox", "warning", "It is off, so commands run unconfined, after your approval.")
    if why := backends.why_unconfined(settings):
        if settings.sandbox == "require":
            return Diagnosis("sandbox", "failed", f"No plan can start, since {why}")
        return Diagnosis("sandbox", "warning", f"Commands run unconfined, since {why}")
    hosts = open_hosts(project.state)
    opened = f" These hosts are open, by the file {hosts.file}: {', '.join(hosts.names)}." if hosts.names else ""
    return Diagnosis("sandbox", "ok", f"{backends.chosen(settings).name} confines commands.{opened}")


def _workspace(intake: Intake, settings: Settings) -> Workspace:
    """The workspace's trusted commit is HEAD, if there is git."""
    project = intake.project
    project.prepare_state()
    head = project.repository.resolve("HEAD") if project.repository else None
    return workspace_of(project, intake.models, settings, backends.working(settings), head)


def _agents(intake: Intake, settings: Settings) -> Iterator[Diagnosis]:
    """Starts only the agents that the settings name."""
    chosen = {settings.agent, *settings.agents, *(persona.agent for persona in settings.personas.values())}
    chosen -= {"", presets.OWN_LOOP}
    if chosen and (crowded := limits.too_many_agents(settings.parallel)):
        yield Diagnosis("memory", "warning", crowded)
    for name in dict.fromkeys((*presets.PRESETS, *sorted(chosen))):
        yield _agent(intake, settings, name, in_use=name in chosen)


def _agent(intake: Intake, settings: Settings, name: str, *, in_use: bool) -> Diagnosis:
    subject, agent = f"agent {name}", presets.configured(name, settings)
    try:
        program, *_ = programs.command_of(name, agent, intake.project.root)
    except PlaitError as error:
        return Diagnosis(subject, "failed" if in_use else "unused", str(error))
    if not in_use:
        return Diagnosis(subject, "unused", f"{program} is there. Try it with `plait doctor --agent {name}`.")
    if isinstance(opened := asyncio.run(_open_session(_workspace(intake, settings), name)), Failed):
        return Diagnosis(subject, "failed", opened.detail)
    if warning := programs.never_asks(name, agent, backends.working(settings)):
        return Diagnosis(subject, "warning", warning)
    detail = f"{program} opens a session. It got no prompt, and some agents ask for a login only then."
    return Diagnosis(subject, "ok", detail)


async def _open_session(workspace: Workspace, name: str) -> Result:
    runner = LocalCommandRunner(workspace)
    agents = OutsideAgents(runner)
    try:
        await runner.open(HOST, workspace.trusted, usable=False)
        return await agents.open(OpenSession(HOST, 0, name, "", None, (), (), True, workspace.settings.timeout))
    finally:
        await agents.close()
        await runner.release(HOST)


async def _mcp_servers(project: Project, settings: Settings) -> list[Diagnosis]:
    servers = McpServers(project.root)
    try:
        specs, failures, warnings = await servers.list_tools(settings.mcp)
    finally:
        await servers.close()

    def diagnosis(name: str) -> Diagnosis:
        if name in failures:
            return Diagnosis(f"mcp {name}", "failed", failures[name])
        tools = (spec.full_name or spec.name for spec in specs if mcp_names.server_of(spec.name) == name)
        return Diagnosis(f"mcp {name}", "ok", f"Its tools: {clip(', '.join(tools), 6000) or 'none'}.")

    warnings += tuple(mcp_names.idle_rules(settings, specs, failures))
    return [*map(diagnosis, settings.mcp), *(Diagnosis("mcp", "warning", warning) for warning in warnings)]


def _check(intake: Intake, settings: Settings) -> Diagnosis:
    if not settings.check:
        return Diagnosis("check", "warning", "None was found, so results are UNCHECKED. Set `check` in plait.toml.")
    try:
        checked, where = asyncio.run(_run_check(intake, settings))
    except PlaitError as error:
        return Diagnosis("check", "failed", f"`{settings.check}` could not be run. {error}")
    if checked.passed:
        return Diagnosis("check", "ok", f"`{settings.check}` passes{where}.")
    advice = "Fix it, or set `check`. If it lacks dependencies or ignored files, set `setup` or `copy`."
    return Diagnosis("check", "failed", f"`{settings.check}` fails{where}. {advice}\n{clip(checked.output, 2000)}")


async def _run_check(intake: Intake, settings: Settings) -> tuple[Checked, str]:
    """The result, and a phrase that says where the check ran."""
    workspace, connections, machines = _workspace(intake, settings), clusters.Clusters(), []
    head = workspace.trusted

    async def record(event: Event) -> None:
        if isinstance(event, CommandPlaced):
            machines.append(f" on the worker {event.machine}")

    try:
        checked = await runners_of(workspace, connections, record).checks.check(Check(head, settings.check or ""))
    finally:
        await connections.close()
    return checked, (" in a fresh worktree of HEAD" if head else "") + "".join(machines[-1:])


async def _cluster(intake: Intake, settings: Settings) -> list[Diagnosis]:
    """The cluster as a whole, and then each of its workers."""
    project, connections = intake.project, clusters.Clusters()
    head = project.repository.resolve("HEAD") if project.repository else None
    try:
        clusters.require_sendable(project, head, settings, intake.models.secrets(settings))
        survey = await connections.survey(settings)
    except PlaitError as error:
        return [Diagnosis("cluster", "failed", str(error))]
    finally:
        await connections.close()
    workers = [
        *(Diagnosis(f"worker {each.name}", "ok", f"Commands at once: {each.threads}.") for each in survey.accepted),
        *(Diagnosis(f"worker {each.name}", "failed", f"It is refused. {why}") for each, why in survey.refused),
    ]
    if not survey.accepted:
        return [Diagnosis("cluster", "failed", f"{settings.cluster} has no worker that Plait can use."), *workers]
    detail = (
        f"The check, verify, setup, `run` subtasks and agents' commands run on the workers of {settings.cluster}, "
        f"{survey.threads} at once. Model calls, file tools, merges and outside agents stay on this machine."
    )
    uncopied = clusters.copy_warning(settings)
    return [Diagnosis("cluster", "warning" if uncopied else "ok", f"{detail} {uncopied}".strip()), *workers]


def _models(models: Models, loaded: Configuration) -> Iterator[Diagnosis]:
    """Tries each model that some persona would call, once, and then each other provider with the plan's model."""
    settings = loaded.settings
    profiles = {persona: settings.profile(persona) for persona in (PLAN, *settings.personas)}
    chosen = {(model.provider, model.name): persona for persona, model in profiles.items()}
    for (provider, name), persona in chosen.items():
        subject = " ".join(filter(None, ("model", name, provider and f"at {provider}")))
        if name or not presets.of_persona(settings, persona):
            yield _try(models, loaded, persona, subject, in_use=bool(name))
    for provider in settings.providers:
        if all(provider != used for used, _ in chosen):
            trial = replace(settings, provider=provider, model=settings.model or "none", personas={}, max_cost=None)
            yield _try(models, replace(loaded, settings=trial), PLAN, f"provider {provider}", in_use=False)


def _try(models: Models, loaded: Configuration, persona: str, subject: str, *, in_use: bool) -> Diagnosis:
    settings = loaded.settings
    try:
        model = models.profiles(settings, [persona], loaded.chosen)[persona]
    except PlaitError as error:
        return Diagnosis(subject, "failed" if settings.model_of(persona) else "warning", str(error))
    result = asyncio.run(_call(models, settings, model))
    if isinstance(result, ModelReplied):
        return Diagnosis(subject, "ok", _facts(model))
    if result.failure == "rate_limited":
        return Diagnosis(subject, "failed", f"{model.address}: {result.detail} A plan would wait for this limit.")
    # A provider that no persona uses need not serve this model, and has shown that its address and key work.
    return Diagnosis(subject, "warning" if result.failure == "bad_model" and not in_use else "failed", result.detail)


def _facts(model: ModelProfile) -> str:
    price = model.price and f"${model.price.prompt:g} in and ${model.price.completion:g} out for a million tokens"
    return (
        f"{model.address} answers on the {model.api} API. "
        f"Window: {model.context_window:,} tokens. Price: {price or 'not known'}."
    )


async def _call(models: Models, settings: Settings, model: ModelProfile) -> ModelReplied | ModelFailed:
    """Tries again only where an agent would do so at once, as after the server has rejected a parameter."""
    client, tries = models.client_of(settings, model.provider), 0
    call = CallModel(
        "doctor", "host", None, 0, model.name, _QUESTION, (_TOOL,), _MAX_OUTPUT, _SECONDS, _SECONDS, effort=model.effort
    )
    try:
        while True:
            result = await client.call(call, lambda text: None)
            tries += 1
            if isinstance(result, ModelReplied):
                return result
            if result.failure == "timeout" or failures.backoff(result, tries, 0) != 0:
                return result
    finally:
        await models.close()
