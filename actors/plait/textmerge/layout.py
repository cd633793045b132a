"""Puts the commas and the white space between the items of a merged list."""

from plait.textmerge.pieces import Piece
from plait.textmerge.weave import pick


def join_list(merged: list[tuple[Piece, bytes]], base: Piece, ours: Piece, theirs: Piece) -> bytes:
    """Joins the merged children, each given with a piece that it came from, in the style of the sides."""
    # A side that broke the list into lines sets the style for the other's items too.
    model = max(ours, theirs, key=lambda side: (_is_broken(side), len(_items(side))))
    relaid = _is_broken(ours) != _is_broken(theirs)
    leads = [item.lead for item in _items(model)] or [b""]
    later_lead = leads[-1] if len(leads) > 1 or b"\n" in leads[-1] else b" "
    first_items = [item for side in (ours, theirs) for item in _items(side)[:1]]
    positions = [i for i, (piece, _) in enumerate(merged) if piece.is_item]

    parts = []
    for i, (piece, text) in enumerate(merged):
        comma = piece.comma
        if piece.is_item:
            if i == positions[0]:
                text = leads[0] + text.lstrip()
            elif relaid or piece in first_items:
                text = later_lead + text.lstrip()
            last = i == positions[-1]
            comma = pick(*map(_trailing_comma, (base, ours, theirs))) if last else comma or b","
        parts.append(text + comma)
    return b"".join(parts)


def _items(piece: Piece) -> list[Piece]:
    return [child for child in piece.children if child.is_item]


def _is_broken(piece: Piece) -> bool:
    return any(b"\n" in item.lead for item in _items(piece))


def _trailing_comma(piece: Piece) -> bytes:
    return b"".join(item.comma for item in _items(piece)[-1:])
