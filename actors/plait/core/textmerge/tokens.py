"""Cuts text of any language into words and tokens."""

import re
from collections import Counter

WORD = re.compile(rb"[\w\x80-\xff]+")

# Tokens are coarse on purpose. All that stands between two delimiters is one value, which only one side may
# change: `1.2.3`, `dark red` and `"a, b"` are never spliced into something that neither side wrote.
JOINER = rb"(?:,|\|\|?|&&|\b(?:and|or)\b)"
DELIMITER = rb"(?:%b|[()\[\]{};=]|[:.](?!\S))" % JOINER
QUOTED = rb"""(?:"(?>(?:[^"\\\n]|\\.)*)"|'(?>(?:[^'\\\n]|\\.)*)')"""
VALUE = rb"(?>(?:[ \t]*+(?:%b|\\\S|(?!%b)\S))+)" % (QUOTED, DELIMITER)
TOKEN = re.compile(rb"\s+|%b|%b" % (DELIMITER, VALUE))


def words(text: bytes) -> Counter[bytes]:
    return Counter(WORD.findall(text))


def tokens(text: bytes) -> list[bytes]:
    return TOKEN.findall(text)


def are_list_items(*insertions: list[bytes]) -> bool:
    """Whether the insertions can follow one another, because each has its own separator at the same end."""
    edges = [[token for token in insertion if token.strip(b" \t")] for insertion in insertions]
    return any(all(re.match(rb"\s*\n|%b\Z" % JOINER, edge[end]) for edge in edges) for end in (0, -1))
