"""What is known of a model before it is called: its prices, its window, and how long it may stay silent."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from plait.adapters.models.endpoints import Endpoint
from plait_protocol.settings import ModelProfile, Price, Settings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

THINKING_TIMEOUT = 600.0  # seconds

_THINKS = re.compile(r"\b(o\d|gpt-[5-9]|gemini-(2\.5|[3-9])|grok-[4-9])|think|reason", re.IGNORECASE)
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")  # in the order of Price's fields


def describe(settings: Settings, persona: str, endpoint: Endpoint, chosen: Collection[str] = ()) -> ModelProfile:
    """A persona's model. The settings in `chosen`, and the user's prices, beat what is known of the model."""
    model = replace(settings.profile(persona), api=endpoint.api, address=endpoint.address)
    if "timeout" not in chosen and (model.api != "chat" or model.effort or _THINKS.search(model.name)):
        model = replace(model, timeout=THINKING_TIMEOUT)
    if (known := _look_up(model.name, endpoint)) is None:
        return model
    window = None if "context_window" in chosen else known.context_window
    return replace(model, context_window=window or model.context_window, price=model.price or _price(known, endpoint))


def price_of(settings: Settings, model: str, address: str = "") -> Price | None:
    """The price of a model that an outside agent has chosen."""
    return describe(replace(settings, model=model, personas={}), "", Endpoint("chat", address)).price


def _look_up(name: str, endpoint: Endpoint) -> "ModelInfo | None":
    """Finds the model in the data of genai-prices: at the endpoint's provider, or else at the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    is_local_build = ":" in name  # Ollama's tags
    for address in (endpoint.address,) if is_local_build else (endpoint.address, None):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, None, address)[1]
    return None


def _price(known: "ModelInfo", endpoint: Endpoint) -> Price | None:
    variant = {name: value for name, value in endpoint.extra_body.items() if isinstance(value, str)}  # service_tier
    prices = known.get_prices(datetime.now(UTC), variant)
    rates = [getattr(prices, name) for name in _RATES]
    if rates[0] is None or rates[1] is None:
        return None

    def above(tokens: int) -> Price:
        prompt, completion, cached, cache_write = (_rate(rate, tokens) for rate in rates)
        return Price(prompt or 0.0, completion or 0.0, cached, cache_write)

    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    return replace(above(-1), above=tuple((start, above(start)) for start in starts))


def _rate(rate: Any, above: int) -> float | None:
    """A rate is missing, or a number, or a base with tiers."""
    if not hasattr(rate, "tiers"):
        return None if rate is None else float(rate)
    return float([rate.base, *(tier.price for tier in rate.tiers if tier.start <= above)][-1])
