"""`best-of`, `escalate-to` and `pick`."""

import re

import pytest

from plait import PlaitError
from support.model_server import answer, use
from support.sample import agent, command, plan, wait_for
from support.steps import result, resume

CASE = "import unittest, lib\nclass Case(unittest.TestCase):\n    def test_n(self):\n        assert lib.N {}\n"
GIVE_UP, NEVER = [use("give_up", reason="Too hard")], [answer("Never").but(delay=3600)]


def writes(content, **others):
    return [use("write_file", path=path, content=text) for path, text in ({"f": content} | others).items()]


def each_attempt(*scripts):
    def speaker(request):
        turns, step = scripts[int(request.headers["x-plait-attempt"]) - 1], len(request.tool_results)
        return turns[step] if step < len(turns) else answer("Write f")

    return speaker


def chosen(report):
    return [each.number for each in report.subtasks[0].attempts if each.chosen]


def numbers(requests):
    return {int(each.headers["x-plait-attempt"]) for each in requests}


def test_the_evidence_decides_before_any_judge_and_the_report_says_why(repo, model):
    model.script = {"A": each_attempt(writes("bad"), GIVE_UP, writes("good"))}
    report = repo.run(agent("A"), best_of=3, check="! grep -qs bad f")
    assert (result(repo, report)["f"], chosen(report), model.asked("judge")) == ("good", [3], [])
    for said in (repo.plait("status").stdout, repo.plait("show").stdout):
        assert re.search(r"(?s)Attempts at A:.*1 .*fails verify.*2 +failed.*3 +chosen", said)
    assert "+bad" in repo.plait("diff", "--subtask", "A", "--attempt", "1").stdout


def test_a_test_that_two_attempts_pass_counts_against_the_third(repo, model):
    repo.commit({"lib.py": "N = 0\n", "test_old.py": CASE.format("< 9")})

    def solution(value, claim):
        edit = use("run_command", command=f"echo N = {value} > lib.py")
        return [edit, use("write_file", path="test_new.py", content=CASE.format(claim))]

    model.script = {"A": each_attempt(solution("-1", "!= 0"), solution("2", "> 0"), solution("3", "!= 0"))}
    report = repo.run(agent("A"), best_of=3, yes=True, check="python3 -B -m unittest -q")
    assert chosen(report) == [2] and re.fullmatch("it fails .* of attempt 2", report.subtasks[0].attempts[0].evidence)


def test_the_judge_is_told_no_author_and_a_pick_does_the_dependents_again(repo, model):
    judge = [use("choose", attempt=7, reason="None such"), use("choose", attempt=2, reason="Plainer")]
    model.script = {"A": each_attempt(writes("one"), writes("two")), "judge": judge}
    personas = {"alpha": {"model": "small"}, "omega": {"model": "large"}}
    report = repo.run(agent("A"), command("B", "cp f g", "A"), best_of=list(personas), personas=personas, check="true")
    assert (result(repo, report)["g"], report.subtasks[0].why_chosen) == ("two", "The judge says: Plainer")
    assert {each.body["model"] for each in model.asked("A")} == {"small", "large"}
    assert not re.search("alpha|omega", model.asked("judge")[0].prompt)
    asked = len(model.asked("A"))
    with pytest.raises(PlaitError, match="Choose from 1, 2"):
        repo.system().pick("A", 3)
    for number, content in ((1, "one"), (2, "two")):
        repo.plait("pick", "A", str(number))
        report = resume(repo)
        assert (result(repo, report)["g"], chosen(report), report.plan.check) == (content, [number], "passed")
    for number in "121":
        repo.plait("pick", "A", number)
    assert result(repo, resume(repo))["g"] == "one" and len(model.asked("A")) == asked


def test_a_plan_that_is_stopped_while_the_judge_reads_asks_the_judge_again(repo, model):
    model.script, system = {"A": each_attempt(writes("one"), writes("two")), "judge": NEVER}, repo.system()
    id = system.submit(plan(agent("A")), settings={"best_of": 2})
    model.wait_for("judge", 1)
    system.cancel(id)
    assert f"Attempt 2 finished, on the branch subtask/{id}/A.2" in system.wait(id).plan.summary
    model.script = {"judge": [use("choose", attempt=2, reason="Plainer")]}
    assert chosen(resume(repo)) == [2] and len(model.asked("A")) == 4


def test_a_judge_that_fails_is_reported(repo, model):
    model.script = {"A": each_attempt(writes("one"), writes("two")), "judge": [answer("No", faults=(400,) * 9)]}
    assert "The judge failed" in repo.run(agent("A"), best_of=2).subtasks[0].why_chosen


def test_the_judge_needs_a_price_under_a_cost_limit(repo):
    prices = {"scripted": {"prompt": 1.0, "completion": 1.0}}
    with pytest.raises(PlaitError, match="a price for the model dear"):
        repo.run(agent("A"), best_of=2, max_cost=1.0, prices=prices, personas={"judge": {"model": "dear"}})


def test_a_kill_repeats_no_finished_attempt(repo, model):
    model.script = {"A": each_attempt(writes("one"), NEVER)}
    running = repo.start("run", "--plan", repo.plan_file(agent("A")), "--best-of", "2")
    model.wait_for("A", 3)
    wait_for(repo.system(), None, "AiSubFlowCompleted", attempt=1)
    running.kill()
    running.wait()
    model.script, asked = {"A": each_attempt(NEVER, GIVE_UP)}, len(model.asked("A"))
    assert chosen(resume(repo)) == [1] and numbers(model.asked("A")[asked:]) == {2}


def test_stopping_a_subtask_stops_every_attempt(repo, model):
    model.script, system = {"A": each_attempt(NEVER, NEVER)}, repo.system()
    id = system.submit(plan(agent("A"), command("B", "touch b")), settings={"best_of": 2})
    model.wait_for("A", 2)
    system.cancel(id, subtask_id="A")
    assert [each.reason for each in system.wait(id).subtasks[0].attempts] == ["cancelled"] * 2


@pytest.mark.parametrize(("cheap", "told"), [(GIVE_UP, "Too hard"), (writes("bad"), "That work fails its tests")])
def test_only_what_fails_is_escalated_with_what_was_tried_and_each_model_gets_its_credit(repo, model, cheap, told):
    model.script = {"A": each_attempt(cheap, writes("good")), "B": [use("write_file", path="b", content="")]}
    report = repo.run(agent("A"), agent("B"), escalate_to="strong", check="! grep -qs bad f")
    strong = [each for each in model.requests if each.body["model"] == "strong"]
    assert (
        result(repo, report)["f"] == "good" and {each.speaker for each in strong} == {"A"} and told in strong[0].prompt
    )
    assert {row.model: row.finished for row in repo.system().cost()} == {"scripted": 1, "strong": 1}


def test_work_goes_on_elsewhere_when_a_limit_outlasts_the_wait(repo, model):
    model.script = {"A": each_attempt([answer("Late", faults=(429,), retry_after=86_400)], writes("good"))}
    report = repo.run(agent("A"), escalate_to="strong", max_wait=1)
    assert (report.plan.status, chosen(report)) == ("done", [2])


def test_a_test_that_was_to_be_fixed_and_still_fails_is_escalated(repo, model):
    model.script = {"A": each_attempt(writes("bad"), writes("good"))}
    report = repo.run(agent("A"), escalate_to="strong", check="grep -qs good f")
    assert (report.plan.status, chosen(report)) == ("done", [2])


def test_a_subtask_that_only_reads_still_only_reads_when_it_is_escalated(repo, model):
    model.script = {"A": each_attempt(GIVE_UP, [use("search", pattern="x"), *writes("edit")])}
    report = repo.run(agent("A", persona="reviewer"), escalate_to="strong", personas={"strong": {"prompt": "Be good."}})
    assert chosen(report) == [2] and "f" not in result(repo, report)


def test_an_approval_and_a_question_name_the_attempt_that_asks(repo, model):
    model.script = {"A": each_attempt([use("run_command", command="touch f")], [use("ask_user", question="Which?")])}
    system = repo.system(attended=True)
    system.wait(system.submit(plan(agent("A")), settings={"best_of": 2}))
    status = repo.plait("status").stdout
    assert "A, attempt 1 asks to run:" in status and "A, attempt 2 asks:" in status
