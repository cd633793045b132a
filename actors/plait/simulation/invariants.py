"""What must hold after every step. The monitor sees only events and effects, never a core's own state."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from plait.core import effects as fx
from plait.core.addresses import REPLANNER, Address
from plait.core.plan import machines
from plait.simulation.attempts import AttemptMonitor
from plait.simulation.fake_model import COMMANDS, own_file
from plait.simulation.fake_repository import marked
from plait.simulation.fake_workspace import LOSS, FakeWorkspace
from plait.simulation.hosts import ConsentMonitor
from plait.simulation.limits import LimitMonitor
from plait.simulation.outside import OutsideAgentMonitor
from plait.simulation.rework import ReworkMonitor
from plait.simulation.steering import SteeringMonitor
from plait.simulation.truth import CompletionMonitor
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.fold import PlanFold
from plait_protocol.records import Report

Invariant = Callable[[e.Event, Report], object]
"""A user's own: it is given each event and its plan's report after it, and raises `AssertionError` to object."""

_SECRET = re.compile(r"secret<([^\n]*?)>(?: text|$)", re.MULTILINE)


class PlanMonitor:
    """Checks each event and effect of one plan, and keeps what the audit at rest needs."""

    def __init__(
        self,
        opened: e.PlanOpened,
        workspace: FakeWorkspace,
        monitors: Sequence["PlanMonitor"],
        invariants: Sequence[Invariant],
    ) -> None:
        self.fold, self.workspace, self._monitors, self._invariants = PlanFold(opened), workspace, monitors, invariants
        self.report = self.fold.report
        self.truth = CompletionMonitor(self.fold, workspace)
        self.steering = SteeringMonitor(self.fold)
        self._rework = ReworkMonitor(self.fold)
        self._attempts = AttemptMonitor(self.fold)
        self._outside = OutsideAgentMonitor(self.fold)
        self._limits = LimitMonitor(self.fold)
        self._consent = ConsentMonitor(self.fold)
        self.users_settings = workspace.script.settings  # what the user's settings file says now
        self._rules = self.users_settings.allow  # the file's rules at the last start or resume
        self.has_slot: set[str] = set()
        self.calling: set[str] = set()
        self.resuming = False  # set while a resume, or an amendment at rest, is being decided
        self.ever_reopened = False
        self.uncommitted: set[Address] = set()
        self.passed: set[tuple[str, str]] = set()  # commands and trees
        self.edits: dict[str | None, list[str]] = {}  # each subtask's completed edits of its own file
        self._edits_of_attempts: dict[tuple[str | None, int], list[str]] = {}
        self._edits_of_agents: dict[str, list[str]] = {}  # in the latest attempt of each
        self._amendment_due = False
        self._worktrees: set[str] = set()  # the holders of open worktrees
        self._started: dict[str, e.AiToolCallStarted] = {}
        self._asked: dict[str, e.AiApprovalRequired] = {}
        self._approved: set[str] = set()  # the agents whose next command a person has allowed
        self._trusted: set[tuple[str, str]] = set()
        self._started_effects: set[tuple[str, object]] = set()
        self._rounds: Counter[str] = Counter()

    def event(self, event: e.Event) -> None:
        if isinstance(event, e.AgentEvent):
            self._agent_event(event)
        else:
            self._plan_event(event)
        self._require_no_blame_for_loss(event)
        self.truth.event(event)
        self.steering.event(event)
        self._rework.event(event)
        self._attempts.event(event)
        self._outside.event(event)
        self._limits.event(event)
        self._consent.event(event)
        self.fold.apply(event)
        if isinstance(event, e.ModelCallStarted):
            tokens = self.report.tokens
            own = tokens.spent - sum(usage.total for usage in tokens.reported.values())
            require(own + tokens.reserved <= tokens.budget, "spent plus reserved is within the budget")
            require(tokens.max_cost is None or event.cost is not None, "under max-cost, every call has a price")
        if isinstance(event, e.AiPlanPaused) and self.report.paused:
            require(not self.report.tokens.reserved, "a pause is declared only when nothing can move")
        for invariant in self._invariants:
            invariant(event, self.report)

    def effect(self, actor: Address, effect: fx.Effect) -> None:
        self._outside.effect(effect, self.has_slot)
        self._consent.effect(effect)
        match effect:
            case fx.CallModel(agent):
                self._once(agent, effect.number, "no model call is made twice")
                told = "\n".join([message.content for message in effect.messages])
                # The replanner is shown the last steps of failed subtasks.
                own = effect.agent == REPLANNER.name or set(_SECRET.findall(told)) <= {agent}
                require(own, "no context crosses between agents")
                require(all(sent.calls or sent.content for sent in effect.messages), "no empty turn is sent")
                self._calls(agent)
            case fx.ForwardAgentCall(holder):
                self._calls(holder.name)
            case fx.RunCommand(holder, by_user=False):
                self._once(holder.name, self._started[holder.name].seq, "no command runs twice")
                self._require_approval(holder.name, effect.command)
            case fx.UseTool(holder) | fx.CommitWorktree(holder) | fx.OpenWorktree(holder) | fx.ReleaseWorktree(holder):
                require(holder.actor == actor, "an actor touches only its own worktree")

    def resumed(self, retry: bool, skip_stopped: bool) -> None:
        """Checks that a single resume did all that the user asked for."""
        self._rules = self.users_settings.allow
        if not self.report.ended:  # a plan that stays ended stores no new settings
            require(set(self.fold.settings.allow) == set(self._rules), "a resume takes its rules from the user's file")
        require(not self.fold.stopping, "a resume leaves no stop behind")
        left = {subtask.id: subtask.reason for subtask in self.report.shortfall if subtask.status == "error"}
        excused = {Reason.DEPENDENCY_FAILED, *([Reason.CANCELLED] if skip_stopped else [])}
        require(not retry or set(left.values()) <= excused, "--retry puts back what failed")

    @contextmanager
    def reopening(self, allowed: bool = True) -> Iterator[None]:
        self.resuming = allowed
        try:
            yield
        finally:
            self.resuming = False

    def drop_permits(self) -> None:
        """Forgets the plan's permits, since its owner has gone."""
        self.has_slot.clear()
        self.calling.clear()
        self._limits.forget_announcements()

    def _calls(self, agent: str) -> None:
        self.calling.add(agent)
        limits = self.fold.settings.limits
        self._within(lambda monitor: monitor.calling, limits.conversation_calls, limits.system_calls, "model calls")

    def _plan_event(self, event: e.Event) -> None:
        plan, trees = self.report.plan, self.workspace.repository.trees
        match event:
            case e.PlanStatusChanged("executing") if plan.status == "merging":
                self._amendment_due = True
            case e.PlanAmended():
                self.ever_reopened, self._amendment_due = True, False
            case _ if self._amendment_due:
                require(False, "only an amendment takes a running plan back from merging")
            case e.AiSubTaskStatusChanged(reason=Reason.REPLACED):
                require(event.subtask_id in self.steering.amendment.replaced, "only an amendment replaces a subtask")
            case e.PlanReopened("executing") if plan.status == "merging" and not self.resuming:
                require(self._rework.may_reopen, "only work that goes back reopens a running plan")
                self.ever_reopened = True
            case e.PlanStatusChanged(status) | e.AiCompleted(status) | e.PlanReopened(status):
                allowed = (machines.PLAN_ON_REOPENING if self.resuming else machines.PLAN).get(plan.status, ())
                require(status in allowed, f"a plan cannot go from {plan.status} to {status}")
                self.ever_reopened |= self.resuming
            case e.AiSubTaskStatusChanged("pending"):
                reopens = self.resuming or event.subtask_id in self.steering.amendment.restarted
                reopens |= self._rework.has_redo
                require(reopens, "only a resume or an amendment has a subtask run again")
                self.ever_reopened |= self.resuming
            case e.SubtaskAssigned():
                self._assigned(event)
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                self.has_slot.discard(agent := Address.of(event).name)
                if event.commit:
                    kept = list(trees[event.commit].get(own_file(event.subtask_id or ""), ()))
                    require(set(self._edits_of_agents[agent]) <= set(kept), "a subtask's edits are on its branch")
            case e.WorkRestored(attempt):
                self.edits[event.subtask_id] = self._edits_of_attempts[event.subtask_id, attempt]
            case e.WorkSealed(None):
                self.uncommitted.add(Address.of(event))
            case e.WorkLanded():
                require(not marked(trees[event.commit]), "no conflict marker reaches the plan branch")
            case e.CheckFinished(passed=True) | e.VerifyFinished(passed=True):
                self.passed.add((event.command, event.tree))
            case e.PlanTakenUp():
                self.drop_permits()

    def _require_no_blame_for_loss(self, event: e.Event) -> None:
        match event:
            case e.AiSubTaskStatusChanged(reason=Reason.WORKER_LOST | Reason.CLUSTER_LOST as reason):
                require(reason == Reason.CLUSTER_LOST and self.fold.stopping, "no subtask fails for a lost machine")
            case e.CheckFinished(output=text) | e.VerifyFinished(output=text) | e.AiToolCallCompleted(result=text):
                require(LOSS not in text, "a lost machine is never taken for a command's result")

    def _assigned(self, assigned: e.SubtaskAssigned) -> None:
        records = {subtask.id: subtask for subtask in self.report.subtasks}
        for dep in assigned.spec.deps:
            ready = records[dep].status == "done" if self.workspace.in_place else records[dep].merged
            require(ready, "no subtask starts before its dependencies are merged")
        if assigned.sent_back or not assigned.carry_on:
            self.edits[assigned.subtask_id] = self._edits_of_attempts[assigned.subtask_id, assigned.attempt] = []
            self._edits_of_agents[Address.of(assigned).name] = self.edits[assigned.subtask_id]
        if assigned.fork is None or assigned.carry_on:
            return
        seen = {id for id in records if own_file(id) in self.workspace.repository.trees[assigned.fork]}
        require(
            all(dep in seen or not self.edits.get(dep) for dep in assigned.spec.deps),
            "a fork has its dependencies' work",
        )
        if (schedule := self.fold.settings.schedule) == "eager" or self.ever_reopened or self.report.conflicts:
            return
        own = records[assigned.spec.id]
        for other in (each for each in records.values() if each.layer < own.layer and each.status != "error"):
            is_apart = schedule == "auto" and own.files and other.files and {*own.files}.isdisjoint(other.files)
            is_seen = other.id in seen or (other.merged and not self.edits.get(other.id))
            require(is_apart or is_seen, "a subtask waits for earlier work that may touch its files")
        if schedule == "layers":
            require(all(records[id].layer < own.layer for id in seen), "a fork has no sibling's work")

    def _agent_event(self, event: e.AgentEvent) -> None:
        agent = event.agent
        match event:
            case e.AiToolCallStarted():
                self._started[agent] = event
                if event.allowed_by is None:
                    self._approved.discard(agent)
                elif event.tool == "run_command" and agent in self._outside.in_turn:
                    self._require_approval(agent, event.arguments["command"])
            case e.AiToolCallCompleted(tool="patch_file", error=False):
                arguments = self._started[agent].arguments
                if arguments["path"] == own_file(event.subtask_id or "") and _SECRET.match(event.result):
                    self._edits_of_agents[agent].append(arguments["new"])
            case e.AiAgentRound(round):
                self._rounds[agent] += 1
                require(round == self._rounds[agent], "no turn is taken twice")
                require(round <= self.fold.settings.max_rounds, "max-rounds ends an agent")
            case e.AgentStarted():
                self._rounds[agent] = 0
            case e.AgentResumed() if event.subtask_id is not None:
                self.has_slot.add(agent)
                limits = self.fold.settings.limits
                self._within(
                    lambda monitor: monitor.has_slot, limits.conversation_subtasks, limits.system_subtasks, "subtasks"
                )
            case e.AgentSuspended():
                self.has_slot.discard(agent)
            case e.WorktreeOpened(path):
                others = (
                    self.workspace.leases.get(Address.parse(holder)) for holder in self._worktrees if holder != agent
                )
                require(path not in others, "no two share a worktree")
                self._worktrees.add(agent)
            case e.WorktreeReleased():
                self._worktrees.discard(agent)
            case e.AiApprovalRequired():
                self._asked[event.approval_id] = event
            case e.AiApprovalResolved(id, "approved", always):
                asked = self._asked.pop(id)
                self._approved.add(agent)
                if always:
                    self._trusted.add((agent, asked.arguments.get("command", "")))

    def _require_approval(self, agent: str, command: str) -> None:
        settings = self.fold.settings
        ruled = self.fold.taken_up.confined or any(command.startswith(rule) for rule in self._rules)
        require(command != COMMANDS["forbidden_command"] or ruled, "a denied command never runs")
        needs_none = command == COMMANDS["safe_command"] or settings.yes or ruled
        allowed = needs_none or agent in self._approved or (agent, command) in self._trusted
        require(allowed, "no call that needs approval runs without its own subtask's")
        self._approved.discard(agent)

    def _within(self, held: Callable[["PlanMonitor"], set[str]], conversation: int, system: int, what: str) -> None:
        own = self.report.plan.conversation_id
        require(
            sum(len(held(monitor)) for monitor in self._monitors) <= system, f"the system's {what} are within the limit"
        )
        beside = sum(len(held(monitor)) for monitor in self._monitors if monitor.report.plan.conversation_id == own)
        require(beside <= conversation, f"a conversation's {what} are within the limit")

    def _once(self, agent: str, what: object, rule: str) -> None:
        require((agent, what) not in self._started_effects, rule)
        self._started_effects.add((agent, what))
