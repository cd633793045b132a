"""A plan that Plait 0.1.0 left unfinished resumes to the right tree, and repeats nothing that is on record.

Each archive in journals/format-1/ is written once, and never again. It holds `project/`, a repository, and `home/`,
the PLAIT_HOME with its journal, worktrees and claims, as `plait run --plan` of commit 6bd3fd0 left them in
/tmp/plait-release. The model was `support.model_server`, named only by OPENAI_BASE_URL, and the sandbox was off.
A kill was a SIGKILL while a model call or a check was held open. Each test says what its plan was.

The check begins with `note-check`, a program on PATH: it held the run open then, and counts the runs now.

A trial merge is stored under a hash of its effect's encoding, so a change to one makes it happen again. These look up
a stored `BuildCandidates`, `BuildResolution` and `VetProposal` (killed-in-vetting), `DiffCommits`
(stopped-in-a-review) and `ReplaySteps` (killed-in-blame), and with them `Step` and `Delta`.
"""

from pathlib import Path

import pytest

from support.model_server import answer, rewrite, use
from support.steps import decide, install, pending, result, resume
from support.stored_projects import StoredProject

BOTH = "import os\nimport a, b\n"


class Released(StoredProject):
    def __init__(self, name, repo, folder):
        super().__init__(f"format-1/{name}", repo, folder)
        self._checks = folder / "checks"
        self._checks.touch()

    def work(self):
        """How many checks have run, and how many trial merges were built, since it was unpacked."""
        recorded = {event["commit"] for event in self.events("CheckFinished", new=False)}
        checked = self._checks.read_text().split()
        assert recorded.isdisjoint(checked)
        return {"checks": len(checked), "trial merges": len(self.events("TreeBuilt"))}


@pytest.fixture
def released(project, tmp_path, monkeypatch):
    install(monkeypatch, tmp_path / "bin", "note-check", f"git rev-parse HEAD >> '{tmp_path}/checks'")
    return lambda name: Released(name, project, tmp_path)


def names(plan, report):
    files = result(plan.repo, report)
    assert files["copy.py"] == files["names.py"]
    return files["names.py"]


class TestAFileConflict:
    """`a` and `b` each add an import to names.py, and a dependent of `b` copies that file.

    The check fails both of the Merger's candidates, and passes the Reviewer's proposal.
    """

    def test_a_recommendation_still_waits_and_can_be_accepted(self, released, model):
        plan = released("paused-in-a-file-conflict")
        report = resume(plan.repo)
        assert (report.plan.waiting_for, plan.work()) == (("conflict",), {"checks": 0, "trial merges": 0})
        assert "+import a, b" in pending(report)[0].recommendation.diff
        report = decide(plan.repo, report, "merged")
        assert (names(plan, report), report.plan.check) == (BOTH, "passed")
        assert (model.requests, plan.work()) == ([], {"checks": 1, "trial merges": 0})

    def test_its_worktree_is_still_claimed_and_can_be_edited_by_hand(self, released, tmp_path):
        plan = released("paused-in-a-file-conflict")
        file = tmp_path / Path(plan.report.conflicts[0].worktree).relative_to("/tmp/plait-release") / "names.py"
        assert "<<<<<<<" in file.read_text()
        file.write_text("import by_hand\n")
        assert names(plan, decide(plan.repo, plan.report, "manual")) == "import by_hand\n"

    def test_a_proposal_that_was_killed_in_its_check_is_neither_made_nor_vetted_again(self, released, model):
        """Under `--review auto`. What is left is that check, the recommendation's diff and the final check."""
        plan = released("killed-in-vetting")
        report = resume(plan.repo)
        assert (names(plan, report), report.conflicts[0].resolved_by) == (BOTH, "reviewer")
        assert (model.requests, plan.work()) == ([], {"checks": 2, "trial merges": 1})

    def test_a_review_that_a_bad_key_stopped_gets_the_hint_on_record(self, released, model):
        """With no check, under `--review auto`. What is left is to build, vet and diff the proposal."""
        plan = released("stopped-in-a-review")
        model.script = {"reviewer": [rewrite("names.py", BOTH), answer("Both on one line.")]}
        assert plan.report.plan.reason == "bad_key"
        assert names(plan, resume(plan.repo)) == BOTH
        assert (len(model.requests), plan.work()) == (2, {"checks": 0, "trial merges": 3})


class TestAFailedCheck:
    """Six subtasks, `a` to `f`, each add a file, and the check fails where `b` meets `e`. Review is off."""

    def test_blame_goes_on_from_the_nine_checks_on_record(self, released):
        plan = released("killed-in-blame")
        report = resume(plan.repo)
        assert [(conflict.subtask_a, conflict.subtask_b) for conflict in pending(report)] == [("b", "e")]
        assert plan.work() == {"checks": 5, "trial merges": 5}  # none is one of those on record
        assert result(plan.repo, resume(plan.repo, settings={"check": ""})).keys() == {"check.sh", *"abcdef"}

    def test_the_blamed_pair_still_waits_and_one_side_can_be_dropped(self, released):
        plan = released("paused-after-blame")
        report = resume(plan.repo)
        assert (report.plan.waiting_for, plan.work()) == (("conflict",), {"checks": 0, "trial merges": 0})
        report = decide(plan.repo, report, "a")
        assert (report.plan.status, report.plan.check) == ("done", "passed")
        assert plan.repo.files(report.plan.branch).keys() == {"check.sh", *"abcdf"}


def test_an_approval_still_waits_and_its_command_runs_once(released, model):
    """The agent has written build.sh, and asks to run it."""
    plan = released("paused-in-an-approval")
    report = resume(plan.repo)
    assert (report.plan.waiting_for, report.approvals, model.requests) == (("approval",), plan.report.approvals, [])
    plan.repo.plait("approve", report.approvals[0].id)
    assert result(plan.repo, resume(plan.repo))["built.txt"] == "built\n"
    assert [request.turn for request in model.requests] == [2]


def test_an_agent_killed_in_a_model_call_keeps_its_edits_its_reasoning_and_what_it_had_read(released, model):
    """After `first`, `edit` has patched README.md, written notes.txt and read app.py. A dependent copies app.py."""
    plan = released("killed-in-a-turn")
    on_record = [answer("This turn must not be asked for.")] * 3
    model.script = {"edit": [*on_record, use("write_file", path="app.py", content="LIMIT = 2\n"), answer("Raised it.")]}
    report = resume(plan.repo)
    assert result(plan.repo, report) == {
        "README.md": "# Edited\n",
        "first.txt": "first\n",
        "notes.txt": "uncommitted\n",
        "app.py": "LIMIT = 2\n",
        "copy.py": "LIMIT = 2\n",
    }
    assert [(request.speaker, request.turn) for request in model.requests] == [("edit", 3), ("edit", 4)]
    assert [event["tool"] for event in plan.events("AiToolCallStarted") if event["subtask_id"] == "edit"] == [
        "write_file"
    ]
    replies = [message for message in model.requests[0].body["messages"] if message["role"] == "assistant"]
    assert [reply["reasoning_content"] for reply in replies] == ["Thought 0.", "Thought 1.", "Thought 2."]
    assert "LIMIT = 1" in model.requests[0].tool_results[-1]
    assert report.tokens.spent == plan.report.tokens.spent + plan.report.tokens.reserved + model.billed
