"""What a project's file, or a command over a socket, may change of the user's own settings.

Whoever wrote a project is a stranger. They may tighten a limit but not loosen it, and may not change who gets the
code. Each setting's `About` says which kind of rule applies. This module applies those rules, and holds the rules of
the "vetted" settings, which need to know providers' addresses and models' prices. Every rule compares a value with
the user's own settings, and never with another project file's, so nested files cannot loosen a limit step by step.
"""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal

from msgspec.structs import astuple, replace

from plait.adapters.models import catalog, endpoints
from plait.core import presets
from plait.core.configuration import Configuration
from plait.system.setting_values import QUANTITIES
from plait_protocol.about import Setting, Trust
from plait_protocol.errors import UsageError
from plait_protocol.settings import SETTINGS, Persona, Price, Settings
from plait_protocol.values import Usage


def admitted(
    values: Mapping[str, Any], own: Configuration, source: Literal["project", "socket"]
) -> tuple[dict[str, Any], list[str]]:
    """The part of `values` that may be used, and the key of each setting or table entry that lost something."""
    kept, ignored = {}, []
    for name, value in values.items():
        setting = SETTINGS[name]
        if vet := _VETTED_TABLES.get(name):
            vetted = {key: vet(own.settings, key, entry) for key, entry in value.items()}
            kept[name] = {key: entry for key, entry in vetted.items() if entry}
            ignored += [f"{name}.{key}" for key, entry in value.items() if not _covers(vetted[key], entry)]
        elif value == getattr(own.settings, name) or _allows(own, setting, value, setting.trust(source)):
            kept[name] = value
        else:
            ignored.append(setting.key)
    return kept, ignored


def _allows(own: Configuration, setting: Setting, value: Any, trust: Trust) -> bool:
    match trust:
        case "limit" if not _user_has_set(own, setting.name):
            return True
        case "limit" | "tighten":
            return _looseness(setting, value) <= _looseness(setting, getattr(own.settings, setting.name))
        case "vetted":
            return _VETTED[setting.name](own.settings, value)
    return trust == "choose"


def _user_has_set(own: Configuration, name: str) -> bool:
    """A user who asked to confirm plans or resolutions has ruled out `unattended`, which would skip both."""
    confirms = own.settings.confirm_plan == "on" or own.settings.review == "confirm"
    return name in own.chosen or (name == "unattended" and confirms)


def _looseness(setting: Setting, value: Any) -> float:
    if order := setting.about.tightest_first:
        return order.index(value)
    return math.inf if value is None else QUANTITIES.get(setting.name, float)(value)


def _address(settings: Settings) -> str:
    """Where the plan's model is called. If the user has keys for OpenAI and Anthropic, `api` chooses between them."""
    if provider := settings.providers.get(settings.provider):
        settings = replace(settings, providers={settings.provider: replace(provider, api=settings.api)})
    return endpoints.resolve(settings, settings.provider if provider else "", os.environ).base_url


def _may_swap_model(own: Settings, persona: str, model: str) -> bool:
    """Whether `model` sends the code to the same place as the user's model does, and under the same cost limit.

    A model in place of an outside agent calls Plait's own provider. At a router, the `maker/` prefix picks the host.
    """
    usual = own.model_of(persona)
    return not (
        presets.of_persona(own, persona)
        or (usual and model.rpartition("/")[0] != usual.rpartition("/")[0])
        or (model.endswith((":cloud", "-cloud")) and not usual.endswith((":cloud", "-cloud")))  # Ollama's hosted ones
        or (own.max_cost is not None and usual in own.prices and model not in own.prices)
    )


def _persona(own: Settings, name: str, theirs: Persona) -> Persona:
    """Merges the personas key by key, or a project could drop the user's provider by leaving it out."""
    mine = own.personas.get(name, Persona())
    tools = mine.tools if theirs.tools is None else theirs.tools
    return replace(
        mine,
        prompt=theirs.prompt or mine.prompt,
        effort=theirs.effort or mine.effort,
        tools=tools and tuple(tool for tool in tools if mine.tools is None or tool in mine.tools),
        model=theirs.model if theirs.model and _may_swap_model(own, name, theirs.model) else mine.model,
    )


def _price(own: Settings, model: str, theirs: Price) -> Price | None:
    """Nothing vouches for the price of an unknown model, so the user's `max-cost` must not rest on it."""
    known = []
    for provider in ("", *own.providers):
        with suppress(UsageError):
            endpoint = endpoints.resolve(own, provider, os.environ)
            known.append(catalog.describe(replace(own, model=model), "", endpoint).price)
    if not (prices := [price for price in known if price]):
        return theirs if own.max_cost is None else None
    return theirs if all(_is_no_lower(theirs, price) for price in prices) else None


def _is_no_lower(price: Price, known: Price) -> bool:
    """Compares the prices for each kind of token, in each tier that either price has."""
    starts = (start + 1 for each in (price, known) for start, _ in each.above)
    for prompt in (1, *(start for start in starts if start > 0)):
        calls = [Usage(prompt=prompt, cached=prompt), Usage(prompt=prompt, cache_write=prompt), Usage(prompt=prompt)]
        if any(price.cost(call) < known.cost(call) for call in (*calls, Usage(prompt=prompt, completion=10**15))):
            return False
    return True


def _covers(kept: Persona | Price | None, wanted: Persona | Price) -> bool:
    """Whether `kept` has every field that `wanted` sets."""
    return kept is not None and all(
        want in ("", None, have) for have, want in zip(astuple(kept), astuple(wanted), strict=True)
    )


_VETTED: dict[str, Callable[[Settings, Any], bool]] = {
    "api": lambda own, api: _address(replace(own, api=api)) == _address(own),
    "model": lambda own, model: _may_swap_model(own, "", model),
}
_VETTED_TABLES: dict[str, Callable[[Settings, str, Any], Any]] = {"personas": _persona, "prices": _price}
