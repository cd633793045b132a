"""Merges a Jupyter notebook cell by cell. The JSON keeps its own bytes wherever nothing had to be merged.

Running a cell again is no edit. If both sides ran a cell, it keeps the outputs of the side whose source it now has. If
both also edited it, neither run was of the merged source, so its outputs are cleared. The code cells are judged
together as one program, so two new cells that assign one variable are a conflict.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from posixpath import splitext

from plait.core.textmerge.by_tree import TreeMerge
from plait.core.textmerge.pieces import Piece
from plait.core.textmerge.soundness import Soundness
from plait.core.textmerge.three_way import Unmergeable, is_one_sided, pick
from plait.core.textmerge.tokens import WORD

# The fields of a cell that was never run.
NOT_RUN = {b"outputs": b"[]", b"execution_count": b"null"}

# Jupyter and similar tools write these keys automatically, so differing values are not a conflict.
AUTOMATIC = {
    *(b"id", b"language_info", b"display_name", b"interpreter", b"widgets"),
    *(b"execution", b"ExecuteTime", b"executionInfo", b"outputId", b"colab", b"collapsed", b"scrolled"),
}


class NotebookPiece(Piece):
    """A cell is matched by its id, or else by its source. Its outputs are ignored."""

    @cached_property
    def name(self) -> bytes | None:
        return _value(self, b"id") if _is_cell(self) else super().name

    @cached_property
    def normalised(self) -> bytes:
        return _source(self) if _is_cell(self) else super().normalised

    @cached_property
    def words(self) -> frozenset[bytes]:
        return frozenset(WORD.findall(self.normalised))


@dataclass(frozen=True)
class NotebookMerge(TreeMerge):
    """`candidates` merges the source of one cell, as a file with the `suffix` of the notebook's language."""

    candidates: Callable[[str, bytes, bytes, bytes], list[bytes]]
    suffix: str = ".py"

    def notebook(self, base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
        try:
            path, *sides = programs(base.text if base else b"", ours.text, theirs.text)
            merged = replace(self, suffix=splitext(path)[1]).merge(base, ours, theirs)
            ids = [cell["id"] for cell in json.loads(merged)["cells"] if "id" in cell]
            if len(set(ids)) == len(ids) and Soundness(path, *sides).holds_for(_code(merged)):
                return merged
        except (ValueError, TypeError, AttributeError, KeyError) as error:  # the JSON is not a notebook
            raise Unmergeable from error
        raise Unmergeable

    def merge(self, base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
        old = base.body if base else None
        if is_one_sided(old, ours.body, theirs.body):
            return super().merge(base, ours, theirs) if base else ours.text
        key = ours.name if ours.kind == "pair" else None
        if key in AUTOMATIC:
            return ours.text
        if key == b"nbformat_minor":
            return max(ours, theirs, key=lambda pair: int(pair.children[-1].body)).text
        if _is_cell(ours) and _is_cell(theirs):
            return self._merge_cell(base, ours, theirs)
        if not (ours.children and theirs.children):
            raise Unmergeable
        if base is None:
            return self._merge_children(None, ours, theirs) if ours.kind == "array" else self._unite(ours, theirs)
        return self._merge_children(base, ours, theirs)

    def _merge_cell(self, base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
        if _value(ours, b"cell_type") != _value(theirs, b"cell_type"):
            raise Unmergeable
        source = self._merge_source(base, ours, theirs)
        settled = {b"source": _written(source, ours, theirs)}
        old, mine, yours = (cell and tuple(_value(cell, key) for key in NOT_RUN) for cell in (base, ours, theirs))
        last_run: Piece | None
        if is_one_sided(old, mine, yours):
            last_run = ours if pick(old, mine, yours) == mine else theirs
        else:  # both sides ran the cell; keep outputs only if they came from the merged source
            last_run = next((side for side in (ours, theirs) if _source(side) == source), None)
        settled |= {key: (last_run and _value(last_run, key)) or empty for key, empty in NOT_RUN.items()}
        return _CellMerge(self.our_items_first, self.our_lines_first, self, settled).merge(base, ours, theirs)

    def _merge_source(self, base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
        old, mine, yours = _source(base) if base else b"", _source(ours), _source(theirs)
        if is_one_sided(old, mine, yours):
            return pick(old, mine, yours)
        suffix = self.suffix if _value(ours, b"cell_type") == b'"code"' else ".md"
        if not (merges := self.candidates(f"cell{suffix}", old, mine, yours)):
            raise Unmergeable
        return merges[0] if self.our_lines_first else merges[:2][-1]


@dataclass(frozen=True)
class _CellMerge(TreeMerge):
    """Merges the fields of one cell. `settled` has the fields whose merged value is already known."""

    notebook: NotebookMerge
    settled: dict[bytes, bytes]

    def merge(self, base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
        if ours.kind == "object":
            return self._merge_children(base, ours, theirs)
        if ours.name in self.settled:
            return ours.text.removesuffix(ours.children[-1].body) + self.settled[ours.name]
        return self.notebook.merge(base, ours, theirs)


def programs(base: bytes, ours: bytes, theirs: bytes) -> tuple[str, bytes, bytes, bytes]:
    """A file name for the notebook's language, and the code of each version."""
    suffix = json.loads(ours).get("metadata", {}).get("language_info", {}).get("file_extension", ".py")
    return f"cells{suffix}", base and _code(base), _code(ours), _code(theirs)


def _code(notebook: bytes) -> bytes:
    """The notebook's code cells as one program, with IPython's `%` and `!` lines turned into comments."""
    sources = ("".join(cell["source"]) for cell in json.loads(notebook)["cells"] if cell["cell_type"] == "code")
    return re.sub(r"(?m)^(?=[%!])", "# ", "\n".join(sources)).encode()


def _field(piece: Piece, key: bytes) -> Piece | None:
    return next((pair.children[-1] for pair in piece.children if pair.kind == "pair" and pair.name == key), None)


def _value(piece: Piece, key: bytes) -> bytes | None:
    return found.body if (found := _field(piece, key)) else None


def _is_cell(piece: Piece) -> bool:
    return piece.kind == "object" and _field(piece, b"cell_type") is not None


def _source(cell: Piece) -> bytes:
    return "".join(json.loads(_value(cell, b"source") or b"[]")).encode()


def _written(source: bytes, ours: Piece, theirs: Piece) -> bytes:
    """Encodes a cell's source as JSON, with the same layout and escapes as the sides."""
    fields = [field for side in (ours, theirs) if (field := _field(side, b"source"))]
    for side in (ours, theirs):
        if _source(side) == source:
            return _value(side, b"source") or b"[]"
    model = max(fields, key=lambda field: len(field.items))
    escaped = ours.source.isascii() and theirs.source.isascii()
    if model.kind == "string":
        return json.dumps(source.decode(), ensure_ascii=escaped).encode()
    known = {json.loads(item.body): item.body for field in fields if field.kind == "array" for item in field.items}
    lines = re.findall(r"[^\n]*\n|[^\n]+", source.decode())
    items = [known.get(line) or json.dumps(line, ensure_ascii=escaped).encode() for line in lines]
    first, last = model.items[0], model.items[-1]
    return b"[" + first.lead + (b"," + last.lead).join(items) + model.children[-1].text
