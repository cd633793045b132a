"""What agents are told of a real project."""

import sys

from plait import System, Tool
from plait.adapters.detect import file_map
from support.model_server import answer, use
from support.sample import agent, command, plan


def test_the_planner_starts_with_a_map_and_knows_the_hosts_tools(repo, model):
    def open_ticket(title: str) -> str:
        """Files a ticket."""
        return title

    repo.commit({"shop/basket.py": ""})
    model.script = {"planner": [use("submit_plan", subtasks=[{"id": "A", "intent": "Do it"}])]}
    repo.system(tools=[Tool(open_ticket)]).draft("Add tax")
    assert all(text in model.asked("planner")[0].prompt for text in ("shop/: basket.py", "open_ticket: Files a"))


def test_a_large_map_keeps_to_its_size_and_starts_where_the_user_is():
    paths = [f"apps/{app}/src/{n}.py" for app in range(500) for n in range(60)]
    drawn = file_map(paths, 2000, "apps/499")
    assert len(drawn) <= 2000 and "apps/499/src/: 0.py" in drawn and "./: apps/ (30000)" in drawn


def test_siblings_share_a_prefix_that_names_them_all_and_answers_become_commits(repo, model):
    model.script = {"A": [use("write_file", path="deep/a.py", content="a"), answer("Add the a module\n\nIt is short.")]}
    report = repo.run(agent("A"), agent("B", files=("NEWS",)), agent("C", "A"))
    a, b, c = (model.asked(id)[0].prompt for id in "ABC")
    shared = a[: a.index("## Your subtask")]
    assert b.startswith(shared) and c.startswith(shared) and "Work on B [writes NEWS]" in shared
    assert "It changed: deep/a.py" in c
    assert repo.git("log", "-1", "--format=%B", report.plan.branch).startswith("Add the a module\n\nIt is short.\n")


def test_a_subfolder_brings_its_settings_check_and_instructions(repo, model):
    repo.commit(
        {
            "AGENTS.md": "Be brief.",
            "plait.toml": 'parallel = 2\ncheck = "false"',
            "my shop/plait.toml": 'check = "test -e cart.txt && test -e .env"\ncopy = [".env"]',
            "my shop/AGENTS.md": "Prices are in groats.",
            "my shop/src/x.py": "",
            ".gitignore": ".env",
        }
    )
    repo.write({"my shop/.env": ""})
    model.script = {"A": [use("write_file", path="my shop/cart.txt", content="x")]}
    done = repo.plait("run", "-C", "my shop/src", "--plan", repo.plan_file(agent("A")))
    assert "Started in my shop," in done.stderr and repo.status()["plan"]["check"] == "passed"
    assert [model.asked("A")[-1].prompt.count(text) for text in ("Be brief.", "groats")] == [1, 1]


def test_a_package_has_its_own_check_and_imports_its_own_worktree(repo, monkeypatch):
    files = {
        "pyproject.toml": "",
        "src/lib.py": "X = 1",
        "tests/test_x.py": "import lib\ndef test(): assert lib.X == 1",
    }
    repo.commit({f"pkg/{name}": text for name, text in files.items()})
    monkeypatch.setenv("PYTHONPATH", str(repo.root / "pkg" / "src"), prepend=":")  # as an editable install does
    monkeypatch.setenv("PATH", sys.executable.rpartition("/")[0], prepend=":")
    with System(repo.root / "pkg" / "tests") as system:
        report = system.wait(
            system.submit(plan(command("A", "echo X = 2 > pkg/src/lib.py")), settings={"review": "off"})
        )
    assert report.plan.check_command.startswith("cd ./pkg") and "assert 2 == 1" in report.conflicts[0].output


def test_the_map_spends_its_room_on_what_the_request_names_and_only_counts_fixtures():
    paths = [f"{top}/{n}/deep/file{n}.py" for top in ("apps", "fixtures") for n in range(300)]
    drawn = file_map([*paths, "zoo/inner/billing/invoice.py"], 1500, request="Round each invoice")
    assert "zoo/inner/billing/: invoice.py" in drawn and "fixtures/ (300)" in drawn and "fixtures/0" not in drawn


def test_a_subtask_starts_with_its_files_and_the_planners_and_may_replace_them_unread(repo, model):
    repo.commit({"a.py": "old = 1\n", "shared.py": "RATE = 7\n", "big.txt": "word\n" * 100_000})
    subtask = {"id": "A", "intent": "Do it", "files": ["a.py", "big.txt", "new.py", "../outside"]}
    model.script = {
        "planner": [use("read_file", path="shared.py"), use("submit_plan", subtasks=[subtask])],
        "A": [use("write_file", path="a.py", content="new = 1\n")],
    }
    system = repo.system()
    report = system.wait(system.submit("Change a"))
    first = model.asked("A")[0].prompt
    assert "old = 1" in first and "RATE = 7" in first and len(first) < 50_000
    assert repo.files(report.plan.branch)["a.py"] == "new = 1\n"


def test_a_subtask_that_may_not_read_is_shown_no_file(repo, model):
    repo.commit({"a.py": "old = 1\n"})
    repo.run(agent("A", files=("a.py",), tools=("write_file",)))
    assert "old = 1" not in model.asked("A")[0].prompt


def test_an_agent_gets_the_names_of_the_skills_that_it_can_read(repo, model):
    skill = "\ufeff---\r\nname: {}\r\ndescription: {}\r\n---\r\nThe text.\r\n".format
    repo.commit(
        {
            ".agents/skills/a/SKILL.md": skill("release", ">\r\n  How to\r\n  release"),
            ".claude/skills/a/SKILL.md": skill("release", "A twin"),
            ".claude/skills/b/SKILL.md": skill("sql", "Use when: a query is slow"),
            ".claude/skills/c/SKILL.md": skill("deploy", "By hand\r\ndisable-model-invocation: true"),
        }
    )
    repo.write({".claude/skills/d/SKILL.md": skill("draft", "Not committed")})
    repo.run(agent("A"))
    assert [line for line in model.asked("A")[0].prompt.splitlines() if "SKILL.md" in line] == [
        "- release (.agents/skills/a/SKILL.md): How to release",
        "- sql (.claude/skills/b/SKILL.md): Use when: a query is slow",
    ]
