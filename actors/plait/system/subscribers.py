"""A system's subscribers, who also get the streamed text of the plans that other processes run."""

from typing import TYPE_CHECKING

from plait.adapters.project import Project
from plait.runtime.subscriptions import Subscribers
from plait.system.record_store import RecordStore
from plait_protocol.events import AiTextDelta

if TYPE_CHECKING:  # ZeroMQ is imported on first use, so that reading stays quick
    from plait.server.live_text import TextReceiver, TextSender


class ProjectSubscribers(Subscribers):
    def __init__(self, project: Project, store: RecordStore) -> None:
        super().__init__()
        self._project, self._store = project, store
        self._receiver: TextReceiver | None = None
        self._sender: TextSender | None = None

    def offer(self, delta: AiTextDelta) -> None:
        """Gives text from this system's own plans to its subscribers, and to the other processes."""
        from plait.server.live_text import TextSender

        with self.lock:
            after = self._store.last_seq()
            self.queue(delta, after)
            self._sender = self._sender or TextSender(self._project.state / "followers")
            self._sender.send(delta, after, except_to=self._receiver.name if self._receiver else None)

    def hear_other_processes(self) -> None:
        from plait.server.live_text import TextReceiver

        with self.lock:
            self._receiver = self._receiver or TextReceiver(self._project.state / "followers", self.queue)

    def close(self) -> None:
        for end in (self._receiver, self._sender):
            if end:
                end.close()
        super().close()
