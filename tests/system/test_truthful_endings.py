"""Agents that give up, break the check or cheat, through whole plans."""

import pytest

from support.model_server import answer, rewrite, use
from support.sample import agent, command, plan
from support.steps import result

CHECK = "sh check.sh"
TESTS = "from code import double\n\n\ndef test_double():\n    assert double(2) == 4\n"


def test_an_agent_that_gives_up_fails_and_keeps_its_work(repo, model):
    model.script = {"A": [use("write_file", path="half", content="half"), use("give_up", reason="No such API.")]}
    repo.plait("run", "--plan", repo.plan_file(agent("A"), command("B", "touch b")), status=4)
    report = repo.system().status()
    [failed] = report.shortfall
    assert (failed.reason, failed.detail) == ("gave_up", "No such API.")
    assert "half" in repo.files(failed.branch) and "half" not in repo.files(report.plan.branch)


def test_a_failed_verify_goes_back_to_its_agent_and_no_tree_is_checked_twice(repo, model, tmp_path):
    repo.commit({"f": "good\n", "check.sh": f"cat f >> {tmp_path}/runs; grep good f || {{ echo f is bad; exit 1; }}"})
    model.script = {"A": [rewrite("f", "bad\n"), answer("Spoil f"), rewrite("f", "good again\n"), answer("Fix f")]}
    report = repo.run(agent("A"), check=CHECK)
    assert result(repo, report)["f"] == "good again\n"
    assert "f is bad" in model.asked("A")[2].prompt
    assert (tmp_path / "runs").read_text().splitlines() == ["bad", "good", "good again"]


def test_a_skipped_test_is_told_to_its_author_reported_and_fails_a_strict_run(repo, model):
    repo.commit({"test_code.py": TESTS})
    skipped = "import pytest\n" + TESTS.replace("def ", "@pytest.mark.skip\ndef ")
    model.script = {"A": [rewrite("test_code.py", skipped)]}
    done = repo.plait("run", "--plan", repo.plan_file(agent("A")), "--check", "true", "--strict", status=5)
    [finding] = repo.status()["findings"]
    assert (finding["kind"], finding["subtask_id"], finding["path"]) == ("tests_changed", "A", "test_code.py")
    assert model.requests[-1].prompt.count("test_double`") == 1
    assert "Tests changed" in done.stdout and "Tests changed" in repo.plait("apply", status=1).stderr


def test_a_test_that_had_to_change_is_found_by_running_the_old_one(repo):
    repo.commit({"value": "1\n", "tests/value.sh": "grep 1 value\n"})
    report = repo.run(command("A", "sed -i s/1/2/ value tests/value.sh"), check="for t in tests/*; do sh $t; done")
    assert [(finding.kind, finding.path) for finding in report.findings] == [("tests_changed", "tests/value.sh")]


def test_markers_that_a_subtask_writes_never_land(repo):
    marked = command("A", "printf '<<<<<<< a\\n1\\n=======\\n2\\n>>>>>>> b\\n' > f")
    report = repo.run(marked, command("B", "touch b"))
    assert [subtask.reason for subtask in report.shortfall] == ["conflict_markers"]
    assert "f" not in repo.files(report.plan.branch)


def test_a_follow_up_has_the_findings_of_the_plans_beneath_it_while_they_are_true(repo, model):
    repo.commit({"value": "1\n", "tests/value.sh": "grep 1 value\n"})
    system, settings = repo.system(), {"check": "for t in tests/*; do sh $t; done"}

    def found(*specs, **options):
        report = system.wait(system.submit(plan(*specs), settings=settings, **{"conversation_id": "chat", **options}))
        return {finding.kind for finding in report.findings}

    model.script = {"B": [use("write_file", path="b", content="b"), answer("Add b")]}
    cheat = command("A", "sed -i s/1/2/ value tests/value.sh; ln -s /etc link")
    kinds = {"tests_changed", "outside_link", "verify_failed"}
    assert found(cheat, agent("B", verify="test -e feature")) == kinds
    assert found(command("A", "true"), base=system.status().plan.branch, conversation_id="other") == kinds
    assert found(command("A", "rm link; touch feature")) == {"tests_changed"}
    assert "Tests changed" in repo.plait("apply").stdout
    assert found(command("A", "touch more")) == set()


@pytest.mark.parametrize(
    ("check", "is_reported"),
    [("node test/root.js", True), ("node test/root.js && node --test cart/test/*.js >/dev/null", False)],
)
@pytest.mark.needs("node")
def test_a_changed_package_whose_tests_the_check_never_runs_is_reported(repo, check, is_reported):
    package = {"package.json": "{}", "price.js": "", "test/price.test.js": "require('../price')\n"}
    repo.commit(
        {"test/root.js": ""} | {f"{each}/{name}": text for each in ("cart", "idle") for name, text in package.items()}
    )
    report = repo.run(command("A", "echo '// 4' > cart/price.js"), check=check)
    assert [(found.kind, found.path) for found in report.findings] == [("tests_not_run", "cart")] * is_reported
