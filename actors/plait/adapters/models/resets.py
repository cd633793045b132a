"""Reads how long a server wants its caller to wait.

The time comes from `Retry-After`, from Anthropic's subscription headers, or from the error's text. A time with no zone
is ignored, since it could be wrong by hours.
"""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from itertools import chain

_NUMBER = r"\d+(?:\.\d+)?"
_DELAY = re.compile(rf"(?:retrydelay|resets_in_seconds)\W+({_NUMBER})")  # Gemini, and ChatGPT's subscriptions
_MOMENT = re.compile(r"(?:resets_?at|x-ratelimit-reset)\W+(\d{10})(?:\d{3})?\b")  # OpenRouter's is in milliseconds
_DATE = re.compile(
    r"(?:regain access|resets?) (?:on|at) (\d{4}-\d\d-\d\d)(?: at |[ t])([\d:.]+) ?(z\b|utc|[+-]\d\d:\d\d)"
)
_DURATION = re.compile(rf"(?:try again|retry) in ((?:{_NUMBER}(?:ms|[hms]))+)\b")  # as in 6m11.5s
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds_to_wait(headers: Mapping[str, str], words: str, now: float) -> float:
    """The first usable hint in the headers, or else in `words`, the error's text in lower case. 0 if there is none."""
    hints = chain(_of_headers(headers, now), _of_words(words, now))
    return next((seconds for seconds in hints if math.isfinite(seconds) and seconds > 0), 0.0)


def _of_headers(headers: Mapping[str, str], now: float) -> Iterator[float]:
    with suppress(ValueError):
        yield float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        yield float(headers.get("retry-after", ""))
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            yield mktime_tz(date) - now
    if headers.get("anthropic-ratelimit-unified-status") == "rejected":  # any other reply names the next reset too
        with suppress(ValueError):
            yield float(headers.get("anthropic-ratelimit-unified-reset", "")) - now


def _of_words(words: str, now: float) -> Iterator[float]:
    if found := _DELAY.search(words):
        yield float(found[1])
    if found := _MOMENT.search(words):
        yield float(found[1]) - now
    if found := _DATE.search(words):
        with suppress(ValueError):
            zone = found[3] if found[3][0] in "+-" else "Z"
            yield datetime.fromisoformat(f"{found[1]}T{found[2]}{zone}").timestamp() - now
    if found := _DURATION.search(words):
        yield sum(float(count) * _UNITS[unit] for count, unit in re.findall(rf"({_NUMBER})(ms|[hms])", found[1]))
