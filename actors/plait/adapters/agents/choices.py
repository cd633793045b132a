"""The models and efforts that an agent offers for a session."""

import re
from typing import Any, NamedTuple

from plait.adapters.models.lenient_json import field, objects, string

_PROVIDER = re.compile(r"^[\w.-]+/|[(\[].*[)\]]$")  # as in anthropic/claude-opus-5, or qwen3-coder(openai)


class Choice(NamedTuple):
    method: str
    params: dict[str, str]  # the request's parameters, except for the value
    value_name: str
    current: str
    offered: dict[str, str]  # each value's display name

    def request_for(self, wanted: str) -> dict[str, str] | None:
        """The parameters of a request that selects `wanted`.

        None if `wanted` is already selected, is not offered, or matches several values, as when two providers offer it.
        """
        for spellings in (lambda value: (value,), lambda value: (self.offered[value], plain(value))):
            values = [value for value in self.offered if wanted.lower() in map(str.lower, spellings(value))]
            if self.current in values:
                return None
            if len(values) == 1:
                return self.params | {self.value_name: values[0]}
        return None


def choice_of(session: Any, category: str) -> Choice | None:
    """Reads what the agent offers for `category` from its answer about a session. Gemini uses the older `models`."""
    for option in objects(field(session, "configOptions")):
        if option.get("category") == category or option.get("id") == category:
            listed = objects(option.get("options"))
            # options may be grouped
            values = (value for each in listed for value in objects(each.get("options")) or [each])
            offered = {string(value, "value"): string(value, "name") for value in values}
            params = {"configId": string(option, "id")}
            return Choice("session/set_config_option", params, "value", string(option, "currentValue"), offered)
    if category == "model" and (models := objects(field(session, "models", "availableModels"))):
        offered = {string(model, "modelId"): string(model, "name") for model in models}
        return Choice("session/set_model", {}, "modelId", string(session, "models", "currentModelId"), offered)
    return None


def plain(model: str) -> str:
    return _PROVIDER.sub("", model)
