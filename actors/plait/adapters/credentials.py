"""Where credentials are: in the variables that hold providers' keys, in headers, and in URLs.

Like the environment itself, the list of those variables belongs to the whole process.
"""

import os
import re
from collections.abc import Iterable

_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|password", re.IGNORECASE)
# The placeholders for an API key, and for any other secret.
BLANKS = KEY_BLANK, SECRET_BLANK = "[the API key]", "[a secret that Plait hides]"

# A shorter key may be a placeholder for a local model, such as "ollama", which any text is free to contain.
SHORTEST_KEY = 8
# People leave a / or an @ in a password unescaped, so only digits after the colon are taken for a port.
_USER_PART = re.compile(
    r"""(?P<scheme>https?)?://(?P<user>[^\s/:?#"'<>\[]*)"""
    r"""(?::(?!\d*[/?#,;])(?P<password>(?:(?!://)[^\s"<>]){0,4000}?))?@(?![^\s/?,;"']*@)""",
    re.IGNORECASE,
)
# With no scheme, as Go's MySQL driver and some proxy variables have it.
_BARE_USER_PART = re.compile(r"\A[\w.-]++:(?!//)(?P<password>\S+)(?=@(?:tcp\(|unix\(|[\w.-]+:\d))")
_PARAMETER = re.compile(
    r"""(?:[?&;][\w-]{0,20}(?:password|passwd|pwd|secret|token|api[_-]?key|accountkey|accesskey|signature)|[?&]sig"""
    r"""|(?<= )password)=(?P<password>[^\s&;#"']+)""",
    re.IGNORECASE,
)

_variables = {"OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"}
_forge_variables: set[str] = set()


def withhold_forge_tokens(variables: Iterable[str]) -> None:
    _forge_variables.update(filter(None, variables))
    withhold(_forge_variables)


def forge_tokens() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name in _forge_variables}


def withhold(variables: Iterable[str]) -> None:
    _variables.update(filter(None, variables))


def values() -> list[str]:
    return [value.strip() for name, value in os.environ.items() if name in _variables]


def in_headers(headers: Iterable[tuple[str, str]]) -> list[str]:
    """The secrets among headers or variables, without a scheme such as `Bearer`."""
    return [value.strip().rpartition(" ")[2] for name, value in headers if _SECRET_HEADER.search(name)]


def environment() -> dict[str, str]:
    """Plait's variables without the withheld keys. It is for the user's own programs, such as git and its hooks."""
    return {name: value for name, value in os.environ.items() if name not in _variables}


def in_urls(text: str) -> list[str]:
    """The passwords and tokens of the URLs and connection strings in a text, as they are spelled there."""
    matches = [match for pattern in (_USER_PART, _BARE_USER_PART, _PARAMETER) for match in pattern.finditer(text)]
    users = (match["user"] for match in matches if match.re is _USER_PART and _is_token(match["user"]))
    return list(filter(None, (*users, *(match["password"] for match in matches))))


def without_password(text: str) -> str:
    """Removes the password or token of each URL. An HTTP URL loses its user too, which may be a token."""

    def address(match: re.Match[str]) -> str:
        if match["scheme"]:
            return f"{match['scheme']}://"
        user = match["user"]
        return f"://{user}@" if user and not _is_token(user) else "://"

    text = _USER_PART.sub(address, text)
    for pattern in (_BARE_USER_PART, _PARAMETER):
        text = pattern.sub(lambda match: match[0].removesuffix(match["password"]), text)
    return text


def _is_token(user: str) -> bool:
    return any(not run.isalpha() or len(run) >= 20 for run in re.findall(r"[A-Za-z0-9]{12,}", user))
