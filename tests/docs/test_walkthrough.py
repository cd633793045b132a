"""The walk-through's commands run in order, and print what its page shows.

`python -m pytest tests/docs/test_walkthrough.py --update-pages` writes their present output into the page.
"""

import re
import shlex
import sys
from pathlib import Path

from plait.cli.demo import model, script

PAGE = Path(__file__).parents[2] / "docs/walkthrough.md"
PLAN_ID = "3fa2c1d0"
_STEP = re.compile(r"^\$ (?P<command>.*)\n(?P<output>(?:(?!\$ |```).*\n)*)", re.MULTILINE)


def comparable(output):
    """Subtasks run at once, so the order of lines varies, and so do commit ids, times and counts of tokens."""
    output = re.sub(r"(?s)Traceback.*AttributeError", "", output)  # each Python version has its own
    return sorted(re.sub(r"\b[0-9a-f]{7,40}\b|\d+\.\d+s|\d+,\d+|/w\d+", "#", output).splitlines())


def test_the_walkthrough_shows_real_output(project, monkeypatch, pytestconfig):
    project.commit(script.PROJECT | {"plait.toml": 'check = "python -m unittest"\n'}, "Open the shop")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setattr(model, "PACE", 0)
    shown_as = {}

    def run(step):
        command = step["command"].replace(PLAN_ID, next(iter(shown_as), PLAN_ID))
        program, *arguments = shlex.split(command)
        output = project.git(*arguments) + "\n" if program == "git" else project.launch(arguments, project.root).stdout
        if not shown_as:
            shown_as[re.search(r"Plan (\w{8})", output)[1]] = PLAN_ID
            [state] = (project.root.parent / "home/projects").iterdir()
            shown_as[str(state)] = "~/.local/state/plait/projects/5e1c07d2a9b4"
        for real, shown in shown_as.items():
            output = output.replace(real, shown)
        if not pytestconfig.getoption("update_pages"):
            assert comparable(output) == comparable(step["output"]), command
        return f"$ {step['command']}\n{output}"

    with model.scripted_model(script.SCRIPT) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        page = _STEP.sub(run, PAGE.read_text())
    assert "format_cents" in (project.root / "receipt.py").read_text()
    if pytestconfig.getoption("update_pages"):
        PAGE.write_text(page)
