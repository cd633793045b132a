"""`plait simulate`."""

import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plait.cli.options import Invocation, command, with_settings
from plait.cli.output import emit, say, warn
from plait.cli.signals import deferred_stop

if TYPE_CHECKING:
    from plait.simulation import Findings


@command
@click.option("--runs", type=click.IntRange(1, 10**9), default=1000, show_default=True, help="Plans to simulate.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed gives the same runs.")
@click.option("--plan", "plan_file", metavar="FILE", type=click.Path(path_type=Path), help="Simulate this plan.")
@click.option("--workers", type=click.IntRange(1, 1024), help="Processes; one for each core by default.")
@click.option("--replay", "token", metavar="TOKEN", help="Play a reported failure again.")
@with_settings
def simulate(
    invoked: Invocation, runs: int, seed: int, plan_file: Path | None, workers: int | None, token: str | None
) -> int:
    """Run the real actors against a hostile fake world, and check the promises at every step.

    With --plan or a setting's flag it uses your settings; otherwise it draws them.
    """
    from plait import load_plan, simulation

    if token:
        timeline, violation = simulation.replay(token)
        verdict = f"VIOLATED: {violation}" if violation else "No violation."
        emit({"timeline": timeline, "violation": violation}) if invoked.json else say(f"{timeline}\n\n{verdict}")
        return 1 if violation else 0
    plan = load_plan(plan_file) if plan_file else None
    settings = invoked.system().settings() if plan or invoked.settings else None
    progress = _Progress(runs)
    with deferred_stop(pass_on=True):  # so that the workers are ended first
        findings = simulation.simulate(
            runs, seed, plan=plan, settings=settings, workers=workers, progress=progress.show
        )
    progress.clear()
    emit(findings) if invoked.json else say(_describe(findings, progress.seconds))
    return 1 if findings.failure else 0


class _Progress:
    def __init__(self, runs: int) -> None:
        self._runs, self._started, self._tenths = runs, time.monotonic(), 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def show(self, plans: int) -> None:
        line = f"{plans:,} of {self._runs:,} plans, {plans / self.seconds:.0f} a second"
        if sys.stderr.isatty():
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif (tenths := 10 * plans // self._runs) > self._tenths:
            self._tenths = tenths
            warn(line)

    def clear(self) -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _describe(findings: "Findings", seconds: float) -> str:
    if failure := findings.failure:
        return (
            f"{failure.timeline}\n\nVIOLATED, within {findings.plans:,} plans: {failure.violation}\n\n"
            f"Play it again with:\nplait simulate --replay {failure.token}"
        )
    tables = [
        _table("Faults and orders", findings.faults),
        _table("Events", findings.events),
        _table("Endings", findings.endings),
    ]
    subtasks, turns = findings.subtasks / findings.plans, findings.turns / max(findings.subtasks, 1)
    return "\n\n".join(tables) + (
        f"\n\nNo violation in {findings.plans:,} plans ({findings.plans / seconds:.0f} a second), "
        f"which average {subtasks:.1f} subtasks of {turns:.1f} turns."
    )


def _table(title: str, counts: Counter[str]) -> str:
    rows = (f"{count:>12,}  {name}{'' if count else '  (never)'}" for name, count in counts.most_common())
    return "\n".join([title, *rows])
