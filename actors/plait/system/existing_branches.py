"""Makes the plan for `plait merge`, whose subtasks are existing branches."""

from collections.abc import Sequence
from pathlib import Path

from plait.adapters.checks.markers import files_with_added_markers
from plait.adapters.git.program import Git, readable
from plait.adapters.git.repository import Repository
from plait.adapters.git.user_programs import UserPrograms
from plait.core.plan.validation import MAX_SUBTASKS
from plait.system.record_store import RecordStore
from plait_protocol.commands import MergeBranches
from plait_protocol.errors import UsageError
from plait_protocol.values import Plan, SubtaskSpec

_MAX_SUBJECTS = 20


def plan_for_merge(
    repository: Repository, store: RecordStore, command: MergeBranches, base: str
) -> tuple[Plan, str, list[str]]:
    """The plan, the commit that it starts from, and the warnings about its branches."""
    plan, warnings = plan_of_branches(repository, command.branches, base)
    return plan, base, warnings


def plan_of_branches(repository: Repository, names: Sequence[str], base: str) -> tuple[Plan, list[str]]:
    """The plan, with each branch pinned to its commit, and the warnings about them."""
    if len(names := list(dict.fromkeys(names))) > MAX_SUBTASKS:
        raise UsageError(f"That is {len(names):,} branches, and the limit is {MAX_SUBTASKS:,}. Merge them in parts.")
    commits = {name: _commit_of(repository, name, base) for name in names}
    order = list(commits)

    specs = []
    for place, (name, commit) in enumerate(commits.items()):
        subjects = _subjects(repository, base, commit)
        below = subjects.keys() - {commit}
        deps = tuple(
            other
            for n, other in enumerate(order)
            if commits[other] in below or (commits[other] == commit and n < place)
        )
        intent = "\n".join(list(subjects.values())[:_MAX_SUBJECTS])
        specs.append(SubtaskSpec(name, intent or "Already merged", deps=deps, commit=commit))
    warnings = [
        f"The worktree of {name} ({readable(str(folder))}) has uncommitted work, which is not merged."
        for ref, folder in repository.checked_out().items()
        if (name := readable(ref.removeprefix("refs/heads/"))) in commits
        and folder.is_dir()
        and is_dirty(_safe_git(repository, folder))
    ]
    return Plan(request=f"Merge {', '.join(order)}", subtasks=tuple(specs)), warnings


def is_dirty(git: Git) -> bool:
    return bool(git.maybe("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"))


def _safe_git(repository: Repository, folder: Path) -> Git:
    """Git for another branch's worktree, with the checkout's filter scripts in place of that branch's own."""
    scratch = repository.git_dir / "plait-scratch"
    return UserPrograms(Git(folder)).from_checkout(Git(folder), repository.root, repository.checkout_git_dir, scratch)


def _subjects(repository: Repository, base: str, commit: str) -> dict[str, str]:
    """The subject of each commit that `commit` has and `base` lacks, newest first."""
    rows = repository.git.fields("log", "-z", "--format=%H %s", "--no-show-signature", f"{base}..{commit}", "--")
    return {id: readable(subject) for id, _, subject in (row.partition(" ") for row in rows)}


def _commit_of(repository: Repository, name: str, base: str) -> str:
    commit = repository.resolve(f"refs/heads/{name}") or repository.resolve(name) or _escaped(repository, name)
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
    refs = repository.refs("refs/heads/", "refs/remotes/")
    return next((commit for ref, commit in refs.items() if readable(ref).split("/", 2)[2] == name), None)
