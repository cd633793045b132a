"""Finds out whether the checkout's history holds a plan's work.

The journal cannot say, because the user can merge, squash, rebase, revert or reset without Plait. So this module asks
git. A plan is applied if its tip is an ancestor of HEAD, if a `Plait-Squashed` trailer covers the tip, or if merging
the tip into one of a few likely commits would change nothing. A plan is also applied if an applied follow-up was built
on it. In each case, `reverts.py` then checks that the work was not undone later.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from plait.adapters.git.branches import HEADS
from plait.adapters.git.merge_tree import adds_nothing
from plait.adapters.git.repository import Repository
from plait.adapters.git.reverts import Undoing, undoing
from plait_protocol.records import PlanRecord
from plait_protocol.values import Delta

_OWN_BRANCH = re.compile(rf"{HEADS}(plan/[0-9a-f]{{8}}|subtask/[0-9a-f]{{8}}/.*)")
_SQUASHES = "--format=%H %(trailers:key=Plait-Squashed,valueonly,separator=%x20)"
_PATHS_SEARCHED = 50
_COMMITS_TRIED = 3


class History:
    """The checkout's history as it is now. Make a new one for each command."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        found = repository.git.maybe("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--") or "\n"
        head, self.ref = found.split("\n")[:2]
        self.head = head or None
        self._squashes: dict[str, list[tuple[str, str]]] = {}

    @cached_property
    def plan_branches(self) -> dict[str, str]:
        return self._repository.refs(f"{HEADS}plan/")

    def tip(self, plan: PlanRecord) -> str | None:
        """The plan's commit, with whatever the user has added on its branch."""
        return self.plan_branches.get(f"{HEADS}{plan.branch}") or plan.commit

    def applied(self, plans: Sequence[PlanRecord]) -> dict[str, str | None]:
        """Maps each plan's id to the commit that holds its work, or to None. `plans` must be newest first."""
        found: dict[str, str | None] = {}
        carried: dict[str | None, str] = {}  # the commit at which each plan was applied, by that plan's base
        for plan in plans:
            has_work = plan.completed_at is not None and self.tip(plan) != plan.base
            carrier = carried.get(self.tip(plan)) if has_work else None
            applied_at = self._applied(plan) or carrier
            found[plan.id] = None if self._undoing(plan, applied_at, is_carried=bool(carrier)) else applied_at
            if found[plan.id] and applied_at and plan.base:
                carried[plan.base] = applied_at
        return found

    def undoing(self, plan: PlanRecord) -> Undoing | None:
        """How the plan's work was undone, if the checkout's history holds the work and a later commit undid it."""
        return self._undoing(plan, self._applied(plan), is_carried=False)

    def plans_beneath(self, commit: str) -> list[str]:
        """The ids of the plans behind the commits that `commit` has and the user's branch lacks, newest first."""
        on_own = _OWN_BRANCH.fullmatch(self.ref)
        if self.head is None or (commit == self.head and not on_own):
            return []
        have = ("--exclude=plan/*", "--exclude=subtask/*", "--branches") if on_own else (self.head,)
        log = ("log", "--topo-order", "--no-show-signature", "--format=%(trailers:key=Plait-Plan,valueonly)")
        return list(dict.fromkeys(self._repository.git.line(*log, commit, "--not", *have, "--").split()))

    def squashed(self, plan: PlanRecord) -> list[str]:
        """The commits in `HEAD..tip` whose work the checkout already has through a squash or a rebase."""
        repository, head, tip = self._repository, self.head or "", self.tip(plan) or ""
        if (fork := repository.merge_base(head, tip)) in (None, head, tip):
            return []
        own = set(repository.git.line("rev-list", f"{head}..{tip}").split())
        found = {commit for _, commit in self._squashes_since(fork or "")}
        found |= {c for c in (plan.base, plan.commit) if c and c in own - found and self._commit_with(c, head)}
        return sorted(found & own)

    def _applied(self, plan: PlanRecord) -> str | None:
        repository, head, tip = self._repository, self.head, self.tip(plan)
        if head is None or tip is None or plan.completed_at is None:
            return None
        on_own = self.ref == f"{HEADS}{plan.branch}"
        recorded = plan.applied if plan.applied and not on_own and repository.is_ancestor(plan.applied, head) else None
        if tip == plan.base or (recorded and tip == plan.commit):
            return recorded
        if _OWN_BRANCH.fullmatch(self.ref):  # looking at a plan's branch applies nothing
            branches = repository.git.maybe("for-each-ref", "--format=%(refname)", "--contains", tip, HEADS) or ""
            return tip if any(not _OWN_BRANCH.fullmatch(ref) for ref in branches.split("\n") if ref) else None
        return None if head == plan.base and tip == plan.commit else self._commit_with(tip, head)

    def _undoing(self, plan: PlanRecord, applied_at: str | None, *, is_carried: bool) -> Undoing | None:
        head, base, tip = self.head, plan.base, self.tip(plan)
        if not (applied_at and head and base and tip) or head in (applied_at, tip) or _OWN_BRANCH.fullmatch(self.ref):
            return None
        found = undoing(self._repository, base, tip, applied_at, head) if tip != base else None
        # If an applied follow-up removed this plan's work, both plans still count as applied.
        return None if found and is_carried and not found.reverts else found

    def _commit_with(self, tip: str, head: str) -> str | None:
        """The commit in `head`'s history that holds the work of `tip`: `tip` itself, or a squash or rebase of it."""
        repository = self._repository
        if (fork := repository.merge_base(head, tip)) == tip:
            return tip
        if fork is None or fork == head:
            return None
        for squash, squashed in self._squashes_since(fork):
            if repository.is_ancestor(tip, squashed):
                return squash
        return next((c for c in self._candidates(fork, tip, head) if adds_nothing(repository, c, Delta(tip))), None)

    def _squashes_since(self, fork: str) -> list[tuple[str, str]]:
        """Each commit that `apply --squash` made since `fork`, paired with the commit that was squashed."""
        if fork not in self._squashes:
            log = ("log", "--no-show-signature", "--grep=^Plait-Squashed: ", _SQUASHES, f"{fork}..{self.head}", "--")
            self._squashes[fork] = re.findall(r"(?m)^(\w+) ([0-9a-f]{40,64})$", self._repository.git.line(*log))
        return self._squashes[fork]

    def _candidates(self, fork: str, tip: str, head: str) -> list[str]:
        """The commits in `fork..head` where a manual squash or rebase of `tip` may have ended.

        A commit qualifies once every path that `tip` changed has been touched. Only the first few and the last are
        returned.
        """
        if not (paths := self._repository.changed_paths(fork, tip)[:_PATHS_SEARCHED]):
            return []
        git = self._repository.git.with_env(GIT_LITERAL_PATHSPECS="1").with_config("log.follow=false")
        options = ("-z", "--first-parent", "--reverse", "--no-renames", "--no-show-signature", "--name-only")
        untouched, commits, commit = set(paths), dict[str, None](), ""
        for field in git.fields("log", *options, "--format=/%H", f"{fork}..{head}", "--", *paths):
            if field.startswith("/"):  # a commit's line, since no path starts with a slash
                commit = field[1:]
            else:
                untouched.discard(field.removeprefix("\n"))
                commits |= {} if untouched else {commit: None}
        found = list(commits)
        return found[:_COMMITS_TRIED] + found[_COMMITS_TRIED:][-1:]
