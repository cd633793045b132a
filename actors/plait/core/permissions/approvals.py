"""Decides whether one subtask's call may run. An `--always` approval applies only to this subtask."""

from typing import Any, Literal

from plait.core.addresses import Address
from plait.core.mcp_names import names
from plait.core.permissions.ruling import Ruling, rule_on
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.commands import Approve, Deny
from plait_protocol.errors import PlaitError
from plait_protocol.values import ToolSpec

_NOBODY_TO_ASK = "it needs the user's approval, and this run is unattended"
# The tools of an outside agent, other than its shell, that the sandbox fully confines.
_CONFINED_TOOLS = ("read_file", "search", "patch_file", "delete_file", "fetch", "think")


def why_denied(answer: e.AiApprovalResolved) -> str:
    return "the user does not allow this call" + (answer.reason and f', and says: "{answer.reason}"')


class Approvals:
    """A fold of one subtask's pending approval, the user's answers, and what the user has chosen to trust."""

    def __init__(self, context: PlanContext, subtask: Address) -> None:
        self._settings, self._confined, self._plan_id = context.settings, context.confined, context.plan_id
        self._agent, self._subtask_id = subtask.name, subtask.id
        self._attempt, self._count = f"{subtask.attempt}." if subtask.attempt else "", 0
        self._is_outside = False
        self.pending: e.AiApprovalRequired | None = None
        # Answered approvals whose call has not run yet. A restarted outside agent may make other calls first.
        self._answers: list[tuple[e.AiApprovalRequired, e.AiApprovalResolved]] = []
        self._trusted_kinds: tuple[str, ...] = ()
        self._trusted_calls: list[tuple[str, dict[str, Any]]] = []

    def apply(self, event: e.Event) -> None:
        match event:
            case e.AgentStarted():
                self._is_outside, self._answers = bool(event.outside_agent), []
            case e.AiToolCallStarted(allowed_by="agent"):
                pass  # the outside agent only announced this call, and may still ask for approval
            case e.AiToolCallStarted(_, tool, arguments) if self._is_outside:
                self._answers = [
                    each for each in self._answers if (each[0].tool, each[0].arguments) != (tool, arguments)
                ]
            case e.AiToolCallStarted() | e.AiApprovalResolved(status="cancelled"):
                self.pending, self._answers = None, []
            case e.AiApprovalRequired():
                self.pending, self._count = event, self._count + 1
            case e.AiApprovalResolved() if asked := self.pending:
                self.pending = None
                self._answers.append((asked, event))
                if event.status == "approved" and event.always:
                    self._trusted_kinds += asked.kinds
                    self._trusted_calls.append((asked.tool, asked.arguments))

    def rule(self, tool: ToolSpec, arguments: dict[str, Any]) -> Ruling:
        """Decides whether a call may run. Consults the rules, the user's answer, earlier trust, then --yes."""
        allow, ruling = self._settings.allow, self._by_rules(tool, arguments, self._settings.allow)
        call = tool.name, arguments
        answer = next((answer for asked, answer in self._answers if (asked.tool, asked.arguments) == call), None)
        if answer and answer.status != "approved" and ruling.verdict != "deny":
            return ruling._replace(verdict="deny", why=why_denied(answer))
        if ruling.verdict != "ask":
            return ruling
        if answer:
            return ruling._replace(verdict="allow", allowed_by="yes" if self._settings.yes else "user")
        kinds = self._trusted_kinds
        if call in self._trusted_calls or (kinds and self._by_rules(tool, arguments, allow + kinds).verdict == "allow"):
            return ruling._replace(verdict="allow", allowed_by="trust")
        if self._settings.yes:
            return ruling._replace(verdict="allow", allowed_by="yes")
        return ruling._replace(verdict="deny", why=_NOBODY_TO_ASK) if self._settings.unattended else ruling

    def ask(self, subtask_number: int, tool: str, arguments: dict[str, Any], ruling: Ruling, where: str) -> e.Event:
        id = f"{self._plan_id}-a{subtask_number}.{self._attempt}{self._count + 1}"
        asked = tool, arguments, ruling.risk, ruling.why, where, ruling.kinds
        return e.AiApprovalRequired(id, *asked, agent=self._agent, subtask_id=self._subtask_id)

    def resolve(self, answer: Approve | Deny) -> list[e.Event]:
        if not self.pending or self.pending.approval_id != answer.approval_id:
            raise PlaitError(f"Approval {answer.approval_id} is no longer pending, so nothing was run.")
        if isinstance(answer, Approve):
            return self._resolved("approved", always=answer.always)
        return self._resolved("denied", reason=answer.reason.strip())

    def cancel(self) -> list[e.Event]:
        return self._resolved("cancelled")

    def _resolved(self, status: Literal["approved", "denied", "cancelled"], **how: Any) -> list[e.Event]:
        if not (asked := self.pending):
            return []
        return [e.AiApprovalResolved(asked.approval_id, status, agent=self._agent, subtask_id=self._subtask_id, **how)]

    def _by_rules(self, tool: ToolSpec, arguments: dict[str, Any], allow: tuple[str, ...]) -> Ruling:
        deny = self._settings.deny
        if tool.name == "run_command":
            return rule_on(arguments["command"], confined=self._confined, allow=allow, deny=deny)
        if any(names(rule, tool) for rule in deny):
            return Ruling("deny", tool.risk, why=f"a deny rule names {tool.name}")
        if self._is_outside and self._confined and tool.name in _CONFINED_TOOLS:
            return Ruling("allow", "medium", "sandbox")
        if self._is_outside and arguments.get("outside") is True:
            return Ruling("ask", "high", why="it may reach outside the worktree's files")
        if tool.risk == "low" or any(names(rule, tool) for rule in allow):
            return Ruling("allow", tool.risk, "rule")
        kinds = () if tool.risk == "high" else (tool.name,)
        return Ruling("ask", tool.risk, why=f"no rule allows {tool.name}", kinds=kinds)
