"""Makes the plan for `plait merge`, whose subtasks are existing branches."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from plait.adapters.checks.markers import files_with_added_markers
from plait.adapters.git.applied import History, is_own_branch
from plait.adapters.git.branches import HEADS
from plait.adapters.git.program import Git, readable
from plait.adapters.git.repository import Repository
from plait.adapters.git.reverts import undoing
from plait.adapters.git.user_programs import UserPrograms
from plait.core.plan.validation import MAX_SUBTASKS
from plait.system.record_store import RecordStore
from plait.system.rewritten_history import base_holding, left_behind
from plait.system.withdrawn_work import withdrawn_warnings
from plait_protocol.errors import UsageError
from plait_protocol.values import Plan, SubtaskSpec

_MAX_SUBJECTS = 20


def plan_for_merge(
    repository: Repository, store: RecordStore, revisions: Mapping[str, str], onto: str, base: str
) -> tuple[Plan, str, list[str]]:
    """The plan, with each branch pinned to its commit; the commit that it starts from; and warnings.

    `base` is the commit of the revision `onto`.
    """
    if (count := len(revisions)) > MAX_SUBTASKS:
        raise UsageError(f"That is {count:,} branches, and the limit is {MAX_SUBTASKS:,}. Merge them in parts.")
    commits = {name: _commit_of(repository, revision, base) for name, revision in revisions.items()}
    history, tips = History(repository, onto), list(commits.values())
    warnings = withdrawn_warnings(History(repository), store, *tips, asked_for=tips)
    warnings += _uncommitted(repository, commits)
    if held := {name: found for name, found in _held(history, store, commits).items() if found}:
        base = base_holding(repository, base, [commit for found in held.values() for commit in found])
        warnings.append(
            f"Commits of {', '.join(held)} were squashed or rewritten in the base, so only the later ones are merged."
        )
    return _plan(repository, commits, base), base, warnings


def _held(history: History, store: RecordStore, commits: Mapping[str, str]) -> dict[str, list[str]]:
    """The commits of each branch that the base already holds under other ids, as after a squash.

    These must count as merged. Git would otherwise bring back lines of theirs that the branch has since changed.
    """
    repository, head = history.repository, history.head or ""

    def is_undone(commit: str, holder: str, tip: str) -> bool:
        found = undoing(repository, repository.merge_base(head, commit) or head, commit, holder, head)
        return found is not None and (bool(found.reverts) or commit == tip)

    def of_branch(name: str, tip: str) -> list[str]:
        found = [commit for commit, holder in history.held(tip).items() if not is_undone(commit, holder, tip)]
        # The user wants every commit of a branch of their own. A plan's branch leaves out what `apply` would leave out.
        if is_own_branch(HEADS + name) and store.has_plan(plan_id := name.split("/")[1]):
            found += [commit for commit in left_behind(history, store, store.outline(plan_id), tip) if commit != tip]
        return found

    return {name: of_branch(name, tip) for name, tip in commits.items()}


def _plan(repository: Repository, commits: Mapping[str, str], base: str) -> Plan:
    places, names = {name: place for place, name in enumerate(commits)}, defaultdict(list)
    logs = {name: _log(repository, base, commit) for name, commit in commits.items()}
    owners = Counter(commit for subjects, _ in logs.values() for commit in subjects)
    for name, commit in commits.items():
        names[commit].append(name)

    def spec(name: str) -> SubtaskSpec:
        commit, (subjects, boundary) = commits[name], logs[name]
        deps = [other for below in subjects.keys() - {commit} for other in names.get(below, ())]
        deps += takewhile(lambda other: other != name, names[commit])  # earlier names of this very commit
        intent = "\n".join(list(subjects.values())[:_MAX_SUBJECTS]) or "Already merged"
        shares_commits = any(owners[each] > 1 for each in subjects)
        fork = boundary[0] if len(boundary) == 1 and not shares_commits else ""
        return SubtaskSpec(name, intent, deps=tuple(sorted(deps, key=places.__getitem__)), commit=commit, fork=fork)

    return Plan(request=f"Merge {', '.join(commits)}", subtasks=tuple(map(spec, commits)))


def _uncommitted(repository: Repository, commits: Mapping[str, str]) -> list[str]:
    warnings = []
    for ref, folder in repository.checked_out().items():
        name = readable(ref.removeprefix(HEADS))
        if name in commits and folder.is_dir() and is_dirty(_safe_git(repository, folder)):
            where = readable(str(folder))
            warnings.append(f"The worktree of {name} ({where}) has uncommitted work, which is not merged.")
    return warnings


def is_dirty(git: Git) -> bool:
    return bool(git.maybe("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"))


def _safe_git(repository: Repository, folder: Path) -> Git:
    """Git for another branch's worktree, with the checkout's filter scripts in place of that branch's own."""
    scratch = repository.git_dir / "plait-scratch"
    return UserPrograms(Git(folder)).from_checkout(Git(folder), repository.root, repository.checkout_git_dir, scratch)


def _log(repository: Repository, base: str, commit: str) -> tuple[dict[str, str], list[str]]:
    """The subject of each commit that `commit` has and `base` lacks, newest first; and their parents in `base`."""
    log = "log", "-z", "--boundary", "--format=%m %H %s", "--no-show-signature", f"{base}..{commit}", "--"
    rows = [row.split(" ", 2) for row in repository.git.fields(*log)]
    subjects = {id: readable(subject) for mark, id, subject in rows if mark != "-"}
    return subjects, [id for mark, id, _ in rows if mark == "-"]


def _commit_of(repository: Repository, name: str, base: str) -> str:
    commit = repository.resolve(HEADS + name) or repository.resolve(name) or _escaped(repository, name)
    if commit is None:
        raise UsageError(f"There is no branch {name!r}.")
    if repository.merge_base(base, commit) is None:
        raise UsageError(
            f"{name} is unrelated to the base: they share no history. Leave it out, or deepen a shallow clone with "
            "`git fetch --unshallow`."
        )
    if marked := files_with_added_markers(repository, base, commit):
        raise UsageError(
            f"{name} adds conflict markers to {', '.join(map(readable, marked[:10]))}. Remove them on that branch. "
            "If they are meant, give those files `conflict-marker-size=32` in its .gitattributes."
        )
    return commit


def _escaped(repository: Repository, name: str) -> str | None:
    """Resolves a branch whose name is not UTF-8, and so is given with backslash escapes. Git allows no backslash."""
    refs = repository.refs(HEADS, "refs/remotes/")
    return next((commit for ref, commit in refs.items() if readable(ref).split("/", 2)[2] == name), None)
