"""Finds existing tests that were deleted, skipped or left with no assertion."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from plait.core.findings.changes import MAX_PARSED_FILE, MAX_PARSED_IN_ALL, Change, Problem, listed
from plait.core.findings.suites import TestCase, belongs_to_tests, has_tests, tests_in
from plait.core.textmerge.languages import is_prose
from plait_protocol.codes import FindingKind

Loses = Callable[[str, str], bool]  # whether the runner finds a test at the first path, and not at the second

_MAX_COMPARISONS = 200_000
_SIMILAR = 0.6  # the share of their words that a renamed test and its old version must have in common
_MOST = 0.8  # the share of a deleted test's text that other tests must have gained
_DELETED = "deleted"
_NAME = re.compile(rb"[A-Za-z_]\w{2,}")


def weakened_tests(changes: Sequence[Change], loses: Loses = lambda old, new: False) -> Iterator[Problem]:
    """One problem for each file with weakened tests. A test that was only moved, renamed, split or joined is fine."""
    old, new = _changed_tests(changes, loses)
    gained = Counter(line for test in new if not test.skips for line in test.lines)
    successors = _successors(old, new)
    gained -= Counter(line for test, now in zip(old, successors, strict=True) if now for line in test.lines)
    faults: dict[str, dict[str, list[str]]] = {}
    obsolete: set[tuple[str, str]] = set()  # the tests that were deleted along with something that they use
    removed = _words_removed(changes) if old else set()
    for test, successor in zip(old, successors, strict=True):
        if (successor or not _is_absorbed(test, gained)) and (fault := _fault(test, successor, loses)):
            faults.setdefault(test.path, {}).setdefault(fault, []).append(test.name)
            if fault == _DELETED and not removed.isdisjoint(test.words):
                obsolete.add((test.path, test.name))
    for path, names in faults.items():
        what = "; ".join(f"{fault}: {listed(dict.fromkeys(tests))}" for fault, tests in names.items())
        renamed = [change.path for change in changes if change.has_new_path and change.old and change.old.path == path]
        detail = f"Existing tests in {path} no longer run as before ({what})"
        advice = "restore them and make them pass, unless the request calls for this"
        blocking = frozenset(name for tests in names.values() for name in tests if (path, name) not in obsolete)
        yield Problem(FindingKind.TESTS_CHANGED, (path, *renamed), f"{detail}: {advice}.", blocking=blocking)


def _words_removed(changes: Sequence[Change]) -> set[bytes]:
    """The names that the changed code had, and no longer has."""
    code = [change for change in changes if not belongs_to_tests(change.path) and not is_prose(change.path)]
    before, after = b" ".join(change.before for change in code), b" ".join(change.after for change in code)
    return set(_NAME.findall(before[:MAX_PARSED_IN_ALL])) - set(_NAME.findall(after))


def _changed_tests(changes: Sequence[Change], loses: Loses) -> tuple[list[TestCase], list[TestCase]]:
    """The old versions of the tests that were changed or deleted, and the new versions of those changed or added."""
    old: list[TestCase] = []
    new: list[TestCase] = []
    budget = MAX_PARSED_IN_ALL
    files = (change for change in changes if change.was_read and any(map(has_tests, change)))
    for change in sorted(files, key=lambda change: not has_tests(change.old)):
        size = max(len(change.before), len(change.after))
        is_lost = change.old is not None and loses(change.old.path, change.path)
        only_moved = change.before == change.after and all(map(has_tests, change)) and not is_lost
        if not only_moved and size <= min(budget, MAX_PARSED_FILE) and (old or has_tests(change.old)):
            budget -= size
            before, after = tests_in(change.old), tests_in(change.new)
            old += before if is_lost else _without(before, after)
            new += after if is_lost else _without(after, before)
    return old, new


def _successors(old: list[TestCase], new: list[TestCase]) -> list[TestCase | None]:
    """What each old test has become: its namesake in its file, or else in any file, or else the most similar."""
    found: list[TestCase | None] = [None] * len(old)
    left = dict(enumerate(new))
    keys: list[Callable[[TestCase], object]] = [
        lambda test: (test.path, test.name),
        lambda test: test.name,
        lambda _: None,
    ]
    for key in keys:
        groups = defaultdict(list)
        for number, test in left.items():
            groups[key(test)].append(number)
        unmatched = [index for index, successor in enumerate(found) if successor is None]
        if sum(len(groups[key(old[index])]) for index in unmatched) > _MAX_COMPARISONS:
            break
        for index in unmatched:
            group = groups[key(test := old[index])]
            score, best = max(((_similarity(test, left[number]), number) for number in group), default=(-1.0, 0))
            if score >= (0 if key(test) else _SIMILAR):
                group.remove(best)
                found[index] = left.pop(best)
    return found


def _similarity(one: TestCase, other: TestCase) -> float:
    return 2 * (one.words & other.words).total() / (one.words.total() + other.words.total() or 1)


def _is_absorbed(test: TestCase, gained: Counter[bytes]) -> bool:
    """Whether other tests have gained nearly all of its lines."""
    return sum(len(line) for line in test.lines if line in gained) > _MOST * sum(map(len, test.lines))


def _without(tests: list[TestCase], others: list[TestCase]) -> list[TestCase]:
    same, rest = Counter((other.source, other.skips) for other in others), []
    for test in tests:
        same[test.source, test.skips] -= 1
        if same[test.source, test.skips] < 0:
            rest.append(test)
    return rest


def _fault(before: TestCase, after: TestCase | None, loses: Loses) -> str | None:
    if after is None:
        return _DELETED if before.calls or before.asserts else None
    if loses(before.path, after.path):
        return "moved to where the check does not look"
    if after.skips > before.skips:
        return "skipped"
    # Assertions may have moved into a helper.
    gutted = before.asserts and not after.asserts and after.calls <= before.calls
    return "left with no assertion" if gutted or (before.calls and not after.calls and not after.asserts) else None
