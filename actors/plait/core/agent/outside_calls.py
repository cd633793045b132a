"""The first ruling on an outside agent's request for permission: by its role and its worktree alone."""

from collections.abc import Collection

from plait.core.agent.tools import ALL, EDITING, READING
from plait.core.permissions.ruling import Ruling, rule_on
from plait.core.plan_context import PlanContext
from plait_protocol.events import PermissionRequested


def rule(call: PermissionRequested, granted: Collection[str], context: PlanContext, *, may_ask: bool) -> Ruling:
    """Rules on a call, given the tools `granted` to the agent. `ask` leaves it to the subtask's rules and approvals."""
    tool, stays_inside = call.tool, not call.arguments.get("outside")
    if tool == "run_command":  # some agents read files in no other way
        found = rule_on(call.arguments["command"], confined=False, deny=context.settings.deny)
        if found.allowed_by == "read_only":
            return Ruling("allow", "low", "read_only")
    alike = next((group for group in (READING, EDITING) if tool in group), (tool,))
    if (tool in ALL or context.server_of(tool)) and set(alike).isdisjoint(granted):
        return Ruling("deny", "medium", why="your role has no such tool")
    if stays_inside and tool in (*READING, *EDITING):
        return Ruling("allow", "low", "read_only" if tool in READING else "worktree")
    if may_ask:
        return Ruling("ask", "medium")
    return Ruling("deny", "medium", why="your role may only use the project's files")
