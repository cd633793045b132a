"""An MCP server's tool is named SERVER__TOOL. A server's own name never has two underscores in a row.

MCP allows names that providers refuse, so a model may get a tool under another. A user may write either name.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from hashlib import sha256

from plait_protocol.settings import Settings
from plait_protocol.values import ToolSpec

_MAX_NAME = 64


def server_of(tool: str) -> str:
    """The server that a tool's name begins with, if any."""
    server, separator, _ = tool.partition("__")
    return server if separator else ""


def for_providers(full_names: Collection[str]) -> dict[str, str]:
    """The name that a model gets for each tool. Names that would collide get a hash, since a rule may use them."""
    legal = {full: re.sub(r"[^\w-]", "_", full, flags=re.ASCII)[:_MAX_NAME] for full in full_names}
    uses = Counter(legal.values())
    return {
        full: name if name == full or uses[name] == 1 else f"{name[: _MAX_NAME - 9]}_{_digest(full)}"
        for full, name in legal.items()
    }


def names(rule: str, tool: ToolSpec) -> bool:
    """Whether a rule, or an entry in a list of tools, names the tool. After SERVER__, a `*` stands for any text."""
    pattern = ".*".join(map(re.escape, rule.split("*"))) if "*" in rule and server_of(rule) else ""
    return any(
        rule == name or (pattern and re.fullmatch(pattern, name)) for name in (tool.name, tool.full_name) if name
    )


def idle_rules(settings: Settings, tools: Iterable[ToolSpec], unlisted: Collection[str]) -> Iterator[str]:
    """A warning for each rule that looks meant for an MCP tool, and names none. `unlisted` servers are not judged."""
    if not settings.mcp:
        return
    tools = list(tools)
    known = [tool.full_name or tool.name for tool in tools if server_of(tool.name) in settings.mcp]
    unprefixed = {name.partition("__")[2]: name for name in known}
    for kind, rules in (("deny", settings.deny), ("allow", settings.allow)):
        for rule in rules:
            server, *rest = re.split(r"__|[.:/]", rule, maxsplit=1)
            is_for_mcp = ("__" in rule and " " not in server) or rule in unprefixed or (rest and server in settings.mcp)
            if is_for_mcp and server not in unlisted and not any(names(rule, tool) for tool in tools):
                meant = unprefixed.get(rule) or "".join(get_close_matches(rule[:200], known, n=1))
                advice = f"Did you mean {meant!r}?" if meant else "`plait doctor` lists their names."
                yield f"The {kind} rule {rule!r} matches no MCP tool. {advice}"


def _digest(name: str) -> str:
    return sha256(name.encode(errors="replace")).hexdigest()[:8]
