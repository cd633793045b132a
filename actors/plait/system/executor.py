"""Carries out one plan's effects in the real world."""

import asyncio
import time
from collections.abc import Callable, Iterable
from functools import cached_property, partial

from msgspec.structs import replace

from plait.adapters.agents.runner import OutsideAgents
from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.hooks import Hooks
from plait.adapters.cluster.placement import ClusterLost, WorkerLost
from plait.adapters.git.branches import BranchTaken
from plait.adapters.models.client import ModelClient
from plait.adapters.tools.sources import ToolSource, predict_edit, read_files
from plait.adapters.worktrees.setup import SetupFailed
from plait.adapters.worktrees.worktree import WorktreeLost
from plait.core import effects as fx
from plait.core.text import valid_unicode
from plait.runtime.logs import logger
from plait.system import network_effects
from plait.system.git_effects import GitEffects
from plait.system.runners import Runners
from plait_protocol.codes import Reason
from plait_protocol.errors import PlaitError
from plait_protocol.events import AiTextDelta, Event
from plait_protocol.records import PlanRecord

_LONGEST_SLEEP = 60.0
_REASONS: dict[type, Reason] = {
    WorktreeLost: Reason.WORKTREE_LOST,
    SetupFailed: Reason.SETUP_FAILED,
    BranchTaken: Reason.BRANCH_TAKEN,
    WorkerLost: Reason.WORKER_LOST,
    ClusterLost: Reason.CLUSTER_LOST,
}


class RealEffects:
    def __init__(
        self,
        plan: PlanRecord,
        runners: Runners,
        model: Callable[[str], ModelClient],
        tool_sources: Iterable[ToolSource],
        on_text: Callable[[AiTextDelta], None],
    ) -> None:
        """`model` gives the client of a provider, by its name."""
        self._plan, self._runners, self._workspace = plan, runners, runners.local.workspace
        self._model, self._on_text, self._agents = model, on_text, OutsideAgents(runners.local)
        self._tools = {spec.name: source for source in tool_sources for spec in source.specs}

    async def execute(self, effect: fx.Effect) -> fx.Result:
        try:
            return await self._execute(effect)
        except (PlaitError, OSError) as error:
            reason = _REASONS.get(type(error), Reason.WORKSPACE_ERROR)
            refused = error.refused if isinstance(error, SetupFailed) else ()
            return fx.Failed(reason, self._workspace.redacted(valid_unicode(str(error))), refused)
        except Exception as error:  # every effect must end in a result, or its actor would wait for ever
            logger(self._plan.conversation_id, self._plan.id).exception("effect failed", effect=type(effect).__name__)
            return fx.Failed(Reason.INTERNAL_ERROR, self._workspace.redacted(ascii(error)))

    async def close(self) -> list[Event]:
        """Ends the processes that outlast an effect. Returns the outside agents' last usage reports."""
        reports, _ = await asyncio.gather(self._agents.close(), self._runners.commands.close())
        return reports

    @cached_property
    def _git(self) -> GitEffects:
        return GitEffects(self._workspace, self._runners.checks)

    @cached_property
    def _hooks(self) -> Hooks:
        return Hooks(self._runners.local)

    async def _execute(self, effect: fx.Effect) -> fx.Result:
        workspace = self._workspace
        local, commands, checks = self._runners
        match effect:
            case fx.CallModel(role="compress"):
                return await self._model(effect.provider).call(effect, lambda text: None)
            case fx.CallModel(agent, _, subtask_id):
                return await self._model(effect.provider).call(effect, partial(self._stream, agent, subtask_id))
            case fx.OpenSession():
                return await self._agents.open(effect)
            case fx.FollowTurn(holder):
                result = await self._agents.follow(effect, partial(self._stream, holder.name, holder.subtask_id))
                return network_effects.with_refusals(result, local.refused_to(holder))
            case fx.AwaitAgentCall():
                return await self._agents.next_call(effect)
            case fx.ForwardAgentCall():
                return await self._agents.forward(effect)
            case fx.UseTool(tool=name):
                commands.note_tool(effect)
                answered = await self._tools[name].call(effect, workspace)
                if (text := workspace.redacted(answered.text)) == answered.text:
                    return answered
                return replace(answered, text=text, excerpt=None)  # or the agent could write the blanked text back
            case fx.ReadFiles():
                return await asyncio.to_thread(read_files, effect, workspace)
            case fx.PredictEdit():
                return await run_to_completion(predict_edit, effect, workspace)
            case fx.RunCommand():
                return await commands.run_command(effect)
            case fx.Sleep(until):
                while (left := until - time.time()) > 0:  # asyncio's clock stops while a laptop sleeps
                    await asyncio.sleep(min(left, _LONGEST_SLEEP))
                return fx.Finished()
            case fx.TryHosts():
                return await network_effects.try_hosts(effect, self._runners)
            case fx.OpenHost():
                return await run_to_completion(network_effects.open_host, effect, workspace)
            case fx.OpenWorktree(holder, commit, usable, runs_here):
                await self._agents.end(holder)
                opened = await commands.open(holder, commit, usable=usable, runs_here=runs_here)
                return fx.Opened(str(opened.path))
            case fx.ReleaseWorktree(holder, fx.KeepEdits() as keep):
                kept = await workspace.run_throttled(self._git.keep_edits, holder, keep)
                await commands.release(holder)
                return kept
            case fx.ReleaseWorktree(holder):
                last_report = await self._agents.release(holder)
                await commands.release(holder)
                return last_report
            case fx.Check():
                return await checks.check(effect)
            case fx.RunHooks():
                return await self._hooks.run(effect)
            case fx.CommitWorktree(holder):
                await self._agents.end(holder, unless_idle=True)
                await commands.end_background(holder)
        return await self._git.execute(effect)

    def _stream(self, agent: str, subtask_id: str | None, text: str) -> None:
        about = {"conversation_id": self._plan.conversation_id, "plan_id": self._plan.id, "agent": agent}
        self._on_text(AiTextDelta(at=time.time(), subtask_id=subtask_id, text=text, **about))
