"""How the loop handles failure: what a failed call costs, when it is tried again, and what the agent is told."""

from typing import NamedTuple

from plait.core.effects import ModelFailed, ModelFailure
from plait_protocol.codes import Reason

# After these failures the server may have generated tokens, and does not say how many. Other failed calls are free.
CHARGED_IN_FULL = frozenset({"server_error", "cut", "timeout", "max_time", "malformed_call"})
# These failures concern the endpoint and not one call, so every agent that uses the endpoint waits.
SHARED = frozenset({"rate_limited", "overloaded"})

PATIENCE = 600.0  # seconds for which an outage is waited out
OUTAGES = frozenset({*SHARED, "unavailable"})
# A server may refuse one tool at a time, and each of those tries is another request.
_TRIES = {"server_error": 9, "unreachable": 5, "cut": 4, "timeout": 2, "renegotiated": 250}
_BRIEF_TRIES = 3
_LONGEST_BACKOFF, _LONGEST_RETRY_AFTER = 30.0, 600.0
_LIMIT_BACKOFF = 0.5, 120.0  # the shortest and the longest, where a limit does not say when it ends


def backoff(failed: ModelFailed, tries: int, seconds: float, *, patient: bool = True) -> float | None:
    """Seconds to wait before the next try, or None to give up.

    The agent's calls have been failing for `seconds`, and `tries` times with this kind of failure. A call that Plait
    can do without, such as the summary's, is not `patient`, and gives up sooner.
    """
    kind = failed.failure
    is_exhausted = seconds >= PATIENCE if kind in OUTAGES else tries >= _TRIES.get(kind, 0)
    if is_exhausted:
        return None
    if kind in ("renegotiated", "timeout"):
        return 0.0
    if not patient and (tries >= _BRIEF_TRIES or failed.retry_after > _LONGEST_BACKOFF):
        return None
    return min(max(failed.retry_after, min(0.25 * 2.0 ** min(tries, 10), _LONGEST_BACKOFF)), _LONGEST_RETRY_AFTER)


def limit_wait(asked: float, waited: float) -> float:
    """Seconds to wait for a rate limit: what the provider `asked` for, or more the longer the agent has `waited`."""
    shortest, longest = _LIMIT_BACKOFF
    return min(max(asked, shortest, min(waited, longest)), 10.0**9)


def reason(failure: ModelFailure) -> Reason:
    """The reason that an agent fails with, once it has stopped trying."""
    if failure in ("timeout", "max_time"):
        return Reason.TIMEOUT
    same_code = Reason(failure)
    return same_code if same_code.stops_the_plan or failure in ("context_overflow", "refusal") else Reason.MODEL_ERROR


def no_price(name: str) -> str:
    return (
        f"max-cost needs a price for {name}, and Plait knows none. Give its dollars per million tokens in your "
        f'settings, as `prompt` and `completion` under [prices."{name}"], and resume.'
    )


INTERRUPTED = "interrupted: Plait stopped while this ran, so it may have done all, some or none of its work."
CIRCLING = "You have made the same call several times, with the same result. Try another way, or give your answer."
TOO_LONG = "your reply was cut off by the output limit, so nothing in it was run. Do the work in smaller steps."
BACKGROUND_LOST = "Your background commands have been ended. Start again any that you still need."
JOBS_LEFT = (
    "These jobs of yours are still running, and will be ended once your answer is taken. If your work depends on one, "
    "wait for it and look at its result. Then give your whole answer again."
)

ASKS_FIRST = "It asks for permission first."  # the result of a call that was announced too early
AFTER_DENIAL = "Nobody will reply to a question here. Go on with your task, and give your answer when you are done."


class Unusable(NamedTuple):
    """A kind of useless reply: what the agent is told, and how the agent fails if it keeps giving such replies."""

    notice: str
    reason: Reason
    detail: str


UNUSABLE = {
    "empty": Unusable(
        "Your reply was empty. Go on with a tool call, or give your answer if you are done.",
        Reason.EMPTY_REPLY,
        "The model kept replying with no text and no tool call. Try another model or effort.",
    ),
    "malformed_call": Unusable(
        "Your tool call could not be read, so it was not run. Make it again, with valid JSON as its arguments.",
        Reason.MODEL_ERROR,
        "The server could not read the model's tool calls. Try another model.",
    ),
    "no_answer": Unusable(
        "Your turn ended with no answer. Go on, or if you are done, give your answer as your last message.",
        Reason.EMPTY_REPLY,
        "The agent kept ending its turn with no text after its last call.",
    ),
    "cut_short": Unusable(
        "Your turn ended early. Go on from where you were, and give your answer when you are done.",
        Reason.AGENT_FAILED,
        "The agent kept ending its turn early, as it does at a limit of its own.",
    ),
    "output_limit": Unusable(
        TOO_LONG.capitalize(),
        Reason.OUTPUT_LIMIT,
        "Its replies kept running into the largest output limit that the model allows. Try a lower effort.",
    ),
}
