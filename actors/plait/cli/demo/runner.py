"""Sets up the demo in isolation from the user's settings and files, runs it, and shows the result."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from plait import System
from plait.cli import reports
from plait.cli.demo import model, script
from plait.cli.following import exit_status
from plait.cli.layout import indented, paragraphs
from plait.cli.output import person_is_there, say, warn
from plait.cli.proposal import proposal
from plait.cli.watching import watch
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report

_USERS_VARIABLES = ("PLAIT_", "OPENAI_", "ANTHROPIC_", "GIT_", "XDG_CONFIG_")
# All the code that the demo runs is its own, so it needs no sandbox, and works on a machine that has none.
_SETTINGS = {"model": model.NAME, "parallel": 4, "review": "auto", "confirm-plan": "on", "sandbox": "off"}
_PROLOGUE = """\
A demo on a sample project. The model is scripted: it recites fixed lines.
The rest is real: the actors, the worktrees, the merges and the check.
"""
_EPILOGUE = """\
Now in a project of your own:
  export OPENAI_API_KEY=...   # or ANTHROPIC_API_KEY
  plait run --model NAME "Add CSV export and test it"\
"""


def run_demo(as_json: bool) -> int:
    folder = Path(tempfile.mkdtemp(prefix="plait-demo-")).resolve()
    _isolate(folder)
    project = _sample_project(folder / "shop")
    tell = warn if as_json else say
    tell(_PROLOGUE)
    with model.scripted_model(script.SCRIPT) as url:
        check = shlex.join([sys.executable, "-m", "unittest"])
        settings = _SETTINGS | {"base-url": url, "check": check}
        with System(project, home=folder / "home", settings=settings) as system:
            report = watch(system, system.submit(script.REQUEST), 0, as_json)
            if report.plan.proposed and (as_json or not person_is_there()):
                tell(f"\n{proposal(report)}\n\nAt a terminal you would be asked. Here the demo accepts the plan.\n")
                system.accept(report.plan.id)
                report = watch(system, report.plan.id, report.seq, as_json)
    if report.plan.status == "done":
        tell(f"\n{_closing_words(project, report)}")
    elif report.plan.proposed:
        tell(f"\nThe demo ends here, with its plan not accepted.\n\n{_EPILOGUE}")
    else:
        warn(reports.status(report))
    return exit_status(report)


def _isolate(folder: Path) -> None:
    """Hides the user's settings, keys and proxies. The process exits after the demo, so nothing is restored."""
    for name in list(os.environ):
        if name.startswith(_USERS_VARIABLES) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(
        HOME=str(folder),  # Plait and git look for the user's settings here
        NO_PROXY="*",
        GIT_CONFIG_NOSYSTEM="1",
    )


def _sample_project(project: Path) -> Path:
    project.mkdir()
    for name, content in script.PROJECT.items():
        (project / name).write_text(content, encoding="utf-8")
    _git(project, "init", "--initial-branch=main")
    _git(project, "config", "user.name", "Plait demo")
    _git(project, "config", "user.email", "demo@plait.invalid")
    _git(project, "add", "--all")
    _git(project, "commit", "--message", "Open the shop")
    return project


def _closing_words(project: Path, report: Report) -> str:
    branch = report.plan.branch or ""
    log = _git(project, "log", "--oneline", "--decorate", branch)
    look = shlex.join(["git", "-C", str(project), "log", "--patch", branch])
    branch_shown = f"The branch, with main untouched:\n{indented(log)}"
    kept = f"The sample project is kept, for a closer look:\n  {look}"
    return paragraphs(reports.outcome(report), branch_shown, kept, _EPILOGUE)


def _git(project: Path, *arguments: str) -> str:
    try:
        return subprocess.run(
            ["git", *arguments], cwd=project, capture_output=True, text=True, check=True
        ).stdout.strip()
    except FileNotFoundError:
        raise PlaitError("The demo needs git. Install it, and try again.") from None
    except subprocess.CalledProcessError as error:
        raise PlaitError(f"git {arguments[0]} failed in the sample project: {error.stderr.strip()}") from None
