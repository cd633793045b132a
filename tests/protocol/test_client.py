"""The client loses and repeats nothing, whatever the live socket does."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from plait_protocol import Client, Connection, Key, PlaitError, UsageError
from plait_protocol import commands as c
from plait_protocol.events import ConversationCreated
from plait_protocol.sequence import Sequencer
from support.sample import command, plan


def stored(seq, **fields):
    return json.dumps({"type": "ConversationCreated", "seq": seq, "at": seq, **fields}).encode()


def text(at):
    about = {"conversation_id": "c", "plan_id": "p", "subtask_id": None, "agent": "planner"}
    return json.dumps({"type": "AiTextDelta", "at": at, "text": f"at {at}", **about}).encode()


def flood(system, count):
    system.service.store.journal.append([ConversationCreated("x" * 200, conversation_id=str(n)) for n in range(count)])


def take(feed, until):
    events = []
    while feed.seq < until:
        events.append(feed.get(30))
        assert events[-1], f"stuck at {feed.seq}"
    return events


@pytest.fixture
def puppet():
    """A command socket that the test answers by hand, and an events socket that stays silent."""
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router, context.socket(zmq.PUB) as publisher:
        router.linger, router.rcvtimeo = 0, 30_000
        for socket in (router, publisher):
            socket.bind("tcp://127.0.0.1:*")
        yield router, Connection(events=publisher.last_endpoint.decode(), commands=router.last_endpoint.decode())


@given(st.lists(st.tuples(st.sampled_from(["live", "page"]), st.integers(1, 12))))
def test_any_mix_of_live_frames_and_stale_pages_gives_the_log_once_in_order(arrivals):
    log, sequencer = [stored(seq) for seq in range(1, 13)], Sequencer(0)
    for way, seq in [*arrivals, ("live", 12)]:
        sequencer.hear(log[seq - 1]) if way == "live" else sequencer.replayed(log[seq - 1 : seq + 2])
    while sequencer.behind:
        sequencer.replayed(log[sequencer.seq :][:3])
    assert [event.seq for event in sequencer.ready] == list(range(1, 13))


def test_unknown_types_and_fields_are_ignored_but_counted():
    sequencer = Sequencer(0)
    for frame in (stored(1, colour="red"), stored(2, type="FromTheFuture"), b'{"type": "LiveNews"}', stored(3)):
        sequencer.hear(frame)
    assert ([event.seq for event in sequencer.ready], sequencer.behind) == ([1, 3], False)


def test_a_known_event_that_cannot_be_read_is_not_skipped():
    with pytest.raises(PlaitError, match="Upgrade this client"):
        Sequencer(0).hear(stored(1, type="PlanStatusChanged", status="levitating"))


def test_live_text_is_given_only_where_it_belongs():
    sequencer = Sequencer(0)
    sequencer.hear(text(0.5))
    sequencer.replayed([stored(1), stored(2)])
    sequencer.replayed([])
    for frame in (text(1.5), stored(2), text(2.5)):
        sequencer.hear(frame)
    assert [event.at for event in sequencer.ready] == [1, 2, 2.5]


def test_a_late_joiner_folds_the_same_records_as_the_server(repo):
    report = repo.run(command("A", "touch a"), command("B", "touch b", "A"))
    system = repo.system(serve=True)
    with Client(system.connection.file).subscribe() as feed:
        take(feed, system.last_seq())
    assert feed.records.reports == {report.plan.id: system.status()}
    assert list(feed.records.conversations.values()) == [system.conversation(report.plan.conversation_id)]


def test_a_stalled_subscriber_holds_up_no_plan_and_then_gets_everything(repo):
    system = repo.system(serve=True)
    system.create_conversation("first")
    with Client(system.connection).subscribe() as feed:
        events = take(feed, 1)
        flood(system, 10_000)  # more than both sides' queues hold
        assert system.wait(system.submit(plan(command("A", "touch a")))).plan.status == "done"
        events += take(feed, system.last_seq())
    assert [event.seq for event in events] == list(range(1, system.last_seq() + 1))


def test_a_feed_outlasts_a_killed_server(repo):
    def serve():
        server = repo.start("serve", "--json")
        return server, msgspec.json.decode(server.stdout.readline(), type=Connection)

    writer, (server, connection) = repo.system(), serve()
    writer.create_conversation("before")
    with Client(connection).subscribe() as feed:
        events = take(feed, 1)
        server.kill()
        server.wait()
        writer.create_conversation("between")
        assert feed.get(0) is None
        serve()
        writer.create_conversation("after")
        events += take(feed, 3)
    assert [event.conversation_id for event in events] == ["before", "between", "after"]


def test_a_new_feed_goes_on_from_an_old_one_that_had_read_ahead(repo):
    flood(system := repo.system(serve=True), 10)
    with (client := Client(system.connection)).subscribe() as old:
        take(old, 4)
    with client.subscribe(after=old.seq) as new:
        assert [event.seq for event in take(new, 10)] == [5, 6, 7, 8, 9, 10]


def test_a_last_event_that_the_live_socket_dropped_is_found_in_the_silence(puppet):
    router, connection = puppet
    with ThreadPoolExecutor() as threads, Client(connection).subscribe() as feed:
        first = threads.submit(feed.get)
        for page in ([], [msgspec.Raw(stored(1))]):
            *envelope, _ = router.recv_multipart()
            router.send_multipart([*envelope, msgspec.json.encode(c.Events(page))])
        assert first.result().seq == 1


def test_a_feed_connects_anew_when_its_question_gets_no_answer(puppet):
    router, connection = puppet
    with ThreadPoolExecutor() as threads, Client(connection, timeout=0.2).subscribe() as feed:
        threads.submit(feed.get)
        assert router.recv_multipart()[0] != router.recv_multipart()[0]


def test_another_thread_can_close_a_feed_that_is_being_read(puppet):
    router, connection = puppet
    with Client(connection).subscribe() as feed:
        (reader := threading.Thread(target=list, args=(feed,))).start()
        router.recv_multipart()
    reader.join()


def test_a_command_with_no_answer_times_out(puppet):
    with pytest.raises(TimeoutError, match="plait serve"):
        Client(puppet[1], timeout=0.05).send(c.Status())


def test_a_command_that_changes_things_is_not_sent_twice_when_the_server_hangs_up(puppet):
    router, connection = puppet
    with ThreadPoolExecutor() as threads:
        sent = threads.submit(Client(connection).send, c.Submit("Do it once"))
        router.recv_multipart()
        router.close()
        assert isinstance(sent.exception(), ConnectionError)


def test_a_refusal_is_raised_as_it_would_be_in_the_server(repo):
    client = Client(repo.system(serve=True).connection)
    with pytest.raises(PlaitError, match="no plan yet"):
        client.send(c.Status())
    with pytest.raises(UsageError, match="Say what to do"):
        client.send(c.Submit())


@pytest.mark.parametrize(
    ("connection", "key", "complaint"),
    [
        ("no such file.json", None, "cannot be read"),
        (Connection(events="here", commands="there"), None, "starts with ipc://"),
        (Connection(events="ipc:///e", commands="ipc:///c", server_key="k" * 40), None, "needs a client key"),
        (Connection(events="ipc:///e", commands="ipc:///c", server_key="k" * 40), Key("a", "b"), "40 characters"),
    ],
)
def test_a_client_that_could_never_connect_says_why_at_once(connection, key, complaint):
    with pytest.raises(UsageError, match=complaint):
        Client(connection, key)


def test_the_package_loads_zeromq_only_for_the_client_and_never_loads_plait():
    script = """
import sys, plait_protocol.fold
assert "zmq" not in sys.modules
plait_protocol.Client
assert "zmq" in sys.modules and not {"plait", "pykka", "lmdb", "openai"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
