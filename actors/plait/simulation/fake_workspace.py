"""One plan's fake repository, worktrees, model and check. Like a real disk and server, they survive a kill."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.history import weight
from plait.simulation.fake_agent import FakeAgents
from plait.simulation.fake_checks import STRICT_TESTS, FakeChecks
from plait.simulation.fake_model import COMMANDS, LONG_REPLY, LONG_THOUGHT, SHARED, TESTS, FakeModel, own_file, secret
from plait.simulation.fake_repository import FakeRepository, Lines, Tree, changed_paths
from plait.simulation.hosts import FakeProxy
from plait.simulation.scenario import LIMITS, FaultKind, PlanScript
from plait.simulation.violation import require
from plait_protocol.codes import Reason
from plait_protocol.values import ChatMessage, Usage

_CALL_FAULTS: dict[FaultKind, fx.ModelFailed] = {
    "stalled_call": fx.ModelFailed("timeout"),
    "rate_limit": fx.ModelFailed("rate_limited", retry_after=2),
    **{kind: fx.ModelFailed("rate_limited", retry_after=seconds) for kind, seconds in LIMITS.items()},
    "server_error": fx.ModelFailed("server_error"),
    "cut_stream": fx.ModelFailed("cut"),
    "refused_call": fx.ModelFailed("refused"),
    "bad_key": fx.ModelFailed("bad_key"),
    "context_overflow": fx.ModelFailed("context_overflow"),
    "refusal": fx.ModelFailed("refusal"),
}
_BILLED_ALTHOUGH_FAILED = ("timeout", "cut")
_OUTAGE_CALLS = 6
PROJECT_FOLDER = "project"
LOSS = "A machine does not answer."


class FakeWorkspace:
    def __init__(self, script: PlanScript, injects: Callable[[FaultKind], bool]) -> None:
        self.script, self._injects = script, injects
        self.model, self.repository = FakeModel(script, self._fixes), FakeRepository()
        self.base = self.repository.commit({**dict.fromkeys(SHARED, ("first line",)), TESTS: STRICT_TESTS})
        self.checks = FakeChecks(self.repository, script, injects)
        self.agents = FakeAgents(self.model, self._run_agents_tool, injects, script.metered)
        self._proxy = FakeProxy(injects if script.sandbox == "works" else lambda kind: False)
        self.in_place = script.place != "worktrees"
        self.branches: dict[str, str] = {}
        self.branch: str | None = None
        self.merged_onto = self.base  # the tip that the latest merge started from
        self.leases: dict[Address, str] = {}  # worktrees, by holder
        self.folders: dict[str, dict[str, Lines]] = {PROJECT_FOLDER: dict(self.repository.trees[self.base])}
        self.opened_with: dict[Address, Tree] = {}
        self.has_failed_git = False
        self.billed, self.billed_cost = 0, 0.0
        self._outage = 0  # calls that the server has yet to reject

    def call(self, call: fx.CallModel) -> fx.Result:
        """A server bills as soon as it is asked, whether or not the answer arrives."""
        self._outage += _OUTAGE_CALLS * self._injects("outage")
        if self._outage:
            self._outage -= 1
            return fx.ModelFailed("overloaded")
        failed = next((failed for kind, failed in _CALL_FAULTS.items() if self._injects(kind)), None)
        if failed and failed.failure not in _BILLED_ALTHOUGH_FAILED:
            return failed
        if (replied := self.model.reply(Address.parse(call.agent), compressing=call.role == "compress")) is None:
            return fx.ModelFailed("refused")
        message, length = replied
        usage = Usage(weight(*call.messages) // 3 + 60 * len(call.tools), min(length, call.max_output))
        message = replace(message, content="word " * usage.completion) if length == LONG_REPLY else message
        truncated = length > call.max_output
        if (truncated and length == LONG_THOUGHT) or self._injects("empty_reply"):
            message = ChatMessage("assistant")
        if length == LONG_THOUGHT:
            message = replace(message, blocks=("{}",))
        reported = self._bill(call.model, usage)
        return failed or fx.ModelReplied(message, reported, truncated)

    def forward(self, effect: fx.ForwardAgentCall) -> fx.Result:
        """Answers an outside agent's model call. The reply always uses the whole output limit."""
        call = self.agents.gateway.forward(effect)
        failed = next((failed for kind, failed in _CALL_FAULTS.items() if self._injects(kind)), None)
        if failed and failed.failure not in _BILLED_ALTHOUGH_FAILED:
            return failed
        reported = self._bill(call.model, Usage(call.prompt_bound // 2, effect.max_output, call.prompt_bound // 8))
        return failed or fx.ModelReplied(ChatMessage("assistant"), reported)

    def _bill(self, model: str, usage: Usage) -> Usage | None:
        """Records the true usage, and returns the usage that the server reports."""
        self.billed += usage.total
        if price := self.script.settings.prices.get(model):
            usage = replace(usage, cache_write=usage.prompt // 2)
            self.billed_cost += price.cost(usage)
        if self._injects("missing_prompt_count"):
            usage = Usage(0, usage.completion)
        return None if self._injects("missing_usage") else usage

    def perform_for(self, actor: Address, effect: fx.Effect) -> fx.Result:
        return self._proxy.filtered(actor, effect, self.perform)

    def perform(self, effect: fx.Effect) -> fx.Result:
        match effect:
            case fx.TryHosts() | fx.OpenHost():
                return self._proxy.perform(effect)
            case fx.ReadFiles(holder, paths):
                return fx.FilesRead(tuple((path, "Its text.") for path in paths if path in self.files(holder)))
            case fx.UseTool() | fx.PredictEdit():
                return self._use(effect)
            case fx.RunCommand() if not self.in_place and self._injects("lost_worker"):
                return fx.Failed(Reason.WORKER_LOST, LOSS)
            case fx.RunCommand() | fx.Check() if not self.in_place and self._injects("lost_cluster"):
                return fx.Failed(Reason.CLUSTER_LOST, LOSS)
            case fx.RunCommand(holder, by_user=True):
                id = holder.id
                self.files(holder)[own_file(id)] = (
                    *(() if self.in_place else self.files(holder).get(own_file(id), ())),
                    f"{id} ran",
                )
                return fx.Exited(int(self.model.fails(holder)), f"{id} is done.")
            case fx.RunCommand(holder, _, command) if command == COMMANDS["run_check"]:
                return fx.Exited(int(bool(self.checks.failures(self.files(holder)))), secret(holder.name))
            case fx.RunCommand(holder):
                return fx.Exited(0, secret(holder.name))
            case fx.OpenSession(holder, fork=fork):
                before = self.repository.trees[fork] if fork else self.files(holder)
                changed = tuple(path for path, lines in self.files(holder).items() if before.get(path) != lines)
                return self.agents.open(effect, changed)
            case fx.FollowTurn():
                return self.agents.follow(effect)
            case fx.AwaitAgentCall(holder):
                return self.agents.gateway.oldest(holder.name)
            case fx.Sleep():
                return fx.Finished()
            case fx.ReleaseWorktree(holder, fx.KeepEdits() as keep):
                return self.repository.keep_edits(keep, self.folders.get(self.leases.pop(holder, "")))
            case fx.ReleaseWorktree(holder):
                self.leases.pop(holder, None)
                return self.agents.end(holder)
            case _ if self._injects("failing_git"):
                self.has_failed_git = True
                return fx.Failed(Reason.WORKSPACE_ERROR, "The disk is full.")
            case fx.Check(holder=Address() as holder) if holder not in self.leases:  # released just before a kill
                return fx.Failed(Reason.WORKTREE_LOST, "Its worktree was cleaned away.")
            case fx.Check(commit):
                return self.checks.check(effect, self._tree(commit))
            case fx.CrossCheck():
                return self.checks.cross(effect)
            case fx.Inspect():
                return self.checks.inspect(effect)
            case fx.RunHooks():
                return self.checks.run_hooks(effect)
        return self._git(effect)

    def files(self, holder: Address) -> dict[str, Lines]:
        require(holder in self.leases, "nobody uses a worktree that they have released")
        return self.folders[self.leases[holder]]

    def _fixes(self, commit: str | None, agent: str) -> Tree:
        before = self._tree(commit)
        self.checks.fix(after := dict(before), agent)
        return {path: after[path] for path in changed_paths(before, after)}

    def _tree(self, commit: str | None) -> Tree:
        return self.repository.trees[commit] if commit else self.folders[PROJECT_FOLDER]

    def _run_agents_tool(self, holder: Address, tool: str, arguments: dict[str, Any]) -> str:
        """An outside agent reads a file before it edits, so it does not repeat an edit whose result a kill lost."""
        if tool != "run_command" and arguments.get("new") not in self.files(holder).get(arguments["path"], ()):
            self._use(fx.UseTool(holder, "", tool, msgspec.json.encode(arguments).decode(), 100, 0), may_fail=False)
        return secret(holder.name)

    def _use(self, effect: fx.UseTool | fx.PredictEdit, may_fail: bool = True) -> fx.Result:
        files, arguments = self.files(effect.holder), msgspec.json.decode(effect.arguments)
        path, old = arguments["path"], files.get(arguments["path"], ())
        if isinstance(effect, fx.PredictEdit):
            return fx.Predicted("\n".join((*old, arguments["new"])))
        if effect.tool == "patch_file":
            if not old or "\n".join(old) != effect.digest:
                files[path] = (*old, arguments["new"])
        elif may_fail and self._injects("failing_tool"):
            return fx.ToolAnswered("Error: no such file.", error=True)
        elif effect.tool == "write_file":
            files[path] = tuple(arguments["content"].split("\n"))
        return fx.ToolAnswered(
            secret(effect.holder.name) + " text" * (min(1200, effect.max_chars) if path == "long_read" else 1)
        )

    def _git(self, effect: fx.Effect) -> fx.Result:
        repository = self.repository
        match effect:
            case fx.OpenWorktree(holder, None):
                self.leases[holder] = PROJECT_FOLDER
                return fx.Opened(PROJECT_FOLDER)
            case fx.OpenWorktree(holder, str(commit)):
                idle = (name for n in range(len(self.leases) + 1) if (name := f"w{n}") not in self.leases.values())
                folder = self.leases.setdefault(holder, next(idle))
                self.folders[folder], self.opened_with[holder] = (
                    dict(repository.trees[commit]),
                    repository.trees[commit],
                )
                return fx.Opened(folder)
            case fx.CommitWorktree(holder, parent, _, branch, only):
                edited = () if only is None else changed_paths(self.opened_with[holder], self.files(holder))
                require(set(edited) <= set(only or ()), "a commit looks at every file that was edited")
                commit = (
                    parent if self.files(holder) == repository.trees[parent] else repository.commit(self.files(holder))
                )
                self.branches[branch or commit] = commit
                return fx.Committed(commit, repository.tree_id(commit))
            case fx.MoveBranch(commit, known):
                if self.branch not in (None, commit, *known):
                    return fx.Failed(Reason.BRANCH_TAKEN, f"The branch is at {self.branch}.")
                self.branch = commit
                return fx.Finished()
            case fx.Merge(onto, step):
                self.merged_onto = onto
                return repository.merge(onto, step)
            case fx.BuildCandidates(onto, step):
                return repository.build_candidates(onto, step)
            case fx.TakeOutEachSide():
                return repository.take_out_each_side(effect)
            case fx.BuildResolution(onto, step, picks):
                return repository.build_resolution(onto, step, dict(picks))
            case fx.ReplaySteps(base, steps):
                return repository.replay_steps(base, steps)
            case fx.VetProposal():
                return repository.vet(effect)
            case fx.DiffCommits(pairs):
                return fx.Built(diffs=tuple(f"{old}..{new}" for old, new in pairs))
        raise NotImplementedError(type(effect).__name__)
