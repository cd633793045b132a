"""Keeps the text of replies that are still streaming, for a page that opens late. The journal does not store it."""

import threading

from plait_protocol import events as e


class StreamingReplies:
    def __init__(self) -> None:
        self._texts: dict[tuple[str | None, str], tuple[float, str]] = {}  # when each reply began, and its text so far
        self._lock = threading.Lock()

    def hear(self, event: e.Event | e.AiTextDelta) -> None:
        with self._lock:
            match event:
                case e.AiTextDelta(plan_id=plan_id, agent=agent):
                    since, text = self._texts.get((plan_id, agent), (0, ""))
                    if event.at >= since:  # another process's text can arrive after the end of its reply
                        self._texts[plan_id, agent] = since, text + event.text
                case e.ModelCallStarted() | e.ModelCallEnded() | e.AgentSpoke() | e.PromptTurnEnded():
                    self._texts[event.plan_id, event.agent] = event.at, ""
                case e.AiCompleted():
                    self._texts = {key: text for key, text in self._texts.items() if key[0] != event.plan_id}

    def of(self, plan_id: str) -> dict[str, str]:
        """Each agent's streamed text so far."""
        with self._lock:
            return {agent: text for (plan, agent), (_, text) in self._texts.items() if plan == plan_id and text}
