"""Joins merged children back into text, with the separators and the white space that their new places need."""

from typing import NamedTuple

from plait.core.textmerge.pieces import Piece
from plait.core.textmerge.three_way import Unmergeable, pick


class Merged(NamedTuple):
    """A child's merged text, and one of the pieces that it came from."""

    origin: Piece
    text: bytes
    separator: bytes


def join(children: list[Merged]) -> bytes:
    parts = []
    in_comment = False
    for origin, text, separator in children:
        if in_comment and not text.lstrip(b" \t").startswith((b"\r", b"\n")):
            raise Unmergeable  # the line comment before this child would swallow it
        in_comment = "comment" in origin.kind and not origin.body.startswith(b"/*")
        parts.append(text + separator)
    return b"".join(parts)


def join_block(children: list[Merged], ours: Piece, theirs: Piece) -> bytes:
    """Joins a block's children. A side's first child that is no longer first gets the spacing of a later child."""
    laid_out = children.copy()
    for i, (origin, text, separator) in enumerate(children[1:], 1):
        for first, *rest in (ours.children, theirs.children):
            if origin is first and b"\n" in first.lead:
                lead = next((later.lead for later in rest if b"\n" in later.lead), first.margin)
                indent = first.margin.lstrip(b"\r\n")
                if text.startswith(first.lead):
                    laid_out[i] = Merged(origin, lead.rstrip(b" \t") + indent + text.lstrip(), separator)
    return join(laid_out)


def join_list(children: list[Merged], base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
    # A side that broke the list into lines sets the style for the other's items too.
    model = max(ours, theirs, key=lambda side: (_is_broken(side), len(side.items)))
    restyled = _is_broken(ours) != _is_broken(theirs)
    leads = [item.lead for item in model.items] or [b""]
    later_lead = leads[-1] if len(leads) > 1 or _is_broken(model) else b" "
    items = {*ours.items, *theirs.items}
    places = [i for i, child in enumerate(children) if child.origin in items]

    laid_out = children.copy()
    for i in places:
        origin, text, _ = children[i]
        if i == places[0]:
            text = leads[0] + text.lstrip()
        elif restyled or origin in ours.items[:1] + theirs.items[:1]:
            text = later_lead + text.lstrip()
        # Without its comma, a tuple of one is no tuple.
        needs_comma = i != places[-1] or (ours.kind == "tuple" and len(places) == 1)
        trailing = pick(_trailing_comma(base or ours), _trailing_comma(ours), _trailing_comma(theirs))
        laid_out[i] = Merged(origin, text, (origin.separator or b",") if needs_comma else trailing)
    return join(laid_out)


def _is_broken(piece: Piece) -> bool:
    return any(b"\n" in item.lead for item in piece.items)


def _trailing_comma(piece: Piece) -> bytes:
    return piece.items[-1].separator if piece.items else b""
