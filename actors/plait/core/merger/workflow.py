"""Lets the Merger's rules be written as plain sequential code, over the results on record.

A workflow is a generator. On every turn the Merger starts it from the top, and drops it at its first yield. A workflow
yields what it cannot go on without: an effect whose result is not on record, a tuple of such effects, or a list of
events to store. By a later turn that result or those events are on record, so the workflow gets past that line.

A workflow therefore keeps no state, and a resume needs no code of its own. In return, a workflow must take the same
path whenever the record is the same, and the code after a yield never runs in the same turn.
"""

import hashlib
from collections.abc import Generator, Sequence
from typing import TypeVar, cast

import msgspec

from plait.core import effects as fx
from plait.core.merger.state import MergeQueueState
from plait_protocol import events as e
from plait_protocol.values import Test

T = TypeVar("T")
U = TypeVar("U")
Action = fx.Effect | tuple[fx.Effect, ...] | list[e.Event]
Workflow = Generator[Action, None, T]
Build = fx.BuildCandidates | fx.TakeOutEachSide | fx.BuildResolution | fx.ReplaySteps | fx.VetProposal | fx.DiffCommits


def key(effect: Build) -> str:
    """The name under which the effect's result is stored, so it is part of the journal's format."""
    return hashlib.blake2b(msgspec.json.encode(effect), digest_size=10).hexdigest()


def outcome(workflow: Workflow[T], *, otherwise: U) -> T | U:
    """The workflow's return value, or `otherwise` if the workflow needs something that is not on record."""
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
    state: MergeQueueState,
    command: str,
    commit: str | None,
    runs: int = 1,
    *,
    parallel: bool = False,
    only: tuple[Test, ...] = (),
) -> Workflow[e.CheckFinished]:
    """Runs the check until it passes or has failed `runs` times. Returns the pass, or the last failure."""
    for run in range(1, runs + 1):
        if not (result := state.checks.of(only).result(command, commit, run, parallel=parallel)):
            yield next_run(state, command, commit, parallel=parallel, only=only)
    assert result, "a workflow ends at its first yield"
    return result


def first_to_pass(state: MergeQueueState, command: str, commits: Sequence[str], at_once: int) -> Workflow[str | None]:
    """The first of `commits` that passes. Up to `at_once` are checked at a time, but their order still decides.

    If all of them fail side by side, the checks may have disturbed each other, so each commit is checked again alone.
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


def next_run(
    state: MergeQueueState, command: str, commit: str | None, *, parallel: bool, only: tuple[Test, ...] = ()
) -> fx.Check:
    """The next run of the check on `commit`.

    Its number also counts the runs that failed side by side. The runner starts any run after the first alone.
    """
    return fx.Check(commit, command, state.checks.of(only).count(command, commit) + 1, parallel=parallel, only=only)
