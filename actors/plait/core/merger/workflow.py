"""Lets the Merger's rules be written as plain sequential code, over the results on record.

A workflow is a generator that runs from its top on every turn, and is dropped at its first yield: an effect whose
result is not on record yet, a tuple of those, or the events that it has reached. So it keeps no state of its own.
"""

import hashlib
from collections.abc import Generator, Sequence
from typing import TypeVar, cast

import msgspec

from plait.core import effects as fx
from plait.core.merger.state import MergeQueueState
from plait_protocol import events as e

T = TypeVar("T")
U = TypeVar("U")
Action = fx.Effect | tuple[fx.Effect, ...] | list[e.Event]
Workflow = Generator[Action, None, T]
Build = fx.BuildCandidates | fx.BuildResolution | fx.ReplaySteps | fx.VetProposal | fx.DiffCommits


def key(effect: Build) -> str:
    return hashlib.blake2b(msgspec.json.encode(effect), digest_size=10).hexdigest()


def outcome(workflow: Workflow[T], *, otherwise: U) -> T | U:
    """What it returns, if all that it needs is on record."""
    try:
        next(workflow)
    except StopIteration as ended:
        return cast(T, ended.value)
    return otherwise


def built(state: MergeQueueState, effect: Build) -> Workflow[e.TreeBuilt]:
    if (name := key(effect)) not in state.built:
        yield effect
    return state.built[name]


def checked(
    state: MergeQueueState, command: str, commit: str | None, runs: int = 1, *, parallel: bool = False
) -> Workflow[e.CheckFinished]:
    """A pass, or the last of that many failures."""
    for run in range(1, runs + 1):
        if not (result := state.checks.result(command, commit, run, parallel=parallel)):
            yield next_run(state, command, commit, parallel=parallel)
    assert result, "a workflow ends at its first yield"
    return result


def first_to_pass(state: MergeQueueState, command: str, commits: Sequence[str], at_once: int) -> Workflow[str | None]:
    """Later commits are checked meanwhile. One that passes sooner still waits for those before it.

    If all fail side by side, they may have got in each other's way, so each gets a run alone.
    """
    unknown: list[str] = []
    passing = None
    for commit in commits:
        if not (result := state.checks.result(command, commit, 1, parallel=at_once > 1)):
            unknown.append(commit)
        elif result.passed:
            passing = commit
            break
    if unknown:
        yield tuple(next_run(state, command, commit, parallel=at_once > 1) for commit in unknown[:at_once])
    return passing if passing or at_once == 1 else (yield from first_to_pass(state, command, commits, 1))


def next_run(state: MergeQueueState, command: str, commit: str | None, *, parallel: bool) -> fx.Check:
    """A failure side by side counts in its number too, so that the run which confirms it starts alone."""
    return fx.Check(commit, command, state.checks.count(command, commit) + 1, parallel=parallel)
