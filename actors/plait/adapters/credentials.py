"""The variables that hold providers' keys. Like the environment itself, the list belongs to the whole process."""

import os
import re
from collections.abc import Iterable

_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|password", re.IGNORECASE)

_variables = {"OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}


def withhold(variables: Iterable[str]) -> None:
    _variables.update(filter(None, variables))


def values() -> list[str]:
    return [value.strip() for name, value in os.environ.items() if name in _variables]


def in_headers(headers: Iterable[tuple[str, str]]) -> list[str]:
    """The secrets among headers or variables, without a scheme such as `Bearer`."""
    return [value.strip().rpartition(" ")[2] for name, value in headers if _SECRET_HEADER.search(name)]


def environment() -> dict[str, str]:
    """For the user's own programs, such as git with its hooks and filters, which may need any other credential."""
    return {name: value for name, value in os.environ.items() if name not in _variables}
