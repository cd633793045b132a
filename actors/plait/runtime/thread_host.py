"""The real host: a pykka actor for each shell, and one ZeroMQ bus between them all."""

import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import pykka
import zmq

from plait.core.messages import Envelope
from plait.runtime.logs import logger

_ADDRESS = "inproc://bus"


class _Thread(pykka.ThreadingActor):
    use_daemon_thread = True

    def __init__(self, receive: Callable[[Envelope], None], threads: "weakref.WeakSet[threading.Thread]") -> None:
        super().__init__()
        self._receive, self._threads = receive, threads

    def on_start(self) -> None:
        pykka.ActorRegistry.unregister(self.actor_ref)  # the registry is the host's: its stop_all must not reach us
        self._threads.add(threading.current_thread())

    def on_receive(self, message: Any) -> None:
        self._receive(message)


class _Mailbox:
    def __init__(self, ref: "pykka.ActorRef[_Thread]") -> None:
        self._ref = ref

    def put(self, envelope: Envelope) -> None:
        self._ref.tell(envelope)

    def close(self) -> None:
        self._ref.stop(block=False)


class ThreadHost:
    """Senders share one PUSH socket. One thread owns the PULL socket, and hands each frame to `deliver`."""

    deliver: Callable[[bytes], None]  # set before the first frame is sent

    def __init__(self) -> None:
        self.context = zmq.Context()
        self._pull, self._push = self.context.socket(zmq.PULL), self.context.socket(zmq.PUSH)
        self._pull.rcvhwm = self._push.sndhwm = 0
        self._pull.bind(_ADDRESS)
        self._push.connect(_ADDRESS)
        self._push_lock = threading.Lock()
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._carrier = threading.Thread(target=self._carry, name="plait-bus", daemon=True)
        self._carrier.start()

    def _carry(self) -> None:
        with self._pull:
            while frame := self._pull.recv():
                self.hand_over(frame)

    def now(self) -> float:
        return time.time()

    def send(self, frame: bytes) -> None:
        with self._push_lock:
            if not self._push.closed:
                self._push.send(frame)

    def hand_over(self, frame: bytes) -> None:
        """Delivers on the caller's thread, and takes the dispatcher's lock, so no actor's turn may call this."""
        try:
            self.deliver(frame)
        except Exception:  # every plan of the process needs the bus and the effects' loop
            logger().exception("a message could not be delivered")

    def spawn(self, receive: Callable[[Envelope], None]) -> _Mailbox:
        return _Mailbox(_Thread.start(receive, self._threads))

    def stop_carrying(self) -> None:
        self.send(b"")
        self._carrier.join()
        with self._push_lock:
            self._push.close(linger=0)

    def close(self) -> None:
        """Call this after every mailbox is closed."""
        for thread in list(self._threads):
            thread.join()
        self.context.term()
