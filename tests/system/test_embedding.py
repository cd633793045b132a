"""What a host can do with a `System`, and what it never has to fear from one."""

import gc
import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import openai
import psutil
import pykka
import pytest
import zmq

from plait import Engine, PlaitError, System, Tool, UsageError
from plait_protocol import Client
from plait_protocol import commands as c
from support.model_server import answer, use
from support.sample import agent, command, plan, wait_for

ONE_CALL = {"system_calls": 1}


def never():
    return answer("too late", gate=threading.Event())


def test_a_host_answers_an_approval_and_a_conflict(repo, model):
    model.script = {"C": [use("run_command", command="sh -c 'echo made > made.txt; make --version'")]}
    system = repo.system(settings={"review": "off"})
    report = system.wait(system.submit(plan(agent("C"))))
    system.approve(report.approvals[0].id)
    assert "made.txt" in repo.files(system.wait().plan.branch)

    report = system.wait(system.submit(plan(command("A", "echo a > f"), command("B", "echo b > f"))))
    system.resolve(report.conflicts[0].id, "b")
    assert repo.files(system.wait().plan.branch)["f"] == "b\n"


def test_a_listener_may_steer_the_system_that_calls_it(repo, model):
    model.script = {"A": [use("run_command", command="make")]}
    system = repo.system()
    system.listen(lambda event: event.type == "AiApprovalRequired" and system.deny(event.approval_id))
    wait_for(system, system.submit(plan(agent("A"))), "AiCompleted")
    assert "denied" in system.show(subtask_id="A").tool_executions[0].result


def test_closed_plans_are_all_resumed_by_the_next_system_with_their_own_settings(repo, model):
    model.script = {"A": [answer("at last", gate=(gate := threading.Event()))]}
    with repo.system() as first:
        ids = [first.submit(plan(agent("A")), settings={"budget": budget}) for budget in (100_000, 200_000)]
        model.wait_for("A", 2)
    gate.set()
    second = repo.system()
    assert second.resume_all() == ids
    assert [(r.plan.status, r.tokens.budget) for r in map(second.wait, ids)] == [("done", 100_000), ("done", 200_000)]


def test_the_planner_and_the_subtasks_see_the_hosts_messages(repo, model):
    model.script = {"planner": [use("submit_plan", subtasks=[{"id": "A", "intent": "Export"}])]}
    system = repo.system()
    system.create_conversation("team/7", title="Reports")
    for _ in range(2):
        system.add_message("team/7", "user", "Use semicolons.", message_id="m1")
    system.add_message("team/7", "assistant", "Noted, and UTF-8.")
    report = system.wait(system.submit("Add export", conversation_id="team/7", user_message_id="m3"))

    for speaker in ("planner", "A"):
        assert "user: Use semicolons.\nassistant: Noted, and UTF-8." in model.asked(speaker)[0].prompt
    assert (report.plan.conversation_id, report.plan.user_message_id) == ("team/7", "m3")
    assert [message.role for message in system.conversation("team/7").messages] == ["user", "assistant"] * 2
    assert [(conversation.id, conversation.title) for conversation in system.conversations()] == [("team/7", "Reports")]


def test_deleting_a_conversation_ends_its_running_paused_and_ownerless_plans_and_no_others(repo, model):
    model.script = {"silent": [never()], "asks": [use("run_command", command="make")]}
    with repo.system() as earlier:
        ownerless = earlier.submit(plan(agent("silent")), conversation_id="doomed")
        model.wait_for("silent")
    system = repo.system()
    paused = system.wait(system.submit(plan(agent("asks")), conversation_id="doomed", base="HEAD")).plan.id
    running, other = (
        system.submit(plan(agent("silent")), conversation_id=id, base="HEAD") for id in ("doomed", "kept")
    )
    model.wait_for("silent", 3)

    system.delete_conversation("doomed")

    statuses = [system.status(id).plan.status for id in (ownerless, paused, running, other)]
    assert statuses == ["error", "error", "error", "executing"]
    assert [conversation.id for conversation in system.conversations()] == ["kept"]


def test_a_hosts_tools_are_typed_ask_by_their_risk_and_may_fail(repo, model):
    def weigh(grams: int, worktree: Path) -> dict[str, object]:
        """Weighs a thing."""
        return {"grams": grams, "readme": (worktree / "README.md").exists()}

    async def launch() -> str:
        sys.exit("no fuel")

    model.script = {"A": [use("weigh", grams=3), use("weigh", grams="heavy"), use("launch")]}
    system = repo.system(tools=[Tool(weigh, "low"), Tool(launch, "high")])
    (approval,) = system.wait(system.submit(plan(agent("A")))).approvals
    system.approve(approval.id)

    assert (approval.tool, approval.risk, system.wait().plan.status) == ("launch", "high", "done")
    weighed, mistyped, launched = model.asked("A")[-1].tool_results
    assert weighed == '{"grams":3,"readme":true}'
    assert "grams" in mistyped and "int" in mistyped
    assert "no fuel" in launched


def test_a_hosts_persona_and_client_are_used_and_the_client_stays_the_hosts(repo, model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    client = openai.AsyncOpenAI(base_url=model.url, api_key="the-hosts-key")
    personas = {"poet": {"prompt": "You rhyme.", "tools": ["read_file"], "model": "bard"}}
    for _ in range(2):
        with repo.system(client=client, settings={"personas": personas}) as system:
            assert system.wait(system.submit(plan(agent("A", persona="poet")))).plan.status == "done"

    assert len(model.requests) == 2
    request = model.requests[-1]
    assert (request.headers["Authorization"], request.body["model"]) == ("Bearer the-hosts-key", "bard")
    assert request.body["messages"][0]["content"].endswith("You rhyme.") and request.tools == ["read_file", "give_up"]
    assert not client.is_closed()


def test_a_client_whose_calls_cannot_be_cancelled_is_refused(repo):
    with openai.OpenAI() as client, pytest.raises(UsageError, match="AsyncOpenAI"):
        repo.system(client=client)


def test_a_hosts_permit_holds_back_another_projects_agent_on_a_shared_engine(repo, model, tmp_path):
    (tmp_path / "other").mkdir()
    with (
        Engine() as engine,
        System(repo.root, engine=engine, settings=ONE_CALL) as system,
        System(tmp_path / "other", engine=engine, settings=ONE_CALL) as other,
    ):
        with other.permit():
            plan_id = system.submit(plan(agent("A")))
            with pytest.raises(TimeoutError):
                system.wait(plan_id, timeout=0.5)
            assert model.requests == []
        other.close()
        assert system.wait(plan_id).plan.status == "done"


def test_closing_ends_the_calls_that_other_threads_wait_in(repo, model):
    model.script = {"A": [never()], "planner": [never()]}
    system = repo.system(settings={"system_calls": 2})
    plan_id = system.submit(plan(agent("A")))
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(system.wait, plan_id), threads.submit(system.draft, "Think hard")]
        model.wait_for("A"), model.wait_for("planner")
        calls.append(threads.submit(system.permit().__enter__))
        assert not wait(calls, timeout=0.1).done
        system.close()
        assert all("closed" in str(call.exception()) for call in calls)
    with pytest.raises(PlaitError, match="closed"):
        system.submit(plan(agent("A")))


def test_slow_and_raising_listeners_harm_nothing_and_miss_nothing(repo):
    system, free, slow, raising = repo.system(), threading.Event(), [], []
    system.listen(lambda event: (free.wait(), slow.append(event.seq)))
    system.listen(lambda event: (raising.append(event.seq), sys.exit() if event.seq % 2 else 1 / 0))
    assert system.wait(system.submit(plan(command("A", "touch a")))).plan.status == "done"
    everything = list(range(1, system.last_seq() + 1))
    free.set()
    system.close()
    assert slow == raising == everything


def test_a_system_leaves_the_process_as_it_found_it(repo):
    def state():
        handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
        logs = logging.root.level, logging.root.handlers[:], logging.getLogger("plait").level
        return handlers, logs, Path.cwd(), dict(os.environ), sys.excepthook, threading.excepthook

    before, system = state(), repo.system(serve=True)
    system.listen(lambda _: 1 / 0)
    system.wait(system.submit(plan(agent("A"), command("B", "touch b"))))
    assert state() == before
    system.close()
    assert state() == before
    assert not sys.modules["structlog"].is_configured()


def test_the_hosts_actors_and_zeromq_context_and_plaits_do_not_touch(repo, model):
    class Echo(pykka.ThreadingActor):
        def on_receive(self, message):
            return message

    model.script = {"A": [answer("done", gate=(gate := threading.Event()))]}
    system = repo.system(serve=True)
    system.submit(plan(agent("A")))
    model.wait_for("A")
    assert [Echo.start()] == pykka.ActorRegistry.get_all()
    pykka.ActorRegistry.stop_all()
    zmq.Context.instance().destroy()
    gate.set()
    assert system.wait().plan.status == Client(system.connection).send(c.Status()).plan.status == "done"

    echo = Echo.start()
    with zmq.Context.instance() as context, context.socket(zmq.PULL) as hosts_socket:
        system.close()
        hosts_socket.bind("inproc://bus")
    assert echo.ask("alive") == "alive"
    echo.stop()


def holdings(model):
    """This process's threads, descriptors and children, without the model server's threads and connections."""
    me, port = psutil.Process(), urlsplit(model.url).port
    served = {str(connection.fd) for connection in me.net_connections() if connection.laddr.port == port}
    descriptors, native_threads = {}, []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            descriptors[link.name] = link.readlink()
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            native_threads.append((task / "comm").read_text())
    return {
        "threads": {thread for thread in threading.enumerate() if "process_request" not in thread.name},
        "zeromq threads": sorted(name for name in native_threads if name.startswith("ZMQ")),
        "descriptors": {number: target for number, target in descriptors.items() if number not in served},
        "children": me.children(recursive=True),
    }


@pytest.mark.parametrize("own_client", [False, True])
def test_closing_with_plans_at_work_leaves_no_thread_descriptor_or_process(repo, model, own_client):
    model.script = {"silent": [never()]}
    client = openai.AsyncOpenAI() if own_client else None
    gc.collect()
    before, system = holdings(model), repo.system(client=client)
    system.keyring.add("phone")
    system.serve(events="tcp://127.0.0.1:*")
    system.listen(lambda _: None)
    os.mkfifo(started := repo.root.parent / "started")
    system.submit(plan(agent("silent"), command("busy", f"setsid sleep 600 & echo > {started}; sleep 600")))
    model.wait_for("silent"), started.read_text()
    system.wait(system.submit(plan(agent("quick"))))

    system.close()

    assert holdings(model) == before
