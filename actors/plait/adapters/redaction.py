"""Blanks secrets in text that a model or the journal would get."""

from collections.abc import Collection

_SHORTEST_KEY = 12  # a placeholder for a local model, such as "ollama", is an ordinary word too


class Redactor:
    def __init__(self, keys: Collection[str]) -> None:
        self._keys = [key for key in keys if len(key) >= _SHORTEST_KEY]

    def redacted(self, text: str) -> str:
        for key in self._keys:
            text = text.replace(key, "[the API key]")
        return text
