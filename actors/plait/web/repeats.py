"""Makes any request safe to send twice. If a reply is lost, the page resends with the same `Idempotency-Key`."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

REMEMBERED = 1000  # replies


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    reply: bytes | None = None


class Replies:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def once(self, key: str | None, work: Callable[[], bytes]) -> bytes:
        """Runs `work` once for each key. A repeat gets the first request's reply, and waits for it if necessary."""
        if not key:
            return work()
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            if len(self._entries) > REMEMBERED:
                del self._entries[next(iter(self._entries))]
        with entry.lock:
            entry.reply = entry.reply or work()
            return entry.reply
