"""The rules that a merge must keep before the project's check is worth running on it."""

from plait.core.textmerge.grammars import Syntax, parse, text_of, walk
from plait.core.textmerge.imports import IMPORTS
from plait.core.textmerge.names import name_of
from plait.core.textmerge.overrides import overrides
from plait.core.textmerge.tokens import words


class Soundness:
    """Judges merges of one file against what its two sides were."""

    def __init__(self, path: str, base: bytes, ours: bytes, theirs: bytes) -> None:
        self._path, self._base = path, base
        self._syntax = Syntax(path, ours, theirs)
        self._tolerated = overrides(path, ours) | overrides(path, theirs)
        old, mine, yours = words(base), words(ours), words(theirs)
        self._added = (mine | yours) - old
        self._retired = old.keys() - (mine & yours).keys()

    def holds_for(self, merged: bytes) -> bool:
        present = words(merged)
        return (
            self._added <= present
            and self._syntax.error(merged) is None
            and overrides(self._path, merged) <= self._tolerated
            and not self._dangles(self._retired & present.keys(), merged)
        )

    def _dangles(self, suspects: set[bytes], merged: bytes) -> bool:
        """Whether one side began to use a name whose import or definition the other took away."""
        if not suspects or (root := parse(self._path, merged)) is None:
            return False
        used = suspects.intersection(text_of(node) for node in walk(root) if node.type.endswith("identifier"))
        return bool(used and (used & self._declared(self._base)) - self._declared(merged))

    def _declared(self, text: bytes) -> set[bytes | None]:
        root = parse(self._path, text)
        nodes = list(walk(root)) if root else []
        imported = {word for node in nodes if node.type in IMPORTS for word in words(text_of(node))}
        return imported | {name_of(node) for node in nodes if node.type != "keyword_argument"}
