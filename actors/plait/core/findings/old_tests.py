"""Chooses the base's version of the changed tests, to run against the new code."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from plait.core.findings.changes import FILE, Change, Version
from plait.core.findings.suites import belongs_to_tests, is_test
from plait.core.textmerge.languages import is_prose
from plait.core.textmerge.testcases import framework_of

# A line that has to change when its file moves: an import, a package's name, or a relative path.
_LOCATION = re.compile(
    rb"""\s*(?:(?:import|from|package|namespace|using|\#include|use|mod|require\w*|source|sys\.path)\b"""
    rb"""|\} from |(?:\w+ )?"[\w./-]+"\s*$)"""
    rb"""|(?!\s*(?:assert|expect)).*(?:\brequire\(|__file__|__dirname|\.\./)"""
)
_MAX_COMPARED_LINES = 5000


def old_tests_of(changes: Sequence[Change]) -> dict[str, Version]:
    """The old test files to write over the result, by path."""
    return {change.path: old for change in _with_moves_paired(changes) if (old := with_old_tests(change))}


def with_old_tests(change: Change) -> Version | None:
    """The file with the base's version of its tests, if it is an existing test, helper or fixture that was edited."""
    old, new = change
    if not (old and old.mode.startswith(FILE)):
        return None
    framework = framework_of(old.path)
    if new is None:  # its tests may live on in other files, changed
        return old if framework and is_test(old.path) and not framework.refuses_duplicates else None
    if old.id == new.id or not change.becomes(FILE):
        return None
    if belongs_to_tests(old.path):
        if is_prose(old.path) and change.name.upper().startswith("README"):
            return None
        return old if old.path == new.path else _moved(change, old, new)
    if framework and change.was_read:
        before, after = (re.search(framework.inline, text) for text in (change.before, change.after))
        if before and after and before[0] != after[0]:
            return new._replace(id="", content=change.after.replace(after[0], before[0], 1))
    return None


def _with_moves_paired(changes: Sequence[Change]) -> Iterator[Change]:
    """Pairs a deleted test with an added one of the same file name. Git sees no rename if the file changed much."""
    added = {change.name: change.new for change in changes if not change.old and is_test(change.path)}
    for change in changes:
        yield change if change.new else Change(change.old, added.pop(change.name, None))


def _moved(change: Change, old: Version, new: Version) -> Version | None:
    """The old test file, adapted to its new path. None if the new file is exactly that."""
    text = change.before
    if (framework := framework_of(new.path)) and framework.class_is_named_as_file:
        was, now = (posixpath.basename(each.path).rpartition(".")[0].encode(errors="replace") for each in (old, new))
        text = text.replace(was, now)
    before, after = text.splitlines(keepends=True), change.after.splitlines(keepends=True)
    if not change.was_read or max(len(before), len(after)) > _MAX_COMPARED_LINES:
        return old
    hunks = SequenceMatcher(None, before, after).get_opcodes()
    content = b"".join(line for _, a, b, c, d in hunks for line in _relocated(before[a:b], after[c:d]))
    return None if content == change.after else old._replace(id="", content=content)


def _relocated(before: list[bytes], after: list[bytes]) -> list[bytes]:
    """One hunk's old lines, with the new version of each line that matches `_LOCATION`."""
    if all(_LOCATION.match(line) or not line.strip() for line in (*before, *after)):
        return after
    locations = (line for line in after if _LOCATION.match(line))
    return [next(locations, line) if _LOCATION.match(line) else line for line in before]
