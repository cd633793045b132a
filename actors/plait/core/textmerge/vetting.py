"""Finds the faults in a model's work on a file, in words that the model can act on."""

from collections import Counter
from collections.abc import Iterable, Iterator

from plait.core.textmerge.duplicates import duplicated
from plait.core.textmerge.grammars import Syntax, is_binary
from plait.core.textmerge.markers import DIVIDER, clean_lines, dividers, marker_lines
from plait.core.textmerge.testcases import count_tests

MAX_QUOTED = 8


def vet_resolution(
    path: str, marked: bytes | None, ours: bytes | None, theirs: bytes | None, proposed: bytes | None
) -> list[str]:
    """The faults of `proposed` as a resolution of `marked`, which is None if git wrote no markers.

    For the other arguments, None means that the file does not exist.
    """
    sides = [side for side in (ours, theirs) if side is not None]
    faults = list(_breakage(path, sides, proposed, conflicted=marked is not None))
    if ours and theirs and proposed and not faults and (names := duplicated(path, ours, theirs, proposed)):
        faults.append(f"{path} defines these twice, and neither side did: {_quote(sorted(names))}. Make each one.")
    # If the lines that merged cleanly have a duplicate of their own, some of them must go.
    if marked is not None and not duplicated(path, ours or b"", theirs or b"", b"\n".join(clean_lines(marked))):
        faults += _lost_lines(path, marked, proposed)
    return faults + list(_lost_tests(path, sides, proposed, marked))


def vet_repair(path: str, base: bytes | None, before: bytes | None, proposed: bytes | None) -> list[str]:
    """The faults of `proposed` as a repair of the merged file `before`, which was `base` before any subtask."""
    if proposed == before:
        return []
    earlier = [] if before is None else [before]
    faults = list(_breakage(path, earlier, proposed, conflicted=False))
    if proposed is None or (before and before.strip() and not proposed.strip()):
        faults.append(f"{path} was deleted or emptied. Restore it, and make the changes work together.")
    elif base is not None and proposed.split() == base.split() != (before or b"").split():
        faults.append(f"{path} was reverted, which drops a subtask's work. Keep that work and adapt the rest to it.")
    return faults + list(_lost_tests(path, earlier, proposed))


def _breakage(path: str, earlier: list[bytes], proposed: bytes | None, *, conflicted: bool) -> Iterator[str]:
    if proposed is None or is_binary(proposed):
        return
    # A file may show markers on purpose, as a guide to git does.
    shown = {line for text in earlier for line in marker_lines(text)}
    left = [line for line in marker_lines(proposed) if line not in shown]
    if conflicted and dividers(proposed) > sum(map(dividers, earlier)):
        left.append(DIVIDER)
    if left:
        yield f"{path} still has conflict markers: {_quote(left)}. Resolve each conflict and remove its markers."
    elif error := Syntax(path, *earlier).error(proposed):
        yield f"{path} does not parse: {error}. Fix the syntax."


def _lost_lines(path: str, marked: bytes, proposed: bytes | None) -> Iterator[str]:
    # Indentation and commas may have to change around a conflict.
    wanted, present = (
        Counter(filter(None, (line.strip().removesuffix(b",") for line in lines)))
        for lines in (clean_lines(marked), (proposed or b"").splitlines())
    )
    if lost := wanted - present:
        yield (
            f"{path} lost lines that had merged cleanly: {_quote(lost)}. "
            "Put them back, and change only what lies between the conflict markers."
        )


def _lost_tests(path: str, earlier: list[bytes], proposed: bytes | None, marked: bytes | None = None) -> Iterator[str]:
    had: Counter[str] = Counter()
    was_skipped: Counter[str] = Counter()
    for text in earlier:
        found = count_tests(path, text)
        had |= found.tests
        was_skipped |= found.skips
    now = count_tests(path, proposed)
    # A test that git's own output lacks was removed by a side, not by the model.
    if deleted := [name for name in had - now.tests if marked is None or name.encode() in marked]:
        yield f"{path} lost these tests: {_list(deleted)}. Restore them, and make them pass."
    if skipped := [name for name in now.skips - was_skipped if name in had]:
        yield f"{path} now skips these tests: {_list(skipped)}. Let them run, and make them pass."


def _quote(lines: Iterable[bytes]) -> str:
    return _list([line.decode(errors="replace") for line in lines])


def _list(names: list[str]) -> str:
    shown = ", ".join(f"`{name[:120]}`" for name in names[:MAX_QUOTED])
    return shown if len(names) <= MAX_QUOTED else f"{shown} and {len(names) - MAX_QUOTED} more"
