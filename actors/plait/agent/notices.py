"""What Plait says to an agent at work."""

from typing import NamedTuple

INTERRUPTED = "interrupted: Plait stopped while this ran, so it may have done all, some or none of its work."
CIRCLING = "You have made the same call several times, with the same result. Try another way, or give your answer."
TOO_LONG = "your reply was cut off by the output limit, so nothing in it was run. Do the work in smaller steps."
BACKGROUND_LOST = "Your background commands have been ended. Start again any that you still need."


class Unusable(NamedTuple):
    """A kind of reply that is no use: what the agent is told, and how it fails if that does not help."""

    notice: str
    reason: str
    detail: str


UNUSABLE = {
    "empty": Unusable(
        "Your reply was empty. Go on with a tool call, or give your answer if you are done.",
        "empty_reply",
        "The model kept replying with no text and no tool call. Try another model or effort.",
    ),
    "malformed_call": Unusable(
        "Your tool call could not be read, so it was not run. Make it again, with valid JSON as its arguments.",
        "model_error",
        "The server could not read the model's tool calls. Try another model.",
    ),
    "output_limit": Unusable(
        TOO_LONG.capitalize(),
        "output_limit",
        "Its replies kept running into the largest output limit that the model allows. Try a lower effort.",
    ),
}
