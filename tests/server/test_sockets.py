"""The sockets that `plait serve` and a serving system open."""

import json
import signal
import socket
import stat
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from plait import PlaitError, UsageError
from plait.server.command_socket import MAX_FRAME
from plait_protocol import Client, Key
from plait_protocol import commands as c
from plait_protocol.channel import new_socket
from support.model_server import answer
from support.sample import agent, command, plan

LOOPBACK = {"events": "tcp://127.0.0.1:*", "commands": "tcp://127.0.0.1:*"}
REPLAY = b'{"type": "Replay"}'


@pytest.fixture
def connect():
    """Opens a bare ZeroMQ socket to a server."""
    with zmq.Context() as context, ExitStack() as sockets:

        def connect(kind, connection, key=None, watch=0):
            peer = sockets.enter_context(new_socket(context, kind, connection, key))
            peer.rcvtimeo = 30_000
            monitor = sockets.enter_context(peer.get_monitor_socket(watch)) if watch else None
            if kind == zmq.SUB:
                peer.subscribe(b"")
            peer.connect(connection.events if kind == zmq.SUB else connection.commands)
            return (peer, monitor) if watch else peer

        yield connect


@pytest.fixture
def private_folder():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths are too long for a socket
        yield Path(folder)


def until_live(subscriber, system):
    """PUB drops what it sends before it knows of a subscription. Returns with nothing left to read."""
    while not subscriber.poll(20):
        system.create_conversation()
    system.create_conversation("live")
    while subscriber.recv_multipart()[0] != b"live/":
        continue


def test_a_listener_and_a_subscriber_see_the_same_events_and_text_in_the_same_order(repo, model, connect):
    model.script = {id: [answer(f"{id} says a great deal. " * 30)] for id in "ABC"}
    system = repo.system(serve=True)
    until_live(subscriber := connect(zmq.SUB, system.connection), system)
    system.listen((heard := []).append)

    plan_id = system.wait(system.submit(plan(*map(agent, "ABC")), conversation_id="chat")).plan.id
    system.close()

    assert {"AiTextDelta", "AiCompleted"} <= {event.type for event in heard}
    for event in heard:
        assert subscriber.recv_multipart() == [f"chat/{plan_id}".encode(), msgspec.json.encode(event)]


def test_the_events_of_another_process_are_published(repo, connect):
    system = repo.system(serve=True)
    until_live(subscriber := connect(zmq.SUB, system.connection), system)
    printed = repo.plait("run", "--json", "--plan", repo.plan_file(command("A", "touch a"))).stdout.splitlines()
    assert [json.loads(subscriber.recv_multipart()[1]) for _ in printed] == list(map(json.loads, printed))


def test_a_slash_in_an_id_does_not_put_one_conversation_under_another(repo, connect):
    system = repo.system(serve=True)
    until_live(subscriber := connect(zmq.SUB, system.connection), system)
    for id in ("team", "team/7", "team%2F7"):
        system.create_conversation(id)
    assert [subscriber.recv_multipart()[0] for _ in range(3)] == [b"team/", b"team%2F7/", b"team%252F7/"]


@pytest.mark.parametrize("interruption", [signal.SIGTERM, signal.SIGINT])
def test_plait_serve_prints_its_private_connection_file_and_leaves_cleanly(repo, interruption):
    server = repo.start("serve", "--json", "--budget", "1234")
    printed = json.loads(server.stdout.readline())
    file, path = Path(printed["file"]), Path(printed["commands"].removeprefix("ipc://"))
    assert json.loads(file.read_text()) == printed
    assert [stat.S_IMODE(place.stat().st_mode) for place in (file, path.parent)] == [0o600, 0o700]
    Client(file).send(c.Submit(plan=plan(command("A", "sleep 600"))))

    server.send_signal(interruption)

    assert (server.wait(), path.exists()) == (0, False)
    report = repo.system().status()
    assert (report.ended, report.owner, report.tokens.budget) == (False, None, 1234)


def test_a_second_server_is_refused_and_the_first_goes_on(repo):
    first = repo.system(serve=True)
    assert "serves this project already" in repo.plait("serve", status=1).stderr
    for system in (first, repo.system()):
        with pytest.raises(PlaitError, match="already"):
            system.serve()
    assert Client(first.connection).send(c.Replay()).events == []


@pytest.mark.parametrize("endpoints", [{}, LOOPBACK])
def test_a_restart_comes_back_at_the_same_endpoints(repo, endpoints):
    repo.system().keyring.add("phone")
    with repo.system() as first:
        before = first.serve(**endpoints)
    assert repo.system().serve(**endpoints) == before


def test_an_ipc_path_that_is_taken_or_exposed_is_refused(repo, private_folder):
    (private_folder / "notes").write_text("mine")
    (private_folder / "open").mkdir()
    (private_folder / "open").chmod(0o755)
    system = repo.system()
    with socket.socket(socket.AF_UNIX) as neighbour:
        neighbour.bind(str(private_folder / "taken"))
        neighbour.listen()
        for name, complaint in {"notes": "in use", "taken": "in use", "open/s": "only you", "s" * 200: "long"}.items():
            with pytest.raises(PlaitError, match=complaint):
                system.serve(commands=f"ipc://{private_folder}/{name}")
    for endpoint in ("ipc://@abstract", "inproc://bus", "7301"):
        with pytest.raises(UsageError, match="no endpoint"):
            system.serve(events=endpoint)
    assert (private_folder / "notes").read_text() == "mine"
    assert Client(system.serve(commands=f"ipc://{private_folder}/free")).send(c.ListPlans()).plans == []


@pytest.mark.parametrize("setting", [{"yes": True}, {"sandbox": "off"}, {"allow": ["rm"]}])
def test_a_command_cannot_loosen_the_rules(repo, setting):
    with pytest.raises(UsageError, match="may not set"):
        Client(repo.system(serve=True).connection).send(c.Submit(plan=plan(command("A", "true")), settings=setting))


def test_a_dealer_may_send_many_commands_before_it_reads(repo, connect):
    dealer = connect(zmq.DEALER, repo.system(serve=True).connection)
    for number in range(200):
        dealer.send_multipart([b"%d" % number, b"", REPLAY])
    assert sorted(int(dealer.recv_multipart()[0]) for _ in range(200)) == list(range(200))


def test_tcp_does_not_start_without_a_client_key(repo):
    assert "plait keys" in repo.plait("serve", "--events", LOOPBACK["events"], status=2).stderr


def test_plait_keys_makes_lists_and_removes_keys(repo, tmp_path):
    (file := tmp_path / "wall.json").write_text(repo.plait("keys", "wall", "--read-only").stdout)
    key, connection = json.loads(file.read_text()), repo.system().serve(**LOOPBACK)
    assert key["server_key"] == connection.server_key
    assert key["secret"] not in (ring := Path(connection.file).with_name("keys.json")).read_text()
    assert stat.S_IMODE(ring.stat().st_mode) == 0o600
    assert repo.plait("keys").stdout.split() == [key["public"], "read-only", "wall"]
    assert Client(connection, file).send(c.ListPlans()).plans == []

    repo.plait("keys", "wall", "--remove")

    with pytest.raises(PlaitError, match="does not allow this key"):
        Client(connection, file).send(c.ListPlans())


class TestOverTcp:
    @pytest.fixture(autouse=True)
    def serve(self, repo):
        self.system = repo.system()
        self.key = self.system.keyring.add("phone")
        self.connection = self.system.serve(**LOOPBACK)
        yield
        assert Client(self.connection, self.key).send(c.CreateConversation("still alive"))

    def test_an_allowed_key_hears_live_events(self, connect):
        until_live(connect(zmq.SUB, self.connection, self.key), self.system)

    def test_a_read_only_key_can_query_and_do_nothing_else(self):
        client = Client(self.connection, self.system.keyring.add("wall", read_only=True))
        assert client.send(c.ListPlans()).plans == []
        for change in (c.Submit("Do it"), c.CreateConversation(), c.Approve("a"), c.Clean(), c.Apply()):
            with pytest.raises(PlaitError, match="read-only"):
                client.send(change)
        assert self.system.last_seq() == 0

    @pytest.mark.parametrize("kind", [zmq.SUB, zmq.DEALER])
    def test_an_unknown_key_and_no_key_fail_the_handshake(self, connect, kind):
        stranger = Key(*(half.decode() for half in zmq.curve_keypair()))
        failures = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_DISCONNECTED
        for key, outcome in ((stranger, zmq.EVENT_HANDSHAKE_FAILED_AUTH), (None, failures)):
            _, monitor = connect(kind, self.connection, key, watch=failures | zmq.EVENT_HANDSHAKE_SUCCEEDED)
            assert recv_monitor_message(monitor)["event"] & outcome

    def test_a_feed_with_an_unknown_key_says_so(self):
        stranger = Key(*(half.decode() for half in zmq.curve_keypair()))
        with Client(self.connection, stranger).subscribe() as feed, pytest.raises(PlaitError, match="this key"):
            feed.get(30)

    def test_a_removed_key_loses_the_command_connection_that_it_has(self, connect):
        peer = connect(zmq.REQ, self.connection, self.system.keyring.add("lost"))
        peer.send(REPLAY)
        assert peer.recv_json()["type"] == "Events"
        self.system.keyring.remove("lost")
        peer.send(REPLAY)
        assert "no longer allowed" in peer.recv_json()["reason"]

    def test_bytes_that_are_not_zeromq_are_hung_up_on(self):
        for endpoint in (self.connection.events, self.connection.commands):
            with socket.create_connection(("127.0.0.1", int(endpoint.rpartition(":")[2])), timeout=30) as peer:
                peer.sendall(b"GET / HTTP/1.1\r\n\r\n")
                with suppress(ConnectionResetError), peer.makefile("rb") as said:
                    assert len(said.read()) <= 64  # the greeting, at most

    def test_garbage_and_large_frames_are_rejected(self, connect):
        peer = connect(zmq.REQ, self.connection, self.key)
        unknown_field, large = b'{"type": "Replay", "ater": 1}', REPLAY.ljust(MAX_FRAME + 1)
        for frames in ([b""], [b"\xff\x00"], [b"[" * 100_000], [unknown_field], [REPLAY, REPLAY], [large]):
            peer.send_multipart(frames)
            assert peer.recv_json().items() >= {"type": "Rejected", "usage": True}.items()

    def test_a_huge_frame_ends_the_connection(self, connect):
        peer, monitor = connect(zmq.DEALER, self.connection, self.key, watch=zmq.EVENT_DISCONNECTED)
        peer.send(bytes((10 << 20) + 1))
        assert monitor.poll(30_000)


def test_a_server_that_fails_to_start_leaves_nothing_open(repo):
    system, threads = repo.system(), set(threading.enumerate())
    system.keyring.add("phone")
    with socket.create_server(("127.0.0.1", 0)) as neighbour, pytest.raises(PlaitError, match="cannot listen"):
        system.serve(commands=f"tcp://127.0.0.1:{neighbour.getsockname()[1]}")
    assert set(threading.enumerate()) <= threads
    assert system.serve()
