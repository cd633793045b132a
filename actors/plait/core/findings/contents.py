"""Finds what a file should not hold: conflict markers, secrets, and sheer size."""

import re
from collections.abc import Iterator

from plait.core.findings.changes import FILE, Change, Problem

MARKER_SIZE = 7
MAX_BINARY_BYTES, MAX_TEXT_BYTES = 1_000_000, 5_000_000  # a lock file is text, and can be large

# Each pattern starts with a literal, which lets the search skip quickly through a large file.
_SECRETS = {
    "a private key": rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n|[\w-]+: .*)*+[A-Za-z0-9+/]{16}",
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
_IN_CODE = re.compile(_CREDENTIAL + rb"""["']? ?[:=] ?["']((?=[^"'\d]{0,99}\d)[\w+/=-]{20,200})["']""")
_IN_ENV_FILE = re.compile(_CREDENTIAL + rb""" ?= ?["']?([^\s"'$<{]{8,200})""")
_ENV_FILE = re.compile(r"\.env(\.(?!example|sample|template|dist|defaults|test)\w+)*")
_SAMPLES = re.compile(r"(?i)test|spec|example|sample|fixture|mock|\bdocs?/|\.(md|rst)$")
_PLACEHOLDER = re.compile(rb"(?i)xxxx|your|change.?me|placeholder|dummy")


def has_new_markers(change: Change, size: int | None = None) -> bool:
    """Whether the file gained a whole set of markers of that size. With no size, whether it might have at any."""
    if not change.becomes(FILE) or b"<" * (size or 3) not in change.after or b"\0" in change.after:
        return False
    return _marker_sets(change.after, size) > (_marker_sets(change.before, size) if size else 0)


def conflict_markers(change: Change, size: int) -> Iterator[Problem]:
    """`size` is the file's `conflict-marker-size` attribute."""
    if has_new_markers(change, size):
        yield Problem(
            "conflict_markers",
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
            yield Problem("likely_secret", (change.path,), f"Line {line} of {change.path} looks like {what}: {advice}.")
            return


def large_file(change: Change) -> Iterator[Problem]:
    limit = MAX_BINARY_BYTES if b"\0" in change.after else MAX_TEXT_BYTES
    if change.new and change.new.size > limit >= (change.old.size if change.old else 0):
        detail = f"{change.path} is {change.new.size / 1e6:.1f} MB, and would stay in git's history for good"
        yield Problem("large_file", (change.path,), f"{detail}: delete it, or keep it in Git LFS.")


def _marker_sets(text: bytes, size: int | None) -> int:
    times = b"{%d}" % size if size else b"{3,}"
    rows = re.finditer(rb"(?m)^(?:\xef\xbb\xbf)?(?:(<%s|>%s)(?: |\r?$)|(=%s)\r?$)" % (times, times, times), text)
    return len(re.findall(rb"<=++>", b"".join((row[1] or row[2])[:1] for row in rows)))


def _secrets(change: Change) -> Iterator[tuple[str, int, bytes]]:
    for what, pattern in _SECRETS.items():
        yield from ((what, found.start(), found[0]) for found in re.finditer(pattern, change.after))
    if _ENV_FILE.fullmatch(change.name):
        yield from (("a credential", found.start(), found[1]) for found in _IN_ENV_FILE.finditer(change.after))
    elif not _SAMPLES.search(change.path):
        lower = change.after.lower()
        if any(word in lower for word in (b"secret", b"passw", b"token", b"key")):
            varied = (found for found in _IN_CODE.finditer(change.after) if _looks_random(found[1]))
            yield from (("a credential", found.start(), found[1]) for found in varied)


def _looks_random(value: bytes) -> bool:
    return len(set(value)) >= 12 and len(re.findall(rb"\d+", value)) >= 3
