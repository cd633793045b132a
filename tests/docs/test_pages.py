"""Each Python example in today's manual and in the released one runs in a sample project, against a scripted model."""

import re
import shutil
from pathlib import Path

import pytest

import plait
import plait_protocol
from support.model_server import answer, use

ROOT = Path(__file__).parents[2]
EMBEDDING = (ROOT / "docs/embedding.md").read_text()
SUBTASKS = [
    {"id": "export", "intent": "Write export()", "files": ["export.py"]},
    {"id": "document", "intent": "Document export()", "files": ["EXPORT.md"]},
]
SCRIPT = {
    "planner": [use("submit_plan", subtasks=SUBTASKS)],
    "export": [use("write_file", path="export.py", content="def export(): ...\n"), answer("Wrote export().")],
    "document": [use("write_file", path="EXPORT.md", content="# Export\n"), answer("Documented it.")],
    "tidy": [use("run_command", command="make clean")],
    "audit": [use("count_lines", path="README.md")],
}


def examples():
    known = set()
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "tests/docs/released.md"):
        text = page.read_text()
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            above = text.count("\n", 0, block.start(1))  # so that a traceback names the page's own line
            if block[1] not in known:
                known.add(block[1])
                yield pytest.param(page, "\n" * above + block[1], id=f"{page.name}:{above}")


@pytest.mark.parametrize(("page", "source"), list(examples()))
def test_an_example_runs(page, source, repo, model, monkeypatch):
    model.script = SCRIPT
    monkeypatch.chdir(repo.root)
    if "connection.json" in source:
        shutil.copy(repo.system(serve=True).connection.file, "connection.json")

    exec(compile(source, page, "exec"), {"__name__": "__main__"})

    assert [plan for plan in repo.system().plans() if plan.status == "error"] == []


@pytest.mark.parametrize("package", [plait, plait_protocol])
def test_the_public_names_are_those_on_the_page(package):
    row = re.search(rf"^\| `{package.__name__}` \|(.*)", EMBEDDING, re.MULTILINE)[1]
    assert re.findall(r"`(\w+)`", row) == package.__all__
    assert all(getattr(package, name).__name__ == name for name in package.__all__)


def test_the_methods_are_those_on_the_page():
    table = EMBEDDING.partition("## Methods")[2].split("\n\n")[1]
    assert set(re.findall(r"`(\w+)`", table)) == {name for name in dir(plait.System) if not name.startswith("_")}
