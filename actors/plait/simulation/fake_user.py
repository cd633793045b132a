"""The person: answers approvals and conflicts, tops up, resumes, and meddles at the worst moment."""

import zlib
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.messages import ActorCommand, ResolveConflict, SetBudget
from plait.simulation.fake_repository import marked
from plait.simulation.invariants import PlanMonitor
from plait_protocol import events as e
from plait_protocol.commands import Approve, Cancel, Deny, Tell
from plait_protocol.records import ApprovalRecord, ConflictRecord
from plait_protocol.values import Choice

if TYPE_CHECKING:
    from plait.simulation.world import World

T = TypeVar("T")


class User:
    def __init__(self, world: "World") -> None:
        self._world, self._stage, self._scenario = world, world.stage, world.scenario
        self._resumes = [job.resumes for job in world.scenario.jobs]

    def observe(self, watch: PlanMonitor, event: e.Event) -> None:
        if self._scenario.user == "prompt" and isinstance(event, e.AiApprovalRequired | e.CaseEscalated):
            self._stage.later(self._stage.jitter() * 3, partial(self._answer_all, watch), outside=True)

    def meddle(self) -> None:
        for kind in ("cancel_plan", "cancel_subtask", "tell", "top_up", "revoke_rule"):
            if kind in self._stage.armed and (fault := self._stage.take(kind)):
                watch = self._world.watches[fault.which % len(self._world.watches)]
                if kind == "revoke_rule":
                    watch.users_settings = replace(watch.users_settings, allow=())
                    continue
                ids = [subtask.id for subtask in watch.report.subtasks] or ["nobody"]
                id = ids[fault.which // 3 % len(ids)]
                orders: dict[str, ActorCommand] = {
                    "cancel_plan": Cancel(),
                    "cancel_subtask": Cancel(subtask_id=id),
                    "tell": Tell(id, "Mind the edge cases."),
                    "top_up": SetBudget(self._world.raised_budget(watch, 40 * fault.which)),
                }
                self._world.send(watch, orders[kind])

    def come_back(self) -> bool:
        """When nothing moves: does one thing for each plan that needs it, and says whether there was any."""
        if self._scenario.user == "absent":
            return False
        acted = False
        for number, watch in enumerate(self._world.watches):
            report = watch.report
            if report.paused and not self._answers(watch) and report.tokens.short_of == "max-cost":
                self._world.resume(watch, max_cost=2 * (report.tokens.max_cost or 0.01))
                acted = True
            elif report.paused:
                orders = self._answers(watch) or [
                    SetBudget(self._world.raised_budget(watch, 3000 + report.tokens.budget))
                ]
                self._world.send(watch, orders[0])
                acted = True
            elif report.ended and self._resumes[number] and (report.plan.status == "error" or report.shortfall):
                self._resumes[number] -= 1
                self._world.resume(watch, retry=self._whim(f"retry {self._resumes[number]}", True, True, False))
                acted = True
        return acted

    def flags(self, watch: PlanMonitor) -> dict[str, Any]:
        """What the user adds to the resume after a kill."""
        if self._scenario.comparable:
            return {}
        options: list[dict[str, Any]] = [{}, {}, {}, {"review": "auto"}, {"yes": True}, {"retry": True}]
        options += [{"check": "another check"}] if watch.fold.settings.check else []
        return self._whim(f"flags {watch.report.seq}", *options)

    def _answer_all(self, watch: PlanMonitor) -> None:
        for order in self._answers(watch):
            self._world.send(watch, order)

    def _answers(self, watch: PlanMonitor) -> list[ActorCommand]:
        report = watch.report
        approvals = sorted((a for a in report.approvals if a.status == "pending"), key=lambda approval: approval.id)
        conflicts = [
            conflict for conflict in report.conflicts if conflict.escalated and conflict.resolution == "pending"
        ]
        return [*map(self._verdict, approvals), *(self._decision(watch, conflict) for conflict in conflicts)]

    def _verdict(self, approval: ApprovalRecord) -> ActorCommand:
        id = approval.id
        answers: list[ActorCommand] = [Approve(id), Approve(id), Approve(id, always=True), Deny(id)]
        return self._whim(id, *answers)

    def _decision(self, watch: PlanMonitor, conflict: ConflictRecord) -> ActorCommand:
        site, holder = watch.site, Address.case(conflict.case)
        choices: list[Choice] = ["b", "a"] if conflict.subtask_b else ["b"]
        if conflict.recommendation:
            choices += ["merged", "merged"]
        if conflict.worktree and holder in site.claims:
            choices += ["manual"]
        if (choice := self._whim(conflict.id, *choices)) != "manual":
            return ResolveConflict(conflict.id, choice)
        files = dict(site.repository.trees[conflict.start])
        site.mend(files)
        unchanged = files == site.repository.trees[conflict.start]
        return ResolveConflict(
            conflict.id, "manual", conflict.start if unchanged else site.repository.commit(files), marked(files)
        )

    def _whim(self, about: str, *options: T) -> T:
        return options[zlib.crc32(f"{self._scenario.whims} {about}".encode()) // 7 % len(options)]
