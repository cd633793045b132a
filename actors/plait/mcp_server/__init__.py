"""The MCP server: a host through which the user's own agent hands Plait work."""

from plait.mcp_server.server import serve

__all__ = ["serve"]
