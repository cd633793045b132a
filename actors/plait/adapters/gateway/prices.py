"""The price of a model that an outside agent has chosen."""

from msgspec.structs import replace

from plait.adapters.models import catalog
from plait.adapters.models.endpoints import Endpoint
from plait_protocol.settings import Price, Settings


def price_of(settings: Settings, model: str, address: str = "") -> Price | None:
    return catalog.describe(replace(settings, model=model, personas={}), "", Endpoint("chat", address)).price
