"""What a project's file, or a command over a socket, may change of the user's own settings.

Whoever wrote a project is a stranger. They may tighten a limit but not loosen it, and may not change who gets the
code. Each rule answers one question: given the user's own settings, what is left of this value?
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import astuple, replace

from plait.adapters.models import catalog, endpoints
from plait.adapters.sandbox import limits
from plait.core import presets
from plait_protocol.errors import UsageError
from plait_protocol.settings import Persona, Price, Settings
from plait_protocol.values import Usage


def _amount(value: float | None) -> float:
    return float("inf") if value is None else value


# How loose each value of a limit is.
LIMITS: dict[str, Callable[[Any], float]] = {
    **dict.fromkeys(("budget", "max_cost", "max_time", "max_wait", "max_rounds", "max_output", "replans"), _amount),
    **dict.fromkeys(("parallel", "conversation_calls", "system_calls", "system_subtasks", "check_parallel"), _amount),
    **dict.fromkeys(("timeout", "command_timeout", "check_timeout", "cluster_timeout", "context_window"), _amount),
    "command_memory": limits.memory_limit,
    "command_processes": limits.process_limit,
    "sandbox": ("require", "auto", "off").index,
    "confirm_plan": ("on", "auto", "off").index,
    "questions": ("on", "auto", "off").index,
    "review": ("off", "confirm", None, "auto").index,
    "strict": (True, False).index,
    "unattended": (False, True).index,
}
# A limit binds once the user has set it. These bind at their defaults too.
FOR_SOCKETS = ("sandbox", "command_memory", "command_processes")
FOR_PROJECTS = (*FOR_SOCKETS, "budget", "confirm_plan", "unattended")


def admitted(values: Mapping[str, Any], own: Settings, binding: tuple[str, ...]) -> tuple[dict[str, Any], list[str]]:
    """What is left of `values`, and the name of each that lost something. All names are those of `Settings`."""
    kept, ignored = {}, []
    for name, value in values.items():
        if name in _TABLES:
            kept[name] = {key: left for key, item in value.items() if (left := _TABLES[name](own, key, item))}
            ignored += [f"{name}.{key}" for key, item in value.items() if not _covers(kept[name].get(key), item)]
        elif value == getattr(own, name) or _allows(own, name, value, binding):
            kept[name] = value
        else:
            ignored.append(name)
    return kept, ignored


def _allows(own: Settings, name: str, value: Any, binding: tuple[str, ...]) -> bool:
    if looseness := LIMITS.get(name):
        waits = name == "unattended" and (own.confirm_plan == "on" or own.review == "confirm")
        return not (name in binding or own.gives(name) or waits) or looseness(value) <= looseness(getattr(own, name))
    match name:
        case "agent" | "provider" | "base_url":
            return False
        case "api":
            return _address(replace(own, api=value)) == _address(own)
        case "model":
            return _may_swap_model(own, "", value)
    return True


def _address(settings: Settings) -> str:
    """With keys for both, `api` chooses between OpenAI and Anthropic."""
    if provider := settings.providers.get(settings.provider):
        settings = replace(settings, providers={settings.provider: replace(provider, api=settings.api)})
    return endpoints.resolve(settings, settings.provider if provider else "", os.environ).base_url


def _may_swap_model(own: Settings, persona: str, model: str) -> bool:
    """Beside an outside agent, a model sends code to Plait's own provider. At a router, its name picks the host."""
    usual = own.model_of(persona)
    return not (
        presets.of_persona(own, persona)
        or (usual and model.rpartition("/")[0] != usual.rpartition("/")[0])
        or (model.endswith((":cloud", "-cloud")) and not usual.endswith((":cloud", "-cloud")))  # Ollama's hosted ones
        or (own.max_cost is not None and usual in own.prices and model not in own.prices)
    )


def _persona(own: Settings, name: str, theirs: Persona) -> Persona:
    """Key by key, or a project could drop the user's provider by leaving it out."""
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
    """For each kind of token, in each tier of either."""
    starts = (start + 1 for each in (price, known) for start, _ in each.above)
    for prompt in (1, *(start for start in starts if start > 0)):
        calls = [Usage(prompt=prompt, cached=prompt), Usage(prompt=prompt, cache_write=prompt), Usage(prompt=prompt)]
        if any(price.cost(call) < known.cost(call) for call in (*calls, Usage(prompt=prompt, completion=10**15))):
            return False
    return True


def _covers(kept: Persona | Price | None, wanted: Persona | Price) -> bool:
    return kept is not None and all(
        want in ("", None, have) for have, want in zip(astuple(kept), astuple(wanted), strict=True)
    )


_TABLES: dict[str, Callable[[Settings, str, Any], Any]] = {"personas": _persona, "prices": _price}
