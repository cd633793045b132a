"""Finds what a file should not hold: conflict markers, secrets, and sheer size."""

import re
from collections import Counter
from collections.abc import Iterator

from plait.core.findings.changes import FILE, Change, Problem, Version
from plait.core.textmerge.languages import is_prose
from plait_protocol.codes import FindingKind

MARKER_SIZE = 7
MAX_BINARY_BYTES, MAX_TEXT_BYTES = 1_000_000, 5_000_000  # a lock file is text, and can be large

# Each pattern starts with a literal, which lets the search skip quickly through a large file.
_SECRETS = {
    "a private key": rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?>(?:\s|\\n|[\w-]+: .*)*)[A-Za-z0-9+/]{16}",
    "an AWS access key": rb"A[KS]IA(?<![\w+/]....)[A-Z0-9]{16}(?![\w+/])",
    "a GitHub token": rb"g(?:h[pousr]_[A-Za-z0-9]{30,}|ithub_pat_\w{40,})",
    "a GitLab token": rb"glpat-[\w-]{20,}",
    "a Slack token": rb"xox[abprs]-\d+-[\w-]{16,}",
    "a Stripe key": rb"k_live_[A-Za-z0-9]{20,}",
    "a Google API key": rb"AIza(?<![\w+/]....)[\w-]{35}(?![\w+/])",
    "a model provider's key": rb"sk-(?<![\w-]...)(?:(?:ant|proj|or|live)-[\w-]{24,}|[A-Za-z0-9]{32,})",
    "a package registry's token": rb"npm_[A-Za-z0-9]{36}\b|pypi-AgE[\w-]{40,}",
    "a password in a URL": rb"://[\w.-]{1,64}:(?=[A-Za-z_-]{0,64}\d)[\w-]{10,64}@(?!localhost|127\.|[\w.]{0,64}example)",
}
_CREDENTIAL = rb"(?i:secret|passw(?:or)?d|token|(?:api|access|private)_?key)\w{0,20}"
_IN_CODE = re.compile(
    _CREDENTIAL + rb"""["']?(?:: ?[\w&]{1,20})? ?(?::=|=>|[:=]) ?["']((?=[^"'\d]{0,99}\d)[\w+/=-]{20,200})["']"""
)
_IN_SETTINGS = re.compile(_CREDENTIAL + rb"""[ ]?[:=][ ]?((?=[^\s\d]{0,99}\d)[\w+/=-]{20,200})(?=\s|$)""")
_SETTINGS_FILE = re.compile(r"\.(ya?ml|ini|cfg|conf|properties|sh)$|Dockerfile")
_IN_ENV_FILE = re.compile(_CREDENTIAL + rb""" ?= ?["']?([^\s"'$<{]{8,200})""")
_ENV_FILE = re.compile(r"\.env(\.(?!example|sample|template|dist|defaults|test)\w+)*")
_SAMPLES = re.compile(
    r"(?:(?<![a-zA-Z])(?i:test|spec(?![a-rt-z])|example|sample|fixture|mock)|Test|Spec\b)|conftest|\bdocs?/|\.(md|rst)$"
)
_PLACEHOLDER = re.compile(rb"(?i)xxxx|your|change.?me|placeholder|dummy|example")
_IN_HISTORY = "The result no longer does, but git's history would keep it: `plait apply --squash` leaves it out."


def may_have_markers(change: Change) -> bool:
    """A quick test, before `conflict-marker-size` is looked up. `>>>` is Python's prompt, so it takes four `>`."""
    is_text = change.becomes(FILE) and b"\0" not in change.after
    return is_text and any(row in change.after for row in (b"<<<", b">>>>", b"||||"))


def has_new_markers(change: Change, size: int) -> bool:
    """Whether the file gained a marker of that size. One is enough, since the others may have been removed."""
    if not may_have_markers(change):
        return False
    return bool(_markers(change.path, change.after, size) - _markers(change.path, change.before, size))


def conflict_markers(change: Change, size: int) -> Iterator[Problem]:
    """`size` is the file's `conflict-marker-size` attribute."""
    if has_new_markers(change, size):
        yield Problem(
            FindingKind.CONFLICT_MARKERS,
            (change.path,),
            f"{change.path} has conflict markers: resolve the conflict and remove them or, if they are meant, "
            "give the file `conflict-marker-size=32` in .gitattributes.",
        )


def likely_secret(change: Change) -> Iterator[Problem]:
    if not change.becomes(FILE) or len(text := change.after) > MAX_TEXT_BYTES or b"\0" in text:
        return
    for what, offset, secret in _secrets(change):
        if not _PLACEHOLDER.search(secret) and secret not in change.before:
            line = text.count(b"\n", 0, offset) + 1
            advice = "take it out of the change and, if it is real, revoke it"
            detail = f"Line {line} of {change.path} looks like {what}: {advice}."
            yield Problem(FindingKind.LIKELY_SECRET, (change.path,), detail, blocking=frozenset([change.path]))
            return


def large_file(change: Change) -> Iterator[Problem]:
    limit = MAX_BINARY_BYTES if b"\0" in change.after else MAX_TEXT_BYTES
    if change.new and change.new.size > limit >= (change.old.size if change.old else 0):
        detail = f"{change.path} is {change.new.size / 1e6:.1f} MB, and would stay in git's history for good"
        yield Problem(FindingKind.LARGE_FILE, (change.path,), f"{detail}: delete it, or keep it in Git LFS.")


def only_in_history(change: Change, commit: str) -> Iterator[Problem]:
    """The secrets and large files in `change`, which `commit` made and a later commit overwrote."""
    found = [(problem, "a likely secret, which you should revoke if it is real") for problem in likely_secret(change)]
    found += [(problem, f"{change.new.size / 1e6:.1f} MB") for problem in large_file(change) if change.new]
    for problem, what in found:
        detail = f"In commit {commit[:10]}, {change.path} holds {what}. {_IN_HISTORY}"
        yield problem._replace(detail=detail, only_in_history=True)


def _markers(path: str, text: bytes, size: int) -> Counter[bytes]:
    """Counts the markers by their character. A row of `=` alone is no marker, since it also underlines a heading."""
    rows = re.findall(rb"(?m)^(?:\xef\xbb\xbf)?([<>|=])\1{%d}( +\S| *\r?$)" % (size - 1), text)
    # In prose, any row with no label may be an underline, unless it is part of a whole conflict.
    bare_counts = not is_prose(path) or re.search(rb"<\|?=+>", b"".join(sign for sign, _ in rows))
    return Counter(sign for sign, label in rows if sign != b"=" and (label.strip() or (bare_counts and sign != b"|")))


def _secrets(change: Change) -> Iterator[tuple[str, int, bytes]]:
    for what, pattern in _SECRETS.items():
        yield from ((what, found.start(), found[0]) for found in re.finditer(pattern, change.after))
    if _ENV_FILE.fullmatch(change.name):
        yield from (("a credential", found.start(), found[1]) for found in _IN_ENV_FILE.finditer(change.after))
    elif not _SAMPLES.search(change.path):
        lower = change.after.lower()
        if any(word in lower for word in (b"secret", b"passw", b"token", b"key")):
            patterns = (_IN_CODE, _IN_SETTINGS) if _SETTINGS_FILE.search(change.name) else (_IN_CODE,)
            varied = (found for each in patterns for found in each.finditer(change.after) if _looks_random(found[1]))
            yield from (("a credential", found.start(), found[1]) for found in varied)


def _looks_random(value: bytes) -> bool:
    return len(set(value)) >= 12 and len(re.findall(rb"\d+", value)) >= 3


def publishable(text: str) -> str:
    """`text`, or nothing if it holds a likely secret, as a request or a summary may."""
    content = text.encode(errors="replace")
    return "" if any(likely_secret(Change(None, Version("message", "100644", "", len(content), content)))) else text
