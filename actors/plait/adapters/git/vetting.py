"""Finds the faults in a resolution that the Reviewer or a person has made in a worktree."""

from collections.abc import Sequence

from plait.adapters.git.merge_tree import OURS, THEIRS, GitConflict, TreeMerge, merge_trees, moved_aside_from
from plait.adapters.git.program import readable
from plait.adapters.git.repository import Repository
from plait.core import effects as fx
from plait.core import textmerge
from plait.core.textmerge.markers import marker_lines


def proposal_faults(repository: Repository, vet: fx.VetProposal) -> tuple[str, ...]:
    faults, start, conflicted = [], vet.onto, set[str]()
    if vet.step:
        merge = merge_trees(repository, vet.onto, vet.step.deltas[-1])
        start, conflicted = merge.tree, {path for conflict in merge.conflicts for path in conflict.paths}
        for conflict in merge.conflicts:
            if not conflict.lock_versions:
                faults += _conflict_faults(repository, merge, conflict, vet)
    elif repository.tree(vet.proposed) == repository.tree(vet.onto):
        faults.append("No file was changed.")
    for path in repository.changed_paths(start, vet.proposed):
        if path not in conflicted:
            base, before, proposed = (repository.read(tree, path) for tree in (vet.base, start, vet.proposed))
            faults += textmerge.vet_repair(path, base, before, proposed)
    return tuple(map(readable, faults))


def unfinished(repository: Repository, sides: Sequence[str], edited: str) -> tuple[str, ...]:
    """The files of `edited` that are still moved aside, or that have conflict markers which none of `sides` has."""
    found = []
    for path in sorted(set.intersection(*(set(repository.changed_paths(side, edited)) for side in sides))):
        if moved_aside_from(path) and repository.entry(edited, path):
            found.append(path)
        elif markers := set(marker_lines(repository.read(edited, path) or b"")):
            # a guide to git may show markers
            shown = (marker_lines(repository.read(side, path) or b"") for side in sides)
            if markers.difference(*shown):
                found.append(path)
    return tuple(map(readable, found))


def _conflict_faults(repository: Repository, merge: TreeMerge, conflict: GitConflict, vet: fx.VetProposal) -> list[str]:
    proposed = {path: repository.entry(vet.proposed, path) for path in conflict.paths}
    marked = repository.read(merge.tree, conflict.path)
    if (versions := conflict.versions) and marked and textmerge.has_markers(marked):
        ours, theirs = repository.content(versions[OURS]), repository.content(versions[THEIRS])
        return textmerge.vet_resolution(
            conflict.path, marked, ours, theirs, repository.content(proposed[conflict.path])
        )
    if not vet.side_kept and all(entry == repository.entry(merge.tree, path) for path, entry in proposed.items()):
        return [f"{conflict.path} is untouched ({', '.join(conflict.kinds)}). Edit it, or answer KEEP A or KEEP B."]
    faults = []
    for path, entry in proposed.items():
        if entry and (name := moved_aside_from(path)):
            faults.append(f"{path} is one side's {name}, which git moved aside. Put it where it belongs.")
        elif entry or len(proposed) == 1:  # in a rename, one of the names is meant to disappear
            ours, theirs = (repository.read(side, path) for side in (merge.ours, merge.theirs))
            faults += textmerge.vet_resolution(path, None, ours, theirs, repository.content(entry))
    return faults
