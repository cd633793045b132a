"""Rejects merges that break a side's work in ways that a weak check could miss.

A merge can parse, and keep every line, and still be wrong: a name is defined twice, a call follows a `return`, or one
side uses an import that the other removed. Each test here compares the merge with the two sides, so that it rejects
only the harm that merging did, and never a flaw that a side already had.
"""

from collections import Counter

from plait.core.textmerge.grammars import Syntax, field_text, parse, text_of, walk
from plait.core.textmerge.headings import under_wrong_heading
from plait.core.textmerge.languages import Language, language_of
from plait.core.textmerge.names import name_of
from plait.core.textmerge.overrides import overrides
from plait.core.textmerge.placement import Placement
from plait.core.textmerge.tokens import words


class Soundness:
    """Judges merges of one file against its base and its two sides."""

    def __init__(self, path: str, base: bytes, ours: bytes, theirs: bytes) -> None:
        self._path, self._base, self._language = path, base, language_of(path)
        self._syntax = Syntax(path, ours, theirs)
        self._tolerated = overrides(path, ours) | overrides(path, theirs)
        old, mine, yours = words(base), words(ours), words(theirs)
        self._ours, self._theirs = ours, theirs
        self._new_to_both = (mine & yours).keys() - old.keys()
        self._added = (mine | yours) - old
        self._retired = old.keys() - (mine & yours).keys()
        self._placement = Placement(path, base, ours, theirs)
        self._new_entries = (self._entries(ours) | self._entries(theirs)) - self._entries(base)
        self._sides_outer_names = [self._outer_names(side) for side in (ours, theirs)]

    def holds_for(self, merged: bytes) -> bool:
        present = words(merged)
        return (
            self._added <= present
            and self._syntax.error(merged) is None
            and overrides(self._path, merged) <= self._tolerated
            and not self._dangles(self._retired & present.keys(), merged)
            and self._placement.is_kept_in(merged)
            and not under_wrong_heading(self._path, self._base, self._ours, self._theirs, merged)
            and not (self._new_entries and self._new_entries - self._entries(merged))
            and not self._lost_a_local(merged)
            and not self._handles_twice(merged)
        )

    def _handles_twice(self, merged: bytes) -> bool:
        """Whether both sides added the same new name, such as an option, and the merge tests it twice in one block."""
        if not (self._new_to_both and (repeated := self._repeated_conditions(merged))):
            return False
        return bool(repeated - self._repeated_conditions(self._ours) - self._repeated_conditions(self._theirs))

    def _repeated_conditions(self, text: bytes) -> Counter[bytes]:
        root = parse(self._path, text)
        branches = (node for node in walk(root) if node.type in ("if_statement", "if_expression", "if")) if root else ()
        counts = Counter((node.parent, field_text(node, "condition")) for node in branches)
        repeated = (condition for (_, condition), count in counts.items() for _ in range(count - 1))
        return Counter(condition for condition in repeated if self._new_to_both & words(condition).keys())

    def _lost_a_local(self, merged: bytes) -> bool:
        """Whether the merge uses a global that neither side uses. That name was a local until one side renamed it."""
        mine, yours = self._sides_outer_names
        return mine is not None and yours is not None and not (self._outer_names(merged) or set()) <= mine | yours

    def _dangles(self, suspects: set[bytes], merged: bytes) -> bool:
        """Whether one side began to use a name whose import or definition the other took away."""
        language = self._language
        if not suspects or language is None or (root := parse(self._path, merged)) is None:
            return False
        used = suspects.intersection(text_of(node) for node in walk(root) if node.type.endswith(language.identifiers))
        return bool(used and (used & self._declared(language, self._base)) - self._declared(language, merged))

    def _declared(self, language: Language, text: bytes) -> set[bytes | None]:
        root = parse(self._path, text)
        nodes = list(walk(root)) if root else []
        imported = {word for node in nodes if node.type in language.imports for word in words(text_of(node))}
        return imported | {name_of(language, node) for node in nodes if "argument" not in node.type}

    def _outer_names(self, text: bytes) -> set[str] | None:
        return self._language.outer_names(text) if self._language and self._language.outer_names else None

    def _entries(self, text: bytes) -> Counter[bytes | None]:
        """Counts the names of the `run_together` nodes. If a separator is lost, one of these names disappears."""
        language = self._language
        if not (language and language.run_together and (root := parse(self._path, text))):
            return Counter()
        return Counter(name_of(language, node) for node in walk(root) if node.type in language.run_together)
