"""Replies that are still streaming. The log does not hold them, so they are kept here for a page that opens late."""

import threading

from plait_protocol import events as e


class Drafts:
    def __init__(self) -> None:
        self._texts: dict[tuple[str | None, str], str] = {}
        self._lock = threading.Lock()

    def hear(self, event: e.Event | e.AiTextDelta) -> None:
        with self._lock:
            match event:
                case e.AiTextDelta(plan_id=plan_id, agent=agent):
                    self._texts[plan_id, agent] = self._texts.get((plan_id, agent), "") + event.text
                case e.ModelCallStarted() | e.ModelCallEnded():
                    self._texts.pop((event.plan_id, event.agent), None)
                case e.AiCompleted():
                    self._texts = {key: text for key, text in self._texts.items() if key[0] != event.plan_id}

    def of(self, plan_id: str) -> dict[str, str]:
        """By agent."""
        with self._lock:
            return {agent: text for (plan, agent), text in self._texts.items() if plan == plan_id}
