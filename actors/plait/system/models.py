"""Which model each persona of a plan calls. A plan that cannot call a model that it needs is refused."""

import asyncio
import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from plait.adapters import credentials
from plait.adapters.host_loop import HostModelClient
from plait.adapters.models import catalog, endpoints
from plait.adapters.models.client import ModelClient
from plait.adapters.models.endpoints import Endpoint
from plait.core import presets
from plait.system import config
from plait_protocol.errors import UsageError
from plait_protocol.settings import ONLY_MODEL, ModelProfile, Settings

if TYPE_CHECKING:
    import openai

PLAN = ""  # in place of a persona: the plan's own model


class Models:
    """A host's `client` stands in for the default provider."""

    def __init__(
        self, client: "openai.AsyncOpenAI | None" = None, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        self._host_client, self._host_loop = client, loop
        self._clients: list[tuple[Endpoint, ModelClient]] = []

    def client_of(self, settings: Settings, provider: str) -> ModelClient:
        """Each endpoint has one client, so that plans share connections and what is known of the server."""
        endpoint = self.endpoint(settings, provider)
        for known, client in self._clients:
            if known == endpoint:
                return client
        if self._host_client and not provider:
            client = HostModelClient(endpoint, self._host_client, self._host_loop)
        else:
            client = ModelClient(endpoint)
        self._clients.append((endpoint, client))
        return client

    async def close(self) -> None:
        while self._clients:
            await self._clients.pop()[1].close()

    def endpoint(self, settings: Settings, provider: str) -> Endpoint:
        if provider or (client := self._host_client) is None:
            return endpoints.resolve(settings, provider, os.environ)
        if settings.api == "messages":
            raise UsageError("An OpenAI client cannot speak the messages API. Give no client, or name a provider.")
        url = str(client.base_url)
        # An Azure client names an API version, which may be older than Responses.
        is_new = endpoints.api_at(url) == "responses" and "api-version" not in client.default_query
        return Endpoint(("responses" if is_new else "chat") if settings.api == "auto" else settings.api, url)

    def profiles(self, settings: Settings, needed: Collection[str], chosen: Collection[str]) -> dict[str, ModelProfile]:
        """Each persona's model. A model that cannot be called is an error if it is needed, and else gets no name."""
        found = {}
        own = (*settings.personas, *(each for each in needed if each.startswith(ONLY_MODEL)))
        for persona in dict.fromkeys((PLAN, *own)):
            model = settings.profile(persona)
            users = {persona} if persona else set(needed) - set(own)
            try:
                found[persona] = catalog.describe(settings, persona, self._callable(settings, persona, model), chosen)
            except UsageError:
                if not users.isdisjoint(needed):
                    raise
                found[persona] = replace(model, name="")
        _require_prices(settings, found, needed)
        return found

    def secrets(self, settings: Settings) -> list[str]:
        """The keys of every provider, outside agent and MCP server, whether or not this plan uses them."""
        headers = (header for provider in settings.providers.values() for header in provider.headers.items())
        host_key = self._host_client.api_key if self._host_client else ""
        servers = (pair for server in settings.mcp.values() for pair in (server.env | server.headers).items())
        agents = [presets.configured(name, settings) for name in presets.names(settings)]
        variables = (name for agent in agents for name in agent.variables)
        passed = ((name, os.environ.get(name, "")) for name in variables)
        named = (*headers, *servers, *passed, *(pair for agent in agents for pair in agent.env.items()))
        return [*credentials.values(), *credentials.in_headers(named), host_key]

    def _callable(self, settings: Settings, persona: str, model: ModelProfile) -> Endpoint:
        """The model's endpoint. Raises UsageError if the model cannot be called there."""
        if not model.name:
            raise UsageError(
                f"No model is set. Give --model NAME, set PLAIT_MODEL, or put `model` in {config.PROJECT_FILE}. "
                f"Or use a coding agent that you have: --agent {'|'.join(presets.PRESETS)}."
            )
        if model.provider != settings.provider and model.provider not in settings.providers:
            raise UsageError(
                f"The persona {persona} names the provider {model.provider!r}, which {config.user_file()} does not "
                f"define. Add [providers.{model.provider}], or a [personas.{persona}] with another provider."
            )
        endpoint = self.endpoint(settings, model.provider)
        if endpoint.lacks_key:
            is_unchosen = not (model.provider or settings.base_url) and settings.api == "auto"
            other = f", or set {endpoints.ANTHROPIC_KEY} to use Anthropic" if is_unchosen else ""
            raise UsageError(f"{endpoint.key_env} is not set. Set it to your key for {endpoint.address}{other}.")
        return endpoint


def _require_prices(settings: Settings, models: dict[str, ModelProfile], needed: Collection[str]) -> None:
    """Under `max-cost`, each model that the plan may call needs a price.

    A planner may choose any persona, and any plan may need the Reviewer or the judge.
    """
    if settings.max_cost is None:
        return
    possible = models if "planner" in needed or settings.agent else (*needed, "reviewer", "judge")
    for model in (models.get(persona, models[PLAN]) for persona in possible):
        if model.name and model.price is None:
            example = f'  [prices."{model.name}"]\n  prompt = 1.0\n  completion = 4.0'
            raise UsageError(
                f"max-cost needs a price for the model {model.name}, and Plait knows none. Give its dollars per "
                f"million tokens in {config.user_file()}:\n{example}"
            )
