"""Finds the secrets in a file of settings, whatever its format.

People's files rarely parse: a dotenv file has `export`, comments and stray quotes, and YAML has template tags. So no
parser is used. A value is a secret if its name says so, if it is a URL's password, or if it looks like a random token.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from plait.adapters import credentials

MAX_BYTES = 1 << 20
KEY_STORES = (".p12", ".pfx", ".jks", ".keystore", ".der", ".key", ".kdbx", ".gpg")  # secret, even if not as text
_FEW_FILES, _MAX_FILES = 100, 20_000  # in a copied folder. Beyond a few, only likely names are read.
_LIKELY_NAME = re.compile(r"\.env|secret|credential|token|passw|^id_|\.(pem|key|npmrc|netrc|pgpass)$", re.IGNORECASE)
_INSTALLED = {"node_modules", "site-packages", ".git"}

_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100}+)["']?[ \t]*+(?:=>|:=|[=:>]|,(?=[ ]?["'])|(?<=password[ ])(?=\w))[ \t]*+
    (?=(?:"{3}(?P<triple>.*?)"{3} | "(?P<double>(?>(?:\\.|[^"\\])*))"
        | (?P<mark>['`])(?P<single>(?>(?:(?!(?P=mark)).)*))(?P=mark)(?![\w'])
        | [|>][-+]?(?P<block>\n(?P<indent>[ \t]++)[^\n]*+(?>(?:\n(?P=indent)[^\n]*+)*))
        | (?P<bare>[^\n]{1,4000}+)))""",
    re.VERBOSE | re.DOTALL,
)
_SECRET_NAME = re.compile(
    r"(secrets?|pass(word|wd|phrase|code)?s?|pwd?|tokens?|keys?|key_?base|credentials?|auth(orization)?|salt|pepper"
    r"|cookie|pin)(_\d+|\d*)$|secret|passw"
)
_ABOUT_A_SECRET = re.compile(r"(file|path|dir|url|uri|name|length|ttl|timeout|enabled|required|public_?key)$")
_NO_VALUE = re.compile(r"(?i)true|false|yes|no|on|off|null|none|nil|~|\$\{?\w+\}?|<.*>|[{\[(]+|[\W_]*|\d{1,3}")
_TOKEN = re.compile(r"[\w+/-]{12,}={0,2}", re.ASCII)
_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY[A-Z ]*-----(.*?)-----END", re.DOTALL)


class Secret(NamedTuple):
    value: str
    name: str = ""  # of the setting that has it


def copied_files(root: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """The files of the `copy` setting that are worth reading."""
    for found in (found for pattern in patterns for found in root.glob(pattern)):
        files = list(islice(_walk(found), _MAX_FILES)) if found.is_dir() else [found]
        yield from (f for f in files if (len(files) <= _FEW_FILES or _LIKELY_NAME.search(f.name)) and f.is_file())


def _walk(folder: Path) -> Iterator[Path]:
    for top, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if name not in _INSTALLED)
        yield from (Path(top, name) for name in names)


def in_file(file: Path) -> set[Secret]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES)
    except OSError:
        return set()
    text = data.decode(json.detect_encoding(data), errors="replace").replace("\r\n", "\n")
    if "\0" in text:
        return set()
    found = in_text(text)
    is_one_token = len(words := text.split()) == 1 and not _ASSIGNMENT.search(words[0].rstrip("="))
    return found | {Secret(words[0])} if is_one_token and _LIKELY_NAME.search(file.parent.name + file.name) else found


def in_text(text: str) -> set[Secret]:
    unescaped = text.replace("\\n", "\n").replace("\\/", "/")  # as in a key inside a JSON string
    values = [*credentials.in_urls(unescaped), *filter(_is_random, _TOKEN.findall(unescaped))]
    values += (line for body in _PRIVATE_KEY.findall(unescaped) for line in body.split() if len(line) >= 8)
    return {*map(Secret, values), *_named(text)}


def _is_random(token: str) -> bool:
    """Unlike `eu-west-1-backups` or `Production2024`, a random token keeps switching case, or to digits."""
    runs = _RUN.findall(token)
    return any(len(re.findall(r"\d+", run)) >= 2 or len(re.findall("[a-z][A-Z]", run)) >= 5 for run in runs)


def _named(text: str) -> Iterator[Secret]:
    for match in _ASSIGNMENT.finditer(text):
        name = match["name"].lower().replace("-", "_")
        if _SECRET_NAME.search(name) and not _ABOUT_A_SECRET.search(name):
            lines = (line.strip() for spelling in _spellings(match) for line in spelling.split("\n"))
            kept = (line for line in lines if not (_NO_VALUE.fullmatch(line) or line.startswith("-----")))
            yield from (Secret(line, match["name"]) for line in kept)


def _spellings(match: re.Match[str]) -> Iterator[str]:
    """The value as it is written, and as a program would print it."""
    if bare := match["bare"]:
        yield re.split(r"\s+#|</", bare)[0].strip().rstrip(",").strip("\"'")
    yield from filter(None, match.group("triple", "double", "single", "block"))
    if match["double"]:
        with suppress(ValueError):
            yield json.loads(f'"{match["double"]}"', strict=False)
