"""Servers that cut a long prompt in silence, and servers whose counts only look like that."""

import json
import os

import pytest

from support import model_server
from support.model_server import answer, use
from support.sample import agent
from support.steps import result, resume

FILES = {
    f"f{n}.py": "".join(f"value_{k} = compute(alpha, beta, {k})\n" for k in range(300 + 100 * n)) for n in range(4)
}
WORK = [*(use("read_file", path=name) for name in FILES), use("write_file", path="good", content="")]


def text_of(messages, tools=()):
    return json.dumps([messages[0], tools, *messages[1:]])


def whole(body):
    return len(text_of(body["messages"], body.get("tools"))) // 4


def cuts_tokens(window):
    return lambda body: min(whole(body), window)


def cuts_to_half(body):
    return whole(body) if whole(body) <= 8192 else 4098


def drops_messages(body):
    first, *rest = body["messages"]
    sizes = [whole(body | {"messages": [first, *rest[start:]]}) for start in range(len(rest))]
    return next((size for size in sizes if size <= 12_000), 12_000)


def counts_uncached():
    earlier = [""]

    def count(body):
        text = text_of(body["messages"], body.get("tools"))
        cached = len(os.path.commonprefix([earlier[-1], text]))  # noqa: RUF071 - these are no paths
        earlier.append(text)
        return (len(text) - cached) // 4

    return count


@pytest.fixture
def counting(monkeypatch):
    """Sets how the server counts a request's body."""
    real = model_server._Reply.__init__
    return lambda count: monkeypatch.setattr(
        model_server._Reply,
        "__init__",
        lambda self, request, turn, fault, _: real(self, request, turn, fault, count(request.body)),
    )


def misled_by(count):
    """An agent that does its work in order, and goes wrong whenever a part of its prompt is missing."""
    steps = iter(WORK)

    def speaker(request):
        is_cut = count(request.body) < whole(request.body)
        return use("write_file", path="bad", content="") if is_cut else next(steps, answer("done"))

    return speaker


@pytest.mark.parametrize("count", [cuts_tokens(4096), cuts_tokens(8192), cuts_to_half, drops_messages])
def test_no_reply_to_a_cut_prompt_is_acted_on(repo, model, counting, count):
    repo.commit(FILES)
    counting(count)
    model.script = {"A": misled_by(count)}
    report = repo.run(agent("A"), check="")
    assert result(repo, report).keys() & {"good", "bad"} == {"good"}
    assert sum("cuts long prompts" in warning for warning in report.plan.warnings) == 1


@pytest.mark.parametrize(
    ("count", "repeats"),
    [
        (whole, 0),
        (counts_uncached(), 1),
        (lambda body: 0, 0),
        (lambda body: whole(body) * 2 // 5, 1),
        (lambda body: 7, 0),
    ],
    ids=["whole", "uncached", "no count", "ten bytes a token", "made up"],
)
def test_a_low_count_alone_teaches_nothing(repo, model, counting, count, repeats):
    repo.commit(FILES)
    counting(count)
    model.script = {"A": WORK}
    report = repo.run(agent("A"), check="")
    assert "good" in result(repo, report) and not report.plan.warnings
    assert "value_299" in model.asked("A")[-1].tool_results[0] and len(model.asked("A")) <= 6 + repeats


def test_the_window_outlasts_a_resume(repo, model, counting):
    repo.commit(FILES)
    counting(count := cuts_tokens(4096))
    work = misled_by(count)
    asks = iter([use("run_command", command="touch asked")])

    def speaker(request):
        has_learned = any(count(each.body) < whole(each.body) for each in model.requests)
        return (has_learned and count(request.body) == whole(request.body) and next(asks, None)) or work(request)

    model.script = {"A": speaker}
    [approval] = repo.run(agent("A"), check="", sandbox="off").approvals
    before = len(model.requests)
    repo.system().approve(approval.id)
    assert "good" in result(repo, resume(repo))
    assert max(whole(request.body) for request in model.requests[before:]) <= 4096


def test_a_task_that_is_cut_fails_and_says_why(repo, model, counting):
    counting(cuts_tokens(4096))
    model.script = {"A": WORK[-1:], "planner": [use("answer", text="A guess")]}
    [subtask] = repo.run(agent("A", intent=FILES["f3.py"]), check="").subtasks
    assert subtask.reason == "context_overflow" and not repo.system().show().tool_executions
    system = repo.system()
    report = system.wait(system.submit(FILES["f3.py"]))
    assert not report.plan.answer and "cuts long prompts" in "".join(report.plan.warnings)
