"""What a model call reserves and what it is charged, whether Plait makes it or forwards it."""

from typing import Any

from msgspec.structs import replace

from plait.core.agent.state import AgentIds
from plait.core.messages import Reservation
from plait_protocol import events as e
from plait_protocol.settings import Price
from plait_protocol.values import Api, Role, Usage

OUTPUT_FLOOR = 1024  # the budget shrinks the output limit no further


def started(role: Role, api: Api, model: str, wanted: Reservation, output: int, ids: AgentIds) -> e.ModelCallStarted:
    cost = wanted.price.cost(Usage(wanted.prompt, output)) if wanted.price else None
    return e.ModelCallStarted(role, model, wanted.prompt, output, output < wanted.output, api, cost, **ids)


def ended(
    call: e.ModelCallStarted, reported: Usage | None, output_bound: int | None, price: Price | None, **fields: Any
) -> e.ModelCallEnded:
    """Charges the usage that the provider reported, and an upper bound for each count that it left out.

    If `output_bound` is None, the provider generated nothing, and a missing count is free.
    """
    usage = reported or Usage()
    if output_bound is not None:
        usage = replace(usage, prompt=usage.prompt or call.prompt_bound, completion=usage.completion or output_bound)
    measured = bool(reported and reported.prompt)
    if call.cost is not None and reported is None and output_bound == call.max_output:
        cost: float | None = call.cost  # the reserved cost, since a resume may have changed the model and its price
    else:
        cost = (price if measured else price.ceiling(usage.prompt)).cost(usage) if price else None
    ids = AgentIds(agent=call.agent, subtask_id=call.subtask_id)
    return e.ModelCallEnded(call.role, call.model, usage, measured, cost=cost, **fields, **ids)
