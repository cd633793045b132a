"""Remembers a plan's check results by tree and command, so that no tree is checked twice without reason."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable

from plait.core.effects import Check, Checked
from plait_protocol import events as e


class CheckResults:
    """Only the latest result for each tree and command counts."""

    def __init__(self, history: Iterable[e.Event] = ()) -> None:
        """`history` is the plan's events, up to the `PlanTakenUp` of this run. Only its passes are kept."""
        self._latest: dict[tuple[str, str], Checked] = {}
        self._running: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        preparation = None
        for event in history:
            match event:
                case e.PlanTakenUp(settings) if preparation != (settings.setup, settings.copy):
                    preparation = settings.setup, settings.copy
                    self._latest.clear()
                case e.CheckFinished(passed=False) | e.VerifyFinished(passed=False):
                    self._latest.pop((event.tree, event.command), None)
                case e.CheckFinished(tree=tree) | e.VerifyFinished(tree=tree) if tree:
                    self._latest[tree, event.command] = Checked(True, event.output, tree=tree, changed=event.changed)

    def known(self, tree: str, effect: Check) -> Checked | None:
        """An earlier result that may answer `effect`."""
        found = self._latest.get((tree, effect.command))
        return found if found and effect.run == 1 and (found.passed or effect.reuse_failure) else None

    async def known_or_run(self, tree: str, effect: Check, run: Callable[[], Awaitable[Checked]]) -> Checked:
        """Calls `run` unless the result is known. A first run that waited for the same check shares even a failure."""
        key = tree, effect.command
        earlier = self._latest.get(key)
        async with self._running[key]:
            if effect.run == 1 and (latest := self._latest.get(key)) and latest is not earlier:
                return latest
            if known := self.known(tree, effect):
                return known
            if (checked := await run()).tree and not checked.refused:  # a refused host may be opened later
                self._latest[key] = checked
            return checked
