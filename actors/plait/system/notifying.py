"""Runs the user's `notify` command when a plan ends or needs them."""

import subprocess
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path

from plait.adapters import credentials
from plait.core.text import one_line
from plait.core.wording import reasons, states
from plait.runtime.logs import logger
from plait_protocol import events as e
from plait_protocol.records import PlanRecord

TIMEOUT = 30  # seconds


def notifier(command: str, plan: PlanRecord, root: Path, threads: Executor) -> Callable[[list[e.Event]], None]:
    """An observer of the plan's events. `command` gets the facts in variables, so no request can inject shell code."""

    def run(state: str, what: str) -> None:
        message = f"Plan {plan.id} {what}: {one_line(plan.request, 120)}"
        facts = {"PLAIT_STATE": state, "PLAIT_PLAN_ID": plan.id, "PLAIT_MESSAGE": message}
        try:
            env, null = credentials.environment() | facts, subprocess.DEVNULL
            shell = ["sh", "-c", command]
            subprocess.run(shell, cwd=root, env=env, stdin=null, stdout=null, stderr=null, timeout=TIMEOUT, check=True)
        except (OSError, subprocess.SubprocessError) as error:
            logger(plan=plan.id).warning("notify failed", error=type(error).__name__)  # the command may hold a secret

    def observe(events: list[e.Event]) -> None:
        for event in events:
            match event:
                case e.AiCompleted(status, reason):
                    threads.submit(run, status, f"failed ({reasons.phrase(reason)})" if reason else "is done")
                case e.AiPlanPaused(waiting_for):
                    threads.submit(run, "paused", f"waits for {states.waits(waiting_for)}")

    return observe
