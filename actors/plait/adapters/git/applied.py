"""Finds out whether the checkout's history holds a plan's work.

The journal cannot say, because the user can merge, squash, rebase, revert or reset without Plait. So this module asks
git. A plan is applied if its tip is an ancestor of HEAD, if a `Plait-Squashed` or `Plait-Rebased` trailer covers the
tip, or if merging the tip into one of a few likely commits would change nothing. A plan is also applied if an applied
follow-up was built on it. But a follow-up may come without work that the user has reset away, so for such a plan the
files must agree. In each case, `reverts.py` then checks that the work was not undone later.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from plait.adapters.git.branches import HEADS
from plait.adapters.git.merge_tree import adds_nothing
from plait.adapters.git.repository import Repository
from plait.adapters.git.reverts import Undoing, undoing
from plait_protocol.records import PlanRecord
from plait_protocol.values import Delta

_OWN_BRANCH = re.compile(rf"(?:{HEADS}|refs/remotes/[^/]+/)(plan/[0-9a-f]{{8}}|subtask/[0-9a-f]{{8}}/.*)")
_SQUASHES = "--format=%H %(trailers:key=Plait-Squashed,key=Plait-Rebased,valueonly,separator=%x20)"
_PATHS_SEARCHED = 50
_COMMITS_SEARCHED = 200
_COMMITS_TRIED, _SQUASHES_TRIED = 3, 8


def is_own_branch(ref: str) -> bool:
    """Whether `ref` is a plan's or a subtask's branch, here or on a remote."""
    return _OWN_BRANCH.fullmatch(ref) is not None


class _Carrier(NamedTuple):
    """A plan's tip, and the commit of the checkout at which it was applied."""

    tip: str
    applied_at: str


class History:
    """The history of the checkout, or of another `revision`, as it is now. Make a new one for each command."""

    def __init__(self, repository: Repository, revision: str = "HEAD") -> None:
        self.repository = repository
        found = repository.git.maybe("rev-parse", f"{revision}^0", "--symbolic-full-name", revision, "--") or "\n"
        head, self.ref = found.split("\n")[:2]
        self.head, self.is_on_own_branch = head or None, is_own_branch(self.ref)
        self._squashes: dict[str, list[tuple[str, str]]] = {}
        self._touched: dict[str, set[str]] = {}

    @cached_property
    def plan_branches(self) -> dict[str, str]:
        return self.repository.refs(f"{HEADS}plan/")

    def tip(self, plan: PlanRecord) -> str | None:
        """The plan's commit, with whatever the user has added on its branch."""
        return self.plan_branches.get(f"{HEADS}{plan.branch}") or plan.commit

    def applied(self, plans: Sequence[PlanRecord]) -> dict[str, str | None]:
        """Maps each plan's id to the commit that holds its work, or to None. `plans` must be newest first."""
        found: dict[str, str | None] = {}
        carriers: dict[str | None, _Carrier] = {}  # by the base of each applied plan
        for plan in plans:
            tip = self.tip(plan)
            carrier = carriers.get(tip) if plan.completed_at is not None and tip != plan.base else None
            applied_at = self._applied(plan)
            if not applied_at and carrier and self._came_with(plan, carrier):
                applied_at = carrier.applied_at
            if self._undoing(plan, applied_at, is_carried=bool(carrier)):
                applied_at = None
            found[plan.id] = applied_at
            if applied_at and plan.base and tip:
                own = _Carrier(tip, applied_at)
                carriers[plan.base] = carrier if carrier and carrier.applied_at == applied_at else own
        return found

    def undoing(self, plan: PlanRecord) -> Undoing | None:
        """How the plan's work was undone, if the checkout's history holds the work and a later commit undid it."""
        return self._undoing(plan, self._applied(plan), is_carried=False)

    def plans_beneath(self, *commits: str) -> list[str]:
        """The ids of the plans behind the commits that `commits` have and the user's branch lacks, newest first."""
        on_own = self.is_on_own_branch
        if self.head is None or (commits == (self.head,) and not on_own):
            return []
        have = ("--exclude=plan/*", "--exclude=subtask/*", "--branches") if on_own else (self.head,)
        log = ("log", "--topo-order", "--no-show-signature", "--format=%(trailers:key=Plait-Plan,valueonly)")
        return list(dict.fromkeys(self.repository.git.line(*log, *commits, "--not", *have, "--").split()))

    def missing(self, commit: str) -> set[str]:
        """The commits that `commit` has and the head lacks."""
        return set(self.repository.git.line("rev-list", f"{self.head}..{commit}", "--").split())

    @cached_property
    def once_had(self) -> set[str]:
        """The commits that the branch had at some time, by its reflog, and now lacks."""
        git = self.repository.git
        past = git.maybe("rev-list", "--walk-reflogs", self.ref, "--") if self.ref.startswith("refs/") else None
        walk = ("rev-list", "--ignore-missing", f"^{self.head}", "--stdin")
        return set(git.line(*walk, input=past.encode()).split()) if past else set()

    def holders(self, commit: str) -> list[str]:
        """The user's own branches and tags that have `commit`, here or on a remote."""
        found = ("for-each-ref", "--format=%(refname)", "--contains", commit, HEADS, "refs/remotes/", "refs/tags/")
        return [ref for ref in (self.repository.git.maybe(*found) or "").splitlines() if not is_own_branch(ref)]

    def squashed(self, tip: str) -> list[str]:
        """The commits beneath `tip` that `apply` has squashed or rebased into the checkout."""
        if (fork := self.repository.merge_base(self.head or "", tip)) is None:
            return []
        return sorted(self.missing(tip).intersection(commit for _, commit in self._squashes_since(fork)))

    def held(self, tip: str) -> dict[str, str]:
        """Finds the newest ancestors of `tip` whose work the head has only as a squash or a rebase.

        Maps each such ancestor to the commit of the head's history that has its work. The user may also have squashed
        a later commit of the branch that `tip` forked from, so those commits are tried too.
        """
        repository = self.repository
        fork = repository.merge_base(self.head or "", tip)
        if fork is None or fork in (self.head, tip):
            return {}
        own = repository.git.line("rev-list", "--topo-order", f"{self.head}..{tip}", "--").split()
        if not (suspects := self._possibly_squashed(fork, own)):
            return {}
        later = ("rev-list", "--topo-order", f"--ancestry-path={own[-1]}", "--branches", "--remotes", "--reflog")
        beside = (repository.git.maybe(*later, f"^{self.head}", f"^{tip}", "--") or "").split()
        found: dict[str, str] = {}
        for commit in (*suspects, *self._possibly_squashed(fork, beside)):
            shared = repository.merge_base(commit, tip) or commit
            if not any(repository.is_ancestor(shared, each) for each in found) and (holder := self.commit_with(commit)):
                found[shared] = holder
        return found

    def _possibly_squashed(self, fork: str, commits: Sequence[str]) -> list[str]:
        """Those of `commits` that changed, since `fork`, only paths which the head's history has changed too."""
        git, names = self.repository.git, ("-z", "--no-renames", "--name-only")
        if fork not in self._touched:
            log = ("log", "--first-parent", "--no-show-signature", "--format=", *names, f"{fork}..{self.head}", "--")
            self._touched[fork] = set(git.fields(*log))
        pairs = "".join(f"{commit} {fork}\n" for commit in commits[-_COMMITS_SEARCHED:])
        changed = _by_commit(git.fields("diff-tree", "-r", "--stdin", "--format=/%H", *names, input=pairs.encode()))
        return [commit for commit, paths in changed.items() if paths <= self._touched[fork]]

    def _applied(self, plan: PlanRecord) -> str | None:
        repository, head, tip = self.repository, self.head, self.tip(plan)
        if head is None or tip is None or plan.completed_at is None:
            return None
        on_own = self.ref == f"{HEADS}{plan.branch}"
        recorded = plan.applied if plan.applied and not on_own and repository.is_ancestor(plan.applied, head) else None
        if (tip == plan.base and not plan.has_work) or (recorded and tip == plan.commit):
            return recorded
        if self.is_on_own_branch:  # looking at a plan's branch applies nothing
            return tip if any(ref.startswith(HEADS) for ref in self.holders(tip)) else None
        is_still_at_base = head == plan.base and tip == plan.commit and tip != head  # saves a call of git
        return None if is_still_at_base else self.commit_with(tip, plan)

    def _came_with(self, plan: PlanRecord, carrier: _Carrier) -> bool:
        """Whether the plan's work came with a later plan's. Only work that the branch once had is ever left behind."""
        if not plan.applied and self.tip(plan) not in self.once_had:
            return True
        return adds_nothing(self.repository, carrier.applied_at, Delta(carrier.tip, plan.work_base))

    def _undoing(self, plan: PlanRecord, applied_at: str | None, *, is_carried: bool) -> Undoing | None:
        head, base, tip = self.head, plan.work_base, self.tip(plan)
        if not (applied_at and head and base and tip) or head in (applied_at, tip) or self.is_on_own_branch:
            return None
        found = undoing(self.repository, base, tip, applied_at, head) if tip != base else None
        # If an applied follow-up removed this plan's work, both plans still count as applied.
        return None if found and is_carried and not found.reverts else found

    def commit_with(self, tip: str, plan: PlanRecord | None = None) -> str | None:
        """The commit in this history that holds the work of `tip`: `tip` itself, or a squash or rebase of it."""
        repository, head = self.repository, self.head or ""
        if (fork := repository.merge_base(head, tip)) == tip:
            return tip
        if fork is None or fork == head:
            return None
        for squash, squashed in self._squashes_since(fork):
            is_covered = repository.is_ancestor(tip, squashed)
            if is_covered and (tip == squashed or not plan or self._came_with(plan, _Carrier(squashed, squash))):
                return squash
        return next((c for c in self._candidates(fork, tip, head) if adds_nothing(repository, c, Delta(tip))), None)

    def _squashes_since(self, fork: str) -> list[tuple[str, str]]:
        """Each commit that `apply` made since `fork` by a squash or a rebase, paired with the original."""
        if fork not in self._squashes:
            log = ("log", "--no-show-signature", "--grep=^Plait-", _SQUASHES, f"{fork}..{self.head}", "--")
            self._squashes[fork] = re.findall(r"(?m)^(\w+) ([0-9a-f]{40,64})$", self.repository.git.line(*log))
        return self._squashes[fork]

    def _candidates(self, fork: str, tip: str, head: str) -> list[str]:
        """The commits in `fork..head` where a manual squash or rebase of `tip` may have ended.

        A commit qualifies once every path that `tip` changed has been touched. Only a few are returned: the first,
        those that touch all the paths at once, and the last.
        """
        if not (paths := self.repository.changed_paths(fork, tip)[:_PATHS_SEARCHED]):
            return []
        git = self.repository.git.literal.with_config("log.follow=false")
        options = ("-z", "--first-parent", "--reverse", "--no-renames", "--no-show-signature", "--name-only")
        log = _by_commit(git.fields("log", *options, "--format=/%H", f"{fork}..{head}", "--", *paths))
        untouched, found = set(paths), []
        for commit, touched in log.items():
            untouched -= touched
            if not untouched:
                found.append(commit)
        at_once = [commit for commit in found if len(log[commit]) == len(paths)]
        return list(dict.fromkeys(found[:_COMMITS_TRIED] + at_once[:_SQUASHES_TRIED] + found[-1:]))


def _by_commit(fields: Sequence[str]) -> dict[str, set[str]]:
    """Parses the paths that git lists after each commit's `/id`. No path starts with a slash."""
    found: dict[str, set[str]] = {}
    for field in fields:
        if field.startswith("/"):
            found[field[1:]] = paths = set()
        else:
            paths.add(field.removeprefix("\n"))
    return found
