"""Blanks secrets in text that a model or the journal would get.

The secrets are found once, and then replaced as plain strings, in each spelling that a program may print: as they are,
JSON-escaped and URL-encoded. Three cases need more. A value that HEAD holds is public, and is left alone. A value that
looks like an ordinary word is blanked only after its name or in a URL. And where Plait has cut a long text, the part of
a secret on either side of the cut is blanked too.
"""

import json
import os
import re
from collections.abc import Collection, Iterable
from functools import cached_property
from urllib.parse import quote, quote_plus, unquote

from plait.adapters import credentials, secret_values
from plait.adapters.credentials import KEY_BLANK, SECRET_BLANK
from plait.adapters.git.program import Git
from plait.adapters.project import Project
from plait.adapters.secret_values import Secret
from plait_protocol.values import Guides

_SHORTEST_KEY = 12  # a placeholder for a local model, such as "ollama", is an ordinary word too
_SHORTEST_PART = 6  # of a secret that a cut went through
_MAX_HOLDERS = 500
# A short or plain value would blank ordinary words, so it is hidden only where it stands as a password.
_ORDINARY = re.compile(r"(?i).{,5}|[a-z]{,11}|\d{,7}")
_CUT = re.compile(r"(\n?\[(?:…|\.\.\.) [^\]\n]{1,200}\]\n?|…)")  # as Plait marks what it leaves out


class Redactor:
    """Knows the `keys`, the passwords in the URLs of variables and of git's config, and the secrets of `copy` files.

    Nothing is read until the first use.
    """

    def __init__(self, keys: Collection[str], project: Project, copy: Iterable[str]) -> None:
        self._keys = [key for key in keys if len(key) >= _SHORTEST_KEY]
        self._project, self._copy = project, tuple(copy)

    @property
    def files(self) -> tuple[str, ...]:
        """The `copy` files that hold a secret, from the project's root."""
        return tuple(path for path in self._secrets if path)

    def redacted(self, text: str) -> str:
        for spelling, blank in self._blanks.items():
            text = text.replace(spelling, blank)
        for value, pattern in self._in_place:
            if value in text:
                text = pattern.sub(rf"\1{SECRET_BLANK}", text)
        if len(pieces := _CUT.split(text)) > 1:
            for at in range(1, len(pieces), 2):
                pieces[at - 1], pieces[at + 1] = self._around_cut(pieces[at - 1], pieces[at + 1])
        return "".join(pieces)

    def redacted_guides(self, guides: Iterable[tuple[str, str]]) -> Guides:
        return tuple((path, self.redacted(text)) for path, text in guides)

    def _around_cut(self, before: str, after: str) -> tuple[str, str]:
        for secret, blank in self._blanks.items():
            start = before.rfind(secret[:_SHORTEST_PART], -len(secret))
            if start >= 0 and secret.startswith(before[start:]):
                before = before[:start] + blank
            end = after.find(secret[-_SHORTEST_PART:], 0, len(secret))
            if end >= 0 and secret.endswith(after[: end + _SHORTEST_PART]):
                after = blank + after[end + _SHORTEST_PART :]
        return before, after

    @cached_property
    def _blanks(self) -> dict[str, str]:
        """Longest first, since one secret may be a part of another."""
        values = {secret.value for found in self._secrets.values() for secret in found}
        blanks = {each: SECRET_BLANK for value in values for each in _spellings(value) if not _ORDINARY.fullmatch(each)}
        blanks |= {each: KEY_BLANK for key in self._keys for each in _spellings(key)}
        return dict(sorted(blanks.items(), key=lambda item: -len(item[0])))

    @cached_property
    def _in_place(self) -> list[tuple[str, re.Pattern[str]]]:
        """For each ordinary value, the pattern of it after its name, or in a URL."""
        found = []
        secrets = {secret for held in self._secrets.values() for secret in held}
        for value, name in (secret for secret in secrets if _ORDINARY.fullmatch(secret.value)):
            lead = rf"{re.escape(name)}\W{{1,6}}" if name else r"://[^\s/:]*:|(?i:password|pwd|token)="
            found.append((value, re.compile(rf"({lead}){re.escape(value)}(?!\w)")))
        return found

    @cached_property
    def _secrets(self) -> dict[str, set[Secret]]:
        """The secrets, by the file that holds them. Secrets in variables and in git's config are under the key ""."""
        project = self._project
        git = project.repository.git if project.repository else None
        config = (git.maybe("config", "--list") or "").splitlines() if git else []
        found = {"": _in_settings([*os.environ.values(), *config])}
        for file in secret_values.copied_files(project.root, self._copy):
            found[file.relative_to(project.root).as_posix()] = secret_values.in_file(file)
        public = _committed(git, {_evidence(each) for held in found.values() for each in held}) if git else set()
        left = {path: {each for each in held if _evidence(each) not in public} for path, held in found.items()}
        return {path: held for path, held in left.items() if held or path.endswith(secret_values.KEY_STORES)}


def _in_settings(texts: Collection[str]) -> set[Secret]:
    """`texts` are the values of variables, and the lines of git's config."""
    headers = (text.partition("=")[2].partition(":")[::2] for text in texts if ".extraheader=" in text)
    values = (*(value for text in texts for value in credentials.in_urls(text)), *credentials.in_headers(headers))
    return {Secret(value) for value in values if value}


def _spellings(value: str) -> set[str]:
    plain = {value, unquote(value)}
    escaped = {json.dumps(each, ensure_ascii=only)[1:-1] for each in plain for only in (True, False)}
    encoded = {encode(each, safe="", errors="replace") for each in plain for encode in (quote, quote_plus)}
    return plain | escaped | encoded | {each.replace("/", "\\/") for each in escaped} | {repr(value)[1:-1]}


def _evidence(secret: Secret) -> str:
    """The text that would show a value to be public. Any project holds an ordinary word somewhere."""
    if not _ORDINARY.fullmatch(secret.value):
        return secret.value
    return f"{secret.name}={secret.value}" if secret.name else f":{secret.value}@"


def _committed(git: Git, texts: set[str]) -> set[str]:
    """The `texts` that HEAD holds. The checkout is searched first, which fetches nothing in a partial clone."""
    if not texts:
        return set()
    patterns = "\n".join(texts).encode(errors="replace")
    search = ("--literal-pathspecs", "grep", "--no-color", "--no-textconv", "-I", "-F", "-f", "-")
    holders = git.attempt(*search, "-l", "-z", input=patterns).stdout.split(b"\0")[:-1][:_MAX_HOLDERS]
    if not holders:
        return set()
    lines = git.attempt(*search, "-h", "HEAD", "--", *map(os.fsdecode, holders), input=patterns).stdout
    return {text for text in texts if text.encode(errors="replace") in lines}
