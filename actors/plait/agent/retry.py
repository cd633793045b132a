"""What a failed model call costs, and when it is tried again."""

from plait_protocol.effects import ModelFailed

# The server turned these away before it generated anything. Every other failure is charged in full.
FREE = frozenset({"rate_limited", "unreachable", "renegotiated", "context_overflow", "bad_key", "bad_model", "refused"})
STOPS_THE_PLAN = frozenset({"bad_key", "bad_model"})

_TRIES = {"rate_limited": 8, "unreachable": 4, "server_error": 4, "cut": 4, "renegotiated": 6}
_LONGEST_WAIT = 600.0


def backoff(failed: ModelFailed, tries: int) -> float | None:
    """Seconds to wait after this many failed tries in a row, or None to give up."""
    if tries >= _TRIES.get(failed.failure, 0):
        return None
    if failed.failure == "renegotiated":
        return 0.0
    return min(max(failed.retry_after, 0.25 * 2.0**tries), _LONGEST_WAIT)


def reason(failure: str) -> str:
    """The reason that an agent fails with."""
    if failure in ("timeout", "max_time"):
        return "timeout"
    return failure if failure in {*STOPS_THE_PLAN, "context_overflow"} else "model_error"
