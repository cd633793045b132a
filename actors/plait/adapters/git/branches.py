"""A plan's refs: its branch, its subtasks' branches, and the pins that keep its other commits from `git gc`."""

from collections.abc import Collection, Mapping

from plait.adapters.git.repository import Repository
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import plan_branch

HEADS = "refs/heads/"


class BranchTaken(PlaitError):
    """The user has committed to the plan branch, or has it checked out."""


def require_free_names(repository: Repository) -> None:
    """Raises if the user has a branch named `plan` or `subtask`, since git cannot have both `plan` and `plan/1`."""
    names = ("plan", "subtask")
    found = repository.refs(*(HEADS + name for name in names))
    for name in names:
        if HEADS + name in found:
            raise UsageError(
                f"Plait's branches are named {name}/…, which git forbids beside your branch {name!r}. "
                f"Rename that: git branch -m {name} NEW-NAME"
            )


class Branches:
    def __init__(self, repository: Repository, plan_id: str) -> None:
        self._repository, self.name = repository, plan_branch(plan_id)
        self._pins, self._subtasks = f"refs/plait/{plan_id}/", f"{HEADS}subtask/{plan_id}/"

    def move(self, commit: str, known: Collection[str]) -> None:
        if (now := self._repository.resolve(HEADS + self.name)) != commit:
            self._refuse_if_taken(now, known, "run `plait resume`")
            self._repository.set_ref(HEADS + self.name, commit, now or "")

    def require_movable(self, known: Collection[str]) -> None:
        """Raises BranchTaken if the plan branch is checked out, or is at none of Plait's own commits, `known`."""
        self._refuse_if_taken(self._repository.resolve(HEADS + self.name), known, "try again")

    def _refuse_if_taken(self, now: str | None, known: Collection[str], then: str) -> None:
        if now and now not in known:
            raise BranchTaken(
                f"{self.name} has commits that Plait did not make. Keep them with `git branch -m {self.name} NAME`, "
                f"then {then}."
            )
        if now and (folder := self._repository.checked_out().get(HEADS + self.name)):
            raise BranchTaken(f"{self.name} is checked out in {folder}. Switch away from it, then {then}.")

    def pin(self, *commits: str) -> None:
        for commit in commits:
            self._repository.set_ref(self._pins + commit, commit)

    def all(self) -> dict[str, str]:
        found = self._repository.refs(self._subtasks, HEADS + self.name)
        return {ref.removeprefix(HEADS): commit for ref, commit in found.items()}

    def remove(self, branches: Mapping[str, str], *, pins: bool) -> list[str]:
        """Deletes each of `branches` that is still at its given commit and not checked out. Returns their names."""
        repository = self._repository
        found = repository.refs(self._pins, self._subtasks, HEADS + self.name)
        in_use = repository.checked_out() if branches else {}
        to_delete = {HEADS + name: at for name, at in branches.items() if found.get(HEADS + name) == at}
        to_delete = {ref: at for ref, at in to_delete.items() if ref not in in_use}
        repository.delete_refs(
            to_delete | {ref: at for ref, at in found.items() if pins and ref.startswith(self._pins)}
        )
        return [ref.removeprefix(HEADS) for ref in to_delete]
