"""Which of one subtask's calls may run. Trust is earned here and nowhere else, so it cannot reach a sibling."""

from typing import Any, Literal, NamedTuple

from plait.agent.risk import judge
from plait_protocol import events as e
from plait_protocol.messages import Charter
from plait_protocol.values import Risk, ToolSpec

AllowedBy = Literal["read_only", "worktree", "sandbox", "rule", "trust", "yes", "user", "author"]


class Ruling(NamedTuple):
    verdict: Literal["allow", "ask", "deny"]
    risk: Risk
    allowed_by: AllowedBy | None = None
    why: str = ""
    kinds: tuple[str, ...] = ()
    network: bool = False


class Trust:
    def __init__(self, charter: Charter) -> None:
        self._settings, self._confined = charter.settings, charter.confined
        self._kinds: tuple[str, ...] = ()
        self._exact: list[tuple[str, dict[str, Any]]] = []

    def remember(self, asked: e.AiApprovalRequired, always: bool) -> None:
        if always:
            self._kinds += asked.kinds
        if always or asked.risk == "high":
            self._exact.append((asked.tool, asked.arguments))

    def rule(self, tool: ToolSpec, arguments: dict[str, Any]) -> Ruling:
        ruling = self._by_rules(tool, arguments, self._settings.allow)
        if ruling.verdict != "ask":
            return ruling
        trusted = self._kinds and self._by_rules(tool, arguments, self._settings.allow + self._kinds).verdict == "allow"
        if trusted or (tool.name, arguments) in self._exact:
            return ruling._replace(verdict="allow", allowed_by="trust")
        if self._settings.yes:
            return ruling._replace(verdict="allow", allowed_by="yes")
        return ruling

    def _by_rules(self, tool: ToolSpec, arguments: dict[str, Any], allow: tuple[str, ...]) -> Ruling:
        deny = self._settings.deny
        if tool.name == "run_command":
            found = judge(arguments["command"], confined=self._confined, allow=allow, deny=deny)
            return Ruling(found.verdict, found.risk, found.allowed_by, found.why, found.kinds, found.network)
        if tool.name in deny:
            return Ruling("deny", tool.risk, why=f"a deny rule names {tool.name}")
        if tool.risk == "low" or tool.name in allow:
            return Ruling("allow", tool.risk, "rule")
        kinds = () if tool.risk == "high" else (tool.name,)
        return Ruling("ask", tool.risk, why=f"the host rates {tool.name} as a {tool.risk} risk", kinds=kinds)
