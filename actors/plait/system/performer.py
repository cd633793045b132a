"""Carries out one plan's effects in the real world."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from plait.agent.tools import READING
from plait.llm.client import ModelClient
from plait.runtime.logs import logger
from plait.system.tools import Tool
from plait.workspace import files
from plait.workspace.branches import HEADS, Branches, BranchTaken
from plait.workspace.merging import Merges
from plait.workspace.repository import Repository
from plait.workspace.steps import to_the_end
from plait.workspace.vetting import proposal_faults
from plait.workspace.workshop import SetupFailed, Workshop
from plait.workspace.worktree import WorktreeLost
from plait_protocol import effects as fx
from plait_protocol.errors import PlaitError
from plait_protocol.events import AiTextDelta
from plait_protocol.records import PlanRecord

_REASONS: dict[type, str] = {WorktreeLost: "worktree_lost", SetupFailed: "setup_failed", BranchTaken: "branch_taken"}


class RealEffects:
    def __init__(
        self,
        plan: PlanRecord,
        workshop: Workshop,
        repository: Repository | None,
        model: Callable[[str], ModelClient],
        tools: Mapping[str, Tool],
        on_text: Callable[[AiTextDelta], None],
    ) -> None:
        self._plan, self._workshop, self._repository = plan, workshop, repository
        self._model, self._tools, self._on_text = model, tools, on_text

    async def perform(self, effect: fx.Effect) -> fx.Result:
        try:
            return await self._perform(effect)
        except (PlaitError, OSError) as error:
            detail = str(error).encode(errors="backslashreplace").decode()
            return fx.Failed(_REASONS.get(type(error), "workspace_error"), self._workshop.redacted(detail))
        except Exception as error:  # every effect must end in a result, or its actor would wait for ever
            logger(self._plan.conversation_id, self._plan.id).exception("effect failed", effect=type(effect).__name__)
            return fx.Failed("internal_error", self._workshop.redacted(ascii(error)))

    async def _perform(self, effect: fx.Effect) -> fx.Result:
        workshop = self._workshop
        match effect:
            case fx.CallModel():
                return await self._model(effect.provider).call(effect, lambda text: self._stream(effect, text))
            case fx.UseTool(tool=name) if name in self._tools:
                answered = await self._tools[name].call(effect, workshop.place(effect.holder).path)
                return fx.ToolAnswered(workshop.redacted(answered.text), answered.error)
            case fx.UseTool(tool=name) if name in READING:  # it changes nothing, so a cancel need not wait for it
                return await asyncio.to_thread(self._use_file_tool, effect)
            case fx.UseTool() | fx.ForeseeEdit():
                return await to_the_end(self._use_file_tool, effect)
            case fx.RunCommand():
                return await workshop.run_command(effect)
            case fx.Sleep(until):
                await asyncio.sleep(until - time.time())
                return fx.Finished()
            case fx.OpenWorktree(holder, commit, usable):
                return fx.Opened(str((await workshop.open(holder, commit, usable=usable)).path))
            case fx.ReleaseWorktree(holder):
                await workshop.release(holder)
                return fx.Finished()
            case fx.Check(commit, command):
                return await workshop.check(commit, command)
        assert self._repository, "only a plan with a base asks for git"
        match effect:
            case fx.Draft() | fx.Settle():
                return await self._resolve(self._repository, effect)
            case fx.Seal(holder):
                await workshop.end_background(holder)
                return await workshop.heavy(self._seal, self._repository, effect)
        return await to_the_end(self._git_step, self._repository, effect)

    def _stream(self, call: fx.CallModel, text: str) -> None:
        about = {"conversation_id": self._plan.conversation_id, "plan_id": self._plan.id, "agent": call.agent}
        if call.role != "compress":
            self._on_text(AiTextDelta(at=time.time(), subtask_id=call.subtask_id, text=text, **about))

    def _use_file_tool(self, effect: fx.UseTool | fx.ForeseeEdit) -> fx.Result:
        root = self._workshop.place(effect.holder, for_git=False).path
        arguments = msgspec.json.decode(effect.arguments, type=dict[str, Any])
        if isinstance(effect, fx.ForeseeEdit):
            return fx.Foreseen(files.foresee(root, effect.tool, arguments))
        answered = files.use(
            root, effect.tool, arguments, max_chars=effect.max_chars, digest=effect.digest, seen=effect.seen
        )
        guides = self._workshop.guides(root, arguments.get("path") or ".")
        return msgspec.structs.replace(answered, text=self._workshop.redacted(answered.text), guides=guides)

    def _seal(self, repository: Repository, seal: fx.Seal) -> fx.Sealed:
        worktree = self._workshop.place(seal.holder).worktree
        assert worktree
        tree, commit = worktree.snapshot(), seal.parent
        if tree != repository.tree(seal.parent):
            commit = repository.commit(tree, [seal.parent], seal.message)
        if seal.branch:
            repository.set_ref(HEADS + seal.branch, commit)
        else:
            Branches(repository, self._plan.id).pin(commit)
        return fx.Sealed(commit)

    def _git_step(self, repository: Repository, effect: fx.Effect) -> fx.Result:
        merges, branches = Merges(repository), Branches(repository, self._plan.id)
        match effect:
            case fx.Merge(onto, step):
                if isinstance(merged := merges.merge(onto, step), fx.Clashed):
                    branches.pin(merged.marked)
                elif merged.commit not in (onto, step.deltas[-1].commit):  # the plan branch may get deleted
                    branches.pin(merged.commit)
                return merged
            case fx.MoveBranch(commit, known):
                branches.move(commit, known)
                return fx.Finished()
            case fx.Compose(base, steps):
                branches.pin(*(composed := merges.compose(base, steps)).commits)
                return composed
            case fx.Vet():
                return fx.Built(faults=proposal_faults(repository, effect))
            case fx.Compare(pairs):
                return merges.compare(pairs)
        raise NotImplementedError(type(effect).__name__)

    async def _resolve(self, repository: Repository, effect: fx.Draft | fx.Settle) -> fx.Built:
        merges, faults = Merges(repository), []
        if isinstance(effect, fx.Draft):
            drafts, locks = await to_the_end(merges.draft, effect.onto, effect.step)
        else:
            settled, locks = await to_the_end(merges.settle, effect.onto, effect.step, dict(effect.picks))
            drafts = [settled]
        commits = [] if locks else drafts
        for draft in drafts if locks else ():
            try:
                tree, old = await self._workshop.relock(draft, locks), repository.objects.read_commit(draft)
                commits.append(await to_the_end(repository.commit, tree, old.parents, old.message))
            except SetupFailed as failed:
                faults.append(str(failed))
        commits = commits or (drafts if isinstance(effect, fx.Settle) else [])
        await to_the_end(Branches(repository, self._plan.id).pin, *commits)
        return fx.Built(tuple(commits), tuple(faults))
