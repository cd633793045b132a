"""The methods that steer a plan, written once for both `System` and `AsyncSystem`."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from plait_protocol import commands as c
from plait_protocol.values import Choice, Plan

Done = TypeVar("Done")  # None, or a coroutine that gives None
Ids = TypeVar("Ids")  # a list of subtasks' ids, or a coroutine that gives one


class SteeringVerbs(ABC, Generic[Done, Ids]):
    """`seen` is the `seq` of the report that the choice was made from. A choice that is stale by now is refused."""

    def accept(self, plan_id: str | None = None, *, seen: int | None = None) -> Done:
        return self._steer(c.Accept(plan_id, seen=seen))

    def revise(self, text: str, *, plan_id: str | None = None, seen: int | None = None) -> Done:
        return self._steer(c.Revise(text, plan_id, seen=seen))

    def edit(self, plan: Plan, *, plan_id: str | None = None, seen: int | None = None) -> Done:
        """Gives the whole new plan. `status().as_plan()` is the present one."""
        return self._steer(c.Edit(plan, plan_id, seen=seen))

    def drop(self, subtask_id: str, *, plan_id: str | None = None, seen: int | None = None) -> Ids:
        """Takes a subtask and its dependents out of the result, and returns their ids. `resume` checks the rest."""
        return self._amend(c.Drop(subtask_id, plan_id, seen=seen))

    def redo(self, subtask_id: str, text: str = "", *, plan_id: str | None = None, seen: int | None = None) -> Ids:
        """Has a subtask and its dependents done again, and returns their ids."""
        return self._amend(c.Redo(subtask_id, text, plan_id, seen=seen))

    def pick(self, subtask_id: str, attempt: int, *, plan_id: str | None = None, seen: int | None = None) -> Ids:
        """Takes another attempt in place of a subtask's work, and returns its id with those of its dependents."""
        return self._amend(c.Pick(subtask_id, attempt, plan_id, seen=seen))

    def answer(self, question_id: str, text: str, *, seen: int | None = None) -> Done:
        return self._steer(c.Answer(question_id, text, seen=seen))

    def approve(self, approval_id: str, *, always: bool = False, seen: int | None = None) -> Done:
        return self._steer(c.Approve(approval_id, always, seen=seen))

    def deny(self, approval_id: str, *, reason: str = "", seen: int | None = None) -> Done:
        return self._steer(c.Deny(approval_id, reason, seen=seen))

    def resolve(self, conflict_id: str, resolution: Choice, *, seen: int | None = None) -> Done:
        return self._steer(c.Resolve(conflict_id, resolution, seen=seen))

    def tell(self, subtask_id: str, text: str, *, plan_id: str | None = None, seen: int | None = None) -> Done:
        return self._steer(c.Tell(subtask_id, text, plan_id, seen=seen))

    def cancel(self, plan_id: str | None = None, *, subtask_id: str | None = None, seen: int | None = None) -> Done:
        return self._steer(c.Cancel(plan_id, subtask_id, seen=seen))

    @abstractmethod
    def _steer(self, decision: c.Steering) -> Done: ...

    @abstractmethod
    def _amend(self, amendment: c.Amendment) -> Ids:
        """Sends an amendment that names a subtask, and gives the subtasks that it drops or restarts."""
